//! Removes the bytes of old views and of uploads that were never finished. History and lineage stay.

use std::time::{Duration, SystemTime};

use outgate_model::DateTime;
use outgate_model::audit::{Category, Event};
use outgate_model::build::JobStatus;
use outgate_model::dataset::{MASTER, Transaction};
use outgate_model::delivery::DeliveryStatus;
use outgate_store::{Db, DeliveryQuery, Horizons, StoreError};

use crate::{App, OpenError};

pub struct CleanUp {
    /// How long a view is kept once another has taken its place.
    pub keep: Duration,
    /// After this long, an open transaction is aborted, and a file that nothing names is removed.
    pub abandoned_after: Duration,
    pub is_preview: bool,
}

#[derive(Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleaned {
    pub aborted_transactions: usize,
    pub files: u64,
    pub bytes: u64,
}

struct Plan {
    horizons: Horizons,
    abandoned: Vec<Transaction>,
    /// A file that nothing names may belong to work that began after this.
    settled: DateTime,
}

/// By branch, the oldest view that an export or an object change may still read.
fn held_views(db: &mut Db<'_>) -> Result<Horizons, StoreError> {
    let mut held = Horizons::new();
    let mut hold = |branch: &str, end: i64| {
        held.entry(branch.to_owned()).and_modify(|oldest| *oldest = end.min(*oldest)).or_insert(end);
    };
    for export in db.exports(None, None, "", i64::MAX)? {
        let (state, master) = (db.export_state(&export.rid)?, db.branch(&export.dataset_rid, MASTER)?);
        let part_way = [
            state.unfinished.map(|load| load.view.end),
            state.stream.position.rows.map(|rows| rows.view_end),
        ];
        let oldest = part_way.into_iter().chain([state.position]).flatten().min();
        master.zip(oldest).into_iter().for_each(|(branch, end)| hold(&branch.id, end));
        // A verification reads the view of the last whole delivery, which a reset does not change.
        let (query, mut before) = (DeliveryQuery { export: Some(&export.rid), connection: None }, i64::MAX);
        while let Some((number, sent)) = db.deliveries(query, before, 1)?.pop() {
            sent.view.iter().for_each(|view| hold(&view.branch, view.end));
            if sent.status == DeliveryStatus::Delivered {
                break;
            }
            before = number;
        }
    }
    for connection in db.all_connections()? {
        for (_, change) in db.changes(&connection.rid, i64::MAX, i64::MAX)? {
            let job = change.job_rid.map(|rid| db.job(&rid)).transpose()?.flatten();
            let may_run = job.is_none_or(|job| job.status != JobStatus::Succeeded)
                || db.items(&change.rid)?.iter().any(|stored| stored.item.can_be_resent());
            let view = change.view.filter(|_| may_run);
            view.iter().for_each(|view| hold(&view.branch, view.end));
        }
    }
    for job in db.unfinished_jobs()? {
        job.record.view.iter().for_each(|view| hold(&view.branch, view.end));
    }
    Ok(held)
}

impl CleanUp {
    fn plan(&self, db: &mut Db<'_>) -> Result<Plan, StoreError> {
        let now = db.now()?;
        // A job reads views, and writes files, that are no older than itself.
        let busy_since =
            db.unfinished_jobs()?.iter().find(|job| !job.continuous).map_or(now, |job| job.created_time);
        let (held, mut horizons) = (held_views(db)?, db.horizons()?);
        for branch in db.all_branches()? {
            let old = horizons.get(&branch.id).copied().unwrap_or(0);
            if let Some(place) = db.place_at(&branch.id, old, busy_since.min(now - self.keep))? {
                let place = held.get(&branch.id).map_or(place, |held| place.min(*held));
                horizons.insert(branch.id, place.max(old));
            }
        }
        let mut abandoned = db.open_transactions()?;
        abandoned.retain(|open| open.created_time < now - self.abandoned_after);
        Ok(Plan { horizons, abandoned, settled: busy_since.min(now) - self.abandoned_after })
    }
}

impl App {
    /// The store first says that the views are gone, so nothing new can come to need their files.
    pub fn clean_up(&self, options: CleanUp) -> Result<Cleaned, OpenError> {
        let (store, lake) = (&self.engine.store, &self.engine.lake);
        let Plan { horizons, abandoned, settled } = match options.is_preview {
            true => store.read(|db| options.plan(db))?,
            false => store.write(|db| {
                let (before, plan) = (db.horizons()?, options.plan(db)?);
                let mut event =
                    Event::new("cleanUp", Category::DataDelete).with("keepSeconds", options.keep.as_secs());
                for (branch, place) in
                    plan.horizons.iter().filter(|(branch, new)| before.get(*branch) != Some(new))
                {
                    db.set_horizon(branch, *place)?;
                }
                for open in &plan.abandoned {
                    event = event.on(&open.dataset_rid).on(&db.abort_transaction(open.clone())?.rid);
                }
                db.audit(event).map(|()| plan)
            })?,
        };
        let listed = lake.list()?;
        let blobs = store.read(|db| {
            let (mut blobs, mut open) = (db.blobs(&horizons)?, db.open_transactions()?);
            open.retain(|transaction| !abandoned.contains(transaction));
            blobs.needed.extend(db.staged_blobs(&open)?.into_iter().map(|blob| (blob.key.clone(), blob)));
            Ok::<_, StoreError>(blobs)
        })?;
        let mut cleaned = Cleaned { aborted_transactions: abandoned.len(), ..Cleaned::default() };
        for file in listed.into_iter().filter(|file| !blobs.needed.contains_key(&file.key)) {
            if blobs.let_go.contains_key(&file.key) || file.written < SystemTime::from(settled) {
                (cleaned.files, cleaned.bytes) = (cleaned.files + 1, cleaned.bytes + file.size);
                if !options.is_preview {
                    self.runtime.block_on(lake.delete(&file.key))?;
                }
            }
        }
        Ok(cleaned)
    }
}
