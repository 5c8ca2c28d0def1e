//! Planning, running and resetting an export.

use std::time::Duration;

use outgate_engine::{Pinned, cancel_jobs, export_facts};
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::build::{BuildOptions, Job, Task};
use outgate_model::export::{ExportConfig, OnExisting, Work};
use outgate_model::ids::Rid;
use outgate_wire::builds::{Build, BuildReport};
use outgate_wire::exports::{ExportStatus, Plan, ResetExport, ResetOutcome, SaveExport};
use outgate_wire::{Page, Paging};

use super::{EXPORT, resending_warnings};
use crate::error::invalid;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

/// How long `stop` waits for the job to end.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

impl Session<'_, '_> {
    fn pin(&mut self, rid: &Rid) -> Result<Pinned> {
        self.visible(rid, EXPORT)?;
        let export = self.export(rid)?;
        Ok(Pinned::current(self.db, export)?)
    }

    fn last_run(&mut self, rid: &Rid) -> Result<Option<Job>> {
        let mut before = i64::MAX;
        while let Some(job) = self.db.jobs_of_target(rid, before, 1)?.pop() {
            if job.task != Task::Verify {
                return Ok(Some(job));
            }
            before = job.number;
        }
        Ok(None)
    }

    /// Those of a flow are its steps'.
    pub fn unfinished_jobs_of(&mut self, rid: &Rid) -> Result<Vec<Job>> {
        let is_its = |job: &Job| job.target_rid == *rid || job.flow_rid.as_ref() == Some(rid);
        Ok(self.db.unfinished_jobs()?.into_iter().filter(is_its).collect())
    }
}

impl App {
    pub fn plan_export(&self, actor: &Actor, rid: Rid) -> Result<Plan> {
        self.plan(actor, Op::load("planExport").on("exportRid", &rid), |s| s.pin(&rid))
    }

    /// For whoever could save it.
    pub fn plan_new_export(&self, actor: &Actor, request: SaveExport) -> Result<Plan> {
        self.plan(actor, super::op("planNewExport", Category::MetaDataLoad, &request), |s| {
            s.require(request.parent_folder_rid.as_ref().unwrap_or(&request.dataset_rid), &[], Action::Edit)?;
            let export = s.checked_export(&Rid::generate("export"), request)?;
            let (connection, view) =
                (s.db.connection(&export.connection_rid)?, s.db.current_view(&export.dataset_rid)?);
            Ok(Pinned { export, connection, state: Default::default(), view })
        })
    }

    fn plan(
        &self,
        actor: &Actor,
        op: Op,
        pin: impl FnOnce(&mut Session<'_, '_>) -> Result<Pinned>,
    ) -> Result<Plan> {
        let (mut pinned, decision, may_inspect, may_contact) = self.read(actor, op, |s| {
            let pinned = pin(s)?;
            let mut decision = s.gate.decide_export(&export_facts(s.db, s.gate, &pinned, &actor.id)?);
            s.redact_decision(&mut decision)?;
            let may_inspect = s.can_inspect(&pinned.export.dataset_rid, pinned.view.as_ref())?;
            if may_inspect {
                s.require_columns_of(&pinned.export.config, pinned.view.as_ref())?;
            }
            let may_contact =
                s.is_enrolled(Action::Approve) || s.may(&pinned.connection.rid, Action::Edit)?;
            Ok((pinned, decision, may_inspect, may_contact))
        })?;
        // Asking which objects exist would tell the destination the names of files that it may not receive.
        if let (ExportConfig::File(config), false) = (&mut pinned.export.config, decision.allowed) {
            config.on_existing = OnExisting::Overwrite;
        }
        let work = if may_inspect {
            self.runtime.block_on(self.engine.plan(pinned, may_contact))?
        } else {
            Work {
                warnings: vec!["What would be sent is shown only to those who may read the data.".into()],
                ..Work::default()
            }
        };
        Ok(Plan { allowed: decision.allowed, denials: decision.denials, labels: decision.labels, work })
    }

    pub fn run_export(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        self.run_target(
            actor,
            Op::new("runExport", Category::ManagementBuilds).on("exportRid", &rid),
            &rid,
            EXPORT,
        )
    }

    /// Starting an export that is started gives the build that it has.
    pub fn start_export(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        let build = self.write(
            actor,
            Op::new("startExport", Category::ManagementBuilds).on("exportRid", &rid),
            |s| {
                s.require(&rid, EXPORT, Action::Edit)?;
                let steps = s.steps(std::slice::from_ref(&rid))?;
                if !steps.iter().all(|step| step.continuous) {
                    return Err(invalid(
                        "ExportIsNotStreaming",
                        "Only the export of a stream is started. Run this one.",
                    )
                    .into());
                }
                match s
                    .unfinished_jobs_of(&rid)?
                    .into_iter()
                    .find(|job| job.continuous && !job.cancel_requested)
                {
                    Some(job) => s.describe_build(&job.build_rid),
                    None => s.submit(&steps, BuildOptions::default(), None),
                }
            },
        )?;
        self.wake();
        Ok(build)
    }

    /// Cancels the export's jobs, other than a recall, and waits for them to end. An officer may stop any export.
    pub fn stop_export(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("stopExport", Category::ManagementBuilds).on("exportRid", &rid), |s| {
            s.visible(&rid, EXPORT)?;
            if !s.is_enrolled(Action::Approve) {
                s.require(&rid, EXPORT, Action::Edit)?;
            }
            let mut jobs = s.unfinished_jobs_of(&rid)?;
            jobs.retain(|job| job.task != Task::Recall);
            Ok(cancel_jobs(s.db, &jobs)?)
        })?;
        self.wake();
        let unfinished = || Ok(self.engine.store.read(|db| db.unfinished_jobs())?);
        let has_ended =
            |jobs: &Vec<Job>| !jobs.iter().any(|job| job.target_rid == rid && job.cancel_requested);
        self.wait_until(STOP_PATIENCE, unfinished, has_ended).map(drop)
    }

    pub fn reset_export(&self, actor: &Actor, rid: Rid, request: ResetExport) -> Result<ResetOutcome> {
        let op = Op::new("resetExport", Category::MetaDataUpdate)
            .on("exportRid", &rid)
            .with("toCurrent", request.to_current);
        self.write(actor, op, |s| {
            s.require(&rid, EXPORT, Action::Edit)?;
            s.require_idle(&rid)?;
            let (export, mut state) = (s.export(&rid)?, s.db.export_state(&rid)?);
            let warnings = if request.to_current {
                state.move_to(s.db.connection(&export.connection_rid)?.config.address());
                state.reset(s.db.current_view(&export.dataset_rid)?.map(|view| view.end));
                outgate_engine::streams::skip_to_end(s.db, &export, &mut state)?;
                vec!["What was pending is skipped: the destination will not get it.".to_owned()]
            } else {
                state.reset(None);
                resending_warnings(&export.config)
            };
            s.db.save_export_state(&rid, &state)?;
            Ok(ResetOutcome { warnings })
        })
    }

    pub fn list_export_builds(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<BuildReport>> {
        self.history(actor, Op::load("listExportBuilds").on("exportRid", &rid), &rid, EXPORT, &paging)
    }

    pub fn export_status(&self, actor: &Actor, rid: Rid) -> Result<ExportStatus> {
        self.read(actor, Op::load("getExportStatus").on("exportRid", &rid), |s| {
            let pinned = s.pin(&rid)?;
            let (view, position) = (s.db.current_view(&pinned.export.dataset_rid)?, pinned.state.position);
            let exported =
                view.as_ref().zip(position).map(|(view, place)| s.db.transaction_at(&view.branch, place));
            let pending = view.map_or(0, |view| view.end - position.unwrap_or(0).max(view.start - 1));
            let last_job = s.last_run(&rid)?;
            let last_job = last_job.map(|job| s.job_report(job)).transpose()?;
            let facts = export_facts(s.db, s.gate, &pinned, &pinned.export.edited_by)?;
            let mut decision = s.gate.decide_export(&facts);
            s.redact_decision(&mut decision)?;
            Ok(ExportStatus {
                denials: decision.denials,
                running: !s.unfinished_jobs_of(&rid)?.is_empty(),
                exported_transaction_rid: exported.transpose()?.flatten(),
                pending_transactions: pending.try_into().unwrap_or_default(),
                stream: s.stream_status(&pinned, last_job.as_ref())?,
                last_job,
                hold: s.db.hold(&rid)?,
            })
        })
    }
}
