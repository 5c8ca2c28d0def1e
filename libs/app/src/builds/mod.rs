//! Builds, and their jobs.

mod queueing;
mod reports;

use std::time::Duration;

use outgate_engine::cancel_jobs;
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::build::{Build, BuildStatus, Job, JobStatus, Step, Task};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind;
use outgate_store::required;
use outgate_wire::builds::{self as wire, BuildReport, CreateBuild, Wait};
use outgate_wire::{Page, Paging};
pub(crate) use queueing::{TARGET, read_request, write_request};

use crate::error::{invalid, not_found};
use crate::paging::{keyed, page_of};
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

const LONGEST_WAIT_SECONDS: u64 = 30;

impl Session<'_, '_> {
    /// Its starter may, and whoever may see one of its targets.
    fn can_see_build(&mut self, build: &Build, jobs: &[Job]) -> Result<bool> {
        self.can_see_build_of(build, jobs.iter().flat_map(|job| job.flow_rid.iter().chain([&job.target_rid])))
    }

    fn can_see_build_of<'t>(
        &mut self,
        build: &Build,
        targets: impl Iterator<Item = &'t Rid>,
    ) -> Result<bool> {
        let mut is_visible = build.created_by == self.subject.id || self.is_enrolled(Action::Oversee);
        for target in targets {
            is_visible = is_visible || self.can_list_rid(target)?;
        }
        Ok(is_visible)
    }

    fn visible_build(&mut self, rid: &Rid) -> Result<(Build, Vec<Job>)> {
        let missing = || {
            not_found("BuildNotFound", format!("There is no build {rid} that you may see. Check the id."))
                .with("buildRid", rid)
        };
        let (build, jobs) = (self.db.build(rid)?.ok_or_else(missing)?, self.db.jobs_of_build(rid)?);
        if self.can_see_build(&build, &jobs)? {
            Ok((build, jobs))
        } else {
            Err(Error::Denied(Box::new(missing())))
        }
    }

    pub fn describe_build(&mut self, rid: &Rid) -> Result<wire::Build> {
        let (build, jobs) = self.visible_build(rid)?;
        Ok(reports::shown(build, &jobs))
    }
}

impl App {
    pub fn create_build(&self, actor: &Actor, request: CreateBuild) -> Result<wire::Build> {
        let op = Op::new("createBuild", Category::ManagementBuilds).with("target", &request.target);
        let build = self.write(actor, op, |s| {
            let (targets, options) = read_request(request)?;
            let steps = s.authorized_steps(&targets).map_err(|error| about_targets(error, &targets))?;
            s.submit_runs(&steps, options, None)
        })?;
        self.wake();
        Ok(build)
    }

    /// Runs one export, import, query or flow.
    pub(crate) fn run_target(
        &self,
        actor: &Actor,
        op: Op,
        rid: &Rid,
        kinds: &[ResourceKind],
    ) -> Result<wire::Build> {
        let build = self.write(actor, op, |s| {
            s.visible(rid, kinds)?;
            let steps = s.authorized_steps(std::slice::from_ref(rid))?;
            s.submit_runs(&steps, Default::default(), None)
        })?;
        self.wake();
        Ok(build)
    }

    /// Starts a build of the jobs that did not succeed: for a flow, from the step that failed.
    pub fn rerun_build(&self, actor: &Actor, rid: Rid) -> Result<wire::Build> {
        let build =
            self.write(actor, Op::new("rerunBuild", Category::ManagementBuilds).on("buildRid", &rid), |s| {
                let (build, jobs) = s.visible_build(&rid)?;
                let step = |job: &Job| Step {
                    target_rid: job.target_rid.clone(),
                    flow_rid: job.flow_rid.clone(),
                    continuous: job.continuous,
                    task: job.task,
                };
                let target = jobs.first().map(|job| s.db.resource(&job.target_rid)).transpose()?.flatten();
                if target.is_some_and(|target| target.kind == ResourceKind::Connection) {
                    let cause = "The build applied an object change. Resend that change's items instead.";
                    return Err(invalid("BuildIsObjectChange", cause).with("buildRid", &rid).into());
                }
                for job in &jobs {
                    match job.task {
                        Task::Run => s.authorize(&[step(job)])?,
                        Task::Verify => drop(s.verify_step(&job.target_rid)?),
                        Task::Recall => {
                            let cause = "The build was a recall. An officer can recall the export again.";
                            return Err(invalid("BuildIsRecall", cause).with("buildRid", &rid).into());
                        }
                    }
                }
                let status = reports::status(&jobs);
                if matches!(status, BuildStatus::Running | BuildStatus::Succeeded) {
                    let cause = format!(
                        "The build is {status}. Only one that failed or was canceled can be run again."
                    );
                    return Err(invalid("BuildDidNotFail", cause).with("buildRid", &rid).into());
                }
                let left: Vec<_> =
                    jobs.iter().filter(|job| job.status != JobStatus::Succeeded).map(step).collect();
                s.submit_runs(&left, build.options, None)
            })?;
        self.wake();
        Ok(build)
    }

    pub fn get_build(&self, actor: &Actor, rid: Rid) -> Result<wire::Build> {
        self.read(actor, Op::load("getBuild").on("buildRid", &rid), |s| s.describe_build(&rid))
    }

    /// Newest first.
    pub fn list_builds(&self, actor: &Actor, paging: Paging) -> Result<Page<BuildReport>> {
        self.read(actor, Op::load("listBuilds"), |s| {
            s.page(
                &paging,
                i64::MAX,
                |db, before, limit| {
                    let builds = db.builds(*before, limit)?;
                    let mut targets = db.targets_of(
                        &builds.iter().map(|(_, build)| build.rid.as_str()).collect::<Vec<_>>(),
                    )?;
                    let with_targets =
                        |(number, build): (i64, Build)| (number, (targets.remove(&build.rid), build));
                    Ok(builds.into_iter().map(with_targets).collect())
                },
                |s, (targets, build)| {
                    if !s.can_see_build_of(&build, targets.iter().flatten())? {
                        return Ok(None);
                    }
                    let jobs = s.db.jobs_of_build(&build.rid)?;
                    s.build_report(build, jobs).map(Some)
                },
            )
        })
    }

    /// The builds of one export, import, query or flow, newest first.
    pub(crate) fn history(
        &self,
        actor: &Actor,
        op: Op,
        rid: &Rid,
        kinds: &[ResourceKind],
        paging: &Paging,
    ) -> Result<Page<BuildReport>> {
        self.read(actor, op, |s| {
            let is_flow = s.visible(rid, kinds)?.kind == ResourceKind::Flow;
            s.page(
                paging,
                i64::MAX,
                |db, before, limit| {
                    let jobs = if is_flow {
                        db.jobs_of_flow(rid, *before, limit)
                    } else {
                        db.jobs_of_target(rid, *before, limit)
                    };
                    Ok(keyed(jobs?, |job| job.number))
                },
                |s, job| {
                    let (build, jobs) = s.visible_build(&job.build_rid)?;
                    let first = jobs
                        .iter()
                        .find(|other| other.target_rid == *rid || other.flow_rid.as_ref() == Some(rid));
                    first
                        .is_some_and(|first| first.rid == job.rid)
                        .then(|| s.build_report(build, jobs))
                        .transpose()
                },
            )
        })
    }

    pub fn list_build_jobs(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<wire::Job>> {
        self.read(actor, Op::load("listBuildJobs").on("buildRid", &rid), |s| {
            let jobs = s.visible_build(&rid)?.1.into_iter().map(|job| s.describe_job(job));
            page_of(&paging, jobs.collect::<Result<Vec<_>>>()?)
        })
    }

    pub fn get_job(&self, actor: &Actor, rid: Rid) -> Result<wire::Job> {
        self.read(actor, Op::load("getJob").on("jobRid", &rid), |s| {
            let missing = || {
                not_found("JobNotFound", format!("There is no job {rid} that you may see. Check the id."))
                    .with("jobRid", &rid)
            };
            let job = s.db.job(&rid)?.ok_or_else(missing)?;
            let build = required(s.db.build(&job.build_rid)?, &job.build_rid)?;
            let jobs = s.db.jobs_of_build(&build.rid)?;
            if s.can_see_build(&build, &jobs)? {
                s.describe_job(job)
            } else {
                Err(Error::Denied(Box::new(missing())))
            }
        })
    }

    pub fn build_report(&self, actor: &Actor, rid: Rid, wait: Wait) -> Result<BuildReport> {
        let op = Op::load("getBuildReport").on("buildRid", &rid);
        if let Some(seconds) = wait.wait_seconds {
            let status = || self.read(actor, op.clone(), |s| Ok(reports::status(&s.visible_build(&rid)?.1)));
            let patience = Duration::from_secs(seconds.min(LONGEST_WAIT_SECONDS));
            self.wait_until(patience, status, |status| *status != BuildStatus::Running)?;
        }
        self.read(actor, op, |s| {
            let (build, jobs) = s.visible_build(&rid)?;
            s.build_report(build, jobs)
        })
    }

    /// Its starter may, an editor of all its targets, and an officer.
    pub fn cancel_build(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("cancelBuild", Category::ManagementBuilds).on("buildRid", &rid), |s| {
            let (build, jobs) = s.visible_build(&rid)?;
            if jobs.iter().any(|job| job.task == Task::Recall) {
                s.require_enrollment(Action::Approve)?;
            }
            if build.created_by != actor.id && !s.is_enrolled(Action::Approve) {
                for job in &jobs {
                    if !s.may(&job.target_rid, Action::Edit)? {
                        return Err(s.forbidden("Its starter, an editor of all that it runs, or an officer can cancel a build. Ask one."));
                    }
                }
            }
            if reports::status(&jobs) != BuildStatus::Running {
                return Err(invalid("BuildNotRunning", "The build has ended already.").with("buildRid", &rid).into());
            }
            Ok(cancel_jobs(s.db, &jobs)?)
        })?;
        self.wake();
        Ok(())
    }
}

/// Gives a refusal the name that Foundry's client knows for it.
fn about_targets(mut error: Error, targets: &[Rid]) -> Error {
    if let Error::Denied(body) | Error::Refused(body) = &mut error
        && body.error_code == outgate_model::error::ErrorCode::NotFound
    {
        body.error_name = "BuildTargetsNotFound".into();
        body.parameters.insert("resourceRids".into(), serde_json::json!(targets));
    }
    error
}
