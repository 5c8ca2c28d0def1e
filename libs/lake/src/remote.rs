//! Blobs in a bucket. Decoders read a file in many small pieces, so what they touch is kept on disk while it is open.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use outgate_connector::files::{FileBody, OutgoingFile};
use outgate_connector::own::OwnBucket;
use outgate_connector::{ConnectorError, ErrorKind, Recovery};
use outgate_model::dataset::Blob;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use crate::blob_file::{BlobFile, Source, chunks};

pub(crate) const BLOCK_BYTES: u64 = 2 << 20;

/// Its requests run on threads of their own, so that any thread may wait for one.
#[derive(Clone)]
pub(crate) struct Remote {
    bucket: Arc<dyn OwnBucket>,
    runtime: Handle,
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Remote")
    }
}

fn as_io(error: ConnectorError) -> io::Error {
    let kind = match error.kind {
        ErrorKind::NotFound => io::ErrorKind::NotFound,
        _ if error.recovery() == Recovery::Retry => io::ErrorKind::Other,
        _ => io::ErrorKind::PermissionDenied,
    };
    io::Error::new(kind, error.message.trim_end_matches('.'))
}

struct Body(BlobFile);

impl FileBody for Body {
    fn read(&self, range: Range<u64>) -> BoxStream<'static, outgate_connector::Result<Bytes>> {
        let file = self.0.clone();
        let failed =
            |error: crate::LakeError| ConnectorError::new(ErrorKind::StorageFailed, error.to_string());
        chunks(move || Ok((file, range))).map_err(failed).boxed()
    }
}

impl Remote {
    pub fn new(bucket: Arc<dyn OwnBucket>) -> io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(2).thread_name("lake-bucket").enable_all().build()?;
        // It serves for as long as the process does.
        Ok(Self { bucket, runtime: Box::leak(Box::new(runtime)).handle().clone() })
    }

    fn wait<T: Send + 'static, F>(&self, request: impl FnOnce(Arc<dyn OwnBucket>) -> F) -> io::Result<T>
    where
        F: Future<Output = outgate_connector::Result<T>> + Send + 'static,
    {
        let (sender, receiver) = std::sync::mpsc::channel();
        let request = request(self.bucket.clone());
        self.runtime.spawn(async move { sender.send(request.await).ok() });
        receiver.recv().map_err(io::Error::other)?.map_err(as_io)
    }

    pub fn keep(&self, blob: &Blob, from: &Path) -> io::Result<()> {
        let body =
            Arc::new(Body(BlobFile::new(Source::Local(File::open(from)?.into()), blob, "a new file".into())));
        let Blob { key, size, sha256, crc32c } = blob.clone();
        self.wait(
            |bucket| async move { bucket.keep(&OutgoingFile { key, size, sha256, crc32c, body }).await },
        )
    }

    pub fn discard(&self, key: String) -> io::Result<()> {
        self.wait(|bucket| async move { bucket.discard(&key).await })
    }

    /// Without waiting. If it fails, a clean-up finds the blob.
    pub fn abandon(&self, key: String) {
        let bucket = self.bucket.clone();
        self.runtime.spawn(async move { bucket.discard(&key).await.ok() });
    }

    /// Each name, size and time of writing.
    pub fn list(&self, prefix: String) -> io::Result<Vec<(String, u64, SystemTime)>> {
        self.wait(|bucket| async move {
            let found = bucket.list(&prefix, None);
            found
                .map_ok(|it| {
                    (it.name, it.size_bytes, it.updated_time.map_or_else(SystemTime::now, Into::into))
                })
                .try_collect()
                .await
        })
    }
}

/// One blob, and the blocks of it that have been read.
pub(crate) struct Fetched {
    remote: Remote,
    key: String,
    size: u64,
    scratch: Box<Path>,
    file: OnceLock<File>,
    blocks: Mutex<HashSet<u64>>,
    fault: Mutex<Option<(io::ErrorKind, String)>>,
}

impl Fetched {
    pub fn new(remote: Remote, blob: &Blob, scratch: Box<Path>) -> Self {
        let (file, blocks, fault) = Default::default();
        Self { remote, key: blob.key.clone(), size: blob.size, scratch, file, blocks, fault }
    }

    pub fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (key, length) = (self.key.clone(), range.end - range.start);
        let bytes = self.remote.wait(|bucket| async move { bucket.fetch(&key, range).await })?;
        if bytes.len() as u64 != length {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the bucket's object has another size"));
        }
        Ok(bytes)
    }

    /// A sparse file with no name, in which this range is filled.
    pub fn holding(&self, range: Range<u64>) -> io::Result<&File> {
        self.fill(range).inspect_err(|error| *self.fault.lock() = Some((error.kind(), error.to_string())))
    }

    fn fill(&self, range: Range<u64>) -> io::Result<&File> {
        let mut blocks = self.blocks.lock();
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile_in(&self.scratch)?;
                self.file.get_or_init(|| file)
            }
        };
        for block in
            (range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES)).filter(|_| !range.is_empty())
        {
            if !blocks.contains(&block) {
                let start = block * BLOCK_BYTES;
                file.write_all_at(&self.fetch(start..self.size.min(start + BLOCK_BYTES))?, start)?;
                blocks.insert(block);
            }
        }
        Ok(file)
    }

    /// A decoder would report it as damage to the file.
    pub fn last_fault(&self) -> Option<io::Error> {
        self.fault.lock().clone().map(|(kind, cause)| io::Error::new(kind, cause))
    }
}
