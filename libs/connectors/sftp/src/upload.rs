//! Writes a file under a hidden name beside its place, and renames it once it is whole.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use futures::{StreamExt, TryStreamExt};
use outgate_connector::checked::check_key;
use outgate_connector::files::{Object, OutgoingFile};
use outgate_connector::folders::{temporary_name, temporary_name_with};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;
use russh_sftp::client::error::Error;
use russh_sftp::extensions::{FSYNC, HardlinkExtension as TwoPaths};
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};
use sha2::{Digest, Sha256};

use crate::errors::{Answer, has_status};
use crate::session::{Handle, Session};
use crate::tree::{folder_of, join, object, shared_name};

const POSIX_RENAME: &str = "posix-rename@openssh.com";

struct Upload<'a> {
    session: &'a Arc<Session>,
    job: &'a Rid,
    file: &'a OutgoingFile,
    on_existing: OnExisting,
    temporary: String,
}

pub async fn put(
    session: &Arc<Session>,
    job: &Rid,
    file: &OutgoingFile,
    on_existing: OnExisting,
) -> Result<Object> {
    check_key(&file.key)?;
    let folder = folder_of(&file.key);
    session.create_folder(folder).await?;
    let upload = Upload { session, job, file, on_existing, temporary: join(folder, &temporary_name(job)) };
    upload.occupant().await?;
    let outcome = upload.run().await;
    if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Unreachable) {
        let _ = session.remove(&upload.temporary).await;
    }
    outcome
}

/// Where the job keeps the file at `key` while it replaces it, on a server that cannot rename over a file.
pub fn aside(job: &Rid, key: &str) -> String {
    let mark = hex::encode(&Sha256::digest(key)[..16]);
    join(folder_of(key), &temporary_name_with(job, mark))
}

/// Removes it instead if another file has taken its place.
pub async fn put_back(session: &Arc<Session>, aside: &str, key: &str) -> Result<()> {
    if session.look(key).await?.is_some() {
        return session.remove(aside).await;
    }
    rename(session, aside, key).await
}

/// SFTP's own rename fails if the name is taken, so of two writers only one can win it.
async fn rename(session: &Session, from: &str, to: &str) -> Result<()> {
    let renamed = session.sftp.rename(session.path(from), session.path(to)).await;
    renamed.or_explain("rename a file to", &session.path(to)).map(drop)
}

/// The time of last access that tells which job wrote a file. It lies ahead, so that reading leaves it alone.
fn signature(job: &Rid, modified: u32) -> u32 {
    let hash = Sha256::digest(job.as_str());
    modified.saturating_add(3600 + u32::from(u16::from_be_bytes([hash[0], hash[1]])))
}

pub fn is_signed_by(job: &Rid, found: &FileAttributes) -> bool {
    found.mtime.is_some_and(|modified| found.atime == Some(signature(job, modified)))
}

impl Upload<'_> {
    /// What the file would replace. Fails if it may not.
    async fn occupant(&self) -> Result<Option<FileAttributes>> {
        let path = self.session.path(&self.file.key);
        match self.session.look(&self.file.key).await? {
            Some(found) if found.file_type().is_dir() => Err(shared_name(&path)),
            Some(_) if self.on_existing == OnExisting::Fail => Err(ConnectorError::new(
                ErrorKind::AlreadyExists,
                format!("{path} is already on the SFTP server."),
            )),
            found => Ok(found),
        }
    }

    async fn run(&self) -> Result<Object> {
        let Self { session, file, temporary, .. } = self;
        // Errors name the file, not its temporary name.
        let path = session.path(&file.key);
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let opened = session.sftp.open(session.path(temporary), flags, FileAttributes::empty()).await;
        let handle = Handle::new(session, path.clone(), opened.or_explain("create", &path)?)?;
        self.send(&handle).await?;
        let stamp = self.stamp(&handle).await?;
        if session.offers(FSYNC) {
            match session.sftp.fsync(&handle.id).await {
                Err(error) if has_status(&error, StatusCode::OpUnsupported) => {}
                synced => drop(synced.or_explain("sync", &path)?),
            }
        }
        handle.close().await?;

        let written = session.look(temporary).await?.filter(|written| written.size == Some(file.size));
        let written = written.ok_or_else(|| {
            let message = format!("The SFTP server does not hold the {} bytes sent for {path}.", file.size);
            ConnectorError::new(ErrorKind::Corrupted, message)
                .with_remedy("Check its free space, and that nothing there takes away .outgate-*.tmp files.")
        })?;
        self.publish().await?;
        if stamp.is_some() && written.mtime == stamp {
            return object(&written);
        }
        // A server that keeps its own times may set one when it renames.
        let renamed = session.look(&file.key).await.ok().flatten();
        object(&renamed.filter(|renamed| renamed.size == written.size).unwrap_or(written))
    }

    async fn send(&self, handle: &Handle) -> Result<()> {
        let (session, mut sent) = (self.session, 0);
        let split = |chunk: Bytes| {
            let (size, step) = (chunk.len(), session.piece);
            stream::iter((0..size).step_by(step).map(move |at| Ok(chunk.slice(at..size.min(at + step)))))
        };
        let write = |piece: Bytes| {
            let offset = sent;
            sent += piece.len() as u64;
            async move {
                let _permit = session.window.acquire().await;
                session
                    .sftp
                    .write(&handle.id, offset, piece.into())
                    .await
                    .or_explain("write", &handle.path)
                    .map(drop)
            }
        };
        let pieces = self.file.whole().read().map_ok(split).try_flatten().boxed();
        pieces.try_for_each_concurrent(session.depth(), write).await
    }

    /// A version has only whole seconds. So the file is dated to one that is over, which no later write can
    /// get, and that follows the date of the file it replaces. Returns it, if the server lets it be set.
    async fn stamp(&self, handle: &Handle) -> Result<Option<u32>> {
        let sftp = &self.session.sftp;
        let (written, replaced) = tokio::join!(sftp.fstat(&handle.id), self.occupant());
        let replaced = replaced?.and_then(|replaced| replaced.mtime);
        let Some(now) = written.ok().and_then(|written| written.attrs.mtime) else { return Ok(None) };
        let after_replaced = replaced.filter(|time| *time <= now).map_or(0, |time| time.saturating_add(1));
        let stamp = now.saturating_sub(1).max(after_replaced);
        let times = FileAttributes {
            atime: Some(signature(self.job, stamp)),
            mtime: Some(stamp),
            ..FileAttributes::empty()
        };
        if sftp.fsetstat(&handle.id, times).await.is_err() {
            return Ok(None);
        }
        if let Some(ahead) = stamp.checked_sub(now) {
            tokio::time::sleep(Duration::from_secs(u64::from(ahead) + 1)).await;
        }
        Ok(Some(stamp))
    }

    async fn publish(&self) -> Result<()> {
        let Self { session, file, temporary, .. } = self;
        if self.on_existing == OnExisting::Overwrite && session.offers(POSIX_RENAME) {
            match self.rename_over().await {
                Err(error) if has_status(&error, StatusCode::OpUnsupported) => {}
                renamed => return renamed.or_explain("rename a file to", &session.path(&file.key)),
            }
        }
        match rename(session, temporary, &file.key).await {
            Err(error) if error.kind != ErrorKind::Unreachable && self.occupant().await?.is_some() => {
                // The old file is only moved aside, so that it is not lost if ours cannot take its place.
                let aside = aside(self.job, &file.key);
                rename(session, &file.key, &aside).await.map_err(|_| error)?;
                let swapped = rename(session, temporary, &file.key).await;
                match swapped {
                    Ok(()) => session.remove(&aside).await?,
                    Err(_) => put_back(session, &aside, &file.key).await?,
                }
                swapped
            }
            renamed => renamed,
        }
    }

    async fn rename_over(&self) -> Result<(), Error> {
        let session = self.session;
        let paths =
            TwoPaths { oldpath: session.path(&self.temporary), newpath: session.path(&self.file.key) };
        match session.sftp.extended(POSIX_RENAME, paths.try_into()?).await? {
            Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
            Packet::Status(status) => Err(status.into()),
            _ => Err(Error::UnexpectedPacket),
        }
    }
}
