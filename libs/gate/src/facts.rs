//! What the gate is told. The facts of one decision come from one transaction of the store.

use std::collections::HashMap;

use outgate_model::DateTime;
use outgate_model::decision::Approval;
use outgate_model::ids::{LabelId, Rid};
use outgate_model::label::Labels;
use outgate_model::people::{Role, Subject};

#[derive(Debug, Clone)]
pub struct Person {
    pub subject: Subject,
    pub roles_on_data: Vec<Role>,
    pub roles_on_connection: Vec<Role>,
}

/// Usernames for a denial to point to. They have no part in the decision.
#[derive(Debug, Clone, Default)]
pub struct Advisers {
    pub officers: Vec<String>,
    pub data_owners: Vec<String>,
    pub connection_owners: Vec<String>,
    /// The officers who hold `DECLASSIFY` on each label.
    pub declassifiers: HashMap<LabelId, Vec<String>>,
    pub label_administrators: HashMap<LabelId, Vec<String>>,
}

#[derive(Debug, Clone)]
pub struct ExportFacts {
    pub now: DateTime,
    /// Rises with every change that could alter a decision.
    pub policy_epoch: i64,
    pub export: Rid,
    /// The dataset or stream, and the end of the pinned view.
    pub data: Rid,
    pub end_transaction: Option<Rid>,
    pub labels: Labels,
    pub connection: Rid,
    pub connection_type: String,
    pub connection_revision: i64,
    /// The labels on the connection itself, which its editors must be able to see past.
    pub connection_labels: Labels,
    pub exports_enabled: bool,
    pub approvals: Vec<Approval>,
    pub is_recalled: bool,
    pub run_as: Person,
    pub last_editor: Person,
    pub advisers: Advisers,
}

#[derive(Debug, Clone)]
pub struct DownloadFacts<'a> {
    pub now: DateTime,
    pub labels: &'a Labels,
    pub subject: &'a Subject,
    pub roles_on_data: &'a [Role],
}
