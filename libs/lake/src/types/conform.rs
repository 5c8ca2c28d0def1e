//! Gives an array another type, if and only if every value survives.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, IntervalMonthDayNano, IntervalUnit, SchemaRef};
use arrow::util::display::array_value_to_string;

use super::check_names;
use crate::error::{Misfit, locate};
use crate::text::parse::parse_text;
use crate::{LakeError, Result};

/// Gives the columns of `batch`, by position, the types of `schema`, such as those of
/// [`plain_schema`](crate::plain_schema). `place` words where a row of the batch lies, for an error.
pub fn conform_batch(
    batch: &RecordBatch,
    schema: &SchemaRef,
    place: &dyn Fn(usize) -> String,
) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(array, field)| {
        locate(array.len(), |rows| conform_field(&array.slice(rows.start, rows.len()), field))
            .map_err(|(row, misfit)| misfit.at(place(row), field.name()))
    });
    assemble(schema, columns.collect::<Result<_>>()?, batch.num_rows())
}

pub(crate) fn assemble(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )
    .map_err(|error| LakeError::Schema(error.to_string()))
}

fn conform_field(array: &ArrayRef, field: &Field) -> Result<ArrayRef, Misfit> {
    let conformed = conform(array, field.data_type())?;
    if !field.is_nullable() && conformed.logical_null_count() > 0 {
        return Err(Misfit::new(
            "there is no value, and the schema requires one. Give one, or make the column nullable",
        ));
    }
    Ok(conformed)
}

pub(crate) fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Dictionary(_, values), _) => conform(&cast(array, values)?, to),
        (RunEndEncoded(_, values), _) => conform(&cast(array, values.data_type())?, to),
        (LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _), _) => {
            conform(&cast(array, &List(item.clone()))?, to)
        }
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            let (offsets, values) = trim(list.offsets(), list.values());
            let values = conform(&values, item.data_type())?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, list.nulls().cloned())?))
        }
        (Map(..), Map(entry, _)) => {
            let map = array.as_map();
            let (offsets, entries) = trim(map.offsets(), map.entries());
            let DataType::Struct(fields) = entry.data_type() else { return Err(mismatch(array, to)) };
            let columns = entries.as_struct().columns().iter().zip(fields);
            let columns =
                columns.map(|(array, field)| conform(array, field.data_type())).collect::<Result<_, _>>()?;
            let entries = StructArray::try_new(fields.clone(), columns, None)?;
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, map.nulls().cloned(), false)?))
        }
        (Struct(_), Struct(fields)) => conform_struct(array.as_struct(), fields),
        _ => conform_leaf(array, to),
    }
}

/// Only the items that a slice of a list refers to.
pub(crate) fn trim(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets = if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    (offsets, items.slice(start, end - start))
}

fn conform_struct(array: &StructArray, fields: &Fields) -> Result<ArrayRef, Misfit> {
    check_names(fields, array.column_names()).map_err(Misfit::new)?;
    let columns = fields.iter().map(|field| match array.column_by_name(field.name()) {
        Some(column) => conform(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    });
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        columns,
        array.nulls().cloned(),
        array.len(),
    )?))
}

fn conform_leaf(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    use DataType::*;
    match (array.data_type(), to) {
        (Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView, Utf8 | Binary)
        | (FixedSizeBinary(_), Binary)
        | (Float16, Float32 | Float64)
        | (Float32, Float64) => cast(array, to),
        (Utf8 | LargeUtf8 | Utf8View, _) => parse_text(
            &cast(array, &Utf8)?.as_string::<i32>().iter().collect::<Vec<_>>(),
            to,
            &Default::default(),
        ),
        (FixedSizeBinary(12), Interval(IntervalUnit::MonthDayNano)) => {
            Ok(intervals(array.as_fixed_size_binary()))
        }
        // A zone only says how to show an instant, and a time without one is taken as UTC. Arrow's cast would shift it.
        (Timestamp(from, _), Timestamp(unit, _)) => {
            let bare = retag(array, &Timestamp(*from, None))?;
            retag(&if from == unit { bare } else { cast_exactly(&bare, &Timestamp(*unit, None))? }, to)
        }
        (Timestamp(unit, _), Date32) => cast_exactly(&retag(array, &Timestamp(*unit, None))?, to),
        (Date32 | Date64, Timestamp(unit, _)) => retag(&cast_exactly(array, &Timestamp(*unit, None))?, to),
        (Date32 | Date64, Date32 | Date64)
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_), Duration(_))
        | (Interval(_), Interval(_))
        | (Boolean | Date32, Utf8) => match to {
            Interval(_) => cast(array, to),
            _ => cast_exactly(array, to),
        },
        (from, _) if from.is_numeric() && (to.is_numeric() || to == &Utf8) => cast_exactly(array, to),
        _ => Err(mismatch(array, to)),
    }
}

/// Parquet's `INTERVAL` is three little-endian words: months, days and milliseconds.
fn intervals(array: &FixedSizeBinaryArray) -> ArrayRef {
    let interval = |bytes: &[u8]| match bytes.as_chunks().0 {
        &[months, days, millis] => {
            let nanos = i64::from(u32::from_le_bytes(millis)) * 1_000_000;
            Some(IntervalMonthDayNano::new(i32::from_le_bytes(months), i32::from_le_bytes(days), nanos))
        }
        _ => None,
    };
    Arc::new(array.iter().map(|bytes| bytes.and_then(interval)).collect::<IntervalMonthDayNanoArray>())
}

fn mismatch(array: &ArrayRef, to: &DataType) -> Misfit {
    let from = super::plain_type(array.data_type());
    Misfit::new(format!(
        "the file holds {from} there, and the schema says {to}. Put a schema that matches the files"
    ))
}

pub(crate) fn retag(array: &dyn Array, to: &DataType) -> Result<ArrayRef, Misfit> {
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}

pub(crate) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, Misfit> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Arrow's casts round and truncate, so the proof that nothing was lost is that the values come back.
fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    let converted = cast(array, to).ok().filter(|converted| {
        cast(converted, array.data_type()).is_ok_and(|back| back.to_data() == array.to_data())
    });
    converted.ok_or_else(|| {
        let from = array.data_type();
        Misfit::new(format!("this {from} value would change as {to}. Put a schema with a type that holds it"))
            .quoting(&array_value_to_string(array, 0).unwrap_or_default())
    })
}
