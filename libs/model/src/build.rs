//! Builds, their jobs, and what a job reports.

use std::collections::BTreeMap;

use crate::DateTime;
use crate::dataset::View;
use crate::decision::Decision;
use crate::error::ErrorBody;
use crate::export::{Baseline, ExportConfig};
use crate::ids::{PrincipalId, Rid};
use crate::import::ImportRun;
use crate::query::QueryRun;
use crate::review::{Recall, Verification};
use crate::stream::StreamCoverage;

crate::named_enum! {
    JobStatus, "SCREAMING_SNAKE_CASE" { Waiting, Running, Succeeded, Failed, Canceled, DidNotRun }
}

crate::named_enum! {
    BuildStatus, "SCREAMING_SNAKE_CASE" { Running, Succeeded, Failed, Canceled }
}

crate::named_enum! {
    /// What a job does with its target. Only exports are verified and recalled.
    #[derive(Default)]
    Task, "SCREAMING_SNAKE_CASE" { #[default] Run, Verify, Recall }
}

impl JobStatus {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl BuildStatus {
    pub fn of(jobs: &[JobStatus]) -> Self {
        if !jobs.iter().all(|job| job.is_finished()) {
            Self::Running
        } else if jobs.contains(&JobStatus::Failed) {
            Self::Failed
        } else if jobs.iter().all(|job| *job == JobStatus::Succeeded) {
            Self::Succeeded
        } else {
            Self::Canceled
        }
    }
}

crate::records! {
    pub struct Build {
        pub rid: Rid,
        /// The user that its jobs run as.
        pub created_by: PrincipalId,
        pub created_time: DateTime,
        pub schedule_rid: Option<Rid>,
        pub options: BuildOptions,
    }

    pub struct BuildOptions {
        /// How often a job is tried again after a passing fault.
        pub retry_count: u32,
        /// The wait before the first retry. It doubles with each.
        pub retry_backoff_millis: u64,
        /// Whether one job's failure cancels the others.
        pub abort_on_failure: bool,
    }

    /// One job to queue.
    pub struct Step {
        pub target_rid: Rid,
        /// Neighbours from one flow run in order.
        pub flow_rid: Option<Rid>,
        pub continuous: bool,
        pub task: Task,
    }

    #[derive(Default, Copy)]
    #[serde(default)]
    pub struct Counts {
        pub files_written: u64,
        pub files_removed: u64,
        pub rows_written: u64,
        pub bytes_written: u64,
        /// Times that lost digits below a microsecond, because the destination has none.
        pub values_truncated: u64,
    }

    pub struct Attempt {
        pub started_time: DateTime,
        pub worker: String,
        /// Why it did not finish the job.
        pub error: Option<String>,
    }

    /// What a job has done so far. It is stored as the job runs, and carried from one attempt to the next.
    #[derive(Default)]
    #[serde(default)]
    pub struct JobRecord {
        pub config: Option<ExportConfig>,
        pub dataset_rid: Option<Rid>,
        pub connection_rid: Option<Rid>,
        pub connection_revision: Option<i64>,
        /// The data that the job pinned when it started.
        pub view: Option<View>,
        /// The last transaction that an earlier job had covered.
        pub after_transaction_rid: Option<Rid>,
        pub decision: Option<Decision>,
        pub counts: Counts,
        /// What the counts will come to, where that is known.
        pub expected: Counts,
        pub empties_table: bool,
        /// Lets a later job work out which files this one was sending.
        pub baseline: Option<Baseline>,
        pub stream: Option<StreamCoverage>,
        pub query: Option<QueryRun>,
        pub import: Option<ImportRun>,
        pub verification: Option<Verification>,
        pub recall: Option<Recall>,
        pub phase: Option<String>,
        pub phase_millis: BTreeMap<String, u64>,
        pub attempts: Vec<Attempt>,
        pub warnings: Vec<String>,
        pub error: Option<ErrorBody>,
        /// More about the error, which may quote a row's value. Only those who may read the data see it.
        pub error_detail: Option<String>,
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.files_written += more.files_written;
        self.files_removed += more.files_removed;
        self.rows_written += more.rows_written;
        self.bytes_written += more.bytes_written;
        self.values_truncated += more.values_truncated;
    }
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self { retry_count: 3, retry_backoff_millis: 1000, abort_on_failure: false }
    }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub rid: Rid,
    /// Its place among all jobs, in the order they were queued.
    pub number: i64,
    pub build_rid: Rid,
    pub target_rid: Rid,
    /// The flow that it is a step of.
    pub flow_rid: Option<Rid>,
    /// It waits for this job, and does not run unless that one succeeds.
    pub after_job: Option<Rid>,
    /// It runs until it is stopped, so it takes no worker's slot and its retries have no bound.
    pub continuous: bool,
    #[serde(default)]
    pub task: Task,
    pub status: JobStatus,
    /// Rises each time a worker takes the job. Writes with an older number are refused.
    pub fence: i64,
    /// Retries after passing faults. Taking over from a dead worker is not one.
    pub retries: u32,
    pub takeovers: u32,
    pub cancel_requested: bool,
    /// No worker takes it before this time: the end of its lease, or of the wait before a retry.
    pub due_time: DateTime,
    pub created_time: DateTime,
    pub finished_time: Option<DateTime>,
    pub record: JobRecord,
}
