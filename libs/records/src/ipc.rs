//! Records that are published as an Arrow IPC stream.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::root_as_message;
use outgate_lake::{LakeError, TextEncoder, TextFormat, conform_batch};
use outgate_model::stream::{PackedRecords, StreamView};

use crate::json::{REPEATED, UNKNOWN};
use crate::pack::Packer;
use crate::schema::arrow_schema;
use crate::swelling::Allowance;
use crate::{MAX_UNPACKED_MIB, RecordError, Result};

const ROWS_AT_ONCE: usize = 256;

/// Columns match by name, and may have any type whose values the schema's holds exactly.
pub fn pack_arrow(view: &StreamView, body: &[u8]) -> Result<Vec<PackedRecords>> {
    // Arrow's reader panics on some malformed streams.
    catch_unwind(AssertUnwindSafe(|| pack(view, body))).unwrap_or(Err(RecordError::NotArrow))
}

fn pack(view: &StreamView, body: &[u8]) -> Result<Vec<PackedRecords>> {
    let schema = arrow_schema(&view.schema)?;
    check_sizes(body)?;
    let reader = StreamReader::try_new(body, None).map_err(|_| RecordError::NotArrow)?;
    check_names(&reader.schema(), &schema)?;
    let encoder = TextEncoder::new(&schema, TextFormat::JsonLines);
    let (mut packer, mut lines, mut index) = (Packer::new(view)?, Vec::new(), 0);
    let mut allowance = Allowance { bytes: MAX_UNPACKED_MIB << 20, width: 0 };
    let widths: Vec<_> =
        schema.fields().iter().map(|field| Schema::new([field.clone()]).flattened_fields().len()).collect();
    for batch in reader {
        let batch = batch.map_err(|_| RecordError::NotArrow)?;
        for (field, width) in schema.fields().iter().zip(&widths) {
            let Some(column) = batch.column_by_name(field.name()) else { continue };
            allowance.width = *width;
            allowance.take_rows(column, 0..column.len()).ok_or(RecordError::TooLarge)?;
        }
        for start in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
            let rows = in_order(&batch.slice(start, ROWS_AT_ONCE.min(batch.num_rows() - start)), &schema)?;
            let place = |row: usize| (index + row).to_string();
            lines.clear();
            let conformed = conform_batch(&rows, &schema, &place).map_err(mismatch)?;
            encoder.encode(&conformed, &place, &mut lines).map_err(mismatch)?;
            str::from_utf8(&lines)
                .map_err(|_| RecordError::NotArrow)?
                .lines()
                .try_for_each(|line| packer.push(line))?;
            index += rows.num_rows();
        }
    }
    packer.finish()
}

/// Reads the messages' headers, to refuse what would swell far beyond the body before any of it is decoded.
fn check_sizes(mut rest: &[u8]) -> Result<()> {
    const CONTINUATION: &[u8] = &[0xff; 4];
    let mut values = 0_u64;
    while let Some((length, after)) = rest.strip_prefix(CONTINUATION).unwrap_or(rest).split_first_chunk() {
        let (header, after) =
            after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(RecordError::NotArrow)?;
        if header.is_empty() {
            // The reader would stop here, and what follows would be lost.
            return after.is_empty().then_some(()).ok_or(RecordError::NotArrow);
        }
        let message = root_as_message(header).map_err(|_| RecordError::NotArrow)?;
        if let Some(batch) =
            message.header_as_record_batch().or(message.header_as_dictionary_batch().and_then(|d| d.data()))
        {
            if batch.compression().is_some() {
                return Err(RecordError::CompressedArrow);
            }
            values = batch
                .nodes()
                .into_iter()
                .flatten()
                .fold(values, |sum, node| sum.saturating_add(node.length() as u64));
        }
        // A value takes at least two bytes of JSON.
        if values > (MAX_UNPACKED_MIB as u64) << 19 {
            return Err(RecordError::TooLarge);
        }
        rest = after.get(message.bodyLength() as usize..).ok_or(RecordError::NotArrow)?;
    }
    rest.is_empty().then_some(()).ok_or(RecordError::NotArrow)
}

fn check_names(given: &Schema, schema: &Schema) -> Result<()> {
    for (at, field) in given.fields().iter().enumerate() {
        let problem = match schema.index_of(field.name()) {
            Err(_) => UNKNOWN,
            Ok(_) if given.index_of(field.name()).is_ok_and(|first| first < at) => REPEATED,
            Ok(_) => continue,
        };
        return Err(RecordError::Mismatch { index: 0, field: field.name().clone(), problem: problem.into() });
    }
    Ok(())
}

/// The columns in the schema's order, with nulls for those that are left out.
fn in_order(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().map(|field| {
        let given = batch.column_by_name(field.name()).cloned();
        let column = given.unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()));
        (Field::new(field.name(), column.data_type().clone(), true), column)
    });
    let (fields, columns): (Vec<_>, Vec<_>) = columns.unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(|_| RecordError::NotArrow)
}

fn mismatch(error: LakeError) -> RecordError {
    match error {
        LakeError::Value { place, column, problem, .. } => {
            // The lake's remedies are for datasets.
            let cause = problem.split(". ").next().unwrap_or_default().replace("the file", "the batch");
            let problem = format!("does not fit, because {cause}");
            RecordError::Mismatch { index: place.parse().unwrap_or_default(), field: column, problem }
        }
        other => RecordError::Schema(other.to_string()),
    }
}
