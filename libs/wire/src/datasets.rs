use outgate_model::DateTime;
use outgate_model::dataset::{TransactionStatus, TransactionType};
use outgate_model::ids::Rid;
use outgate_model::parsing::Parsing;
use outgate_model::schema::{CsvOptions, DataframeReader, DatasetSchema, Detection};
use serde_with::{As, DisplayFromStr};
use uuid::Uuid;

outgate_model::named_enum! {
    TableFormat, "SCREAMING_SNAKE_CASE" { Csv, Arrow }
}

outgate_model::requests! {
    pub struct CreateDataset {
        pub parent_folder_rid: Rid,
        pub name: String,
    }

    pub struct CreateBranch {
        pub name: String,
        /// The committed transaction that the branch starts at. Without one it starts empty.
        pub transaction_rid: Option<Rid>,
    }

    pub struct CreateTransaction {
        pub transaction_type: TransactionType,
        /// The datasets that it is made from, pinned at their current views. It inherits their labels.
        #[serde(default)]
        pub input_rids: Vec<Rid>,
    }

    pub struct PutSchema {
        pub schema: DatasetSchema,
        pub branch_name: Option<String>,
        pub end_transaction_rid: Option<Rid>,
        pub dataframe_reader: Option<DataframeReader>,
        pub csv: Option<CsvOptions>,
    }

    #[derive(Default)]
    pub struct DetectSchema {
        pub branch_name: Option<String>,
        /// By default, those of the last detection.
        pub settings: Option<Parsing>,
        /// Leaves alone a schema that someone put, and a detected one that the files added since still fit.
        #[serde(default)]
        pub keep_declared: bool,
    }
}

crate::queries! {
    pub struct OnBranch {
        /// `master` by default.
        pub branch_name: Option<String>,
    }

    /// The view of a branch, or the one that ends at a transaction.
    pub struct FileRange {
        pub branch_name: Option<String>,
        /// Leaves out the files of earlier transactions.
        pub start_transaction_rid: Option<Rid>,
        pub end_transaction_rid: Option<Rid>,
    }

    pub struct ListFiles {
        pub branch_name: Option<String>,
        pub start_transaction_rid: Option<Rid>,
        pub end_transaction_rid: Option<Rid>,
        pub path_prefix: Option<String>,
    }

    /// Without `transactionRid`, the change is committed in a transaction of its own.
    pub struct ChangeFile {
        pub branch_name: Option<String>,
        pub transaction_rid: Option<Rid>,
        /// Of an upload's own transaction; `UPDATE` by default.
        pub transaction_type: Option<TransactionType>,
    }

    pub struct GetSchema {
        pub branch_name: Option<String>,
        pub end_transaction_rid: Option<Rid>,
        pub version_id: Option<Uuid>,
    }

    pub struct ReadTable {
        /// `CSV` by default.
        pub format: Option<TableFormat>,
        pub branch_name: Option<String>,
        pub start_transaction_rid: Option<Rid>,
        pub end_transaction_rid: Option<Rid>,
        /// Repeat it for each column. By default, all.
        #[serde(default)]
        #[param(required = false)]
        pub columns: Vec<String>,
        pub row_limit: Option<u64>,
    }
}

outgate_model::records! {
    pub struct Dataset {
        pub rid: Rid,
        pub name: String,
        pub parent_folder_rid: Rid,
    }

    pub struct Branch {
        pub name: String,
        /// Its latest transaction, open or committed.
        pub transaction_rid: Option<Rid>,
    }

    pub struct Transaction {
        pub rid: Rid,
        pub transaction_type: TransactionType,
        pub status: TransactionStatus,
        pub created_time: DateTime,
        pub closed_time: Option<DateTime>,
        pub branch_name: String,
    }

    pub struct File {
        pub path: String,
        pub transaction_rid: Rid,
        /// A number in a string, as Foundry sends its longs.
        #[serde(with = "As::<DisplayFromStr>")]
        #[schema(value_type = String)]
        pub size_bytes: u64,
        pub updated_time: DateTime,
        pub sha256: String,
    }

    pub struct SchemaVersion {
        pub branch_name: String,
        pub end_transaction_rid: Option<Rid>,
        pub schema: DatasetSchema,
        pub version_id: Uuid,
        pub dataframe_reader: DataframeReader,
        pub csv: CsvOptions,
        /// Absent unless the schema was detected.
        pub detected: Option<Detection>,
    }

    #[derive(Default)]
    pub struct DetectedSchema {
        /// Absent if it is as it was, or the files are Parquet and need none.
        pub schema: Option<SchemaVersion>,
        /// What detection decided.
        pub notes: Vec<String>,
    }
}
