//! What an import would bring. Nothing is saved.

use std::future::ready;
use std::time::Duration;

use arrow::datatypes::FieldRef;
use futures::{StreamExt, TryStreamExt};
use outgate_engine::Failure;
use outgate_gate::Action;
use outgate_lake::{Incoming, Ingest, Preview, TextEncoder, TextFormat};
use outgate_model::audit::Category;
use outgate_model::connection::Connection;
use outgate_model::dataset::Input;
use outgate_model::ids::Rid;
use outgate_model::import::{FileImport, Import, ImportConfig};
use outgate_model::query::Placement;
use outgate_wire::imports::{ImportPreview, PreviewColumn, PreviewImport, PreviewNextRun};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::selection::{Pending, Source};
use super::{IMPORT, fetch};
use crate::error::invalid;
use crate::session::Op;
use crate::{Actor, App, Error, Result};

const DEFAULT_ROWS: usize = 100;
const MAX_ROWS: usize = 1000;
const OBJECTS_SHOWN: usize = 100;
const OBJECTS_READ: usize = 5;
const TEXT_BYTES_READ: u64 = 4 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Previews take no worker's slot, so this is what bounds their memory.
static AT_ONCE: Semaphore = Semaphore::const_new(4);

struct Request {
    connection: Connection,
    config: ImportConfig,
    /// Whose cursor counts.
    import: Option<Import>,
    row_limit: Option<usize>,
}

impl App {
    pub fn preview_import(&self, actor: &Actor, request: PreviewImport) -> Result<ImportPreview> {
        let PreviewImport { connection_rid, config, row_limit } = request;
        let op = Op::new("previewImport", Category::DataLoad).on("connectionRid", &connection_rid);
        let connection =
            self.read(actor, op.clone(), |s| s.source(&connection_rid, &config, Placement::Append))?;
        self.show_import(actor, op, Request { connection, config, import: None, row_limit })
    }

    pub fn preview_next_import(
        &self,
        actor: &Actor,
        rid: Rid,
        request: PreviewNextRun,
    ) -> Result<ImportPreview> {
        let op = Op::new("previewImport", Category::DataLoad).on("importRid", &rid);
        let (connection, import) = self.read(actor, op.clone(), |s| {
            s.visible(&rid, IMPORT)?;
            let import = s.import(&rid)?;
            Ok((s.source(&import.connection_rid, &import.config, import.placement)?, import))
        })?;
        let (config, row_limit) = (import.config.clone(), request.row_limit);
        self.show_import(actor, op, Request { connection, config, import: Some(import), row_limit })
    }

    /// Names and rows leave through the API, and so may an error that quotes a value. So all pass the gate as a
    /// download, with the labels that the data would carry.
    fn show_import(&self, actor: &Actor, op: Op, request: Request) -> Result<ImportPreview> {
        let Request { connection, config, import, row_limit } = &request;
        let (ImportConfig::Files(files), row_limit) = (config, row_limit.unwrap_or(DEFAULT_ROWS));
        if row_limit > MAX_ROWS {
            let cause = format!("`rowLimit` must be {MAX_ROWS} or less. For more, run the import.");
            return Err(invalid("InvalidImport", cause).into());
        }
        let mut inputs = vec![Input::whole(connection.rid.clone())];
        let found = self.runtime.block_on(async {
            let deadline = Instant::now() + TIME_LIMIT;
            let listed = timeout_at(deadline, async {
                let turn = AT_ONCE.acquire().await;
                let source = Source::open(&self.engine, connection, files).await?;
                let listed = source.pending(import.as_ref()).await?;
                Ok::<_, Failure>((turn, source, listed))
            });
            let (_turn, source, (pending, warning)) = listed.await.map_err(|_| too_slow())??;
            let found = timeout_at(deadline, self.sample(&source, &pending, files, row_limit)).await;
            inputs = source.inputs(&pending)?;
            Ok(ImportPreview { warnings: warning.into_iter().collect(), ..found.map_err(|_| too_slow())?? })
        });
        let labels = self.write(actor, op.with("config", config), |s| {
            s.require(&connection.rid, &[], Action::Edit)?;
            let mut decision = s.clear_download_of(&connection.rid, &inputs)?;
            s.note("inputs", &inputs);
            s.note("decision", &decision);
            s.redact_decision(&mut decision)?;
            Ok(decision.labels)
        })?;
        Ok(ImportPreview { labels, ..found.map_err(for_reader)? })
    }

    async fn sample(
        &self,
        source: &Source<'_>,
        pending: &[Pending],
        config: &FileImport,
        row_limit: usize,
    ) -> Result<ImportPreview, Failure> {
        source.admit(pending)?;
        let mut preview = ImportPreview {
            objects: pending.iter().take(OBJECTS_SHOWN).map(|it| it.object.clone()).collect(),
            object_count: pending.len() as u64,
            byte_count: pending.iter().map(|it| it.object.size_bytes).sum(),
            ..ImportPreview::default()
        };
        if config.parsing.is_raw() || pending.is_empty() {
            return Ok(preview);
        }
        let (lake, mut files, mut blobs) = (&self.engine.lake, vec![], vec![]);
        let ingest = Ingest::new(lake, &config.parsing)?;
        for Pending { object, .. } in pending.iter().take(OBJECTS_READ) {
            let name = source.selection.path_of(&object.name).to_owned();
            let (most, mut size) = (if ingest.is_parquet(&name)? { u64::MAX } else { TEXT_BYTES_READ }, 0);
            let start = fetch::content(&source.files, object, config.max_object_bytes()).try_take_while(
                move |chunk| {
                    let is_wanted = size < most;
                    size += chunk.len() as u64;
                    ready(Ok(is_wanted))
                },
            );
            let blob = fetch::store(lake, start.boxed(), drop).await?;
            files.push(Incoming { name, blob: blob.blob().clone(), is_partial: blob.blob().size >= most });
            blobs.push(blob);
        }
        let Preview { batches, schema, notes } = ingest.preview(&files, row_limit).await?;
        let encoder = TextEncoder::new(&schema, TextFormat::Csv);
        for batch in batches.iter().filter(|batch| batch.schema_ref().fields() == schema.fields()) {
            for row in 0..batch.num_rows() {
                preview.rows.push(encoder.cells(batch, row, "In the preview")?);
            }
        }
        let column = |field: &FieldRef| PreviewColumn {
            name: field.name().clone(),
            data_type: field.data_type().to_string(),
        };
        Ok(ImportPreview { columns: schema.fields().iter().map(column).collect(), notes, ..preview })
    }
}

fn too_slow() -> Failure {
    let cause =
        format!("The preview took more than {} seconds. Narrow `prefix` or `glob`.", TIME_LIMIT.as_secs());
    Failure::refused("PreviewTimedOut", cause)
}

/// For a user who may download the objects, so it can quote a value.
fn for_reader(failure: Failure) -> Error {
    let Some(detail) = failure.detail() else { return failure.into() };
    let mut body = failure.body();
    body.error_description = format!("{} {detail}", body.error_description);
    body.into()
}
