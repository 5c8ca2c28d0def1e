//! What a change's job writes to the store.

use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::build::{Counts, JobRecord};
use outgate_model::change::{ObjectChange, ObjectChangeType, ObjectItem, ObjectItemStatus, StoredItem};
use outgate_model::dataset::DataFile;
use outgate_model::delivery::{DeliveredFile, Delivery, DeliveryStatus};
use outgate_model::path::without_values;
use outgate_store::{Db, FileMark, required};

use super::permit::Permit;
use super::{Attempt, made_from};
use crate::pass::record_delivery;
use crate::{Result, Run};

fn counts<'a>(change: &ObjectChange, items: impl IntoIterator<Item = &'a ObjectItem>) -> Counts {
    let mut counts = Counts::default();
    for item in items {
        match change.kind {
            ObjectChangeType::Delete => counts.files_removed += 1,
            _ => counts.files_written += 1,
        }
        counts.bytes_written += if change.delivers() { item.size_after() } else { 0 };
    }
    counts
}

pub(super) fn begin(record: &mut JobRecord, change: &ObjectChange, items: &[StoredItem]) {
    let items = || items.iter().map(|stored| &stored.item);
    record.expected = counts(change, items());
    record.counts = counts(change, items().filter(|item| item.status == ObjectItemStatus::Applied));
    // It decides who is shown the job's errors.
    record.dataset_rid = Some(change.data().clone());
    record.view.clone_from(&change.view);
    record.connection_rid = change.delivers().then(|| change.connection.rid.clone());
}

/// The one name, or else the folder that holds them all.
fn common_place(items: &[StoredItem]) -> String {
    let Some((first, others)) = items.split_first() else { return String::new() };
    let name = first.item.name.as_str();
    if others.is_empty() {
        return name.to_owned();
    }
    let mut folders = name.rmatch_indices('/').filter_map(|(slash, _)| name.get(..=slash));
    let holds_all = |folder: &&str| others.iter().all(|other| other.item.name.starts_with(folder));
    folders.find(holds_all).unwrap_or_default().to_owned()
}

impl Attempt {
    /// The dataset's file that an item uploads.
    pub(super) fn file(&self, db: &mut Db<'_>, stored: &StoredItem) -> Result<DataFile> {
        let (view, path) =
            required(self.change.view.as_ref().zip(stored.item.file_path.as_ref()), &self.change.rid)?;
        Ok(required(db.file(view, path)?, path)?)
    }

    /// Nothing may be sent for an item before this has committed.
    pub(super) fn save_intent(&self, stored: &StoredItem, permit: &Permit) -> Result<()> {
        let (change, item) = (&self.change, &stored.item);
        self.run.write(|db| {
            if change.delivers() {
                self.start_delivery(db, permit)?;
            }
            if change.delivers() && stored.resume_with.is_none() {
                let inputs = made_from(db, change, [item])?;
                db.note_writing(
                    &self.run.job.rid,
                    [(self.folder.join(&item.name), item.size_after())],
                    &inputs,
                )?;
            }
            Ok(db.save_item(&change.rid, stored)?)
        })
    }

    fn start_delivery(&self, db: &mut Db<'_>, permit: &Permit) -> Result<()> {
        let (Run { job, build, .. }, change) = (&*self.run, &self.change);
        if db.delivery(&job.rid)?.is_some() {
            return Ok(());
        }
        let connection = db.connection(&change.connection.rid)?;
        let delivery = Delivery {
            job_rid: job.rid.clone(),
            export_rid: change.rid.clone(),
            dataset_rid: change.data().clone(),
            connection_rid: connection.rid,
            connection_type: connection.config.type_name().to_owned(),
            address: connection.config.address(),
            target: common_place(&db.items(&change.rid)?),
            view: change.view.clone(),
            after_transaction_rid: None,
            stream: None,
            run_as: build.created_by.clone(),
            decision: permit.decision().clone(),
            status: DeliveryStatus::Started,
            counts: Counts::default(),
            started_time: db.now()?,
            finished_time: None,
            exports_enabled_by: connection.enabled_by,
            recalled: None,
        };
        record_delivery(db, &delivery)
    }

    /// Stores how far an item has come. Its end is audited and counted.
    pub(super) fn save(&self, stored: &StoredItem) -> Result<()> {
        let (run, change, item) = (&self.run, &self.change, &stored.item);
        let is_applied = item.status == ObjectItemStatus::Applied;
        run.write(|db| {
            db.save_item(&change.rid, stored)?;
            if stored.is_open() {
                return Ok(());
            }
            if is_applied && change.kind == ObjectChangeType::Upload {
                let file = self.file(db, stored)?;
                let sent = DeliveredFile::of(&file, item.generation.clone());
                let file = DeliveredFile { path: item.name.clone(), ..sent };
                db.mark_files(&run.job, &[FileMark { generation: 0, sequence: 0, file }])?;
            }
            let user = required(db.principal(&run.build.created_by)?, &run.build.created_by)?;
            Ok(db.audit(self.ended_event(item).by(&user.id, &user.name))?)
        })?;
        if is_applied {
            run.note(|record| record.counts += counts(change, [item]));
        }
        Ok(())
    }

    fn ended_event(&self, item: &ObjectItem) -> Event {
        let change = &self.change;
        let category = match change.kind {
            ObjectChangeType::Update => Category::MetaDataUpdate,
            ObjectChangeType::Delete => Category::DataDelete,
            _ => Category::DataExport,
        };
        let sources = item.sources.iter().map(|source| &source.name).chain(&item.file_path);
        Event::new("objectItemFinished", category)
            .result(if item.status == ObjectItemStatus::Applied { Outcome::Success } else { Outcome::Error })
            .on_all([&self.run.job.rid, &change.rid, &change.connection.rid, change.data()])
            .with("type", change.kind)
            .with("name", without_values(&item.name))
            .with("sources", sources.map(|name| without_values(name)).collect::<Vec<_>>())
            .with("status", item.status)
            .with("reason", item.reason)
            .with("generationBefore", item.before.as_ref().map(|before| &before.generation))
            .with("generation", &item.generation)
    }
}
