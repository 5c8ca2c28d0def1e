//! The record of what left.

use crate::DateTime;
use crate::build::Counts;
use crate::dataset::{DataFile, Input, View};
use crate::decision::Decision;
use crate::ids::{PrincipalId, Rid};
use crate::stream::StreamCoverage;

crate::named_enum! {
    DeliveryStatus, "SCREAMING_SNAKE_CASE" {
        /// Recorded before anything is sent.
        Started,
        Delivered,
        /// The job ended early. The counts say what is known to have arrived.
        Incomplete,
    }
}

crate::records! {
    /// What one job sent.
    #[schema(as = DeliveryRecord)]
    pub struct Delivery {
        pub job_rid: Rid,
        pub export_rid: Rid,
        pub dataset_rid: Rid,
        pub connection_rid: Rid,
        pub connection_type: String,
        /// The connection's address at the time, and the prefix, table or topic within it.
        pub address: String,
        pub target: String,
        pub view: Option<View>,
        pub after_transaction_rid: Option<Rid>,
        pub stream: Option<StreamCoverage>,
        pub run_as: PrincipalId,
        /// With the labels at the time, who had approved each, and the policy's hash.
        pub decision: Decision,
        pub status: DeliveryStatus,
        pub counts: Counts,
        pub started_time: DateTime,
        pub finished_time: Option<DateTime>,
        pub exports_enabled_by: Option<PrincipalId>,
        pub recalled: Option<Recalled>,
    }

    /// The job that took a delivery back.
    pub struct Recalled {
        pub job_rid: Rid,
        pub time: DateTime,
    }

    /// Data that a user was cleared to read through the API.
    pub struct Download {
        /// The dataset, stream or connection that was read.
        pub data_rid: Rid,
        pub made_from: Vec<Input>,
        /// The name of its audit event.
        pub operation: String,
        /// The file or object, if it was one.
        pub path: Option<String>,
        pub user: PrincipalId,
        pub decision: Decision,
        pub time: DateTime,
    }

    /// A file that a job wrote to its destination, removed from it, or read rows from.
    pub struct DeliveredFile {
        pub path: String,
        pub size_bytes: u64,
        pub sha256: String,
        /// The transaction that wrote the file in Outgate.
        pub transaction_rid: Rid,
        /// The destination's own mark for what was written, such as an ETag.
        pub version: Option<String>,
        pub removed: bool,
    }
}

/// One time that data left.
#[derive(Debug, Clone, PartialEq)]
pub enum Departure {
    Sent(Box<Delivery>),
    Downloaded(Box<Download>),
}

impl DeliveredFile {
    pub fn of(file: &DataFile, version: Option<String>) -> Self {
        Self {
            path: file.path.clone(),
            size_bytes: file.blob.size,
            sha256: file.blob.sha256.clone(),
            transaction_rid: file.transaction.clone(),
            version,
            removed: false,
        }
    }
}
