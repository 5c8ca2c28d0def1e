//! What BigQuery takes for a name, and how one is written in SQL.

use std::fmt;

use google_cloud_bigquery_v2::model::TableReference;
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::ids::Rid;

/// How the names of Outgate's temporary tables start.
pub const TEMPORARY: &str = "outgate_temp_";
const RESERVED_STARTS: [&str; 6] =
    ["_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"];

#[derive(Debug, Clone)]
pub struct TableName {
    pub project: String,
    pub dataset: String,
    pub table: String,
}

pub fn invalid(message: impl Into<String>, remedy: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::InvalidConfiguration, message).with_remedy(remedy)
}

pub fn is_made_of(name: &str, others: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn check_dataset(dataset: &str) -> Result<()> {
    match is_made_of(dataset, "_") {
        true => Ok(()),
        false => Err(invalid(
            format!("{dataset:?} is not a BigQuery dataset's name."),
            "Give the name alone, without its project.",
        )),
    }
}

pub fn is_column_name(name: &str) -> bool {
    let is_barred = |c: char| c.is_control() || "!\"$()*,./;?@[\\]^`{}~".contains(c);
    (1..=300).contains(&name.chars().count())
        && !name.contains(is_barred)
        && !RESERVED_STARTS.iter().any(|start| name.to_uppercase().starts_with(start))
}

pub fn quoted(name: &str) -> String {
    let escape = |c: char| match c {
        '`' | '\\' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("`{}`", name.chars().map(escape).collect::<String>())
}

/// An id as part of a job's or a table's name.
pub fn compact(rid: &Rid) -> String {
    rid.locator().replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

impl TableName {
    pub fn new(project: &str, dataset: &str, table: &str) -> Result<Self> {
        check_dataset(dataset)?;
        let is_allowed =
            |c: char| !c.is_control() && (!c.is_ascii() || c.is_ascii_alphanumeric() || "_- ".contains(c));
        if table.is_empty() || table.len() > 1024 || !table.chars().all(is_allowed) {
            let remedy = "Give the table's name alone, of letters, digits, spaces, _ and -.";
            return Err(invalid(format!("{table:?} is not a BigQuery table's name."), remedy));
        }
        Ok(Self { project: project.into(), dataset: dataset.into(), table: table.into() })
    }

    pub fn beside(&self, table: impl Into<String>) -> Self {
        Self { table: table.into(), ..self.clone() }
    }

    /// Those hold data that was cleared for another table.
    pub fn require_not_temporary(&self) -> Result<()> {
        if !self.table.to_lowercase().starts_with(TEMPORARY) {
            return Ok(());
        }
        let message = format!("Tables whose names start with {TEMPORARY} are Outgate's own.");
        Err(ConnectorError::new(ErrorKind::OutOfBounds, message).with_remedy("Choose another table."))
    }

    pub fn sql(&self) -> String {
        [&self.project, &self.dataset, &self.table].map(|part| quoted(part)).join(".")
    }

    pub fn reference(&self) -> TableReference {
        TableReference::new()
            .set_project_id(&self.project)
            .set_dataset_id(&self.dataset)
            .set_table_id(&self.table)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.dataset, self.table)
    }
}
