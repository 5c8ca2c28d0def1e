//! Hands pages to the decoder, and watches how many of them a batch keeps alive.

use std::io::BufReader;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::blob_file::BlobFile;

/// A batch is crowded when one column would add a page to more than this many bytes, in more than two pages.
const CROWDED_BYTES: usize = 16 << 20;
const PAGE_HEADER_BYTES: usize = 256;

impl Length for BlobFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for BlobFile {
    type T = BufReader<BlobFile>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(PAGE_HEADER_BYTES, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.bytes_at(start, length)?)
    }
}

/// One row group.
pub(super) struct Group<'a> {
    blob: Arc<BlobFile>,
    metadata: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    /// Absent if batches cannot be made smaller.
    crowded: Option<Arc<AtomicBool>>,
}

impl<'a> Group<'a> {
    pub fn new(blob: &BlobFile, metadata: &'a ParquetMetaData, index: usize, stop_if_crowded: bool) -> Self {
        let crowded = stop_if_crowded.then(Arc::default);
        Self { blob: Arc::new(blob.clone()), metadata, group: metadata.row_group(index), crowded }
    }

    pub fn was_crowded(&self) -> bool {
        self.crowded.as_ref().is_some_and(|crowded| crowded.load(Relaxed))
    }

    pub fn pages(&self, leaf: usize) -> Result<Box<dyn PageReader>> {
        let column = self.group.column(leaf);
        let inner = SerializedPageReader::new(self.blob.clone(), column, self.num_rows(), None)?;
        Ok(Box::new(Pages { inner, held: Arc::default(), crowded: self.crowded.clone() }))
    }
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.pages(leaf)?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct Pages {
    inner: SerializedPageReader<BlobFile>,
    /// The bytes of this column's live pages, each of which holds a clone.
    held: Arc<AtomicUsize>,
    crowded: Option<Arc<AtomicBool>>,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let live_pages = Arc::strong_count(&self.held) - 1;
        if let Some(crowded) = &self.crowded
            && live_pages > 2
            && self.held.load(Relaxed) > CROWDED_BYTES
        {
            crowded.store(true, Relaxed);
            return Err(ParquetError::General("the batch is too large".to_owned()));
        }
        let mut page = self.inner.get_next_page()?;
        match &mut page {
            // The decoder reserves room for as many values as the header claims.
            Some(Page::DictionaryPage { buf, num_values, .. }) if *num_values as usize > buf.len() * 8 => {
                return Err(ParquetError::General("a dictionary claims more values than it has".to_owned()));
            }
            Some(Page::DataPage { buf, .. } | Page::DataPageV2 { buf, .. }) => {
                self.held.fetch_add(buf.len(), Relaxed);
                *buf = Bytes::from_owner(LivePage { bytes: buf.clone(), held: self.held.clone() });
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.inner.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.inner.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

struct LivePage {
    bytes: Bytes,
    held: Arc<AtomicUsize>,
}

impl AsRef<[u8]> for LivePage {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for LivePage {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes.len(), Relaxed);
    }
}
