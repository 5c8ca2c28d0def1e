//! Finds a CSV file's header among its first rows, and names its columns. Where two readings are likely it
//! chooses neither, and names the setting that would. No message quotes a row, which may be data.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, FieldRef, Fields};
use outgate_model::parsing::{FileFormat, is_field_name};

use super::sample::{Row, SAMPLE_ROWS, Sample, facts_of};
use super::settings::Settings;
use crate::Result;
use crate::text::Layout;
use crate::text::chunks::Chunks;
use crate::text::csv::{Columns, Found};
use crate::types::letters;

/// Fewer rows than this prove nothing of a column's type.
const TELLING_ROWS: usize = 3;

/// Leaves `chunks` at the first row of data. Returns a note too, if it passed over a title.
pub(super) fn layout(chunks: &mut Chunks, settings: &Settings) -> Result<(Layout, Option<String>)> {
    let (file, parsing) = (chunks.file, &settings.parsing);
    let format = settings.format(&file.path)?;
    if format == FileFormat::JsonLines {
        return Ok((Layout::JsonLines, None));
    }
    chunks.skip_lines(parsing.skip_rows.unwrap_or(0))?;
    // Excel takes its delimiter from such a first line, so programs write one.
    let hint = match chunks.peek(1)?.0.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter @ (b'\t' | b'#'..=b'~'), b'\r' | b'\n', ..] => Some(*delimiter),
        _ => None,
    };
    chunks.skip_lines(hint.is_some().into())?;
    let set =
        parsing.delimiter.map(|set| set as u8).or(hint).or((format == FileFormat::Tsv).then_some(b'\t'));
    let line = chunks.line();
    let (text, is_all) = chunks.peek(SAMPLE_ROWS as u64)?;
    let mut sample = match set {
        Some(delimiter) => Sample::with_delimiter(text, is_all, line, delimiter),
        None => Sample::detect(text, is_all, line).map_err(|problem| file.refuse(problem))?,
    };
    // A file named .tsv that has no tab was saved with another delimiter.
    if parsing.delimiter.is_none() && !text.contains('\t') && set == Some(b'\t') {
        sample = Sample::detect(text, is_all, line).map_err(|problem| file.refuse(problem))?;
    }
    if sample.rows.is_empty() && (sample.problem.is_some() || !text.trim().is_empty() && !is_all) {
        let problem = sample.problem.unwrap_or_else(|| format!("the row on line {line} has no end"));
        return Err(file.refuse(format!("{problem}. If that line is a title, set `skipRows`")));
    }
    let table = Table { sample: &sample, settings };
    let (titles, has_header, names) = table.read().map_err(|problem| file.refuse(problem))?;
    let (first, below) = (sample.rows.get(titles), sample.rows.get(titles..).unwrap_or_default());
    let note = first.filter(|_| titles > 0).map(|first| {
        format!("The lines above line {} of `{}` are taken as a title, and left out.", first.line, file.path)
    });
    let found = Found {
        header: first.filter(|_| has_header).map(|row| row.cells.clone()).unwrap_or_default(),
        quotes_every_field: parsing.null_marker.is_none()
            && names.len() > 1
            && below.iter().all(|row| row.is_all_quoted),
    };
    chunks.skip(first.map_or(0, |row| if has_header { row.span.1 } else { row.span.0 }));
    let columns = Columns {
        dialect: sample.dialect,
        names,
        null_marker: parsing.null_marker.clone(),
        found: Some(found),
    };
    Ok((Layout::Csv(columns), note))
}

struct Table<'a> {
    sample: &'a Sample,
    settings: &'a Settings,
}

impl Table<'_> {
    /// How many rows are titles, whether the next is a header, and the columns' names.
    fn read(&self) -> Result<(usize, bool, Vec<String>), String> {
        let titles = self.titles()?;
        let rows = &self.sample.rows[titles..];
        let Some(first) = rows.first() else { return Ok((0, false, vec![])) };
        let has_header = self.settings.parsing.header.map_or_else(|| self.has_header(rows), Ok)?;
        let names = match (has_header, &self.settings.given) {
            (true, None) => header_names(first)?,
            (true, Some(given)) => matched(header_names(first)?, given)?,
            (false, None) => (1..=first.cells.len()).map(|number| format!("column{number}")).collect(),
            (false, Some(given)) if (first.filled()..=first.cells.len()).contains(&given.len()) => {
                given.iter().map(|field| field.name().clone()).collect()
            }
            (false, Some(given)) => return Err(other_count(first.cells.len(), given)),
        };
        Ok((titles, has_header, names))
    }

    /// The positions in which all of these rows have numbers, dates or the like.
    fn typed(&self, rows: &[Row]) -> Vec<usize> {
        let marker = self.settings.parsing.null_marker.as_deref();
        let width = rows.iter().map(Row::filled).max().unwrap_or(0);
        (0..width).filter(|position| facts_of(rows, *position, marker).is_typed()).collect()
    }

    /// Whether the first row has words above columns that hold none.
    fn heads(&self, rows: &[Row]) -> bool {
        let Some((first, below)) = rows.split_at_checked(1) else { return false };
        let (typed, marker) = (self.typed(below), self.settings.parsing.null_marker.as_deref());
        !typed.is_empty() && typed.iter().all(|position| facts_of(first, *position, marker).is_only_text())
    }

    fn names_given_column(&self, row: &Row) -> bool {
        let given: HashSet<_> =
            self.settings.given.iter().flatten().map(|field| letters(field.name())).collect();
        row.cells.iter().any(|cell| !cell.trim().is_empty() && given.contains(&letters(cell)))
    }

    fn titles(&self) -> Result<usize, String> {
        let (rows, parsing) = (&self.sample.rows, &self.settings.parsing);
        if parsing.skip_rows.is_some() || parsing.header == Some(false) {
            return Ok(0);
        }
        let usual = self.sample.usual_width().0;
        let width = rows.iter().filter(|row| row.cells.len() == usual).map(Row::filled).max().unwrap_or(0);
        let is_title = |row: &&Row| row.cells.len() < width || (width > 1 && row.filled() == 1);
        let count = rows.iter().take_while(is_title).count();
        let (Some(title), Some(header)) = (rows[..count].last(), rows.get(count)) else { return Ok(0) };
        let is_padded = title.cells.len() == usual;
        let is_set_apart = (header.follows_blank || is_padded) && self.typed(&rows[count..=count]).is_empty();
        if is_set_apart || self.heads(&rows[count..]) || self.names_given_column(header) {
            return Ok(count);
        }
        Err(format!(
            "line {} has fewer fields than the rows below it. If it is a title, set `skipRows` to {}; if it is the \
             header, check `delimiter`, and quote fields that hold it",
            title.line,
            header.line - 1
        ))
    }

    fn has_header(&self, rows: &[Row]) -> Result<bool, String> {
        let (first, below) = (&rows[0], &rows[1..]);
        let (own, theirs) = (self.typed(&rows[..1]), self.typed(below));
        let is_like_data = own.iter().any(|position| below.is_empty() || theirs.contains(position));
        let in_doubt = format!("line {} may be a header or the first row of data. Set `header`", first.line);
        if let Some(given) = &self.settings.given {
            let is_word_for_value = |(position, field): (usize, &FieldRef)| {
                let is_plain = field.data_type().is_numeric() || field.data_type().is_temporal();
                let is_word = !first.cell(position).is_empty()
                    && !first.cell(position).contains(|c: char| c.is_ascii_digit());
                is_plain
                    && is_word
                    && facts_of(&rows[..1], position, self.settings.parsing.null_marker.as_deref())
                        .is_only_text()
            };
            let is_value = |position: &usize| {
                given.get(*position).is_some_and(|field| *field.data_type() != DataType::Utf8)
            };
            return match (given.iter().enumerate().any(is_word_for_value), own.iter().any(is_value)) {
                (_, false) if self.names_given_column(first) => Ok(true),
                (is_header, is_data) if is_header != is_data => Ok(is_header),
                _ => Err(in_doubt),
            };
        }
        if is_like_data {
            return Err(in_doubt);
        }
        if self.settings.parsing.skip_rows.is_none()
            && below.len() > TELLING_ROWS
            && theirs.is_empty()
            && self.heads(below)
        {
            return Err(format!(
                "line {} looks like a header too. If the first is a title, set `skipRows` to {}; if this one is data, \
                 set `header`",
                below[0].line,
                below[0].line - 1
            ));
        }
        Ok(true)
    }
}

/// An unnamed first column is a data frame's index. Unnamed ones at the end are padding.
fn header_names(header: &Row) -> Result<Vec<String>, String> {
    let mut names: Vec<_> = (0..header.filled()).map(|position| header.cell(position).to_owned()).collect();
    if let Some(first) = names.first_mut().filter(|name| name.is_empty()) {
        "column1".clone_into(first);
    }
    let mut seen = HashMap::new();
    for (position, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        if let Some(earlier) = seen.insert(name, position) {
            return Err(format!(
                "line {} gives columns {} and {} the same name. Rename one or, if it is not the header, set `skipRows` \
                 or `header`",
                header.line,
                earlier + 1,
                position + 1
            ));
        }
    }
    Ok(names)
}

fn other_count(count: usize, given: &Fields) -> String {
    format!(
        "it has {count} columns, which no header names as `schema` does, and `schema` has {}. Give `schema` one for \
         each, in order, or check `delimiter` and `skipRows`",
        given.len()
    )
}

/// By name, whatever its case and spacing. By position if no name matches, or only those that a schema cannot
/// have do not.
fn matched(mut names: Vec<String>, given: &Fields) -> Result<Vec<String>, String> {
    let in_order: Vec<_> = given.iter().map(|field| field.name().clone()).collect();
    let mut unmatched: Vec<_> = in_order.iter().filter(|name| !names.contains(name)).collect();
    let exact: HashSet<_> = in_order.iter().collect();
    let mut loose: HashMap<_, _> = unmatched.iter().map(|name| (letters(name), *name)).collect();
    for name in names.iter_mut().filter(|name| !exact.contains(&**name)) {
        if let Some(given) = loose.remove(&letters(name)) {
            name.clone_from(given);
        }
    }
    unmatched.retain(|name| !names.contains(name));
    let is_placed = |(name, given): (&String, &String)| name == given || !is_field_name(name);
    let has_others = names.iter().any(|name| !name.is_empty() && !exact.contains(name));
    match unmatched.first() {
        _ if names.len() == given.len()
            && (unmatched.len() == given.len() || names.iter().zip(&in_order).all(is_placed)) =>
        {
            Ok(in_order)
        }
        _ if unmatched.len() == given.len() => Err(other_count(names.len(), given)),
        Some(name) if has_others => Err(format!(
            "its header lacks `{name}` of `schema`, and has a name that `schema` lacks. Spell the two alike"
        )),
        _ => Ok(names),
    }
}
