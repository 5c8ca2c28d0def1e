//! From targets to queued jobs.

use outgate_engine::cancel_jobs;
use outgate_gate::Action;
use outgate_model::build::{Build, BuildOptions, Step, Task};
use outgate_model::dataset::MASTER;
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind;
use outgate_wire::builds::{self as wire, BuildTarget, CreateBuild, Duration, TimeUnit};

use super::reports::shown;
use crate::Result;
use crate::error::{conflict, invalid, unsupported};
use crate::session::Session;

/// What a build can run.
pub(crate) const TARGET: &[ResourceKind] =
    &[ResourceKind::Export, ResourceKind::Import, ResourceKind::Query, ResourceKind::Flow];
const MAX_TARGETS: usize = 100;
const MAX_JOBS: usize = 1000;
const MAX_RETRIES: u32 = 10;

/// The targets, each once, and the options.
pub(crate) fn read_request(request: CreateBuild) -> Result<(Vec<Rid>, BuildOptions)> {
    let CreateBuild { target: BuildTarget::Manual { target_rids }, .. } = &request;
    let is_other_branch = |name: &String| name != MASTER;
    let refusal = if request.branch_name.iter().any(is_other_branch) {
        unsupported("branchName", "Only master is built. Leave it out.")
    } else if request.fallback_branches.iter().any(is_other_branch) {
        unsupported("fallbackBranches", "Only master is built. Leave it empty.")
    } else if request.force_build == Some(true) {
        unsupported("forceBuild", "Reset an export to send everything again.")
    } else if request.notifications_enabled == Some(true) {
        unsupported("notificationsEnabled", "Leave it out, and watch the build's report.")
    } else if request.retry_count.is_some_and(|count| count > MAX_RETRIES) {
        invalid("InvalidRetryCount", format!("retryCount must be {MAX_RETRIES} or less."))
    } else if target_rids.is_empty() {
        invalid("MissingBuildTargets", "targetRids is empty. Name an export, an import, a query or a flow.")
    } else if target_rids.len() > MAX_TARGETS {
        invalid("TooManyBuildTargets", format!("A build has {MAX_TARGETS} targets at most. Split it."))
    } else {
        let defaults = BuildOptions::default();
        let options = BuildOptions {
            retry_count: request.retry_count.unwrap_or(defaults.retry_count),
            retry_backoff_millis: request
                .retry_backoff_duration
                .as_ref()
                .map_or(defaults.retry_backoff_millis, Duration::millis),
            abort_on_failure: request.abort_on_failure.unwrap_or(defaults.abort_on_failure),
        };
        let firsts =
            target_rids.iter().enumerate().filter(|(place, rid)| !target_rids[..*place].contains(rid));
        return Ok((firsts.map(|(_, rid)| rid.clone()).collect(), options));
    };
    Err(refusal.into())
}

/// The reverse of [`read_request`].
pub(crate) fn write_request(target_rids: Vec<Rid>, options: &BuildOptions) -> CreateBuild {
    CreateBuild {
        target: BuildTarget::Manual { target_rids },
        branch_name: Some(MASTER.into()),
        fallback_branches: vec![],
        force_build: Some(false),
        retry_count: Some(options.retry_count),
        retry_backoff_duration: Some(backoff(options)),
        abort_on_failure: Some(options.abort_on_failure),
        notifications_enabled: Some(false),
    }
}

pub(super) fn backoff(options: &BuildOptions) -> Duration {
    match options.retry_backoff_millis {
        millis if millis.is_multiple_of(1000) => Duration { value: millis / 1000, unit: TimeUnit::Seconds },
        millis => Duration { value: millis, unit: TimeUnit::Milliseconds },
    }
}

impl Session<'_, '_> {
    /// One for each export, import and query, and for each step of each flow. It checks no right.
    pub fn steps(&mut self, targets: &[Rid]) -> Result<Vec<Step>> {
        let mut steps = vec![];
        for target in targets {
            let flow = self.db.flow(target)?;
            let flow_rid = flow.as_ref().map(|flow| flow.rid.clone());
            for target_rid in flow.map_or_else(|| vec![target.clone()], |flow| flow.step_rids) {
                let source = self
                    .db
                    .export(&target_rid)?
                    .map(|export| self.db.resource(&export.dataset_rid))
                    .transpose()?;
                let continuous = source.flatten().is_some_and(|source| source.kind == ResourceKind::Stream);
                steps.push(Step { target_rid, flow_rid: flow_rid.clone(), continuous, task: Task::Run });
            }
        }
        Ok(steps)
    }

    /// The user must be an editor of each step, and of its flow.
    pub fn authorize(&mut self, steps: &[Step]) -> Result<()> {
        for target in steps.iter().flat_map(|step| step.flow_rid.iter().chain([&step.target_rid])) {
            self.require(target, TARGET, Action::Edit)?;
        }
        Ok(())
    }

    pub fn authorized_steps(&mut self, targets: &[Rid]) -> Result<Vec<Step>> {
        let steps = self.steps(targets)?;
        self.authorize(&steps)?;
        Ok(steps)
    }

    /// Refuses steps that do not end by themselves, and more than one build may have.
    pub fn check_runs(&self, steps: &[Step]) -> Result<()> {
        if steps.len() > MAX_JOBS {
            let cause =
                format!("A build has {MAX_JOBS} jobs at most, one for each step of each flow. Split it.");
            return Err(invalid("TooManyBuildTargets", cause).into());
        }
        if steps.iter().any(|step| step.continuous) {
            let cause = "The export of a stream is not run or scheduled. Start it, and it goes on until it is stopped.";
            return Err(invalid("ExportIsStreaming", cause).into());
        }
        Ok(())
    }

    pub fn has_archived_flow(&mut self, steps: &[Step]) -> Result<bool> {
        let mut is_archived = false;
        for flow in steps.iter().filter_map(|step| step.flow_rid.as_ref()) {
            is_archived |= self.db.flow(flow)?.is_some_and(|flow| flow.archived);
        }
        Ok(is_archived)
    }

    /// As [`submit`](Self::submit), for steps that end by themselves.
    pub fn submit_runs(
        &mut self,
        steps: &[Step],
        options: BuildOptions,
        schedule: Option<Rid>,
    ) -> Result<wire::Build> {
        self.check_runs(steps)?;
        if self.has_archived_flow(steps)? {
            return Err(conflict("FlowArchived", "The flow is archived. Unarchive it to run it.").into());
        }
        self.submit(steps, options, schedule)
    }

    /// Queues a build that runs as the user.
    pub fn submit(
        &mut self,
        steps: &[Step],
        options: BuildOptions,
        schedule_rid: Option<Rid>,
    ) -> Result<wire::Build> {
        let (created_by, created_time) = (self.subject.id.clone(), self.db.now()?);
        let build = Build { rid: Rid::generate("build"), created_by, created_time, schedule_rid, options };
        let jobs = self.db.add_build(&build, steps)?;
        self.involve(&build.rid);
        steps
            .iter()
            .flat_map(|step| step.flow_rid.iter().chain([&step.target_rid]))
            .for_each(|target| self.involve(target));
        Ok(shown(build, &jobs))
    }

    /// Deletes an export, import, query or flow that nothing runs any more, and cancels its jobs that have not begun.
    pub fn delete_target(&mut self, rid: &Rid) -> Result<()> {
        self.require_idle(rid)?;
        let mut users = vec![];
        users.extend(
            self.db.flows()?.into_iter().filter(|flow| flow.step_rids.contains(rid)).map(|flow| flow.rid),
        );
        users.extend(
            self.db
                .schedules()?
                .into_iter()
                .filter(|found| found.target_rids.contains(rid))
                .map(|found| found.rid),
        );
        if let Some(user) = users.first() {
            let which = match self.db.resource(user)? {
                Some(found) if self.can_see(user)? => format!("The {} {}", found.kind, found.name),
                _ => "A flow or schedule that you may not see".to_owned(),
            };
            return Err(
                conflict("ResourceInUse", format!("{which} runs it. Take it out of there first.")).into()
            );
        }
        let jobs = self.unfinished_jobs_of(rid)?;
        cancel_jobs(self.db, &jobs)?;
        Ok(self.db.delete_resource(rid)?)
    }
}
