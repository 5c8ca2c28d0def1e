//! Audit events.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::DateTime;
use crate::ids::{PrincipalId, Rid};

/// The `previousHash` of the first line.
pub const GENESIS_HASH: &str = "0000000000000000000000000000000000000000000000000000000000000000";

crate::named_enum! {
    Category, "camelCase" {
        DataExport,
        DataImport,
        DataLoad,
        DataCreate,
        DataDelete,
        DataTransform,
        AuthorizationCheck,
        MetaDataCreate,
        MetaDataUpdate,
        MetaDataDelete,
        MetaDataLoad,
        ManagementMarkings,
        ManagementPermissions,
        ManagementUsers,
        ManagementGroups,
        ManagementTokens,
        ManagementConnections,
        ManagementBuilds,
    }
}

crate::named_enum! {
    Outcome, "SCREAMING_SNAKE_CASE" { Success, Denied, Error }
}

crate::records! {
    pub struct AuditUser {
        pub id: PrincipalId,
        pub username: String,
    }

    /// Something that happened. It never holds a row's value or a secret.
    pub struct Event {
        /// Absent for what the server, or the operator at its machine, did.
        pub user: Option<AuditUser>,
        pub name: String,
        pub categories: Vec<Category>,
        pub result: Outcome,
        pub resources: Vec<String>,
        #[schema(value_type = Object)]
        pub details: Map<String, Value>,
    }

    /// One line of the log.
    pub struct ChainedEvent {
        pub sequence: i64,
        /// Hex SHA-256 of the line before, without its line end.
        pub previous_hash: String,
        pub time: DateTime,
        #[serde(flatten)]
        pub event: Event,
    }

    /// A dataset or stream that the log is copied into, so that exports can send it on.
    pub struct AuditFeed {
        pub rid: Rid,
        pub is_stream: bool,
        pub interval_seconds: u32,
        /// The last event that it holds.
        pub sequence: i64,
        pub next_time: DateTime,
    }

    /// The head of the chain, signed with Ed25519.
    pub struct Checkpoint {
        pub sequence: i64,
        pub hash: String,
        /// Base64, over the text `outgate-audit-checkpoint:v1:<sequence>:<hash>`.
        pub signature: String,
        /// Base64 of the 32 raw bytes.
        pub public_key: String,
    }
}

impl Checkpoint {
    pub fn signed_text(sequence: i64, hash: &str) -> String {
        format!("outgate-audit-checkpoint:v1:{sequence}:{hash}")
    }
}

impl Event {
    pub fn new(name: &str, category: Category) -> Self {
        Self {
            user: None,
            name: name.to_owned(),
            categories: vec![category],
            result: Outcome::Success,
            resources: vec![],
            details: Map::new(),
        }
    }

    pub fn by(mut self, id: &PrincipalId, username: &str) -> Self {
        self.user = Some(AuditUser { id: id.clone(), username: username.to_owned() });
        self
    }

    pub fn also(mut self, category: Category) -> Self {
        if !self.categories.contains(&category) {
            self.categories.push(category);
        }
        self
    }

    pub fn result(mut self, result: Outcome) -> Self {
        self.result = result;
        self
    }

    pub fn on(self, resource: &impl ToString) -> Self {
        self.on_all([resource])
    }

    pub fn on_all<'a, R: ToString + 'a>(mut self, resources: impl IntoIterator<Item = &'a R>) -> Self {
        for resource in resources.into_iter().map(ToString::to_string) {
            if !self.resources.contains(&resource) {
                self.resources.push(resource);
            }
        }
        self
    }

    pub fn with(mut self, detail: &str, value: impl Serialize) -> Self {
        self.details.insert(detail.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}
