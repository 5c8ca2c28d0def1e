//! Reads JSON Lines and CSV as a stream's records. Values stay text: the server alone gives them their types.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, StringRecord};
use outgate_model::stream::{StreamDataType, StreamField};
use outgate_wire::streams::MAX_PUBLISH_BYTES;
use serde::de::IgnoredAny;

pub struct Record {
    /// Where it starts in the input.
    pub line: u64,
    /// One JSON object.
    pub json: String,
}

pub struct CsvDialect {
    pub delimiter: char,
    pub null_marker: String,
}

/// Gives the CSV reader no more than a line at a time, so that the line on which a row ends is known. The
/// reader's own count is off after a blank line or a carriage return.
struct ByLine<R> {
    input: R,
    line: u64,
    at_line_start: bool,
    has_ended: bool,
}

impl<R: BufRead> Read for ByLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rest =
            self.input.fill_buf()?.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let length = rest.read(buffer)?;
        self.input.consume(length);
        self.has_ended = length == 0;
        self.line += u64::from(self.at_line_start && !self.has_ended);
        self.at_line_start = buffer[..length].ends_with(b"\n");
        Ok(length)
    }
}

fn not_utf8(line: u64) -> anyhow::Error {
    anyhow!("Line {line} is not UTF-8. Save the input as UTF-8.")
}

/// `take` returns whether it wants more.
pub fn read_json_lines(mut input: impl BufRead, mut take: impl FnMut(Record) -> bool) -> Result<()> {
    for line in 1.. {
        let mut bytes = vec![];
        let length = input.by_ref().take(MAX_PUBLISH_BYTES as u64).read_until(b'\n', &mut bytes);
        match length.context("Cannot read the input")? {
            0 => break,
            MAX_PUBLISH_BYTES => bail!(
                "Line {line} is longer than {} MiB. Put each record on its own line.",
                MAX_PUBLISH_BYTES >> 20
            ),
            _ => {}
        }
        let text =
            str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| not_utf8(line))?;
        let json = text.trim_start_matches('\u{feff}').trim();
        if json.is_empty() {
            continue;
        }
        ensure!(
            json.starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok(),
            "Line {line} is not one whole JSON object. Put each record on a line of its own, with no \
             array around them (`jq -c '.[]'` does that). For CSV, give --format csv."
        );
        if !take(Record { line, json: json.to_owned() }) {
            break;
        }
    }
    Ok(())
}

/// The first row names the fields. Rows with nothing in them are passed over.
pub fn read_csv(
    input: impl BufRead,
    dialect: &CsvDialect,
    fields: &[StreamField],
    mut take: impl FnMut(Record) -> bool,
) -> Result<()> {
    let input = ByLine { input: input.chain(&b"\n"[..]), line: 0, at_line_start: true, has_ended: false };
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(dialect.delimiter as u8)
        .from_reader(input);
    let mut columns: Option<Vec<_>> = None;
    loop {
        let mut row = ByteRecord::new();
        if !reader.read_byte_record(&mut row).context("Cannot read the input")? {
            return Ok(());
        }
        let ByLine { line: last_line, has_ended, .. } = *reader.get_ref();
        let line = last_line - row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
        // The line end that follows the input would have ended any other row.
        ensure!(!has_ended, "A quote in the row on line {} is never closed. Close it.", line + 1);
        let row = StringRecord::from_byte_record(row).map_err(|_| not_utf8(line))?;
        let has_every_field = columns.as_ref().is_some_and(|columns| columns.len() == row.len());
        // Spaces are values in a whole row.
        if row.as_slice().is_empty() || (!has_every_field && row.as_slice().trim().is_empty()) {
            continue;
        }
        let Some(columns) = &columns else {
            columns = Some(read_header(&row, line, dialect, fields)?);
            continue;
        };
        ensure!(
            row.len() == columns.len(),
            "Line {line} has {} fields, and the header has {}. Give every row the same fields, and \
             quote those that hold the delimiter or a line end.",
            row.len(),
            columns.len()
        );
        if !take(Record { line, json: to_json(&row, line, dialect, columns)? }) {
            return Ok(());
        }
    }
}

/// A column with no name, as a delimiter at the end of each line makes, has no field.
fn read_header<'a>(
    row: &StringRecord,
    line: u64,
    dialect: &CsvDialect,
    fields: &'a [StreamField],
) -> Result<Vec<Option<&'a StreamField>>> {
    if row.as_slice().contains('\0') {
        return Err(not_utf8(line));
    }
    let mut seen = HashSet::new();
    let column = |name: &str| match fields.iter().find(|field| field.name == name) {
        Some(field) if seen.insert(&field.name) => Ok(Some(field)),
        Some(_) => bail!("Line {line} names the column `{name}` twice. Remove one."),
        None if name.is_empty() => Ok(None),
        None => {
            let remedy = header_remedy(name, dialect, fields);
            bail!("Line {line} names the column `{name}`, which the stream does not have. {remedy}")
        }
    };
    row.iter().map(column).collect()
}

fn header_remedy(name: &str, dialect: &CsvDialect, fields: &[StreamField]) -> String {
    let known: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
    match [';', '\t', '|', ','].into_iter().find(|other| *other != dialect.delimiter && name.contains(*other))
    {
        _ if known.contains(&name.trim()) => "Remove the spaces around names and values.".to_owned(),
        Some('\t') => "If tabs separate the fields, give --delimiter tab.".to_owned(),
        Some(other) => format!("If `{other}` separates the fields, give --delimiter '{other}'."),
        None => {
            format!("The first row must be a header, with names spelled as these are: {}.", known.join(", "))
        }
    }
}

fn to_json(
    row: &StringRecord,
    line: u64,
    dialect: &CsvDialect,
    columns: &[Option<&StreamField>],
) -> Result<String> {
    use StreamDataType::{Array, Binary, Map, String as Text, Struct};
    let mut json = vec![];
    for (cell, field) in row.iter().zip(columns) {
        let Some(field) = field else {
            ensure!(
                cell.is_empty(),
                "Line {line} has a value in a column with no name. Name or remove that column."
            );
            continue;
        };
        json.push(if json.is_empty() { b'{' } else { b',' });
        serde_json::to_writer(&mut json, &field.name)?;
        json.push(b':');
        match field.schema.data_type {
            _ if cell == dialect.null_marker => json.extend(b"null"),
            Text | Binary => serde_json::to_writer(&mut json, cell)?,
            _ if cell.trim().is_empty() || cell.trim() == dialect.null_marker => json.extend(b"null"),
            Array { .. } | Map { .. } | Struct { .. } => {
                let is_json = serde_json::from_str::<IgnoredAny>(cell).is_ok();
                ensure!(
                    is_json,
                    "On line {line}, `{}` is not JSON. Write a nested value as JSON.",
                    field.name
                );
                json.extend(cell.as_bytes());
            }
            _ => serde_json::to_writer(&mut json, cell.trim())?,
        }
    }
    json.push(b'}');
    Ok(String::from_utf8(json)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::{column, stream_schema};

    fn csv(input: &[u8], null_marker: &str) -> Result<Vec<(u64, String)>> {
        let columns = [("n", "long"), ("s", "string"), ("l", "array<long>")]
            .map(|(name, kind)| column(name, kind).unwrap());
        let dialect = CsvDialect { delimiter: ',', null_marker: null_marker.to_owned() };
        let mut records = vec![];
        read_csv(input, &dialect, &stream_schema(&columns, &[])?.fields, |record| {
            records.push((record.line, record.json));
            true
        })?;
        Ok(records)
    }

    #[test]
    fn rows_keep_their_text_and_their_lines() {
        for end in ["\n", "\r\n"] {
            let input =
                ["\u{feff}s,n,", "", " 007 , 007,", ",,", "\"a\nb\",NA,", ",9007199254740993,"].join(end);
            let expected = [
                (3, r#"{"s":" 007 ","n":"007"}"#),
                (5, r#"{"s":"a\nb","n":null}"#),
                (7, r#"{"s":"","n":"9007199254740993"}"#),
            ];
            assert_eq!(
                csv(input.as_bytes(), "NA").unwrap(),
                expected.map(|(line, json)| (line, json.to_owned()))
            );
        }
    }

    #[test]
    fn a_fault_names_its_line() {
        for (input, message) in [
            (&b"n,s\r\n1,a\r\n2,\"b\r\n3,c\r\n"[..], "row on line 3 is never closed"),
            (b"n,s\n\n1,a,b\n", "Line 3 has 3 fields"),
            (b"n;s\n1;a\n", "--delimiter ';'"),
            (b"Report\nn,s\n", "must be a header"),
            (b"n,n\n", "twice"),
            (b"n, s\n1, a\n", "Remove the spaces"),
            (b",n\n0,1\n", "Line 2 has a value in a column with no name"),
            (b"s\n\xe9\n", "Line 2 is not UTF-8"),
            (b"l\n\"[1],\"\"n\"\":2\"\n", "On line 2, `l` is not JSON"),
        ] {
            let error = csv(input, "").unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_row_of_spaces_is_a_record() {
        assert_eq!(csv(b"n,s\n \n, \n,\n", "").unwrap(), [(3, r#"{"n":null,"s":" "}"#.to_owned())]);
    }
}
