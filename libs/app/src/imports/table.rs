//! Parses what was fetched, so that it makes one table with what the dataset keeps.

use std::collections::HashSet;

use arrow::datatypes::SchemaRef;
use outgate_engine::{Failure, Result, Run};
use outgate_lake::{Converted, Incoming, Ingest, Lake, LakeError, Table};
use outgate_model::dataset::{DataFile, MASTER};
use outgate_model::import::Import;
use outgate_model::parsing::Parsing;
use outgate_model::path::is_table_data;
use outgate_model::query::Placement;
use outgate_model::schema::{DataframeReader, DeclaredSchema};
use outgate_store::{FileQuery, required};

use super::placing::{Arrival, spots};

/// What the commit would leave of the dataset.
struct Kept {
    files: Vec<DataFile>,
    declared: Option<DeclaredSchema>,
}

fn misfit(cause: impl std::fmt::Display) -> Failure {
    let cause =
        format!("The files do not make one table with the dataset. {cause} Or import into another dataset.");
    Failure::refused("DatasetMismatch", cause)
}

fn explain(error: LakeError) -> Failure {
    if error.is_bad_data() { misfit(error) } else { error.into() }
}

impl Kept {
    fn now(run: &Run, import: &Import, arrivals: &[Arrival]) -> Result<Self> {
        run.engine.read(|db| {
            let branch = required(db.branch(&import.dataset_rid, MASTER)?, &import.dataset_rid)?;
            let declared = db.schema(&branch.id, i64::MAX, None)?.map(|stored| stored.declared);
            if let Some(DeclaredSchema { reader, .. }) =
                declared.as_ref().filter(|it| it.reader != DataframeReader::Parquet)
            {
                return Err(misfit(format!(
                    "Its schema is for {reader} files, and an import makes Parquet unless `format` is RAW."
                )));
            }
            let Some(view) = branch.view.filter(|_| import.placement == Placement::Append) else {
                return Ok(Self { files: vec![], declared });
            };
            let spots = spots(db, Some(&view), arrivals, &run.job.rid)?;
            let replaced: HashSet<_> = spots.into_iter().map(|spot| spot.path).collect();
            let mut files = db.files(&view, FileQuery::default())?;
            files.retain(|file| is_table_data(&file.path) && !replaced.contains(&file.path));
            Ok(Self { files, declared })
        })
    }

    async fn schema(&self, lake: &Lake) -> Result<Option<SchemaRef>> {
        match &self.declared {
            None if self.files.is_empty() => Ok(None),
            _ => Ok(Some(
                Table::open(lake, &self.files, self.declared.as_ref()).await.map_err(explain)?.schema(),
            )),
        }
    }
}

/// Gives each arrival its Parquet in place of its content. Returns what detection decided.
pub(super) async fn parse(
    run: &Run,
    lake: &Lake,
    import: &Import,
    parsing: &Parsing,
    arrivals: &mut [Arrival],
) -> Result<Vec<String>> {
    let (kept, mut ingest) = (Kept::now(run, import, arrivals)?, Ingest::new(lake, parsing)?);
    if let Some(schema) = kept.schema(lake).await? {
        ingest = ingest.beside(&schema, kept.declared.is_some());
    }
    let incoming = |it: &Arrival| Incoming::pending(it.source.clone(), &it.blob);
    let (converted, notes) = ingest.convert(&arrivals.iter().map(incoming).collect::<Vec<_>>()).await?;
    for (arrival, Converted { blob, rows }) in arrivals.iter_mut().zip(converted) {
        arrival.rows = Some(rows);
        if let Some(blob) = blob {
            arrival.blob = blob;
        }
    }
    check_fit(run, lake, import, arrivals).await.map(|()| notes)
}

/// As late as may be, since another job may write meanwhile. Reading footers is too slow for the commit itself.
pub(super) async fn check_fit(run: &Run, lake: &Lake, import: &Import, arrivals: &[Arrival]) -> Result<()> {
    let Kept { mut files, declared } = Kept::now(run, import, arrivals)?;
    files.extend(
        arrivals
            .iter()
            .filter(|it| it.rows != Some(0))
            .map(|it| DataFile::uncommitted(&it.path, it.blob.blob())),
    );
    Table::open(lake, &files, declared.as_ref()).await.map_err(explain)?;
    Ok(())
}
