//! The folder tree.

use crate::DateTime;
use crate::ids::{PrincipalId, Rid};

crate::named_enum! {
    ResourceKind, "lowercase" { Folder, Dataset, Stream, Connection, Export, Import, Query, Flow, Schedule }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub rid: Rid,
    pub kind: ResourceKind,
    pub name: String,
    /// Absent for the root folder alone.
    pub parent: Option<Rid>,
    pub created_by: PrincipalId,
    pub created_time: DateTime,
    pub updated_by: PrincipalId,
    pub updated_time: DateTime,
}

pub const MAX_NAME_BYTES: usize = 700;
pub const MAX_FOLDER_DEPTH: usize = 64;

/// The rule for the names of resources, users, groups, labels and branches.
pub fn is_valid_name(name: &str) -> bool {
    !name.trim().is_empty()
        && name.len() <= MAX_NAME_BYTES
        && !matches!(name, "." | "..")
        && !name.chars().any(|c| c == '/' || c.is_control())
}
