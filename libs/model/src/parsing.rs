//! How users' files are read into tables.

use std::collections::HashSet;

use chrono_tz::Tz;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub const DEFAULT_MAX_UNZIPPED_BYTES: u64 = 16 << 30;
const MAX_NAME_CHARS: usize = 128;
pub const MAX_RECORD_DEPTH: usize = 15;

crate::named_enum! {
    FileFormat, "SCREAMING_SNAKE_CASE" {
        /// Copied as it is.
        Raw,
        /// By the ending of each file's name.
        Auto,
        Csv,
        Tsv,
        #[serde(alias = "JSON", alias = "JSONL", alias = "NDJSON")]
        JsonLines,
        Parquet,
    }
}

crate::named_enum! {
    /// The order of day, month and year in a date such as `01/02/03`.
    DateOrder, "SCREAMING_SNAKE_CASE" { Dmy, Mdy, Ymd }
}

crate::named_enum! {
    ColumnType, "SCREAMING_SNAKE_CASE" {
        String, Bytes, Integer, Float, Numeric, Bignumeric, Boolean, Timestamp, Date, Time, Datetime, Geography,
        Record, Json,
    }
}

crate::named_enum! {
    #[derive(Default)]
    ColumnMode, "SCREAMING_SNAKE_CASE" {
        #[default]
        Nullable,
        Repeated,
    }
}

crate::requests! {
    /// What is absent is detected.
    #[derive(Default)]
    pub struct Parsing {
        pub format: Option<FileFormat>,
        pub schema: Option<GivenSchema>,
        /// A label of the WHATWG Encoding Standard, such as `Shift_JIS`; UTF-8 by default.
        pub encoding: Option<String>,
        pub delimiter: Option<char>,
        /// Lines to pass over, above the header.
        pub skip_rows: Option<u32>,
        /// Whether the first row names the columns.
        pub header: Option<bool>,
        pub null_marker: Option<String>,
        /// Of times that are written without an offset.
        pub time_zone: Option<String>,
        pub date_order: Option<DateOrder>,
        /// `.` or `,`.
        pub decimal_separator: Option<char>,
        /// The most that one gzip file may hold; 16 GiB by default.
        pub max_unzipped_bytes: Option<u64>,
    }

    pub struct GivenField {
        pub name: String,
        #[serde(rename = "type")]
        pub kind: ColumnType,
        pub mode: Option<ColumnMode>,
        /// Of a `RECORD`.
        #[schema(no_recursion)]
        pub fields: Option<Vec<GivenField>>,
        pub description: Option<String>,
    }
}

/// A list of fields, or text such as `id:INTEGER,tags:STRING:REPEATED,home:RECORD<city:STRING>`.
#[derive(Debug, Clone, PartialEq, serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
pub enum GivenSchema {
    Text(String),
    Fields(Vec<GivenField>),
}

/// An untagged derive would not say what is wrong with a field.
impl<'de> Deserialize<'de> for GivenSchema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self::Text(text)),
            other => serde_json::from_value(other).map(Self::Fields).map_err(de::Error::custom),
        }
    }
}

impl Parsing {
    /// Whether files are to be copied as they are: the format says so, or nothing is set.
    pub fn is_raw(&self) -> bool {
        self.format == Some(FileFormat::Raw) || *self == Self::default()
    }

    pub fn zone(&self) -> Result<Option<Tz>, String> {
        self.time_zone.as_deref().map(time_zone).transpose()
    }
}

pub fn time_zone(name: &str) -> Result<Tz, String> {
    name.parse().map_err(|_| format!("`timeZone` must be a name such as `Asia/Tokyo`, not `{name}`"))
}

impl GivenSchema {
    pub fn fields(&self) -> Result<Vec<GivenField>, String> {
        let fields = match self {
            Self::Fields(fields) => fields.clone(),
            Self::Text(text) => parse_fields(text, 0)?,
        };
        check_fields(&fields, 0).map(|()| fields)
    }
}

pub fn is_field_name(name: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.len())
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn too_deep() -> String {
    format!("`schema` nests records more than {MAX_RECORD_DEPTH} deep. Use the type JSON below that")
}

fn parse_fields(text: &str, depth: usize) -> Result<Vec<GivenField>, String> {
    if depth > MAX_RECORD_DEPTH {
        return Err(too_deep());
    }
    let mut open = 0;
    let ends_field = |c| {
        open += i64::from(c == '<') - i64::from(c == '>');
        c == ',' && open == 0
    };
    text.split(ends_field).map(|field| parse_field(field.trim(), depth)).collect()
}

fn parse_field(text: &str, depth: usize) -> Result<GivenField, String> {
    let malformed = || {
        format!("`schema` has `{text}`. Write NAME:TYPE, NAME:TYPE:REPEATED or NAME:RECORD<NAME:TYPE,...>")
    };
    let (name, rest) = text.split_once(':').ok_or_else(malformed)?;
    let (rest, fields) = match rest.split_once('<') {
        Some((kind, rest)) => {
            let (inner, mode) = rest.rsplit_once('>').ok_or_else(malformed)?;
            (format!("{kind}{mode}"), Some(parse_fields(inner, depth + 1)?))
        }
        None => (rest.to_owned(), None),
    };
    let rest = rest.to_uppercase();
    let (kind, mode) = rest.split_once(':').map_or((rest.as_str(), None), |(kind, mode)| (kind, Some(mode)));
    let kind = kind.trim().parse().map_err(|_| {
        let known: Vec<_> =
            <ColumnType as strum::VariantArray>::VARIANTS.iter().map(|k| k.as_str()).collect();
        format!("`schema` gives `{name}` the unknown type `{kind}`. The types are {}", known.join(", "))
    })?;
    let mode = mode.map(|mode| mode.trim().parse().map_err(|_| malformed())).transpose()?;
    Ok(GivenField { name: name.trim().to_owned(), kind, mode, fields, description: None })
}

fn check_fields(fields: &[GivenField], depth: usize) -> Result<(), String> {
    if depth > MAX_RECORD_DEPTH {
        return Err(too_deep());
    }
    if fields.is_empty() {
        return Err("`schema` has an empty list of fields. Give at least one".to_owned());
    }
    let mut names = HashSet::new();
    for GivenField { name, kind, fields, .. } in fields {
        if !is_field_name(name) {
            return Err(format!(
                "`schema` has the name `{name}`. A name matches [A-Za-z_][A-Za-z0-9_]* and has at most \
                 {MAX_NAME_CHARS} characters"
            ));
        }
        if !names.insert(name.to_lowercase()) {
            return Err(format!("`schema` names `{name}` twice. Rename one"));
        }
        match (kind, fields.as_deref()) {
            (ColumnType::Record, Some(fields)) => check_fields(fields, depth + 1)?,
            (ColumnType::Record, None) => {
                return Err(format!(
                    "the RECORD `{name}` in `schema` has no fields. Give `fields`, or RECORD<NAME:TYPE,...>"
                ));
            }
            (_, Some([_, ..])) => return Err(format!("`{name}` in `schema` has fields. Make it a RECORD")),
            _ => {}
        }
    }
    Ok(())
}
