//! What an import brings, and from where.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::dataset::Input;
use crate::ids::{PrincipalId, Rid};
use crate::parsing::Parsing;
use crate::query::Placement;

pub const DEFAULT_MAX_OBJECT_BYTES: u64 = 16 << 30;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ImportConfig {
    Files(FileImport),
}

crate::named_enum! {
    /// What an incremental `APPEND` does with an object that it has brought before, and that has other bytes now.
    #[derive(Default)]
    OnChanged, "SCREAMING_SNAKE_CASE" {
        /// Its file takes the place of the earlier one.
        #[default]
        Replace,
        /// The dataset keeps both.
        Add,
        Fail,
    }
}

crate::requests! {
    #[derive(Default)]
    pub struct FileImport {
        /// A folder, under the connection's own. Paths in the dataset start there.
        pub prefix: Option<String>,
        /// Matched against paths under the prefix. `*` stays within a folder, and `**` does not.
        pub glob: Option<String>,
        /// Whether a run leaves out what earlier runs brought. By default, only under `APPEND`.
        pub incremental: Option<bool>,
        pub on_changed: Option<OnChanged>,
        /// A larger object fails the run; 16 GiB by default.
        pub max_object_bytes: Option<u64>,
        #[serde(flatten)]
        pub parsing: Parsing,
    }
}

crate::records! {
    #[schema(as = ImportDefinition)]
    pub struct Import {
        pub rid: Rid,
        pub connection_rid: Rid,
        pub dataset_rid: Rid,
        pub placement: Placement,
        pub config: ImportConfig,
        /// The gate checks this user as well as the one that a job runs as.
        pub edited_by: PrincipalId,
        /// How often it has been reset.
        pub resets: u32,
    }

    /// What an import remembers of an object.
    pub struct ImportedObject {
        pub name: String,
        pub generation: String,
        /// Of its content, which a new generation may leave as it was.
        pub sha256: String,
        /// The import's, at the time.
        pub resets: u32,
        /// Absent if it had no rows.
        pub file: Option<ImportedFile>,
    }

    /// The path is still the import's own to replace only while it holds this blob.
    pub struct ImportedFile {
        pub path: String,
        pub blob_key: String,
    }

    /// What one job of an import read and wrote.
    pub struct ImportRun {
        pub config: ImportConfig,
        pub placement: Placement,
        /// The connection, and what Outgate had delivered to the objects. A report leaves out those that its
        /// reader may not see.
        pub inputs: Vec<Input>,
        /// What detection decided.
        pub notes: Vec<String>,
        /// Absent if the run had nothing to commit.
        pub output_transaction_rid: Option<Rid>,
    }
}

impl FileImport {
    pub fn is_incremental(&self, placement: Placement) -> bool {
        self.incremental.unwrap_or(placement == Placement::Append)
    }

    pub fn max_object_bytes(&self) -> u64 {
        self.max_object_bytes.unwrap_or(DEFAULT_MAX_OBJECT_BYTES)
    }
}
