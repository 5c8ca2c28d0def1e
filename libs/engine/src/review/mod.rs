//! Going back to what an export delivered: to see that it is still there, or to take it away.
//!
//! Both work from the deliveries, so they hold for an export that has since been changed or deleted.

mod recall;
mod verify_files;
mod verify_table;

use std::collections::BTreeMap;
use std::sync::Arc;

use outgate_model::connection::Connection;
use outgate_model::delivery::Delivery;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::export::{Export, ExportConfig, TableMode};
use outgate_model::ids::Rid;
use outgate_model::review::Verification;
use outgate_store::{Db, DeliveryQuery, FileMark, required};
pub use recall::{plan_recall, run_recall};

use crate::{Completion, Failure, Pinned, Result, Run, complete};

/// A prefix, table or topic at one address, and what one export sent there.
struct Site {
    /// As it is now, which may be another address.
    connection: Connection,
    /// That of the latest delivery.
    config: ExportConfig,
    address: String,
    /// Newest first.
    deliveries: Vec<Delivery>,
}

impl Site {
    /// Most recently used first.
    fn all_of(db: &mut Db<'_>, export: &Rid) -> Result<Vec<Self>> {
        let mut sites: Vec<Self> = vec![];
        let query = DeliveryQuery { export: Some(export), connection: None };
        for (_, delivery) in db.deliveries(query, i64::MAX, i64::MAX)? {
            let is_here = |site: &&mut Self| {
                (&site.connection.rid, &site.address) == (&delivery.connection_rid, &delivery.address)
                    && site.config.target() == delivery.target
            };
            if let Some(site) = sites.iter_mut().find(is_here) {
                site.deliveries.push(delivery);
            } else if let Some(config) =
                required(db.job(&delivery.job_rid)?, &delivery.job_rid)?.record.config
            {
                let (connection, address) =
                    (db.connection(&delivery.connection_rid)?, delivery.address.clone());
                sites.push(Self { connection, config, address, deliveries: vec![delivery] });
            }
        }
        Ok(sites)
    }

    fn is_reachable(&self) -> bool {
        self.connection.config.address() == self.address
    }

    /// Whether the export's next run would go here.
    fn is_target_of(&self, export: &Export) -> bool {
        self.is_reachable()
            && self.connection.rid == export.connection_rid
            && self.config.target() == export.config.target()
    }

    /// By path: the last thing that was written there, unless the export has removed it since.
    fn objects(&self, db: &mut Db<'_>) -> Result<BTreeMap<String, FileMark>> {
        let mut objects = BTreeMap::new();
        for delivery in self.deliveries.iter().rev() {
            let marks = db.marks_of_job(&delivery.job_rid)?;
            objects.extend(marks.into_iter().map(|mark| (mark.file.path.clone(), mark)));
        }
        objects.retain(|_, mark| !mark.file.removed);
        Ok(objects)
    }
}

/// Fails unless the destination should hold exactly what the export sent.
pub fn require_verifiable(config: &ExportConfig) -> Result<()> {
    let cause = match config {
        ExportConfig::File(_) => return Ok(()),
        ExportConfig::Table(table) if matches!(table.mode, TableMode::Mirror | TableMode::FullTruncate) => {
            return Ok(());
        }
        ExportConfig::Table(table) => format!(
            "A table written by {} need not match any view of its dataset. Only MIRROR and FULL_TRUNCATE can be verified.",
            table.mode
        ),
        ExportConfig::Stream(_) => {
            "A Kafka topic drops records by its own rules, so it cannot be verified.".to_owned()
        }
    };
    Err(ErrorBody::new(ErrorCode::InvalidArgument, "ExportNotVerifiable", cause).into())
}

/// One attempt at a job that compares an export's destination with what was delivered. It fails if they differ.
pub async fn run_verify(run: &Arc<Run>) -> Result<Completion> {
    let (pinned, site) = run.engine.read(|db| {
        let gone = || Failure::refused("ExportNotFound", "The export was deleted before the job started.");
        let export = db.export(&run.job.target_rid)?.ok_or_else(gone)?;
        let site = Site::all_of(db, &export.rid)?.into_iter().find(|site| site.is_target_of(&export));
        Ok((Pinned::current(db, export)?, site))
    })?;
    run.note(|record| {
        record.config = Some(pinned.export.config.clone());
        record.dataset_rid = Some(pinned.export.dataset_rid.clone());
        record.connection_rid = Some(pinned.connection.rid.clone());
        record.view = site.as_ref().and_then(|site| site.deliveries.first()?.view.clone());
    });
    require_verifiable(&pinned.export.config)?;
    run.phase("compare");
    let compared = async {
        let Some(mut site) = site else { return Ok(None) };
        site.deliveries.retain(|delivery| delivery.recalled.is_none());
        require_verifiable(&site.config)?;
        match &site.config {
            _ if site.deliveries.is_empty() => Ok(None),
            ExportConfig::File(config) => verify_files::compare(run, &pinned, &site, config).await.map(Some),
            ExportConfig::Table(config) => verify_table::compare(run, &pinned, &site, config).await,
            ExportConfig::Stream(_) => Ok(None),
        }
    };
    let found = run.interruptible(compared).await?.unwrap_or_else(|| {
        run.warn("Nothing was compared: the export has delivered nothing here, or that was recalled.");
        Verification::default()
    });
    let Verification { missing, changed, extra, .. } = &found;
    let cause = format!(
        "The destination is not as it was delivered: {} missing, {} changed, {} extra. Find out who changed it. \
         Resetting the export and running it restores what is missing or changed.",
        missing.count, changed.count, extra.count
    );
    let differs = found.differences() > 0;
    run.note(|record| record.verification = Some(found));
    if differs { Err(Failure::refused("DestinationDiffers", cause)) } else { complete(|_| Ok(())) }
}
