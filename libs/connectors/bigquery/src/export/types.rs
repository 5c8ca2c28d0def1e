//! Which of BigQuery's types hold a column, and in what form its values are staged.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, TimeUnit};
use google_cloud_bigquery_v2::model::TableFieldSchema;
use outgate_sql::Kind;

use crate::names::is_column_name;

const MOST_RECORD_DEPTH: usize = 15;
const BIGNUMERIC: DataType = DataType::Decimal256(76, 38);

/// The API's older name for a type. Replies have either.
pub fn type_of(field: &TableFieldSchema) -> &str {
    match field.r#type.as_str() {
        "INT64" => "INTEGER",
        "FLOAT64" => "FLOAT",
        "BOOL" => "BOOLEAN",
        "STRUCT" => "RECORD",
        "DECIMAL" => "NUMERIC",
        "BIGDECIMAL" => "BIGNUMERIC",
        other => other,
    }
}

pub fn is_repeated(field: &TableFieldSchema) -> bool {
    field.mode == "REPEATED"
}

pub fn described(field: &TableFieldSchema) -> String {
    let members: Vec<_> =
        field.fields.iter().map(|member| format!("{} {}", member.name, described(member))).collect();
    let plain = match field.precision {
        _ if !members.is_empty() => format!("RECORD<{}>", members.join(", ")),
        0 => type_of(field).to_owned(),
        precision => format!("{}({precision}, {})", type_of(field), field.scale),
    };
    if is_repeated(field) { format!("REPEATED {plain}") } else { plain }
}

pub fn column(name: &str, kind: &str) -> TableFieldSchema {
    TableFieldSchema::new().set_name(name).set_type(kind).set_mode("NULLABLE")
}

/// What `createTable` makes of a plain field. What BigQuery has no type for is kept as text.
pub fn created(field: &Field) -> TableFieldSchema {
    native(field, 0).unwrap_or_else(|| column(field.name(), "STRING"))
}

fn native(field: &Field, depth: usize) -> Option<TableFieldSchema> {
    match field.data_type() {
        DataType::List(item) => Some(
            native(item, depth)
                .filter(|item| !is_repeated(item))?
                .set_name(field.name())
                .set_mode("REPEATED"),
        ),
        DataType::Struct(members) => {
            let names: HashSet<_> = members.iter().map(|member| member.name().to_lowercase()).collect();
            let are_usable = !names.is_empty()
                && names.len() == members.len()
                && names.iter().all(|name| is_column_name(name));
            (are_usable && depth + 1 < MOST_RECORD_DEPTH).then_some(())?;
            let members =
                members.iter().map(|member| native(member, depth + 1)).collect::<Option<Vec<_>>>()?;
            Some(column(field.name(), "RECORD").set_fields(members))
        }
        DataType::Null => Some(column(field.name(), "STRING")),
        _ => {
            let kinds = [
                "BOOLEAN",
                "INTEGER",
                "NUMERIC",
                "BIGNUMERIC",
                "FLOAT",
                "STRING",
                "BYTES",
                "DATE",
                "TIME",
                "DATETIME",
                "TIMESTAMP",
            ];
            // A `uint64` goes into an INTEGER only value by value.
            let kinds =
                kinds.into_iter().filter(|kind| *kind != "INTEGER" || *field.data_type() != DataType::UInt64);
            kinds.map(|kind| column(field.name(), kind)).find(|column| natively(field, column).is_some())
        }
    }
}

/// The Arrow type in which a value travels to a column, if that holds it as it is.
fn natively(field: &Field, to: &TableFieldSchema) -> Option<DataType> {
    use DataType::*;
    let (source, is_null) = (field.data_type(), field.data_type().is_null());
    let nothing = Field::new("", Null, true);
    if is_repeated(to) {
        let item = if let List(item) = source { item } else { is_null.then_some(&nothing)? };
        return Some(DataType::new_list(natively(item, &to.clone().set_mode("NULLABLE"))?, true));
    }
    let kind = Kind::of(field);
    let has_digits = |whole: i64, scale: i64| {
        let (whole, scale) =
            if to.precision > 0 { (to.precision - to.scale, to.scale) } else { (whole, scale) };
        match kind {
            Kind::Decimal { precision, scale: own } => {
                i64::from(precision - own) <= whole && i64::from(own) <= scale
            }
            Kind::Integer { bits, .. } => (2_f64.powi(bits.into()).log10().ceil() as i64) <= whole,
            _ => false,
        }
    };
    let (staged, holds) = match type_of(to) {
        "BOOLEAN" => (Boolean, kind == Kind::Boolean),
        "INTEGER" => (Int64, source.is_integer()),
        "FLOAT" => (Float64, source.is_floating() || matches!(kind, Kind::Integer { bits: ..=32, .. })),
        "NUMERIC" => (Decimal128(38, 9), has_digits(29, 9)),
        "BIGNUMERIC" => (BIGNUMERIC, has_digits(38, 38)),
        "STRING" => (Utf8, kind == Kind::Text),
        "BYTES" => (Binary, matches!(kind, Kind::Bytes | Kind::Uuid)),
        "DATE" => (Date32, kind == Kind::Date),
        "TIME" => (Time64(TimeUnit::Microsecond), kind == Kind::Time),
        "DATETIME" => (Timestamp(TimeUnit::Microsecond, None), kind == Kind::Timestamp { zoned: false }),
        "TIMESTAMP" => {
            (Timestamp(TimeUnit::Microsecond, Some("UTC".into())), kind == Kind::Timestamp { zoned: true })
        }
        "RECORD" => {
            let members = if let Struct(members) = source {
                members.clone()
            } else {
                is_null.then(Default::default)?
            };
            members.iter().all(|member| to.fields.iter().any(|it| it.name == *member.name())).then_some(())?;
            let member = |to: &TableFieldSchema| {
                let source = members.find(&to.name).map_or(&nothing, |(_, member)| member);
                Some(Field::new(&to.name, natively(source, to)?, true))
            };
            (Struct(to.fields.iter().map(member).collect::<Option<_>>()?), true)
        }
        _ => return None,
    };
    (holds || is_null).then_some(staged)
}

/// How one column gets from the data to its table.
#[derive(Clone)]
pub struct Route {
    pub target: TableFieldSchema,
    /// Absent if it is staged as text.
    pub native: Option<DataType>,
    /// What stands before and after the staged column in SQL.
    around: (&'static str, String),
}

impl Route {
    /// `field` is plain.
    pub fn find(field: &Field, target: &TableFieldSchema) -> Option<Self> {
        let (kind, native) = (Kind::of(field), natively(field, target));
        let is_nested = matches!(kind, Kind::List(_) | Kind::Nested);
        let around = match type_of(target) {
            _ if native.is_some() => ("", String::new()),
            _ if is_repeated(target) => return None,
            "STRING" if is_nested || matches!(kind, Kind::Interval | Kind::Decimal { .. }) => {
                ("", String::new())
            }
            "JSON" if is_nested || kind == Kind::Text => ("PARSE_JSON(", ")".to_owned()),
            "GEOGRAPHY" if kind == Kind::Text => ("ST_GEOGFROMTEXT(", ")".to_owned()),
            "INTERVAL" if kind == Kind::Text => ("CAST(", " AS INTERVAL)".to_owned()),
            "RANGE" if kind == Kind::Text => {
                let element = &target.range_element_type.as_ref()?.r#type;
                (
                    "CAST(",
                    format!(
                        " AS RANGE<{}>)",
                        ["DATE", "DATETIME", "TIMESTAMP"].iter().find(|it| *it == element)?
                    ),
                )
            }
            _ => return None,
        };
        Some(Self { target: target.clone(), native, around })
    }

    pub fn sql(&self, staged: &str) -> String {
        format!("{}{staged}{}", self.around.0, self.around.1)
    }

    /// The staging table's column, which takes whatever the target would refuse, so that the commit decides.
    pub fn staged(&self, name: &str) -> TableFieldSchema {
        fn lenient(field: &TableFieldSchema) -> TableFieldSchema {
            let mode = if is_repeated(field) { "REPEATED" } else { "NULLABLE" };
            column(&field.name, type_of(field)).set_mode(mode).set_fields(field.fields.iter().map(lenient))
        }
        if self.native.is_some() { lenient(&self.target).set_name(name) } else { column(name, "STRING") }
    }
}
