//! Rewrites a page of rows as JSON Lines, which is how BigQuery extracts them.

use chrono::DateTime;
use google_cloud_bigquery_v2::model::TableFieldSchema;
use outgate_connector::Result;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::export::types::{is_repeated, type_of};
use crate::jobs::{Cell, Row, micros, unreadable_rows};

pub fn as_json_lines(rows: &[&RawValue], fields: &[TableFieldSchema]) -> Result<Vec<u8>> {
    let mut out = String::new();
    for row in rows {
        record(row, fields, &mut out).ok_or_else(unreadable_rows)?;
        out.push('\n');
    }
    Ok(out.into())
}

fn quote(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || matches!(byte, b'"' | b'\\')) {
        out.push_str(&Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

fn record(row: &RawValue, fields: &[TableFieldSchema], out: &mut String) -> Option<()> {
    let Row { f: cells } = serde_json::from_str(row.get()).ok()?;
    (cells.len() == fields.len()).then_some(())?;
    out.push('{');
    for (field, cell) in
        fields.iter().zip(cells).filter(|(field, cell)| cell.v.is_some() || is_repeated(field))
    {
        quote(&field.name, out);
        out.push(':');
        if is_repeated(field) {
            let items: Vec<Cell> =
                cell.v.map_or(Ok(vec![]), |items| serde_json::from_str(items.get())).ok()?;
            out.push('[');
            for item in items {
                value(&item, field, out)?;
                out.push(',');
            }
            close(']', out);
        } else {
            value(&cell, field, out)?;
        }
        out.push(',');
    }
    close('}', out);
    Some(())
}

fn close(bracket: char, out: &mut String) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

fn value(cell: &Cell, field: &TableFieldSchema, out: &mut String) -> Option<()> {
    let text = || cell.text().ok().flatten();
    let has_instants = field.range_element_type.as_ref().is_some_and(|element| element.r#type == "TIMESTAMP");
    match (cell.v, type_of(field)) {
        (None, _) => out.push_str("null"),
        (Some(row), "RECORD") => record(row, &field.fields, out)?,
        (_, "TIMESTAMP") => quote(&instant(&text()?)?, out),
        // JSON has line ends only between its tokens.
        (_, "JSON") => out.push_str(&text()?.replace(['\n', '\r'], " ")),
        (_, "RANGE") if has_instants => {
            let text = text()?;
            let (start, end) = text.strip_prefix('[')?.strip_suffix(')')?.split_once(", ")?;
            let [start, end] = [start, end].map(|bound| instant(bound).unwrap_or_else(|| bound.to_owned()));
            quote(&format!("[{start}, {end})"), out);
        }
        (Some(raw), _) => out.push_str(raw.get()),
    }
    Some(())
}

fn instant(text: &str) -> Option<String> {
    Some(DateTime::from_timestamp_micros(micros(text)?)?.format("%Y-%m-%d %H:%M:%S%.6f UTC").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_timestamp_give_the_same_microsecond() {
        for (micros, seconds, expected) in [
            ("1704067200000001", "1.704067200000001E9", "2024-01-01 00:00:00.000001 UTC"),
            ("-62135596800000000", "-6.21355968E10", "0001-01-01 00:00:00.000000 UTC"),
            ("253402300799999999", "2.53402300799999999E11", "9999-12-31 23:59:59.999999 UTC"),
            ("-1", "-1.0E-6", "1969-12-31 23:59:59.999999 UTC"),
            ("0", "0.0", "1970-01-01 00:00:00.000000 UTC"),
        ] {
            assert_eq!([instant(micros).as_deref(), instant(seconds).as_deref()], [Some(expected); 2]);
        }
    }
}
