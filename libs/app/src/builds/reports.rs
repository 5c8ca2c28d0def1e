//! What a user is shown of a build.

use outgate_gate::Action;
use outgate_model::DateTime;
use outgate_model::build::{Build, BuildStatus, Job, JobRecord};
use outgate_model::dataset::{MASTER, View};
use outgate_model::error::ErrorCode;
use outgate_model::ids::Rid;
use outgate_model::review::{Recall, Verification};
use outgate_wire::builds::{self as wire, BuildReport, JobOutput, JobReport};

use super::queueing::backoff;
use crate::Result;
use crate::session::{Session, reasons};

const FOR_READERS: &str = "The cause is shown only to those who may read the data.";

pub(super) fn status(jobs: &[Job]) -> BuildStatus {
    BuildStatus::of(&jobs.iter().map(|job| job.status).collect::<Vec<_>>())
}

fn finished_time(jobs: &[Job]) -> Option<DateTime> {
    jobs.iter().map(|job| job.finished_time).collect::<Option<Vec<_>>>()?.into_iter().max()
}

pub(super) fn shown(build: Build, jobs: &[Job]) -> wire::Build {
    wire::Build {
        rid: build.rid,
        branch_name: MASTER.into(),
        created_time: build.created_time,
        created_by: build.created_by,
        fallback_branches: vec![],
        job_rids: jobs.iter().map(|job| job.rid.clone()).collect(),
        retry_count: build.options.retry_count,
        retry_backoff_duration: backoff(&build.options),
        abort_on_failure: build.options.abort_on_failure,
        status: status(jobs),
        finished_time: finished_time(jobs),
        schedule_rid: build.schedule_rid,
    }
}

impl Session<'_, '_> {
    pub(super) fn describe_job(&mut self, job: Job) -> Result<wire::Job> {
        let mut outputs = vec![];
        let imported = job.record.import.and_then(|run| run.output_transaction_rid);
        if let Some(output_transaction_rid) =
            job.record.query.and_then(|run| run.output_transaction_rid).or(imported)
            && let Some(committed) = self.db.transaction(&output_transaction_rid)?
            && let Some(dataset_rid) = self.if_visible(Some(committed.dataset_rid))?
        {
            outputs.push(JobOutput::DatasetJobOutput {
                dataset_rid,
                output_transaction_rid: Some(output_transaction_rid),
            });
        }
        Ok(wire::Job {
            rid: job.rid,
            build_rid: job.build_rid,
            started_time: job.created_time,
            latest_attempt_start_time: job.record.attempts.last().map(|attempt| attempt.started_time),
            finished_time: job.finished_time,
            job_status: job.status,
            outputs,
        })
    }

    pub(super) fn build_report(&mut self, build: Build, jobs: Vec<Job>) -> Result<BuildReport> {
        Ok(BuildReport {
            rid: build.rid,
            status: status(&jobs),
            created_by_username: self.username(&build.created_by)?,
            created_by: build.created_by,
            schedule_rid: build.schedule_rid,
            created_time: build.created_time,
            finished_time: finished_time(&jobs),
            job_rids: jobs.iter().map(|job| job.rid.clone()).collect(),
            jobs: jobs.into_iter().map(|job| self.job_report(job)).collect::<Result<_>>()?,
        })
    }

    pub fn job_report(&mut self, job: Job) -> Result<JobReport> {
        let target = self.db.resource(&job.target_rid)?;
        let is_visible = match target {
            Some(_) => self.can_see(&job.target_rid)?,
            None => {
                self.is_enrolled(Action::Oversee)
                    || self.db.build(&job.build_rid)?.is_some_and(|build| build.created_by == self.subject.id)
            }
        };
        let record = if is_visible { self.redact_record(job.record)? } else { JobRecord::default() };
        Ok(JobReport {
            rid: job.rid,
            build_rid: job.build_rid,
            target_rid: is_visible.then_some(job.target_rid),
            target_name: target.filter(|_| is_visible).map(|target| target.name),
            flow_rid: self.if_visible(job.flow_rid)?,
            task: job.task,
            job_status: job.status,
            created_time: job.created_time,
            finished_time: job.finished_time,
            config: record.config,
            dataset_rid: self.if_visible(record.dataset_rid)?,
            connection_rid: self.if_visible(record.connection_rid)?,
            after_transaction_rid: record.after_transaction_rid,
            end_transaction_rid: record.view.map(|view| view.end_transaction_rid),
            decision: record.decision,
            stream: record.stream,
            query: record.query,
            import: record.import,
            verification: record.verification,
            recall: record.recall,
            counts: record.counts,
            expected: record.expected,
            phase: record.phase,
            phase_millis: record.phase_millis,
            attempts: record.attempts,
            warnings: record.warnings,
            error: record.error,
        })
    }

    /// Errors name files and columns, and their details quote values, so each needs its own right.
    fn redact_record(&mut self, mut record: JobRecord) -> Result<JobRecord> {
        let (is_reader, may_quote) = match record.connection_rid.as_ref().zip(record.import.as_ref()) {
            Some((connection, run)) => self.rights_over_import(connection, run)?,
            None => (
                self.of_all_sources(&record, Self::can_read)?,
                record.error_detail.is_some() && self.of_all_sources(&record, Self::can_download)?,
            ),
        };
        if let Some(decision) = &mut record.decision {
            self.redact_decision(decision)?;
        }
        let mut hides_sql = false;
        if let (Some(query), Some(output)) = (&mut record.query, &record.dataset_rid) {
            hides_sql = !(is_reader && self.can_read(output, None)?);
            query.sql.take_if(|_| hides_sql);
        }
        if let (Some(run), Some(dataset)) = (&mut record.import, &record.dataset_rid)
            && !self.can_see(dataset)?
        {
            run.config = run.config.clone().without_names();
        }
        let imported = record.import.as_mut().map(|run| &mut run.inputs);
        if let Some(inputs) = record.query.as_mut().map(|run| &mut run.inputs).or(imported) {
            for input in std::mem::take(inputs) {
                if self.can_see(&input.rid)? {
                    inputs.push(input);
                }
            }
        }
        let quotes_sql = record.error.as_ref().is_some_and(|error| error.error_name == "InvalidQuery");
        let may_inspect = (is_reader || self.is_enrolled(Action::Oversee)) && !(hides_sql && quotes_sql);
        if !may_inspect {
            record.warnings.clear();
            record.verification = record.verification.map(Verification::without_names);
            record.recall = record.recall.map(Recall::without_names);
            record.import.iter_mut().for_each(|run| run.notes.clear());
            record
                .attempts
                .iter_mut()
                .flat_map(|attempt| &mut attempt.error)
                .for_each(|cause| *cause = FOR_READERS.into());
        }
        let Some(error) = &mut record.error else { return Ok(record) };
        if error.error_code == ErrorCode::PermissionDenied {
            if let Some(decision) = record.decision.as_ref().filter(|decision| !decision.allowed) {
                error.error_description =
                    format!("{}\n{}", error.error_description, reasons(&decision.denials));
                error.parameters.insert("denials".into(), serde_json::json!(decision.denials));
            }
        } else if !may_inspect {
            (error.error_description, error.parameters) = (FOR_READERS.into(), Default::default());
        } else if let Some(detail) = record.error_detail.as_ref().filter(|_| may_quote && !hides_sql) {
            error.error_description = format!("{} {detail}", error.error_description);
        }
        Ok(record)
    }

    fn of_all_sources(
        &mut self,
        record: &JobRecord,
        may: fn(&mut Self, &Rid, Option<&View>) -> Result<bool>,
    ) -> Result<bool> {
        let inputs = record
            .query
            .iter()
            .flat_map(|query| &query.inputs)
            .map(|input| (&input.rid, input.view.as_ref()));
        let exported = record
            .dataset_rid
            .as_ref()
            .filter(|_| record.query.is_none())
            .map(|rid| (rid, record.view.as_ref()));
        let mut of_all = true;
        for (rid, view) in inputs.chain(exported) {
            of_all = of_all && may(self, rid, view)?;
        }
        Ok(of_all)
    }
}
