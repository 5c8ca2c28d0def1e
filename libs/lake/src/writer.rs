//! Writes one blob: to a staging file first, and to its own name only once it is whole and durable.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use outgate_model::dataset::Blob;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::remote::Remote;
use crate::{Checksums, LakeError, Result};

const BUFFER_BYTES: usize = 1 << 20;

/// One buffer is hashed and written while the next fills. Dropping the writer leaves nothing.
pub struct BlobWriter {
    buffer: Vec<u8>,
    state: State,
}

enum State {
    Idle(Box<Staged>),
    Writing(JoinHandle<io::Result<Box<Staged>>>),
    Failed,
}

impl BlobWriter {
    pub(crate) fn new(staging: PathBuf, target: PathBuf, key: String, remote: Option<Remote>) -> Self {
        let checksums = Checksums::default();
        let staged = Staged { path: Removed(Some(staging)), file: None, target, remote, key, checksums };
        Self { buffer: Vec::new(), state: State::Idle(Box::new(staged)) }
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        for piece in bytes.chunks(BUFFER_BYTES) {
            if self.buffer.len() + piece.len() > BUFFER_BYTES {
                let mut staged = self.settle().await?;
                let full = mem::replace(&mut self.buffer, Vec::with_capacity(BUFFER_BYTES));
                self.state =
                    State::Writing(spawn_blocking(move || staged.append(&full).map(drop).map(|()| staged)));
            }
            self.buffer.extend_from_slice(piece);
        }
        Ok(())
    }

    /// The bytes and their name are on disk, or in the bucket, when this returns.
    pub async fn finish(self) -> Result<Blob> {
        Ok(self.finish_pending().await?.keep())
    }

    /// As [`finish`](Self::finish), for a blob that is of no use unless later work succeeds too.
    pub async fn finish_pending(self) -> Result<PendingBlob> {
        self.finish_as(Lifetime::Lasting).await
    }

    pub async fn finish_as(mut self, lifetime: Lifetime) -> Result<PendingBlob> {
        let staged = self.settle().await?;
        joined(spawn_blocking(move || staged.publish(&self.buffer, lifetime))).await
    }

    /// Nothing takes the blob's name unless it has the bytes that are expected.
    pub(crate) async fn finish_if_equal(mut self, expected: &Blob) -> Result<()> {
        let mut staged = self.settle().await?;
        let staged =
            joined(spawn_blocking(move || staged.append(&self.buffer).map(drop).map(|()| staged))).await?;
        if staged.checksums.clone().into_blob(String::new()).sha256 != expected.sha256 {
            return Err(LakeError::Corrupt { what: format!("blob {}", expected.key), check: "checksum" });
        }
        joined(spawn_blocking(move || staged.publish(&[], Lifetime::Lasting))).await?.keep();
        Ok(())
    }

    async fn settle(&mut self) -> Result<Box<Staged>> {
        match mem::replace(&mut self.state, State::Failed) {
            State::Idle(staged) => Ok(staged),
            State::Writing(task) => joined(task).await,
            State::Failed => Err(write_failure(io::Error::other("an earlier write did not finish"))),
        }
    }
}

async fn joined<T>(task: JoinHandle<io::Result<T>>) -> Result<T> {
    task.await.map_err(io::Error::other).flatten().map_err(write_failure)
}

fn write_failure(error: io::Error) -> LakeError {
    LakeError::storage("store a file")(error)
}

struct Staged {
    path: Removed,
    file: Option<File>,
    target: PathBuf,
    remote: Option<Remote>,
    key: String,
    checksums: Checksums,
}

impl Staged {
    fn append(&mut self, bytes: &[u8]) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => File::create_new(self.path.get()?)?,
        };
        let file = self.file.insert(file);
        let mut digest = || self.checksums.update(bytes);
        if bytes.len() < BUFFER_BYTES / 2 {
            digest();
            file.write_all(bytes)?;
        } else {
            // Each takes about as long as the other.
            std::thread::scope(|scope| {
                std::thread::Builder::new().spawn_scoped(scope, digest)?;
                file.write_all(bytes)
            })?;
        }
        Ok(file)
    }

    fn publish(mut self, last: &[u8], lifetime: Lifetime) -> io::Result<PendingBlob> {
        let remote = self.remote.take().filter(|_| lifetime == Lifetime::Lasting);
        let stays_here = lifetime == Lifetime::Lasting && remote.is_none();
        let sync = |file: &File| if stays_here { file.sync_all() } else { Ok(()) };
        sync(self.append(last)?)?;
        let blob = self.checksums.into_blob(self.key);
        if let Some(remote) = remote {
            remote.keep(&blob, self.path.get()?)?;
            return Ok(PendingBlob { blob, path: Removed(None), remote: Some(remote), in_place: None });
        }
        fs::rename(self.path.get()?, &self.target)?;
        self.path.0 = Some(self.target.clone());
        self.target.pop();
        sync(&File::open(&self.target)?)?;
        Ok(PendingBlob { blob, path: self.path, remote: None, in_place: None })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    Lasting,
    /// It is read and dropped, so it is not synced to disk. It must never be kept.
    Passing,
}

/// A finished blob that is deleted when this is dropped, unless it is kept.
#[must_use]
pub struct PendingBlob {
    blob: Blob,
    path: Removed,
    remote: Option<Remote>,
    pub(crate) in_place: Option<Arc<File>>,
}

impl Drop for PendingBlob {
    fn drop(&mut self) {
        if let Some(remote) = &self.remote {
            remote.abandon(self.blob.key.clone());
        }
    }
}

impl PendingBlob {
    /// A text file outside the lake, to be converted where it lies. It has no key, and must never be kept.
    pub fn in_place(file: Arc<File>, checksums: Checksums) -> Self {
        Self {
            blob: checksums.into_blob(String::new()),
            path: Removed(None),
            remote: None,
            in_place: Some(file),
        }
    }

    pub fn blob(&self) -> &Blob {
        &self.blob
    }

    pub fn keep(mut self) -> Blob {
        (self.path.0, self.remote) = (None, None);
        self.blob.clone()
    }
}

/// A path whose file is removed on drop.
struct Removed(Option<PathBuf>);

impl Removed {
    fn get(&self) -> io::Result<&PathBuf> {
        self.0.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Drop for Removed {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            fs::remove_file(path).ok();
        }
    }
}
