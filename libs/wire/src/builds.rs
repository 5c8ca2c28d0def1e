use std::collections::BTreeMap;

use outgate_model::DateTime;
use outgate_model::build::{Attempt, BuildStatus, Counts, JobStatus, Task};
use outgate_model::decision::Decision;
use outgate_model::error::ErrorBody;
use outgate_model::export::ExportConfig;
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::import::ImportRun;
use outgate_model::query::QueryRun;
use outgate_model::review::{Recall, Verification};
use outgate_model::stream::StreamCoverage;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

outgate_model::named_enum! {
    TimeUnit, "SCREAMING_SNAKE_CASE" { Milliseconds, Seconds, Minutes, Hours, Days, Weeks, Months, Years }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields)]
pub enum BuildTarget {
    #[serde(rename_all = "camelCase")]
    Manual { target_rids: Vec<Rid> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum JobOutput {
    #[serde(rename_all = "camelCase")]
    DatasetJobOutput { dataset_rid: Rid, output_transaction_rid: Option<Rid> },
}

impl Duration {
    pub fn millis(&self) -> u64 {
        const DAY: u64 = 86_400_000;
        self.value.saturating_mul(match self.unit {
            TimeUnit::Milliseconds => 1,
            TimeUnit::Seconds => 1000,
            TimeUnit::Minutes => 60_000,
            TimeUnit::Hours => 3_600_000,
            TimeUnit::Days => DAY,
            TimeUnit::Weeks => 7 * DAY,
            TimeUnit::Months => 30 * DAY,
            TimeUnit::Years => 365 * DAY,
        })
    }
}

outgate_model::requests! {
    pub struct Duration {
        pub value: u64,
        pub unit: TimeUnit,
    }

    pub struct CreateBuild {
        pub target: BuildTarget,
        /// Only `master` is built.
        pub branch_name: Option<String>,
        #[serde(default)]
        pub fallback_branches: Vec<String>,
        /// Refused if true: reset an export to send everything again.
        pub force_build: Option<bool>,
        /// 3 by default, and at most 10.
        pub retry_count: Option<u32>,
        /// The wait before the first retry, which doubles with each; a second by default.
        pub retry_backoff_duration: Option<Duration>,
        pub abort_on_failure: Option<bool>,
        /// Refused if true.
        pub notifications_enabled: Option<bool>,
    }
}

crate::queries! {
    pub struct Wait {
        /// Holds the reply until the build has ended, or this long; at most 30.
        pub wait_seconds: Option<u64>,
    }
}

outgate_model::records! {
    pub struct Build {
        pub rid: Rid,
        pub branch_name: String,
        pub created_time: DateTime,
        pub created_by: PrincipalId,
        pub fallback_branches: Vec<String>,
        pub job_rids: Vec<Rid>,
        pub retry_count: u32,
        pub retry_backoff_duration: Duration,
        pub abort_on_failure: bool,
        pub status: BuildStatus,
        pub finished_time: Option<DateTime>,
        pub schedule_rid: Option<Rid>,
    }

    pub struct Job {
        pub rid: Rid,
        pub build_rid: Rid,
        /// When it was queued.
        pub started_time: DateTime,
        pub latest_attempt_start_time: Option<DateTime>,
        pub finished_time: Option<DateTime>,
        pub job_status: JobStatus,
        pub outputs: Vec<JobOutput>,
    }

    pub struct BuildReport {
        pub rid: Rid,
        pub status: BuildStatus,
        pub created_by: PrincipalId,
        pub created_by_username: String,
        pub schedule_rid: Option<Rid>,
        pub created_time: DateTime,
        pub finished_time: Option<DateTime>,
        pub job_rids: Vec<Rid>,
        pub jobs: Vec<JobReport>,
    }

    /// Of a job whose target the reader may not see, only the ids, status and times are given.
    pub struct JobReport {
        pub rid: Rid,
        pub build_rid: Rid,
        pub target_rid: Option<Rid>,
        pub target_name: Option<String>,
        /// The flow that it is a step of.
        pub flow_rid: Option<Rid>,
        pub task: Task,
        pub job_status: JobStatus,
        pub created_time: DateTime,
        pub finished_time: Option<DateTime>,
        pub config: Option<ExportConfig>,
        pub dataset_rid: Option<Rid>,
        pub connection_rid: Option<Rid>,
        /// It covers the transactions after this one, up to and with `endTransactionRid`.
        pub after_transaction_rid: Option<Rid>,
        pub end_transaction_rid: Option<Rid>,
        pub decision: Option<Decision>,
        pub stream: Option<StreamCoverage>,
        pub query: Option<QueryRun>,
        pub import: Option<ImportRun>,
        pub verification: Option<Verification>,
        pub recall: Option<Recall>,
        #[serde(flatten)]
        pub counts: Counts,
        /// What the counts will come to, where that is known.
        pub expected: Counts,
        /// What a running job is doing.
        pub phase: Option<String>,
        pub phase_millis: BTreeMap<String, u64>,
        pub attempts: Vec<Attempt>,
        pub warnings: Vec<String>,
        /// A denial is named `ExportDenied`, and has every reason in the parameter `denials`.
        pub error: Option<ErrorBody>,
    }
}
