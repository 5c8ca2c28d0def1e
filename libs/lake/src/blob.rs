//! Where bytes are kept. This file and `writer.rs` are all that know it to be a local directory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use futures::stream::{self, BoxStream, StreamExt};
use outgate_model::dataset::{Blob, DataFile};
use uuid::Uuid;

use crate::pipe::blocking;
use crate::series::Series;
use crate::{BlobWriter, LakeError, Result};

const CHUNK_BYTES: u64 = 512 << 10;
const STAGING: &str = "staging";
/// A temporary file that has not changed for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Immutable blobs under generated names.
#[derive(Debug, Clone)]
pub struct Lake {
    root: Arc<Path>,
    series: Option<Arc<Series>>,
}

impl Lake {
    pub fn open_local(dir: &Path) -> Result<Lake> {
        prepare(dir).map_err(LakeError::storage(format!("prepare `{}`", dir.display())))?;
        Ok(Lake { root: dir.into(), series: None })
    }

    /// The same lake, for writing blobs that can be deleted together. A name is for one use only.
    pub fn series(&self, name: &str) -> Lake {
        Lake { root: self.root.clone(), series: Some(Arc::new(Series::new(name))) }
    }

    /// Deletes every blob of a series, finished or not. It reads a sixteenth of the lake's names.
    pub async fn delete_series(&self, name: &str) -> Result<()> {
        let prefix = Series::new(name).prefix;
        let folders = [self.scratch_dir(), self.root.join(&prefix[..1])];
        let delete = move || -> io::Result<()> {
            for folder in folders {
                for entry in fs::read_dir(folder)?.flatten() {
                    if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                        // Its writer may be alive, and removing it too.
                        fs::remove_file(entry.path()).ok();
                    }
                }
            }
            Ok(())
        };
        blocking(move || delete().map_err(LakeError::storage("delete unused files"))).await
    }

    pub async fn writer(&self) -> Result<BlobWriter> {
        let key =
            self.series.as_deref().map_or_else(|| Uuid::new_v4().simple().to_string(), Series::next_key);
        Ok(BlobWriter::new(self.scratch_dir().join(&key), self.path(&key)?, key))
    }

    /// A private folder for temporary files. What a killed process leaves there is removed in time.
    pub fn scratch_dir(&self) -> PathBuf {
        self.root.join(STAGING)
    }

    /// The bytes in `range`, in bounded chunks. A missing file, or one of another size, is an error.
    pub fn read(&self, blob: &Blob, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let (lake, blob) = (self.clone(), blob.clone());
        let open = move || {
            if range.start > range.end || range.end > blob.size {
                return Err(LakeError::OutOfBounds(format!("bytes {range:?} of a file of {}", blob.size)));
            }
            Ok((lake.open(&blob, format!("blob {}", blob.key))?, range))
        };
        // The file is opened with the first chunk, so that a small one costs a single trip to another thread.
        let first: Option<Resume> = Some(Box::new(open));
        stream::try_unfold(first, |resume| async move {
            match resume {
                Some(resume) => blocking(move || next_chunk(resume)).await,
                None => Ok(None),
            }
        })
        .boxed()
    }

    /// Deleting what is already gone succeeds.
    pub async fn delete(&self, key: &str) -> Result<()> {
        match tokio::fs::remove_file(self.path(key)?).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.map_err(LakeError::storage(format!("delete blob {key}"))),
        }
    }

    pub(crate) fn open_file(&self, file: &DataFile) -> Result<BlobFile> {
        self.open(&file.blob, format!("the file `{}`", file.path))
    }

    pub(crate) fn open(&self, blob: &Blob, what: String) -> Result<BlobFile> {
        let opened = File::open(self.path(&blob.key)?).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) = opened.map_err(LakeError::storage(format!("open {what}")))?;
        if size != blob.size {
            return Err(LakeError::Corrupt { what, check: "size" });
        }
        Ok(BlobFile { file: Arc::new(file), what: what.into(), size, crc32c: blob.crc32c, position: 0 })
    }

    fn path(&self, key: &str) -> Result<PathBuf> {
        if key.len() != 32 || !key.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(LakeError::OutOfBounds(format!("`{key}`, which is not the name of a blob")));
        }
        Ok(self.root.join(&key[..1]).join(key))
    }
}

type Resume = Box<dyn FnOnce() -> Result<(BlobFile, Range<u64>)> + Send>;

fn next_chunk(resume: Resume) -> Result<Option<(Bytes, Option<Resume>)>> {
    let (file, range) = resume()?;
    if range.is_empty() {
        return Ok(None);
    }
    let length = (range.end - range.start).min(CHUNK_BYTES);
    let chunk = file.bytes_at(range.start, length as usize).map_err(|error| file.failure(error))?;
    let rest = range.start + length..range.end;
    Ok(Some((chunk, (!rest.is_empty()).then(|| Box::new(move || Ok((file, rest))) as Resume))))
}

fn prepare(root: &Path) -> io::Result<()> {
    for folder in (0..16).map(|shard| format!("{shard:x}")).chain([STAGING.to_owned()]) {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(root.join(folder))?;
    }
    File::open(root)?.sync_all()?;
    File::open(root.join(".."))?.sync_all()?;
    for entry in fs::read_dir(root.join(STAGING))?.flatten() {
        let silence = entry.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
        if silence.is_some_and(|silence| silence > ABANDONED_AFTER) {
            // Another process may be sweeping too.
            fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).ok();
        }
    }
    Ok(())
}

pub(crate) fn crc32c() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

/// An open blob, for blocking reads. Each clone has its own position.
#[derive(Clone)]
pub(crate) struct BlobFile {
    file: Arc<File>,
    what: Arc<str>,
    pub size: u64,
    crc32c: u32,
    position: u64,
}

impl BlobFile {
    pub fn at(&self, position: u64) -> BlobFile {
        BlobFile { position, ..self.clone() }
    }

    /// Checks the range before it allocates, since a damaged file may name any.
    pub fn bytes_at(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut buffer = vec![0; length];
        self.file.read_exact_at(&mut buffer, start)?;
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
        self.verify().err().unwrap_or_else(|| LakeError::Damaged { file: path.to_owned(), format, detail })
    }

    pub fn failure(&self, error: io::Error) -> LakeError {
        LakeError::storage(format!("read {}", self.what))(error)
    }
}

impl Read for BlobFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
