//! Asking for a way out, which someone else must grant.

use crate::DateTime;
use crate::connection::Connection;
use crate::ids::{PrincipalId, Rid};
use crate::label::Label;

crate::named_enum! {
    RequestStatus, "SCREAMING_SNAKE_CASE" {
        Pending,
        Approved,
        Rejected,
        Withdrawn,
        /// Nobody answered before the connection was changed, or before the time that it asked for was over.
        Lapsed,
    }
}

crate::records! {
    pub struct ExportRequest {
        pub rid: Rid,
        pub connection_rid: Rid,
        /// An approval is for one revision of a connection, and so is a request.
        pub connection_revision: i64,
        pub address: String,
        /// Absent if it asks only for exports to be enabled.
        pub label: Option<Label>,
        /// Exports were off when it was made, so approving it turns them on.
        pub enables_exports: bool,
        pub reason: String,
        /// When the label stops being exportable.
        pub expires_time: Option<DateTime>,
        pub requested_by: PrincipalId,
        pub requested_time: DateTime,
        pub status: RequestStatus,
        pub decided_by: Option<PrincipalId>,
        pub decided_time: Option<DateTime>,
        pub decision_reason: Option<String>,
    }
}

impl ExportRequest {
    /// Nothing is stored when a request lapses, so call this on each that is read.
    pub fn as_of(mut self, now: DateTime, connection: &Connection) -> Self {
        let is_over = connection.revision != self.connection_revision
            || self.expires_time.is_some_and(|end| end <= now);
        if self.status == RequestStatus::Pending && is_over {
            self.status = RequestStatus::Lapsed;
        }
        self
    }
}
