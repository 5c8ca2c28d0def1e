//! Imports of a table or a query's result.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use outgate_connector::Destination;
use outgate_connector::results::{Outline, Part, Reader, Rowset, TableSource, Wanted};
use outgate_connector::tables::TableDestination;
use outgate_engine::{Engine, Failure, Result};
use outgate_lake::{JsonRows, Lake, Lifetime, PartitionedWriter};
use outgate_model::connection::ConnectionConfig;
use outgate_model::dataset::Input;
use outgate_model::ids::Rid;
use outgate_model::import::{BigqueryImport, Cursor};
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::commit::Harvest;
use super::cursor::Sieve;
use super::job::Attempt;
use super::placing::Arrival;
use super::timing::Timing;
use super::{fetch, table};

/// Each holds a few batches.
const PARTS_AT_ONCE: usize = 3;
/// A job that must stop waits no longer than this for its clean-up.
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(120);
const NOT_THROUGH_GCS: &str = "The data carries labels that Outgate exported it with, and no officer has approved \
    `gcsBucket` for them. So it is read directly.";

pub(super) fn tables_of(destination: Destination) -> Result<Arc<dyn TableDestination>> {
    if let Destination::Tables(tables) = destination { Ok(tables) } else { Err(Failure::wrong_destination()) }
}

/// A result that has been checked, and not yet read.
pub(super) struct Reading<'a> {
    pub source: &'a dyn TableSource,
    pub wanted: Wanted<'a>,
    pub outline: Outline,
    json: Arc<JsonRows>,
    sieve: Option<Sieve>,
    pub timing: Timing,
}

impl<'a> Reading<'a> {
    pub async fn new(
        engine: &Engine,
        tables: &'a dyn TableDestination,
        config: &'a BigqueryImport,
        cursor: Option<&Cursor>,
    ) -> Result<Self> {
        let source = tables.source().ok_or_else(Failure::wrong_destination)?;
        let wanted = Wanted { config, from: cursor.and_then(|cursor| cursor.highest) };
        let outline = source.outline(wanted).await?;
        let (json, mut sieve) = (Arc::new(JsonRows::new(&outline.fields)?), None);
        if let Some(column) = &config.incremental_column {
            sieve = Some(Sieve::new(&engine.lake, &json.schema, column, cursor).await?);
        }
        let timing = Timing::new(config, &json.schema, engine.read(|db| Ok(db.now()?))?)?;
        Ok(Self { source, wanted, outline, json, sieve, timing })
    }

    /// All that Outgate has delivered to the tables. Ask again once they have been read.
    pub fn delivered(&self, engine: &Engine) -> Result<Vec<Input>> {
        engine.read(|db| Ok(db.written_into(self.outline.places.iter().map(|place| (place.clone(), 0)))?))
    }

    /// Each part rests in the lake while it is parsed.
    pub fn batches(
        &self,
        lake: &Lake,
        parts: BoxStream<'static, outgate_connector::Result<Part>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (lake, json) = (lake.clone(), self.json.clone());
        let stored = parts.err_into::<Failure>().enumerate().map(move |(index, part)| {
            let (lake, json) = (lake.clone(), json.clone());
            async move {
                let blob = fetch::store(&lake, part?.err_into().boxed(), Lifetime::Passing, drop).await?;
                Ok::<_, Failure>(
                    json.read(&lake, blob, format!("part {} of the result", index + 1)).err_into::<Failure>(),
                )
            }
        });
        // Pages keep their order, which a query may have given them.
        match self.wanted.config.gcs_bucket {
            Some(_) => stored
                .map(|part| futures::stream::once(part).try_flatten().boxed())
                .flatten_unordered(PARTS_AT_ONCE)
                .boxed(),
            None => stored.buffered(1).try_flatten().boxed(),
        }
    }

    /// The new ones among these rows, as they go into the dataset.
    pub fn take(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let new = self.sieve.as_mut().map(|sieve| sieve.new_rows(&batch)).transpose()?;
        self.timing.stamped(new.unwrap_or(batch))
    }
}

pub(crate) fn with_connection(connection: &Rid, mut delivered: Vec<Input>) -> Vec<Input> {
    delivered.retain(|input| input.rid != *connection);
    delivered.insert(0, Input::whole(connection.clone()));
    delivered
}

impl Attempt {
    /// What it makes at the source is removed however it ends.
    pub(super) async fn gather_rows(&self, config: &BigqueryImport) -> Result<Harvest> {
        let (run, engine) = (&self.run, &self.run.engine);
        let tables = tables_of(engine.open(&self.connection).await?)?;
        let mut is_begun = run.job.fence > 1;
        let harvest = run.interruptible(self.read_rows(&*tables, config, &mut is_begun)).await;
        if let Some(source) = tables.source().filter(|_| is_begun) {
            run.phase("clean");
            let why = match timeout(LONGEST_CLEAN_UP, source.clean_up(config, self.reader())).await {
                Ok(Ok(())) => return harvest,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "BigQuery did not answer in time.".to_owned(),
            };
            run.warn(format!("A temporary table or files named outgate_temp_… may remain. {why}"));
        }
        harvest
    }

    fn reader(&self) -> Reader<'_> {
        Reader { job: &self.run.job.rid, attempt: self.run.job.fence }
    }

    /// Going on from the cursor of another one would pass over rows in silence.
    fn dataset_of_cursor(&self, config: &BigqueryImport) -> Result<String> {
        let ConnectionConfig::Bigquery(connection) = &self.connection.config else {
            return Err(Failure::wrong_destination());
        };
        let dataset = config.dataset.as_ref().or(connection.dataset.as_ref());
        let now = dataset.iter().fold(connection.project_id.clone(), |project, it| format!("{project}.{it}"));
        match self.import.cursor.as_ref().filter(|cursor| cursor.dataset != now) {
            None => Ok(now),
            Some(Cursor { dataset: then, .. }) => Err(Failure::refused(
                "ImportSourceChanged",
                format!(
                    "The import's cursor is from {then}, and it now reads {now}. Reset it, to bring every row there."
                ),
            )),
        }
    }

    fn note_inputs(&self, reading: &Reading) -> Result<Vec<Input>> {
        let inputs = with_connection(&self.connection.rid, reading.delivered(&self.run.engine)?);
        self.note(|import| import.inputs.clone_from(&inputs));
        Ok(inputs)
    }

    async fn read_rows(
        &self,
        tables: &dyn TableDestination,
        config: &BigqueryImport,
        is_begun: &mut bool,
    ) -> Result<Harvest> {
        let (run, engine, cursor) = (&self.run, &self.run.engine, self.import.cursor.as_ref());
        run.phase("check");
        let dataset = self.dataset_of_cursor(config)?;
        let direct = BigqueryImport { gcs_bucket: None, ..config.clone() };
        let mut reading = Reading::new(engine, tables, config, cursor).await?;
        let inputs = self.note_inputs(&reading)?;
        if config.gcs_bucket.is_some()
            && !engine.read(|db| Ok(db.labels_of_inputs(&inputs[1..])?))?.0.is_empty()
        {
            run.warn(NOT_THROUGH_GCS);
            reading.wanted.config = &direct;
        }
        run.phase("query");
        *is_begun = true;
        let arrivals = self.fetch_rows(&mut reading).await;
        // Even after a failure, whose cause is only for those who may read the data.
        let (inputs, arrivals) = (self.note_inputs(&reading)?, arrivals?);
        table::check_fit(run, &self.lake, &self.import, &arrivals).await?;
        let cursor = match reading.sieve {
            Some(sieve) => sieve.finish(&self.lake, dataset).await?,
            None => None,
        };
        Ok(Harvest { inputs, arrivals, unchanged: vec![], cursor })
    }

    async fn fetch_rows(&self, reading: &mut Reading<'_>) -> Result<Vec<Arrival>> {
        let run = &self.run;
        let Rowset { parts, row_count } =
            reading.source.read(reading.wanted, &reading.outline, self.reader()).await?;
        run.phase("fetch");
        run.note(|record| record.expected.rows_written = row_count.unwrap_or(0));
        let mut writer =
            PartitionedWriter::new(&self.lake, &reading.timing.schema, reading.timing.is_by_day()).await?;
        let (mut batches, mut count) = (reading.batches(&self.lake, parts), 0);
        while let Some(batch) = batches.try_next().await? {
            count += batch.num_rows() as u64;
            let batch = block_in_place(|| reading.take(batch))?;
            let days = reading.timing.days(&batch)?;
            writer = writer.write(batch, days).await?;
            run.note(|record| record.counts.rows_written = count);
            run.failpoint("after_import_rows").await;
        }
        if let Some(expected) = row_count.filter(|expected| *expected != count) {
            return Err(Failure::refused(
                "RowsMissing",
                format!("The result has {expected} rows, and {count} arrived. Run it again."),
            ));
        }
        let arrival = |(day, blob, rows)| {
            let path = format!("{}part-{}.parquet", reading.timing.folder(day), run.job.rid.locator());
            Arrival { object: None, source: path.clone(), path, blob, rows: Some(rows) }
        };
        Ok(writer.finish().await?.into_iter().map(arrival).collect())
    }
}
