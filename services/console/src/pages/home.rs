//! What needs the user, and finding things.

use outgate_app::{Actor, App, Result};
use outgate_model::resource::ResourceKind::{self, Connection, Dataset, Export, Stream};
use outgate_wire::Paging;
use outgate_wire::filesystem::SearchResources;
use serde_json::json;

use super::list;
use crate::answer::{Answer, page, part};
use crate::asked::Asked;
use crate::drawings::chart;
use crate::route::{Route, get};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/", home),
        get("/search", |_, _, it| list(it, "search.html", &[], |_| Ok(()))),
        get("/suggestions", |app, me, it| {
            part("suggestions.html", json!({ "list": app.search_resources(me, it.body()?, it.paging())? }))
        }),
    ]
}

fn home(app: &App, me: &Actor, _: &Asked) -> Result<Answer> {
    let few = || Paging { page_size: Some(8), page_token: None };
    let first = |kinds: &[ResourceKind]| {
        let query = SearchResources { kind: kinds.to_vec(), ..SearchResources::default() };
        app.search_resources(me, query, few()).map(|page| page.data.into_iter().next())
    };
    let mut start = None;
    if first(&[Export])?.is_none() {
        let connections = app.list_connections(me, few())?.data;
        let is_open = connections.iter().any(|connection| connection.export_settings.exports_enabled);
        start = Some(
            json!({ "data": first(&[Dataset, Stream])?, "connection": first(&[Connection])?, "isOpen": is_open }),
        );
    }
    let overview = app.overview(me)?;
    page("home.html", json!({ "chart": chart::of(&overview), "it": overview, "start": start }))
}
