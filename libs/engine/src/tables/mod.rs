//! Table exports: exactly once, by a receipt that commits with the rows.

mod load;
pub(crate) mod pending;
mod receipts;

use std::sync::Arc;

use load::Loader;
use outgate_connector::tables::{Emptying, Inspection, Receipt, TableDestination};
use outgate_connector::{Destination, ErrorKind};
use outgate_lake::Table;
use outgate_model::build::{Counts, Job};
use outgate_model::dataset::View;
use outgate_model::error::Problem;
use outgate_model::export::{
    Export, ExportConfig, ExportState, Guarantee, ParallelLoad, PlannedColumn, TableExport, TableMode, Work,
};
use outgate_store::FileQuery;
use pending::Selection;
use receipts::Ledger;

use crate::{Completion, Engine, Failure, PLANNED_PATHS, Pass, Pinned, Result, complete, earlier};

const PARALLEL_WARNING: &str = "With parallelism above 1 the load is not all or nothing: readers can see a partial \
    table, and a failure leaves one until the next run finishes it.";

/// The view of a parallel load that must be finished before a later one can be exported.
pub(crate) fn view_to_finish(export: &Export, state: &ExportState) -> Option<View> {
    let ExportConfig::Table(config) = &export.config else { return None };
    state.unfinished.as_ref().filter(|load| must_finish(config, load)).map(|load| load.view.clone())
}

/// A load is given up instead if that repeats no row, or if there are no receipts to go on from.
fn must_finish(config: &TableExport, load: &ParallelLoad) -> bool {
    !config.mode.can_start_over() && config.delivery == Guarantee::ExactlyOnce && load.may_have_rows()
}

pub(crate) async fn plan(
    engine: &Engine,
    pinned: &Pinned,
    config: &TableExport,
    destination: Option<Destination>,
    work: &mut Work,
) -> Result<()> {
    let Some(view) = &pinned.view else { return Ok(()) };
    if config.parallelism.is_some_and(|parts| parts > 1) {
        work.warnings.push(PARALLEL_WARNING.to_owned());
    }
    let destination = match destination {
        Some(Destination::Tables(tables)) => Some(tables),
        Some(_) => return Err(Failure::wrong_destination()),
        None => None,
    };
    let mut ledger = Ledger::unread(pinned);
    if let Some(destination) = &destination {
        match read_receipts(destination, config).await {
            Ok(receipts) => ledger = engine.read(|db| Ledger::settle(db, pinned, config, view, receipts))?,
            // The check below reports this, together with whatever else is wrong.
            Err(error) if error.kind == ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error.into()),
        }
    }
    work.problems.extend(ledger.problems.iter().map(|(_, problem)| problem.clone()));
    let table = open_table(engine, view).await?;
    let inspection = match &destination {
        Some(destination) => Some(destination.inspect(config, &table.schema()).await?),
        None => None,
    };
    if let Some(inspection) = &inspection {
        work.warnings.extend(notice_lost_table(config, inspection, &mut ledger.state));
        work.problems.extend(inspection.problems.iter().cloned());
        work.creates_table = !inspection.exists && config.create_table;
        let column = |mapping: &outgate_connector::tables::ColumnMapping| PlannedColumn {
            name: mapping.name.clone(),
            source_type: mapping.source_type.clone(),
            target_type: mapping.target_type.clone(),
        };
        work.columns = inspection.columns.iter().map(column).collect();
    }
    match engine.read(|db| Selection::pending(db, config, &ledger.state, view))? {
        Err(refusal) => work.problems.push(refusal),
        Ok(None) => work.row_count = Some(0),
        Ok(Some(selection)) => {
            if let Some(inspection) = &inspection {
                work.problems.extend(emptying_problems(&selection, inspection));
                work.problems.extend(foreign_rows(&selection, inspection));
            }
            work.file_count = selection.files.len() as u64;
            work.byte_count = selection.files.iter().map(|file| file.blob.size).sum();
            work.row_count = table.row_count(&selection.files);
            work.files = selection.files.iter().take(PLANNED_PATHS).map(|file| file.path.clone()).collect();
            work.empties_table = selection.emptying != Emptying::Keep;
        }
    }
    Ok(())
}

pub(crate) async fn run(pass: &Pass, config: &TableExport) -> Result<Completion> {
    let (run, pinned, engine) = (&pass.run, &pass.pinned, pass.engine());
    let Some(view) = &pinned.view else { return complete(|_| Ok(())) };
    let select = |state: &ExportState| engine.read(|db| Selection::pending(db, config, state, view));
    let done = |state: ExportState| {
        let export = pinned.export.rid.clone();
        let state = ExportState { position: Some(view.end), unfinished: None, ..state };
        complete(move |db| Ok(db.save_export_state(&export, &state)?))
    };
    let has_moved = pinned.state.address != Some(pinned.connection.config.address());
    // Rows of a commit in doubt can be in the table though their file has left the view again.
    let is_in_doubt =
        pass.is_resumed() || !engine.read(|db| earlier::incomplete(db, pinned, view))?.is_empty();
    if !has_moved && !is_in_doubt && matches!(select(&pinned.state)?, Ok(None)) {
        return done(pinned.state.clone());
    }

    let Destination::Tables(destination) = pass.open().await? else {
        return Err(Failure::wrong_destination());
    };
    run.note(|record| record.counts = Counts::default());
    let mut ledger = pass.recovering(settle(pass, config, view, &destination)).await?;
    run.failpoint("after_table_settle").await;
    if ledger.has_landed(&run.job.rid) {
        run.note(|record| record.counts = record.expected);
        return done(ledger.state);
    }
    run.note(|record| record.counts = ledger.parts_loaded_by(&run.job.rid));
    pass.clearance()?;
    if let Some((name, problem)) = ledger.problems.first() {
        return Err(Failure::problems(name, std::slice::from_ref(problem)));
    }

    if ledger.is_moving && pinned.state.position.is_some() {
        pass.note_move("a database that has no current receipt of this export");
    }

    run.phase("check");
    let table = pass.guarded(open_table(engine, view)).await?;
    let inspection = pass.guarded(async { Ok(destination.inspect(config, &table.schema()).await?) }).await?;
    notice_lost_table(config, &inspection, &mut ledger.state)
        .into_iter()
        .for_each(|warning| run.warn(warning));
    let selection = select(&ledger.state)?
        .map_err(|refusal| Failure::problems("TransactionNotExportable", &[refusal]))?;
    let Some(selection) = selection else { return done(ledger.state) };
    let taken = foreign_rows(&selection, &inspection);
    let mut problems = [inspection.problems.clone(), emptying_problems(&selection, &inspection)].concat();
    let name = if problems.is_empty() { "TableTaken" } else { "TableMismatch" };
    problems.extend(taken);
    if !problems.is_empty() {
        return Err(Failure::problems(name, &problems));
    }

    let loader = Loader { pass, config, view, destination, table, selection };
    let parts = ledger.state.unfinished.as_ref().map(|load| load.parts.len());
    let state = match parts.or(config.parallelism.filter(|parts| *parts > 1).map(|parts| parts as usize)) {
        Some(parts) => {
            run.warn(PARALLEL_WARNING);
            if engine.read(|db| Ok(db.current_view(&view.dataset_rid)?))?.as_ref() != Some(view)
                && !pass.is_resumed()
            {
                run.warn(
                    "This run finishes an earlier load. Run the export again for the transactions since.",
                );
            }
            loader.load_in_parts(ledger, parts).await?
        }
        None => loader.load_whole(ledger).await?,
    };
    done(state)
}

/// Brings the store up to what the destination has committed.
async fn settle(
    pass: &Pass,
    config: &TableExport,
    view: &View,
    destination: &Arc<dyn TableDestination>,
) -> Result<Ledger> {
    // A worker that has lost the job must not end the connections of the one that took it.
    pass.run.write(|_| Ok(()))?;
    destination.evict(&pass.pinned.export.rid, config).await?;
    let receipts = read_receipts(destination, config).await?;
    pass.run.write(|db| {
        let ledger = Ledger::settle(db, &pass.pinned, config, view, receipts)?;
        ledger.save(db, &pass.pinned.export.rid, &pass.run.job.rid)?;
        Ok(ledger)
    })
}

pub(crate) async fn read_receipts(
    destination: &Arc<dyn TableDestination>,
    config: &TableExport,
) -> outgate_connector::Result<Option<Vec<Receipt>>> {
    Ok(match config.delivery {
        Guarantee::ExactlyOnce => Some(destination.receipts(config).await?),
        Guarantee::AtLeastOnce => None,
    })
}

pub(crate) fn load_id(job: &Job, part: i64) -> String {
    format!("{}_{}_{part}", job.rid.locator().replace('-', ""), job.fence)
}

/// The schema comes from the whole view, so that every run maps columns alike.
pub(crate) async fn open_table(engine: &Engine, view: &View) -> Result<Table> {
    let (files, declared) =
        engine.read(|db| Ok((db.files(view, FileQuery::default())?, db.declared_schema(view)?)))?;
    Ok(Table::open(&engine.lake, &files, declared.as_ref()).await?)
}

/// A table that was dropped has lost what earlier runs sent. A mirror sends it all again; the result is a warning.
fn notice_lost_table(
    config: &TableExport,
    inspection: &Inspection,
    state: &mut ExportState,
) -> Option<String> {
    if inspection.exists || !config.create_table {
        return None;
    }
    state.unfinished = None;
    state.position?;
    if config.mode == TableMode::Mirror {
        state.position = None;
        return Some("The table is gone, so the whole view is sent again.".to_owned());
    }
    Some(
        "The table is gone, and with it what earlier runs sent. Reset the export to send that again."
            .to_owned(),
    )
}

fn emptying_problems(selection: &Selection, inspection: &Inspection) -> Vec<Problem> {
    if selection.emptying == Emptying::Empty { inspection.emptying_problems.clone() } else { Vec::new() }
}

fn foreign_rows(selection: &Selection, inspection: &Inspection) -> Option<Problem> {
    (selection.emptying == Emptying::RequireEmpty && inspection.has_rows).then(|| {
        let remedy = "Set replaceExisting to remove them, or export into another table.";
        Problem::new("The table has rows that this export did not write.", remedy)
    })
}
