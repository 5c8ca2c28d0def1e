//! Sends rows and commits them: in one transaction of the destination, or in parts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use outgate_connector::Recovery;
use outgate_connector::tables::{Emptying, LoadPlan, Receipt, Rows, TableDestination};
use outgate_lake::{FileBatch, Table};
use outgate_model::build::Counts;
use outgate_model::dataset::View;
use outgate_model::delivery::DeliveredFile;
use outgate_model::export::{ExportState, ParallelLoad, TableExport};
use outgate_store::{Db, FileMark};

use super::pending::Selection;
use super::receipts::{Ledger, mark_of};
use super::{load_id, must_finish};
use crate::failure::unreadable;
use crate::files::made_from;
use crate::{Failure, Pass, Result};

const WAY_OUT: &str = "Other parts of this load have committed, so every run goes back to the same files, even once \
    the dataset is corrected. Make the table take them. Or correct the dataset, remove this export's rows from the \
    table, and reset the export.";

pub(super) struct Loader<'a> {
    pub pass: &'a Pass,
    pub config: &'a TableExport,
    pub view: &'a View,
    pub destination: Arc<dyn TableDestination>,
    pub table: Table,
    pub selection: Selection,
}

/// Part `index` of `of`, counted from 0.
#[derive(Clone, Copy)]
struct Share {
    index: usize,
    of: usize,
}

impl Loader<'_> {
    pub async fn load_whole(&self, mut ledger: Ledger) -> Result<ExportState> {
        let sequence = ledger.next_sequence();
        self.load_first(&mut ledger, sequence, Some(Share { index: 0, of: 1 })).await?;
        Ok(ledger.state)
    }

    /// Part 0 has no rows: it creates and empties the table, and gives the load its sequence number.
    pub async fn load_in_parts(&self, mut ledger: Ledger, of: usize) -> Result<ExportState> {
        let sequence = ledger.state.unfinished.as_ref().map_or(ledger.next_sequence(), |load| load.sequence);
        if ledger.state.unfinished.is_none() {
            let parts = vec![Counts::default(); of];
            ledger.state.unfinished =
                Some(ParallelLoad { view: self.view.clone(), after: self.selection.after, sequence, parts });
            self.load_first(&mut ledger, sequence, None).await?;
        }
        self.announce(&ledger)?;
        let waiting = (0..of).filter(|index| ledger.loaded_part(*index as i64 + 1).is_none());
        let loads: Vec<_> =
            waiting.map(|index| self.load_part(&ledger, sequence, Share { index, of })).collect();
        // No part is dropped because another failed: it could be in its commit.
        if let Err(failure) = join_all(loads).await.into_iter().collect::<Result<()>>() {
            return Err(self.with_way_out(failure)?);
        }
        self.pass.run.note(|record| record.expected = record.counts);
        Ok(ledger.state)
    }

    /// The transaction that creates and empties the table, and has the receipt for part 0.
    async fn load_first(&self, ledger: &mut Ledger, sequence: i64, share: Option<Share>) -> Result<()> {
        self.announce(ledger)?;
        let plan = self.plan(ledger, 0, sequence);
        let (state, empties) = (&mut ledger.state, plan.emptying != Emptying::Keep);
        // Without a receipt, nothing else would show after a crash that the rows there are this export's.
        state.owns_table |= empties && plan.receipt.is_none();
        // Others may add rows to a table that is not claimed.
        state.owns_table &= self.config.mode.claims_table();
        // Whoever finds the receipt later needs the counts and the generation, so they are stored first.
        let note = |db: &mut Db<'_>, counts| {
            if share.is_some() {
                self.pass.run.note(|record| record.expected = counts);
            }
            Ok(db.save_export_state(&self.pass.pinned.export.rid, state)?)
        };
        self.load(&plan, share, note).await?;
        state.owns_table |= empties;
        if let Some(swap) = &plan.receipt {
            state.receipt = Some(mark_of(&swap.next));
        }
        ledger.is_moving = false;
        Ok(())
    }

    async fn load_part(&self, ledger: &Ledger, sequence: i64, share: Share) -> Result<()> {
        let export = &self.pass.pinned.export.rid;
        let plan =
            LoadPlan { emptying: Emptying::Keep, ..self.plan(ledger, share.index as i64 + 1, sequence) };
        let note = |db: &mut Db<'_>, counts| {
            let mut state = db.export_state(export)?;
            if let Some(part) = state.unfinished.as_mut().and_then(|load| load.parts.get_mut(share.index)) {
                *part = counts;
            }
            Ok(db.save_export_state(export, &state)?)
        };
        let mut is_noted = false;
        let note_first = |db: &mut Db<'_>, counts| {
            is_noted = true;
            note(db, counts)
        };
        let outcome = self.load(&plan, Some(share), note_first).await;
        // The commit was refused, as by a deferred constraint.
        if is_noted
            && matches!(&outcome, Err(Failure::Connector(error)) if error.recovery() != Recovery::Retry)
        {
            self.pass.run.write(|db| note(db, Counts::default()))?;
        }
        outcome
    }

    /// Says so if correcting the dataset will not get the export past a part that failed.
    fn with_way_out(&self, failure: Failure) -> Result<Failure> {
        let state = self.pass.engine().read(|db| Ok(db.export_state(&self.pass.pinned.export.rid)?))?;
        let is_bound = state.unfinished.is_some_and(|load| must_finish(self.config, &load));
        Ok(match failure {
            Failure::Connector(error) if is_bound && error.recovery() != Recovery::Retry => {
                let remedy = format!("{} {WAY_OUT}", error.remedy());
                error.with_remedy(remedy.trim_start()).into()
            }
            other => other,
        })
    }

    /// Records what is about to be sent.
    fn announce(&self, ledger: &Ledger) -> Result<()> {
        let (run, cleared) = (&self.pass.run, self.pass.clearance()?);
        run.note(|record| {
            record.empties_table |= self.selection.emptying != Emptying::Keep;
            record.expected.rows_written = self.table.row_count(&self.selection.files).unwrap_or_default();
        });
        let mark = |file| FileMark {
            generation: ledger.state.generation,
            sequence: 0,
            file: DeliveredFile::of(file, None),
        };
        let marks: Vec<_> = self.selection.files.iter().map(mark).collect();
        let places = self.destination.places(self.config)?.into_iter().map(|place| (place, 0));
        run.write(|db| {
            self.pass.start_delivery(db, &cleared)?;
            db.mark_files(&run.job, &marks)?;
            db.note_writing(&run.job.rid, places, &[made_from(self.view)])?;
            ledger.save_unless_moving(db, &self.pass.pinned.export.rid)
        })
    }

    fn plan(&self, ledger: &Ledger, part: i64, sequence: i64) -> LoadPlan {
        let receipt = ledger.swap_to(Receipt {
            export: self.pass.pinned.export.rid.clone(),
            part,
            sequence,
            job: self.pass.run.job.rid.clone(),
            generation: ledger.state.generation,
            end_transaction: self.view.end_transaction_rid.clone(),
            claims: self.config.mode.claims_table(),
        });
        LoadPlan {
            id: load_id(&self.pass.run.job, part),
            target: self.config.clone(),
            schema: self.table.schema(),
            emptying: self.selection.emptying,
            receipt,
        }
    }

    /// One transaction of the destination. The job's counts show its rows as they go, and keep them only if it
    /// commits. `before_commit` runs in the store, and only while this attempt holds the job.
    async fn load(
        &self,
        plan: &LoadPlan,
        share: Option<Share>,
        before_commit: impl FnOnce(&mut Db<'_>, Counts) -> Result<()>,
    ) -> Result<()> {
        let (pass, run) = (self.pass, &self.pass.run);
        let shown = Arc::new(AtomicU64::new(0));
        let outcome = async {
            run.phase("write");
            let cleared = pass.clearance()?;
            let mut load = pass.guarded(async { Ok(self.destination.begin(&cleared, plan).await?) }).await?;
            let mut counts = Counts::default();
            if let Some(share) = share {
                let written = pass.guarded(async { Ok(load.write(self.rows(share, shown.clone())).await?) }).await?;
                (counts.rows_written, counts.bytes_written) = (written.rows, written.bytes);
                counts.values_truncated = written.values_truncated;
            }
            run.phase("commit");
            run.write(|db| before_commit(db, counts))?;
            if share.is_some() {
                run.failpoint("before_table_commit").await;
            }
            load.commit(&*pass.clearance()?).await.inspect_err(|error| {
                if error.recovery() == Recovery::Retry {
                    run.warn("The reply to a commit was lost. The receipt shows the next attempt or run whether it landed.");
                }
            })?;
            if share.is_some() {
                run.failpoint("after_table_commit").await;
            }
            Ok(counts)
        }
        .await;
        run.note(|record| {
            record.counts.rows_written =
                record.counts.rows_written.saturating_sub(shown.load(Ordering::Relaxed));
            outcome.map(|counts| record.counts += counts)
        })
    }

    fn rows(
        &self,
        share: Share,
        shown: Arc<AtomicU64>,
    ) -> futures::stream::BoxStream<'static, outgate_connector::Result<Rows>> {
        // Only a load that is still open may count rows, and it alone holds the other reference.
        let (run, shown) = (self.pass.run.clone(), Arc::downgrade(&shown));
        let batches = self.table.part(&self.selection.files, share.index, share.of).map_err(unreadable);
        let counted = batches.enumerate().then(move |(index, read)| {
            let (run, shown) = (run.clone(), shown.clone());
            async move {
                let FileBatch { file, offset, batch } = read?;
                if index == 2 {
                    run.failpoint("table_rows").await;
                }
                if let Some(shown) = shown.upgrade() {
                    shown.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
                    run.note(|record| record.counts.rows_written += batch.num_rows() as u64);
                }
                Ok(Rows { file, offset, batch })
            }
        });
        counted.boxed()
    }
}
