//! What an import would bring. Nothing is saved.

use std::future::ready;
use std::time::Duration;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{FieldRef, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use outgate_engine::Failure;
use outgate_gate::Action;
use outgate_lake::{Incoming, Ingest, Lifetime, Preview, as_text};
use outgate_model::audit::Category;
use outgate_model::connection::{Connection, ConnectionConfig};
use outgate_model::dataset::Input;
use outgate_model::ids::Rid;
use outgate_model::import::{BigqueryImport, FileImport, Import, ImportConfig};
use outgate_model::query::Placement;
use outgate_model::resource::ResourceKind;
use outgate_wire::imports::{ImportPreview, PreviewColumn, PreviewImport, PreviewNextRun, UnsavedConnection};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::checks::check;
use super::rows::{Reading, tables_of, with_connection};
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

enum Origin {
    Saved(Connection),
    /// With its secrets. The folder that it would be saved in stands for it.
    Unsaved(Rid, ConnectionConfig),
}

struct Request {
    from: Origin,
    config: ImportConfig,
    /// Whose cursor counts.
    import: Option<Import>,
    row_limit: Option<usize>,
}

impl Origin {
    fn rid(&self) -> &Rid {
        match self {
            Self::Saved(Connection { rid, .. }) | Self::Unsaved(rid, _) => rid,
        }
    }
}

impl App {
    pub fn preview_import(&self, actor: &Actor, request: PreviewImport) -> Result<ImportPreview> {
        let PreviewImport { connection_rid, connection, config, row_limit } = request;
        let op = Op::new("previewImport", Category::DataLoad);
        let (op, from) = match (connection_rid, connection) {
            (Some(rid), None) => {
                let op = op.on("connectionRid", &rid);
                (
                    op.clone(),
                    Origin::Saved(self.read(actor, op, |s| s.source(&rid, &config, Placement::Append))?),
                )
            }
            (None, Some(UnsavedConnection { parent_folder_rid: folder, mut configuration })) => {
                let op = op.on("parentFolderRid", &folder).with("address", configuration.address());
                self.read(actor, op.clone(), |s| s.require(&folder, &[ResourceKind::Folder], Action::Edit))?;
                let has_own_secrets =
                    configuration.secrets_mut().iter().all(|(_, secret)| secret.reveal().is_some());
                if !has_own_secrets
                    || configuration.uses_machine_identity()
                    || matches!(config, ImportConfig::Files(_))
                {
                    let cause = "Only BigQuery, with a key as asPlaintextValue, is previewed unsaved. Save the connection.";
                    return Err(invalid("InvalidImport", cause).into());
                }
                check(&config, Placement::Append, &configuration)?;
                (op, Origin::Unsaved(folder, configuration))
            }
            _ => return Err(invalid("InvalidImport", "Give either `connectionRid` or `connection`.").into()),
        };
        self.show_import(actor, op, Request { from, config, import: None, row_limit })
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
        self.show_import(
            actor,
            op,
            Request { from: Origin::Saved(connection), config, import: Some(import), row_limit },
        )
    }

    /// Names and rows leave through the API, and so may an error that quotes a value. So all pass the gate as a
    /// download, with the labels that the data would carry.
    fn show_import(&self, actor: &Actor, op: Op, request: Request) -> Result<ImportPreview> {
        let (Request { from, config, .. }, row_limit) = (&request, request.row_limit.unwrap_or(DEFAULT_ROWS));
        if row_limit > MAX_ROWS {
            let cause = format!("`rowLimit` must be {MAX_ROWS} or less. For more, run the import.");
            return Err(invalid("InvalidImport", cause).into());
        }
        let mut inputs = vec![Input::whole(from.rid().clone())];
        let found = self.runtime.block_on(async {
            let sample = async {
                let _turn = AT_ONCE.acquire().await;
                match (config, from) {
                    (ImportConfig::Files(files), Origin::Saved(connection)) => {
                        let source = Source::open(&self.engine, connection, files).await?;
                        let (pending, warning) = source.pending(request.import.as_ref()).await?;
                        let found = self.sample(&source, &pending, files, row_limit).await;
                        inputs = source.inputs(&pending)?;
                        Ok(ImportPreview { warnings: warning.into_iter().collect(), ..found? })
                    }
                    (ImportConfig::Bigquery(rows), _) => {
                        self.sample_rows(&request, rows, row_limit, &mut inputs).await
                    }
                    _ => Err(Failure::wrong_destination()),
                }
            };
            timeout(TIME_LIMIT, sample).await.map_err(|_| too_slow())?
        });
        let labels = self.write(actor, op.with("config", config.clone().without_names()), |s| {
            s.require(from.rid(), &[], Action::Edit)?;
            let mut decision = s.clear_download_of(from.rid(), &inputs)?;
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
        let preview = ImportPreview {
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
            let blob = fetch::store(lake, start.boxed(), Lifetime::Passing, drop).await?;
            files.push(Incoming::pending(name, &blob).partial(blob.blob().size >= most));
            blobs.push(blob);
        }
        let Preview { batches, schema, notes } = ingest.preview(&files, row_limit).await?;
        with_rows(ImportPreview { notes, ..preview }, &schema, &batches)
    }

    async fn sample_rows(
        &self,
        request: &Request,
        config: &BigqueryImport,
        row_limit: usize,
        inputs: &mut Vec<Input>,
    ) -> Result<ImportPreview, Failure> {
        let engine = &self.engine;
        let tables = tables_of(match &request.from {
            Origin::Saved(connection) => engine.open(connection).await?,
            Origin::Unsaved(_, config) => engine.connectors.open(config).await?,
        })?;
        let cursor = request.import.as_ref().and_then(|import| import.cursor.as_ref());
        let mut reading = Reading::new(engine, &*tables, config, cursor).await?;
        // Some may be rows that earlier runs brought.
        let most = if cursor.is_some() { row_limit + MAX_ROWS } else { row_limit };
        let lines = reading.source.first_rows(reading.wanted, &reading.outline, most).await;
        *inputs = with_connection(request.from.rid(), reading.delivered(engine)?);
        let parts = stream::iter([Ok(stream::iter([Ok(lines?)]).boxed())]).boxed();
        let batches: Vec<_> = reading.batches(&engine.lake, parts).try_collect().await?;
        let batches = batches.into_iter().map(|batch| reading.take(batch)).collect::<Result<Vec<_>, _>>()?;
        let mut preview = with_rows(ImportPreview::default(), &reading.timing.schema, &batches)?;
        preview.rows.truncate(row_limit);
        Ok(preview)
    }
}

fn with_rows(
    mut preview: ImportPreview,
    schema: &Schema,
    batches: &[RecordBatch],
) -> Result<ImportPreview, Failure> {
    for batch in batches.iter().filter(|batch| batch.schema_ref().fields() == schema.fields()) {
        let columns = as_text(batch, &|_| "In the preview".to_owned())?;
        let cells = |row| {
            columns.iter().map(|column| column.is_valid(row).then(|| column.value(row).to_owned())).collect()
        };
        preview.rows.extend((0..batch.num_rows()).map(cells));
    }
    let column = |field: &FieldRef| PreviewColumn {
        name: field.name().clone(),
        data_type: field.data_type().to_string(),
    };
    Ok(ImportPreview { columns: schema.fields().iter().map(column).collect(), ..preview })
}

fn too_slow() -> Failure {
    let cause = format!(
        "The preview took more than {} seconds. Ask for less, or run the import.",
        TIME_LIMIT.as_secs()
    );
    Failure::refused("PreviewTimedOut", cause)
}

/// For a user who may download the objects, so it can quote a value.
fn for_reader(failure: Failure) -> Error {
    let Some(detail) = failure.detail() else { return failure.into() };
    let mut body = failure.body();
    body.error_description = format!("{} {detail}", body.error_description);
    body.into()
}
