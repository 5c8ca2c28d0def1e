//! An object's content, as a stream and as a blob.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use outgate_connector::files::FileDestination;
use outgate_engine::{Failure, Result};
use outgate_lake::{Checksums, Lake, Lifetime, PendingBlob};
use outgate_model::object::ObjectInfo;

/// Deflate can grow a thousandfold, so it is fed in small pieces.
const ZIPPED_PIECE_BYTES: usize = 2048;

pub(super) type Content = BoxStream<'static, Result<Bytes>>;

pub(super) fn too_large(name: &str, limit: u64) -> Failure {
    let cause = format!(
        "The object `{name}` holds more than {limit} bytes. Raise `maxObjectBytes`, or leave it out with `glob`."
    );
    Failure::refused("ObjectTooLarge", cause)
}

/// The listed version, with a gzip content encoding undone. It fails rather than give more than `limit` bytes.
pub(super) fn content(files: &Arc<dyn FileDestination>, object: &ObjectInfo, limit: u64) -> Content {
    let is_zipped = object.content_encoding.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("gzip"));
    let (files, name, object) = (files.clone(), object.name.clone(), object.clone());
    let stored = stream::once(async move { files.read(&object).await }).try_flatten().err_into().boxed();
    let mut size = 0;
    let plain = if is_zipped { unzipped(stored, name.clone()) } else { stored };
    let limited = plain.map(move |chunk| {
        let chunk = chunk?;
        size += chunk.len() as u64;
        if size > limit { Err(too_large(&name, limit)) } else { Ok(chunk) }
    });
    limited.boxed()
}

fn unzipped(zipped: Content, name: String) -> Content {
    let pieces = zipped.map_ok(|chunk| {
        let starts = (0..chunk.len()).step_by(ZIPPED_PIECE_BYTES);
        stream::iter(
            starts.map(move |at| Ok(Some(chunk.slice(at..chunk.len().min(at + ZIPPED_PIECE_BYTES))))),
        )
    });
    let mut decoder = MultiGzDecoder::new(Vec::new());
    let decode = move |piece: Result<Option<Bytes>>| {
        let written = match piece? {
            Some(piece) => decoder.write_all(&piece),
            None => decoder.try_finish(),
        };
        written.map(|()| std::mem::take(decoder.get_mut()).into()).map_err(|_| {
            let cause = format!(
                "The object `{name}` has the content encoding gzip, but is not valid gzip. Correct one or the other."
            );
            Failure::refused("FileUnreadable", cause)
        })
    };
    let plain = pieces.try_flatten().chain(stream::iter([Ok(None)])).map(decode);
    plain.try_filter(|chunk: &Bytes| std::future::ready(!chunk.is_empty())).boxed()
}

pub(super) async fn store(
    lake: &Lake,
    mut content: Content,
    lifetime: Lifetime,
    progress: impl Fn(u64),
) -> Result<PendingBlob> {
    let mut writer = lake.writer().await?;
    while let Some(chunk) = content.try_next().await? {
        progress(chunk.len() as u64);
        writer.write(chunk).await?;
        // Unzipping can go on for long without waiting for anything.
        tokio::task::consume_budget().await;
    }
    Ok(writer.finish_as(lifetime).await?)
}

/// Takes the checksums of `file`, whose content this is, and makes no copy.
pub(super) async fn leave_in_place(
    file: Arc<File>,
    mut content: Content,
    progress: impl Fn(u64),
) -> Result<PendingBlob> {
    let mut checksums = Checksums::default();
    while let Some(chunk) = content.try_next().await? {
        progress(chunk.len() as u64);
        checksums.update(&chunk);
    }
    Ok(PendingBlob::in_place(file, checksums))
}
