//! An open blob, wherever it is kept.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use outgate_model::dataset::Blob;

use crate::checksums::crc32c;
use crate::pipe::blocking;
use crate::remote::{BLOCK_BYTES, Fetched};
use crate::{LakeError, Result};

const CHUNK_BYTES: u64 = 512 << 10;

pub(crate) enum Source {
    Local(Arc<File>),
    Remote(Fetched),
}

type Resume = Box<dyn FnOnce() -> Result<(BlobFile, Range<u64>)> + Send>;

/// The file is opened with the first chunk, so that a small one costs a single trip to another thread.
pub(crate) fn chunks(
    open: impl FnOnce() -> Result<(BlobFile, Range<u64>)> + Send + 'static,
) -> BoxStream<'static, Result<Bytes>> {
    stream::try_unfold(Some(Box::new(open) as Resume), |resume| async move {
        match resume {
            Some(resume) => blocking(move || next_chunk(resume)).await,
            None => Ok(None),
        }
    })
    .boxed()
}

fn next_chunk(resume: Resume) -> Result<Option<(Bytes, Option<Resume>)>> {
    let (file, range) = resume()?;
    if range.is_empty() {
        return Ok(None);
    }
    let chunk = match &*file.source {
        Source::Local(_) => file.bytes_at(range.start, (range.end - range.start).min(CHUNK_BYTES) as usize),
        Source::Remote(remote) => remote.fetch(range.start..range.end.min(range.start + BLOCK_BYTES)),
    };
    let chunk = chunk.map_err(|error| file.failure(error))?;
    let rest = range.start + chunk.len() as u64..range.end;
    Ok(Some((chunk, (!rest.is_empty()).then(|| Box::new(move || Ok((file, rest))) as Resume))))
}

/// An open blob, for blocking reads. Each clone has its own position.
#[derive(Clone)]
pub(crate) struct BlobFile {
    source: Arc<Source>,
    what: Arc<str>,
    pub size: u64,
    crc32c: u32,
    position: u64,
}

impl BlobFile {
    pub fn new(source: Source, blob: &Blob, what: String) -> Self {
        Self {
            source: Arc::new(source),
            what: what.into(),
            size: blob.size,
            crc32c: blob.crc32c,
            position: 0,
        }
    }

    /// A file that has the bytes of this range.
    fn holding(&self, start: u64, length: usize) -> io::Result<&File> {
        match &*self.source {
            Source::Local(file) => Ok(file),
            Source::Remote(remote) => {
                remote.holding(start..self.size.min(start.saturating_add(length as u64)))
            }
        }
    }

    pub fn at(&self, position: u64) -> BlobFile {
        BlobFile { position, ..self.clone() }
    }

    /// Checks the range before it allocates, since a damaged file may name any.
    pub fn bytes_at(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut buffer = vec![0; length];
        self.holding(start, length)?.read_exact_at(&mut buffer, start)?;
        Ok(buffer.into())
    }

    /// Compares all the bytes with the checksum that was taken at upload.
    pub fn verify(&self) -> Result<()> {
        let mut digest = crc32c();
        let mut reader = io::BufReader::with_capacity(self.size.clamp(1, 128 << 10) as usize, self.at(0));
        io::copy(&mut reader, &mut digest).map_err(|error| self.failure(error))?;
        if digest.finalize() != u64::from(self.crc32c) {
            return Err(LakeError::Corrupt { what: self.what.to_string(), check: "checksum" });
        }
        Ok(())
    }

    /// Decoders do not tell a failing disk from a bad upload. The checksum does.
    pub fn blame(&self, path: &str, format: &'static str, detail: String) -> LakeError {
        if let Source::Remote(remote) = &*self.source
            && let Some(fault) = remote.last_fault()
        {
            return self.failure(fault);
        }
        self.verify().err().unwrap_or_else(|| LakeError::Damaged { file: path.to_owned(), format, detail })
    }

    pub fn failure(&self, error: io::Error) -> LakeError {
        LakeError::storage(format!("read {}", self.what))(error)
    }
}

impl Read for BlobFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.holding(self.position, buffer.len())?.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
