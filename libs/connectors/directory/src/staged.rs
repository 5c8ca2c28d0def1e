//! A file on its way in, under a hidden name beside where it will go.

use std::io::{self, Write};

use cap_std::fs::{Metadata, OpenOptions};
use outgate_connector::files::Object;
use outgate_connector::folders::{temporary_name, temporary_prefix};
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;

use crate::folder::Folder;
use crate::stamp::Stamp;
use crate::tree::object;

/// Dropping it removes the temporary name.
pub struct Staged {
    folder: Folder,
    name: String,
    file: std::fs::File,
    stamp: Stamp,
}

impl Staged {
    pub fn new(folder: Folder, job: &Rid) -> io::Result<Self> {
        let name = temporary_name(job);
        let file = folder.open_with(&name, OpenOptions::new().write(true).create_new(true))?.into_std();
        Ok(Self { folder, name, file, stamp: Stamp::of(job) })
    }

    pub fn append(mut self, bytes: &[u8]) -> io::Result<Self> {
        self.file.write_all(bytes)?;
        Ok(self)
    }

    pub fn sync(self) -> io::Result<Self> {
        // The kernel's clock for files is coarse, so a write just after ours could keep the same version.
        // A file system that refuses to set times still has its own.
        let _ = self.file.set_modified(self.stamp.now());
        self.file.sync_all()?;
        Ok(self)
    }

    pub fn publish(self, name: &str, on_existing: OnExisting) -> io::Result<Object> {
        let written = object(&Metadata::from_file(&self.file)?);
        match on_existing {
            OnExisting::Overwrite => self.folder.rename(&self.name, &self.folder, name)?,
            OnExisting::Fail => {
                // A link, unlike a rename, fails if the name is taken.
                self.folder.hard_link(&self.name, &self.folder, name)?;
                self.folder.remove_file(&self.name)?;
            }
        }
        self.folder.sync()?;
        Ok(written)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(&self.name);
    }
}

/// Removes the temporary files that `job` left in a folder.
pub fn remove_all(folder: &Folder, job: &Rid) -> io::Result<()> {
    let prefix = temporary_prefix(job);
    for entry in folder.entries()? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            match entry.remove_file() {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}
