//! Takes back what an export delivered. A preview and a job take the same steps, and only a job has a warrant.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use outgate_connector::Destination;
use outgate_connector::files::{FileDestination, Removal};
use outgate_connector::tables::{RecallPlan, Receipt, ReceiptSwap};
use outgate_gate::Warrant;
use outgate_model::dataset::Input;
use outgate_model::delivery::{Delivery, DeliveryStatus, Recalled};
use outgate_model::error::{ErrorBody, ErrorCode, Problem};
use outgate_model::export::{ExportConfig, FileExport, TableExport};
use outgate_model::ids::Rid;
use outgate_model::review::Recall;
use outgate_store::{Db, required};

use super::Site;
use crate::files::{in_doubt, manifest, outgoing, within_reach};
use crate::tables::{load_id, read_receipts};
use crate::{Completion, Engine, Failure, Result, Run, complete};

/// How many downloads are looked through at a time.
const DOWNLOADS_AT_ONCE: i64 = 1000;

struct Recaller<'a> {
    engine: &'a Engine,
    export: &'a Rid,
    job: Option<(&'a Run, &'a Warrant)>,
    report: Recall,
    /// The first of the report's problems that another attempt may get past.
    passing: Option<Failure>,
}

/// What a recall would do. It changes nothing.
pub async fn plan_recall(engine: &Engine, export: &Rid) -> Result<Recall> {
    let mut recaller = Recaller { engine, export, job: None, report: Recall::default(), passing: None };
    recaller.visit_all().await.map(|()| recaller.report)
}

/// One attempt at a recall's job. A destination that fails does not keep it from the others.
pub async fn run_recall(run: &Arc<Run>) -> Result<Completion> {
    let (engine, export) = (&*run.engine, &run.job.target_rid);
    run.phase("gate");
    let warrant = run.write(|db| {
        let user = db.subject(&run.build.created_by)?;
        Ok(engine.gate.warrant(&run.job.rid, export, &user, db)?)
    })?;
    let cause = "The user who started the recall is no longer an officer. An officer must start it again.";
    let warrant =
        warrant.ok_or_else(|| ErrorBody::new(ErrorCode::PermissionDenied, "RecallDenied", cause))?;
    run.phase("remove");
    let mut recaller =
        Recaller { engine, export, job: Some((run, &warrant)), report: Recall::default(), passing: None };
    let outcome = recaller.visit_all().await;
    let Recaller { mut report, passing, .. } = recaller;
    let problems = report.problems.clone();
    run.note(|record| {
        // What an earlier attempt removed is gone by now.
        if let Some(earlier) = record.recall.take() {
            report.already_gone = report.already_gone.saturating_sub(earlier.removed.count);
            let more = std::mem::replace(&mut report.removed, earlier.removed);
            report.removed.count += more.count - more.names.len() as u64;
            more.names.into_iter().for_each(|name| report.removed.add(name));
        }
        record.counts.files_removed = report.removed.count;
        record.recall = Some(report);
    });
    outcome?;
    match passing {
        Some(failure) => Err(failure),
        None if problems.is_empty() => complete(|_| Ok(())),
        None => Err(Failure::problems("RecallIncomplete", &problems)),
    }
}

impl Recaller<'_> {
    async fn visit_all(&mut self) -> Result<()> {
        let sites = self.engine.read(|db| Site::all_of(db, self.export))?;
        if let Some(((run, _), last)) = self.job.zip(sites.first().and_then(|site| site.deliveries.first())) {
            run.note(|record| {
                (record.dataset_rid, record.view) = (Some(last.dataset_rid.clone()), last.view.clone());
                record.connection_rid = Some(last.connection_rid.clone());
            });
        }
        for site in &sites {
            let target = site.config.target();
            let outcome = match &site.config {
                ExportConfig::Stream(_) => Ok(Some(format!(
                    "The records sent to the Kafka topic {target} cannot be taken back: consumers may have read them."
                ))),
                _ if !site.is_reachable() => Ok(Some(format!(
                    "What was sent to {} cannot be taken back while its connection leads elsewhere.",
                    site.address
                ))),
                ExportConfig::File(config) => self.remove_objects(site, config).await.map(|()| None),
                ExportConfig::Table(config) => self.empty_table(site, config).await,
            };
            match outcome {
                Ok(None) => self.mark(site)?,
                Ok(Some(beyond_reach)) => self.report.beyond_reach.push(beyond_reach),
                Err(failure @ (Failure::Connector(_) | Failure::Refused { .. })) => {
                    self.report.problems.push(Problem::new(failure.to_string().trim_end(), ""));
                    self.passing = self.passing.take().or(failure.is_passing().then_some(failure));
                }
                Err(failure) => return Err(failure),
            }
        }
        match self.engine.read(|db| downloads_of(db, &sites))? {
            0 => {}
            1 => self.report.beyond_reach.push("1 download of this data cannot be taken back.".to_owned()),
            count => {
                self.report.beyond_reach.push(format!("{count} downloads of this data cannot be taken back."))
            }
        }
        Ok(())
    }

    /// Comes before anything is removed, so that however the job ends, the export's next run sends everything.
    fn forget_position(&self, site: &Site) -> Result<()> {
        let Some((run, _)) = self.job else { return Ok(()) };
        run.write(|db| {
            if db.export(self.export)?.is_some_and(|export| site.is_target_of(&export)) {
                let mut state = db.export_state(self.export)?;
                state.reset(None);
                db.save_export_state(self.export, &state)?;
            }
            Ok(())
        })
    }

    fn mark(&self, site: &Site) -> Result<()> {
        let Some((run, _)) = self.job else { return Ok(()) };
        let unmarked: Vec<_> =
            site.deliveries.iter().filter(|delivery| delivery.recalled.is_none()).collect();
        unmarked.chunks(500).try_for_each(|some| {
            run.write(|db| {
                let recalled = Some(Recalled { job_rid: run.job.rid.clone(), time: db.now()? });
                let mark =
                    |delivery: &&Delivery| Delivery { recalled: recalled.clone(), ..(*delivery).clone() };
                Ok(some.iter().try_for_each(|delivery| db.save_delivery(&mark(delivery)))?)
            })
        })
    }

    async fn remove_objects(&mut self, site: &Site, config: &FileExport) -> Result<()> {
        let destination = self.engine.open_files(&site.connection).await?;
        let written = self.engine.read(|db| site.objects(db))?.into_iter();
        let mut versions: BTreeMap<_, _> =
            written.map(|(path, mark)| (config.key(&path), mark.file.version.unwrap_or_default())).collect();
        versions.extend(self.unrecorded_objects(site, config, &*destination).await?);
        self.forget_position(site)?;

        let (job, destination) = (self.job, &*destination);
        let remove = async |(key, version): (String, String)| {
            let removal = match job {
                Some((run, warrant)) => {
                    run.proceed()?;
                    destination.remove(warrant, &key, &version).await?
                }
                None => match destination.stat(&key).await? {
                    Some(found) if found.version == version => Removal::Removed,
                    Some(_) => Removal::NotOurs,
                    None => Removal::AlreadyGone,
                },
            };
            Ok::<_, Failure>((key, removal))
        };
        let mut removals = stream::iter(versions).map(remove).buffered(destination.concurrency()).boxed();
        while let Some(removal) = removals.next().await {
            match removal? {
                (key, Removal::Removed) => self.report.removed.add(key),
                (key, Removal::NotOurs) => self.report.overwritten.add(key),
                (_, Removal::AlreadyGone) => self.report.already_gone += 1,
            }
        }
        Ok(())
    }

    /// The keys and versions of what the last job wrote and did not live to record. Each job does this for the
    /// one before it.
    async fn unrecorded_objects(
        &self,
        site: &Site,
        config: &FileExport,
        destination: &dyn FileDestination,
    ) -> Result<Vec<(String, String)>> {
        let last = site.deliveries.first().filter(|last| last.status != DeliveryStatus::Delivered);
        let Some(Delivery { job_rid, view, decision, .. }) = last else { return Ok(vec![]) };
        let (files, manifest) = self.engine.read(|db| {
            let (job, view) =
                (required(db.job(job_rid)?, job_rid)?, view.as_ref().filter(|_| config.manifest));
            Ok((
                in_doubt(db, &job)?,
                view.map(|view| manifest(db, &job, config, view, decision)).transpose()?,
            ))
        })?;
        let files = within_reach(&files, destination).iter();
        let files: Vec<_> =
            files.map(|file| outgoing(&self.engine.lake, config, file)).chain(manifest).collect();
        if self.job.is_some() {
            destination.clean_up(job_rid, &files).await?;
        }
        let mut found = vec![];
        for file in files {
            found.extend(
                destination.find_copy(&file, Some(job_rid)).await?.map(|copy| (file.key, copy.version)),
            );
        }
        Ok(found)
    }

    /// Says why not, unless the export has claimed the table.
    async fn empty_table(&mut self, site: &Site, config: &TableExport) -> Result<Option<String>> {
        let table = site.config.target();
        if !config.mode.claims_table() {
            return Ok(Some(format!(
                "The rows that {} put into the table {table} cannot be taken back: nothing tells them from others' rows.",
                config.mode
            )));
        }
        let Destination::Tables(destination) = self.engine.open(&site.connection).await? else {
            return Err(Failure::wrong_destination());
        };
        if self.job.is_some() {
            destination.evict(self.export, config).await?;
        }
        let receipts = read_receipts(&destination, config).await?;
        let own = || receipts.iter().flatten().filter(|receipt| receipt.export == *self.export);
        let claim = own().find(|receipt| receipt.part == 0 && receipt.claims);
        let is_claimed = match receipts {
            Some(_) => claim.is_some(),
            None => self.engine.read(|db| {
                let is_target = db.export(self.export)?.is_some_and(|export| site.is_target_of(&export));
                Ok(is_target && db.export_state(self.export)?.owns_table)
            })?,
        };
        if !is_claimed {
            return Ok(Some(format!(
                "The table {table} is left as it is, because the export has no claim on it now."
            )));
        }
        self.forget_position(site)?;
        if let Some((run, warrant)) = self.job {
            let sequence = own().map(|receipt| receipt.sequence).max().unwrap_or(0) + 1;
            let swap = claim.map(|claim| ReceiptSwap {
                expected: Some(claim.sequence),
                next: Receipt { sequence, job: run.job.rid.clone(), ..claim.clone() },
                retired: vec![],
            });
            run.proceed()?;
            run.note(|record| record.empties_table = true);
            destination.recall(warrant, &RecallPlan::new(load_id(&run.job, 0), config, swap)).await?;
        }
        self.report.emptied_tables.push(table);
        Ok(None)
    }
}

/// Of the datasets and streams that were sent to these sites.
fn downloads_of(db: &mut Db<'_>, sites: &[Site]) -> Result<usize> {
    let sent: HashSet<_> =
        sites.iter().flat_map(|site| &site.deliveries).map(|delivery| &delivery.dataset_rid).collect();
    let (mut count, mut before) = (0, i64::MAX);
    while let some @ [.., (last, _)] = &db.downloads(before, DOWNLOADS_AT_ONCE)?[..] {
        let is_of_sent = |input: &Input| sent.contains(&input.rid);
        count += some.iter().filter(|(_, download)| download.made_from.iter().any(is_of_sent)).count();
        before = *last;
    }
    Ok(count)
}
