use outgate_model::DateTime;
use outgate_model::ids::{LabelId, Rid};
use outgate_model::request::{ExportRequest, RequestStatus};

outgate_model::requests! {
    pub struct CreateRequest {
        pub connection_rid: Rid,
        /// A marking or an organization. Without one, it asks only for exports to be enabled.
        pub label_id: Option<LabelId>,
        pub reason: String,
        pub expires_time: Option<DateTime>,
    }

    #[derive(Default)]
    pub struct ApproveRequest {
        pub reason: Option<String>,
        /// No later than the time that was asked for.
        pub expires_time: Option<DateTime>,
    }

    pub struct RejectRequest {
        pub reason: String,
    }
}

crate::queries! {
    /// Requests come newest first.
    pub struct ListRequests {
        pub connection_rid: Option<Rid>,
        pub status: Option<RequestStatus>,
    }
}

outgate_model::records! {
    pub struct Request {
        #[serde(flatten)]
        pub request: ExportRequest,
        pub requested_by_username: String,
        pub decided_by_username: Option<String>,
        /// While it is pending: the officers who may answer it.
        pub approvers: Vec<String>,
    }
}
