//! File exports: the net effect of the transactions since the last run.

mod manifest;
mod pending;
mod recovery;
mod transfer;

use futures::{StreamExt, TryStreamExt, stream};
use manifest::MANIFEST;
pub(crate) use manifest::manifest;
use outgate_connector::Destination;
use outgate_connector::files::FileDestination;
use outgate_model::build::Job;
use outgate_model::dataset::{Input, View};
use outgate_model::delivery::DeliveredFile;
use outgate_model::error::Problem;
use outgate_model::export::{ExportState, FileExport, OnExisting, Work};
use outgate_model::place::Place;
use outgate_store::{Db, FileMark};
use pending::Changes;
pub(crate) use recovery::in_doubt;
use recovery::reconcile_earlier;
use transfer::Transfer;
pub(crate) use transfer::{Stored, outgoing, within_reach};

use crate::{Completion, Engine, Failure, PLANNED_PATHS, Pass, Pinned, Result, complete, earlier};

pub(crate) async fn plan(
    engine: &Engine,
    pinned: &Pinned,
    config: &FileExport,
    destination: Option<Destination>,
    work: &mut Work,
) -> Result<()> {
    let Some(view) = &pinned.view else { return Ok(()) };
    let changes = engine.read(|db| Changes::pending(db, pinned, config, view))?;
    (work.file_count, work.byte_count) = (changes.counts().files_written, changes.counts().bytes_written);
    work.removal_count = changes.remove.len() as u64;
    work.files = changes.send.iter().take(PLANNED_PATHS).map(|file| file.path.clone()).collect();
    work.removals = changes.remove.iter().take(PLANNED_PATHS).map(|file| file.path.clone()).collect();
    if let (OnExisting::Fail, Some(Destination::Files(files))) = (config.on_existing, destination) {
        let keys: Vec<_> = work.files.iter().map(|path| config.key(path)).collect();
        let stats: Vec<_> = keys.iter().map(|key| files.stat(key)).collect();
        let found: Vec<_> = stream::iter(stats).buffered(files.concurrency()).try_collect().await?;
        work.problems.extend(keys.iter().zip(found).filter(|(_, object)| object.is_some()).map(
            |(key, _)| {
                Problem::new(
                    format!("The object {key} exists already."),
                    "Remove it, or set onExisting to OVERWRITE.",
                )
            },
        ));
    }
    Ok(())
}

pub(crate) async fn run(pass: &Pass, config: &FileExport) -> Result<Completion> {
    let (run, pinned) = (&pass.run, &pass.pinned);
    let Some(view) = &pinned.view else { return complete(|_| Ok(())) };
    run.phase("plan");
    let pending = || run.engine.read(|db| Changes::pending(db, pinned, config, view));
    let mut changes = pending()?;
    let writes_manifest = config.manifest && pinned.state.position != Some(view.end);
    let incomplete = run.engine.read(|db| earlier::incomplete(db, pinned, view))?;
    if !changes.is_empty() || writes_manifest || !incomplete.is_empty() {
        let Destination::Files(destination) = pass.open().await? else {
            return Err(Failure::wrong_destination());
        };
        let mut transfer = Transfer::new(pass, config, view, destination);
        if pass.is_resumed() {
            pass.recovering(transfer.recover(&changes.send)).await?;
            changes = pending()?;
        } else if !incomplete.is_empty() {
            pass.guarded(reconcile_earlier(pass, incomplete, &transfer.destination)).await?;
            changes = pending()?;
        }
        if !changes.is_empty() || writes_manifest {
            let real_folder = pass.guarded(async { Ok(transfer.destination.real_folder().await?) }).await?;
            let folder = Place::of(&pinned.connection.config, real_folder.as_deref());
            start(pass, config, view, &folder, &changes)?;
            // Removals go first, because in a directory a file that left can stand where a new folder must be.
            run.phase("write");
            transfer.remove(changes.remove).await?;
            transfer.send(changes.send).await?;
            // The manifest goes last because readers take its presence to mean "complete".
            if writes_manifest {
                run.fenced(write_manifest(pass, config, view, &folder, &*transfer.destination)).await?;
            }
        }
    }
    let (export, state) =
        (pinned.export.rid.clone(), ExportState { position: Some(view.end), ..pinned.state.clone() });
    complete(move |db| Ok(db.save_export_state(&export, &state)?))
}

/// Records what is about to be sent, and where.
fn start(pass: &Pass, config: &FileExport, view: &View, folder: &Place, changes: &Changes) -> Result<()> {
    let run = &pass.run;
    run.note(|record| {
        record.baseline = Some(pass.pinned.state.baseline());
        record.expected = record.counts;
        record.expected += changes.counts();
    });
    let cleared = pass.clearance()?;
    let objects = changes.send.iter().map(|file| (folder.join(&config.key(&file.path)), file.blob.size));
    run.write(|db| {
        pass.start_delivery(db, &cleared)?;
        Ok(db.note_writing(&run.job.rid, objects, &[made_from(view)])?)
    })
}

/// Notes what `job` did. Only now does a new address take the place of the old one.
fn mark(db: &mut Db<'_>, pass: &Pass, job: &Job, marks: &[FileMark]) -> Result<()> {
    db.save_export_state(&pass.pinned.export.rid, &pass.pinned.state)?;
    Ok(db.mark_files(job, marks)?)
}

pub(crate) fn made_from(view: &View) -> Input {
    Input { view: Some(view.clone()), ..Input::whole(view.dataset_rid.clone()) }
}

async fn write_manifest(
    pass: &Pass,
    config: &FileExport,
    view: &View,
    folder: &Place,
    destination: &dyn FileDestination,
) -> Result<()> {
    let (run, cleared) = (&pass.run, pass.clearance()?);
    let file = run.engine.read(|db| manifest(db, &run.job, config, view, cleared.decision()))?;
    if pass.is_resumed() {
        destination.clean_up(&run.job.rid, std::slice::from_ref(&file)).await?;
    }
    run.write(|db| {
        Ok(db.note_writing(&run.job.rid, [(folder.join(&file.key), file.size)], &[made_from(view)])?)
    })?;
    let object = destination.put(&cleared, &run.job.rid, &file, OnExisting::Overwrite).await?;
    run.failpoint("after_manifest").await;
    let file = DeliveredFile {
        path: MANIFEST.to_owned(),
        size_bytes: file.size,
        sha256: file.sha256,
        transaction_rid: view.end_transaction_rid.clone(),
        version: Some(object.version),
        removed: false,
    };
    let marks = [FileMark { generation: pass.pinned.state.generation, sequence: view.end, file }];
    run.write(|db| mark(db, pass, &run.job, &marks))
}
