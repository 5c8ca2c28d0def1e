//! Chooses the Arrow types that a file's columns are decoded into.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};

use crate::types::{JSON, map_leaves, plain_fields, with_extension};

pub(super) struct Layout {
    pub descriptor: SchemaDescriptor,
    /// What the decoder is asked for. Strings are views of their page, so that a repeated one is not copied.
    pub decoded: Fields,
    /// What the columns mean.
    pub plain: Fields,
}

impl Layout {
    pub fn new(metadata: &ParquetMetaData, nanosecond_leaves: &[usize]) -> Result<Layout> {
        let file = metadata.file_metadata();
        let descriptor = file.schema_descr();
        let written = parquet_to_arrow_schema(descriptor, file.key_value_metadata())?;
        let retype = |choose: &dyn Fn(DataType, &ColumnDescriptor) -> DataType| -> Fields {
            let mut columns = descriptor.columns().iter().enumerate();
            let mut leaf = |data_type: &DataType| match (data_type, columns.next()) {
                (DataType::Timestamp(_, zone), Some((index, column)))
                    if column.physical_type() == Physical::INT96 =>
                {
                    let fine = nanosecond_leaves.contains(&index);
                    DataType::Timestamp(
                        if fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                        zone.clone(),
                    )
                }
                (_, Some((_, column))) => choose(data_type.clone(), column),
                (_, None) => data_type.clone(),
            };
            let fields = written.fields().iter();
            fields
                .map(|field| Field::clone(field).with_data_type(map_leaves(field.data_type(), &mut leaf)))
                .collect()
        };
        let root = descriptor.root_schema_ptr();
        let roots: HashMap<_, _> = root.get_fields().iter().map(|root| (root.name(), root)).collect();
        let plain = plain_fields(&retype(&meaning));
        let plain =
            plain.iter().map(|field| marked(field, roots.get(field.name().as_str()).copied())).collect();
        Ok(Layout {
            decoded: retype(&decoded),
            plain,
            descriptor: SchemaDescriptor::new(with_raw_intervals(&root)?),
        })
    }
}

fn decoded(data_type: DataType, column: &ColumnDescriptor) -> DataType {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 | Utf8View if matches!(column.converted_type(), ConvertedType::UTF8) => Utf8View,
        // The decoder checks the encoding only of the columns above. The rest are checked as they become text.
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary => BinaryView,
        Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(digits, scale),
        other => other,
    }
}

fn meaning(data_type: DataType, column: &ColumnDescriptor) -> DataType {
    match column.converted_type() {
        ConvertedType::ENUM => DataType::Utf8,
        ConvertedType::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => data_type,
    }
}

fn marked(field: &Field, root: Option<&TypePtr>) -> Field {
    let name = match (field.data_type(), root.and_then(|root| root.get_basic_info().logical_type_ref())) {
        (DataType::FixedSizeBinary(16), Some(LogicalType::Uuid)) => "arrow.uuid",
        (DataType::Utf8, Some(LogicalType::Json)) => JSON,
        _ => return field.clone(),
    };
    with_extension(field.clone(), name)
}

/// The decoder drops an interval's months, so intervals are read as the twelve bytes that they are.
fn with_raw_intervals(node: &TypePtr) -> Result<TypePtr> {
    let info = node.get_basic_info();
    Ok(match node.as_ref() {
        Type::GroupType { fields, .. } => {
            let fields = fields.iter().map(with_raw_intervals).collect::<Result<_>>()?;
            Arc::new(Type::GroupType { basic_info: info.clone(), fields })
        }
        Type::PrimitiveType { .. } if info.converted_type() == ConvertedType::INTERVAL => {
            let raw = Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
            Arc::new(raw.with_length(12).with_repetition(info.repetition()).build()?)
        }
        Type::PrimitiveType { .. } => node.clone(),
    })
}
