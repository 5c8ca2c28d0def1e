//! Reconciles what the store remembers with the receipts beside the table.

use outgate_connector::tables::{Receipt, ReceiptSwap};
use outgate_model::build::{Counts, Job, Task};
use outgate_model::dataset::View;
use outgate_model::delivery::DeliveryStatus;
use outgate_model::error::Problem;
use outgate_model::export::{ExportConfig, ExportState, ReceiptMark, TableExport};
use outgate_model::ids::Rid;
use outgate_store::Db;

use crate::{Pinned, Result, earlier};

const AFTER_CHECKING: &str = "Check what the table holds. Then reset the export to send everything again, or reset \
    it to the current transaction to go on from there.";

pub(super) struct Ledger {
    pub state: ExportState,
    /// Whether `state` starts again at another database. It is then not stored until a commit is due there.
    pub is_moving: bool,
    /// This export's receipts; absent when it does without them.
    own: Option<Vec<Receipt>>,
    retired: Vec<Rid>,
    /// Each with the name of its error.
    pub problems: Vec<(&'static str, Problem)>,
}

pub(super) fn mark_of(receipt: &Receipt) -> ReceiptMark {
    ReceiptMark { sequence: receipt.sequence, job_rid: receipt.job.clone() }
}

/// Whether the job's receipt for part 0 stands for all of its rows, and not for the opening of a parallel load.
fn loads_whole(job: &Job) -> bool {
    matches!(&job.record.config, Some(ExportConfig::Table(config)) if config.parallelism.unwrap_or(1) <= 1)
}

/// A run records its delivery before it sends. One without had not begun when the store was backed up, so the store
/// does not know what it sent.
fn writer_of(db: &mut Db<'_>, receipt: &Receipt) -> Result<Option<Job>> {
    let has_begun = db.delivery(&receipt.job)?.is_some();
    Ok(db.job(&receipt.job)?.filter(|job| has_begun || job.task != Task::Run))
}

impl Ledger {
    pub fn unread(pinned: &Pinned) -> Self {
        let mut state = pinned.state.clone();
        state.move_to(pinned.connection.config.address());
        let is_moving = state.generation != pinned.state.generation;
        Self { state, is_moving, own: None, retired: vec![], problems: vec![] }
    }

    /// Writes nothing.
    pub fn settle(
        db: &mut Db<'_>,
        pinned: &Pinned,
        config: &TableExport,
        view: &View,
        receipts: Option<Vec<Receipt>>,
    ) -> Result<Self> {
        let mut ledger = Self::unread(pinned);
        if let Some(receipts) = receipts {
            let (own, others): (Vec<_>, _) =
                receipts.into_iter().partition(|receipt| receipt.export == pinned.export.rid);
            let last = own.iter().find(|receipt| receipt.part == 0);
            let writer = last.map(|receipt| writer_of(db, receipt)).transpose()?.flatten();
            // The same database under a new address.
            let is_ours =
                |last: &Receipt| writer.is_some() && last.generation >= pinned.state.target_generation;
            if last.is_some_and(is_ours) {
                ledger.state = ExportState { address: ledger.state.address, ..pinned.state.clone() };
                ledger.is_moving = false;
            }
            ledger.follow(last, writer);
            ledger.judge_claims(db, &others)?;
            ledger.own = Some(own);
            ledger.forget_lost_parts();
        }
        // A load that is given up may have emptied the table, or left rows that only emptying removes.
        if let Some(load) = ledger.state.unfinished.take_if(|load| load.view != *view)
            && (config.mode.can_start_over() || load.after == 0)
        {
            ledger.state.position = None;
        }
        // Without receipts nothing shows which parts committed, or even that the table was emptied.
        if ledger.own.is_none() {
            ledger.state.unfinished = None;
        }
        Ok(ledger)
    }

    /// `writer` is the job that wrote the last receipt, if the store knows it.
    fn follow(&mut self, last: Option<&Receipt>, writer: Option<Job>) {
        let state = &mut self.state;
        let opened = last
            .is_some_and(|last| state.unfinished.as_ref().is_some_and(|load| load.sequence == last.sequence));
        if !opened {
            state.unfinished = None;
        }
        state.owns_table |= writer.as_ref().is_some_and(|job| job.record.empties_table);
        let Some(last) = last else {
            if state.receipt.is_some() {
                let cause =
                    "The export's receipt is missing from outgate_receipts, so the table may have lost rows.";
                self.problems.push(("ReceiptMissing", Problem::new(cause, AFTER_CHECKING)));
            }
            return;
        };
        let was_reset = state.receipt.is_none() && last.generation < state.generation;
        if was_reset || state.receipt == Some(mark_of(last)) {
            return;
        }
        let is_next = state.receipt.as_ref().is_none_or(|known| last.sequence == known.sequence + 1);
        match writer.filter(|_| is_next && last.generation == state.generation) {
            Some(_) if opened => state.receipt = Some(mark_of(last)),
            Some(job) => {
                state.receipt = Some(mark_of(last));
                state.position = job.record.view.as_ref().map(|view| view.end).max(state.position);
            }
            None => {
                let cause = format!(
                    "The table's receipt (number {}, job {}) is not the one that Outgate last wrote. One of the two \
                     may have been restored from a backup.",
                    last.sequence, last.job
                );
                self.problems.push(("ReceiptUnknown", Problem::new(cause, AFTER_CHECKING)));
            }
        }
    }

    /// Takes back the notes of the parts that have no receipt.
    fn forget_lost_parts(&mut self) {
        let Some(mut load) = self.state.unfinished.clone() else { return };
        for (counts, _) in
            load.parts.iter_mut().zip(1..).filter(|(_, part)| self.loaded_part(*part).is_none())
        {
            *counts = Counts::default();
        }
        self.state.unfinished = Some(load);
    }

    /// An export of this store that was deleted, or sent elsewhere, gives up its claim. Any other keeps it.
    fn judge_claims(&mut self, db: &mut Db<'_>, others: &[Receipt]) -> Result<()> {
        for other in others.iter().filter(|receipt| receipt.part == 0) {
            let has_left = db.job(&other.job)?.is_some()
                && (db.export(&other.export)?.is_none()
                    || other.generation < db.export_state(&other.export)?.target_generation);
            if has_left {
                self.retired.push(other.export.clone());
            } else if other.claims {
                let cause = format!("The export {} has claimed the table.", other.export);
                self.problems.push((
                    "TableTaken",
                    Problem::new(cause, "Export into another table, or delete that export."),
                ));
            }
        }
        Ok(())
    }

    /// Also brings the deliveries of earlier jobs up to what their receipts show, whatever was reset since.
    pub fn save(&self, db: &mut Db<'_>, export: &Rid, running: &Rid) -> Result<()> {
        for receipt in self.own.iter().flatten().filter(|receipt| receipt.job != *running) {
            let Some((job, delivery)) = db.job(&receipt.job)?.zip(db.delivery(&receipt.job)?) else {
                continue;
            };
            if receipt.part == 0 && loads_whole(&job) {
                earlier::confirm(db, delivery, DeliveryStatus::Delivered, job.record.expected)?;
            } else if self.loaded_part(receipt.part) == Some(receipt) {
                earlier::confirm(db, delivery, DeliveryStatus::Incomplete, self.parts_loaded_by(&job.rid))?;
            }
        }
        self.save_unless_moving(db, export)
    }

    pub fn save_unless_moving(&self, db: &mut Db<'_>, export: &Rid) -> Result<()> {
        if !self.is_moving {
            db.save_export_state(export, &self.state)?;
        }
        Ok(())
    }

    fn receipt(&self, part: i64) -> Option<&Receipt> {
        self.own.as_ref()?.iter().find(|receipt| receipt.part == part)
    }

    /// Whether an earlier attempt of the job committed all of its rows, however many attempts ago that was found out.
    pub fn has_landed(&self, job: &Rid) -> bool {
        let last = self.receipt(0).filter(|last| last.job == *job).map(mark_of);
        last.is_some() && last == self.state.receipt && self.state.unfinished.is_none()
    }

    pub fn next_sequence(&self) -> i64 {
        self.own.iter().flatten().map(|receipt| receipt.sequence).max().unwrap_or(0) + 1
    }

    /// The receipt of a part of the unfinished load, if that part has committed.
    pub fn loaded_part(&self, part: i64) -> Option<&Receipt> {
        let load = self.state.unfinished.as_ref()?;
        self.receipt(part).filter(|receipt| receipt.sequence == load.sequence)
    }

    pub fn parts_loaded_by(&self, job: &Rid) -> Counts {
        let mut total = Counts::default();
        for (counts, part) in self.state.unfinished.iter().flat_map(|load| &load.parts).zip(1..) {
            if self.loaded_part(part).is_some_and(|receipt| receipt.job == *job) {
                total += *counts;
            }
        }
        total
    }

    pub fn swap_to(&self, next: Receipt) -> Option<ReceiptSwap> {
        self.own.as_ref()?;
        let expected = self.receipt(next.part).map(|receipt| receipt.sequence);
        Some(ReceiptSwap {
            expected,
            retired: if next.part == 0 { self.retired.clone() } else { vec![] },
            next,
        })
    }
}
