//! Where in the dataset each object's file goes.

use std::collections::HashSet;

use outgate_engine::{Failure, Result};
use outgate_lake::PendingBlob;
use outgate_model::dataset::View;
use outgate_model::ids::Rid;
use outgate_model::import::ImportedObject;
use outgate_model::path::check_path;
use outgate_store::Db;

/// A file for the dataset, of content that the import has not brought.
pub(super) struct Arrival {
    /// The object that it is made of, as the import will remember it. Until the commit, `file` is the earlier one that it is to replace.
    pub object: Option<ImportedObject>,
    /// The object's path under the import's prefix.
    pub source: String,
    /// Where it goes, if that is free.
    pub path: String,
    pub blob: PendingBlob,
    /// Absent if it is copied as it is.
    pub rows: Option<u64>,
}

pub(super) struct Spot {
    pub path: String,
    pub replaces: bool,
}

/// One for each arrival, beside the files of `kept`. Only a file that the same object made is ever replaced.
pub(super) fn spots(
    db: &mut Db<'_>,
    kept: Option<&View>,
    arrivals: &[Arrival],
    job: &Rid,
) -> Result<Vec<Spot>> {
    let mut blob_at = |path: &str| {
        let file = kept.map(|view| db.file(view, path)).transpose()?.flatten();
        Ok::<_, Failure>(file.map(|file| file.blob.key))
    };
    let (mut taken, mut spots) = (HashSet::new(), vec![]);
    for (index, Arrival { object, source, path, .. }) in arrivals.iter().enumerate() {
        let spot = match object.as_ref().and_then(|object| object.file.as_ref()) {
            Some(own) if blob_at(&own.path)?.as_ref() == Some(&own.blob_key) => {
                Spot { path: own.path.clone(), replaces: true }
            }
            _ if !taken.contains(path) && blob_at(path)?.is_none() => {
                Spot { path: path.clone(), replaces: false }
            }
            _ => Spot { path: beside(path, job, index), replaces: false },
        };
        check_path(&spot.path).map_err(|why| {
            let cause = format!("`{source}` can have no path in the dataset: {why}. Rename it.");
            Failure::refused("InvalidObjectName", cause)
        })?;
        taken.insert(spot.path.clone());
        spots.push(spot);
    }
    Ok(spots)
}

/// A name of its own, with the same ending.
fn beside(path: &str, job: &Rid, index: usize) -> String {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let dot = path.match_indices('.').map(|(at, _)| at).find(|at| *at > name_start);
    let (stem, ending) = path.split_at(dot.unwrap_or(path.len()));
    format!("{stem}-{}-{index}{ending}", job.locator())
}
