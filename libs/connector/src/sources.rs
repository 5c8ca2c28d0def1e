//! Reading what a file connection holds. A key is relative to the connection's directory or prefix, and
//! nothing outside that can be named.

use std::fs::File;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use md5::{Digest, Md5};
use outgate_model::object::ObjectInfo;

use crate::checked::check_key;
use crate::{ConnectorError, ErrorKind, Result};

#[async_trait]
pub trait FileSource: Send + Sync {
    /// Every object whose key starts with `prefix` and sorts after `after`, in the byte order of the keys.
    /// It is fetched as it is polled. Outgate's own temporary files are left out.
    fn list<'a>(&'a self, prefix: &'a str, after: Option<&'a str>) -> BoxStream<'a, Result<ObjectInfo>>;

    /// In a file system: the absolute path of the connection's folder, with links followed, as far as it is known.
    async fn real_folder(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// All that the store says of one object, which may be more than a listing does.
    async fn describe(&self, key: &str) -> Result<Option<ObjectInfo>>;

    /// The stored bytes of exactly this version, still compressed if it has a content encoding. The stream ends
    /// well only if they have the object's size and its checksum, where the store keeps one. It fails with
    /// `Conflict` if that version is gone, or changes meanwhile.
    async fn read(&self, object: &ObjectInfo) -> Result<BoxStream<'static, Result<Bytes>>>;

    /// Exactly this version, if it is a file on this machine.
    async fn open_in_place(&self, _object: &ObjectInfo) -> Result<Option<Box<dyn OpenFile>>> {
        Ok(None)
    }
}

/// An object that can be read many times with no copy.
pub trait OpenFile: Send + Sync {
    fn file(&self) -> Arc<File>;

    /// What was read counts only if this succeeds afterwards. It fails with `Conflict` if the file was written to.
    fn check_unchanged(&self) -> Result<()>;
}

/// The last part of a prefix is the start of a name. What comes before it must be a folder's key.
pub fn check_prefix(prefix: &str) -> Result<()> {
    prefix.rsplit_once('/').map_or(Ok(()), |(folder, _)| check_key(folder))
}

struct Download {
    object: ObjectInfo,
    chunks: BoxStream<'static, Result<Bytes>>,
    crc32c: crc_fast::Digest,
    md5: Option<Md5>,
}

impl Download {
    async fn take(&mut self) -> Result<Option<Bytes>> {
        let chunk = self.chunks.try_next().await?;
        self.crc32c.update(chunk.as_deref().unwrap_or_default());
        self.md5.iter_mut().for_each(|md5| md5.update(chunk.as_deref().unwrap_or_default()));
        Ok(chunk)
    }

    async fn next(mut self) -> Result<Option<(Bytes, Option<Self>)>> {
        let chunk = self.take().await?;
        if let Some(chunk) = chunk.clone().filter(|_| self.crc32c.get_amount() < self.object.size_bytes) {
            return Ok(Some((chunk, Some(self))));
        }
        while chunk.is_some() && self.take().await?.is_some_and(|more| more.is_empty()) {}
        let ObjectInfo { name, size_bytes, crc32c, md5, .. } = self.object;
        let is_right = self.crc32c.get_amount() == size_bytes
            && crc32c.is_none_or(|expected| u64::from(expected) == self.crc32c.finalize())
            && self.md5.is_none_or(|found| Some(hex::encode(found.finalize())) == md5);
        if !is_right {
            let message = format!("What arrived of {name} does not have its size and checksum.");
            return Err(ConnectorError::new(ErrorKind::Corrupted, message));
        }
        Ok(chunk.map(|last| (last, None)))
    }
}

/// The chunks, of which the last comes only if all have the object's size and its CRC32C or, failing that, MD5.
pub fn verified(
    object: ObjectInfo,
    chunks: BoxStream<'static, Result<Bytes>>,
) -> BoxStream<'static, Result<Bytes>> {
    let md5 = (object.crc32c.is_none() && object.md5.is_some()).then(Md5::new);
    let start = Download { object, chunks, crc32c: crc_fast::Digest::new(Crc32Iscsi), md5 };
    let next = |download: Option<Download>| async move {
        match download {
            Some(download) => download.next().await,
            None => Ok(None),
        }
    };
    stream::try_unfold(Some(start), next).boxed()
}
