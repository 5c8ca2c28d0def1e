//! What an export sends, and where.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::build::Counts;
use crate::connection::DestinationKind;
use crate::dataset::View;
use crate::error::Problem;
use crate::ids::{PrincipalId, Rid};
use crate::stream::{StreamExport, StreamProgress};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ExportConfig {
    File(FileExport),
    Table(TableExport),
    Stream(StreamExport),
}

crate::named_enum! {
    #[derive(Default)]
    OnExisting, "SCREAMING_SNAKE_CASE" { #[default] Overwrite, Fail }
}

crate::named_enum! {
    #[derive(Default)]
    TableMode, "SCREAMING_SNAKE_CASE" {
        #[default]
        Mirror,
        FullAppend,
        FullTruncate,
        Incremental,
        IncrementalTruncate,
        IncrementalAppendOnly,
        Upsert,
    }
}

crate::named_enum! {
    #[derive(Default)]
    EmptyWith, "SCREAMING_SNAKE_CASE" { #[default] Truncate, Delete }
}

crate::named_enum! {
    #[derive(Default)]
    WriteMethod, "SCREAMING_SNAKE_CASE" { #[default] Bulk, BatchInsert }
}

crate::named_enum! {
    #[derive(Default)]
    Guarantee, "SCREAMING_SNAKE_CASE" { #[default] ExactlyOnce, AtLeastOnce }
}

pub const DEFAULT_BATCH_SIZE: u32 = 1000;
pub const MAX_PARALLELISM: u32 = 16;

crate::requests! {
    #[derive(Default)]
    #[serde(default)]
    pub struct FileExport {
        /// The folder, under the connection's own, that files go into.
        pub prefix: String,
        pub on_existing: OnExisting,
        /// Removes objects that this export wrote once their files leave the view.
        pub mirror_deletes: bool,
        /// Writes `_manifest.json` last.
        pub manifest: bool,
    }

    #[derive(Default)]
    pub struct TableExport {
        /// By default, the destination's own: `public` in PostgreSQL.
        pub schema: Option<String>,
        pub table: String,
        #[serde(default)]
        pub mode: TableMode,
        /// What `UPSERT` merges on.
        #[serde(default)]
        pub key_columns: Vec<String>,
        #[serde(default)]
        pub create_table: bool,
        /// Lets `MIRROR` empty a table that has someone else's rows.
        #[serde(default)]
        pub replace_existing: bool,
        #[serde(default)]
        pub empty_with: EmptyWith,
        #[serde(default)]
        pub write_method: WriteMethod,
        /// Rows in each statement of `BATCH_INSERT`; 1,000 by default.
        pub batch_size: Option<u32>,
        /// Connections that load at once; 1 by default. Above 1, a load is not all or nothing.
        pub parallelism: Option<u32>,
        #[serde(default)]
        pub delivery: Guarantee,
    }
}

crate::records! {
    pub struct Export {
        pub rid: Rid,
        pub dataset_rid: Rid,
        pub connection_rid: Rid,
        pub config: ExportConfig,
        /// The gate checks this user as well as the one that a job runs as.
        pub edited_by: PrincipalId,
    }

    /// A row of `outgate_receipts`, as far as the store needs to recognize it.
    pub struct ReceiptMark {
        pub sequence: i64,
        pub job_rid: Rid,
    }

    /// How far an export has come.
    #[derive(Default)]
    #[serde(default)]
    pub struct ExportState {
        /// Rises with each reset.
        pub generation: i64,
        /// The first generation at the present target. What earlier ones wrote lies elsewhere.
        pub target_generation: i64,
        /// Where the export has got this far. Another address takes its place only once something is about to
        /// be committed there, so that a mistaken one costs nothing.
        pub address: Option<String>,
        /// The id of the Kafka cluster at that address, once the export has begun to send to it.
        pub cluster: Option<String>,
        /// The place in `master` of the last transaction exported; absent before the first run.
        pub position: Option<i64>,
        /// The receipt that the destination should hold. Absent when any will do: at first, and after a reset.
        pub receipt: Option<ReceiptMark>,
        /// Whether this export has emptied the table, so that the rows there are its own.
        pub owns_table: bool,
        pub unfinished: Option<ParallelLoad>,
        pub stream: StreamProgress,
    }

    /// A load in parts. Whichever job runs next finishes it, so that no part is lost or loaded twice.
    pub struct ParallelLoad {
        pub view: View,
        /// It holds the view's files from the transactions after this place.
        pub after: i64,
        /// The sequence number that its receipts have.
        pub sequence: i64,
        /// What each part holds, noted just before it commits. Zero for one that is known not to have.
        pub parts: Vec<Counts>,
    }

    /// What a file export had behind it when a job began.
    #[derive(Copy)]
    pub struct Baseline {
        pub generation: i64,
        /// The job sends the files from the transactions after this place.
        pub after: i64,
    }

    /// What a run would do, apart from the gate.
    #[derive(Default)]
    pub struct Work {
        /// Everything that would stop it.
        pub problems: Vec<Problem>,
        pub warnings: Vec<String>,
        pub after_transaction_rid: Option<Rid>,
        pub end_transaction_rid: Option<Rid>,
        pub file_count: u64,
        pub byte_count: u64,
        /// Known for Parquet files alone.
        pub row_count: Option<u64>,
        pub removal_count: u64,
        /// The first 1,000 paths that would be sent, and that would be removed.
        pub files: Vec<String>,
        pub removals: Vec<String>,
        pub creates_table: bool,
        pub empties_table: bool,
        pub columns: Vec<PlannedColumn>,
    }

    pub struct PlannedColumn {
        pub name: String,
        pub source_type: String,
        /// Absent if the table lacks the column.
        pub target_type: Option<String>,
    }
}

impl ExportState {
    /// Forgets what was exported up to now, or, with `position`, skips to there.
    pub fn reset(&mut self, position: Option<i64>) {
        self.generation += 1;
        self.position = position;
        self.receipt = None;
        self.unfinished = None;
        self.stream = StreamProgress::default();
    }

    pub fn baseline(&self) -> Baseline {
        Baseline { generation: self.generation, after: self.position.unwrap_or(0) }
    }

    /// Starts again if the export last ran against another address.
    pub fn move_to(&mut self, address: String) {
        if self.address.as_ref().is_some_and(|old| *old != address) {
            self.retarget();
        }
        self.address = Some(address);
    }

    /// Whether only the brokers can say if the export's position holds at this address.
    pub fn may_have_left_cluster(&self, address: &str) -> bool {
        self.cluster.is_some() && self.address.as_deref() != Some(address)
    }

    /// Starts again at a target where nothing is this export's.
    pub fn retarget(&mut self) {
        self.reset(None);
        self.target_generation = self.generation;
        self.owns_table = false;
        self.cluster = None;
    }
}

impl ParallelLoad {
    pub fn may_have_rows(&self) -> bool {
        self.parts.iter().any(|part| part.rows_written > 0)
    }
}

impl FileExport {
    /// Where a file goes, within the connection.
    pub fn key(&self, path: &str) -> String {
        match self.prefix.trim_end_matches('/') {
            "" => path.to_owned(),
            folder => format!("{folder}/{path}"),
        }
    }
}

impl TableMode {
    /// Modes that empty the table claim it, so that no other export writes there.
    pub fn claims_table(self) -> bool {
        matches!(self, Self::Mirror | Self::FullTruncate | Self::IncrementalTruncate)
    }

    /// Whether a run can undo a partial load by replacing all of the table's rows.
    pub fn can_start_over(self) -> bool {
        matches!(self, Self::Mirror | Self::FullTruncate)
    }

    /// Whether sending a row again leaves it in the table twice.
    pub fn resending_duplicates(self) -> bool {
        matches!(self, Self::FullAppend | Self::Incremental | Self::IncrementalAppendOnly)
    }
}

impl ExportConfig {
    pub fn sends(&self) -> DestinationKind {
        match self {
            Self::File(_) => DestinationKind::File,
            Self::Table(_) => DestinationKind::Table,
            Self::Stream(_) => DestinationKind::Stream,
        }
    }

    /// The place within the connection: a prefix, a table or a topic.
    pub fn target(&self) -> String {
        match self {
            Self::File(file) => file.key(""),
            Self::Table(TableExport { schema: Some(schema), table, .. }) => format!("{schema}.{table}"),
            Self::Table(TableExport { table, .. }) => table.clone(),
            Self::Stream(stream) => stream.topic.clone(),
        }
    }
}
