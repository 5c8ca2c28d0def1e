//! Reads JSON Lines. Values stay text until their column's type is known, so no number passes through a float.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::chunks::Chunk;
use super::parse::{Spelling, parse_cells, parse_text};
use super::{TextFile, Typing};
use crate::error::Misfit;
use crate::hive::partitions;
use crate::types::{JSON, check_names, extension};
use crate::{BATCH_BYTES, BATCH_ROWS, Result};

pub(crate) struct Rows<'a> {
    pub objects: Vec<Object<'a>>,
    pub lines: Vec<u64>,
}

pub(super) fn each_batch(
    file: &TextFile,
    chunk: &Chunk,
    width: usize,
    visit: &mut dyn FnMut(&Rows) -> Result<()>,
) -> Result<()> {
    // Files that were joined have a byte-order mark where each began.
    let texts = chunk.text.split('\n').map(|text| text.trim_start_matches('\u{feff}'));
    let mut texts =
        texts.zip(chunk.first_line..).filter(|(text, _)| !text.trim_ascii().is_empty()).peekable();
    while texts.peek().is_some() {
        let (mut rows, mut size) = (Rows { objects: vec![], lines: vec![] }, 0);
        while let Some((text, line)) = texts.next_if(|_| rows.lines.len() < BATCH_ROWS && size < BATCH_BYTES)
        {
            rows.objects.push(serde_json::from_str(text).map_err(|_| match text.contains('\0') {
                true => file.wrong_encoding(line),
                false => file.refuse(format!(
                    "line {line} is not one whole JSON object. Write each row as an object on a line of its own, with \
                     no array around them, and NaN as a string"
                )),
            })?);
            rows.lines.push(line);
            size += text.len() + width * size_of::<&str>();
        }
        visit(&rows)?;
    }
    Ok(())
}

type Column<'r> = (&'r Field, Vec<Option<&'r str>>);

impl Rows<'_> {
    pub(super) fn columns<'r>(
        &'r self,
        file: &TextFile,
        typing: Typing<'r>,
        is_first: bool,
    ) -> Result<Vec<Column<'r>>> {
        let mut members = Members::new(typing.declared);
        for (line, object) in self.lines.iter().zip(&self.objects) {
            members
                .push(Some(object))
                .map_err(|problem| file.refuse(format!("on line {line}, {problem}")))?;
        }
        let has_other_members = !members.undeclared.is_empty();
        let columns = members.finish().map_err(|problem| file.refuse(problem))?;
        if is_first && has_other_members && columns.iter().flatten().all(Option::is_none) {
            return Err(file.refuse(
                "its objects have none of the schema's columns. Put a schema that matches them, or write each \
                 row as an object on a line of its own",
            ));
        }
        let folders = partitions(&file.path)?;
        let wanted: HashSet<_> = typing.wanted.iter().map(|field| field.name()).collect();
        let columns = typing.declared.iter().map(Arc::as_ref).zip(columns).filter(|(field, cells)| {
            let from_folder = folders.iter().any(|folder| &folder.name == field.name())
                && cells.iter().all(Option::is_none);
            !from_folder && wanted.contains(field.name())
        });
        Ok(columns.collect())
    }
}

/// Types values that are JSON text. A string is read as the same text in CSV would be.
pub(super) fn parse_json(
    values: &[Option<&str>],
    to: &Field,
    spelling: &Spelling,
) -> Result<ArrayRef, Misfit> {
    let keeps_null = spelling.keeps_json_null && extension(to) == Some(JSON);
    let values: Vec<_> =
        values.iter().map(|value| value.filter(|text| keeps_null || *text != "null")).collect();
    let nulls = Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    match to.data_type() {
        DataType::List(item) => {
            let lists: Vec<Option<Vec<&RawValue>>> = parse_all(&values, "an array")?;
            let items: Vec<_> = lists.iter().flatten().flatten().map(|item| Some(item.get())).collect();
            let offsets =
                OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
            Ok(Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                parse_json(&items, item, spelling)?,
                nulls,
            )?))
        }
        DataType::Struct(fields) => {
            let objects: Vec<Option<Object>> = parse_all(&values, "an object")?;
            let mut members = Members::new(fields);
            objects.iter().try_for_each(|object| members.push(object.as_ref())).map_err(Misfit::new)?;
            let columns = members.finish().map_err(Misfit::new)?.into_iter().zip(fields);
            let columns = columns
                .map(|(cells, field)| parse_json(&cells, field, spelling))
                .collect::<Result<_, _>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
        }
        DataType::Map(entry, _) => parse_maps(parse_all(&values, "an object")?, entry, nulls, spelling),
        _ if extension(to) == Some(JSON) => parse_text(&values, to.data_type(), spelling),
        leaf => {
            // A bare number has a point, however those in strings are written.
            let respells = spelling.decimal_separator == Some(',') && leaf.is_numeric();
            let text = |json| match unquote(json)? {
                bare if respells && bare == json => Ok(bare.replace('.', ",").into()),
                text => Ok::<_, Misfit>(text),
            };
            let texts =
                values.iter().map(|value| value.map(text).transpose()).collect::<Result<Vec<_>, _>>()?;
            parse_cells(&texts.iter().map(Option::as_deref).collect::<Vec<_>>(), to, spelling)
        }
    }
}

fn parse_maps(
    maps: Vec<Option<Object>>,
    entry: &FieldRef,
    nulls: Option<NullBuffer>,
    spelling: &Spelling,
) -> Result<ArrayRef, Misfit> {
    let DataType::Struct(fields) = entry.data_type() else {
        return Err(Misfit::new("the map has no entries"));
    };
    let pairs = maps.iter().flatten().flat_map(|object| &object.0);
    let (keys, values): (Vec<_>, Vec<_>) =
        pairs.map(|(key, value)| (Some(key.0.as_ref()), Some(value.get()))).unzip();
    let columns =
        vec![parse_text(&keys, fields[0].data_type(), spelling)?, parse_json(&values, &fields[1], spelling)?];
    let offsets =
        OffsetBuffer::from_lengths(maps.iter().map(|map| map.as_ref().map_or(0, |object| object.0.len())));
    let entries = StructArray::try_new(fields.clone(), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?))
}

fn parse_all<'a, T: Deserialize<'a>>(
    values: &[Option<&'a str>],
    shape: &str,
) -> Result<Vec<Option<T>>, Misfit> {
    let parse = |text| {
        let problem =
            || format!("the schema needs {shape} in JSON there. Correct the value, or the column's type");
        serde_json::from_str(text).map_err(|_| Misfit::new(problem()).quoting(text))
    };
    values.iter().map(|value| value.map(parse).transpose()).collect()
}

pub(crate) fn unquote(json: &str) -> Result<Cow<'_, str>, Misfit> {
    if !json.starts_with('"') {
        return Ok(json.into());
    }
    let problem = "the string has a `\\u` escape that is not a whole character. Correct it";
    serde_json::from_str(json).map(|text: Text| text.0).map_err(|_| Misfit::new(problem).quoting(json))
}

/// Sorts the members of objects into a column for each field.
struct Members<'a> {
    fields: &'a Fields,
    positions: HashMap<&'a str, usize>,
    columns: Vec<Vec<Option<&'a str>>>,
    undeclared: HashSet<&'a str>,
}

impl<'a> Members<'a> {
    fn new(fields: &'a Fields) -> Self {
        let positions = fields.iter().map(|field| field.name().as_str()).zip(0..).collect();
        Self { fields, positions, columns: vec![Vec::new(); fields.len()], undeclared: HashSet::new() }
    }

    fn push(&mut self, object: Option<&'a Object<'a>>) -> Result<(), String> {
        self.columns.iter_mut().for_each(|column| column.push(None));
        for (Text(name), value) in object.into_iter().flat_map(|object| &object.0) {
            match self.positions.get(name.as_ref()).and_then(|position| self.columns[*position].last_mut()) {
                Some(Some(_)) => return Err(format!("an object has `{name}` twice. Remove one")),
                Some(cell) => *cell = Some(value.get()),
                None => drop(self.undeclared.insert(name)),
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Vec<Vec<Option<&'a str>>>, String> {
        let always_given =
            self.fields.iter().zip(&self.columns).filter(|(_, cells)| cells.iter().all(Option::is_some));
        let names =
            always_given.map(|(field, _)| field.name().as_str()).chain(self.undeclared.iter().copied());
        check_names(self.fields, names)?;
        Ok(self.columns)
    }
}

#[derive(serde::Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// An object's members in order, repeats included.
pub(crate) struct Object<'a>(pub Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
