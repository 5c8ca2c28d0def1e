//! Files on an SFTP server whose key is pinned. Each is written under a temporary name and then renamed.

mod download;
mod errors;
mod host_keys;
mod session;
mod settings;
mod ssh;
#[cfg(test)]
mod tests;
mod tree;
mod upload;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use outgate_connector::checked::check_key;
use outgate_connector::files::{FileDestination, Object, OutgoingFile, Removal};
use outgate_connector::folders::{self, is_temporary, temporary_prefix};
use outgate_connector::sources::FileSource;
use outgate_connector::{ErrorKind, Result};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::SftpConfig;
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use sha2::{Digest, Sha256};

use crate::session::{Patience, Session};
pub use crate::settings::validate;
use crate::tree::{described, folder_of, object};

/// Small files wait mostly for round trips, which they share on the one connection.
const CONCURRENCY: usize = 16;

/// Signs in. The connection is not made again if it breaks: the next attempt opens its own.
pub async fn open(config: &SftpConfig) -> Result<Arc<dyn FileDestination>> {
    Ok(Arc::new(Sftp(Arc::new(Session::open(config, Patience::USUAL).await?))))
}

struct Sftp(Arc<Session>);

#[async_trait]
impl FileSource for Sftp {
    fn list<'a>(&'a self, prefix: &'a str, after: Option<&'a str>) -> BoxStream<'a, Result<ObjectInfo>> {
        folders::list(prefix, after, move |folder| async move { self.0.entries(&folder).await })
    }

    async fn real_folder(&self) -> Result<Option<String>> {
        Ok(Some(self.0.path("")))
    }

    async fn describe(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let found = self.0.find(key).await?.filter(|found| found.file_type().is_file() && !is_temporary(key));
        found.map(|found| Ok(described(&found)?.named(key.to_owned()))).transpose()
    }

    async fn read(&self, object: &ObjectInfo) -> Result<BoxStream<'static, Result<Bytes>>> {
        download::read(&self.0, object).await
    }
}

#[async_trait]
impl FileDestination for Sftp {
    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn check(&self) -> Result<()> {
        self.0.check_base().await
    }

    async fn stat(&self, key: &str) -> Result<Option<Object>> {
        self.0.find(key).await?.as_ref().map(object).transpose()
    }

    async fn find_copy(&self, file: &OutgoingFile, by: Option<&Rid>) -> Result<Option<Object>> {
        if let Some(job) = by
            && !self.0.find(&file.key).await?.is_some_and(|found| upload::is_signed_by(job, &found))
        {
            return Ok(None);
        }
        let Some(found) = self.describe(&file.key).await?.filter(|found| found.size_bytes == file.size)
        else {
            return Ok(None);
        };
        let (mut chunks, mut digest) = (self.read(&found).await?, Sha256::new());
        while let Some(chunk) = chunks.try_next().await? {
            digest.update(&chunk);
        }
        let is_copy = hex::encode(digest.finalize()) == file.sha256;
        Ok(is_copy.then_some(Object { size: found.size_bytes, version: found.generation }))
    }

    async fn put(
        &self,
        _: &Clearance,
        job: &Rid,
        file: &OutgoingFile,
        on_existing: OnExisting,
    ) -> Result<Object> {
        upload::put(&self.0, job, file, on_existing).await
    }

    async fn remove(&self, _: &Warrant, key: &str, version: &str) -> Result<Removal> {
        match self.stat(key).await? {
            None => Ok(Removal::AlreadyGone),
            Some(found) if found.version != version => Ok(Removal::NotOurs),
            Some(_) => {
                self.0.remove(key).await?;
                self.0.remove_empty_folders_above(key).await;
                Ok(Removal::Removed)
            }
        }
    }

    async fn clean_up(&self, job: &Rid, files: &[OutgoingFile]) -> Result<()> {
        let keys = files.iter().map(|file| file.key.as_str()).filter(|key| check_key(key).is_ok());
        let asides: HashMap<_, _> = keys.map(|key| (upload::aside(job, key), key)).collect();
        for folder in asides.values().map(|key| folder_of(key)).collect::<BTreeSet<_>>() {
            let left = match self.0.keys_starting_with(folder, &temporary_prefix(job)).await {
                // Nothing was written where nothing may be.
                Err(error) if error.kind == ErrorKind::OutOfBounds => continue,
                found => found?,
            };
            for temporary in left {
                match asides.get(&temporary) {
                    Some(key) => upload::put_back(&self.0, &temporary, key).await?,
                    None => self.0.remove(&temporary).await?,
                }
            }
        }
        Ok(())
    }
}
