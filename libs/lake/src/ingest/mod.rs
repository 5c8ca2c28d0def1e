//! Users' files as typed tables.
//!
//! Every value of a text file is surveyed, so no type rests on a sample. Large files are converted meanwhile with
//! the types of their first rows, and are converted again only if the survey finds others.

mod detected;
mod facts;
mod header;
mod json_rows;
mod ordinary;
mod parallel;
mod plan;
mod sample;
mod settings;
mod survey;
pub(crate) mod write;

use std::fs::File;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
pub(crate) use detected::scan_detected;
use futures::TryStreamExt;
use futures::stream::BoxStream;
pub use json_rows::JsonRows;
use outgate_model::dataset::{Blob, DataFile};
use outgate_model::parsing::{FileFormat, Parsing};
use outgate_model::schema::DeclaredSchema;
use plan::{Known, Plan};
use settings::{Settings, table_name};
pub use settings::{check_parsing, format_of, is_converted, parquet_path};
use survey::{SURVEY_CHUNK_BYTES, Survey, survey};
use write::{Output, Surveying};

use crate::blob_file::{BlobFile, Source};
use crate::hive::partitions;
use crate::pipe::{Sink, blocking, pipe};
use crate::text::chunks::{Chunks, unzipped};
use crate::text::parse::Spelling;
use crate::text::{Layout, Typing};
use crate::types::conform::assemble;
use crate::{Lake, LakeError, PendingBlob, Result, Table, foundry_schema};

#[derive(Debug, Clone)]
pub struct Incoming {
    /// Its path, for its ending, its `name=value/` folders, and errors.
    name: String,
    blob: Blob,
    /// The blob is only the start of a text file.
    is_partial: bool,
    in_place: Option<Arc<File>>,
}

impl Incoming {
    pub fn stored(file: &DataFile) -> Self {
        Self { name: file.path.clone(), blob: file.blob.clone(), is_partial: false, in_place: None }
    }

    /// It can be read for as long as `blob` is not dropped.
    pub fn pending(name: String, blob: &PendingBlob) -> Self {
        Self { name, blob: blob.blob().clone(), is_partial: false, in_place: blob.in_place.clone() }
    }

    /// The same, if its blob may be only the start of it.
    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }
}

pub struct Converted {
    /// Absent if the file was Parquet already, and serves as it is.
    pub blob: Option<PendingBlob>,
    pub rows: u64,
}

pub struct Preview {
    /// The first rows. Each file's have their own schema.
    pub batches: Vec<RecordBatch>,
    pub schema: SchemaRef,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Ingest {
    lake: Lake,
    settings: Arc<Settings>,
    known: Known,
}

/// What a survey sends on as it goes, so that it stops when no one waits for it.
enum Finding {
    Note(String),
    Part(Survey),
}

enum Guessed {
    Right(Vec<Converted>, Vec<String>),
    Wrong(Plan, Survey),
}

impl Ingest {
    pub fn new(lake: &Lake, parsing: &Parsing) -> Result<Self> {
        Ok(Self { lake: lake.clone(), settings: Arc::new(Settings::new(parsing)?), known: Known::default() })
    }

    /// For files that join a table. Its columns keep their types where the values fit or, if those were
    /// declared, in any case.
    pub fn beside(self, table: &Schema, is_declared: bool) -> Self {
        Self { known: Known { fields: table.fields().clone(), are_binding: is_declared }, ..self }
    }

    /// Whether a preview needs all of the file.
    pub fn is_parquet(&self, name: &str) -> Result<bool> {
        Ok(self.settings.format(name)? == FileFormat::Parquet)
    }

    /// One for each file, and what detection decided. All the text files get the same columns.
    pub async fn convert(&self, files: &[Incoming]) -> Result<(Vec<Converted>, Vec<String>)> {
        // Whatever stops a guess is found again, and told properly, by the survey that then runs alone.
        let (plan, survey) = match self.convert_by_guess(files).await.unwrap_or(None) {
            Some(Guessed::Right(converted, notes)) => return Ok((converted, notes)),
            Some(Guessed::Wrong(plan, survey)) => (plan, survey),
            None => self.plan(files, None).await?,
        };
        let mut converted = vec![];
        for file in files {
            converted.push(match self.is_parquet(&file.name)? {
                true => self.convert_parquet(file).await?,
                false => self.store(self.encode(file, (&plan, &survey), None)?).await?,
            });
        }
        Ok((converted, plan.notes))
    }

    /// Converts large text files with the types of their first rows, and surveys all of them on the way.
    async fn convert_by_guess(&self, files: &[Incoming]) -> Result<Option<Guessed>> {
        for file in files {
            if file.blob.size < 2 * SURVEY_CHUNK_BYTES as u64 || self.is_parquet(&file.name)? {
                return Ok(None);
            }
        }
        let (guess, start) = self.plan(files, Some(1)).await?;
        let surveying = Some(Surveying { order: self.settings.spelling.date_order });
        let (mut whole, mut converted) = (Survey::default(), vec![]);
        for file in files {
            converted.push(
                self.store_surveyed(self.encode(file, (&guess, &start), surveying)?, &mut whole).await?,
            );
        }
        whole.titles = start.titles;
        let plan = self.decide(&whole)?;
        let is_right = (&plan.fields, plan.spelling) == (&guess.fields, guess.spelling)
            && whole.columns.keys().eq(start.columns.keys());
        Ok(Some(if is_right { Guessed::Right(converted, plan.notes) } else { Guessed::Wrong(plan, whole) }))
    }

    fn encode(
        &self,
        file: &Incoming,
        (plan, survey): (&Plan, &Survey),
        surveying: Option<Surveying>,
    ) -> Result<BoxStream<'static, Result<Output>>> {
        let (declared, spelling, wanted) =
            (plan.fields.clone(), plan.spelling, own_fields(plan, survey, file)?);
        Ok(self.read_text(file, move |layout, chunks, _, sink| {
            let typing = Typing { declared: &declared, wanted: &wanted, spelling: &spelling };
            write::from_text(layout, chunks, typing, surveying, sink)
        }))
    }

    /// Goes by the first rows of each file alone.
    pub async fn preview(&self, files: &[Incoming], row_limit: usize) -> Result<Preview> {
        let (plan, _) = self.plan(files, Some(1)).await?;
        let mut preview = Preview {
            batches: vec![],
            schema: Arc::new(Schema::new(plan.fields.clone())),
            notes: plan.notes,
        };
        let mut left = row_limit;
        for file in files {
            let (mut batches, _unzipped) = match self.is_parquet(&file.name)? {
                true => {
                    let (table, file, unzipped) = self.open_parquet(file).await?;
                    if preview.schema.fields().is_empty() {
                        preview.schema = table.schema();
                    }
                    (Box::pin(table.rows(&[file]).map_ok(|rows| rows.batch)) as BoxStream<_>, unzipped)
                }
                false => {
                    (self.first_rows(file, Arc::new(Schema::new(plan.fields.clone())), plan.spelling), None)
                }
            };
            while left > 0
                && let Some(batch) = batches.try_next().await?
            {
                let taken = batch.num_rows().min(left);
                preview.batches.push(batch.slice(0, taken));
                left -= taken;
            }
        }
        Ok(preview)
    }

    fn first_rows(
        &self,
        file: &Incoming,
        schema: SchemaRef,
        spelling: Spelling,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        self.read_text(file, move |layout, chunks, _, sink| {
            let (file, fields) = (chunks.file, schema.fields());
            let Some(chunk) = layout.next_chunk(chunks, SURVEY_CHUNK_BYTES)? else { return Ok(()) };
            layout.each_batch(file, &chunk, fields.len(), &mut |rows| {
                let batch = rows.decode(
                    file,
                    Typing { declared: fields, wanted: fields, spelling: &spelling },
                    None,
                )?;
                sink(assemble(&schema, write::all_columns(&batch, fields), batch.num_rows())?)
            })
        })
    }

    fn open(&self, file: &Incoming) -> Result<BlobFile> {
        let what = format!("the file `{}`", file.name);
        match &file.in_place {
            Some(open) => Ok(BlobFile::new(Source::Local(open.clone()), &file.blob, what)),
            None => self.lake.open(&file.blob, what),
        }
    }

    /// `work` starts at the first row of data, and is given any note about what came before.
    fn read_text<T: Send + 'static>(
        &self,
        file: &Incoming,
        work: impl FnOnce(&Layout, &mut Chunks, Option<String>, Sink<T>) -> Result<()> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (ingest, file) = (self.clone(), file.clone());
        pipe(move |sink| {
            let text = ingest.settings.text_file(ingest.open(&file)?, &file.name, file.is_partial);
            let mut chunks = Chunks::open(&text)?;
            let (layout, note) = header::layout(&mut chunks, &ingest.settings)?;
            work(&layout, &mut chunks, note, sink)
        })
    }

    async fn plan(&self, files: &[Incoming], most_chunks: Option<usize>) -> Result<(Plan, Survey)> {
        let (mut whole, order) = (Survey::default(), self.settings.spelling.date_order);
        for file in files {
            if self.is_parquet(&file.name)? {
                continue;
            }
            let mut findings = self.read_text(file, move |layout, chunks, note, sink| {
                note.map(Finding::Note).map(&mut *sink).transpose()?;
                survey(layout, chunks, order, &mut |part| sink(Finding::Part(part)))
            });
            // The first part has only the names.
            let mut left = most_chunks.map_or(usize::MAX, |chunks| chunks + 1);
            while left > 0
                && let Some(finding) = findings.try_next().await?
            {
                match finding {
                    Finding::Note(note) => whole.titles.push(note),
                    Finding::Part(part) => {
                        whole.merge(part)?;
                        left -= 1;
                    }
                }
            }
        }
        Ok((self.decide(&whole)?, whole))
    }

    fn decide(&self, whole: &Survey) -> Result<Plan> {
        let titles = &whole.titles;
        if whole.columns.is_empty() && whole.row_count > 0 {
            return Err(LakeError::Schema("the rows have no columns. Give each object a member".into()));
        }
        let mut plan = Plan::new(whole, self.settings.given.as_ref(), &self.known, self.settings.spelling)?;
        let more = (titles.len() > 1).then(|| format!("So are lines of {} more files.", titles.len() - 1));
        plan.notes.splice(0..0, titles.first().cloned().into_iter().chain(more));
        Ok(plan)
    }

    async fn store(&self, output: BoxStream<'static, Result<Output>>) -> Result<Converted> {
        self.store_surveyed(output, &mut Survey::default()).await
    }

    async fn store_surveyed(
        &self,
        mut output: BoxStream<'static, Result<Output>>,
        whole: &mut Survey,
    ) -> Result<Converted> {
        let (mut writer, mut rows) = (self.lake.writer().await?, 0);
        while let Some(piece) = output.try_next().await? {
            match piece {
                Output::Bytes(bytes) => writer.write(bytes).await?,
                Output::Rows(count) => rows += count,
                Output::Survey(part) => whole.merge(part)?,
            }
        }
        Ok(Converted { blob: Some(writer.finish_pending().await?), rows })
    }

    /// The file as a table, in the given types if there are any. Also the blob that it had to be unzipped into.
    async fn open_parquet(&self, file: &Incoming) -> Result<(Table, DataFile, Option<PendingBlob>)> {
        let (ingest, owned) = (self.clone(), file.clone());
        let zipped = blocking(move || {
            let blob = ingest.open(&owned)?;
            Ok(unzipped(&blob).map_err(|error| blob.failure(error))?.1.then_some(blob))
        });
        let mut plain = None;
        if let Some(zipped) = zipped.await? {
            let (name, limit) = (file.name.clone(), self.settings.max_unzipped_bytes());
            plain = self.store(pipe(move |sink| write::from_gzip(&zipped, &name, limit, sink))).await?.blob;
        }
        let data = DataFile::uncommitted(
            &table_name(&file.name),
            plain.as_ref().map_or(&file.blob, PendingBlob::blob),
        );
        let declared = self.settings.given.as_ref().map(|given| DeclaredSchema {
            schema: foundry_schema(&Schema::new(given.clone())),
            reader: Default::default(),
            csv: Default::default(),
            detected: None,
        });
        Ok((Table::open(&self.lake, std::slice::from_ref(&data), declared.as_ref()).await?, data, plain))
    }

    async fn convert_parquet(&self, file: &Incoming) -> Result<Converted> {
        let (table, data, blob) = self.open_parquet(file).await?;
        if self.settings.given.is_none() {
            return Ok(Converted { blob, rows: table.row_count(&[data]).unwrap_or(0) });
        }
        let pieces = table.pieces(&[data], 0, 1)?;
        self.store(pipe(move |sink| write::from_table(&table, &pieces, sink))).await
    }
}

/// Without the columns that only the file's `name=value/` folders give, which nulls in it would hide.
fn own_fields(plan: &Plan, survey: &Survey, file: &Incoming) -> Result<Fields> {
    let folders = partitions(&file.name)?;
    let is_folder = |name: &String| {
        !survey.columns.contains_key(name) && folders.iter().any(|folder| folder.name == *name)
    };
    Ok(plan.fields.iter().filter(|field| !is_folder(field.name())).cloned().collect())
}
