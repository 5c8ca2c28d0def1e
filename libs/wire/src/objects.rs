use std::collections::BTreeMap;

use outgate_model::DateTime;
use outgate_model::build::JobStatus;
use outgate_model::change::{ObjectChangeType, ObjectItem};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::label::CarriedLabel;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most objects that one change has.
pub const MAX_ITEMS: usize = 1000;

crate::queries! {
    /// Objects come in the byte order of their names, 1,000 to a page by default.
    pub struct ListObjects {
        /// What names start with. It need not end at a slash.
        pub prefix: Option<String>,
        /// A pattern for the whole name. `*` stays within a folder, and `**` does not.
        pub glob: Option<String>,
    }

    pub struct ReadObject {
        /// The read fails unless this is the object's generation. By default, whichever it has.
        pub generation: Option<String>,
    }
}

/// Names are relative to the connection's prefix.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum PreviewObjectChange {
    Update(UpdateObjects),
    Delete(DeleteObjects),
    Upload(UploadFiles),
    Copy(CopyObjects),
    Compose(ComposeObjects),
}

outgate_model::requests! {
    /// What is left out stays as it is.
    pub struct UpdateObjects {
        pub names: Vec<String>,
        pub content_type: Option<String>,
        /// A name whose value is null is removed.
        #[serde(default)]
        pub metadata: BTreeMap<String, Option<String>>,
        pub storage_class: Option<String>,
    }

    pub struct DeleteObjects {
        pub names: Vec<String>,
    }

    pub struct ObjectSource {
        /// A path in the dataset, or the name of an object.
        pub source: String,
        /// The name to write. By default, the same.
        pub name: Option<String>,
    }

    /// Files of the current view of `master`.
    pub struct UploadFiles {
        pub dataset_rid: Rid,
        pub files: Vec<ObjectSource>,
        /// `application/octet-stream` by default.
        pub content_type: Option<String>,
        #[serde(default)]
        pub overwrite: bool,
    }

    pub struct CopyObjects {
        /// Where the sources are. By default, at this connection.
        pub from_connection_rid: Option<Rid>,
        pub objects: Vec<ObjectSource>,
        #[serde(default)]
        pub overwrite: bool,
    }

    pub struct ComposeObjects {
        pub sources: Vec<String>,
        pub name: String,
        /// By default, that of the first source.
        pub content_type: Option<String>,
        #[serde(default)]
        pub overwrite: bool,
    }

    pub struct ResendObjects {
        /// By default, every item that is unknown, or failed for another reason than a conflict.
        #[serde(default)]
        pub names: Vec<String>,
    }
}

outgate_model::records! {
    pub struct ObjectChangeSummary {
        pub rid: Rid,
        #[serde(rename = "type")]
        pub kind: ObjectChangeType,
        pub connection_rid: Rid,
        pub from_connection_rid: Option<Rid>,
        pub dataset_rid: Option<Rid>,
        pub end_transaction_rid: Option<Rid>,
        pub item_count: u64,
        pub created_by: PrincipalId,
        pub created_time: DateTime,
        /// The latest build. Absent until the change is applied.
        pub build_rid: Option<Rid>,
        pub job_status: Option<JobStatus>,
    }

    pub struct ObjectChange {
        #[serde(flatten)]
        pub summary: ObjectChangeSummary,
        /// Of the data that it writes.
        pub labels: Vec<CarriedLabel>,
        pub items: Vec<ObjectItem>,
    }
}
