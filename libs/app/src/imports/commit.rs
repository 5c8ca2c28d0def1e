//! The one write to the store that ends an import's job.

use outgate_engine::{Failure, Result};
use outgate_lake::PendingBlob;
use outgate_model::audit::Category;
use outgate_model::build::Counts;
use outgate_model::dataset::{Input, MASTER, TransactionType};
use outgate_model::import::{Cursor, Import, ImportedFile, ImportedObject};
use outgate_model::query::Placement;
use outgate_model::schedule::Occurrence;
use outgate_store::{Db, Staged, required};

use super::job::Attempt;
use super::placing::{Arrival, Spot, spots};

/// All that a run has fetched.
pub(super) struct Harvest {
    pub inputs: Vec<Input>,
    pub arrivals: Vec<Arrival>,
    /// New versions with the content that the import has brought already.
    pub unchanged: Vec<ImportedObject>,
    /// With its fingerprints. Absent if it stays as it is.
    pub cursor: Option<(Cursor, PendingBlob)>,
}

type Placed = Vec<(Arrival, Spot)>;

fn transaction_for(placement: Placement, placed: &Placed) -> Option<TransactionType> {
    let has_data = placed.iter().any(|(it, _)| it.rows.unwrap_or(it.blob.blob().size) > 0);
    match placement {
        Placement::Append if placed.iter().any(|(_, spot)| spot.replaces) => Some(TransactionType::Update),
        Placement::Append => (!placed.is_empty()).then_some(TransactionType::Append),
        Placement::Replace => Some(TransactionType::Snapshot),
        Placement::ReplaceOnNewData => has_data.then_some(TransactionType::Snapshot),
    }
}

impl Attempt {
    pub fn commit(&self, db: &mut Db<'_>, harvest: Harvest) -> Result<()> {
        let Harvest { inputs, arrivals, unchanged, cursor } = harvest;
        let (import, dataset) = (&self.import, &self.import.dataset_rid);
        let appends = import.placement == Placement::Append;
        let branch = required(db.branch(dataset, MASTER)?, dataset)?;
        let spots = spots(db, branch.view.as_ref().filter(|_| appends), &arrivals, &self.run.job.rid)?;
        let (placed, empty): (Placed, Placed) = arrivals
            .into_iter()
            .zip(spots)
            .partition(|(it, spot)| !appends || spot.replaces || it.rows != Some(0));
        for object in unchanged.iter().chain(empty.iter().flat_map(|(it, _)| &it.object)) {
            db.save_imported_object(&import.rid, object)?;
        }
        for (Arrival { object, blob, .. }, spot) in &placed {
            let Some(object) = object else { continue };
            let file = Some(ImportedFile { path: spot.path.clone(), blob_key: blob.blob().key.clone() });
            db.save_imported_object(&import.rid, &ImportedObject { file, ..object.clone() })?;
        }
        db.announce(&Occurrence::Succeeded(dataset.clone()))?;
        let Some(kind) = transaction_for(import.placement, &placed) else { return Ok(()) };
        if branch.open_transaction.is_some() {
            let cause = "The dataset has an open transaction. Commit or abort it, and run the import again.";
            return Err(Failure::refused("OpenTransactionAlreadyExists", cause));
        }

        let open = db.open_transaction(branch, kind, inputs, &self.run.build.created_by)?;
        let mut counts = Counts { files_written: placed.len() as u64, ..Counts::default() };
        for (Arrival { blob, rows, .. }, spot) in &placed {
            db.stage(&open.rid, &Staged { path: spot.path.clone(), blob: Some(blob.blob().clone()) })?;
            counts.rows_written += rows.unwrap_or(0);
            counts.bytes_written += blob.blob().size;
        }
        let transaction = db.commit_transaction(open)?;
        if let Some((cursor, _)) = &cursor {
            db.save_import(&Import { cursor: Some(cursor.clone()), ..import.clone() })?;
        }
        let labels = db.labels_of_inputs(&transaction.inputs)?;
        let event = self
            .event(db, "commitImport", Category::DataImport)?
            .on(&transaction.rid)
            .on_all(transaction.inputs.iter().map(|input| &input.rid))
            .on_all(labels.distinct().into_iter().map(|carried| &carried.label.id));
        db.audit(
            event.with("inputs", &transaction.inputs).with("transactionType", kind).with("counts", counts),
        )?;
        self.warn_of_repeats(&placed);
        self.run.note(|record| (record.counts, record.expected) = (counts, counts));
        self.note(|import| import.output_transaction_rid = Some(transaction.rid));
        for blob in placed.into_iter().map(|(arrival, _)| arrival.blob).chain(cursor.map(|(_, blob)| blob)) {
            blob.keep();
        }
        Ok(())
    }

    fn warn_of_repeats(&self, placed: &Placed) {
        let warn = |applies: &dyn Fn(&Arrival, &Spot) -> bool, what: &str| {
            let mut names = placed.iter().filter(|(it, spot)| applies(it, spot)).map(|(it, _)| &it.source);
            let Some(first) = names.next() else { return };
            let more = Some(names.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
            self.run.warn(format!("{what}: `{first}`{}.", more.unwrap_or_default()));
        };
        warn(&|_, spot| spot.replaces, "Imported again, in place of the earlier file");
        warn(
            &|it, spot| !spot.replaces && it.path != spot.path,
            "Added beside a file of the same name, whose rows stay too",
        );
    }
}
