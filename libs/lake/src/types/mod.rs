//! The types of a table's columns.

pub(crate) mod conform;
pub(crate) mod foundry;
pub(crate) mod widen;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use crate::{LakeError, Result};

/// Counting the fields inside structs too.
pub const MAX_COLUMNS: usize = 10_000;
pub const MAX_NESTING: usize = 32;

/// The field metadata that tells a UUID from other bytes, and JSON from other text.
pub(crate) const EXTENSION: &str = "ARROW:extension:name";

pub(crate) const JSON: &str = "arrow.json";
pub(crate) const WKT: &str = "geoarrow.wkt";

pub(crate) fn extension(field: &Field) -> Option<&str> {
    field.metadata().get(EXTENSION).map(String::as_str)
}

pub(crate) fn with_extension(field: Field, name: &str) -> Field {
    field.with_metadata(HashMap::from([(EXTENSION.to_owned(), name.to_owned())]))
}

/// A name, whatever its case and spacing.
pub(crate) fn letters(name: &str) -> String {
    name.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// The same columns in the layouts that tables use: `Utf8`, `Binary`, `List`, `Decimal128` or `Decimal256`,
/// `Float32` or `Float64`, and no dictionaries. Nested fields are nullable, apart from a map's keys.
pub fn plain_schema(schema: &Schema) -> Result<SchemaRef> {
    let fields = plain_fields(schema.fields());
    check_fields(&fields).map_err(LakeError::Schema)?;
    Ok(Arc::new(Schema::new(fields)))
}

pub(crate) fn plain_fields(fields: &Fields) -> Fields {
    let plain = |field: &FieldRef| {
        let extension = field.metadata().get(EXTENSION).map(|name| (EXTENSION.to_owned(), name.clone()));
        Field::new(field.name(), plain_type(field.data_type()), field.is_nullable())
            .with_metadata(extension.into_iter().collect::<HashMap<_, _>>())
    };
    fields.iter().map(plain).collect()
}

fn plain_type(data_type: &DataType) -> DataType {
    use DataType::*;
    map_leaves(data_type, &mut |leaf| match leaf {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Float16 => Float32,
        Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(*digits, *scale),
        Decimal256(digits @ ..=38, scale) => Decimal128(*digits, *scale),
        other => other.clone(),
    })
}

/// Replaces each leaf, depth first, and gives the containers around them their plain layout.
pub(crate) fn map_leaves(data_type: &DataType, leaf: &mut dyn FnMut(&DataType) -> DataType) -> DataType {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            DataType::new_list(map_leaves(item.data_type(), leaf), true)
        }
        Struct(fields) => Struct(
            fields
                .iter()
                .map(|field| Field::new(field.name(), map_leaves(field.data_type(), leaf), true))
                .collect(),
        ),
        Dictionary(_, values) => map_leaves(values, leaf),
        RunEndEncoded(_, values) => map_leaves(values.data_type(), leaf),
        other => match map_entries(other) {
            Some((key, value)) => {
                let key = map_leaves(key.data_type(), leaf);
                map_type(key, map_leaves(value.data_type(), leaf), true)
            }
            None => leaf(other),
        },
    }
}

pub(crate) fn map_type(key: DataType, value: DataType, nullable: bool) -> DataType {
    let entries = vec![Field::new("key", key, false), Field::new("value", value, nullable)];
    DataType::Map(Arc::new(Field::new_struct("entries", entries, false)), false)
}

pub(crate) fn map_entries(data_type: &DataType) -> Option<(&FieldRef, &FieldRef)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some((fields.first()?, fields.get(1)?))
}

/// Checks plain fields against the limits, and that names tell them apart.
pub(crate) fn check_fields(fields: &Fields) -> Result<(), String> {
    check_level(fields, 0, &mut 0)
}

fn check_level(fields: &[FieldRef], depth: usize, count: &mut usize) -> Result<(), String> {
    *count += fields.len();
    if *count > MAX_COLUMNS {
        return Err(format!("it has more than {MAX_COLUMNS} columns and nested fields. Split the table"));
    }
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let mut names = HashSet::new();
    for field in fields {
        if !names.insert(field.name()) {
            return Err(format!("it has two columns named `{}`. Rename one", field.name()));
        }
        match field.data_type() {
            DataType::Struct(children) => check_level(children, depth + 1, count)?,
            DataType::List(item) => check_level(std::slice::from_ref(item), depth + 1, count)?,
            DataType::Union(..) => {
                return Err(format!("`{}` is a union. Use a struct instead", field.name()));
            }
            other => {
                if let Some((key, value)) = map_entries(other) {
                    check_level(&[key.clone(), value.clone()], depth + 1, count)?;
                }
            }
        }
    }
    Ok(())
}

pub(crate) fn too_deep() -> String {
    format!("its types are nested more than {MAX_NESTING} deep. Flatten them")
}

/// A declared schema may leave out a file's columns, and name others that are then null. But a name that
/// misses only by case or spacing is a slip, which would turn a whole column to null.
pub(crate) fn check_names<'a>(
    declared: &Fields,
    found: impl IntoIterator<Item = &'a str>,
) -> Result<(), String> {
    let mut extra: HashSet<&str> = found.into_iter().collect();
    let missing: Vec<_> =
        declared.iter().map(|field| field.name()).filter(|name| !extra.remove(name.as_str())).collect();
    let extra: HashMap<String, &str> = extra.into_iter().map(|name| (letters(name), name)).collect();
    match missing.into_iter().find_map(|name| Some((name, extra.get(&letters(name))?))) {
        Some((name, found)) => {
            Err(format!("it has `{found}` where the schema has `{name}`. Spell the two alike"))
        }
        None => Ok(()),
    }
}
