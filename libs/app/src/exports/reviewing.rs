//! Verifying, recalling and releasing an export.

use outgate_engine::cancel_jobs;
use outgate_engine::review::{plan_recall, require_verifiable};
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::build::{BuildOptions, Step, Task};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind;
use outgate_model::review::{Hold, Recall};
use outgate_store::DeliveryQuery;
use outgate_wire::builds::Build;
use outgate_wire::exports::Reason;

use super::EXPORT;
use crate::connections::CONNECTION;
use crate::error::{check_reason, conflict, no_such};
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

fn step(export: &Rid, task: Task) -> Step {
    Step { target_rid: export.clone(), flow_rid: None, continuous: false, task }
}

impl Session<'_, '_> {
    /// Officers and auditors may, and whoever is an editor of both the export and its connection.
    pub fn verify_step(&mut self, rid: &Rid) -> Result<Step> {
        self.visible(rid, EXPORT)?;
        let export = self.export(rid)?;
        if !self.is_enrolled(Action::Oversee) {
            self.require(rid, EXPORT, Action::Edit)?;
            self.require(&export.connection_rid, CONNECTION, Action::Edit)?;
        }
        require_verifiable(&export.config)?;
        Ok(step(rid, Task::Verify))
    }

    /// Deleting an export does not put what it delivered beyond recall.
    fn require_recallable(&mut self, rid: &Rid) -> Result<()> {
        if self.db.resource(rid)?.is_some() {
            self.visible(rid, EXPORT)?;
            return self.require_enrollment(Action::Approve);
        }
        let has_delivered = !self
            .db
            .deliveries(DeliveryQuery { export: Some(rid), connection: None }, i64::MAX, 1)?
            .is_empty();
        if self.is_enrolled(Action::Approve) && has_delivered && self.db.change(rid)?.is_none() {
            return Ok(());
        }
        Err(no_such(Some(ResourceKind::Export), rid).into())
    }

    fn unfinished_recall(&mut self, rid: &Rid) -> Result<Option<Rid>> {
        Ok(self
            .unfinished_jobs_of(rid)?
            .into_iter()
            .find(|job| job.task == Task::Recall)
            .map(|job| job.build_rid))
    }
}

impl App {
    pub fn verify_export(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        let build = self.write(
            actor,
            Op::new("verifyExport", Category::ManagementBuilds).on("exportRid", &rid),
            |s| {
                let step = s.verify_step(&rid)?;
                s.submit(&[step], BuildOptions::default(), None)
            },
        )?;
        self.wake();
        Ok(build)
    }

    pub fn plan_recall(&self, actor: &Actor, rid: Rid) -> Result<Recall> {
        self.write(actor, Op::load("planRecall").on("exportRid", &rid), |s| s.require_recallable(&rid))?;
        Ok(self.runtime.block_on(plan_recall(&self.engine, &rid))?)
    }

    /// The export is stopped from this moment. Its recall is queued behind the job that it may be running.
    pub fn recall_export(&self, actor: &Actor, rid: Rid, Reason { reason }: Reason) -> Result<Build> {
        let op = Op::new("recallExport", Category::ManagementBuilds)
            .also(Category::DataDelete)
            .on("exportRid", &rid);
        let build = self.write(actor, op, |s| {
            s.require_recallable(&rid)?;
            reason.as_deref().map(check_reason).transpose()?;
            s.note("reason", &reason);
            if let Some(build) = s.unfinished_recall(&rid)? {
                return s.describe_build(&build);
            }
            let jobs = s.unfinished_jobs_of(&rid)?;
            cancel_jobs(s.db, &jobs)?;
            let build = s.submit(&[step(&rid, Task::Recall)], BuildOptions::default(), None)?;
            if s.db.export(&rid)?.is_some() {
                let (recalled_by, build_rid) = (actor.id.clone(), build.rid.clone());
                s.db.set_hold(
                    &rid,
                    Some(&Hold { recalled_by, recalled_time: build.created_time, reason, build_rid }),
                )?;
            }
            Ok(build)
        })?;
        self.wake();
        Ok(build)
    }

    pub fn release_export(&self, actor: &Actor, rid: Rid, Reason { reason }: Reason) -> Result<()> {
        self.write(
            actor,
            Op::new("releaseExport", Category::ManagementConnections).on("exportRid", &rid),
            |s| {
                s.visible(&rid, EXPORT)?;
                s.require_enrollment(Action::Approve)?;
                reason.as_deref().map(check_reason).transpose()?;
                let hold =
                    s.db.hold(&rid)?
                        .ok_or_else(|| conflict("ExportNotRecalled", "The export is not recalled."))?;
                if s.unfinished_recall(&rid)?.is_some() {
                    return Err(conflict(
                        "JobRunning",
                        "Its recall is still running. Wait for that to end, or cancel it.",
                    )
                    .into());
                }
                s.note("reason", reason);
                s.note("hold", hold);
                Ok(s.db.set_hold(&rid, None)?)
            },
        )
    }
}
