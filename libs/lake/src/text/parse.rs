//! Gives text a column's type. CSV fields, JSON strings and folder names all come through here.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveBuilder, StringArray, StringBuilder};
use arrow::datatypes::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono_tz::Tz;
use outgate_model::parsing::DateOrder;
use serde::de::IgnoredAny;

use super::json::parse_json;
use super::number::{float, integer, plain, scaled};
use super::time::{date, duration, time_of_day, timestamp};
use crate::error::Misfit;
use crate::types::conform::{cast, retag};
use crate::types::{JSON, WKT, extension};

/// BigQuery's `BIGNUMERIC`, whose extremes have a 77th digit.
pub(crate) const BIGNUMERIC: DataType = DataType::Decimal256(76, 38);
const WKT_SHAPES: [&str; 7] =
    ["POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"];

/// How a table's values are written. By default, only in ways that can be read in no other.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Spelling {
    /// With one, thousands may be marked too.
    pub decimal_separator: Option<char>,
    pub date_order: Option<DateOrder>,
    /// Of times that have no offset.
    pub zone: Option<Tz>,
    /// Errors name an import's settings.
    pub has_settings: bool,
    /// In a column of JSON, `null` is a value like any other.
    pub keeps_json_null: bool,
}

/// As [`parse_text`], and checks text that is meant to be JSON or a shape.
pub(crate) fn parse_cells(
    values: &[Option<&str>],
    to: &Field,
    spelling: &Spelling,
) -> Result<ArrayRef, Misfit> {
    let (is_valid, what): (fn(&str) -> bool, _) = match extension(to) {
        Some(JSON) => (|text| serde_json::from_str::<IgnoredAny>(text).is_ok(), "JSON"),
        Some(WKT) => (is_wkt, "a shape in WKT, such as `POINT(1 2)`"),
        _ => return parse_text(values, to.data_type(), spelling),
    };
    match values.iter().flatten().find(|text| !is_valid(text)) {
        Some(text) => {
            Err(Misfit::new(format!("the value is not {what}. Correct it, or make the column text"))
                .quoting(text))
        }
        None => parse_text(values, to.data_type(), spelling),
    }
}

fn is_wkt(text: &str) -> bool {
    let text = text.trim().to_ascii_uppercase();
    let is_closed = text.ends_with(')') && text.matches('(').count() == text.matches(')').count();
    WKT_SHAPES.iter().any(|shape| text.starts_with(shape)) && (is_closed || text.ends_with(" EMPTY"))
}

pub(crate) fn parse_text(
    values: &[Option<&str>],
    to: &DataType,
    spelling: &Spelling,
) -> Result<ArrayRef, Misfit> {
    use DataType::*;
    let cells = Cells { values, to, spelling };
    match *to {
        Utf8 => {
            let bytes = values.iter().flatten().map(|text| text.len()).sum();
            let mut texts = StringBuilder::with_capacity(values.len(), bytes);
            texts.extend(values.iter().copied());
            Ok(Arc::new(texts.finish()))
        }
        Binary => Ok(Arc::new(cells.collect::<_, BinaryArray>(|text| BASE64_STANDARD.decode(text).ok())?)),
        Boolean => Ok(Arc::new(cells.collect::<_, BooleanArray>(boolean)?)),
        Int8 => cells.numbers::<Int8Type>(integer),
        Int16 => cells.numbers::<Int16Type>(integer),
        Int32 => cells.numbers::<Int32Type>(integer),
        Int64 => cells.numbers::<Int64Type>(integer),
        UInt8 => cells.numbers::<UInt8Type>(integer),
        UInt16 => cells.numbers::<UInt16Type>(integer),
        UInt32 => cells.numbers::<UInt32Type>(integer),
        UInt64 => cells.numbers::<UInt64Type>(integer),
        Float32 => cells.numbers::<Float32Type>(float),
        Float64 => cells.numbers::<Float64Type>(float),
        Decimal128(digits, scale) => cells.numbers::<Decimal128Type>(|text| {
            scaled(text, scale)?
                .to_i128()
                .filter(|value| Decimal128Type::is_valid_decimal_precision(*value, digits))
        }),
        Decimal256(digits, scale) => cells.numbers::<Decimal256Type>(|text| {
            scaled(text, scale).filter(|value| {
                *to == BIGNUMERIC || Decimal256Type::is_valid_decimal_precision(*value, digits)
            })
        }),
        Date32 => cells.primitive::<Date32Type>(|text| date(text, spelling)),
        Date64 => cast(&parse_text(values, &Date32, spelling)?, to),
        Timestamp(unit, ref zone) => {
            cells.primitive::<Int64Type>(|text| timestamp(text, unit, zone.is_some(), spelling))
        }
        Time32(unit) => cells.primitive::<Int32Type>(|text| time_of_day(text, unit)?.try_into().ok()),
        Time64(unit) => cells.primitive::<Int64Type>(|text| time_of_day(text, unit)),
        Duration(unit) => cells.primitive::<Int64Type>(|text| duration(text, unit)),
        Interval(_) => cast(&values.iter().collect::<StringArray>(), to),
        List(_) | Struct(_) | Map(..) => parse_json(values, &Field::new("", to.clone(), true), spelling),
        _ => Err(Misfit::new(format!("text cannot be read as {to}. Put a schema with another type"))),
    }
}

fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    is_any(["true", "t", "yes", "y", "1"])
        .then_some(true)
        .or(is_any(["false", "f", "no", "n", "0"]).then_some(false))
}

struct Cells<'a> {
    values: &'a [Option<&'a str>],
    to: &'a DataType,
    spelling: &'a Spelling,
}

#[inline]
pub(super) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

impl Cells<'_> {
    fn collect<T, A: FromIterator<Option<T>>>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<A, Misfit> {
        let cell = |text: &str| parse(text.trim()).ok_or_else(|| self.misfit().quoting(text));
        self.values.iter().map(|value| value.map(cell).transpose()).collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef, Misfit> {
        let mut column = PrimitiveBuilder::<T>::with_capacity(self.values.len());
        for value in self.values {
            let cell = |text| parse(trimmed(text)).ok_or_else(|| self.misfit().quoting(text));
            column.append_option(value.map(cell).transpose()?);
        }
        retag(&column.finish(), self.to)
    }

    fn numbers<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef, Misfit> {
        self.primitive::<T>(|text| match self.spelling.decimal_separator {
            None => parse(text),
            Some('.') => parse(text).or_else(|| parse(&plain(text, '.')?)),
            Some(other) => parse(&plain(text, other)?),
        })
    }

    fn misfit(&self) -> Misfit {
        let form = match self.to {
            DataType::Binary => "base64",
            DataType::Boolean => "`true` or `false`",
            DataType::Date32 | DataType::Date64 => "`2024-12-31`",
            DataType::Timestamp(_, Some(_)) => "`2024-12-31T23:59:00Z`",
            DataType::Timestamp(_, None) => "`2024-12-31T23:59:00`",
            DataType::Time32(_) | DataType::Time64(_) => "`23:59:00`",
            DataType::Duration(_) => "`PT90S`",
            _ => "plain digits, with `.` as the decimal point",
        };
        let settings = match self.to {
            DataType::Timestamp(_, Some(_)) if self.spelling.zone.is_some() => {
                "A time that a change of the clocks skips or repeats needs its offset. Or set `dateOrder` or `nullMarker`"
            }
            DataType::Date32 | DataType::Timestamp(..) => "Or set `dateOrder` or `nullMarker`",
            number if number.is_numeric() => "Or set `decimalSeparator` or `nullMarker`",
            _ => "Or set `nullMarker`",
        };
        let (schema, more) = match self.spelling.has_settings {
            true => ("give `schema`", settings),
            false => ("put a schema with", "If it stands for null in CSV, set the schema's null marker"),
        };
        Misfit::new(format!(
            "the value cannot be read exactly as {}. Write it as {form}, or {schema} a type that holds it. {more}",
            self.to
        ))
    }
}
