//! Transactions, and the files that make up a view.

use crate::DateTime;
use crate::ids::{LabelId, PrincipalId, Rid};

pub const MASTER: &str = "master";

crate::named_enum! {
    TransactionType, "SCREAMING_SNAKE_CASE" { Snapshot, Append, Update, Delete }
}

crate::named_enum! {
    TransactionStatus, "SCREAMING_SNAKE_CASE" { Open, Committed, Aborted }
}

/// Stored bytes, which never change. The checksums are taken as they are uploaded.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Blob {
    /// A generated name in the lake, unrelated to any path that a user chose.
    pub key: String,
    pub size: u64,
    /// Lower-case hex.
    pub sha256: String,
    pub crc32c: u32,
}

/// One file of a view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataFile {
    pub path: String,
    pub blob: Blob,
    /// The transaction that wrote it, and that transaction's place in its branch.
    pub transaction: Rid,
    pub sequence: i64,
    pub updated_time: DateTime,
}

crate::records! {
    /// A dataset as of one committed transaction: its transactions from the last snapshot to that one.
    #[derive(Eq, Hash)]
    pub struct View {
        pub dataset_rid: Rid,
        /// The store's key of the branch on which the last transaction was committed.
        pub branch: String,
        pub end_transaction_rid: Rid,
        /// Places in the branch, counted from 1, both included.
        pub start: i64,
        pub end: i64,
    }

    pub struct Branch {
        /// The store's key.
        pub id: String,
        pub dataset_rid: Rid,
        pub name: String,
        /// Absent until a transaction is committed.
        pub view: Option<View>,
        pub open_transaction: Option<Rid>,
    }

    pub struct Transaction {
        pub rid: Rid,
        pub dataset_rid: Rid,
        pub branch_name: String,
        pub kind: TransactionType,
        pub status: TransactionStatus,
        pub inputs: Vec<Input>,
        /// The view that it ends, once it is committed.
        pub view: Option<View>,
        pub created_by: PrincipalId,
        pub created_time: DateTime,
        pub closed_time: Option<DateTime>,
    }

    /// What a transaction was made from.
    pub struct Input {
        pub rid: Rid,
        /// Absent for a dataset that had no transaction, and for an input that is not a dataset.
        pub view: Option<View>,
        /// Labels that are not inherited along this input.
        pub stopped_labels: Vec<LabelId>,
    }
}

impl Input {
    /// An input that has no views, such as a connection.
    pub fn whole(rid: Rid) -> Self {
        Self { rid, view: None, stopped_labels: vec![] }
    }
}

impl DataFile {
    /// A file that no transaction has yet, so that it can be read as one.
    pub fn uncommitted(path: &str, blob: &Blob) -> Self {
        let (transaction, updated_time) = (String::new().into(), DateTime::default());
        Self { path: path.to_owned(), blob: blob.clone(), transaction, sequence: 0, updated_time }
    }
}
