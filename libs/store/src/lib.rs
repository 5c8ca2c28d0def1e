//! Everything that Outgate remembers, apart from dataset bytes. The only user of diesel.
//!
//! All access is through a [`Db`], which is one transaction. Writers take turns, on both back ends, so what a
//! writer has checked stays true until it commits, and the audit chain has the order of the changes.

mod audit;
mod audit_search;
mod blobs;
mod changes;
mod connections;
mod copy;
mod database;
mod datasets;
mod deliveries;
mod exports;
mod files;
mod flows;
mod grants;
mod imports;
mod jobs;
mod labels;
mod limits;
mod people;
mod queries;
mod requests;
mod resources;
mod schedules;
mod settings;
mod signal;
pub mod streams;
mod supposition;
mod tables;
#[cfg(test)]
mod tests;
mod visits;
mod volumes;
mod writings;

pub use audit_search::AuditQuery;
pub use blobs::{Blobs, Horizons};
pub use database::{Db, Store};
pub use datasets::StoredSchema;
pub use deliveries::{DeliveryQuery, FileMark};
pub use files::{FileQuery, Staged};
pub use grants::{Grant, Scope};
pub use labels::Trace;
pub use resources::ResourceQuery;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use settings::Setting;
pub use signal::Hearing;
pub use supposition::Supposition;
pub use volumes::{Volume, day_of};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("The store cannot be opened: {0}")]
    Open(String),
    #[error("The store cannot be reached: {0}")]
    Unreachable(#[from] diesel::r2d2::PoolError),
    #[error("The store failed: {0}")]
    Query(#[from] diesel::result::Error),
    #[error("A record in the store cannot be read: {0}")]
    Damaged(String),
}

impl StoreError {
    /// Whether PostgreSQL refused a text because it has a NUL character.
    pub fn is_bad_text(&self) -> bool {
        matches!(self, Self::Query(diesel::result::Error::DatabaseError(_, cause)) if cause.message().contains("0x00"))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<strum::ParseError> for StoreError {
    fn from(error: strum::ParseError) -> Self {
        Self::Damaged(error.to_string())
    }
}

fn json(record: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(record)?)
}

fn parse_all<T: DeserializeOwned>(bodies: diesel::QueryResult<Vec<String>>) -> Result<Vec<T>> {
    bodies?.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}

fn parse_one<T: DeserializeOwned>(bodies: diesel::QueryResult<Vec<String>>) -> Result<Option<T>> {
    Ok(parse_all(bodies)?.into_iter().next())
}

fn parse_numbered<T: DeserializeOwned>(
    rows: diesel::QueryResult<Vec<(i64, String)>>,
) -> Result<Vec<(i64, T)>> {
    rows?.into_iter().map(|(number, body)| Ok((number, serde_json::from_str(&body)?))).collect()
}

/// For a record that another one refers to.
pub fn required<T>(record: Option<T>, id: &impl std::fmt::Display) -> Result<T> {
    record.ok_or_else(|| StoreError::Damaged(format!("{id} is missing")))
}
