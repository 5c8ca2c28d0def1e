//! What can be said of an import's configuration without contacting its source.

use outgate_model::connection::{ConnectionConfig, DestinationKind};
use outgate_model::import::{BigqueryImport, FileImport, ImportConfig};
use outgate_model::parsing::time_zone;
use outgate_model::query::Placement;

use super::selection::Selection;
use crate::Result;
use crate::error::invalid;

pub(super) fn check(config: &ImportConfig, placement: Placement, from: &ConnectionConfig) -> Result<()> {
    let fault = match config {
        ImportConfig::Files(files) => {
            Selection::new(files)?;
            file_fault(files, placement, from)
        }
        ImportConfig::Bigquery(rows) => bigquery_fault(rows, from),
    };
    fault.map_or(Ok(()), |cause| Err(invalid("InvalidImport", cause).into()))
}

fn file_fault(files: &FileImport, placement: Placement, from: &ConnectionConfig) -> Option<String> {
    let cause = if from.receives() != DestinationKind::File {
        "Files come from a directory, S3, GCS or SFTP. Choose such a connection."
    } else if files.on_changed.is_some()
        && !(placement == Placement::Append && files.is_incremental(placement))
    {
        "`onChanged` is for an incremental APPEND. Leave it out."
    } else if files.max_object_bytes == Some(0) {
        "`maxObjectBytes` must be 1 or more."
    } else {
        return outgate_lake::check_parsing(&files.parsing).err().map(|error| error.to_string());
    };
    Some(cause.to_owned())
}

fn bigquery_fault(config: &BigqueryImport, from: &ConnectionConfig) -> Option<String> {
    let BigqueryImport {
        dataset, table, query, incremental_column, gcs_bucket, time_column, add_time, ..
    } = config;
    let ConnectionConfig::Bigquery(connection) = from else {
        return Some("A table or a query is imported from BigQuery. Choose such a connection.".into());
    };
    let texts = [dataset, table, query, incremental_column, gcs_bucket, time_column, add_time];
    let cause = if table.is_some() == query.is_some() {
        "Give either `table` or `query`."
    } else if texts.into_iter().flatten().any(|text| text.trim().is_empty()) {
        "A setting is empty. Give it a value, or leave it out."
    } else if dataset.is_none() && connection.dataset.is_none() {
        "Name the BigQuery dataset, in the import or in its connection."
    } else if table.is_some() && (config.udf.is_some() || config.use_legacy_sql == Some(true)) {
        "`udf` and `useLegacySql` are for a query. Leave them out."
    } else if config.gcs_path_prefix.is_some() && gcs_bucket.is_none() {
        "`gcsPathPrefix` needs `gcsBucket`."
    } else if config.time_zone.is_some() && time_column.is_none() {
        "`timeZone` is that of the days of `timeColumn`. Give that, or leave it out."
    } else {
        return time_zone(config.time_zone.as_deref()?).err().map(|cause| format!("{cause}."));
    };
    Some(cause.to_owned())
}
