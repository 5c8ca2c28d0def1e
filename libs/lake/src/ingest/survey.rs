//! What the values of some rows are, column by column. Surveys of parts merge into that of the whole.

use std::sync::Arc;

use indexmap::IndexMap;
use outgate_model::parsing::{DateOrder, MAX_RECORD_DEPTH};
use serde_json::value::RawValue;

use super::facts::Facts;
use super::ordinary::Ordinary;
use super::parallel::each_chunk;
use crate::pipe::Sink;
use crate::text::chunks::Chunks;
use crate::text::csv::{self, Value};
use crate::text::json::{Object, Text, unquote};
use crate::text::{Layout, Rows, TextFile};
use crate::{LakeError, MAX_COLUMNS, Result};

pub(super) const SURVEY_CHUNK_BYTES: usize = 4 << 20;
/// Objects with more names than this between them are a map, and are kept as JSON.
const MOST_MEMBERS: usize = 1000;

#[derive(Clone)]
pub(super) struct Spot {
    pub file: Arc<str>,
    pub line: u64,
}

#[derive(Default)]
pub(super) enum Shape {
    /// Or nothing but nulls.
    #[default]
    Scalar,
    Record(IndexMap<String, Node>),
    List(Box<Node>),
    /// Values of several shapes, or too many fields.
    Json,
}

/// A column, or a field inside one.
#[derive(Default)]
pub(super) struct Node {
    pub shape: Shape,
    pub facts: Facts,
    /// Of its first value.
    pub first: Option<Spot>,
    /// Of the value that made text of it, when those before had another type.
    pub spoiled: Option<Spot>,
    pub has_null_word: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub columns: IndexMap<String, Node>,
    /// Notes on the lines above each header.
    pub titles: Vec<String>,
    pub row_count: u64,
    pub blank_count: u64,
    /// Where a semicolon separates fields, a comma is the usual decimal separator.
    pub has_semicolons: bool,
}

struct Context<'a> {
    file: &'a Arc<str>,
    line: u64,
    order: Option<DateOrder>,
}

impl Context<'_> {
    fn spot(&self) -> Option<Spot> {
        Some(Spot { file: self.file.clone(), line: self.line })
    }
}

fn member<'m>(members: &'m mut IndexMap<String, Node>, name: &str) -> &'m mut Node {
    let index =
        members.get_index_of(name).unwrap_or_else(|| members.insert_full(name.to_owned(), Node::default()).0);
    &mut members[index]
}

fn merge_members(into: &mut IndexMap<String, Node>, later: IndexMap<String, Node>) {
    later.into_iter().for_each(|(name, node)| into.entry(name).or_default().merge(node));
}

impl Node {
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    fn add_scalar(&mut self, at: &Context, add: impl FnOnce(&mut Facts)) {
        let before = self.facts;
        add(&mut self.facts);
        if !before.has_value() {
            self.first = at.spot();
        } else if self.facts.is_only_text() && before.is_typed() {
            self.spoiled = at.spot();
        }
    }

    fn add_json(&mut self, json: &str, depth: usize, at: &Context) {
        let start = json.as_bytes().first();
        if self.is_empty() && matches!(start, Some(b'{' | b'[')) {
            self.first = at.spot();
            self.shape = if start == Some(&b'{') {
                Shape::Record(IndexMap::new())
            } else {
                Shape::List(Box::default())
            };
        }
        match (start, &mut self.shape) {
            (Some(b'n'), _) | (_, Shape::Json) => {}
            (Some(b'{'), Shape::Record(members))
                if depth < MAX_RECORD_DEPTH
                    && let Ok(Object(found)) = serde_json::from_str(json) =>
            {
                for (Text(name), value) in found.into_iter().take(MOST_MEMBERS + 1) {
                    member(members, &name).add_json(value.get(), depth + 1, at);
                }
                if members.len() > MOST_MEMBERS {
                    self.shape = Shape::Json;
                }
            }
            (Some(b'['), Shape::List(item))
                if depth < MAX_RECORD_DEPTH
                    && let Ok(values) = serde_json::from_str::<Vec<&RawValue>>(json) =>
            {
                values.into_iter().for_each(|value| item.add_json(value.get(), depth + 1, at));
            }
            (Some(b'{' | b'['), _) | (_, Shape::Record(_) | Shape::List(_)) => self.shape = Shape::Json,
            _ if self.facts.is_only_text() => {}
            (Some(b't' | b'f'), _) => self.add_scalar(at, Facts::add_boolean),
            (Some(b'"'), _) => {
                self.add_scalar(at, |facts| facts.add_string(&unquote(json).unwrap_or_default(), at.order))
            }
            _ => self.add_scalar(at, |facts| facts.add_json_number(json)),
        }
    }

    fn merge(&mut self, later: Self) {
        self.has_null_word |= later.has_null_word;
        if later.is_empty() {
            return;
        }
        if self.is_empty() {
            *self = Self { has_null_word: self.has_null_word, ..later };
            return;
        }
        let was_typed = self.facts.is_typed();
        self.facts.merge(later.facts);
        if was_typed && self.facts.is_only_text() {
            self.spoiled = later.spoiled.or(later.first);
        }
        match (&mut self.shape, later.shape) {
            (Shape::Scalar, Shape::Scalar) => {}
            (Shape::List(item), Shape::List(later)) => item.merge(*later),
            (Shape::Record(members), Shape::Record(later)) => {
                merge_members(members, later);
                if members.len() > MOST_MEMBERS {
                    self.shape = Shape::Json;
                }
            }
            _ => self.shape = Shape::Json,
        }
    }

    /// With itself.
    fn count(&self) -> usize {
        1 + match &self.shape {
            Shape::Record(members) => members.values().map(Self::count).sum(),
            Shape::List(item) => item.count(),
            Shape::Scalar | Shape::Json => 0,
        }
    }
}

/// Sends first the columns' names, and then the survey of each chunk.
pub(super) fn survey(
    layout: &Layout,
    chunks: &mut Chunks,
    order: Option<DateOrder>,
    sink: Sink<Survey>,
) -> Result<()> {
    let file = chunks.file;
    sink(Survey::of_names(layout))?;
    let of_chunk = |chunk| {
        let mut part = Survey::default();
        layout.each_batch(file, &chunk, 0, &mut |rows| part.add(file, &rows, order, &Ordinary::new()))?;
        Ok(part)
    };
    each_chunk(layout, chunks, SURVEY_CHUNK_BYTES, of_chunk, sink)
}

impl Survey {
    pub fn of_names(layout: &Layout) -> Self {
        let mut names = Self::default();
        if let Layout::Csv(columns) = layout {
            names.add_names(&columns.names);
        }
        names
    }

    /// `order` is the one that was set.
    pub fn add(
        &mut self,
        file: &TextFile,
        rows: &Rows,
        order: Option<DateOrder>,
        ordinary: &Ordinary,
    ) -> Result<()> {
        let path = file.path.as_str().into();
        match rows {
            Rows::Csv(rows) => self.add_csv(file, rows, Context { file: &path, line: 0, order }, ordinary)?,
            Rows::Json(rows) => {
                self.row_count += rows.lines.len() as u64;
                for (Object(members), line) in rows.objects.iter().zip(&rows.lines) {
                    let at = Context { file: &path, line: *line, order };
                    for (Text(name), value) in members.iter().take(MAX_COLUMNS + 1) {
                        member(&mut self.columns, name).add_json(value.get(), 0, &at);
                    }
                }
            }
        }
        self.keep_within_limits()
    }

    fn add_csv(
        &mut self,
        file: &TextFile,
        rows: &csv::Rows,
        mut at: Context,
        ordinary: &Ordinary,
    ) -> Result<()> {
        self.row_count += rows.lines.len() as u64;
        self.blank_count += rows.blank_count;
        self.has_semicolons |= rows.of.dialect.delimiter == b';';
        for (position, name) in rows.of.names.iter().enumerate() {
            let mut cells = rows.column(position).zip(&rows.lines);
            if name.is_empty() {
                let Some((_, line)) = cells.find(|((text, _), _)| rows.of.value(text) != Value::Null) else {
                    continue;
                };
                return Err(file.refuse(format!(
                    "line {line} has a value in column {}, which the header does not name. Name it, or set `skipRows` if \
                     the header is further down",
                    position + 1
                )));
            }
            let node = member(&mut self.columns, name);
            let ordinary = ordinary.get(name.as_str()).map(|column| column.data_type());
            for ((text, _), line) in cells {
                if node.facts.is_settled(ordinary) {
                    break;
                }
                at.line = *line;
                match rows.of.value(text) {
                    Value::Some(_) if node.facts.is_only_text() => {}
                    Value::Some(text) => node.add_scalar(&at, |facts| facts.add_cell(text, at.order)),
                    Value::NullWord => node.has_null_word = true,
                    Value::Null => {}
                }
            }
        }
        Ok(())
    }

    fn add_names(&mut self, names: &[String]) {
        for name in names.iter().filter(|name| !name.is_empty()) {
            member(&mut self.columns, name);
        }
    }

    pub fn merge(&mut self, later: Self) -> Result<()> {
        merge_members(&mut self.columns, later.columns);
        self.row_count += later.row_count;
        self.blank_count += later.blank_count;
        self.has_semicolons |= later.has_semicolons;
        self.keep_within_limits()
    }

    /// The columns with the most fields become JSON.
    fn keep_within_limits(&mut self) -> Result<()> {
        if self.columns.len() > MAX_COLUMNS {
            return Err(LakeError::Schema(format!(
                "the files have more than {MAX_COLUMNS} columns. Split the table"
            )));
        }
        let mut counts: Vec<_> = self.columns.values_mut().map(|node| (node.count(), node)).collect();
        let mut total: usize = counts.iter().map(|(count, _)| count).sum();
        counts.sort_by_key(|(count, _)| *count);
        while let Some((count, node)) = counts.pop().filter(|_| total > MAX_COLUMNS) {
            (node.shape, total) = (Shape::Json, total + 1 - count);
        }
        Ok(())
    }
}
