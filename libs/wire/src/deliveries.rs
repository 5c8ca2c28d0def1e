use outgate_model::DateTime;
use outgate_model::build::Counts;
use outgate_model::dataset::View;
use outgate_model::decision::{Decision, Denial};
use outgate_model::delivery::{DeliveryStatus, Recalled};
use outgate_model::ids::{LabelId, PrincipalId, Rid};
use outgate_model::stream::StreamCoverage;

outgate_model::named_enum! {
    DeliveryKind, "lowercase" {
        File,
        Table,
        Stream,
        /// An upload, a copy or a compose.
        Objects,
        Download,
    }
}

crate::queries! {
    /// Deliveries come newest first.
    pub struct DeliveryFilter {
        /// A marking or an organization, carried when the data left or today.
        pub marking_id: Option<LabelId>,
        /// A dataset, stream, connection or folder that the data comes from, through lineage too.
        pub dataset_rid: Option<Rid>,
        /// Where it went.
        pub connection_rid: Option<Rid>,
        pub export_rid: Option<Rid>,
        pub kind: Option<DeliveryKind>,
        pub out_of_policy: Option<bool>,
        pub recalled: Option<bool>,
    }
}

outgate_model::requests! {
    /// With `resourceRid`, the label is applied to that. With `connectionRid`, it is withdrawn there or, if there
    /// is none, exports are turned off.
    #[derive(Default)]
    pub struct WhatIf {
        pub label_id: Option<LabelId>,
        pub resource_rid: Option<Rid>,
        pub connection_rid: Option<Rid>,
    }
}

outgate_model::records! {
    /// What one job sent, or one download gave. A download has no job, export or connection.
    pub struct Delivery {
        pub kind: DeliveryKind,
        pub job_rid: Option<Rid>,
        /// The export, or the object change.
        pub export_rid: Option<Rid>,
        pub dataset_rid: Rid,
        pub connection_rid: Option<Rid>,
        /// `api` for a download, as is the address.
        pub connection_type: String,
        /// The connection's address at the time.
        pub address: String,
        /// The prefix, table or topic; for a download, the file or else the operation.
        pub target: String,
        pub view: Option<View>,
        pub after_transaction_rid: Option<Rid>,
        pub stream: Option<StreamCoverage>,
        pub run_as: PrincipalId,
        pub username: String,
        /// The officers who had enabled exports and listed its labels.
        pub approved_by: Vec<String>,
        /// With the labels at the time, who had approved each, and the policy's hash.
        pub decision: Decision,
        pub status: DeliveryStatus,
        pub counts: Counts,
        pub started_time: DateTime,
        pub finished_time: Option<DateTime>,
        /// Whether today's labels, approvals and rules would keep that data from that address, or that user.
        pub out_of_policy: bool,
        /// Why they would.
        pub denials: Vec<Denial>,
        pub recalled: Option<Recalled>,
    }

    /// What a change would cause that does not hold already.
    #[derive(Default)]
    pub struct Consequences {
        /// Those that the user may see, of `exportCount`.
        pub exports: Vec<StoppedExport>,
        pub export_count: u64,
        /// For officers and auditors: the latest 1,000 of `deliveryCount`. Recalled ones are left out.
        pub deliveries: Vec<Delivery>,
        pub delivery_count: u64,
    }

    pub struct StoppedExport {
        pub rid: Rid,
        pub display_name: String,
        pub denials: Vec<Denial>,
    }
}
