//! Writes rows that come in any order as one Parquet file for each of their days.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::mem;

use arrow::array::{Date32Array, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use parquet::arrow::ArrowWriter;

use crate::ingest::write::writer;
use crate::pipe::blocking;
use crate::{BlobWriter, Lake, LakeError, PendingBlob, Result};

const ROW_GROUP_BYTES: usize = 24 << 20;
/// So many rows are held before they are sorted into days.
const HELD_BYTES: usize = 16 << 20;
const MOST_DAYS: usize = 10_000;

/// Days since 1970.
type Day = Option<i32>;

struct Parquet {
    encoder: ArrowWriter<Vec<u8>>,
    blob: BlobWriter,
    rows: u64,
}

impl Parquet {
    async fn new(lake: &Lake, schema: &SchemaRef) -> Result<Self> {
        Ok(Self { encoder: writer(schema.fields())?, blob: lake.writer().await?, rows: 0 })
    }

    async fn write(self, batch: RecordBatch) -> Result<Self> {
        let (Self { mut encoder, mut blob, rows }, count) = (self, batch.num_rows() as u64);
        let mut encoder = blocking(move || {
            encoder.write(&batch)?;
            if encoder.memory_size() > ROW_GROUP_BYTES {
                encoder.flush()?;
            }
            Ok(encoder)
        })
        .await?;
        blob.write(mem::take(encoder.inner_mut()).into()).await?;
        Ok(Self { encoder, blob, rows: rows + count })
    }

    async fn finish(mut self) -> Result<(PendingBlob, u64)> {
        let rest = blocking(move || Ok(self.encoder.into_inner()?)).await?;
        self.blob.write(rest.into()).await?;
        Ok((self.blob.finish_pending().await?, self.rows))
    }
}

/// Rows by day, in a temporary file: an open Parquet writer for each day would take too much memory.
struct Spill {
    file: FileWriter<BufWriter<File>>,
    held: Vec<(RecordBatch, Date32Array)>,
    held_bytes: usize,
    /// The places of each day's batches in the file.
    places: BTreeMap<Day, Vec<usize>>,
    count: usize,
}

fn spill_failure(error: ArrowError) -> LakeError {
    LakeError::storage("sort rows into days")(std::io::Error::other(error))
}

impl Spill {
    fn flush(&mut self) -> Result<(), ArrowError> {
        let held = mem::take(&mut self.held);
        let mut rows: BTreeMap<Day, Vec<u32>> = BTreeMap::new();
        held.iter()
            .flat_map(|(_, days)| days)
            .zip(0..)
            .for_each(|(day, row)| rows.entry(day).or_default().push(row));
        let all = concat_batches(self.file.schema(), held.iter().map(|(batch, _)| batch))?;
        drop(held);
        for (day, rows) in rows {
            self.file.write(&take_record_batch(&all, &UInt32Array::from(rows))?)?;
            self.places.entry(day).or_default().push(self.count);
            self.count += 1;
        }
        self.held_bytes = 0;
        Ok(())
    }
}

enum State {
    Whole(Box<Parquet>),
    ByDay(Box<Spill>),
}

/// Its methods take it by value, since they hand it to another thread.
pub struct PartitionedWriter {
    lake: Lake,
    schema: SchemaRef,
    state: State,
}

impl PartitionedWriter {
    /// Without `by_day`, it writes one file.
    pub async fn new(lake: &Lake, schema: &SchemaRef, by_day: bool) -> Result<Self> {
        let state = if by_day {
            let file = tempfile::tempfile_in(lake.scratch_dir())
                .map_err(LakeError::storage("sort rows into days"))?;
            let file = FileWriter::try_new_buffered(file, schema).map_err(spill_failure)?;
            State::ByDay(Box::new(Spill {
                file,
                held: vec![],
                held_bytes: 0,
                places: BTreeMap::new(),
                count: 0,
            }))
        } else {
            State::Whole(Box::new(Parquet::new(lake, schema).await?))
        };
        Ok(Self { lake: lake.clone(), schema: schema.clone(), state })
    }

    /// `days` has each row's, if the rows go by day.
    pub async fn write(self, batch: RecordBatch, days: Option<Date32Array>) -> Result<Self> {
        let state = match self.state {
            State::Whole(parquet) => State::Whole(Box::new(parquet.write(batch).await?)),
            State::ByDay(mut spill) => {
                let days = days.unwrap_or_else(|| Date32Array::new_null(batch.num_rows()));
                spill.held_bytes += batch.get_array_memory_size();
                spill.held.push((batch, days));
                State::ByDay(if spill.held_bytes > HELD_BYTES { flushed(spill).await? } else { spill })
            }
        };
        Ok(Self { state, ..self })
    }

    /// Each file with its day and its number of rows. There is at least one.
    pub async fn finish(self) -> Result<Vec<(Day, PendingBlob, u64)>> {
        let Spill { file, mut places, .. } = match self.state {
            State::Whole(parquet) => {
                return parquet.finish().await.map(|(blob, rows)| vec![(None, blob, rows)]);
            }
            State::ByDay(spill) => *flushed(spill).await?,
        };
        let open = move || {
            FileReader::try_new(file.into_inner()?.into_inner().map_err(|error| error.into_error())?, None)
        };
        let (mut reader, mut files) = (blocking(move || open().map_err(spill_failure)).await?, vec![]);
        if places.is_empty() {
            places.insert(None, vec![]);
        }
        for (day, places) in places {
            let mut parquet = Parquet::new(&self.lake, &self.schema).await?;
            for place in places {
                let read =
                    move || Ok((reader.set_index(place).and_then(|()| reader.next().transpose()), reader));
                let batch;
                (batch, reader) = blocking(read).await?;
                parquet = parquet.write(batch.map_err(spill_failure)?.ok_or(LakeError::Stopped)?).await?;
            }
            let (blob, rows) = parquet.finish().await?;
            files.push((day, blob, rows));
        }
        Ok(files)
    }
}

async fn flushed(mut spill: Box<Spill>) -> Result<Box<Spill>> {
    let spill = blocking(move || spill.flush().map(|()| spill).map_err(spill_failure)).await?;
    if spill.places.len() > MOST_DAYS {
        return Err(LakeError::Settings(format!(
            "`timeColumn` has more than {MOST_DAYS} days. Choose another, or none"
        )));
    }
    Ok(spill)
}
