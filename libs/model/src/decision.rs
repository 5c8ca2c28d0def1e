//! What the gate answers.

use crate::DateTime;
use crate::ids::{PrincipalId, Rid};
use crate::label::{CarriedLabel, Hop, Label, describe_path};

crate::named_enum! {
    DenialReason, "SCREAMING_SNAKE_CASE" {
        ExportsDisabled,
        LabelNotExportable,
        /// An officer has recalled the export, and not released it.
        Recalled,
        UserDeleted,
        /// A user has no role on the data, or lacks one of its labels.
        CannotReadData,
        NotConnectionEditor,
        /// A user is not an editor of the dataset that a query or an import writes.
        CannotWriteOutput,
        /// A query's last editor lacks `DECLASSIFY` on a label that it stops.
        CannotDeclassify,
        /// A deny rule matched, no allow rule did, or the policy could not be evaluated.
        Policy,
    }
}

crate::records! {
    /// One reason for a no. Its texts name no resource, so hiding steps of `path` is enough to redact it.
    pub struct Denial {
        pub reason: DenialReason,
        pub description: String,
        pub remedy: String,
        pub label: Option<Label>,
        /// How the label reaches the data.
        pub path: Vec<Hop>,
        pub username: Option<String>,
        /// Users who can apply the remedy.
        pub who_can_change: Vec<String>,
    }

    /// A label that an officer made exportable on a connection.
    pub struct Approval {
        pub label: Label,
        pub approved_by: PrincipalId,
        pub approved_time: DateTime,
        pub expires_time: Option<DateTime>,
        /// The request that it answered, if there was one.
        pub request_rid: Option<Rid>,
    }

    pub struct Decision {
        pub id: uuid::Uuid,
        pub time: DateTime,
        pub allowed: bool,
        pub denials: Vec<Denial>,
        pub labels: Vec<CarriedLabel>,
        /// The approvals of those labels.
        pub approvals: Vec<Approval>,
        /// SHA-256 of the policy files.
        pub policy_hash: String,
    }
}

impl Approval {
    pub fn holds_at(&self, time: DateTime) -> bool {
        self.expires_time.is_none_or(|end| time < end)
    }
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.description)?;
        if !self.path.is_empty() {
            write!(f, " It comes from: {}.", describe_path(&self.path))?;
        }
        write!(f, " {}", self.remedy)?;
        if !self.who_can_change.is_empty() {
            write!(f, " Ask: {}.", self.who_can_change.join(", "))?;
        }
        Ok(())
    }
}
