//! The rows of a CSV file, below its header.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Fields};
use outgate_model::schema::CsvOptions;

use super::TextFile;
use super::chunks::{Chunk, Chunks};
use super::parse::trimmed;
use super::record::{Cells, Dialect, Records};
use crate::types::check_names;
use crate::{BATCH_BYTES, Result};

pub(crate) struct Columns {
    pub dialect: Dialect,
    /// By position. A column with an empty name is left out.
    pub names: Vec<String>,
    pub null_marker: Option<String>,
    /// Absent under a schema that someone put.
    pub found: Option<Found>,
}

/// What a look at the start of a file showed. Its rows may be padded, and blank ones are passed over.
pub(crate) struct Found {
    /// As it is written; empty if there is none.
    pub header: Vec<String>,
    /// So that `""` is all that it has for null.
    pub quotes_every_field: bool,
}

/// Columns are read across rows, which is quick only while the rows fit the processor's cache.
const CACHED_ROWS: usize = 1024;
/// What tools write for null. Without a null marker, each is null in a column that is not text.
pub(crate) const NULL_WORDS: [&str; 6] = ["NA", "N/A", "#N/A", "NULL", "null", "\\N"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    NullWord,
    Some(&'a str),
}

pub(crate) struct Rows<'a> {
    pub of: &'a Columns,
    cells: Cells<'a>,
    pub lines: Vec<u64>,
    /// Rows that were passed over, and might have been rows of nulls.
    pub blank_count: u64,
}

impl Columns {
    /// A cell, in a column that is not text. A blank cannot be a number or a time.
    #[inline(always)]
    pub fn value<'c>(&self, text: &'c str) -> Value<'c> {
        match (trimmed(text), &self.null_marker) {
            ("", _) => Value::Null,
            (text, Some(marker)) if text == marker => Value::Null,
            // The length comes first, since most cells fail on it alone.
            (text, None)
                if matches!(text.len(), 2..=4) && self.found.is_some() && NULL_WORDS.contains(&text) =>
            {
                Value::NullWord
            }
            (text, _) => Value::Some(text),
        }
    }

    /// Reads the header, which must name columns of the schema.
    pub fn declared(chunks: &mut Chunks, declared: &Fields, options: &CsvOptions) -> Result<Option<Self>> {
        let (file, delimiter) = (chunks.file, options.delimiter.unwrap_or(','));
        let dialect = Dialect { delimiter: delimiter as u8, is_padded: false };
        let names = loop {
            let mut records = Records { dialect, at: 0, line: chunks.line() };
            let (text, is_all) = chunks.peek(16)?;
            let mut cells = Cells::of(text);
            let Some(line) = records.next(&mut cells).map_err(|problem| file.refuse(problem))? else {
                return Ok(None);
            };
            if records.at == text.len() && !is_all {
                return Err(file.too_long(line));
            }
            let names: Vec<_> = (0..cells.count()).map(|index| cells.get(index).0.to_owned()).collect();
            let blanks = text.find(|c: char| !c.is_ascii_whitespace()).unwrap_or(text.len());
            match text[..blanks].rfind(['\n', '\r']) {
                Some(end) => chunks.skip(end + 1),
                None if is_blank_line(&cells, 0) => chunks.skip(records.at),
                None => {
                    chunks.skip(records.at);
                    break names;
                }
            }
        };
        check_header(declared, &names, delimiter).map_err(|problem| file.refuse(problem))?;
        Ok(Some(Self { dialect, names, null_marker: options.null_marker.clone(), found: None }))
    }
}

fn is_blank_line(cells: &Cells, first: usize) -> bool {
    let (text, quoted) = cells.get(first);
    cells.count() == first + 1 && !quoted && text.trim_ascii().is_empty()
}

/// The first row may be data, so a message quotes it only where it resembles the schema.
fn check_header(declared: &Fields, header: &[String], delimiter: char) -> Result<(), String> {
    check_names(declared, header.iter().map(String::as_str))?;
    let declared: HashSet<_> = declared.iter().map(|field| field.name()).collect();
    let mut seen = HashSet::new();
    if let Some(name) = header.iter().filter(|name| declared.contains(name)).find(|name| !seen.insert(*name))
    {
        return Err(format!("it has two columns named `{name}`. Rename one"));
    }
    if !seen.is_empty() {
        return Ok(());
    }
    let splits_header = |other: &char| *other != delimiter && header.iter().any(|name| name.contains(*other));
    Err(match [';', '\t', '|', ','].into_iter().find(splits_header) {
        Some(other) => format!(
            "its first row names none of the schema's columns when split at {delimiter:?}. If its fields are \
             separated by {other:?}, set that as the schema's delimiter; if the row is a title, remove it"
        ),
        None => {
            "its first row names none of the schema's columns. Add a header row, or remove the lines above it"
                .into()
        }
    })
}

pub(super) fn each_batch(
    file: &TextFile,
    columns: &Columns,
    chunk: &Chunk,
    width: usize,
    visit: &mut dyn FnMut(&Rows) -> Result<()>,
) -> Result<()> {
    let mut records = Records { dialect: columns.dialect, at: 0, line: chunk.first_line };
    let mut rows = Rows { of: columns, cells: Cells::of(&chunk.text), lines: vec![], blank_count: 0 };
    let most_rows = (BATCH_BYTES / 32 / width.max(columns.names.len()).max(1)).clamp(1, CACHED_ROWS);
    while records.at < chunk.text.len() {
        let start = records.at;
        while rows.lines.len() < most_rows && records.at - start < BATCH_BYTES {
            let first = rows.cells.count();
            let Some(line) = records.next(&mut rows.cells).map_err(|problem| file.refuse(problem))? else {
                break;
            };
            match rows.admit(first).map_err(|problem| file.refuse(format!("line {line} {problem}")))? {
                true => rows.lines.push(line),
                false => rows.cells.truncate(first),
            }
        }
        visit(&rows)?;
        rows.cells.truncate(0);
        (rows.lines, rows.blank_count) = (Vec::with_capacity(most_rows), 0);
    }
    Ok(())
}

impl Rows<'_> {
    /// Whether the record that starts at the cell `first` is a row.
    fn admit(&mut self, first: usize) -> Result<bool, String> {
        let (width, end, cells) = (self.of.names.len(), self.cells.count(), &self.cells);
        let misfit = |more: &str| {
            Err(format!(
                "has {} fields, and the header has {width}. Give every row the same fields, and quote those that hold \
                 the delimiter or a line end{more}",
                end - first
            ))
        };
        let Some(found) = &self.of.found else {
            // With one column, a blank line is how a null is written.
            return if end - first == width || is_blank_line(cells, first) {
                Ok(end - first == width)
            } else {
                misfit("")
            };
        };
        let is_empty = |index| cells.get(index).0.trim_ascii().is_empty();
        if (first..end).all(is_empty) && (width > 1 || is_blank_line(cells, first)) {
            self.blank_count += u64::from(end - first == width);
            return Ok(false);
        }
        if end - first < width || !(first + width..end).all(is_empty) {
            return misfit(". If the header was mistaken, set `skipRows` or `delimiter`");
        }
        let is_name =
            |(name, index): (&String, usize)| cells.get(index).0.trim_start_matches('\u{feff}') == name;
        if found.header.len() > 1 && found.header.iter().zip(first..end).all(is_name) {
            return Err("repeats the header. Remove it, or keep the tables in files of their own".into());
        }
        if found.quotes_every_field && (first..first + width).any(|index| cells.get(index) == ("", false)) {
            return Err("has an empty field without quotes, in a file that had quoted every field. Set `nullMarker`, \
                        even to nothing, so that \"\" is read as empty text"
                .into());
        }
        self.cells.truncate(first + width);
        Ok(true)
    }

    /// The cells of one column, and whether each was quoted.
    pub fn column(&self, position: usize) -> impl Iterator<Item = (&str, bool)> {
        self.cells.column(position, self.of.names.len())
    }

    pub(super) fn columns<'r>(
        &'r self,
        wanted: &'r Fields,
    ) -> impl Iterator<Item = (&'r Field, Vec<Option<&'r str>>)> {
        let positions: HashMap<_, _> = self.of.names.iter().zip(0..).collect();
        let marker = self.of.null_marker.as_deref().unwrap_or_default();
        let ignores_quotes = self.of.found.as_ref().is_some_and(|found| found.quotes_every_field);
        // Quotes make text of the null marker, as they do in PostgreSQL.
        let as_text = move |(text, quoted): (&'r str, bool)| {
            (text != marker || (quoted && !ignores_quotes)).then_some(text)
        };
        let as_typed =
            |(text, _)| if let Value::Some(text) = self.of.value(text) { Some(text) } else { None };
        wanted.iter().filter_map(move |field| {
            let cells = self.column(*positions.get(field.name())?);
            Some(match field.data_type() {
                DataType::Utf8 | DataType::Binary => (field.as_ref(), cells.map(as_text).collect()),
                _ => (field.as_ref(), cells.map(as_typed).collect()),
            })
        })
    }
}
