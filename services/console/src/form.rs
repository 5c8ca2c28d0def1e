//! Turns a form into the JSON of a request, so that the API's own types check it.
//!
//! A field's name is its place in the JSON, such as `config.table`. An empty field is left out, and so is one
//! whose name starts with `_`.
//!
//! | In a name | Meaning |
//! |---|---|
//! | `columns.0.name` | Numbers make a list, in the order of the form |
//! | `inputs.0.$key`, `inputs.0.$value` | Such rows make a map |
//! | `names[]` | Adds to a list |
//! | `:json`, `:number`, `:list`, `:time`, `:secret`, `:resource` | At the end: how the text is read |

use chrono::NaiveDateTime;
use outgate_app::{Error, Result};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 8;

pub(crate) type Fields = Vec<(String, String)>;

pub(crate) fn unusable(description: impl Into<String>) -> Error {
    ErrorBody::new(ErrorCode::InvalidArgument, "InvalidForm", description).into()
}

pub(crate) fn parse(encoded: &[u8]) -> Result<Fields> {
    serde_html_form::from_bytes(encoded)
        .map_err(|error| unusable(format!("The form cannot be read: {error}.")))
}

pub(crate) fn field<'a>(fields: &'a Fields, name: &str) -> Option<&'a str> {
    fields.iter().rev().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
}

pub(crate) fn typed<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_path_to_error::deserialize(json)
        .map_err(|error| unusable(format!("The form cannot be used: {error}. Correct that field.")))
}

pub(crate) fn decode(fields: &Fields, find: &dyn Fn(&str) -> Result<Rid>) -> Result<Value> {
    let mut root = json!({});
    for (name, text) in fields.iter().filter(|(name, text)| !name.starts_with('_') && !text.is_empty()) {
        let (place, kind) = name.split_once(':').unwrap_or((name, ""));
        // Browsers send every line end as CRLF.
        let value = read(place, kind, &text.replace("\r\n", "\n"), find)?;
        let misplaced = || unusable(format!("The form has no place for {place}. Load the page again."));
        let list = place.strip_suffix("[]");
        let mut slot = &mut root;
        for (depth, step) in list.unwrap_or(place).split('.').enumerate() {
            if slot.is_null() {
                *slot = json!({});
            }
            let object = slot.as_object_mut().filter(|_| depth < MAX_DEPTH).ok_or_else(misplaced)?;
            slot = object.entry(step).or_insert(Value::Null);
        }
        match (list, slot) {
            (Some(_), Value::Array(items)) => items.push(value),
            (Some(_), slot) => *slot = json!([value]),
            (None, slot) => *slot = value,
        }
    }
    gather_rows(&mut root, fields)?;
    Ok(root)
}

fn read(place: &str, kind: &str, text: &str, find: &dyn Fn(&str) -> Result<Rid>) -> Result<Value> {
    let not = |what: &str| unusable(format!("{place} is not {what}. Correct it."));
    Ok(match kind {
        "json" => serde_json::from_str(text).map_err(|error| not(&format!("JSON ({error})")))?,
        "number" => text.trim().parse::<u64>().map_err(|_| not("a whole number"))?.into(),
        "list" => text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect(),
        "time" => {
            let formats = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"];
            let time = formats.iter().find_map(|format| NaiveDateTime::parse_from_str(text, format).ok());
            json!(time.ok_or_else(|| not("a date and time"))?.and_utc())
        }
        "secret" => json!({ "type": "asPlaintextValue", "value": text }),
        "resource" => json!(find(text)?),
        _ => text.into(),
    })
}

fn is_row(step: &str) -> bool {
    step.parse::<u32>().is_ok()
}

/// Only the places that field names number are rows. JSON that a user typed stays as it is.
fn gather_rows(root: &mut Value, fields: &Fields) -> Result<()> {
    let mut places = std::collections::BTreeSet::new();
    for (name, _) in fields {
        let steps: Vec<_> = name.split(':').next().unwrap_or_default().split('.').take(MAX_DEPTH).collect();
        places.extend(
            steps.iter().position(|step| is_row(step)).map(|row| format!("/{}", steps[..row].join("/"))),
        );
    }
    for place in places {
        if let Some(slot) = root.pointer_mut(&place)
            && let Some(rows) = slot.as_object().filter(|rows| !rows.is_empty())
        {
            let is_map = rows.values().any(|row| row.get("$key").or(row.get("$value")).is_some());
            *slot = if is_map { as_map(rows)? } else { rows.values().cloned().collect() };
        }
    }
    Ok(())
}

fn as_map(rows: &Map<String, Value>) -> Result<Value> {
    let mut map = Map::new();
    for row in rows.values() {
        let key =
            row["$key"].as_str().ok_or_else(|| unusable("A row has no name. Give it one, or remove it."))?;
        if map.insert(key.to_owned(), row["$value"].clone()).is_some() {
            return Err(unusable(format!("Two rows are named {key}. Rename one.")));
        }
    }
    Ok(map.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(encoded: &str) -> Result<Value, String> {
        let find = |text: &str| Ok(Rid::from(format!("ri.{text}")));
        decode(&parse(encoded.as_bytes()).unwrap(), &find).map_err(|error| error.to_string())
    }

    #[test]
    fn names_give_the_shape_and_the_type() {
        let form = "_csrf=x&a.b=1%0D%0A2&a.c=&a.n:number=7&on:json=false&on:json=true&keys:list=x,+y,&to[]:resource=d\
            &rows.9.name=first&rows.2.name=second&map:json={}&map.0.$key=7&map.0.$value=v&map.1.$key=gone\
            &at:time=2030-01-31T09:00&typed:json={\"1\":2}";
        let expected = json!({
            "a": { "b": "1\n2", "n": 7 }, "on": true, "keys": ["x", "y"], "to": ["ri.d"],
            "rows": [{ "name": "first" }, { "name": "second" }], "map": { "7": "v", "gone": null },
            "at": "2030-01-31T09:00:00Z", "typed": { "1": 2 },
        });
        assert_eq!(decoded(form), Ok(expected));
    }

    #[test]
    fn what_does_not_fit_is_named() {
        for (form, cause) in [
            ("n:number=1.5", "n is not a whole number"),
            ("a=1&a.b=2", "no place for a.b"),
            ("m.0.$key=a&m.1.$key=a", "Two rows are named a"),
            ("m.0.$value=a", "A row has no name"),
            (&format!("{}=1", "a.".repeat(100_000)), "no place"),
        ] {
            assert!(decoded(form).unwrap_err().contains(cause), "{cause}");
        }
    }
}
