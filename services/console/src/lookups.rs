//! Lets a template name what an id stands for. Each answer is a use case's, for the user who is signed in.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use minijinja::value::Serde;
use minijinja::{Error, ErrorKind, Value};
use outgate_app::{Actor, App, Result};
use outgate_wire::Paging;
use outgate_wire::admin::{ListMarkings, ListUsers, UserStatus};
use outgate_wire::filesystem::SearchResources;
use parking_lot::Mutex;
use serde_json::json;

use crate::asked::whole;

/// What one page has looked up.
struct Lookups {
    app: App,
    actor: Actor,
    resources: Mutex<HashMap<String, Value>>,
    people: OnceLock<Value>,
    labels: OnceLock<Value>,
}

fn failed(error: outgate_app::Error) -> Error {
    Error::new(ErrorKind::InvalidOperation, error.to_string())
}

fn once(
    kept: &OnceLock<Value>,
    find: impl Fn() -> Result<Vec<(String, serde_json::Value)>>,
) -> Result<Value, Error> {
    if let Some(known) = kept.get() {
        return Ok(known.clone());
    }
    let found = find().map_err(failed)?.into_iter().map(|(id, entry)| (id, Value::from(Serde(entry))));
    Ok(kept.get_or_init(|| Value::from_pairs(found)).clone())
}

impl Lookups {
    /// None for one that is hidden or gone.
    fn resource(&self, rid: &str) -> Result<Value> {
        if let Some(known) = self.resources.lock().get(rid) {
            return Ok(known.clone());
        }
        let wanted = SearchResources { rid: Some(rid.into()), ..SearchResources::default() };
        let found =
            Value::from(Serde(self.app.search_resources(&self.actor, wanted, Paging::default())?.data.pop()));
        self.resources.lock().insert(rid.to_owned(), found.clone());
        Ok(found)
    }

    fn people(&self) -> Result<Vec<(String, serde_json::Value)>> {
        let (Self { app, actor, .. }, mut all) = (self, vec![]);
        for (kind, status) in [("user", UserStatus::Active), ("deleted", UserStatus::Deleted)] {
            let users = whole(|paging| app.list_users(actor, ListUsers { include: Some(status) }, paging))?;
            all.extend(
                users.into_iter().map(|it| (it.id.to_string(), json!({ "name": it.username, "kind": kind }))),
            );
        }
        let groups = whole(|paging| app.list_groups(actor, paging))?;
        all.extend(
            groups.into_iter().map(|it| (it.id.to_string(), json!({ "name": it.name, "kind": "group" }))),
        );
        Ok(all)
    }

    fn labels(&self) -> Result<Vec<(String, serde_json::Value)>> {
        let Self { app, actor, .. } = self;
        let markings = whole(|paging| app.list_markings(actor, ListMarkings::default(), paging))?.into_iter();
        let organizations = whole(|paging| app.list_organizations(actor, paging))?.into_iter();
        let all = markings.map(|it| (it.id, it.name, "marking"));
        let all = all.chain(organizations.map(|it| (it.rid, it.name, "organization")));
        Ok(all
            .map(|(id, name, kind)| (id.to_string(), json!({ "id": id, "name": name, "kind": kind })))
            .collect())
    }
}

/// `find(rid)`, and `people()` and `labels()`, which are maps by id.
pub(crate) fn functions(app: App, actor: Actor) -> Vec<(&'static str, Value)> {
    let (resources, people, labels) = Default::default();
    let shared = Arc::new(Lookups { app, actor, resources, people, labels });
    let (a, b, c) = (shared.clone(), shared.clone(), shared);
    vec![
        (
            "find",
            Value::from_function(move |rid: Option<&str>| {
                a.resource(rid.unwrap_or_default()).map_err(failed)
            }),
        ),
        ("people", Value::from_function(move || once(&b.people, || b.people()))),
        ("labels", Value::from_function(move || once(&c.labels, || c.labels()))),
    ]
}
