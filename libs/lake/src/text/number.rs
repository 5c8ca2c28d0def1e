//! Numbers from text, exactly or not at all.

use std::str::FromStr;

use arrow::datatypes::i256;

const MAX_DIGITS: i64 = 76;

/// The number times ten to the `scale`, if that is whole. Arrow's own parser rounds.
pub(super) fn scaled(text: &str, scale: i8) -> Option<i256> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (ten, sign) = (i256::from_i128(10), if mantissa.starts_with('-') { -1 } else { 1 });
    let (mut value, mut count) = (i256::ZERO, 0);
    for digit in digits().map(|byte| byte - b'0') {
        if count < kept {
            value = value.checked_mul(ten)?.checked_add(i256::from_i128(sign * i128::from(digit)))?;
            count += 1;
        } else if digit != 0 {
            return None;
        }
    }
    (0..(kept - count).min(MAX_DIGITS + 2)).try_fold(value, |value, _| value.checked_mul(ten))
}

/// Takes `2004.0` too, which is how pandas writes the integers of a column that has nulls.
pub(super) fn integer<T: FromStr + TryFrom<i128>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| scaled(text, 0)?.to_i128()?.try_into().ok())
}

/// The nearest float, unless that is zero or infinite and the number is neither.
pub(crate) fn float<T: FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    let wide: f64 = value.into();
    let has_magnitude = || {
        text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E')).any(|byte| matches!(byte, b'1'..=b'9'))
    };
    (!((wide == 0.0 || wide.is_infinite()) && has_magnitude())).then_some(value)
}

/// A number with this decimal separator and perhaps marks between its thousands, as plain digits and a point.
/// Only the marks are checked.
pub(crate) fn plain(text: &str, separator: char) -> Option<String> {
    let (whole, fraction) =
        text.split_once(separator).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
    let is_mark = |c: &char| matches!(c, ',' | '.' | ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’');
    let mut plain = whole.to_owned();
    if let Some(mark) = whole.chars().find(is_mark) {
        let mut groups = whole.strip_prefix(['-', '+']).unwrap_or(whole).split(mark);
        let are_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        groups
            .next()
            .filter(|first| (1..=3).contains(&first.len()) && !first.starts_with('0') && are_digits(first))?;
        groups.all(|group| group.len() == 3 && are_digits(group)).then_some(())?;
        plain.retain(|c| c != mark);
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(plain)
}
