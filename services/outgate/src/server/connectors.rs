//! The one place that names each vendor's connector.

use async_trait::async_trait;
use outgate_connector::local::LocalRoots;
use outgate_connector::{Connectors, Destination, Result};
use outgate_model::connection::ConnectionConfig::{
    self, Bigquery, Directory, Gcs, Kafka, Mysql, Postgres, S3, Sftp, Sqlite,
};

pub struct BuiltIn(pub LocalRoots);

#[async_trait]
impl Connectors for BuiltIn {
    fn validate(&self, config: &ConnectionConfig) -> Result<()> {
        match config {
            Directory(local) | Sqlite(local) => self.0.resolve(&local.path).map(drop),
            S3(s3) => outgate_s3::validate(s3),
            Gcs(gcs) => outgate_gcs::validate(gcs),
            Sftp(sftp) => outgate_sftp::validate(sftp),
            Postgres(database) => outgate_postgres::validate(database),
            Mysql(database) => outgate_mysql::validate(database),
            Bigquery(bigquery) => outgate_bigquery::validate(bigquery),
            Kafka(kafka) => outgate_kafka::validate(kafka),
        }
    }

    async fn open(&self, config: &ConnectionConfig) -> Result<Destination> {
        Ok(match config {
            Directory(local) => Destination::Files(outgate_directory::open(&self.0, local)?),
            S3(s3) => Destination::Files(outgate_s3::open(s3).await?),
            Gcs(gcs) => Destination::Files(outgate_gcs::open(gcs).await?),
            Sftp(sftp) => Destination::Files(outgate_sftp::open(sftp).await?),
            Sqlite(local) => Destination::Tables(outgate_sqlite::open(&self.0, local)?),
            Postgres(database) => Destination::Tables(outgate_postgres::open(database).await?),
            Mysql(database) => Destination::Tables(outgate_mysql::open(database).await?),
            Bigquery(bigquery) => Destination::Tables(outgate_bigquery::open(bigquery)?),
            Kafka(kafka) => Destination::Streams(outgate_kafka::open(kafka).await?),
        })
    }
}
