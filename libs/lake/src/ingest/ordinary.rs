//! Columns whose every cell is written in the commonest way. One pass gives their values and shows that they hold
//! nothing new for a survey. Any other cell leaves its column of that batch to the general parser.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Float64Type, Int64Type};
use chrono::Datelike;

use super::facts::{NEAR_YEARS, SAFE_DIGITS};
use crate::text::moment::iso_date;
use crate::text::{Rows, Typing};

/// By the columns' names.
pub(super) type Ordinary<'a> = HashMap<&'a str, ArrayRef>;

/// As many places as `NUMERIC` has.
const POWERS_OF_TEN: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

pub(super) fn ordinary<'a>(rows: &Rows<'a>, typing: Typing) -> Ordinary<'a> {
    let Rows::Csv(rows) = rows else { return Ordinary::new() };
    let types: HashMap<_, _> = typing.wanted.iter().map(|field| (field.name(), field.data_type())).collect();
    let marker = rows.of.null_marker.as_deref().unwrap_or_default();
    let read = |(position, name): (usize, &'a String)| {
        let to = *types.get(name)?;
        if to.is_numeric() && typing.spelling.decimal_separator == Some(',') {
            return None;
        }
        let cells =
            rows.column(position).map(|(text, _)| (!text.is_empty() && text != marker).then_some(text));
        Some((name.as_str(), column(cells, to)?))
    };
    rows.of.names.iter().enumerate().filter_map(read).collect()
}

fn column<'a>(cells: impl Iterator<Item = Option<&'a str>>, to: &DataType) -> Option<ArrayRef> {
    match to {
        DataType::Int64 => collect::<Int64Type>(cells, whole),
        DataType::Float64 => collect::<Float64Type>(cells, fraction),
        DataType::Date32 => collect::<Date32Type>(cells, day),
        _ => None,
    }
}

fn collect<'a, T: ArrowPrimitiveType>(
    mut cells: impl Iterator<Item = Option<&'a str>>,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let count = cells.size_hint().0;
    let (mut values, mut nulls) = (Vec::with_capacity(count), NullBufferBuilder::new(count));
    cells.try_for_each(|cell| {
        nulls.append(cell.is_some());
        cell.map_or(Some(T::Native::default()), &parse).map(|value| values.push(value))
    })?;
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish())))
}

/// Whether it is negative, its digits as one number, and how many of them follow a point.
#[inline]
fn digits(text: &str) -> Option<(bool, i64, usize)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if unsigned.len() > SAFE_DIGITS
        || matches!(unsigned, [] | [b'.', ..] | [.., b'.'] | [b'0', b'0'..=b'9', ..])
    {
        return None;
    }
    let (mut number, mut places) = (0, 0);
    for (at, byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => number = number * 10 + i64::from(byte - b'0'),
            b'.' if places == 0 => places = unsigned.len() - at - 1,
            _ => return None,
        }
    }
    Some((unsigned.len() < text.len(), number, places))
}

fn whole(text: &str) -> Option<i64> {
    let (is_negative, number, 0) = digits(text)? else { return None };
    Some(if is_negative { -number } else { number })
}

/// A float holds both numbers exactly, so their quotient is the float nearest to the text.
fn fraction(text: &str) -> Option<f64> {
    let (is_negative, number, places) = digits(text)?;
    let size = number as f64 / POWERS_OF_TEN.get(places)?;
    Some(if is_negative { -size } else { size })
}

fn day(text: &str) -> Option<i32> {
    iso_date(text).filter(|date| NEAR_YEARS.contains(&date.year())).map(|date| date.to_epoch_days())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::ingest::facts::Facts;
    use crate::text::parse::{Spelling, parse_text};

    const CELL: &str =
        "-?[0-9]{0,17}|-?[0-9]{0,8}[.,][0-9]{0,11}|[12][0-9]{3}-[01][0-9]-[0-3][0-9]|[-+.0e1 ]{1,4}";

    proptest! {
        #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_general_parser_and_survey_agree(earlier in prop::collection::vec(CELL, 1..3), cell in CELL) {
            let mut facts = Facts::default();
            earlier.iter().filter(|text| !text.is_empty()).for_each(|text| facts.add_cell(text, None));
            for to in [DataType::Int64, DataType::Float64, DataType::Date32] {
                let Some(quickly) = column([Some(&*cell)].into_iter(), &to) else { continue };
                let Ok(slowly) = parse_text(&[Some(&cell)], &to, &Spelling::default()) else { panic!("{cell}") };
                prop_assert_eq!(quickly.to_data(), slowly.to_data());
                let mut after = facts;
                after.add_cell(&cell, None);
                prop_assert!(after == facts || !facts.is_settled(Some(&to)));
            }
        }
    }
}
