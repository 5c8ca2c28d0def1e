//! A dataset as a table: its schema, and its rows.

use futures::{StreamExt, TryStreamExt};
use outgate_gate::Action;
use outgate_lake::{LakeError, Table, check_declared, foundry_schema};
use outgate_model::audit::Category;
use outgate_model::dataset::{Branch, MASTER, View};
use outgate_model::error::ErrorBody;
use outgate_model::ids::Rid;
use outgate_model::schema::DeclaredSchema;
use outgate_store::{FileQuery, StoredSchema};
use outgate_wire::datasets::{FileRange, GetSchema, PutSchema, ReadTable, SchemaVersion, TableFormat};
use uuid::Uuid;

use super::DATASET;
use crate::error::{invalid, not_found};
use crate::session::{Op, Session};
use crate::{Actor, App, Download, Error, Result};

pub(super) fn version(branch: Branch, version_id: Uuid, declared: DeclaredSchema) -> SchemaVersion {
    SchemaVersion {
        branch_name: branch.name,
        end_transaction_rid: branch.view.map(|view| view.end_transaction_rid),
        schema: declared.schema,
        version_id,
        dataframe_reader: declared.reader,
        csv: declared.csv,
        detected: declared.detected,
    }
}

fn no_schema(dataset: &Rid, branch: &str, cause: &str) -> ErrorBody {
    not_found("SchemaNotFound", format!("The dataset has no table schema. {cause}"))
        .with("datasetRid", dataset)
        .with("branchName", branch)
}

const ADD_TABLE: &str = "Commit Parquet files, or detect or put a schema for its CSV or JSON Lines files.";

/// For a user who may read the data, so it can quote a value.
fn unreadable(dataset: &Rid, error: LakeError) -> Error {
    if !error.is_bad_data() {
        return error.into();
    }
    let message = format!("{error} {}", error.detail().unwrap_or_default()).trim_end().to_owned();
    invalid("ReadTableError", &message).with("datasetRid", dataset).with("message", message).into()
}

impl Session<'_, '_> {
    /// The branch as it was at a transaction or, without one, as it is.
    fn branch_at(&mut self, dataset: &Rid, name: Option<&str>, end: Option<&Rid>) -> Result<Branch> {
        let Some(end) = end else { return self.branch(dataset, name) };
        let view = self.view_at(dataset, end)?;
        Ok(Branch { view: Some(view.clone()), ..self.db.branch_of(&view)? })
    }

    /// A schema outlives a snapshot, and goes on naming the columns of the view that it was put on.
    fn require_schema(&mut self, schema: Option<&StoredSchema>) -> Result<()> {
        match schema.and_then(|schema| schema.put_on.as_ref()) {
            Some(view) if !self.can_inspect(&view.dataset_rid, Some(view))? => Err(self.forbidden(
                "The dataset's schema was put on an earlier view, which you may not read. An editor can put a \
                 schema on this one.",
            )),
            _ => Ok(()),
        }
    }

    /// For what shows the columns of a view as a table.
    pub fn require_schema_of(&mut self, view: Option<&View>) -> Result<()> {
        let schema = view.map(|view| self.db.schema(&view.branch, view.end, None)).transpose()?.flatten();
        self.require_schema(schema.as_ref())
    }
}

fn end_of(branch: &Branch) -> i64 {
    branch.view.as_ref().map_or(0, |view| view.end)
}

impl App {
    /// The schema that was put or, without one, that of the Parquet files.
    pub fn get_schema(&self, actor: &Actor, rid: Rid, query: GetSchema) -> Result<SchemaVersion> {
        let (branch, put) = self.read(actor, Op::load("getDatasetSchema").on("datasetRid", &rid), |s| {
            s.visible(&rid, DATASET)?;
            let branch =
                s.branch_at(&rid, query.branch_name.as_deref(), query.end_transaction_rid.as_ref())?;
            s.require_inspect(&rid, branch.view.as_ref())?;
            let put = s.db.schema(&branch.id, end_of(&branch), query.version_id)?;
            s.require_schema(put.as_ref())?;
            Ok((branch, put))
        })?;
        if let Some(put) = put {
            return Ok(version(branch, put.version, put.declared));
        }
        let missing = |cause: &str| Error::from(no_schema(&rid, &branch.name, cause));
        let view = branch.view.as_ref().ok_or_else(|| missing(ADD_TABLE))?;
        let version_id = view.end_transaction_rid.locator().parse().unwrap_or_default();
        if query.version_id.is_some_and(|wanted| wanted != version_id) {
            return Err(missing("None has that versionId. Leave it out for the latest."));
        }
        let table = self
            .open_table(view)?
            .map_err(|error| if error.is_bad_data() { missing(&error.to_string()) } else { error.into() })?;
        if table.schema().fields().is_empty() {
            return Err(missing(ADD_TABLE));
        }
        let found = DeclaredSchema {
            schema: foundry_schema(&table.schema()),
            reader: Default::default(),
            csv: Default::default(),
            detected: None,
        };
        Ok(version(branch, version_id, found))
    }

    pub fn put_schema(&self, actor: &Actor, rid: Rid, request: PutSchema) -> Result<SchemaVersion> {
        let PutSchema { schema, branch_name, end_transaction_rid, dataframe_reader, csv } = request;
        let declared = DeclaredSchema {
            schema,
            reader: dataframe_reader.unwrap_or_default(),
            csv: csv.unwrap_or_default(),
            detected: None,
        };
        self.write(actor, Op::new("putDatasetSchema", Category::MetaDataUpdate).on("datasetRid", &rid), |s| {
            s.require(&rid, DATASET, Action::Edit)?;
            check_declared(&declared).map_err(|error| {
                invalid("InvalidSchema", error.to_string())
                    .with("errorType", "InvalidSchema")
                    .with("message", error.to_string())
            })?;
            let branch = s.branch_at(&rid, branch_name.as_deref(), end_transaction_rid.as_ref())?;
            let put = StoredSchema { version: Uuid::new_v4(), declared, put_on: branch.view.clone() };
            s.db.put_schema(&branch.id, end_of(&branch), &put)?;
            s.note("versionId", put.version);
            Ok(version(branch, put.version, put.declared))
        })
    }

    pub fn read_table(&self, actor: &Actor, rid: Rid, query: ReadTable) -> Result<Download> {
        let op = Op::new("readTableDataset", Category::DataLoad).on("datasetRid", &rid).with("query", &query);
        let ReadTable { format, branch_name, start_transaction_rid, end_transaction_rid, columns, row_limit } =
            query;
        let range = FileRange { branch_name, start_transaction_rid, end_transaction_rid };
        let missing = || no_schema(&rid, range.branch_name.as_deref().unwrap_or(MASTER), ADD_TABLE);
        let (view, from_sequence) = self.write(actor, op, |s| {
            let span = s.span(&rid, &range)?;
            s.download(&rid, span.view.as_ref())?;
            s.require_schema_of(span.view.as_ref())?;
            Ok((span.view.ok_or_else(missing)?, span.from_sequence))
        })?;
        let table = self.open_table(&view)?.map_err(|error| unreadable(&rid, error))?;
        if table.schema().fields().is_empty() {
            return Err(missing().into());
        }
        let files = self
            .engine
            .store
            .read(|db| db.files(&view, FileQuery { from_sequence, ..FileQuery::default() }))?;
        let (format, content_type) = match format.unwrap_or(TableFormat::Csv) {
            TableFormat::Csv => (outgate_lake::TableFormat::Csv, "text/csv; charset=utf-8"),
            TableFormat::Arrow => (outgate_lake::TableFormat::Arrow, outgate_wire::streams::ARROW_STREAM),
        };
        let rows = self.runtime.block_on(async { table.download(&files, format, &columns, row_limit) });
        let body = rows
            .map_err(|error| unreadable(&rid, error))?
            .map_err(move |error| unreadable(&rid, error))
            .boxed();
        Ok(Download { content_type, size: None, body: self.started(body)? })
    }

    fn open_table(&self, view: &View) -> Result<Result<Table, LakeError>> {
        let (files, declared) = self
            .engine
            .store
            .read(|db| Ok::<_, Error>((db.files(view, FileQuery::default())?, db.declared_schema(view)?)))?;
        Ok(self.runtime.block_on(Table::open(&self.engine.lake, &files, declared.as_ref())))
    }
}
