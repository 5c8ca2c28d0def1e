//! The contracts that destinations meet. Every method that sends Outgate's data takes a
//! [`Clearance`](outgate_gate::Clearance), which only the gate can make.

pub mod checked;
mod error;
pub mod files;
pub mod folders;
pub mod local;
pub mod network;
pub mod objects;
pub mod own;
pub mod results;
pub mod sources;
pub mod streams;
pub mod tables;

use std::sync::Arc;

use async_trait::async_trait;
pub use error::{ConnectorError, ErrorKind, Recovery};
use outgate_model::connection::ConnectionConfig;

pub type Result<T, E = ConnectorError> = std::result::Result<T, E>;

#[derive(Clone)]
pub enum Destination {
    Files(Arc<dyn files::FileDestination>),
    Tables(Arc<dyn tables::TableDestination>),
    Streams(Arc<dyn streams::StreamDestination>),
}

/// Turns configurations into destinations. The binary implements it, so nothing else names a vendor.
#[async_trait]
pub trait Connectors: Send + Sync {
    /// Refuses a configuration that is malformed or out of bounds. Contacts nothing, and needs no secret.
    fn validate(&self, config: &ConnectionConfig) -> Result<()>;

    /// `config` has its secrets revealed. Opening creates nothing at the destination.
    async fn open(&self, config: &ConnectionConfig) -> Result<Destination>;
}
