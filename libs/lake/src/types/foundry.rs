//! Between Arrow's schemas and Foundry's.
//!
//! Foundry has no time of day, duration, interval, or timestamp in nanoseconds or without a zone. Such a
//! column names its Arrow type in `customMetadata.arrowType`, so that getting a schema and putting it back
//! changes no value. Text that holds JSON is marked by `customMetadata.json`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use outgate_model::schema::{DataframeReader, DatasetSchema, DeclaredSchema, FieldSchema, FieldType};
use serde_json::json;

use super::widen::decimal;
use super::{
    JSON, MAX_NESTING, check_fields, extension, map_entries, map_type, plain_fields, too_deep, with_extension,
};
use crate::{LakeError, Result};

const ARROW_TYPE: &str = "arrowType";
const IS_JSON: &str = "json";

pub fn foundry_schema(schema: &Schema) -> DatasetSchema {
    DatasetSchema { field_schema_list: named_fields(&plain_fields(schema.fields())) }
}

fn named_fields(fields: &Fields) -> Vec<FieldSchema> {
    fields
        .iter()
        .map(|field| FieldSchema { name: Some(field.name().clone()), ..foundry_field(field) })
        .collect()
}

fn foundry_field(field: &Field) -> FieldSchema {
    let data_type = field.data_type();
    let inner = |field: &Field| Box::new(foundry_field(field));
    let (precision, scale) = match *data_type {
        DataType::UInt64 => Some((20, 0)),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((precision, scale))
        }
        _ => None,
    }
    .unzip();
    let (map_key_type, map_value_type) =
        map_entries(data_type).map(|(key, value)| (inner(key), inner(value))).unzip();
    FieldSchema {
        kind: foundry_type(data_type),
        name: None,
        nullable: field.is_nullable(),
        user_defined_type_class: None,
        custom_metadata: match extension(field) {
            Some(JSON) => Some(json!({ IS_JSON: true })),
            _ => needs_arrow_type(data_type).then(|| json!({ ARROW_TYPE: data_type.to_string() })),
        },
        array_subtype: if let DataType::List(item) = data_type { Some(inner(item)) } else { None },
        precision,
        scale,
        map_key_type,
        map_value_type,
        sub_schemas: if let DataType::Struct(fields) = data_type { Some(named_fields(fields)) } else { None },
    }
}

fn foundry_type(data_type: &DataType) -> FieldType {
    use DataType::*;
    match data_type {
        Boolean => FieldType::Boolean,
        Int8 => FieldType::Byte,
        Int16 | UInt8 => FieldType::Short,
        Int32 | UInt16 => FieldType::Integer,
        Int64 | UInt32 => FieldType::Long,
        UInt64 | Decimal128(..) | Decimal256(..) => FieldType::Decimal,
        Float32 => FieldType::Float,
        Float64 => FieldType::Double,
        Binary | FixedSizeBinary(_) => FieldType::Binary,
        Date32 | Date64 => FieldType::Date,
        Timestamp(..) => FieldType::Timestamp,
        List(_) => FieldType::Array,
        Map(..) => FieldType::Map,
        Struct(_) => FieldType::Struct,
        _ => FieldType::String,
    }
}

fn needs_arrow_type(data_type: &DataType) -> bool {
    use {DataType::*, TimeUnit::*};
    matches!(
        data_type,
        Timestamp(Nanosecond, _)
            | Timestamp(_, None)
            | Time32(Second | Millisecond)
            | Time64(Microsecond | Nanosecond)
            | Duration(_)
            | Interval(_)
    )
}

/// Refuses a schema that is incomplete, ambiguous or past the limits.
pub fn arrow_schema(schema: &DatasetSchema) -> Result<SchemaRef> {
    let fields = arrow_fields(&schema.field_schema_list, 0).map_err(LakeError::Schema)?;
    check_fields(&fields).map_err(LakeError::Schema)?;
    Ok(Arc::new(Schema::new(fields)))
}

pub fn check_declared(declared: &DeclaredSchema) -> Result<()> {
    arrow_schema(&declared.schema)?;
    let refuse = |problem: &str| Err(LakeError::Schema(problem.to_owned()));
    let delimiter = declared.csv.delimiter.unwrap_or(',');
    let is_syntax = |c| matches!(c, '"' | '\r' | '\n');
    if declared.reader != DataframeReader::Csv && declared.csv != Default::default() {
        return refuse("it has CSV options, but its reader is not CSV. Remove them, or set the reader");
    }
    if !delimiter.is_ascii() || is_syntax(delimiter) {
        return refuse("the CSV delimiter must be one ASCII character other than a quote or a line end");
    }
    if declared
        .csv
        .null_marker
        .as_ref()
        .is_some_and(|marker| marker.contains(|c| c == delimiter || is_syntax(c)))
    {
        return refuse("the CSV null marker must not hold the delimiter, a quote or a line end");
    }
    Ok(())
}

fn arrow_fields(fields: &[FieldSchema], depth: usize) -> Result<Fields, String> {
    if fields.is_empty() {
        return Err("it has a list of fields that is empty. Give at least one".to_owned());
    }
    let convert = |(index, field): (usize, &FieldSchema)| {
        let name =
            field.name.as_deref().ok_or_else(|| format!("field {} has no name. Give it one", index + 1))?;
        let is_json = field.custom_metadata.as_ref().is_some_and(|metadata| metadata[IS_JSON] == true);
        let converted = Field::new(name, arrow_type(field, name, depth)?, field.nullable);
        Ok(if is_json && depth == 0 && field.kind == FieldType::String {
            with_extension(converted, JSON)
        } else {
            converted
        })
    };
    fields.iter().enumerate().map(convert).collect()
}

fn arrow_type(field: &FieldSchema, name: &str, depth: usize) -> Result<DataType, String> {
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    if let Some(named) = field.custom_metadata.as_ref().and_then(|metadata| metadata.get(ARROW_TYPE)) {
        // The length limit keeps Arrow's recursive parser shallow.
        let parsed = named.as_str().filter(|text| text.len() < 100).and_then(|text| text.parse().ok());
        return parsed
            .filter(|parsed| needs_arrow_type(parsed) && foundry_type(parsed) == field.kind)
            .ok_or_else(|| {
                format!(
                    "the `{ARROW_TYPE}` of `{name}` is not a time type that goes with {}. Remove it",
                    field.kind
                )
            });
    }
    let lacks = |part| format!("`{name}` is of type {}, and needs `{part}`", field.kind);
    let inner = |inner: &Option<Box<FieldSchema>>, part| {
        let inner = inner.as_ref().ok_or_else(|| lacks(part))?;
        Ok::<_, String>((arrow_type(inner, name, depth + 1)?, inner.nullable))
    };
    Ok(match field.kind {
        FieldType::Boolean => DataType::Boolean,
        FieldType::Byte => DataType::Int8,
        FieldType::Short => DataType::Int16,
        FieldType::Integer => DataType::Int32,
        FieldType::Long => DataType::Int64,
        FieldType::Float => DataType::Float32,
        FieldType::Double => DataType::Float64,
        FieldType::String => DataType::Utf8,
        FieldType::Binary => DataType::Binary,
        FieldType::Date => DataType::Date32,
        FieldType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        FieldType::Decimal => {
            let precision = field.precision.ok_or_else(|| lacks("precision"))?;
            let scale = field.scale.ok_or_else(|| lacks("scale"))?;
            decimal(precision, scale)
                .filter(|_| u8::try_from(scale).is_ok_and(|scale| scale <= precision))
                .ok_or_else(|| {
                    format!("`{name}` needs a precision from 1 to 76, and a scale from 0 to its precision")
                })?
        }
        FieldType::Array => {
            let (item, nullable) = inner(&field.array_subtype, "arraySubtype")?;
            DataType::new_list(item, nullable)
        }
        FieldType::Map => {
            let (value, nullable) = inner(&field.map_value_type, "mapValueType")?;
            map_type(inner(&field.map_key_type, "mapKeyType")?.0, value, nullable)
        }
        FieldType::Struct => DataType::Struct(arrow_fields(
            field.sub_schemas.as_ref().ok_or_else(|| lacks("subSchemas"))?,
            depth + 1,
        )?),
    })
}
