//! Where bytes are kept: in a local directory, or in a bucket with such a directory for what passes.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use outgate_connector::own::OwnBucket;
use outgate_model::dataset::{Blob, DataFile};
use uuid::Uuid;

use crate::blob_file::{BlobFile, Source, chunks};
use crate::pipe::blocking;
use crate::remote::{Fetched, Remote};
use crate::series::Series;
use crate::{BlobWriter, LakeError, Result};

const STAGING: &str = "staging";
/// A temporary file that has not changed for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Immutable blobs under generated names.
#[derive(Debug, Clone)]
pub struct Lake {
    root: Arc<Path>,
    remote: Option<Remote>,
    series: Option<Arc<Series>>,
}

/// A blob as a listing shows it.
pub struct Listed {
    pub key: String,
    pub size: u64,
    pub written: SystemTime,
}

fn is_key(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Lake {
    pub fn open_local(dir: &Path) -> Result<Lake> {
        prepare(dir).map_err(LakeError::storage(format!("prepare `{}`", dir.display())))?;
        Ok(Lake { root: dir.into(), remote: None, series: None })
    }

    /// `dir` holds only files on their way. It fails unless the bucket can be listed.
    pub fn open_bucket(dir: &Path, bucket: Arc<dyn OwnBucket>) -> Result<Lake> {
        let remote = Remote::new(bucket).and_then(|remote| remote.list("0".repeat(32)).map(|_| remote));
        Ok(Lake {
            remote: Some(remote.map_err(LakeError::storage("reach its bucket"))?),
            ..Self::open_local(dir)?
        })
    }

    /// The same lake, for writing blobs that can be deleted together. A name is for one use only.
    pub fn series(&self, name: &str) -> Lake {
        Lake { series: Some(Arc::new(Series::new(name))), ..self.clone() }
    }

    /// Deletes every blob of a series, finished or not. It reads a sixteenth of the lake's names.
    pub async fn delete_series(&self, name: &str) -> Result<()> {
        let prefix = Series::new(name).prefix;
        let folders = [self.scratch_dir(), self.root.join(&prefix[..1])];
        let remote = self.remote.clone();
        let delete = move || -> io::Result<()> {
            for folder in folders {
                for entry in fs::read_dir(folder)?.flatten() {
                    if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                        // Its writer may be alive, and removing it too.
                        fs::remove_file(entry.path()).ok();
                    }
                }
            }
            let Some(remote) = remote else { return Ok(()) };
            remote.list(prefix)?.into_iter().try_for_each(|(key, ..)| remote.discard(key))
        };
        blocking(move || delete().map_err(LakeError::storage("delete unused files"))).await
    }

    pub async fn writer(&self) -> Result<BlobWriter> {
        let key =
            self.series.as_deref().map_or_else(|| Uuid::new_v4().simple().to_string(), Series::next_key);
        Ok(BlobWriter::new(self.scratch_dir().join(&key), self.path(&key)?, key, self.remote.clone()))
    }

    /// Gives another lake the blob under the same name, unless it is no longer as it was written.
    pub async fn copy_to(&self, other: &Lake, blob: &Blob) -> Result<()> {
        let staging = other.scratch_dir().join(Uuid::new_v4().simple().to_string());
        let mut writer =
            BlobWriter::new(staging, other.path(&blob.key)?, blob.key.clone(), other.remote.clone());
        let mut chunks = self.read(blob, 0..blob.size);
        while let Some(chunk) = chunks.try_next().await? {
            writer.write(chunk).await?;
        }
        writer.finish_if_equal(blob).await
    }

    /// Every blob, needed or not. Other names are left out. It blocks.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let local = || -> io::Result<_> {
            let mut found = vec![];
            for shard in 0..16 {
                for entry in fs::read_dir(self.root.join(format!("{shard:x}")))?.flatten() {
                    // It may have been deleted just now.
                    if let Ok(file) = entry.metadata() {
                        found.push((
                            entry.file_name().to_string_lossy().into_owned(),
                            file.len(),
                            file.modified()?,
                        ));
                    }
                }
            }
            Ok(found)
        };
        let found = self.remote.as_ref().map_or_else(local, |remote| remote.list(String::new()));
        let found = found.map_err(LakeError::storage("list its files"))?.into_iter();
        Ok(found
            .filter(|(key, ..)| is_key(key))
            .map(|(key, size, written)| Listed { key, size, written })
            .collect())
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
        chunks(open)
    }

    /// Deleting what is already gone succeeds.
    pub async fn delete(&self, key: &str) -> Result<()> {
        let (path, remote, key) = (self.path(key)?, self.remote.clone(), key.to_owned());
        let failed = LakeError::storage(format!("delete blob {key}"));
        let delete = move || match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => remote.map_or(Ok(()), |remote| remote.discard(key)),
        };
        blocking(move || delete().map_err(failed)).await
    }

    pub(crate) fn open_file(&self, file: &DataFile) -> Result<BlobFile> {
        self.open(&file.blob, format!("the file `{}`", file.path))
    }

    pub(crate) fn open(&self, blob: &Blob, what: String) -> Result<BlobFile> {
        let opened = File::open(self.path(&blob.key)?).and_then(|file| Ok((file.metadata()?.len(), file)));
        if let Some(remote) = self.remote.clone().filter(|_| opened.is_err()) {
            let fetched = Fetched::new(remote, blob, self.scratch_dir().into());
            return Ok(BlobFile::new(Source::Remote(fetched), blob, what));
        }
        let (size, file) = opened.map_err(LakeError::storage(format!("open {what}")))?;
        if size != blob.size {
            return Err(LakeError::Corrupt { what, check: "size" });
        }
        Ok(BlobFile::new(Source::Local(file.into()), blob, what))
    }

    fn path(&self, key: &str) -> Result<PathBuf> {
        if !is_key(key) {
            return Err(LakeError::OutOfBounds(format!("`{key}`, which is not the name of a blob")));
        }
        Ok(self.root.join(&key[..1]).join(key))
    }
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
