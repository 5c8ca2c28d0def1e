use outgate_model::DateTime;
use outgate_model::build::Task;
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::schedule::{SkipReason, Trigger};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::builds::CreateBuild;

/// A schedule runs with the rights of the user who last saved it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields)]
pub enum ScopeMode {
    User {},
}

outgate_model::named_enum! {
    RunErrorName, "UPPERCASE" { PermissionDenied, TargetResolutionFailure }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum RunResult {
    #[serde(rename_all = "camelCase")]
    Submitted {
        build_rid: Rid,
    },
    Ignored {
        reason: SkipReason,
    },
    #[serde(rename_all = "camelCase")]
    Error {
        error_name: RunErrorName,
        description: String,
    },
}

impl std::fmt::Display for RunResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Submitted { build_rid } => return write!(f, "Started {build_rid}"),
            Self::Ignored { reason: SkipReason::Paused } => "Skipped: the schedule is paused.",
            Self::Ignored { reason: SkipReason::FlowArchived } => "Skipped: its flow is archived.",
            Self::Ignored { reason: SkipReason::PreviousBuildRunning } => {
                "Skipped: its last build is still running."
            }
            Self::Error { description, .. } => description,
        })
    }
}

outgate_model::requests! {
    pub struct SaveSchedule {
        /// It need not be unique.
        pub display_name: Option<String>,
        pub description: Option<String>,
        /// By default, that of the first target.
        pub parent_folder_rid: Option<Rid>,
        pub action: CreateBuild,
        /// Without one, it runs only by hand.
        pub trigger: Option<Trigger>,
        pub scope_mode: Option<ScopeMode>,
        /// `RUN` by default. With `VERIFY`, its targets are exports.
        pub task: Option<Task>,
    }
}

crate::queries! {
    pub struct ListSchedules {
        /// An export, import, query or flow that they start, directly or through a flow.
        pub target_rid: Option<Rid>,
    }
}

outgate_model::records! {
    pub struct Schedule {
        pub rid: Rid,
        pub display_name: String,
        pub description: Option<String>,
        pub parent_folder_rid: Rid,
        pub current_version_rid: Rid,
        pub created_time: DateTime,
        pub created_by: PrincipalId,
        pub updated_time: DateTime,
        /// The user that it runs as.
        pub updated_by: PrincipalId,
        pub paused: bool,
        pub trigger: Option<Trigger>,
        pub action: CreateBuild,
        pub scope_mode: ScopeMode,
        pub task: Task,
        /// The next five, if all that it waits for has happened by then.
        pub next_times: Vec<DateTime>,
    }

    pub struct ScheduleRun {
        pub rid: Rid,
        pub schedule_rid: Rid,
        pub schedule_version_rid: Rid,
        pub created_time: DateTime,
        /// Absent when the trigger fired.
        pub created_by: Option<PrincipalId>,
        pub result: RunResult,
    }
}
