//! How an attempt's end, and a job's, are recorded.

use std::collections::HashSet;
use std::time::Duration;

use outgate_gate::{Gate, Verdict};
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::build::{Build, Job, JobRecord, JobStatus, Task};
use outgate_model::delivery::{Delivery, DeliveryStatus};
use outgate_model::flow::Flow;
use outgate_model::ids::Rid;
use outgate_model::people::Principal;
use outgate_model::review::{Recall, Verification};
use outgate_model::schedule::Occurrence;
use outgate_store::{Db, required};
use tokio::task::block_in_place;

use crate::{Completion, Failure, Pinned, Result, Run, export_facts};

/// A job that brings its worker down must not do so for ever.
const MAX_TAKEOVERS: u32 = 25;
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
const LONGEST_CONTINUOUS_BACKOFF: Duration = Duration::from_secs(10);

impl Run {
    pub(crate) fn too_many_takeovers(&self) -> Option<Failure> {
        let cause = format!(
            "The job's worker died {MAX_TAKEOVERS} times. Look in the server's log for the cause, then run it again."
        );
        (self.job.takeovers >= MAX_TAKEOVERS && !self.job.continuous)
            .then(|| Failure::refused("WorkerLost", cause))
    }

    pub(crate) fn succeed(&self, completion: Completion) -> Result<()> {
        let end = |db: &mut Db<'_>| {
            let job = self.held(db)?;
            completion(db)?;
            Ok(finish_job(
                db,
                Job { record: self.note(|record| record.clone()), ..job },
                JobStatus::Succeeded,
            )?)
        };
        block_in_place(|| self.engine.store.write(end))
    }

    pub(crate) fn fail(&self, failure: Failure) -> Result<()> {
        tracing::info!(job = %self.job.rid, cause = %failure, "An attempt ended early");
        let end = |db: &mut Db<'_>| {
            let mut job = Job { record: self.note(|record| record.clone()), ..self.held(db)? };
            if let Some(attempt) = job.record.attempts.last_mut() {
                attempt.error = Some(failure.body().error_description);
            }
            let may_retry = job.continuous || job.retries < self.build.options.retry_count;
            let wait = match &failure {
                Failure::Canceled => return Ok(finish_job(db, job, JobStatus::Canceled)?),
                Failure::ShutDown => Duration::ZERO,
                _ if failure.is_passing() && job.cancel_requested => {
                    return Ok(finish_job(db, job, JobStatus::Canceled)?);
                }
                _ if failure.is_passing() && may_retry => {
                    job.retries += 1;
                    self.backoff()
                }
                _ => {
                    note_failure(&mut job.record, &failure);
                    return Ok(finish_job(db, job, JobStatus::Failed)?);
                }
            };
            let due_time = db.now()? + wait;
            Ok(db.save_job(&Job { status: JobStatus::Waiting, due_time, ..job })?)
        };
        block_in_place(|| self.engine.store.write(end))
    }

    fn backoff(&self) -> Duration {
        let first = Duration::from_millis(self.build.options.retry_backoff_millis);
        let longest = if self.job.continuous { LONGEST_CONTINUOUS_BACKOFF } else { LONGEST_BACKOFF };
        first.saturating_mul(1 << self.job.retries.min(20)).min(longest)
    }
}

fn note_failure(record: &mut JobRecord, failure: &Failure) {
    if let Failure::Denied(decision) = failure {
        record.decision = Some((**decision).clone());
    }
    record.error = Some(failure.body());
    record.error_detail = failure.detail().map(str::to_owned);
}

/// A job that no worker has begun ends at once. Any other is left to a worker, which first finds out what it sent.
pub fn cancel_jobs(db: &mut Db<'_>, jobs: &[Job]) -> outgate_store::Result<()> {
    for of_one_build in jobs.chunk_by(|a, b| a.build_rid == b.build_rid) {
        let Some(first) = of_one_build.first() else { continue };
        let chosen: HashSet<_> = of_one_build.iter().map(|job| &job.rid).collect();
        let endings = Endings::of(db, &first.build_rid)?;
        let jobs = db.jobs_of_build(&first.build_rid)?;
        endings.wind_up(db, jobs, None, |job| chosen.contains(&job.rid))?;
    }
    Ok(())
}

/// Ends a new build of exports with the gate's denials, so that none is left for a worker to ask about again.
pub fn deny_build(db: &mut Db<'_>, gate: &Gate, build: &Rid) -> outgate_store::Result<()> {
    let user = required(db.build(build)?, build)?.created_by;
    for queued in db.jobs_of_build(build)? {
        // The end of one can end the others.
        let Some(mut job) = db.job(&queued.rid)?.filter(|job| !job.status.is_finished()) else { continue };
        let export = required(db.export(&job.target_rid)?, &job.target_rid)?;
        let pinned = Pinned::current(db, export)?;
        pinned.note_in(&mut job.record, pinned.after_transaction(db)?);
        let facts = export_facts(db, gate, &pinned, &user)?;
        let status = match gate.clear(&job.rid, &facts, db)? {
            Verdict::Cleared(_) => JobStatus::Canceled,
            Verdict::Denied(decision) => {
                note_failure(&mut job.record, &Failure::Denied(Box::new(decision)));
                JobStatus::Failed
            }
        };
        finish_job(db, job, status)?;
    }
    Ok(())
}

/// Ends a job and its delivery, audits that, and settles what waited for it.
fn finish_job(db: &mut Db<'_>, job: Job, status: JobStatus) -> outgate_store::Result<()> {
    let endings = Endings::of(db, &job.build_rid)?;
    let job = endings.end(db, job, status)?;
    let (build, siblings) = (&endings.build, db.jobs_of_build(&job.build_rid)?);
    if status != JobStatus::Succeeded {
        let aborts = status == JobStatus::Failed && build.options.abort_on_failure;
        return endings.wind_up(db, siblings, Some(job.rid), |_| aborts);
    }
    if job.task == Task::Run {
        db.announce(&Occurrence::Succeeded(job.target_rid.clone()))?;
    }
    let is_last_step = siblings.iter().all(|other| other.after_job.as_ref() != Some(&job.rid));
    if let Some(flow) = job.flow_rid.as_ref().filter(|_| is_last_step) {
        db.announce(&Occurrence::Succeeded(flow.clone()))?;
        if let Some(flow) = db.flow(flow)?.filter(|flow| flow.archive_after_run) {
            db.audit(Event::new("archiveFlow", Category::MetaDataUpdate).on_all([&flow.rid, &build.rid]))?;
            db.save_flow(&Flow { archived: true, ..flow })?;
        }
    }
    if let Some(schedule) = &build.schedule_rid
        && siblings.iter().all(|other| other.status == JobStatus::Succeeded)
    {
        db.announce(&Occurrence::Succeeded(schedule.clone()))?;
    }
    Ok(())
}

/// Records the ends of one build's jobs, in the name of the user that they run as.
struct Endings {
    build: Build,
    user: Principal,
}

impl Endings {
    fn of(db: &mut Db<'_>, build: &Rid) -> outgate_store::Result<Self> {
        let build = required(db.build(build)?, build)?;
        Ok(Self { user: required(db.principal(&build.created_by)?, &build.created_by)?, build })
    }

    fn end(&self, db: &mut Db<'_>, job: Job, status: JobStatus) -> outgate_store::Result<Job> {
        let job = Job { status, finished_time: Some(db.now()?), ..job };
        db.end_job(&job)?;
        db.tally(status.as_str(), 1)?;
        if let Some(delivery) = db.delivery(&job.rid)? {
            db.tally("bytes", job.record.counts.bytes_written)?;
            db.tally("rows", job.record.counts.rows_written)?;
            db.save_delivery(&Delivery {
                status: if status == JobStatus::Succeeded || is_stopped_cleanly(&job) {
                    DeliveryStatus::Delivered
                } else {
                    DeliveryStatus::Incomplete
                },
                counts: job.record.counts,
                stream: job.record.stream.clone(),
                finished_time: job.finished_time,
                ..delivery
            })?;
        }
        db.audit(finished_event(&job).by(&self.user.id, &self.user.name))?;
        Ok(job)
    }

    /// Cancels the chosen jobs, and ends the steps that wait for one that will never succeed, as `failed` will not.
    /// One pass is enough, because `jobs` has each step after the one that it waits for.
    fn wind_up(
        &self,
        db: &mut Db<'_>,
        jobs: Vec<Job>,
        failed: Option<Rid>,
        is_chosen: impl Fn(&Job) -> bool,
    ) -> outgate_store::Result<()> {
        let mut ended: HashSet<Rid> = failed.into_iter().collect();
        for job in jobs.into_iter().filter(|job| !job.status.is_finished()) {
            if job.after_job.as_ref().is_some_and(|before| ended.contains(before)) {
                ended.insert(self.end(db, job, JobStatus::DidNotRun)?.rid);
            } else if !is_chosen(&job) {
                continue;
            } else if job.status == JobStatus::Running {
                db.save_job(&Job { cancel_requested: true, ..job })?;
            } else if job.fence == 0 {
                ended.insert(self.end(db, job, JobStatus::Canceled)?.rid);
            } else {
                let due_time = db.now()?;
                db.save_job(&Job { cancel_requested: true, due_time, ..job })?;
            }
        }
        Ok(())
    }
}

/// Being stopped is how a streaming job ends.
fn is_stopped_cleanly(job: &Job) -> bool {
    let is_certain = job.record.stream.as_ref().is_some_and(|sent| !sent.may_have_sent_more);
    job.continuous && job.status == JobStatus::Canceled && is_certain
}

fn finished_event(job: &Job) -> Event {
    let record = &job.record;
    let result = match (job.status, &record.error) {
        (JobStatus::Succeeded, _) => Outcome::Success,
        (_, Some(error)) if error.error_code == outgate_model::error::ErrorCode::PermissionDenied => {
            Outcome::Denied
        }
        _ => Outcome::Error,
    };
    let event = match job.task {
        Task::Run => Event::new("jobFinished", Category::ManagementBuilds).with("counts", record.counts),
        Task::Verify => Event::new("verifyFinished", Category::ManagementBuilds)
            .with("verification", record.verification.clone().map(Verification::without_names)),
        Task::Recall => Event::new("recallFinished", Category::ManagementBuilds)
            .also(Category::DataDelete)
            .with("recall", record.recall.clone().map(Recall::without_names)),
    };
    let event = event
        .result(result)
        .on_all([&job.rid, &job.build_rid, &job.target_rid])
        .on_all(record.dataset_rid.iter().chain(&record.connection_rid))
        .with("jobStatus", job.status)
        .with("errorName", record.error.as_ref().map(|error| &error.error_name));
    if record.import.is_some() {
        return event.also(Category::DataImport);
    }
    if record.connection_rid.is_some() { event.also(Category::DataExport) } else { event }
}
