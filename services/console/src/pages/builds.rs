//! Builds, and their reports.

use outgate_wire::builds::Wait;
use serde_json::json;

use crate::answer::{done, page, to_build};
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/builds", |app, me, it| {
            page("builds/list.html", json!({ "list": app.list_builds(me, it.paging())? }))
        }),
        get("/builds/{id}", |app, me, it| {
            page("builds/report.html", json!({ "it": app.build_report(me, it.rid(), Wait::default())? }))
        }),
        post("/builds", |app, me, it| to_build(app.create_build(me, it.body()?))),
        post("/builds/{id}/cancel", |app, me, it| {
            done(app.cancel_build(me, it.rid()), "The build is being canceled.")
        }),
        post("/builds/{id}/rerun", |app, me, it| to_build(app.rerun_build(me, it.rid()))),
    ]
}
