//! Where an install keeps its store, its files and its keys.

use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use outgate_connector::own::OwnBucket;
use outgate_lake::Lake;
use outgate_model::dataset::Blob;
use outgate_store::Store;

use crate::OpenError;
use crate::open::at;

pub const TOKEN_FILE: &str = "admin.token";
pub const STORE_FILE: &str = "outgate.db";
pub(crate) const SECRETS_KEY: &str = "secrets.key";
pub(crate) const AUDIT_KEY: &str = "audit.key";

#[derive(Clone)]
pub struct Home {
    pub data_dir: PathBuf,
    /// By default, `keys/` in the data directory.
    pub keys_dir: Option<PathBuf>,
    /// Of PostgreSQL. Without one, the store is SQLite in the data directory.
    pub database_url: Option<String>,
    /// With its URL. Without one, dataset files are in the data directory.
    pub bucket: Option<(String, Arc<dyn OwnBucket>)>,
}

pub(crate) fn make_private_folder(path: &Path) -> Result<(), OpenError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))
}

impl Home {
    pub fn keys_dir(&self) -> PathBuf {
        self.keys_dir.clone().unwrap_or_else(|| self.data_dir.join("keys"))
    }

    pub(crate) fn storage(&self) -> &str {
        self.bucket.as_ref().map_or("the data directory", |(url, _)| url)
    }

    /// For an empty store. Two must not share a place for files: the clean-up of each would remove the other's. A
    /// copy that was cut off may have left some of `own`.
    pub(crate) fn require_only(&self, lake: &Lake, own: &[Blob]) -> Result<(), OpenError> {
        let own: HashSet<_> = own.iter().map(|blob| &blob.key).collect();
        if lake.list()?.iter().all(|file| own.contains(&file.key)) {
            return Ok(());
        }
        Err(OpenError::Refused(format!(
            "The store is empty, but {} has the files of another. Correct --database-url, or give this one a place of \
             its own with --storage-url or --data-dir.",
            self.storage()
        )))
    }

    fn lock_file(&self) -> Result<File, OpenError> {
        [&self.data_dir, &self.keys_dir()].into_iter().try_for_each(|folder| make_private_folder(folder))?;
        let path = self.data_dir.join("store.lock");
        File::options().append(true).create(true).open(&path).map_err(at(&path))
    }

    /// Every process holds this while it runs.
    pub(crate) fn share(&self) -> Result<File, OpenError> {
        let (file, cause) =
            (self.lock_file()?, "The store is being moved or restored. Wait for that to end.");
        file.try_lock_shared().map(|()| file).map_err(|_| OpenError::Refused(cause.into()))
    }

    pub(crate) fn hold_alone(&self) -> Result<File, OpenError> {
        let (file, cause) =
            (self.lock_file()?, "A server or worker is running on the data directory. Stop it first.");
        file.try_lock().map(|()| file).map_err(|_| OpenError::Refused(cause.into()))
    }

    pub(crate) fn open_store(&self) -> Result<Store, OpenError> {
        Ok(match &self.database_url {
            Some(url) => Store::open_postgres(url)?,
            None => Store::open_sqlite(&self.data_dir.join(STORE_FILE))?,
        })
    }

    pub(crate) fn open_lake(&self) -> Result<Lake, OpenError> {
        Ok(match &self.bucket {
            Some((_, bucket)) => Lake::open_bucket(&self.data_dir.join("scratch"), bucket.clone())?,
            None => Lake::open_local(&self.data_dir.join("lake"))?,
        })
    }
}
