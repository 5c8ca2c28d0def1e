//! Lists and reads regular files. Links, pipes and devices are left out.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::{Metadata, MetadataExt};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use outgate_connector::Result;
use outgate_connector::folders::{self, Entries, changed, check_unchanged, is_temporary};
use outgate_connector::sources::{FileSource, OpenFile};
use outgate_model::DateTime;
use outgate_model::object::ObjectInfo;

use crate::Directory;
use crate::folder::Folder;
use crate::tree::{Tree, if_present, object, split};

const CHUNK: u64 = 1 << 20;

fn described(metadata: &Metadata) -> folders::File {
    let modified = DateTime::from_timestamp(metadata.mtime(), metadata.mtime_nsec() as u32);
    folders::File { object: object(metadata), modified }
}

fn entries(tree: &Tree, key: &str) -> io::Result<Option<Entries>> {
    let Some(folder) = tree.open(key)? else { return Ok(None) };
    let mut entries = Entries::of(key);
    for entry in folder.entries()? {
        let entry = entry?;
        let name = entry.file_name();
        let file = match if_present(entry.metadata())? {
            Some(metadata) if metadata.is_file() => Some(described(&metadata)),
            Some(metadata) if metadata.is_dir() && tree.reaches(key, &name) => None,
            _ => continue,
        };
        entries.add(&name.to_string_lossy(), file).map_err(io::Error::other)?;
    }
    Ok(Some(entries))
}

fn regular_file(tree: &Tree, key: &str) -> io::Result<Option<(Folder, Metadata)>> {
    let (folder, name) = split(key)?;
    let Some(folder) = tree.open(folder)? else { return Ok(None) };
    let metadata = if_present(folder.symlink_metadata(name))?;
    Ok(metadata.filter(|found| found.is_file() && !is_temporary(name)).map(|found| (folder, found)))
}

struct Reading {
    listed: ObjectInfo,
    file: Arc<File>,
    left: u64,
}

impl Reading {
    fn start(tree: &Tree, listed: ObjectInfo) -> io::Result<Self> {
        let found = regular_file(tree, &listed.name)?;
        let now = found.as_ref().map(|(_, metadata)| object(metadata));
        check_unchanged(&listed, now.as_ref()).map_err(io::Error::other)?;
        if let Some((folder, seen)) = found
            && let Some(file) = if_present(folder.open(split(&listed.name)?.1))?
            // A link may have taken the file's place since it was looked at.
            && file.metadata()?.ino() == seen.ino()
        {
            return Ok(Self { left: listed.size_bytes, listed, file: file.into_std().into() });
        }
        Err(io::Error::other(changed(&listed)))
    }

    fn is_unchanged(&self) -> io::Result<bool> {
        Ok(object(&Metadata::from_file(&self.file)?).version == self.listed.generation)
    }

    /// A chunk is handed on only if the file was still unchanged after it was read.
    fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        let wanted = self.left.min(CHUNK);
        let mut chunk = Vec::with_capacity(wanted as usize);
        let read = (&*self.file).take(wanted).read_to_end(&mut chunk)? as u64;
        if read < wanted || !self.is_unchanged()? {
            return Err(io::Error::other(changed(&self.listed)));
        }
        self.left -= read;
        Ok((read > 0).then(|| (chunk.into(), self)))
    }
}

impl OpenFile for Reading {
    fn file(&self) -> Arc<File> {
        self.file.clone()
    }

    fn check_unchanged(&self) -> Result<()> {
        if self.is_unchanged().unwrap_or(false) { Ok(()) } else { Err(changed(&self.listed)) }
    }
}

#[async_trait]
impl FileSource for Directory {
    fn list<'a>(&'a self, prefix: &'a str, after: Option<&'a str>) -> BoxStream<'a, Result<ObjectInfo>> {
        folders::list(prefix, after, move |folder| async move { self.blocking(&folder, entries).await })
    }

    async fn real_folder(&self) -> Result<Option<String>> {
        Ok(Some(self.0.base().to_string_lossy().into_owned()))
    }

    async fn describe(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let found = self.blocking(key, regular_file).await?;
        Ok(found.map(|(_, metadata)| described(&metadata).named(key.to_owned())))
    }

    async fn read(&self, object: &ObjectInfo) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (listed, tree) = (object.clone(), self.0.clone());
        let reading = self.blocking(&object.name, |tree, _| Reading::start(tree, listed)).await?;
        let chunks = stream::try_unfold(reading, move |reading| {
            let (directory, key) = (Directory(tree.clone()), reading.listed.name.clone());
            async move { directory.blocking(&key, |_, _| reading.next()).await }
        });
        Ok(chunks.boxed())
    }

    async fn open_in_place(&self, object: &ObjectInfo) -> Result<Option<Box<dyn OpenFile>>> {
        let listed = object.clone();
        Ok(Some(Box::new(self.blocking(&object.name, |tree, _| Reading::start(tree, listed)).await?)))
    }
}
