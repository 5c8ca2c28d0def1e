//! Builds, and the queue of their jobs.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use diesel::prelude::*;
use outgate_model::build::{Attempt, Build, Job, JobRecord, JobStatus, Step};
use outgate_model::ids::Rid;

use crate::signal::CHANGES;
use crate::tables::{builds, failures, jobs};
use crate::{Db, Result, json, parse_all, parse_numbered, parse_one};

const ATTEMPTS_KEPT: usize = 50;

impl Db<'_> {
    /// Queues one job for each step.
    pub fn add_build(&mut self, build: &Build, steps: &[Step]) -> Result<Vec<Job>> {
        let row = (
            builds::rid.eq(build.rid.as_str()),
            builds::number.eq(self.next_number()?),
            builds::body.eq(json(build)?),
        );
        diesel::insert_into(builds::table).values(row).execute(self.conn)?;
        let mut queued: Vec<Job> = vec![];
        for step in steps {
            let before = queued.last().filter(|job| job.flow_rid.is_some() && job.flow_rid == step.flow_rid);
            queued.push(self.add_job(build, step, before.map(|job| job.rid.clone()))?);
        }
        self.notify(CHANGES, "")?;
        Ok(queued)
    }

    fn add_job(&mut self, build: &Build, step: &Step, after_job: Option<Rid>) -> Result<Job> {
        let target = &step.target_rid;
        let job = Job {
            rid: Rid::generate("job"),
            number: self.next_number()?,
            build_rid: build.rid.clone(),
            target_rid: target.clone(),
            flow_rid: step.flow_rid.clone(),
            after_job,
            continuous: step.continuous,
            task: step.task,
            status: JobStatus::Waiting,
            takeovers: 0,
            fence: 0,
            retries: 0,
            cancel_requested: false,
            due_time: build.created_time,
            created_time: build.created_time,
            finished_time: None,
            record: JobRecord::default(),
        };
        let row = (
            jobs::rid.eq(job.rid.as_str()),
            jobs::number.eq(job.number),
            jobs::build.eq(build.rid.as_str()),
            jobs::target.eq(target.as_str()),
            jobs::flow.eq(step.flow_rid.as_ref().map(Rid::as_str).unwrap_or_default()),
            jobs::finished.eq(false),
            jobs::body.eq(json(&job)?),
        );
        diesel::insert_into(jobs::table).values(row).execute(self.conn)?;
        // A streaming job never succeeds, so starting it again is what clears its failure.
        if job.continuous {
            self.clear_failure(&job)?;
        }
        Ok(job)
    }

    pub fn build(&mut self, rid: &Rid) -> Result<Option<Build>> {
        parse_one(builds::table.find(rid.as_str()).select(builds::body).load(self.conn))
    }

    /// Newest first, each with the number to go on from.
    pub fn builds(&mut self, before: i64, limit: i64) -> Result<Vec<(i64, Build)>> {
        use builds::{body, number, table};
        let found = table.filter(number.lt(before)).order(number.desc()).limit(limit);
        parse_numbered(found.select((number, body)).load(self.conn))
    }

    /// For each of these builds, the targets of its jobs and the flows that they are steps of.
    pub fn targets_of(&mut self, of: &[&str]) -> Result<HashMap<Rid, Vec<Rid>>> {
        use jobs::{build, flow, table, target};
        let rows: Vec<(String, String, String)> =
            table.filter(build.eq_any(of)).select((build, target, flow)).load(self.conn)?;
        let mut found = HashMap::<Rid, Vec<Rid>>::new();
        for (key, step, within) in rows {
            let targets = [step, within].into_iter().filter(|rid| !rid.is_empty());
            found.entry(key.into()).or_default().extend(targets.map(Rid::from));
        }
        Ok(found)
    }

    pub fn job(&mut self, rid: &Rid) -> Result<Option<Job>> {
        parse_one(jobs::table.find(rid.as_str()).select(jobs::body).load(self.conn))
    }

    pub fn jobs_of_build(&mut self, build: &Rid) -> Result<Vec<Job>> {
        let found = jobs::table.filter(jobs::build.eq(build.as_str())).order(jobs::number);
        parse_all(found.select(jobs::body).load(self.conn))
    }

    /// Newest first.
    pub fn jobs_of_target(&mut self, of: &Rid, before: i64, limit: i64) -> Result<Vec<Job>> {
        use jobs::{body, number, table, target};
        let found =
            table.filter(target.eq(of.as_str()).and(number.lt(before))).order(number.desc()).limit(limit);
        parse_all(found.select(body).load(self.conn))
    }

    /// Newest first.
    pub fn jobs_of_flow(&mut self, of: &Rid, before: i64, limit: i64) -> Result<Vec<Job>> {
        use jobs::{body, flow, number, table};
        let found =
            table.filter(flow.eq(of.as_str()).and(number.lt(before))).order(number.desc()).limit(limit);
        parse_all(found.select(body).load(self.conn))
    }

    /// Oldest first.
    pub fn unfinished_jobs(&mut self) -> Result<Vec<Job>> {
        parse_all(
            jobs::table
                .filter(jobs::finished.eq(false))
                .order(jobs::number)
                .select(jobs::body)
                .load(self.conn),
        )
    }

    pub fn save_job(&mut self, job: &Job) -> Result<()> {
        let change = (jobs::finished.eq(job.status.is_finished()), jobs::body.eq(json(job)?));
        diesel::update(jobs::table.find(job.rid.as_str())).set(change).execute(self.conn)?;
        if job.status != JobStatus::Running {
            self.notify(CHANGES, "")?;
        }
        Ok(())
    }

    /// Saves a job that has just ended, and keeps the list of standing failures.
    pub fn end_job(&mut self, job: &Job) -> Result<()> {
        self.save_job(job)?;
        if matches!(job.status, JobStatus::Succeeded | JobStatus::Failed) {
            self.clear_failure(job)?;
        }
        if job.status == JobStatus::Failed {
            use failures::{number, table, target, task};
            let key = (target.eq(job.target_rid.as_str()), task.eq(job.task.as_str()));
            let row = (key, number.eq(job.number), failures::job.eq(job.rid.as_str()));
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    fn clear_failure(&mut self, by: &Job) -> Result<()> {
        diesel::delete(failures::table.find((by.target_rid.as_str(), by.task.as_str())))
            .execute(self.conn)?;
        Ok(())
    }

    /// The failed jobs whose work has not succeeded since, newest first.
    pub fn standing_failures(&mut self, before: i64, limit: i64) -> Result<Vec<Job>> {
        let found = failures::table.inner_join(jobs::table.on(jobs::rid.eq(failures::job)));
        let found = found.filter(failures::number.lt(before)).order(failures::number.desc()).limit(limit);
        parse_all(found.select(jobs::body).load(self.conn))
    }

    /// The oldest job that a worker may take: it is due, no unfinished job is ahead of it for its target or in its
    /// flow, and its connection has room. A worker with no free slot can still take a continuous one.
    pub fn next_job(&mut self, has_slot: bool) -> Result<Option<Job>> {
        let now = self.now()?;
        let (mut targets, mut ahead) = (HashSet::new(), HashSet::new());
        let unfinished = self.unfinished_jobs()?;
        let room = self.room(&unfinished)?;
        for job in unfinished {
            ahead.insert(job.rid.clone());
            if targets.insert(job.target_rid.clone())
                && job.due_time <= now
                && (has_slot || job.continuous)
                && job.after_job.as_ref().is_none_or(|before| !ahead.contains(before))
                && self.fits(&job, &room)?
            {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    /// Leases a job to `worker`, under a new fencing number.
    pub fn lease_job(&mut self, mut job: Job, worker: &str, lease: Duration) -> Result<Job> {
        let now = self.now()?;
        let attempts = &mut job.record.attempts;
        if let (JobStatus::Running, Some(last)) = (job.status, attempts.last_mut()) {
            last.error = Some("Its worker stopped, or lost its lease.".into());
            job.takeovers += 1;
        }
        attempts.push(Attempt { started_time: now, worker: worker.to_owned(), error: None });
        attempts.drain(..attempts.len().saturating_sub(ATTEMPTS_KEPT));
        let job = Job { status: JobStatus::Running, fence: job.fence + 1, due_time: now + lease, ..job };
        self.save_job(&job)?;
        Ok(job)
    }
}
