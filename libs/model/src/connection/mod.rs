//! How an outside system is reached.

mod bigquery;
mod database;
mod gcs;
mod kafka;
mod s3;
mod secret;
mod sftp;

pub use bigquery::BigqueryConfig;
pub use database::DatabaseConfig;
pub use gcs::GcsConfig;
pub use kafka::*;
pub use s3::*;
pub use secret::{ENVIRONMENT_PREFIX, Secret};
use serde::{Deserialize, Serialize};
pub use sftp::SftpConfig;
use utoipa::ToSchema;

use crate::decision::Approval;
use crate::ids::{PrincipalId, Rid};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ConnectionConfig {
    Directory(LocalConfig),
    S3(S3Config),
    Gcs(GcsConfig),
    Sftp(SftpConfig),
    Sqlite(LocalConfig),
    Postgres(DatabaseConfig),
    Mysql(DatabaseConfig),
    Bigquery(BigqueryConfig),
    Kafka(KafkaConfig),
}

crate::requests! {
    /// A directory or a SQLite file on the server's machine.
    pub struct LocalConfig {
        /// Under one of the server's local roots. A relative path starts at the first of them.
        pub path: String,
    }
}

crate::records! {
    pub struct Connection {
        pub rid: Rid,
        /// Rises with each change to `config`. An approval is for one revision.
        pub revision: i64,
        /// Its secrets are names; their values are stored apart.
        pub config: ConnectionConfig,
        pub exports_enabled: bool,
        /// The officer who last turned exports on.
        pub enabled_by: Option<PrincipalId>,
        pub approvals: Vec<Approval>,
    }
}

crate::named_enum! {
    /// What a connection receives, and so which kind of export it takes.
    DestinationKind, "lowercase" { File, Table, Stream }
}

impl ConnectionConfig {
    pub fn type_name(&self) -> &'static str {
        self.into()
    }

    pub fn receives(&self) -> DestinationKind {
        match self {
            Self::Directory(_) | Self::S3(_) | Self::Gcs(_) | Self::Sftp(_) => DestinationKind::File,
            Self::Sqlite(_) | Self::Postgres(_) | Self::Mysql(_) | Self::Bigquery(_) => {
                DestinationKind::Table
            }
            Self::Kafka(_) => DestinationKind::Stream,
        }
    }

    /// Where data ends up, without credentials or tuning. Exports start again when it changes.
    pub fn address(&self) -> String {
        match self {
            Self::Directory(local) | Self::Sqlite(local) => local.path.clone(),
            Self::S3(s3) => s3.address(),
            Self::Gcs(gcs) => gcs.address(),
            Self::Sftp(sftp) => sftp.address(),
            Self::Postgres(database) | Self::Mysql(database) => database.address(),
            Self::Bigquery(bigquery) => bigquery.address(),
            Self::Kafka(kafka) => kafka.address(),
        }
    }

    /// Every secret that is set, by the name that it is stored under.
    pub fn secrets_mut(&mut self) -> Vec<(&'static str, &mut Secret)> {
        match self {
            Self::Directory(_) | Self::Sqlite(_) => vec![],
            Self::S3(s3) => s3.secret_mut().map(|key| ("secretAccessKey", key)).into_iter().collect(),
            Self::Gcs(GcsConfig { service_account_key: key, .. })
            | Self::Bigquery(BigqueryConfig { service_account_key: key, .. }) => {
                key.iter_mut().map(|key| ("serviceAccountKey", key)).collect()
            }
            Self::Sftp(sftp) => sftp.secrets_mut(),
            Self::Postgres(database) | Self::Mysql(database) => {
                database.password.iter_mut().map(|password| ("password", password)).collect()
            }
            Self::Kafka(kafka) => kafka.secrets_mut(),
        }
    }

    /// Moves a password typed inside a URL to where secrets go. The error never quotes the URL.
    pub fn extract_url_password(&mut self) -> Result<(), &'static str> {
        match self {
            Self::Postgres(database) | Self::Mysql(database) => database.extract_url_password(),
            _ => Ok(()),
        }
    }

    pub fn uses_machine_identity(&self) -> bool {
        match self {
            Self::S3(s3) => s3.uses_machine_identity(),
            Self::Gcs(gcs) => gcs.uses_machine_identity(),
            Self::Bigquery(bigquery) => bigquery.uses_machine_identity(),
            _ => false,
        }
    }

    /// The schemas that table exports are narrowed to, if they are.
    pub fn allowed_schemas(&self) -> Option<&[String]> {
        match self {
            Self::Postgres(database) | Self::Mysql(database) => database.allowed_schemas.as_deref(),
            Self::Bigquery(bigquery) => bigquery.allowed_schemas.as_deref(),
            _ => None,
        }
    }
}
