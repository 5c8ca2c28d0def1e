//! The bucket in which Outgate keeps its own dataset files. Nothing leaves by it, so it takes no clearance. Only the
//! operator can name one: no connection opens as this.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::files::OutgoingFile;
use crate::sources::FileSource;

#[async_trait]
pub trait OwnBucket: FileSource {
    /// The whole file, durably, or nothing.
    async fn keep(&self, file: &OutgoingFile) -> Result<()>;

    /// The range is not empty, and is small enough to hold.
    async fn fetch(&self, key: &str, range: Range<u64>) -> Result<Bytes>;

    /// Deleting what is already gone succeeds.
    async fn discard(&self, key: &str) -> Result<()>;
}

/// The value of an HTTP `Range` header.
pub fn range_header(range: &Range<u64>) -> String {
    format!("bytes={}-{}", range.start, range.end.saturating_sub(1))
}
