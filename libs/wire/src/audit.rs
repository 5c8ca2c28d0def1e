use outgate_model::DateTime;
use outgate_model::audit::{Category, Checkpoint, Outcome};
use outgate_model::ids::{LabelId, Rid};

crate::queries! {
    /// Events come oldest first.
    pub struct AuditFilter {
        /// A user's id or name.
        pub user: Option<String>,
        /// The id of a resource, label, user or group.
        pub resource: Option<String>,
        pub category: Option<Category>,
        pub result: Option<Outcome>,
        /// Included.
        pub start_time: Option<DateTime>,
        /// Left out.
        pub end_time: Option<DateTime>,
        pub newest_first: Option<bool>,
    }
}

outgate_model::records! {
    pub struct VerifiedLog {
        pub events: i64,
        /// The line up to which the given checkpoint proves it.
        pub checkpoint_sequence: Option<i64>,
    }
}

outgate_model::requests! {
    #[derive(Default)]
    pub struct VerifyLog {
        /// One that was taken earlier, and kept elsewhere.
        pub checkpoint: Option<Checkpoint>,
        /// In base64. By default, the server's own.
        pub public_key: Option<String>,
    }

    pub struct CreateAuditFeed {
        pub name: String,
        pub parent_folder_rid: Rid,
        /// Keeps the log from those who have a role on the folder and no right to read it.
        pub marking_id: LabelId,
        /// A stream, for Kafka, in place of a dataset of files.
        #[serde(default)]
        pub is_stream: bool,
        /// 60 by default.
        pub interval_seconds: Option<u32>,
    }
}
