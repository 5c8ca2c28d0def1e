//! Finds keys under a connection's directory, and nowhere else. Refusals travel inside `io::Error`.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use outgate_connector::checked::check_key;
use outgate_connector::files::Object;
use outgate_connector::local::{LocalRoots, leads_nowhere};
use outgate_connector::{ConnectorError, ErrorKind, Result};

use crate::folder::{Folder, Missing};

pub struct Tree {
    roots: LocalRoots,
    base: PathBuf,
}

/// A file, or a link that stands where one would.
pub struct Found<'a> {
    pub folder: Folder,
    pub name: &'a str,
    pub is_file: bool,
    pub modified_nanos: i64,
    pub object: Object,
}

/// A key's folder and name.
pub fn split(key: &str) -> io::Result<(&str, &str)> {
    check_key(key).map_err(io::Error::other)?;
    Ok(key.rsplit_once('/').unwrap_or(("", key)))
}

/// The version leaves out the inode, which some mounted file systems make up anew.
pub fn object(metadata: &Metadata) -> Object {
    let version = format!("{}.{:09}-{}", metadata.mtime(), metadata.mtime_nsec(), metadata.len());
    Object { size: metadata.len(), version }
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if leads_nowhere(&error) => Ok(None),
        other => other.map(Some),
    }
}

impl Tree {
    pub fn new(roots: &LocalRoots, path: &str) -> Result<Self> {
        Ok(Self { base: roots.resolve(path)?, roots: roots.clone() })
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    fn walk(&self, folder: &str, missing: Missing) -> io::Result<Folder> {
        let path = self.base.join(folder);
        let real = self.roots.confine(&path).map_err(io::Error::other)?;
        if !real.starts_with(&self.base) {
            let message =
                format!("A symbolic link leads {} out of the connection's directory.", path.display());
            let refusal =
                ConnectorError::new(ErrorKind::OutOfBounds, message).with_remedy("Remove the link.");
            return Err(io::Error::other(refusal));
        }
        Folder::walk(&real, missing)
    }

    /// Whether a folder in `parent` may be entered. One of Outgate's own may not.
    pub fn reaches(&self, parent: &str, name: &OsStr) -> bool {
        !self
            .roots
            .confine(&self.base.join(parent).join(name))
            .is_err_and(|error| error.kind == ErrorKind::OutOfBounds)
    }

    /// Passes if the directory exists, or nothing stands in the way of making it.
    pub fn check(&self) -> io::Result<()> {
        match self.walk("", Missing::Fail) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    pub fn create(&self, folder: &str) -> io::Result<Folder> {
        self.walk(folder, Missing::Create)
    }

    pub fn open(&self, folder: &str) -> io::Result<Option<Folder>> {
        if_present(self.walk(folder, Missing::Fail))
    }

    pub fn find<'a>(&self, key: &'a str) -> io::Result<Option<Found<'a>>> {
        let (folder, name) = split(key)?;
        let Some(folder) = self.open(folder)? else { return Ok(None) };
        let metadata = if_present(folder.symlink_metadata(name))?.filter(|metadata| !metadata.is_dir());
        Ok(metadata.map(|metadata| Found {
            folder,
            name,
            is_file: metadata.is_file(),
            modified_nanos: metadata.mtime_nsec(),
            object: object(&metadata),
        }))
    }

    /// Stops at the first folder that stays, whatever the reason. The connection's own always does.
    pub fn remove_empty_folders_above(&self, key: &str) {
        let _ = key.rmatch_indices('/').try_for_each(|(end, _)| {
            let (parent, name) = split(&key[..end])?;
            self.walk(parent, Missing::Fail)?.remove_dir(name)
        });
    }
}
