//! The way through GCS, for large results.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use google_cloud_bigquery_v2::model::{JobConfiguration, JobConfigurationExtract};
use outgate_connector::files::FileDestination;
use outgate_connector::results::Part;
use outgate_connector::{ConnectorError, ErrorKind, Result, network};
use outgate_model::connection::GcsConfig;
use outgate_model::import::BigqueryImport;
use outgate_model::object::ObjectInfo;
use outgate_model::path::folder_prefix;
use serde_json::Value;

use crate::client::Client;
use crate::jobs::JobId;
use crate::names::{TableName, invalid};

const GOOGLE_STORAGE: &str = "https://storage.googleapis.com";
const DELETES_AT_ONCE: usize = 16;

/// The folder of a bucket in which an import's files lie for a while.
pub struct Stopover {
    config: GcsConfig,
    files: Arc<dyn FileDestination>,
}

/// A dataset in the US can be extracted to anywhere. What a dual region spans is left for BigQuery to judge.
fn is_within_reach(dataset: &str, bucket: &str, bucket_kind: &str) -> bool {
    let (dataset, bucket) = (dataset.to_uppercase(), bucket.to_uppercase());
    dataset == "US"
        || dataset == bucket
        || bucket_kind == "dual-region"
        || (dataset == "EU" && bucket.starts_with("EUROPE-"))
}

impl Stopover {
    pub async fn open(client: &Client, import: &BigqueryImport) -> Result<Option<Self>> {
        let Some(bucket) = import.gcs_bucket.clone() else { return Ok(None) };
        let own = &client.config;
        let prefix =
            folder_prefix(import.gcs_path_prefix.as_deref().unwrap_or_default().trim_start_matches('/'));
        let prefix = prefix.ok().filter(|prefix| !prefix.contains('*'));
        let config = GcsConfig {
            bucket,
            prefix: Some(prefix.ok_or_else(|| {
                invalid("The gcsPathPrefix is not a folder's path.", "Give one such as imports/tmp.")
            })?),
            endpoint: own.storage_endpoint.clone().or_else(|| own.endpoint.clone()),
            service_account_key: own.service_account_key.clone(),
            cloud_identity: own.cloud_identity,
        };
        Ok(Some(Self { files: outgate_gcs::open(&config).await?, config }))
    }

    /// An account that may use a bucket's objects need not be allowed to look at the bucket.
    pub async fn check(&self, client: &Client, location: &str) -> Result<()> {
        self.files.check().await?;
        let (bucket, base) = (&self.config.bucket, self.config.endpoint.as_deref().unwrap_or(GOOGLE_STORAGE));
        let (api, url) = (
            client.storage_api(&network::endpoint("endpoint", base)?)?,
            format!("{}/storage/v1/b/{bucket}", base.trim_end_matches('/')),
        );
        let found: Value = match api.get(&format!("look at the bucket {bucket}"), &url, &[]).await {
            Err(fault) if fault.status == Some(403) => return Ok(()),
            found => found.map_err(|fault| fault.error)?,
        };
        match found["location"].as_str() {
            Some(there)
                if !is_within_reach(location, there, found["locationType"].as_str().unwrap_or_default()) =>
            {
                Err(invalid(
                    format!("The bucket {bucket} is in {there}, and the dataset in {location}."),
                    "Outside the US they must be in the same location. Choose another gcsBucket, or leave it out.",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Into a folder that is named as the job is.
    pub async fn extract(&self, client: &Client, table: &TableName, id: &JobId) -> Result<Vec<Part>> {
        let (action, folder) = (format!("extract {table} to GCS"), format!("{}/", id.id));
        let uri = format!(
            "gs://{}/{}{folder}*.json.gz",
            self.config.bucket,
            self.config.prefix.as_deref().unwrap_or_default()
        );
        let extract = JobConfigurationExtract::new()
            .set_source_table(table.reference())
            .set_destination_uris([uri])
            .set_destination_format("NEWLINE_DELIMITED_JSON")
            .set_compression("GZIP");
        let (_, job) = client.run_job(&action, id, JobConfiguration::new().set_extract(extract)).await?;
        let objects: Vec<ObjectInfo> = self.files.list(&folder, None).try_collect().await?;
        let made = job
            .statistics
            .and_then(|it| it.extract)
            .map(|it| it.destination_uri_file_counts.iter().sum::<i64>());
        if let Some(made) = made.filter(|made| *made != objects.len() as i64) {
            let message = format!("BigQuery extracted {made} files, and the bucket has {}.", objects.len());
            return Err(ConnectorError::new(ErrorKind::Corrupted, message)
                .with_remedy("Check that nothing else changes that folder."));
        }
        let part = |object: ObjectInfo| {
            let files = self.files.clone();
            stream::once(async move { files.read(&object).await }).try_flatten().boxed()
        };
        Ok(objects.into_iter().map(part).collect())
    }

    pub async fn remove_starting_with(&self, start: &str) -> Result<()> {
        let Some(changes) = self.files.changes() else { return Ok(()) };
        let remove = async |object: ObjectInfo| match changes.delete(&object).await {
            Err(error) if self.files.describe(&object.name).await?.is_some() => {
                Err(ConnectorError::from(error))
            }
            _ => Ok(()),
        };
        let objects: Vec<_> = self.files.list(start, None).try_collect().await?;
        let removals: Vec<_> = objects.into_iter().map(remove).collect();
        stream::iter(removals).buffer_unordered(DELETES_AT_ONCE).try_collect().await
    }
}
