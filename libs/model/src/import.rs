//! What an import brings, and from where.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::dataset::{Blob, Input};
use crate::ids::{PrincipalId, Rid};
use crate::parsing::Parsing;
use crate::query::Placement;

pub const DEFAULT_MAX_OBJECT_BYTES: u64 = 16 << 30;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ImportConfig {
    Files(FileImport),
    Bigquery(BigqueryImport),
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

    /// It has either `table` or `query`.
    #[derive(Default)]
    pub struct BigqueryImport {
        /// The BigQuery dataset; by default, the connection's.
        pub dataset: Option<String>,
        pub table: Option<String>,
        /// One `SELECT`.
        pub query: Option<String>,
        /// The query's temporary functions, each a `CREATE TEMP FUNCTION` statement.
        pub udf: Option<Vec<String>>,
        pub use_legacy_sql: Option<bool>,
        /// On by default.
        pub use_query_cache: Option<bool>,
        /// An `INTEGER` or `TIMESTAMP` column that only grows. A run leaves out the rows that earlier runs brought.
        pub incremental_column: Option<String>,
        /// A bucket that the result is extracted to, and read from.
        pub gcs_bucket: Option<String>,
        pub gcs_path_prefix: Option<String>,
        /// Gives each day of this column a folder.
        pub time_column: Option<String>,
        /// Of those days; UTC by default.
        pub time_zone: Option<String>,
        /// The name of a column to add, with the time of the import.
        pub add_time: Option<String>,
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
        pub cursor: Option<Cursor>,
    }

    /// How far an incremental import of a table has come.
    pub struct Cursor {
        /// As `project.dataset`. Another one's rows have nothing to do with this cursor.
        pub dataset: String,
        /// Absent while the column has had only nulls.
        pub highest: Option<CursorValue>,
        /// The fingerprints of the rows that were brought with that value, and then of those with null.
        pub seen: Blob,
        pub tie_count: u64,
    }

    #[derive(Copy)]
    pub struct CursorValue {
        /// For a timestamp, in microseconds.
        pub number: i64,
        pub is_timestamp: bool,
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

impl ImportConfig {
    /// Without what names the dataset's columns, or can quote its values.
    pub fn without_names(mut self) -> Self {
        match &mut self {
            Self::Files(it) => it.parsing.schema = None,
            Self::Bigquery(it) => {
                (it.query, it.udf, it.incremental_column, it.time_column) = Default::default()
            }
        }
        self
    }

    /// Whether what an import remembers under the one configuration still holds under the other.
    pub fn continues(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Files(new), Self::Files(old)) => new.parsing.is_raw() == old.parsing.is_raw(),
            (Self::Bigquery(new), Self::Bigquery(old)) => {
                (&new.incremental_column, &new.table) == (&old.incremental_column, &old.table)
            }
            _ => false,
        }
    }
}
