//! Compares the objects under an export's prefix with those that it delivered.

use std::collections::HashSet;

use futures::TryStreamExt;
use outgate_connector::ErrorKind;
use outgate_connector::files::FileDestination;
use outgate_model::delivery::DeliveredFile;
use outgate_model::export::{ExportConfig, FileExport};
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use outgate_model::review::Verification;
use outgate_store::FileQuery;
use sha2::{Digest, Sha256};

use super::Site;
use crate::{Pinned, Result, Run};

pub(super) async fn compare(
    run: &Run,
    pinned: &Pinned,
    site: &Site,
    config: &FileExport,
) -> Result<Verification> {
    let (mut objects, in_view, neighbours) = run.engine.read(|db| {
        let files = pinned.view.as_ref().map(|view| db.files(view, FileQuery::default())).transpose()?;
        let in_view: HashSet<_> = files.into_iter().flatten().map(|file| file.path).collect();
        let mut neighbours = vec![];
        for other in db.exports(None, Some(&site.connection.rid), "", i64::MAX)? {
            if let (ExportConfig::File(config), false) = (&other.config, other.rid == pinned.export.rid) {
                neighbours.push((config.key(""), other.rid));
            }
        }
        Ok((site.objects(db)?, in_view, neighbours))
    })?;
    // A reset forgets the files that had left the view, so that a reset and a run always mend what is found.
    let generation = objects.values().map(|mark| mark.generation).max();
    let forgotten =
        objects.extract_if(.., |path, mark| Some(mark.generation) != generation && !in_view.contains(path));
    let forgotten: HashSet<_> = forgotten.map(|(path, _)| path).collect();

    let mut found = Verification { delivered: objects.len() as u64, ..Verification::default() };
    let (destination, prefix) = (run.engine.open_files(&site.connection).await?, config.key(""));
    let mut listing = destination.list(&prefix, None);
    while let Some(object) = listing.try_next().await? {
        let path = object.name.strip_prefix(&prefix).unwrap_or(&object.name);
        match objects.remove(path) {
            Some(mark) if is_intact(&*destination, &object, &mark.file).await? => {}
            Some(_) => found.changed.add(object.name),
            None if forgotten.contains(path) || is_a_neighbours(run, &neighbours, &object.name)? => {}
            None => found.extra.add(object.name),
        }
    }
    objects.keys().for_each(|path| found.missing.add(config.key(path)));
    Ok(found)
}

/// A bucket's version vouches for the bytes. A file's time can be set by anyone, so a file is always read.
async fn is_intact(
    destination: &dyn FileDestination,
    object: &ObjectInfo,
    sent: &DeliveredFile,
) -> Result<bool> {
    if object.size_bytes != sent.size_bytes {
        return Ok(false);
    }
    if destination.changes().is_some() && sent.version.as_ref() == Some(&object.generation) {
        return Ok(true);
    }
    let digest = async {
        let hash = async |digest: Sha256, chunk: bytes::Bytes| Ok(digest.chain_update(chunk));
        destination.read(object).await?.try_fold(Sha256::new(), hash).await
    };
    match digest.await {
        Ok(digest) => Ok(hex::encode(digest.finalize()) == sent.sha256),
        Err(error) if error.kind == ErrorKind::Conflict => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Whether another export, given with its prefix, wrote the object through the same connection.
fn is_a_neighbours(run: &Run, neighbours: &[(String, Rid)], key: &str) -> Result<bool> {
    for (path, export) in
        neighbours.iter().filter_map(|(prefix, export)| Some((key.strip_prefix(prefix)?, export)))
    {
        if run.engine.read(|db| Ok(db.last_mark(export, path)?))?.is_some_and(|mark| !mark.file.removed) {
            return Ok(true);
        }
    }
    Ok(false)
}
