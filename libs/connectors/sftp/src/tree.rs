//! Finds keys under the connection's folder. No link below it is followed, wherever it leads.

use std::sync::Arc;

use outgate_connector::checked::check_key;
use outgate_connector::files::Object;
use outgate_connector::folders::{Entries, File};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::DateTime;
use russh_sftp::protocol::{self, FileAttributes, FileType, StatusCode};

use crate::errors::{Answer, has_status};
use crate::session::{Handle, Session};

/// Empty for a key in the connection's own folder.
pub fn folder_of(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// SFTP tells nothing else of a file's contents than its size, and the second in which it was written.
pub fn object(attributes: &FileAttributes) -> Result<Object> {
    let (size, modified) = attributes.size.zip(attributes.mtime).ok_or_else(|| {
        ConnectorError::new(ErrorKind::Refused, "The SFTP server does not tell a file's size and time.")
            .with_remedy("Ask its owner to show both.")
    })?;
    Ok(Object { size, version: format!("{modified}-{size}") })
}

pub fn described(attributes: &FileAttributes) -> Result<File> {
    let modified = attributes.mtime.and_then(|seconds| DateTime::from_timestamp(seconds.into(), 0));
    Ok(File { object: object(attributes)?, modified })
}

pub fn shared_name(path: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::Refused, format!("{path} is in the way on the SFTP server."))
        .with_remedy("A file and a folder cannot share a name. Remove or rename one of them.")
}

/// The folder and those above it, from the top.
fn way_to(folder: &str) -> impl Iterator<Item = &str> {
    let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
    ends.filter(|end| *end > 0).map(|end| &folder[..end])
}

impl Session {
    /// What has this name itself, a link included. The folders above it must have been checked.
    pub async fn look(&self, key: &str) -> Result<Option<FileAttributes>> {
        let path = self.path(key);
        Ok(self.sftp.lstat(&path).await.if_present("look at", &path)?.map(|found| found.attrs))
    }

    /// Whether it is a folder, if it is anything. A link is refused.
    async fn is_folder(&self, key: &str) -> Result<Option<bool>> {
        match self.look(key).await?.map(|found| found.file_type()) {
            Some(FileType::Symlink) => {
                let message = format!("{} is a symbolic link, which is not followed.", self.path(key));
                Err(ConnectorError::new(ErrorKind::OutOfBounds, message)
                    .with_remedy("Remove the link, or make a connection to where it leads."))
            }
            other => Ok(other.map(|kind| kind.is_dir())),
        }
    }

    async fn has_folder(&self, folder: &str) -> Result<bool> {
        for step in way_to(folder) {
            if self.is_folder(step).await? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn create_folder(&self, folder: &str) -> Result<()> {
        for step in way_to(folder) {
            let (path, mut found) = (self.path(step), self.is_folder(step).await?);
            if found.is_none() {
                let made = self.sftp.mkdir(&path, FileAttributes::empty()).await.or_explain("create", &path);
                // Another put may have just made it.
                found = match made {
                    Ok(_) => Some(true),
                    Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
                    Err(error) => Some(self.is_folder(step).await?.ok_or(error)?),
                };
            }
            if found != Some(true) {
                return Err(shared_name(&path));
            }
        }
        Ok(())
    }

    /// A file, or a link that stands where one would.
    pub async fn find(&self, key: &str) -> Result<Option<FileAttributes>> {
        check_key(key)?;
        if !self.has_folder(folder_of(key)).await? {
            return Ok(None);
        }
        Ok(self.look(key).await?.filter(|found| !found.file_type().is_dir()))
    }

    /// Returns whether there is such a folder.
    async fn each_in(
        self: &Arc<Self>,
        folder: &str,
        mut visit: impl FnMut(protocol::File) -> Result<()>,
    ) -> Result<bool> {
        let path = self.path(folder);
        if !self.has_folder(folder).await? {
            return Ok(false);
        }
        let Some(opened) = self.sftp.opendir(&path).await.if_present("list", &path)? else {
            return Ok(false);
        };
        let handle = Handle::new(self, path, opened)?;
        loop {
            match self.sftp.readdir(&handle.id).await {
                Err(error) if has_status(&error, StatusCode::Eof) => {
                    return handle.close().await.map(|()| true);
                }
                page => page.or_explain("list", &handle.path)?.files.into_iter().try_for_each(&mut visit)?,
            }
        }
    }

    pub async fn entries(self: &Arc<Self>, folder: &str) -> Result<Option<Entries>> {
        let mut entries = Entries::of(folder);
        let add = |entry: protocol::File| match entry.attrs.file_type() {
            FileType::File => entries.add(&entry.filename, Some(described(&entry.attrs)?)),
            FileType::Dir => entries.add(&entry.filename, None),
            FileType::Symlink | FileType::Other => Ok(()),
        };
        Ok(self.each_in(folder, add).await?.then_some(entries))
    }

    pub async fn remove(&self, key: &str) -> Result<()> {
        let path = self.path(key);
        self.sftp.remove(&path).await.if_present("remove", &path).map(drop)
    }

    pub async fn keys_starting_with(self: &Arc<Self>, folder: &str, start: &str) -> Result<Vec<String>> {
        let mut keys = vec![];
        let note = |entry: protocol::File| {
            if entry.filename.starts_with(start) && !entry.filename.contains('/') {
                keys.push(join(folder, &entry.filename));
            }
            Ok(())
        };
        self.each_in(folder, note).await?;
        Ok(keys)
    }

    /// Stops at the first folder that stays, whatever the reason. The connection's own always does.
    pub async fn remove_empty_folders_above(self: &Arc<Self>, key: &str) {
        let mut folder = folder_of(key);
        // Some servers remove a folder with all that is in it, so it is first seen to be empty.
        while !folder.is_empty()
            && self.is_empty(folder).await
            && self.sftp.rmdir(self.path(folder)).await.is_ok()
        {
            folder = folder_of(folder);
        }
    }

    async fn is_empty(self: &Arc<Self>, folder: &str) -> bool {
        let refuse_any = |entry: protocol::File| match entry.filename.as_str() {
            "." | ".." => Ok(()),
            name => Err(shared_name(name)),
        };
        self.each_in(folder, refuse_any).await.unwrap_or(false)
    }
}
