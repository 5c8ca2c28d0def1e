//! The OpenAPI document, made from the routes that are served.

use outgate_model::error::ErrorBody;
use serde_json::{Map, Value, json};
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, ToSchema};

use crate::PREFIX;
use crate::route::Route;

#[derive(Default)]
pub(crate) struct Operation {
    parameters: Vec<Value>,
    /// By content type, as is `reply`.
    request: Map<String, Value>,
    reply: Map<String, Value>,
    schemas: Vec<(String, RefOr<Schema>)>,
}

const JSON: &str = "application/json";

fn binary() -> Value {
    json!({ "schema": { "type": "string", "format": "binary" } })
}

impl Operation {
    /// A generic type has no name of its own, so its schema stays in place.
    fn content<T: ToSchema>(&mut self) -> Value {
        T::schemas(&mut self.schemas);
        if std::any::type_name::<T>().contains('<') {
            return json!({ "schema": T::schema() });
        }
        self.schemas.push((T::name().into_owned(), T::schema()));
        json!({ "schema": { "$ref": format!("#/components/schemas/{}", T::name()) } })
    }

    pub fn takes_parameters<T: IntoParams + ToSchema>(&mut self) {
        T::schemas(&mut self.schemas);
        self.parameters
            .extend(T::into_params(|| Some(ParameterIn::Query)).iter().map(|parameter| json!(parameter)));
    }

    pub fn takes_json<T: ToSchema>(&mut self) {
        let content = self.content::<T>();
        self.request.insert(JSON.into(), content);
    }

    pub fn takes_bytes(&mut self, content_type: &str) {
        self.request.insert(content_type.into(), binary());
    }

    pub fn gives_json<T: ToSchema>(&mut self) {
        let content = self.content::<T>();
        self.reply.insert(JSON.into(), content);
    }

    pub fn gives_bytes(&mut self) {
        self.reply.insert("*/*".into(), binary());
    }

    fn of(route: &Route) -> Self {
        let variables = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let variable =
            |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
        let mut operation = Self { parameters: variables.map(variable).collect(), ..Self::default() };
        (route.describe)(&mut operation);
        operation
    }
}

/// The plain schemas that `schema` is all of.
fn parts<'a>(schema: &'a Value, named: &'a Value) -> Vec<&'a Value> {
    match (schema["$ref"].as_str().and_then(|to| to.rsplit('/').next()), schema["allOf"].as_array()) {
        (Some(name), _) => parts(&named[name], named),
        (_, Some(all)) => all.iter().flat_map(|part| parts(part, named)).collect(),
        _ => vec![schema],
    }
}

/// An object that takes no other fields would refuse those of the rest of an `allOf`, such as its own `type`. So
/// the parts become one object.
fn join_closed_parts(schema: &mut Value, named: &Value) {
    let parts = if schema["allOf"].is_array() { parts(schema, named) } else { vec![] };
    if parts.iter().any(|part| part["additionalProperties"] == false) {
        let properties =
            Map::from_iter(parts.iter().filter_map(|it| it["properties"].as_object()).flat_map(Map::clone));
        let required = Vec::from_iter(parts.iter().filter_map(|part| part["required"].as_array()).flatten());
        *schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    }
    for variant in schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten() {
        join_closed_parts(variant, named);
    }
}

pub(crate) fn document(routes: &[Route]) -> Value {
    let (mut paths, mut schemas) = (json!({}), std::collections::BTreeMap::new());
    for route in routes {
        let mut operation = Operation::of(route);
        let error = json!({ "description": "The cause, and the remedy.", "content": { JSON: operation.content::<ErrorBody>() } });
        let responses = if operation.reply.is_empty() {
            json!({ "204": { "description": "Done." }, "default": error })
        } else {
            json!({ "200": { "description": "Done.", "content": operation.reply }, "default": error })
        };
        let mut entry = json!({ "summary": route.summary, "tags": [route.area()], "parameters": operation.parameters, "responses": responses });
        if !operation.request.is_empty() {
            entry["requestBody"] = json!({ "required": true, "content": operation.request });
        }
        paths[format!("{PREFIX}/{}", route.path)][route.method.as_str().to_lowercase()] = entry;
        schemas.extend(operation.schemas);
    }
    let named = json!(schemas);
    let mut schemas = named.as_object().cloned().unwrap_or_default();
    schemas.values_mut().for_each(|schema| join_closed_parts(schema, &named));
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Outgate", "version": env!("CARGO_PKG_VERSION"), "license": { "name": "Apache-2.0" } },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::routes;

    #[test]
    fn every_reference_resolves() {
        let document = document(&routes::all());
        let text = document.to_string();
        let names: Vec<_> =
            text.split("#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(names.len() > 100);
        for name in names {
            assert!(document["components"]["schemas"].get(name).is_some(), "{name}");
        }
    }

    #[test]
    fn no_two_types_share_a_schema_name() {
        let mut seen = HashMap::new();
        for (name, schema) in routes::all().iter().flat_map(|route| Operation::of(route).schemas) {
            assert_eq!(*seen.entry(name.clone()).or_insert_with(|| json!(schema)), json!(schema), "{name}");
        }
    }
}
