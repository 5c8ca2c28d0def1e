//! One spelling for values that a database gives back in its own. What is not of the expected form stays as it is.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

const MOST_DEPTH: usize = 128;

/// A number as its significant digits and a power of ten, so that `1.50`, `01.5` and `15e-1` are alike.
pub fn decimal(text: &str) -> String {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let (Ok(exponent), true) = (exponent.parse::<i32>(), digits.bytes().all(|byte| byte.is_ascii_digit()))
    else {
        return text.to_owned();
    };
    let to_last = digits.trim_end_matches('0');
    match to_last.trim_start_matches('0') {
        "" => "0".to_owned(),
        significant => {
            format!("{sign}{significant}e{}", i64::from(exponent) + whole.len() as i64 - to_last.len() as i64)
        }
    }
}

/// A double. Some databases keep no sign on a zero.
pub fn float(text: &str) -> String {
    text.parse::<f64>().map_or_else(|_| text.to_owned(), |number| format!("{:e}", number + 0.0))
}

/// A time or timestamp, without the zeros that end its fraction.
pub fn time(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// With sorted keys, of which the last of a name counts, and exact numbers.
pub fn json(document: &str) -> String {
    json_within(document.trim(), MOST_DEPTH).unwrap_or_else(|| document.to_owned())
}

fn json_within(text: &str, depth: usize) -> Option<String> {
    let inner = |value: &RawValue| json_within(value.get(), depth.checked_sub(1)?);
    Some(match text.bytes().next()? {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let members =
                members.into_iter().map(|(name, value)| Some(format!("{name:?}:{},", inner(value)?)));
            format!("{{{}}}", members.collect::<Option<String>>()?)
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            format!("[{}]", items.into_iter().map(inner).collect::<Option<Vec<_>>>()?.join(","))
        }
        b'"' => format!("{:?}", serde_json::from_str::<String>(text).ok()?),
        _ => decimal(text),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_agree_and_no_others() {
        assert_eq!(["1.50", "01.5", "15e-1", "0.015E+2"].map(decimal), ["15e-1"; 4]);
        assert_eq!(["-0.00", "1500", "-1500.01", "NaN"].map(decimal), ["0", "15e2", "-150001e-2", "NaN"]);
        assert_eq!(
            ["10:00:10.500", "10:00:10.000", "10:00:10"].map(time),
            ["10:00:10.5", "10:00:10", "10:00:10"]
        );
        assert_eq!(json(r#"{"b": [1e2, true], "a": "\u00e4"}"#), json(r#"{"a":0,"a":"ä","b":[100.0,true]}"#));
        assert_ne!(json("[0.10000000000000000001]"), json("[0.1]"));
        assert_ne!(json(r#"["1"]"#), json("[1]"));
    }
}
