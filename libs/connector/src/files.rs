//! Destinations that hold files. A key is a valid path, relative to the connection's directory or prefix.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use outgate_gate::{Clearance, Warrant};
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;

use crate::Result;
use crate::objects::ObjectChanges;
use crate::sources::FileSource;

/// Bytes that can be read again, in any range, so that parts go in parallel and requests can be repeated.
pub trait FileBody: Send + Sync {
    fn read(&self, range: Range<u64>) -> BoxStream<'static, Result<Bytes>>;
}

#[derive(Clone)]
pub struct OutgoingFile {
    pub key: String,
    pub size: u64,
    /// Taken at upload. A body that no longer matches them is never made visible.
    pub sha256: String,
    pub crc32c: u32,
    pub body: Arc<dyn FileBody>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub size: u64,
    /// Changes whenever the object is written again with other bytes.
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Removal {
    Removed,
    AlreadyGone,
    /// Someone else has written it since, so it stays.
    NotOurs,
}

#[async_trait]
pub trait FileDestination: FileSource {
    /// How many `put`s are worth running at once. Memory stays bounded however large their files are.
    fn concurrency(&self) -> usize;

    /// Only buckets can make a change depend on an object's version.
    fn changes(&self) -> Option<&dyn ObjectChanges> {
        None
    }

    /// Shows that the destination can be reached and signed in to. Writes nothing.
    async fn check(&self) -> Result<()>;

    async fn stat(&self, key: &str) -> Result<Option<Object>>;

    /// The object at `file.key`, if it holds exactly these bytes and, with `by`, that job wrote it. Tells
    /// whether an interrupted `put` landed.
    async fn find_copy(&self, file: &OutgoingFile, by: Option<&Rid>) -> Result<Option<Object>>;

    /// Writes the whole file, durably, or nothing: no reader sees a part of it. A `put` that fails leaves
    /// nothing behind. One that is dropped or killed may, until `clean_up` is called for the same job.
    async fn put(
        &self,
        cleared: &Clearance,
        job: &Rid,
        file: &OutgoingFile,
        on_existing: OnExisting,
    ) -> Result<Object>;

    /// Removes the object only if it still has the version that `put` returned.
    async fn remove(&self, warrant: &Warrant, key: &str, version: &str) -> Result<Removal>;

    /// Removes the temporary files and unfinished uploads that `job` left while it was sending some of
    /// `files`. It sends no data, and must run after a revocation, so it takes no clearance.
    async fn clean_up(&self, job: &Rid, files: &[OutgoingFile]) -> Result<()>;
}

impl FileBody for Bytes {
    fn read(&self, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let clamp = |offset: u64| usize::try_from(offset).unwrap_or(usize::MAX).min(self.len());
        let bytes = self.slice(clamp(range.start)..clamp(range.end));
        Box::pin(futures::stream::iter([Ok(bytes)]))
    }
}
