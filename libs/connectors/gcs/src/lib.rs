//! Objects in Google Cloud Storage, by its JSON API. An object's version is its generation.
//!
//! Google's storage crate is not used: it lists, deletes, composes and rewrites by gRPC alone, and keeps the URI
//! of a resumable upload to itself.

mod changes;
mod location;
mod own;
mod resource;
mod source;
#[cfg(test)]
mod tests;
mod upload;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use outgate_connector::files::{FileDestination, Object, OutgoingFile, Removal};
use outgate_connector::objects::{
    JOB_METADATA, ObjectChanges, RESUMABLE_ABOVE, SHA256_METADATA, UploadSession, UploadState,
};
use outgate_connector::sources::FileSource;
use outgate_connector::{ConnectorError, ErrorKind, Recovery, Result};
use outgate_gate::{Clearance, Warrant};
use outgate_google::{Api, Backoff, Refusal, SignIn};
use outgate_model::connection::GcsConfig;
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use parking_lot::Mutex;
use reqwest::Method;

use crate::location::Location;
pub use crate::own::open_own;
use crate::upload::Upload;

/// Small files wait mostly for round trips. Bodies are streamed, so large ones take little memory.
const CONCURRENCY: usize = 32;

/// Contacts nothing, and needs no secret.
pub fn validate(config: &GcsConfig) -> Result<()> {
    Location::new(config)?;
    sign_in(config).validate(config.endpoint.is_some())
}

fn sign_in(config: &GcsConfig) -> SignIn {
    SignIn { key: config.service_account_key.clone(), uses_machine_identity: config.uses_machine_identity() }
}

fn explain(refusal: &Refusal) -> ConnectorError {
    match refusal.kind() {
        _ if matches!(refusal.status, 400 | 412) && refusal.said.to_lowercase().contains("crc32c") => refusal.quoted(ErrorKind::Corrupted),
        // Another request was changing the same object.
        _ if (refusal.status, refusal.reason) == (409, "conflict") => refusal.quoted(ErrorKind::Busy),
        ErrorKind::AlreadyExists if refusal.status == 409 => refusal.quoted(ErrorKind::Refused),
        kind @ ErrorKind::PermissionDenied => refusal.quoted(kind).with_remedy(
            "Grant the account roles/storage.objectViewer on the bucket to read, or roles/storage.objectUser to write.",
        ),
        kind => refusal.quoted(kind),
    }
}

/// Sends no request.
pub async fn open(config: &GcsConfig) -> Result<Arc<dyn FileDestination>> {
    Ok(Arc::new(Bucket::new(config)?))
}

struct Bucket {
    location: Location,
    api: Api,
    /// The resumable uploads that `put` has open, by job and key. Google cannot list them, and discards those of a
    /// killed process after a week.
    sessions: Mutex<HashMap<(Rid, String), UploadSession>>,
}

fn object(found: ObjectInfo) -> Object {
    Object { size: found.size_bytes, version: found.generation }
}

impl Bucket {
    fn new(config: &GcsConfig) -> Result<Self> {
        validate(config)?;
        let location = Location::new(config)?;
        Ok(Self {
            api: Api::new(&location.endpoint, sign_in(config), explain)?,
            location,
            sessions: Mutex::default(),
        })
    }

    async fn send_file(&self, job: &Rid, file: &OutgoingFile, on_existing: OnExisting) -> Result<Object> {
        let metadata = [(SHA256_METADATA, file.sha256.as_str()), (JOB_METADATA, job.locator())];
        let upload = Upload {
            bucket: self,
            name: self.location.object_name(&file.key)?,
            file,
            metadata: metadata.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            content_type: None,
            if_generation: (on_existing == OnExisting::Fail).then_some(upload::NO_OBJECT),
        };
        if file.size > RESUMABLE_ABOVE {
            Box::pin(self.put_in_pieces(job, &upload)).await
        } else {
            self.put_whole(job, &upload).await
        }
    }

    async fn put_whole(&self, job: &Rid, upload: &Upload<'_>) -> Result<Object> {
        let mut backoff = Backoff::default();
        loop {
            let error = match upload.send_whole().await {
                Ok(written) => return Ok(object(written)),
                Err(fault) => fault.error,
            };
            // Its reply may have been lost, now or at an earlier try.
            if (error.recovery() == Recovery::Retry || backoff.has_waited())
                && let Ok(Some(landed)) = self.find_copy(upload.file, Some(job)).await
            {
                return Ok(landed);
            }
            backoff.wait_or(error).await?;
        }
    }

    async fn put_in_pieces(&self, job: &Rid, upload: &Upload<'_>) -> Result<Object> {
        let (session, id) =
            (upload.begin().await.map_err(|fault| fault.error)?, (job.clone(), upload.file.key.clone()));
        self.sessions.lock().insert(id.clone(), session.clone());
        let outcome = self.send_pieces(job, upload, &session).await;
        if outcome.is_ok() || self.cancel(&session).await.is_ok() {
            self.sessions.lock().remove(&id);
        }
        outcome
    }

    async fn send_pieces(&self, job: &Rid, upload: &Upload<'_>, session: &UploadSession) -> Result<Object> {
        let (mut held, mut furthest, mut backoff) = (Some(0), 0, Backoff::default());
        loop {
            let state = match held.take() {
                Some(bytes) => upload.send_piece(session, bytes).await,
                None => upload.state(session).await,
            };
            match state {
                Ok(UploadState::Done(written)) => return Ok(object(written)),
                Ok(UploadState::Partly { bytes_done }) => {
                    if bytes_done > furthest {
                        (furthest, backoff) = (bytes_done, Backoff::default());
                    }
                    held = Some(bytes_done);
                }
                Ok(UploadState::Gone) => {
                    let message =
                        format!("Google has forgotten the unfinished upload of {}.", upload.file.key);
                    let landed = self.find_copy(upload.file, Some(job)).await?;
                    return landed.ok_or_else(|| ConnectorError::new(ErrorKind::Busy, message));
                }
                Err(fault) => backoff.wait_or(fault.error).await?,
            }
        }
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
        self.page("", None, None, 1).await.map(drop)
    }

    async fn stat(&self, key: &str) -> Result<Option<Object>> {
        Ok(self.describe(key).await?.map(object))
    }

    /// Goes by the metadata that `put` stores with the object, and by Google's own checksum.
    async fn find_copy(&self, file: &OutgoingFile, by: Option<&Rid>) -> Result<Option<Object>> {
        let is_copy = |found: &ObjectInfo| {
            let has = |name: &str, value: &str| found.metadata.get(name).is_some_and(|found| found == value);
            (found.size_bytes, found.crc32c) == (file.size, Some(file.crc32c))
                && has(SHA256_METADATA, &file.sha256)
                && by.is_none_or(|job| has(JOB_METADATA, job.locator()))
        };
        Ok(self.describe(&file.key).await?.filter(is_copy).map(object))
    }

    async fn put(
        &self,
        _: &Clearance,
        job: &Rid,
        file: &OutgoingFile,
        on_existing: OnExisting,
    ) -> Result<Object> {
        self.send_file(job, file, on_existing).await
    }

    async fn remove(&self, _: &Warrant, key: &str, version: &str) -> Result<Removal> {
        let name = self.location.object_name(key)?;
        if version.parse::<u64>().is_err() {
            return Ok(self.describe(key).await?.map_or(Removal::AlreadyGone, |_| Removal::NotOurs));
        }
        let request = || {
            let url = self.location.object_url(&self.location.bucket, &name);
            self.api.request(Method::DELETE, url).query(&[("ifGenerationMatch", version)])
        };
        match self.api.send_patiently(&self.location.action("remove", &name), request).await {
            Ok(_) => Ok(Removal::Removed),
            Err(fault) if fault.status == Some(404) => Ok(Removal::AlreadyGone),
            Err(fault) if fault.status == Some(412) => {
                Ok(self.describe(key).await?.map_or(Removal::AlreadyGone, |_| Removal::NotOurs))
            }
            Err(fault) => Err(fault.error),
        }
    }

    async fn clean_up(&self, job: &Rid, files: &[OutgoingFile]) -> Result<()> {
        for file in files {
            let session = self.sessions.lock().remove(&(job.clone(), file.key.clone()));
            if let Some(session) = session {
                self.cancel(&session).await?;
            }
        }
        Ok(())
    }
}
