//! Reads one version of a file, with many requests under way.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use outgate_connector::Result;
use outgate_connector::folders::{changed, check_unchanged, is_temporary};
use outgate_model::object::ObjectInfo;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};
use tokio_util::task::AbortOnDropHandle;

use crate::errors::{Answer, has_status, unreachable};
use crate::session::{Handle, Session};
use crate::tree::object;

/// A file's second, and a little for clocks that differ.
const SECOND: Duration = Duration::from_millis(1100);

struct Reading {
    handle: Handle,
    listed: ObjectInfo,
}

impl Reading {
    /// A server may answer with fewer bytes than were asked for.
    async fn piece(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let Handle { session, path, id, .. } = &self.handle;
        let _permit = session.window.acquire().await;
        let (mut piece, mut at) = (vec![], range.start);
        while at < range.end {
            let data = match session.sftp.read(id, at, (range.end - at) as u32).await {
                Err(error) if has_status(&error, StatusCode::Eof) => vec![],
                read => read.or_explain("read", path)?.data,
            };
            at += data.len() as u64;
            if data.is_empty() || at > range.end {
                return Err(changed(&self.listed));
            }
            if piece.is_empty() { piece = data } else { piece.extend(data) }
        }
        Ok(piece.into())
    }

    async fn check(&self) -> Result<()> {
        let Handle { session, path, id, .. } = &self.handle;
        let now = session.sftp.fstat(id).await.or_explain("look at", path)?;
        check_unchanged(&self.listed, Some(&object(&now.attrs)?))
    }
}

/// Until the second of a file's last write is over, another write could leave its version as it is.
async fn outlast(modified: u32) {
    let over = UNIX_EPOCH + Duration::from_secs(modified.into()) + SECOND;
    if let Some(left) = over.duration_since(SystemTime::now()).ok().filter(|left| *left <= 2 * SECOND) {
        tokio::time::sleep(left).await;
    }
}

pub async fn read(session: &Arc<Session>, listed: &ObjectInfo) -> Result<BoxStream<'static, Result<Bytes>>> {
    let key = &listed.name;
    let found = session.find(key).await?.filter(|found| found.file_type().is_file() && !is_temporary(key));
    check_unchanged(listed, found.as_ref().map(object).transpose()?.as_ref())?;
    outlast(found.and_then(|found| found.mtime).unwrap_or_default()).await;

    let path = session.path(key);
    let opened = session.sftp.open(&path, OpenFlags::READ, FileAttributes::empty()).await;
    let opened = opened.if_present("read", &path)?.ok_or_else(|| changed(listed))?;
    let reading = Arc::new(Reading { handle: Handle::new(session, path, opened)?, listed: listed.clone() });
    reading.check().await?;

    let (size, step, ending) = (listed.size_bytes, session.piece, reading.clone());
    // Each is a task, so that a reader who pauses holds no place in the window.
    let pieces = stream::iter((0..size).step_by(step)).map(move |start| {
        AbortOnDropHandle::new(tokio::spawn(reading.clone().piece(start..size.min(start + step as u64))))
    });
    let pieces = pieces.buffered(session.depth()).map(|joined| joined.map_err(unreachable).flatten());
    let end = stream::once(async move { ending.check().await }).try_filter_map(|()| async { Ok(None) });
    Ok(pieces.chain(end).boxed())
}
