//! An import's settings, once they are checked.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use encoding_rs::{Encoding, UTF_8};
use outgate_model::parsing::{
    ColumnMode, ColumnType, DEFAULT_MAX_UNZIPPED_BYTES, FileFormat, GivenField, Parsing,
};
use outgate_model::path::is_table_data;

use crate::blob_file::BlobFile;
use crate::text::TextFile;
use crate::text::parse::{BIGNUMERIC, Spelling};
use crate::types::{JSON, WKT, check_fields, with_extension};
use crate::{LakeError, Result};

pub(super) const NUMERIC: DataType = DataType::Decimal128(38, 9);

const ENDINGS: [(&str, FileFormat); 7] = [
    (".csv", FileFormat::Csv),
    (".tsv", FileFormat::Tsv),
    (".tab", FileFormat::Tsv),
    (".jsonl", FileFormat::JsonLines),
    (".ndjson", FileFormat::JsonLines),
    (".json", FileFormat::JsonLines),
    (".parquet", FileFormat::Parquet),
];

fn without<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    end.eq_ignore_ascii_case(ending).then_some(stem)
}

fn split_name(name: &str) -> (&str, Option<FileFormat>) {
    let name = without(name, ".gz").unwrap_or(name);
    ENDINGS
        .iter()
        .find_map(|(ending, format)| Some((without(name, ending)?, Some(*format))))
        .unwrap_or((name, None))
}

/// By the ending of the name.
pub fn format_of(name: &str) -> Option<FileFormat> {
    split_name(name).1
}

/// Whether the file is text, which a Parquet file always takes the place of.
pub fn is_converted(parsing: &Parsing, name: &str) -> bool {
    !parsing.is_raw() && set_or_named(parsing, name).is_some_and(|format| format != FileFormat::Parquet)
}

fn set_or_named(parsing: &Parsing, name: &str) -> Option<FileFormat> {
    let set = parsing.format.filter(|format| !matches!(format, FileFormat::Auto | FileFormat::Raw));
    set.or_else(|| format_of(name))
}

/// The name of the Parquet file that is made of this one.
pub fn parquet_path(name: &str) -> String {
    table_name(&format!("{}.parquet", split_name(name).0))
}

/// A table leaves out names that start with `_` or `.`, so these get an `x` in front.
pub(super) fn table_name(path: &str) -> String {
    if is_table_data(path) {
        return path.to_owned();
    }
    let shown = |name: &str| if is_table_data(name) { name.to_owned() } else { format!("x{name}") };
    path.split('/').map(shown).collect::<Vec<_>>().join("/")
}

pub fn check_parsing(parsing: &Parsing) -> Result<()> {
    Settings::new(parsing).map(drop)
}

pub(super) struct Settings {
    pub parsing: Parsing,
    pub given: Option<Fields>,
    /// With only what the settings say.
    pub spelling: Spelling,
    encoding: &'static Encoding,
}

impl Settings {
    pub fn new(parsing: &Parsing) -> Result<Self> {
        check(parsing).map_err(LakeError::Settings)?;
        let encoding = parsing.encoding.as_ref().map(|label| {
            let problem =
                "`encoding` must be a label such as UTF-8, Shift_JIS, EUC-JP, GBK, windows-1252 or UTF-16LE";
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| LakeError::Settings(problem.into()))
        });
        let given = parsing.schema.as_ref().map(|schema| {
            let fields = arrow_fields(&schema.fields()?);
            check_fields(&fields).map(|()| fields)
        });
        let spelling = Spelling {
            decimal_separator: parsing.decimal_separator,
            date_order: parsing.date_order,
            zone: parsing.zone().map_err(LakeError::Settings)?,
            has_settings: true,
            keeps_json_null: false,
        };
        Ok(Self {
            parsing: parsing.clone(),
            given: given.transpose().map_err(LakeError::Settings)?,
            spelling,
            encoding: encoding.transpose()?.unwrap_or(UTF_8),
        })
    }

    pub fn format(&self, name: &str) -> Result<FileFormat> {
        set_or_named(&self.parsing, name).ok_or_else(|| {
            LakeError::file(
                name,
                "its name does not end in .csv, .tsv, .jsonl or .parquet. Set `format`, or leave it out",
            )
        })
    }

    pub fn max_unzipped_bytes(&self) -> u64 {
        self.parsing.max_unzipped_bytes.unwrap_or(DEFAULT_MAX_UNZIPPED_BYTES)
    }

    pub fn text_file(&self, blob: BlobFile, path: &str, is_partial: bool) -> TextFile {
        let (encoding, max_unzipped_bytes) = (self.encoding, self.max_unzipped_bytes());
        TextFile {
            encoding,
            max_unzipped_bytes,
            has_settings: true,
            is_partial,
            ..TextFile::declared(blob, path)
        }
    }
}

fn check(parsing: &Parsing) -> Result<(), String> {
    let Parsing { format, delimiter, skip_rows, header, null_marker, decimal_separator, .. } = parsing;
    let is_syntax = |c: char| matches!(c, '"' | '\r' | '\n');
    let is_for_csv = delimiter.is_some() || skip_rows.is_some() || header.is_some() || null_marker.is_some();
    let problem = match format {
        Some(FileFormat::Raw) if *parsing != (Parsing { format: *format, ..Parsing::default() }) => {
            "`format` is RAW, so nothing is parsed. Leave out the other settings, or choose another format"
        }
        Some(FileFormat::JsonLines | FileFormat::Parquet) if is_for_csv => {
            "`delimiter`, `skipRows`, `header` and `nullMarker` are for CSV and TSV. Leave them out"
        }
        _ if delimiter.is_some_and(|delimiter| !delimiter.is_ascii() || is_syntax(delimiter)) => {
            "`delimiter` must be one ASCII character other than a quote or a line end"
        }
        _ if null_marker
            .as_ref()
            .is_some_and(|marker| marker.contains(|c| is_syntax(c) || Some(c) == *delimiter)) =>
        {
            "`nullMarker` must not hold the delimiter, a quote or a line end"
        }
        _ if decimal_separator.is_some_and(|separator| !matches!(separator, '.' | ',')) => {
            "`decimalSeparator` must be `.` or `,`"
        }
        _ => return Ok(()),
    };
    Err(problem.to_owned())
}

pub(super) fn instant(unit: TimeUnit) -> DataType {
    DataType::Timestamp(unit, Some("UTC".into()))
}

pub(super) fn arrow_fields(fields: &[GivenField]) -> Fields {
    fields.iter().map(arrow_field).collect()
}

fn arrow_field(given: &GivenField) -> Field {
    let data_type = match given.kind {
        ColumnType::String | ColumnType::Geography | ColumnType::Json => DataType::Utf8,
        ColumnType::Bytes => DataType::Binary,
        ColumnType::Integer => DataType::Int64,
        ColumnType::Float => DataType::Float64,
        ColumnType::Numeric => NUMERIC,
        ColumnType::Bignumeric => BIGNUMERIC,
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Timestamp => instant(TimeUnit::Microsecond),
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Microsecond),
        ColumnType::Datetime => DataType::Timestamp(TimeUnit::Microsecond, None),
        ColumnType::Record => DataType::Struct(arrow_fields(given.fields.as_deref().unwrap_or_default())),
    };
    let field = match (given.kind, Field::new(&given.name, data_type, true)) {
        (ColumnType::Json, field) => with_extension(field, JSON),
        (ColumnType::Geography, field) => with_extension(field, WKT),
        (_, field) => field,
    };
    match given.mode.unwrap_or_default() {
        ColumnMode::Nullable => field,
        ColumnMode::Repeated => {
            Field::new_list(&given.name, field.with_name(Field::LIST_FIELD_DEFAULT_NAME), true)
        }
    }
}
