//! Every page and form of someone who is signed in.

mod access;
mod admin;
mod audit;
mod builds;
mod connections;
mod data;
mod exports;
mod home;
mod objects;
mod review;
mod schedules;
mod streams;
mod work;

use outgate_app::{Error, Result};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::resource::ResourceKind;
use outgate_wire::Page;
use outgate_wire::filesystem::{Resource, SearchResources};
use serde_json::{Value, json};

use crate::answer::{Answer, page};
use crate::asked::Asked;
use crate::route::Route;

pub(crate) fn all() -> Vec<Route> {
    let areas = [
        access::routes,
        admin::routes,
        audit::routes,
        builds::routes,
        connections::routes,
        data::routes,
        exports::routes,
        home::routes,
        objects::routes,
        review::routes,
        schedules::routes,
        streams::routes,
        work::routes,
    ];
    let mut routes: Vec<_> = areas.into_iter().flat_map(|area| area()).collect();
    // The first match wins, so `/exports/new` has to come before `/exports/{id}`.
    routes.sort_by_key(|route| route.path.matches('{').count());
    routes
}

pub(crate) fn no_such_page() -> Error {
    ErrorBody::new(ErrorCode::NotFound, "PageNotFound", "There is no such page. Check the address.").into()
}

fn search(it: &Asked, kinds: &[ResourceKind]) -> Result<Page<Resource>> {
    let query =
        SearchResources { kind: kinds.to_vec(), text: it.field("text").map(str::to_owned), rid: None };
    it.app.search_resources(&it.actor, query, it.paging())
}

/// A list by name. Each row has its `resource`, and what `more` adds as `it`.
fn list<T: serde::Serialize>(
    it: &Asked,
    template: &'static str,
    kinds: &[ResourceKind],
    more: impl Fn(&Resource) -> Result<T>,
) -> Result<Answer> {
    let Page { data, next_page_token } = search(it, kinds)?;
    let rows = data.iter().map(|resource| Ok(json!({ "resource": resource, "it": more(resource)? })));
    page(template, json!({ "list": Page { data: rows.collect::<Result<_>>()?, next_page_token } }))
}

/// The page of one resource, which is `it` there. `tab` gives the values of the tabs other than `access`.
fn tabs(
    it: &Asked,
    template: &'static str,
    subject: impl serde::Serialize,
    tab: impl FnOnce(&str) -> Result<Value>,
) -> Result<Answer> {
    let mut values = if it.tab == "access" { access::tab(it)? } else { tab(&it.tab)? };
    values["resource"] = json!(it.app.get_resource(&it.actor, it.rid())?);
    values["may"] = json!(it.app.permissions(&it.actor, it.rid())?);
    values["it"] = json!(subject);
    page(template, values)
}
