//! Records that are published as JSON.

use std::collections::HashSet;

use outgate_model::stream::{PackedRecords, StreamDataType, StreamField, StreamFieldSchema, StreamView};

use crate::object::{items, members, push_quoted};
use crate::pack::Packer;
use crate::{RecordError, Result, scalar};

pub(crate) const UNKNOWN: &str = "is not in the schema";
pub(crate) const REPEATED: &str = "is given twice";
pub(crate) const REQUIRED: &str = "needs a value";

pub fn pack_json<'a>(
    view: &StreamView,
    records: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<PackedRecords>> {
    let (mut packer, mut out) = (Packer::new(view)?, String::new());
    for (index, json) in records.into_iter().enumerate() {
        out.clear();
        copy_struct(json, &view.schema.fields, &mut out).map_err(|Misfit { path, problem }| {
            RecordError::Mismatch {
                index,
                field: path.strip_prefix('.').unwrap_or(&path).to_owned(),
                problem,
            }
        })?;
        packer.push(&out)?;
    }
    packer.finish()
}

struct Misfit {
    path: String,
    problem: String,
}

impl Misfit {
    fn new(problem: impl Into<String>) -> Self {
        Self { path: String::new(), problem: problem.into() }
    }

    fn in_field(self, name: &str) -> Self {
        Self { path: format!(".{name}{}", self.path), ..self }
    }

    /// A map's entries are counted too, because their keys are values.
    fn in_item(self, index: usize) -> Self {
        Self { path: format!("[{index}]{}", self.path), ..self }
    }
}

/// Checks a value, and writes it with no white space.
fn copy(json: &str, schema: &StreamFieldSchema, out: &mut String) -> Result<(), Misfit> {
    let kind = &schema.data_type;
    let wrong = || Misfit::new(format!("must be {}", scalar::expectation(kind)));
    match kind {
        _ if json == "null" && schema.nullable => out.push_str(json),
        _ if json == "null" => return Err(Misfit::new(REQUIRED)),
        StreamDataType::Struct { sub_fields } => copy_struct(json, sub_fields, out)?,
        StreamDataType::Array { items_schema } => {
            out.push('[');
            for (index, item) in items(json).ok_or_else(wrong)?.into_iter().enumerate() {
                out.extend((index > 0).then_some(','));
                copy(item.get(), items_schema, out).map_err(|misfit| misfit.in_item(index))?;
            }
            out.push(']');
        }
        StreamDataType::Map { key_schema, value_schema } => {
            let mut seen = HashSet::new();
            out.push('{');
            for (index, (key, value)) in members(json).ok_or_else(wrong)?.into_iter().enumerate() {
                out.extend((index > 0).then_some(','));
                let start = out.len();
                push_quoted(&key, out);
                let Some(identity) = scalar::identity(&out[start..], &key_schema.data_type) else {
                    let problem =
                        format!("must have a key that is {}", scalar::expectation(&key_schema.data_type));
                    return Err(Misfit::new(problem).in_item(index));
                };
                if !seen.insert(identity) {
                    return Err(Misfit::new("repeats a key").in_item(index));
                }
                out.push(':');
                copy(value, value_schema, out).map_err(|misfit| misfit.in_item(index))?;
            }
            out.push('}');
        }
        _ => out.push_str(&scalar::checked(json, kind).ok_or_else(wrong)?),
    }
    Ok(())
}

fn copy_struct(json: &str, fields: &[StreamField], out: &mut String) -> Result<(), Misfit> {
    let mut is_given = vec![false; fields.len()];
    let mut next = 0;
    out.push('{');
    for (name, value) in members(json).ok_or_else(|| Misfit::new("must be an object"))? {
        out.extend((next > 0).then_some(','));
        // Members mostly come in the schema's order.
        let found = (next..fields.len()).chain(0..next).find(|at| fields[*at].name == name);
        let at = found.ok_or_else(|| Misfit::new(UNKNOWN).in_field(&name))?;
        if std::mem::replace(&mut is_given[at], true) {
            return Err(Misfit::new(REPEATED).in_field(&name));
        }
        next = at + 1;
        push_quoted(&name, out);
        out.push(':');
        copy(value, &fields[at].schema, out).map_err(|misfit| misfit.in_field(&name))?;
    }
    out.push('}');
    let missing = fields.iter().zip(is_given).find(|(field, is_given)| !is_given && !field.schema.nullable);
    missing.map_or(Ok(()), |(field, _)| Err(Misfit::new(REQUIRED).in_field(&field.name)))
}
