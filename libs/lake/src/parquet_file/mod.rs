//! Reads Parquet a page at a time, so that memory does not grow with a row group.

mod footer;
mod int96;
mod layout;
mod pages;
mod skim;

use std::collections::HashSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use self::layout::Layout;
use self::pages::Group;
use crate::blob_file::BlobFile;
use crate::pipe::Sink;
use crate::scan::Decoded;
use crate::types::check_fields;
use crate::types::conform::assemble;
use crate::{BATCH_BYTES, BATCH_ROWS, LakeError, Result};

/// The little that is kept of a footer while a table is open.
#[derive(Default)]
pub(crate) struct Summary {
    pub group_rows: Vec<u64>,
    /// The `INT96` leaf columns that need nanoseconds. The others are read as microseconds.
    nanosecond_leaves: Vec<usize>,
}

enum Failure {
    Known(LakeError),
    Damaged(String),
}

impl From<LakeError> for Failure {
    fn from(error: LakeError) -> Self {
        Self::Known(error)
    }
}

impl From<ParquetError> for Failure {
    fn from(error: ParquetError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The decoder panics on some damaged input.
fn guarded<T>(blob: &BlobFile, path: &str, work: impl FnOnce() -> Result<T, Failure>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(Failure::Damaged("The decoder gave up.".to_owned()))).map_err(|failure| {
        match failure {
            Failure::Known(error) => error,
            Failure::Damaged(detail) => blob.blame(path, "Parquet", detail),
        }
    })
}

/// The file's columns, in plain types.
pub(crate) fn summarize(blob: &BlobFile, path: &str) -> Result<(Fields, Summary)> {
    guarded(blob, path, || {
        let metadata = footer::read(blob, path)?;
        let nanosecond_leaves = int96::nanosecond_leaves(blob, path, &metadata)?;
        let fields = Layout::new(&metadata, &nanosecond_leaves)?.plain;
        check_fields(&fields).map_err(|problem| LakeError::file(path, problem))?;
        let group_rows = metadata.row_groups().iter().map(|group| group.num_rows() as u64).collect();
        Ok((fields, Summary { group_rows, nanosecond_leaves }))
    })
}

pub(crate) fn read(
    blob: &BlobFile,
    path: &str,
    summary: &Summary,
    wanted: &Fields,
    groups: Range<usize>,
    sink: Sink<Decoded>,
) -> Result<()> {
    guarded(blob, path, || {
        let metadata = footer::read(blob, path)?;
        let layout = Layout::new(&metadata, &summary.nanosecond_leaves)?;
        let wanted: HashSet<&str> = wanted.iter().map(|field| field.name().as_str()).collect();
        let roots = layout.descriptor.root_schema().get_fields().iter().enumerate();
        let roots = roots.filter(|(_, root)| wanted.contains(root.name())).map(|(index, _)| index);
        let mask = ProjectionMask::roots(&layout.descriptor, roots);
        let levels = parquet_to_arrow_field_levels(&layout.descriptor, mask.clone(), Some(&layout.decoded))?;
        let mut first_row = summary.group_rows.iter().take(groups.start).sum();
        for index in groups {
            let group = metadata.row_group(index);
            let rows = group.num_rows() as usize;
            let columns = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
            match columns.map(|(_, column)| decoded_bytes(column)).reduce(usize::saturating_add) {
                Some(bytes) => {
                    let batch_rows = (BATCH_BYTES / (bytes / rows.max(1)).max(1)).clamp(1, BATCH_ROWS);
                    let reader =
                        GroupReader { blob, metadata: &metadata, levels: &levels, index, first_row, rows };
                    reader.read(0..rows, batch_rows, sink)?;
                }
                None => count_rows(first_row, rows, sink)?,
            }
            first_row += rows as u64;
        }
        Ok(())
    })
}

fn decoded_bytes(column: &ColumnChunkMetaData) -> usize {
    let width = match column.column_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT => 4,
        Physical::INT64 | Physical::DOUBLE | Physical::INT96 => 8,
        Physical::BYTE_ARRAY => 16,
        Physical::FIXED_LEN_BYTE_ARRAY => column.column_descr().type_length().into(),
    };
    column.num_values().saturating_mul(width).max(column.uncompressed_size()).max(0) as usize
}

/// The rows of a group that has none of the wanted columns.
fn count_rows(first_row: u64, rows: usize, sink: Sink<Decoded>) -> Result<()> {
    (0..rows).step_by(BATCH_ROWS).try_for_each(|start| {
        let batch = assemble(&Arc::new(Schema::empty()), Vec::new(), BATCH_ROWS.min(rows - start))?;
        sink(Decoded { offset: first_row + start as u64, batch })
    })
}

struct GroupReader<'a> {
    blob: &'a BlobFile,
    metadata: &'a ParquetMetaData,
    levels: &'a FieldLevels,
    index: usize,
    first_row: u64,
    rows: usize,
}

impl GroupReader<'_> {
    /// `batch_rows` suits the group's average row. A stretch of far larger rows is read again in smaller batches.
    fn read(&self, mut rows: Range<usize>, batch_rows: usize, sink: Sink<Decoded>) -> Result<(), Failure> {
        while let Some(stopped) = self.read_until_crowded(rows.clone(), batch_rows, sink)? {
            rows.start = rows.end.min(stopped + batch_rows);
            self.read(stopped..rows.start, batch_rows.div_ceil(64), sink)?;
        }
        Ok(())
    }

    /// Returns the first row of a batch that would hold too many pages at once, if there is one.
    fn read_until_crowded(
        &self,
        rows: Range<usize>,
        batch_rows: usize,
        sink: Sink<Decoded>,
    ) -> Result<Option<usize>, Failure> {
        if rows.is_empty() {
            return Ok(None);
        }
        let group = Group::new(self.blob, self.metadata, self.index, batch_rows > 1);
        let selection = (rows.len() < self.rows)
            .then(|| vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())].into());
        let mut next = rows.start;
        for batch in
            ParquetRecordBatchReader::try_new_with_row_groups(self.levels, &group, batch_rows, selection)?
        {
            let batch = match batch {
                Ok(batch) => batch,
                Err(_) if group.was_crowded() => return Ok(Some(next)),
                Err(error) => return Err(Failure::Damaged(error.to_string())),
            };
            let offset = self.first_row + next as u64;
            next += batch.num_rows();
            if next > rows.end {
                break;
            }
            sink(Decoded { offset, batch })?;
        }
        if next != rows.end {
            return Err(Failure::Damaged(format!(
                "Row group {} does not have {} rows.",
                self.index, self.rows
            )));
        }
        Ok(None)
    }
}
