use std::collections::BTreeMap;

use outgate_model::connection::ConnectionConfig;
use outgate_model::decision::Approval;
use outgate_model::error::Problem;
use outgate_model::ids::{LabelId, Rid};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Worker {
    UnknownWorker,
}

outgate_model::requests! {
    pub struct CreateConnection {
        pub parent_folder_rid: Rid,
        pub display_name: String,
        pub configuration: ConnectionConfig,
        /// Accepted and ignored.
        #[schema(value_type = Option<Object>)]
        pub worker: Option<serde_json::Value>,
    }

    /// Any change to `configuration`, other than a secret's value, turns exports off, empties the list of
    /// exportable labels and drops the stored secrets.
    pub struct ReplaceConnection {
        pub display_name: String,
        pub configuration: ConnectionConfig,
    }

    pub struct UpdateSecrets {
        /// New values, by the names that the configuration shows.
        pub secrets: BTreeMap<String, String>,
    }

    pub struct UpdateJobLimit {
        /// How many jobs may run against it at once, streaming exports aside. Without it, any number.
        pub job_limit: Option<u32>,
    }

    pub struct UpdateExportSettings {
        pub export_settings: ExportSettingsUpdate,
    }

    /// What is left out stays as it is.
    #[derive(Default)]
    pub struct ExportSettingsUpdate {
        pub exports_enabled: Option<bool>,
        /// Refused if true.
        pub export_enabled_without_markings_validation: Option<bool>,
        pub exportable_markings: Option<Vec<LabelId>>,
        pub exportable_organizations: Option<Vec<LabelId>>,
    }
}

crate::queries! {
    /// With neither, the databases, schemas and tables; with `schema`, its tables; with `table`, its columns.
    pub struct Explore {
        pub schema: Option<String>,
        pub table: Option<String>,
    }
}

outgate_model::records! {
    pub struct Connection {
        pub rid: Rid,
        pub parent_folder_rid: Rid,
        pub display_name: String,
        pub export_settings: ExportSettings,
        pub worker: Worker,
        pub job_limit: Option<u32>,
        pub configuration: ConnectionConfig,
    }

    pub struct ExportSettings {
        pub exports_enabled: bool,
        /// Always false.
        pub export_enabled_without_markings_validation: bool,
        pub exportable_markings: Vec<LabelId>,
        pub exportable_organizations: Vec<LabelId>,
        /// Who listed each label, and when.
        pub approvals: Vec<Approval>,
        /// Whether the operator lets a way out be opened only by a request that someone else approves.
        pub approvals_required: bool,
    }

    pub struct ConnectionTest {
        pub ok: bool,
        pub problem: Option<Problem>,
    }

    #[derive(Default)]
    pub struct Exploration {
        pub databases: Vec<String>,
        pub schemas: Vec<String>,
        pub tables: Vec<ExploredTable>,
        pub columns: Vec<ExploredColumn>,
    }

    pub struct ExploredTable {
        pub schema: String,
        pub table: String,
    }

    pub struct ExploredColumn {
        pub name: String,
        pub data_type: String,
        pub nullable: bool,
    }
}
