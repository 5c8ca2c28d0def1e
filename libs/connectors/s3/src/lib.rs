//! Files in Amazon S3, and in stores that speak its protocol. An object's version is its entity tag.

mod changes;
mod client;
mod errors;
mod location;
mod own;
mod parts;
mod source;
#[cfg(test)]
mod tests;
mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use outgate_connector::files::{FileDestination, Object, OutgoingFile, Removal};
use outgate_connector::objects::{JOB_METADATA, ObjectChanges, SHA256_METADATA};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::S3Config;
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;
use tokio::sync::Semaphore;

use crate::client::Clients;
use crate::errors::{explain, has_status};
use crate::location::Location;
pub use crate::own::open_own;
use crate::parts::Parts;
use crate::upload::{Needs, Retries, Upload};

/// Enough to keep a store busy while the engine pauses to record progress.
const CONCURRENCY: usize = 64;
/// How many large bodies are on their way at once, over all files. It bounds memory.
const STREAMS: usize = 8;

/// Contacts nothing, and needs no secret.
pub fn validate(config: &S3Config) -> Result<()> {
    Location::new(config).map(drop)
}

/// Sends no request.
pub async fn open(config: &S3Config) -> Result<Arc<dyn FileDestination>> {
    Ok(Arc::new(Bucket::new(config, Parts::DEFAULT).await?))
}

struct Bucket {
    location: Location,
    clients: Clients,
    send_checksums: bool,
    parts: Parts,
    streams: Semaphore,
}

fn object(head: HeadObjectOutput) -> Object {
    Object { size: head.content_length.unwrap_or(0).unsigned_abs(), version: head.e_tag.unwrap_or_default() }
}

fn has_metadata(head: &HeadObjectOutput, name: &str, value: &str) -> bool {
    head.metadata().and_then(|metadata| metadata.get(name)).is_some_and(|found| found == value)
}

impl Bucket {
    async fn new(config: &S3Config, parts: Parts) -> Result<Self> {
        let location = Location::new(config)?;
        let clients = Clients::new(&location, config.authentication_mode.as_ref()).await?;
        let send_checksums = config.send_checksums.unwrap_or(true);
        Ok(Self { location, clients, send_checksums, parts, streams: Semaphore::new(STREAMS) })
    }

    fn name(&self) -> &str {
        &self.location.bucket
    }

    fn action(&self, verb: &str, object_key: &str) -> String {
        format!("{verb} s3://{}/{object_key}", self.name())
    }

    async fn head(&self, key: &str) -> Result<Option<HeadObjectOutput>> {
        let key = self.location.object_key(key)?;
        match self.clients.quick.head_object().bucket(self.name()).key(&key).send().await {
            Ok(head) => Ok(Some(head)),
            Err(error) if has_status(&error, 404) => Ok(None),
            Err(error) => {
                let is_denied = has_status(&error, 403);
                let explained = explain(&self.action("look at", &key), error);
                // The answer to a `HEAD` has no body to tell a wrong key from a missing permission.
                Err(if is_denied { self.check().await.err().unwrap_or(explained) } else { explained })
            }
        }
    }

    /// A request that is repeated after its reply was lost is refused because of its own first attempt.
    async fn unless_landed(&self, error: ConnectorError, job: &Rid, file: &OutgoingFile) -> Result<Object> {
        if !matches!(error.kind, ErrorKind::AlreadyExists | ErrorKind::Busy) {
            return Err(error);
        }
        self.find_copy(file, Some(job)).await.ok().flatten().ok_or(error)
    }

    async fn abort(&self, object_key: &str, id: &str) -> Result<()> {
        let request = self.clients.quick.abort_multipart_upload().bucket(self.name()).key(object_key);
        match request.upload_id(id).send().await {
            Err(error) if !has_status(&error, 404) => {
                Err(explain(&self.action("abort the upload of", object_key), error))
            }
            _ => Ok(()),
        }
    }

    /// A listing does not say who began an upload, so this aborts all of them for this one key.
    async fn abort_all(&self, object_key: &str) -> Result<()> {
        let request = self.clients.quick.list_multipart_uploads().bucket(self.name()).prefix(object_key);
        let listed = request.send().await;
        let listed = listed.map_err(|error| explain(&self.action("list uploads of", object_key), error))?;
        for upload in listed.uploads().iter().filter(|upload| upload.key() == Some(object_key)) {
            self.abort(object_key, upload.upload_id().unwrap_or_default()).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl FileDestination for Bucket {
    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    fn changes(&self) -> Option<&dyn ObjectChanges> {
        Some(self)
    }

    async fn check(&self) -> Result<()> {
        let prefix = self.location.prefix();
        let request = self.clients.quick.list_objects_v2().bucket(self.name()).prefix(prefix).max_keys(1);
        request.send().await.map(drop).map_err(|error| explain(&self.action("list", prefix), error))
    }

    async fn stat(&self, key: &str) -> Result<Option<Object>> {
        Ok(self.head(key).await?.map(object))
    }

    /// Goes by the metadata that `put` stores with the object, which any other write replaces.
    async fn find_copy(&self, file: &OutgoingFile, by: Option<&Rid>) -> Result<Option<Object>> {
        let is_copy = |head: &HeadObjectOutput| {
            head.content_length == Some(file.size.cast_signed())
                && has_metadata(head, SHA256_METADATA, &file.sha256)
                && by.is_none_or(|job| has_metadata(head, JOB_METADATA, job.locator()))
        };
        Ok(self.head(&file.key).await?.filter(is_copy).map(object))
    }

    async fn put(
        &self,
        _: &Clearance,
        job: &Rid,
        file: &OutgoingFile,
        on_existing: OnExisting,
    ) -> Result<Object> {
        let key = self.location.object_key(&file.key)?;
        let metadata = [(SHA256_METADATA, file.sha256.as_str()), (JOB_METADATA, job.locator())];
        let upload = Upload {
            bucket: self,
            key,
            file,
            metadata: metadata.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            content_type: None,
            needs: if on_existing == OnExisting::Fail { Needs::FreeName } else { Needs::Nothing },
            retries: Retries::Usual,
        };
        match upload.send().await {
            Ok(tag) => Ok(Object { size: file.size, version: tag.unwrap_or_default() }),
            Err(error) => Box::pin(self.unless_landed(error, job, file)).await,
        }
    }

    async fn remove(&self, _: &Warrant, key: &str, version: &str) -> Result<Removal> {
        // Some stores ignore the condition on a delete, so look first.
        match self.stat(key).await? {
            None => return Ok(Removal::AlreadyGone),
            Some(found) if found.version != version => return Ok(Removal::NotOurs),
            Some(_) => {}
        }
        let key = self.location.object_key(key)?;
        match self.clients.quick.delete_object().bucket(self.name()).key(&key).if_match(version).send().await
        {
            Ok(_) => Ok(Removal::Removed),
            Err(error) if has_status(&error, 404) => Ok(Removal::AlreadyGone),
            Err(error) if has_status(&error, 412) => Ok(Removal::NotOurs),
            Err(error) => Err(explain(&self.action("remove", &key), error)),
        }
    }

    async fn clean_up(&self, _: &Rid, files: &[OutgoingFile]) -> Result<()> {
        // Key by key, because MinIO lists uploads in no other way.
        for file in files.iter().filter(|file| self.parts.splits(file.size)) {
            if let Ok(key) = self.location.object_key(&file.key) {
                self.abort_all(&key).await?;
            }
        }
        Ok(())
    }
}
