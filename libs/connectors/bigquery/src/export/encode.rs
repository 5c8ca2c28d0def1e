//! Turns rows into the Parquet that the staging table is loaded from.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use outgate_connector::tables::{Rows, Written};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_lake::{LakeError, as_text, conform_batch};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::types::{Route, described};

/// Numbers the staged rows, so that the last of a key wins a merge.
pub const ROW_NUMBER: &str = "n";
const ROW_GROUP_BYTES: usize = 24 << 20;
/// The years 1 to 9999.
const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// Staged columns go by their places, since a load takes fewer names than a table does.
pub fn staged_name(position: usize) -> String {
    format!("c{position}")
}

pub fn bad_value(error: LakeError) -> ConnectorError {
    let mut bad = ConnectorError::new(ErrorKind::BadValue, error.to_string()).with_remedy("");
    bad.detail = error.detail().map(str::to_owned);
    bad
}

fn fault(error: impl std::fmt::Display) -> ConnectorError {
    ConnectorError::new(ErrorKind::Refused, format!("The rows could not be written as Parquet: {error}."))
}

/// Drops digits below a microsecond and counts them in `cut`. Fails, with the reason, for what BigQuery cannot store.
fn settled(array: &ArrayRef, cut: &mut u64) -> Result<ArrayRef, &'static str> {
    const UNFIT: &str = "it cannot be converted";
    let ticks = || {
        cast(array, &DataType::Int64)
            .map(|ticks| ticks.as_primitive::<Int64Type>().clone())
            .map_err(|_| UNFIT)
    };
    let within = |seconds: &dyn Fn(i64) -> i64| match ticks()?
        .iter()
        .flatten()
        .all(|tick| SECONDS.contains(&seconds(tick)))
    {
        true => Ok(array.clone()),
        false => Err("it is outside the years 1 to 9999"),
    };
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) => {
            let nanos = ticks()?;
            *cut += nanos.iter().flatten().filter(|nanos| nanos % 1000 != 0).count() as u64;
            let micros = match array.data_type() {
                DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
                _ => DataType::Time64(TimeUnit::Microsecond),
            };
            let data = nanos.unary::<_, Int64Type>(|nanos| nanos.div_euclid(1000)).into_data();
            Ok(arrow::array::make_array(data.into_builder().data_type(micros).build().map_err(|_| UNFIT)?))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => within(&|micros| micros.div_euclid(1_000_000)),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => {
            within(&|millis| millis.div_euclid(1000))
        }
        DataType::Timestamp(TimeUnit::Second, _) => within(&|seconds| seconds),
        DataType::Date32 => within(&|days| days * 86_400),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let (start, end) = (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
            let items = settled(&list.values().slice(start, end - start), cut)?;
            if items.logical_null_count() > 0 {
                return Err("its list has a null, which a BigQuery array cannot");
            }
            let (item, offsets) = (
                Field::new_list_field(items.data_type().clone(), true),
                OffsetBuffer::from_lengths(list.offsets().lengths()),
            );
            Ok(Arc::new(
                ListArray::try_new(item.into(), offsets, items, list.nulls().cloned()).map_err(|_| UNFIT)?,
            ))
        }
        DataType::Struct(fields) => {
            let members = array
                .as_struct()
                .columns()
                .iter()
                .map(|member| settled(member, cut))
                .collect::<Result<Vec<_>, _>>()?;
            let fields = fields
                .iter()
                .zip(&members)
                .map(|(field, member)| Field::new(field.name(), member.data_type().clone(), true));
            let nulls = array.nulls().cloned();
            Ok(Arc::new(
                StructArray::try_new_with_length(fields.collect(), members, nulls, array.len())
                    .map_err(|_| UNFIT)?,
            ))
        }
        _ => Ok(array.clone()),
    }
}

pub struct Encoder {
    routes: Vec<Route>,
    /// The data's columns, in plain layouts.
    plain: SchemaRef,
    staged: SchemaRef,
    parquet: ArrowWriter<Vec<u8>>,
    pub written: Written,
}

impl Encoder {
    pub fn new(routes: Vec<Route>, plain: SchemaRef) -> Result<Self> {
        let field = |(position, route): (usize, &Route)| {
            Field::new(staged_name(position), route.native.clone().unwrap_or(DataType::Utf8), true)
        };
        let fields =
            routes.iter().enumerate().map(field).chain([Field::new(ROW_NUMBER, DataType::Int64, true)]);
        let staged = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        // BigQuery knows a list by the names that Parquet's specification gives its parts.
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_coerce_types(true);
        let parquet =
            ArrowWriter::try_new(vec![], staged.clone(), Some(properties.build())).map_err(fault)?;
        // Whether a null is allowed is for the table to say.
        let fields = plain.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let plain = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { routes, plain, staged, parquet, written: Written::default() })
    }

    /// The columns as they are staged, one for each route.
    pub fn convert(&mut self, Rows { file, offset, batch }: &Rows) -> Result<Vec<ArrayRef>> {
        let place = |row: usize| format!("In row {} of {file}", offset + row as u64 + 1);
        let batch = conform_batch(batch, &self.plain, &place).map_err(bad_value)?;
        let mut columns = vec![];
        for (route, array) in self.routes.iter().zip(batch.columns()) {
            let refuse = |row: usize, reason: &str| {
                let (row, name, kind) =
                    (offset + row as u64 + 1, &route.target.name, described(&route.target));
                let message = format!(
                    "The value in row {row} of {file}, column \"{name}\", cannot be stored as {kind}: {reason}."
                );
                ConnectorError::new(ErrorKind::BadValue, message)
            };
            if let Some(row) = array
                .logical_nulls()
                .filter(|_| route.target.mode == "REQUIRED")
                .and_then(|nulls| nulls.iter().position(|is| !is))
            {
                return Err(refuse(row, "it is null, and the column or key needs a value"));
            }
            let alone = |array| RecordBatch::try_from_iter([(&route.target.name, array)]).map_err(fault);
            columns.push(match &route.native {
                None => Arc::new(as_text(&alone(array.clone())?, &place).map_err(bad_value)?.swap_remove(0)),
                Some(native) => {
                    let settled = settled(array, &mut self.written.values_truncated).map_err(|reason| {
                        refuse(
                            (0..array.len())
                                .find(|row| settled(&array.slice(*row, 1), &mut 0).is_err())
                                .unwrap_or(0),
                            reason,
                        )
                    })?;
                    let schema =
                        Arc::new(Schema::new(vec![Field::new(&route.target.name, native.clone(), true)]));
                    conform_batch(&alone(settled)?, &schema, &place).map_err(bad_value)?.column(0).clone()
                }
            });
        }
        Ok(columns)
    }

    /// Returns the bytes that are ready.
    pub fn write(&mut self, rows: &Rows) -> Result<Vec<u8>> {
        let (mut columns, first) = (self.convert(rows)?, self.written.rows as i64);
        self.written.rows += rows.batch.num_rows() as u64;
        columns.push(Arc::new(Int64Array::from_iter_values(first..self.written.rows as i64)));
        self.parquet
            .write(&RecordBatch::try_new(self.staged.clone(), columns).map_err(fault)?)
            .map_err(fault)?;
        if self.parquet.memory_size() > ROW_GROUP_BYTES {
            self.parquet.flush().map_err(fault)?;
        }
        Ok(mem::take(self.parquet.inner_mut()))
    }

    /// Returns the last bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.parquet.into_inner().map_err(fault)
    }
}
