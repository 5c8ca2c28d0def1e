//! A short way to write a schema: `carrier:string!`, `fare:decimal(10,2)`, `stops:array<string>`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use outgate_model::schema::{FieldSchema, FieldType};
use outgate_model::stream::{StreamDataType, StreamField, StreamFieldSchema, StreamSchema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::failure::usage;
use crate::options::read_text;

#[derive(clap::Args)]
pub struct SchemaOptions {
    /// A column, such as fare:double or fare:decimal(10,2); a `!` after the type forbids null. Repeatable
    #[arg(long, value_name = "NAME:TYPE", value_parser = parse_column)]
    column: Vec<FieldSchema>,
    /// The schema as the API's JSON, in place of --column
    #[arg(long, value_name = "FILE", conflicts_with = "column")]
    schema_file: Option<PathBuf>,
}

impl SchemaOptions {
    pub fn read<T: DeserializeOwned>(
        self,
        of_columns: impl FnOnce(Vec<FieldSchema>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(path) = self.schema_file else {
            return (!self.column.is_empty()).then(|| of_columns(self.column)).transpose();
        };
        serde_json::from_str(&read_text(&path)?)
            .map(Some)
            .with_context(|| format!("{} is not a schema", path.display()))
    }
}

pub fn none_given() -> anyhow::Error {
    usage("Give each column as --column NAME:TYPE, or all of them in a --schema-file.")
}

fn parse_column(text: &str) -> Result<FieldSchema> {
    let (name, kind) = text.rsplit_once(':').ok_or_else(|| usage("write a column as NAME:TYPE"))?;
    column(name, kind)
}

pub fn column(name: &str, kind: &str) -> Result<FieldSchema> {
    let field = parse_type(&kind.to_uppercase().replace(' ', ""), 0).with_context(|| {
        format!(
            "The column `{name}` has the unknown type `{kind}`. Types: string, boolean, byte, short, \
             integer, long, float, double, decimal(PRECISION,SCALE), date, timestamp, binary, array<TYPE>."
        )
    })?;
    Ok(FieldSchema { name: Some(name.to_owned()), ..field })
}

fn parse_type(text: &str, depth: u8) -> Option<FieldSchema> {
    let bare = text.strip_suffix('!').unwrap_or(text);
    let of = |kind| FieldSchema {
        kind,
        name: None,
        nullable: bare == text,
        user_defined_type_class: None,
        custom_metadata: None,
        array_subtype: None,
        precision: None,
        scale: None,
        map_key_type: None,
        map_value_type: None,
        sub_schemas: None,
    };
    if let Some(rest) = bare.strip_prefix("ARRAY<") {
        let item = parse_type(rest.strip_suffix('>')?, depth.checked_add(1)?)?;
        return Some(FieldSchema { array_subtype: Some(Box::new(item)), ..of(FieldType::Array) });
    }
    if let Some(rest) = bare.strip_prefix("DECIMAL(") {
        let (precision, scale) = rest.strip_suffix(')')?.split_once(',')?;
        let (precision, scale) = (Some(precision.parse().ok()?), Some(scale.parse().ok()?));
        return Some(FieldSchema { precision, scale, ..of(FieldType::Decimal) });
    }
    match bare.parse().ok()? {
        FieldType::Array | FieldType::Decimal | FieldType::Map | FieldType::Struct => None,
        kind => Some(of(kind)),
    }
}

/// Each column's name and type, in the short spelling.
pub fn describe(fields: &[FieldSchema]) -> Map<String, Value> {
    fields.iter().map(|field| (field.name.clone().unwrap_or_default(), spell(field).into())).collect()
}

fn spell(field: &FieldSchema) -> String {
    let nested = [&field.array_subtype, &field.map_key_type, &field.map_value_type];
    let unnamed = nested.into_iter().flatten().map(|inner| spell(inner));
    let named = field.sub_schemas.iter().flatten();
    let named = named.map(|inner| format!("{}:{}", inner.name.as_deref().unwrap_or_default(), spell(inner)));
    let inner = unnamed.chain(named).collect::<Vec<_>>().join(",");
    let detail = match (field.precision, field.scale) {
        (Some(precision), Some(scale)) => format!("({precision},{scale})"),
        _ if inner.is_empty() => inner,
        _ => format!("<{inner}>"),
    };
    format!("{}{detail}{}", field.kind.as_str().to_lowercase(), if field.nullable { "" } else { "!" })
}

/// A stream's schema, from columns that [`column`] made.
pub fn stream_schema(columns: &[FieldSchema], keys: &[String]) -> Result<StreamSchema> {
    fn convert(field: &FieldSchema) -> Value {
        let mut data_type = json!({ "type": field.kind.as_str().to_lowercase() });
        if let Some(item) = &field.array_subtype {
            data_type["itemsSchema"] = convert(item);
        } else if field.kind == FieldType::Decimal {
            (data_type["precision"], data_type["scale"]) = (json!(field.precision), json!(field.scale));
        }
        json!({ "nullable": field.nullable, "dataType": data_type })
    }
    let fields: Vec<_> =
        columns.iter().map(|field| json!({ "name": field.name, "schema": convert(field) })).collect();
    Ok(serde_json::from_value(
        json!({ "fields": fields, "keyFieldNames": (!keys.is_empty()).then_some(keys) }),
    )?)
}

/// As [`describe`], for a stream.
pub fn describe_stream(fields: &[StreamField]) -> Map<String, Value> {
    fields.iter().map(|field| (field.name.clone(), spell_stream(&field.schema).into())).collect()
}

fn spell_stream(field: &StreamFieldSchema) -> String {
    let kind = match &field.data_type {
        StreamDataType::Decimal { precision, scale } => {
            format!("decimal({},{})", precision.unwrap_or(38), scale.unwrap_or(18))
        }
        StreamDataType::Array { items_schema } => format!("array<{}>", spell_stream(items_schema)),
        StreamDataType::Map { key_schema, value_schema } => {
            format!("map<{},{}>", spell_stream(key_schema), spell_stream(value_schema))
        }
        StreamDataType::Struct { sub_fields } => {
            let spell = |field: &StreamField| format!("{}:{}", field.name, spell_stream(&field.schema));
            format!("struct<{}>", sub_fields.iter().map(spell).collect::<Vec<_>>().join(","))
        }
        plain => format!("{plain:?}").to_lowercase(),
    };
    if field.nullable { kind } else { kind + "!" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_reads_back_as_it_was_written() {
        for kind in ["long", "string!", "decimal(10,2)", "array<array<date!>>!"] {
            let columns = [column("a", kind).unwrap()];
            assert_eq!(describe(&columns)["a"], kind);
            assert_eq!(describe_stream(&stream_schema(&columns, &[]).unwrap().fields)["a"], kind);
        }
        for kind in ["int", "decimal", "decimal(1)", "array<>", "struct", &"array<".repeat(100_000)] {
            assert!(column("a", kind).is_err());
        }
        assert_eq!(parse_column("a:b:long").unwrap().name.as_deref(), Some("a:b"));
    }
}
