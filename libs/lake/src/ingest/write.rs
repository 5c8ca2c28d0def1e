//! Makes Parquet. Everything here blocks, and hands on the file's bytes as they are made.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::mem;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{FieldRef, Fields, Schema};
use bytes::Bytes;
use outgate_model::parsing::DateOrder;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::ordinary::ordinary;
use super::parallel::each_chunk;
use super::survey::Survey;
use crate::blob_file::BlobFile;
use crate::pipe::Sink;
use crate::table::Piece;
use crate::text::chunks::{Chunk, Chunks, too_much_unzipped, unzipped};
use crate::text::{Layout, TextFile, Typing};
use crate::{LakeError, Result, Table};

/// So much text makes one row group.
const CHUNK_BYTES: usize = 12 << 20;
/// A dictionary for each of more columns than this would take too much memory.
const MOST_DICTIONARIES: usize = 500;
/// A column with more distinct values than fit in this is written plainly.
const DICTIONARY_BYTES: usize = 64 << 10;

pub(super) enum Output {
    Bytes(Bytes),
    Rows(u64),
    Survey(Survey),
}

impl From<ParquetError> for LakeError {
    fn from(error: ParquetError) -> Self {
        Self::Schema(format!("Parquet cannot hold it ({error}). Give `schema` other types"))
    }
}

pub(crate) fn writer(fields: &Fields) -> Result<ArrowWriter<Vec<u8>>> {
    let schema = Arc::new(Schema::new(fields.clone()));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_dictionary_enabled(schema.flattened_fields().len() <= MOST_DICTIONARIES)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    Ok(ArrowWriter::try_new(vec![], schema, Some(properties.build()))?)
}

/// One for each field, with nulls for those that the batch lacks.
pub(super) fn all_columns(batch: &RecordBatch, fields: &Fields) -> Vec<ArrayRef> {
    let present: HashMap<_, _> =
        batch.schema_ref().fields().iter().map(|field| field.name()).zip(batch.columns()).collect();
    let column = |field: &FieldRef| match present.get(field.name()) {
        Some(column) => ArrayRef::clone(column),
        None => new_null_array(field.data_type(), batch.num_rows()),
    };
    fields.iter().map(column).collect()
}

/// Asks for a survey of the rows while they are converted.
#[derive(Clone, Copy)]
pub(super) struct Surveying {
    /// The one that was set.
    pub order: Option<DateOrder>,
}

fn row_group(
    (file, layout, typing): (&TextFile, &Layout, Typing),
    factory: &ArrowRowGroupWriterFactory,
    surveying: Option<Surveying>,
    chunk: Chunk,
) -> Result<(Vec<ArrowColumnChunk>, u64, Survey)> {
    let mut survey = Survey::default();
    // The group's number matters only to encryption.
    let (mut writers, mut count) = (factory.create_column_writers(0)?, 0);
    layout.each_batch(file, &chunk, typing.declared.len(), &mut |rows| {
        let mut ready = ordinary(&rows, typing);
        surveying.map(|it| survey.add(file, &rows, it.order, &ready)).transpose()?;
        let rest = typing
            .wanted
            .iter()
            .filter(|field| !ready.contains_key(field.name().as_str()))
            .cloned()
            .collect();
        let batch = rows.decode(file, Typing { wanted: &rest, ..typing }, None)?;
        let (mut writers, mut rest) = (writers.iter_mut(), all_columns(&batch, &rest).into_iter());
        for field in typing.wanted {
            let column =
                ready.remove(field.name().as_str()).or_else(|| rest.next()).ok_or(LakeError::Stopped)?;
            compute_leaves(field, &column)?
                .iter()
                .zip(&mut writers)
                .try_for_each(|(leaf, writer)| writer.write(leaf))?;
        }
        count += batch.num_rows() as u64;
        Ok(())
    })?;
    drop(chunk);
    Ok((writers.into_iter().map(|writer| writer.close()).collect::<Result<_, _>>()?, count, survey))
}

pub(super) fn from_text(
    layout: &Layout,
    chunks: &mut Chunks,
    typing: Typing,
    surveying: Option<Surveying>,
    sink: Sink<Output>,
) -> Result<()> {
    let ((mut parquet, factory), file) = (writer(typing.wanted)?.into_serialized_writer()?, chunks.file);
    let encode = |chunk| row_group((file, layout, typing), &factory, surveying, chunk);
    sink(Output::Survey(Survey::of_names(layout)))?;
    each_chunk(layout, chunks, CHUNK_BYTES, encode, &mut |(columns, count, survey)| {
        sink(Output::Survey(survey))?;
        if count > 0 {
            let mut group = parquet.next_row_group()?;
            columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
            group.close()?;
        }
        sink(Output::Rows(count))?;
        sink(Output::Bytes(mem::take(parquet.inner_mut()).into()))
    })?;
    sink(Output::Bytes(parquet.into_inner()?.into()))
}

/// The rows of one Parquet file, in the table's types.
pub(super) fn from_table(table: &Table, piece: &[Piece], sink: Sink<Output>) -> Result<()> {
    let mut parquet = writer(table.schema.fields())?;
    table.scan(piece, &mut |rows| {
        parquet.write(&rows.batch)?;
        if parquet.memory_size() > 2 * CHUNK_BYTES {
            parquet.flush()?;
        }
        sink(Output::Rows(rows.batch.num_rows() as u64))?;
        sink(Output::Bytes(mem::take(parquet.inner_mut()).into()))
    })?;
    sink(Output::Bytes(parquet.into_inner()?.into()))
}

pub(super) fn from_gzip(blob: &BlobFile, path: &str, limit: u64, sink: Sink<Output>) -> Result<()> {
    let mut input = unzipped(blob).map_err(|error| blob.failure(error))?.0.take(limit.saturating_add(1));
    loop {
        let piece = input.fill_buf().map_err(|error| blob.blame(path, "gzip", error.to_string()))?;
        let piece = Bytes::copy_from_slice(piece);
        input.consume(piece.len());
        match (input.limit(), piece.is_empty()) {
            (0, _) => return Err(LakeError::file(path, too_much_unzipped(limit))),
            (_, true) => return Ok(()),
            _ => sink(Output::Bytes(piece))?,
        }
    }
}
