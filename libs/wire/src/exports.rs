use outgate_model::decision::Denial;
use outgate_model::export::{ExportConfig, Work};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::label::CarriedLabel;
use outgate_model::review::Hold;

use crate::builds::JobReport;
use crate::streams::StreamStatus;

outgate_model::requests! {
    pub struct SaveExport {
        pub display_name: String,
        /// By default, that of the dataset.
        pub parent_folder_rid: Option<Rid>,
        pub dataset_rid: Rid,
        pub connection_rid: Rid,
        pub config: ExportConfig,
    }

    #[derive(Default)]
    pub struct ResetExport {
        /// Skips what is pending, in place of sending everything again.
        #[serde(default)]
        pub to_current: bool,
    }

    /// For a recall or a release.
    #[derive(Default)]
    pub struct Reason {
        pub reason: Option<String>,
    }
}

crate::queries! {
    pub struct ListExports {
        pub dataset_rid: Option<Rid>,
        pub connection_rid: Option<Rid>,
    }
}

outgate_model::records! {
    pub struct Export {
        pub rid: Rid,
        pub display_name: String,
        pub parent_folder_rid: Rid,
        pub dataset_rid: Rid,
        pub connection_rid: Rid,
        pub config: ExportConfig,
        pub edited_by: PrincipalId,
        /// In the reply to a change: what it will cause, such as rows sent twice.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub warnings: Vec<String>,
    }

    /// A dry run, as the user who asked for it.
    pub struct Plan {
        /// The gate's answer. A run also needs `problems` to be empty.
        pub allowed: bool,
        pub denials: Vec<Denial>,
        pub labels: Vec<CarriedLabel>,
        #[serde(flatten)]
        pub work: Work,
    }

    pub struct ResetOutcome {
        pub warnings: Vec<String>,
    }

    pub struct ExportStatus {
        /// Whether a job is waiting or running.
        pub running: bool,
        /// The last transaction that was exported, or skipped by a reset.
        pub exported_transaction_rid: Option<Rid>,
        pub pending_transactions: u64,
        /// The last that was not a verification.
        pub last_job: Option<JobReport>,
        /// Why the gate would deny it now, run by its last editor.
        #[serde(default)]
        pub denials: Vec<Denial>,
        /// Present from a recall until an officer releases it.
        pub hold: Option<Hold>,
        /// Of a streaming export.
        #[serde(flatten)]
        pub stream: Option<StreamStatus>,
    }
}
