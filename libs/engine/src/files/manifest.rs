//! The list of a view's files that an export can write beside them.

use outgate_connector::files::OutgoingFile;
use outgate_model::build::Job;
use outgate_model::dataset::View;
use outgate_model::decision::Decision;
use outgate_model::export::FileExport;
use outgate_proto::{Manifest, ManifestFile};
use outgate_store::{Db, FileQuery, StoreError};

use crate::Result;
use crate::pass::sent_labels;

pub(super) const MANIFEST: &str = "_manifest.json";

/// The same arguments give the same bytes, by which a recall knows one that was never recorded.
pub(crate) fn manifest(
    db: &mut Db<'_>,
    job: &Job,
    config: &FileExport,
    view: &View,
    decision: &Decision,
) -> Result<OutgoingFile> {
    let files = db.files(view, FileQuery::default())?.into_iter().map(|file| ManifestFile {
        path: file.path,
        size_bytes: file.blob.size,
        sha256: file.blob.sha256,
        crc32c: file.blob.crc32c,
        transaction_rid: file.transaction.to_string(),
    });
    let manifest = Manifest {
        export_rid: job.target_rid.to_string(),
        job_rid: job.rid.to_string(),
        dataset_rid: view.dataset_rid.to_string(),
        transaction_rid: view.end_transaction_rid.to_string(),
        files: files.collect(),
        labels: sent_labels(decision),
    };
    let json = serde_json::to_vec(&manifest).map_err(StoreError::from)?;
    Ok(OutgoingFile::from_bytes(config.key(MANIFEST), json.into()))
}
