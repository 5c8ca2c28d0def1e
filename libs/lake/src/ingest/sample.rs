//! The first rows of a CSV file, and the delimiter that they show.

use std::collections::BTreeMap;

use super::facts::Facts;
use crate::text::csv::NULL_WORDS;
use crate::text::record::{Cells, Dialect, Records};

pub(super) const SAMPLE_ROWS: usize = 100;
const DELIMITERS: [u8; 4] = *b",\t;|";

pub(super) struct Row {
    pub line: u64,
    /// Where it starts and ends in the text.
    pub span: (usize, usize),
    pub cells: Vec<String>,
    pub is_all_quoted: bool,
    pub follows_blank: bool,
}

/// Without blank rows.
pub(super) struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    /// Why no more rows could be read.
    pub problem: Option<String>,
}

impl Row {
    /// How many cells it has, less the empty ones at its end.
    pub fn filled(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub fn cell(&self, position: usize) -> &str {
        self.cells.get(position).map_or("", |cell| cell.trim())
    }
}

/// Of one column of some rows. Words that may stand for null count for nothing.
pub(super) fn facts_of(rows: &[Row], position: usize, null_marker: Option<&str>) -> Facts {
    let mut facts = Facts::default();
    let cells = rows.iter().map(|row| row.cell(position));
    let is_null = |cell: &str| cell.is_empty() || null_marker == Some(cell) || NULL_WORDS.contains(&cell);
    cells.filter(|cell| !is_null(cell)).for_each(|cell| facts.add_cell(cell, None));
    facts
}

impl Sample {
    /// Unless `text` is all that is left of the file, its last row may be cut short and is not taken.
    pub fn read(text: &str, is_all: bool, line: u64, dialect: Dialect) -> Self {
        let text = if is_all { text } else { &text[..dialect.end_of_records(text).unwrap_or(0)] };
        let (mut records, mut cells) = (Records { dialect, at: 0, line }, Cells::of(text));
        let (mut rows, mut follows_blank) = (vec![], false);
        let problem = loop {
            cells.truncate(0);
            let start = records.at;
            let line = match records.next(&mut cells) {
                Ok(Some(line)) if rows.len() < SAMPLE_ROWS => line,
                other => break other.err(),
            };
            let row = Row {
                line,
                span: (start, records.at),
                cells: (0..cells.count()).map(|index| cells.get(index).0.to_owned()).collect(),
                is_all_quoted: (0..cells.count()).all(|index| cells.get(index).1),
                follows_blank,
            };
            follows_blank = row.filled() == 0;
            rows.extend((!follows_blank).then_some(row));
        };
        Self { dialect, rows, problem }
    }

    /// The commonest number of fields, and how many rows have it.
    pub fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        self.rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
        counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or((1, 0))
    }

    /// With a space after each delimiter, if the first full row is written so.
    pub fn with_delimiter(text: &str, is_all: bool, line: u64, delimiter: u8) -> Self {
        let padded = Self::read(text, is_all, line, Dialect { delimiter, is_padded: delimiter != b' ' });
        let width = padded.usual_width().0;
        let first = padded
            .rows
            .iter()
            .find(|row| row.cells.len() == width)
            .map_or("", |row| &text[row.span.0..row.span.1]);
        match width > 1 && first.split(char::from(delimiter)).skip(1).all(|cell| cell.starts_with(' ')) {
            true => padded,
            false => Self::read(text, is_all, line, Dialect { delimiter, is_padded: false }),
        }
    }

    /// By the delimiter under which most rows have the same fields, and more than one.
    pub fn detect(text: &str, is_all: bool, line: u64) -> Result<Self, String> {
        let samples = DELIMITERS.map(|delimiter| Self::with_delimiter(text, is_all, line, delimiter));
        let score = |sample: &Self| match sample.usual_width() {
            (2.., count) => count,
            _ => 0,
        };
        let best = samples.iter().map(score).max().unwrap_or(0);
        let mut winners: Vec<_> = samples.into_iter().filter(|sample| score(sample) == best).collect();
        match winners.as_slice() {
            [first, second, ..] if best > 0 => Err(format!(
                "its fields may be separated by {:?} or by {:?}. Set `delimiter`",
                char::from(first.dialect.delimiter),
                char::from(second.dialect.delimiter)
            )),
            _ => Ok(winners.swap_remove(0)),
        }
    }
}
