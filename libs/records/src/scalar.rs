//! Single values: whether they fit their type exactly, and how they are written.

use std::borrow::Cow;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};
use outgate_model::stream::StreamDataType::{self, *};
use serde_json::value::RawValue;

use crate::object::string;
use crate::schema::decimal_shape;

/// The JSON to keep for a value that is not null. It is the JSON given, unless that is a looser spelling, such
/// as `"12"` or `12.0` for an integer.
pub(crate) fn checked<'a>(json: &'a str, kind: &StreamDataType) -> Option<Cow<'a, str>> {
    let is_string = json.starts_with('"');
    let text = if is_string { string(json)? } else { json.into() };
    let as_given = |fits: bool| fits.then_some(json.into());
    match kind {
        String => as_given(is_string),
        Binary => as_given(is_string && BASE64_STANDARD.decode(&*text).is_ok()),
        Boolean => ["true", "false"].into_iter().find(|word| text.eq_ignore_ascii_case(word)).map(Cow::from),
        Byte => integer::<i8>(text),
        Short => integer::<i16>(text),
        Integer => integer::<i32>(text),
        Long => integer::<i64>(text),
        Float | Double if matches!(&*text, "NaN" | "Infinity" | "-Infinity") => as_given(true),
        Float => float(text, |text| text.parse::<f32>().ok().map(f64::from)),
        Double => float(text, |text| text.parse().ok()),
        Decimal { precision, scale } => {
            let (precision, scale) = decimal_shape(*precision, *scale);
            as_given(scaled(&text, scale)?.unsigned_abs() < 10_u128.pow(precision.into()))
        }
        Date => as_given(text.parse::<NaiveDate>().is_ok_and(|date| date.to_string() == text)),
        Timestamp => {
            let instant = instant(&text)?;
            Some(match text.parse::<i64>() {
                Ok(millis) => millis.to_string().into(),
                Err(_) if DateTime::parse_from_rfc3339(&text).is_ok() => json.into(),
                Err(_) => format!("\"{}\"", instant.to_rfc3339_opts(SecondsFormat::AutoSi, true)).into(),
            })
        }
        Array { .. } | Map { .. } | Struct { .. } => None,
    }
}

/// The same for every spelling of one value. Absent if it does not fit the type.
pub(crate) fn identity(json: &str, kind: &StreamDataType) -> Option<std::string::String> {
    let checked = checked(json, kind)?;
    let text = checked.trim_matches('"');
    Some(match kind {
        // Adding zero makes the two zeros one.
        Float => (text.parse::<f32>().ok()? + 0.0).to_bits().to_string(),
        Double => (text.parse::<f64>().ok()? + 0.0).to_bits().to_string(),
        Decimal { precision, scale } => scaled(text, decimal_shape(*precision, *scale).1)?.to_string(),
        Timestamp => instant(text)?.to_rfc3339(),
        _ => checked.into_owned(),
    })
}

/// Completes "the field must be".
pub(crate) fn expectation(kind: &StreamDataType) -> Cow<'static, str> {
    let whole = |bits: u32| format!("a whole number that fits {bits} bits").into();
    match kind {
        String => "a string".into(),
        Binary => "a string of base64".into(),
        Boolean => "true or false".into(),
        Byte => whole(8),
        Short => whole(16),
        Integer => whole(32),
        Long => whole(64),
        Float => "a number within the range of a 32-bit float".into(),
        Double => "a number within the range of a 64-bit float".into(),
        Decimal { precision, scale } => {
            let (precision, scale) = decimal_shape(*precision, *scale);
            format!(
                "a number with at most {} digits before the point and {scale} after it",
                precision as i8 - scale
            )
            .into()
        }
        Date => "a date such as \"2024-12-31\"".into(),
        Timestamp => "milliseconds since 1970, or a time such as \"2024-12-31T23:59:00Z\"".into(),
        Array { .. } => "an array".into(),
        Map { .. } | Struct { .. } => "an object".into(),
    }
}

/// From milliseconds since 1970, or ISO 8601. A time with no zone is in UTC.
pub(crate) fn instant(text: &str) -> Option<DateTime<Utc>> {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    match text.parse() {
        Ok(millis) => DateTime::from_timestamp_millis(millis),
        Err(_) if fraction.bytes().take_while(u8::is_ascii_digit).count() > 9 => None,
        Err(_) => string_to_datetime(&Utc, text).ok(),
    }
}

fn integer<T: TryFrom<i128> + ToString>(text: Cow<'_, str>) -> Option<Cow<'_, str>> {
    Some(T::try_from(scaled(&text, 0)?).ok()?.to_string().into())
}

/// Refuses a number that the type would turn into zero or infinity.
fn float(text: Cow<'_, str>, parse: impl Fn(&str) -> Option<f64>) -> Option<Cow<'_, str>> {
    let value =
        parse(&text).filter(|value| value.is_finite() && (*value != 0.0 || scaled(&text, 0) == Some(0)))?;
    let is_json = serde_json::from_str::<&RawValue>(&text).is_ok();
    Some(if is_json { text } else { format!("{:?}", text.parse().unwrap_or(value)).into() })
}

/// The number times ten to the `scale`, if that is whole.
pub(crate) fn scaled(text: &str, scale: i8) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut places = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let mut value = 0_i128;
    for digit in whole.chars().chain(fraction.chars()) {
        match digit.to_digit(10)? {
            digit if places > 0 => value = value.checked_mul(10)?.checked_add(digit.into())?,
            0 => {}
            _ => return None,
        }
        places -= 1;
    }
    let value = (0..places.min(40)).try_fold(value, |value, _| value.checked_mul(10))?;
    Some(if mantissa.starts_with('-') { -value } else { value })
}
