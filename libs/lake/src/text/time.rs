//! Dates and times from text, exactly or not at all.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{Date32Type, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::moment::{self, Moment};
use super::number::scaled;
use super::parse::Spelling;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The time as it is written, and its offset in seconds.
fn local(text: &str, spelling: &Spelling) -> Option<(NaiveDateTime, Option<i32>)> {
    let Some(Moment { day, nanos, offset }) = Moment::parse(text) else { return unusual(text) };
    let midnight = day.date(spelling.date_order)?.and_time(NaiveTime::MIN);
    Some((nanos.map_or(midnight, |nanos| midnight + TimeDelta::nanoseconds(nanos)), offset))
}

/// Years past 9999 or before 1, and zones by name.
fn unusual(text: &str) -> Option<(NaiveDateTime, Option<i32>)> {
    let year_digits = text.trim_start_matches(['+', '-']).bytes().take_while(u8::is_ascii_digit).count();
    if year_digits < 4 || has_digits_past_nanoseconds(text) {
        return None;
    }
    let without_zone =
        text.parse().or_else(|_| text.parse().map(|day: NaiveDate| day.and_time(NaiveTime::MIN)));
    let by_name = || string_to_datetime(&Utc, text).ok().filter(|_| text.ends_with(char::is_alphabetic));
    let with_zone = || Some((text.parse::<DateTime<Utc>>().ok().or_else(by_name)?.naive_utc(), Some(0)));
    let found = without_zone.ok().map(|local| (local, None)).or_else(with_zone);
    // More than a second's worth is a leap second.
    found.filter(|(local, _)| i128::from(local.and_utc().timestamp_subsec_nanos()) < NANOS_PER_SECOND)
}

/// Days since 1970. A spreadsheet's midnight is taken as its date.
pub(super) fn date(text: &str, spelling: &Spelling) -> Option<i32> {
    if let Some(date) = moment::iso_date(text) {
        return Some(date.to_epoch_days());
    }
    let (local, offset) = local(text, spelling)?;
    (local.time() == NaiveTime::MIN && offset.is_none()).then(|| Date32Type::from_naive_date(local.date()))
}

/// Where the column has a zone, a time without one is in the spelling's, or else in UTC; one that a change of the
/// clocks skips or repeats there is refused. Where the column has none, a time with one is refused.
pub(super) fn timestamp(text: &str, unit: TimeUnit, zoned: bool, spelling: &Spelling) -> Option<i64> {
    let (local, offset) = local(text, spelling).filter(|(_, offset)| zoned || offset.is_none())?;
    let instant = match spelling.zone.filter(|_| zoned && offset.is_none()) {
        Some(zone) => local.and_local_timezone(zone).single()?.to_utc(),
        None => local.and_utc(),
    };
    let seconds = instant.timestamp() - i64::from(offset.unwrap_or(0));
    in_unit(i128::from(seconds) * NANOS_PER_SECOND + i128::from(instant.timestamp_subsec_nanos()), unit)
}

pub(super) fn time_of_day(text: &str, unit: TimeUnit) -> Option<i64> {
    in_unit(moment::time_of_day(text)?.into(), unit)
}

/// ISO 8601 in seconds, such as `-PT90.5S`, which is how durations are written out.
pub(super) fn duration(text: &str, unit: TimeUnit) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let seconds = if text == "P0D" { "0" } else { text.strip_prefix("PT")?.strip_suffix('S')? };
    in_unit(scaled(seconds, 9)?.to_i128()?.checked_mul(sign)?, unit)
}

fn has_digits_past_nanoseconds(text: &str) -> bool {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|digit| digit != b'0')
}

fn in_unit(nanos: i128, unit: TimeUnit) -> Option<i64> {
    let step = match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    i64::try_from(nanos / step).ok().filter(|_| nanos % step == 0)
}
