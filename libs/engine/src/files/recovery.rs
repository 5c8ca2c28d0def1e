//! Completes the record of an earlier job that ended without finding out which of its files had arrived.

use std::sync::Arc;

use outgate_connector::files::FileDestination;
use outgate_model::build::{Job, JobRecord};
use outgate_model::dataset::DataFile;
use outgate_model::delivery::{DeliveredFile, Delivery, DeliveryStatus};
use outgate_model::export::ExportConfig;
use outgate_store::{Db, FileMark, required};

use super::pending::unmarked;
use super::transfer::{Transfer, within_reach};
use crate::{Pass, Result, earlier};

/// The files that a job set out to send, and that are not known to have arrived.
pub(crate) fn in_doubt(db: &mut Db<'_>, job: &Job) -> Result<Vec<DataFile>> {
    let Some((view, from)) = job.record.view.as_ref().zip(job.record.baseline) else { return Ok(vec![]) };
    unmarked(db, &job.target_rid, from, view)
}

/// `incomplete` is newest first. Only the newest at this address needs a look: it did this for the one before.
pub(super) async fn reconcile_earlier(
    pass: &Pass,
    incomplete: Vec<Delivery>,
    destination: &Arc<dyn FileDestination>,
) -> Result<()> {
    let address = pass.pinned.connection.config.address();
    for delivery in incomplete {
        if delivery.address == address {
            return reconcile(pass, delivery, destination).await;
        }
        pass.run.warn(format!(
            "The job {} ended early at another address. Files may have arrived there that its delivery does not list.",
            delivery.job_rid
        ));
    }
    Ok(())
}

async fn reconcile(pass: &Pass, delivery: Delivery, destination: &Arc<dyn FileDestination>) -> Result<()> {
    let engine = pass.engine();
    let job = engine.read(|db| Ok(required(db.job(&delivery.job_rid)?, &delivery.job_rid)?))?;
    let JobRecord {
        config: Some(ExportConfig::File(config)), view: Some(view), baseline: Some(from), ..
    } = &job.record
    else {
        return Ok(());
    };
    let transfer = Transfer::new(pass, config, view, destination.clone());
    let in_doubt = engine.read(|db| in_doubt(db, &job))?;
    let arrived = transfer.find_arrived(&job.rid, within_reach(&in_doubt, &**destination), true).await?;
    if arrived.is_empty() {
        return Ok(());
    }
    let (mut counts, mut marks) = (delivery.counts, vec![]);
    for (file, object) in arrived {
        counts.files_written += 1;
        counts.bytes_written += file.blob.size;
        let (sequence, file) = (file.sequence, DeliveredFile::of(&file, Some(object.version)));
        marks.push(FileMark { generation: from.generation, sequence, file });
    }
    pass.run.write(|db| {
        super::mark(db, pass, &job, &marks)?;
        earlier::confirm(db, delivery, DeliveryStatus::Incomplete, counts)
    })
}
