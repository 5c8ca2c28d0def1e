//! Turns what a file holds into batches of the table's schema. Everything here blocks.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema};
use outgate_model::schema::DataframeReader;

use crate::error::Misfit;
use crate::hive::partitions;
use crate::ingest::scan_detected;
use crate::pipe::Sink;
use crate::table::Piece;
use crate::text::chunks::Chunks;
use crate::text::csv::Columns;
use crate::text::parse::{Spelling, parse_text};
use crate::text::{Layout, TextFile, Typing};
use crate::types::conform::{assemble, trim};
use crate::{BATCH_BYTES, FileBatch, Result, Table, conform_batch, parquet_file};

/// Consecutive rows, with those of the wanted columns that their file has, in the file's own types.
pub(crate) struct Decoded {
    pub offset: u64,
    pub batch: RecordBatch,
}

impl Table {
    pub(crate) fn scan(&self, pieces: &[Piece], sink: Sink<FileBatch>) -> Result<()> {
        pieces.iter().try_for_each(|piece| self.scan_piece(piece, sink))
    }

    fn scan_piece(&self, piece: &Piece, sink: Sink<FileBatch>) -> Result<()> {
        let (source, path) = (&self.source, piece.file.path.as_str());
        let known = source.known(&piece.file)?;
        let blob = source.lake.open_file(&piece.file)?;
        {
            // Most writers put no checksums in a file, so a flipped bit would otherwise be a changed value.
            let mut verified = known.verified.lock();
            if !*verified {
                blob.verify()?;
                *verified = true;
            }
        }
        let folders =
            partitions(path)?.into_iter().map(|partition| (partition.name, partition.value)).collect();
        let shaper = Shaper { table: self, path: path.into(), folders };
        let sink = &mut |decoded| shaper.emit(decoded, sink);
        if source.reader == DataframeReader::Parquet {
            return parquet_file::read(
                &blob,
                path,
                &known.summary,
                self.schema.fields(),
                piece.groups.clone(),
                sink,
            );
        }
        let typing =
            Typing { declared: &source.fields, wanted: self.schema.fields(), spelling: &Spelling::default() };
        if let Some(detection) = &source.detected {
            return scan_detected(blob, path, detection, typing, sink);
        }
        let file = TextFile::declared(blob, path);
        let mut chunks = Chunks::open(&file)?;
        let layout = match source.reader {
            DataframeReader::Csv => {
                Columns::declared(&mut chunks, &source.fields, &source.csv)?.map(Layout::Csv)
            }
            _ => Some(Layout::JsonLines),
        };
        layout.map_or(Ok(()), |layout| layout.scan(&mut chunks, typing, |_| Ok(()), sink))
    }
}

struct Shaper<'a> {
    table: &'a Table,
    path: Arc<str>,
    folders: HashMap<String, Option<String>>,
}

impl Shaper<'_> {
    /// Splits before converting, because a dictionary's one large value may stand for many rows.
    fn emit(&self, Decoded { offset, batch }: Decoded, sink: Sink<FileBatch>) -> Result<()> {
        let rows = batch.num_rows();
        let absent = self.table.schema.fields().len().saturating_sub(batch.num_columns());
        let bytes = batch.columns().iter().map(|column| weight(column)).sum::<usize>() + absent * rows * 8;
        if rows > 1 && bytes > 2 * BATCH_BYTES {
            let half = rows / 2;
            self.emit(Decoded { offset, batch: batch.slice(0, half) }, sink)?;
            return self
                .emit(Decoded { offset: offset + half as u64, batch: batch.slice(half, rows - half) }, sink);
        }
        let place = |row: usize| format!("In the file `{}`, row {}", self.path, offset + row as u64 + 1);
        let present: HashMap<_, _> =
            batch.schema_ref().fields().iter().map(|f| f.name()).zip(batch.columns()).collect();
        let schema = &self.table.schema;
        let columns = schema.fields().iter().map(|field| match present.get(field.name()) {
            Some(column) if !column.data_type().is_null() => Ok(ArrayRef::clone(column)),
            _ => self.absent(field, rows).map_err(|misfit| misfit.at(place(0), field.name())),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let found = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let found = assemble(&Arc::new(Schema::new(found.collect::<Vec<_>>())), columns, rows)?;
        sink(FileBatch { file: self.path.clone(), offset, batch: conform_batch(&found, schema, &place)? })
    }

    fn absent(&self, field: &Field, rows: usize) -> Result<ArrayRef, Misfit> {
        match self.folders.get(field.name()) {
            Some(Some(text)) => {
                let value = parse_text(&[Some(text)], field.data_type(), &Spelling::default())?;
                Ok(take(&value, &UInt32Array::from_value(0, rows), None)?)
            }
            _ => Ok(new_null_array(field.data_type(), rows)),
        }
    }
}

/// About how many bytes a decoded array takes once no two values share any.
fn weight(array: &dyn Array) -> usize {
    let lengths = |views: &[u128]| views.iter().map(|view| 4 + *view as u32 as usize).sum();
    match array.data_type() {
        DataType::Utf8View => lengths(array.as_string_view().views()),
        DataType::BinaryView => lengths(array.as_binary_view().views()),
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| weight(column)).sum(),
        DataType::List(_) => {
            weight(&trim(array.as_list::<i32>().offsets(), array.as_list::<i32>().values()).1)
        }
        DataType::Map(..) => weight(&trim(array.as_map().offsets(), array.as_map().entries()).1),
        other => array.len() * other.primitive_width().unwrap_or(1),
    }
}
