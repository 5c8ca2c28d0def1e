//! Finds the schema of a dataset's CSV and JSON Lines files, which stay as they are.

use outgate_gate::Action;
use outgate_lake::{Incoming, Ingest, LakeError, arrow_schema, format_of};
use outgate_model::audit::Category;
use outgate_model::dataset::{DataFile, View};
use outgate_model::ids::Rid;
use outgate_model::parsing::{FileFormat, Parsing};
use outgate_model::path::is_table_data;
use outgate_model::schema::{DataframeReader, DeclaredSchema};
use outgate_store::{FileQuery, StoredSchema};
use outgate_wire::datasets::{DetectSchema, DetectedSchema};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::DATASET;
use super::tables::version;
use crate::error::invalid;
use crate::session::Op;
use crate::{Actor, App, Result};

/// Detection takes no worker's slot, so this is what bounds its memory.
static AT_ONCE: Semaphore = Semaphore::const_new(2);

fn incoming<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Vec<Incoming> {
    files.into_iter().map(Incoming::stored).collect()
}

/// Whether the earlier schema holds for the files that have come since, so that the others need not be read again.
async fn still_holds(ingest: &Ingest, earlier: &StoredSchema, view: &View, files: &[DataFile]) -> Option<()> {
    let (declared, detected) = (&earlier.declared, earlier.declared.detected.as_ref()?);
    let since =
        earlier.put_on.as_ref().filter(|then| (&then.branch, then.start) == (&view.branch, view.start))?.end;
    let beside = ingest.clone().beside(&*arrow_schema(&declared.schema).ok()?, false);
    let (found, _) =
        beside.detect(&incoming(files.iter().filter(|file| file.sequence > since))).await.ok()?;
    let now = found.detected?;
    let is_alike = (&now.settings, now.decimal_separator) == (&detected.settings, detected.decimal_separator)
        && now.date_order.is_none_or(|order| detected.date_order == Some(order))
        && found
            .schema
            .field_schema_list
            .iter()
            .all(|field| declared.schema.field_schema_list.contains(field));
    is_alike.then_some(())
}

impl App {
    pub fn detect_schema(&self, actor: &Actor, rid: Rid, request: DetectSchema) -> Result<DetectedSchema> {
        let op = Op::new("detectDatasetSchema", Category::MetaDataUpdate).on("datasetRid", &rid);
        let (branch, earlier, mut files, may_quote) = self.read(actor, op.clone(), |s| {
            s.require(&rid, DATASET, Action::Edit)?;
            let branch = s.branch(&rid, request.branch_name.as_deref())?;
            s.require_read(&rid, branch.view.as_ref())?;
            let Some(view) = branch.view.clone() else { return Ok((branch, None, vec![], false)) };
            let (earlier, files) =
                (s.db.schema(&branch.id, view.end, None)?, s.db.files(&view, FileQuery::default())?);
            Ok((branch, earlier, files, s.can_download(&rid, Some(&view))?))
        })?;
        let unchanged = DetectedSchema::default();
        let earlier_settings =
            earlier.as_ref().map(|stored| stored.declared.detected.as_ref().map(|it| &it.settings));
        if request.keep_declared && earlier_settings == Some(None) {
            return Ok(unchanged);
        }
        files.retain(|file| is_table_data(&file.path));
        let settings: Parsing =
            request.settings.or_else(|| earlier_settings.flatten().cloned()).unwrap_or_default();
        let explain = |error: LakeError| match error.detail().filter(|_| may_quote) {
            _ if !error.is_bad_data() => error.into(),
            Some(detail) => crate::Error::from(invalid("SchemaNotDetected", format!("{error} {detail}"))),
            None => invalid("SchemaNotDetected", error.to_string()).into(),
        };
        let ingest = Ingest::new(&self.engine.lake, &settings).map_err(explain)?;
        let is_parquet = files.iter().all(|file| format_of(&file.path) == Some(FileFormat::Parquet));
        let found = match (&branch.view, &earlier) {
            (Some(_), Some(earlier)) if is_parquet => {
                let reader = DataframeReader::Parquet;
                Some((
                    DeclaredSchema { reader, detected: Some(Default::default()), ..earlier.declared.clone() },
                    vec![],
                ))
            }
            (Some(view), _) if !is_parquet => self.runtime.block_on(async {
                let _turn = AT_ONCE.acquire().await;
                match earlier.as_ref().filter(|_| request.keep_declared) {
                    Some(earlier) if still_holds(&ingest, earlier, view, &files).await.is_some() => {
                        Ok(Some((earlier.declared.clone(), vec![])))
                    }
                    _ => ingest.detect(&incoming(&files)).await.map(Some).map_err(explain),
                }
            })?,
            _ => None,
        };
        let (Some((declared, notes)), Some(view)) = (found, branch.view.clone()) else {
            return Ok(unchanged);
        };
        let is_new = earlier.is_none_or(|earlier| earlier.declared != declared);
        self.write(actor, op, |s| {
            s.require(&rid, DATASET, Action::Edit)?;
            let put = StoredSchema { version: Uuid::new_v4(), declared, put_on: Some(view.clone()) };
            s.db.put_schema(&branch.id, view.end, &put)?;
            s.note("versionId", put.version);
            let schema = (is_new && !is_parquet).then(|| version(branch, put.version, put.declared));
            Ok(DetectedSchema { schema, notes })
        })
    }
}
