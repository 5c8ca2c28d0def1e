//! Writes rows as text that reads back as the same values. Arrow's own writers make null of NaN, write a
//! null as they do an empty string, and refuse nested values in CSV and maps whose keys are not strings.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::Misfit;
use crate::types::{map_leaves, plain_fields};
use crate::{Result, conform_batch};

/// In both, times are ISO 8601 (in UTC, if they have a zone), and bytes are base64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFormat {
    /// A null is an empty field, an empty string is `""`, and a nested value is JSON.
    Csv,
    /// NaN and the infinities are strings.
    JsonLines,
}

pub struct TextEncoder {
    schema: SchemaRef,
    format: TextFormat,
}

impl TextEncoder {
    pub fn new(schema: &Schema, format: TextFormat) -> Self {
        // Old local times have offsets in seconds, which ISO 8601 cannot write.
        let mut in_utc = |leaf: &DataType| match leaf {
            DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("+00:00".into())),
            other => other.clone(),
        };
        let fields = plain_fields(schema.fields());
        let fields = fields
            .iter()
            .map(|field| Field::new(field.name(), map_leaves(field.data_type(), &mut in_utc), true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), format }
    }

    /// What comes before the first row.
    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.format == TextFormat::Csv && !self.schema.fields().is_empty() {
            for (index, field) in self.schema.fields().iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                csv_field(field.name(), &mut out);
            }
            out.push(b'\n');
        }
        out
    }

    /// Appends a line for each row. `place` words where a row of the batch lies, for an error.
    pub fn encode(
        &self,
        batch: &RecordBatch,
        place: &dyn Fn(usize) -> String,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let batch = conform_batch(batch, &self.schema, place)?;
        let names = self.schema.fields().iter().map(|field| field.name());
        let columns = names.zip(batch.columns()).map(|(name, array)| {
            Ok((
                name,
                json_key(name),
                Column::new(array).map_err(|error| unwritable(error).at(place(0), name))?,
            ))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let (is_json, mut text) = (self.format == TextFormat::JsonLines, String::new());
        for row in 0..batch.num_rows() {
            out.extend(is_json.then_some(b'{'));
            for (index, (name, key, column)) in columns.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                text.clear();
                let written = if is_json { column.json(row, &mut text) } else { column.text(row, &mut text) };
                written.map_err(|error| unwritable(error).at(place(row), name))?;
                if is_json {
                    out.extend_from_slice(key.as_bytes());
                    out.extend_from_slice(text.as_bytes());
                } else if !column.is_null(row) {
                    csv_field(&text, out);
                }
            }
            out.extend_from_slice(if is_json { b"}\n" } else { b"\n" });
        }
        Ok(())
    }

    /// One row's values, each as the text that its CSV field would hold.
    pub fn cells(&self, batch: &RecordBatch, row: usize, place: &str) -> Result<Vec<Option<String>>> {
        let batch = conform_batch(&batch.slice(row, 1), &self.schema, &|_| place.to_owned())?;
        let cells = self.schema.fields().iter().zip(batch.columns()).map(|(field, array)| {
            let mut text = String::new();
            let written = Column::new(array).and_then(|column| column.text(0, &mut text));
            written.map_err(|error| unwritable(error).at(place.to_owned(), field.name()))?;
            Ok((array.logical_null_count() == 0).then_some(text))
        });
        cells.collect()
    }
}

/// Each value as the text that its CSV field would hold.
pub fn as_text(batch: &RecordBatch, place: &dyn Fn(usize) -> String) -> Result<Vec<StringArray>> {
    let schema = TextEncoder::new(batch.schema_ref(), TextFormat::Csv).schema;
    let batch = conform_batch(batch, &schema, place)?;
    let convert = |(field, array): (&FieldRef, &ArrayRef)| {
        let column = Column::new(array).map_err(|error| unwritable(error).at(place(0), field.name()))?;
        let (mut texts, mut text, nulls) = (StringBuilder::new(), String::new(), array.logical_nulls());
        for row in 0..array.len() {
            text.clear();
            column.text(row, &mut text).map_err(|error| unwritable(error).at(place(row), field.name()))?;
            texts.append_option(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(&text));
        }
        Ok(texts.finish())
    };
    schema.fields().iter().zip(batch.columns()).map(convert).collect()
}

fn unwritable(error: ArrowError) -> Misfit {
    let problem = "the value is outside the range that can be written as text. Use Arrow or Parquet instead";
    Misfit { problem: problem.to_owned(), detail: Some(error.to_string()) }
}

fn csv_field(text: &str, out: &mut Vec<u8>) {
    if text.trim_ascii().is_empty() || text.contains([',', '"', '\r', '\n']) {
        out.push(b'"');
        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn json_key(name: &str) -> String {
    json_string(name) + ":"
}

struct Column<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    /// Numbers and booleans, which JSON writes bare.
    Bare(ArrayFormatter<'a>),
    Quoted(ArrayFormatter<'a>),
    Bytes(Box<dyn Fn(usize) -> &'a [u8] + 'a>),
    List(&'a [i32], Box<Column<'a>>),
    Map(&'a [i32], Box<[Column<'a>; 2]>),
    Struct(Vec<(String, Column<'a>)>),
}

impl<'a> Column<'a> {
    fn new(array: &'a dyn Array) -> Result<Self, ArrowError> {
        const OPTIONS: FormatOptions = FormatOptions::new().with_display_error(false);
        let values = match array.data_type() {
            DataType::Binary => Values::Bytes(Box::new(|row| array.as_binary::<i32>().value(row))),
            DataType::FixedSizeBinary(_) => {
                Values::Bytes(Box::new(|row| array.as_fixed_size_binary().value(row)))
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::List(list.value_offsets(), Box::new(Column::new(list.values())?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Values::Map(
                    map.value_offsets(),
                    Box::new([Column::new(map.keys())?, Column::new(map.values())?]),
                )
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members = members.map(|(field, array)| Ok((json_key(field.name()), Column::new(array)?)));
                Values::Struct(members.collect::<Result<_, ArrowError>>()?)
            }
            other if other.is_numeric() || other == &DataType::Boolean => {
                Values::Bare(ArrayFormatter::try_new(array, &OPTIONS)?)
            }
            _ => Values::Quoted(ArrayFormatter::try_new(array, &OPTIONS)?),
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn text(&self, row: usize, out: &mut String) -> Result<(), ArrowError> {
        match &self.values {
            _ if self.is_null(row) => {}
            Values::Bare(formatter) | Values::Quoted(formatter) => formatter.value(row).write(out)?,
            Values::Bytes(bytes) => BASE64_STANDARD.encode_string(bytes(row), out),
            Values::List(offsets, items) => {
                enclose(['[', ']'], offsets[row]..offsets[row + 1], out, |item, out| {
                    items.json(item as usize, out)
                })?;
            }
            Values::Map(offsets, entries) => {
                enclose(['{', '}'], offsets[row]..offsets[row + 1], out, |entry, out| {
                    entries[0].quoted(entry as usize, out)?;
                    out.push(':');
                    entries[1].json(entry as usize, out)
                })?
            }
            Values::Struct(members) => enclose(['{', '}'], members, out, |(key, member), out| {
                out.push_str(key);
                member.json(row, out)
            })?,
        }
        Ok(())
    }

    fn json(&self, row: usize, out: &mut String) -> Result<(), ArrowError> {
        let start = out.len();
        match &self.values {
            _ if self.is_null(row) => out.push_str("null"),
            Values::Quoted(_) | Values::Bytes(_) => self.quoted(row, out)?,
            _ => self.text(row, out)?,
        }
        if matches!(&out[start..], "NaN" | "inf" | "-inf") {
            let word = out.split_off(start).replace("inf", "Infinity");
            write!(out, "\"{word}\"").ok();
        }
        Ok(())
    }

    fn quoted(&self, row: usize, out: &mut String) -> Result<(), ArrowError> {
        let start = out.len() + 1;
        out.push('"');
        self.text(row, out)?;
        if out[start..].bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            let escaped = json_string(&out[start..]);
            out.replace_range(start - 1.., &escaped);
        } else {
            out.push('"');
        }
        Ok(())
    }
}

fn enclose<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Result<(), ArrowError>,
) -> Result<(), ArrowError> {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}
