//! Exports files to a directory. Each is written under a temporary name, checked, synced and then renamed.

mod folder;
mod source;
mod staged;
mod stamp;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use outgate_connector::files::{FileDestination, Object, OutgoingFile, Removal};
use outgate_connector::local::LocalRoots;
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::LocalConfig;
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;

use crate::staged::Staged;
use crate::stamp::Stamp;
use crate::tree::{Tree, split};

/// Small files wait mostly for their syncs, which a file system commits together.
const CONCURRENCY: usize = 16;

/// Creates nothing: the directory is made by the first file that goes into it.
pub fn open(roots: &LocalRoots, config: &LocalConfig) -> Result<Arc<dyn FileDestination>> {
    Ok(Arc::new(Directory(Arc::new(Tree::new(roots, &config.path)?))))
}

struct Directory(Arc<Tree>);

impl Directory {
    /// Runs `work` where it may block. `key` is what an error is about.
    async fn blocking<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Tree, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (tree, owned_key) = (self.0.clone(), key.to_owned());
        let finished = tokio::task::spawn_blocking(move || work(&tree, &owned_key)).await;
        finished.map_err(io::Error::from).flatten().map_err(|error| self.explain(key, error))
    }

    fn explain(&self, key: &str, error: io::Error) -> ConnectorError {
        use io::ErrorKind as Io;
        let error = match error.downcast::<ConnectorError>() {
            Ok(explained) => return explained,
            Err(error) => error,
        };
        let message = format!("{} cannot be used: {error}.", self.0.base().join(key).display());
        let of_kind = |kind| ConnectorError::new(kind, &message);
        match error.kind() {
            Io::AlreadyExists => of_kind(ErrorKind::AlreadyExists),
            Io::PermissionDenied | Io::ReadOnlyFilesystem => of_kind(ErrorKind::PermissionDenied)
                .with_remedy("Let the account that runs the server read and write there."),
            // Something was removed while it was in use.
            Io::NotFound | Io::ResourceBusy => of_kind(ErrorKind::Busy),
            Io::StaleNetworkFileHandle | Io::TimedOut => of_kind(ErrorKind::Unreachable),
            Io::StorageFull | Io::QuotaExceeded => {
                of_kind(ErrorKind::Refused).with_remedy("Free some space.")
            }
            Io::NotADirectory | Io::IsADirectory => of_kind(ErrorKind::Refused)
                .with_remedy("A file and a folder cannot share a name. Remove or rename one of them."),
            _ => of_kind(ErrorKind::Refused),
        }
    }
}

#[async_trait]
impl FileDestination for Directory {
    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn check(&self) -> Result<()> {
        self.blocking("", |tree, _| tree.check()).await
    }

    async fn stat(&self, key: &str) -> Result<Option<Object>> {
        self.blocking(key, |tree, key| Ok(tree.find(key)?.map(|found| found.object))).await
    }

    async fn find_copy(&self, file: &OutgoingFile, by: Option<&Rid>) -> Result<Option<Object>> {
        let (size, sha256, stamp) = (file.size, file.sha256.clone(), by.map(Stamp::of));
        self.blocking(&file.key, move |tree, key| match tree.find(key)? {
            Some(found) if stamp.is_some_and(|stamp| !stamp.is_on(found.modified_nanos)) => Ok(None),
            Some(found) if found.is_file && found.object.size == size => {
                Ok((found.folder.sha256(found.name)? == sha256).then_some(found.object))
            }
            _ => Ok(None),
        })
        .await
    }

    async fn put(
        &self,
        _: &Clearance,
        job: &Rid,
        file: &OutgoingFile,
        on_existing: OnExisting,
    ) -> Result<Object> {
        let (key, job) = (&file.key, job.clone());
        let mut staged =
            self.blocking(key, move |tree, key| Staged::new(tree.create(split(key)?.0)?, &job)).await?;
        // Every step is awaited alone, so that a put that is dropped stops at the next one.
        let mut chunks = file.whole().read();
        while let Some(chunk) = chunks.try_next().await? {
            staged = self.blocking(key, move |_, _| staged.append(&chunk)).await?;
        }
        let staged = self.blocking(key, move |_, _| staged.sync()).await?;
        self.blocking(key, move |_, key| staged.publish(split(key)?.1, on_existing)).await
    }

    async fn remove(&self, _: &Warrant, key: &str, version: &str) -> Result<Removal> {
        let version = version.to_owned();
        self.blocking(key, move |tree, key| match tree.find(key)? {
            None => Ok(Removal::AlreadyGone),
            Some(found) if found.object.version != version => Ok(Removal::NotOurs),
            Some(found) => {
                found.folder.remove_file(found.name)?;
                found.folder.sync()?;
                tree.remove_empty_folders_above(key);
                Ok(Removal::Removed)
            }
        })
        .await
    }

    async fn clean_up(&self, job: &Rid, files: &[OutgoingFile]) -> Result<()> {
        let folders: BTreeSet<_> = files.iter().filter_map(|file| Some(split(&file.key).ok()?.0)).collect();
        for folder in folders {
            let job = job.clone();
            let swept = self.blocking(folder, move |tree, folder| match tree.open(folder)? {
                Some(folder) => staged::remove_all(&folder, &job),
                None => Ok(()),
            });
            // Nothing was written where nothing may be.
            swept
                .await
                .or_else(|error| if error.kind == ErrorKind::OutOfBounds { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}
