//! Defining exports, running them, and taking back what they sent.

use outgate_app::{Actor, App, Result};
use outgate_model::connection::DestinationKind;
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind::Export;
use outgate_wire::Paging;
use outgate_wire::connections::Explore;
use outgate_wire::flows::SaveFlow;
use serde_json::{Value, json};

use super::{connections, list, no_such_page, schedules, tabs};
use crate::answer::{Answer, done, go, page, part, to_build, with_warnings};
use crate::asked::{Asked, panel};
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/exports", |app, me, it| {
            list(it, "exports/list.html", &[Export], |found| with_status(app, me, found.rid.clone()))
        }),
        get("/exports/new", new),
        post("/exports/columns", |app, me, it| {
            let [schema, table] =
                ["config.schema", "config.table"].map(|name| it.field(name).map(str::to_owned));
            let connection = it.field("connectionRid").unwrap_or_default().into();
            part(
                "exports/columns.html",
                json!({ "it": app.explore_connection(me, connection, Explore { schema, table })? }),
            )
        }),
        post("/exports/plan", |app, me, it| {
            let plan = app.plan_new_export(me, it.body()?)?;
            part("exports/plan.html", json!({ "it": plan, "connectionRid": it.field("connectionRid") }))
        }),
        post("/exports", create),
        get("/exports/{id}", show),
        get("/exports/{id}/{tab}", show),
        post("/exports/{id}", |app, me, it| {
            let saved = app.replace_export(me, it.rid(), it.body()?)?;
            go(format!("/exports/{}", saved.rid), with_warnings("Export saved.", &saved.warnings))
        }),
        post("/exports/{id}/plan", |app, me, it| {
            let (plan, export) = (app.plan_export(me, it.rid())?, app.get_export(me, it.rid())?);
            part("exports/plan.html", json!({ "it": plan, "connectionRid": export.connection_rid }))
        }),
        post("/exports/{id}/run", |app, me, it| to_build(app.run_export(me, it.rid()))),
        post("/exports/{id}/start", |app, me, it| done(app.start_export(me, it.rid()), "Export started.")),
        post("/exports/{id}/stop", |app, me, it| done(app.stop_export(me, it.rid()), "Export stopped.")),
        post("/exports/{id}/reset", |app, me, it| {
            done(
                Ok(()),
                with_warnings("Export reset.", &app.reset_export(me, it.rid(), it.body()?)?.warnings),
            )
        }),
        post("/exports/{id}/delete", |app, me, it| {
            app.delete_export(me, it.rid()).and(go("/exports", "Export deleted."))
        }),
        post("/exports/{id}/verify", |app, me, it| to_build(app.verify_export(me, it.rid()))),
        post("/exports/{id}/plan-recall", |app, me, it| {
            part("exports/recall.html", json!({ "it": app.plan_recall(me, it.rid())?, "rid": it.id }))
        }),
        post("/exports/{id}/recall", |app, me, it| to_build(app.recall_export(me, it.rid(), it.body()?))),
        post("/exports/{id}/release", |app, me, it| {
            done(app.release_export(me, it.rid(), it.body()?), "Export released.")
        }),
    ]
}

pub(super) fn with_status(app: &App, me: &Actor, rid: Rid) -> Result<Value> {
    let mut export = json!(app.get_export(me, rid.clone())?);
    export["status"] = json!(app.export_status(me, rid)?);
    Ok(export)
}

/// The form's second step: the data and the connection, and the tables there to choose from.
fn ends(app: &App, me: &Actor, data: Rid, connection: Rid) -> Result<Value> {
    let (to, may) = (app.get_connection(me, connection.clone())?, app.permissions(me, connection.clone())?);
    let can_explore = to.configuration.receives() == DestinationKind::Table && (may.edit || may.approve);
    let found = can_explore.then(|| panel(app.explore_connection(me, connection, Explore::default())));
    Ok(json!({ "data": app.get_resource(me, data)?, "to": connections::described(to), "found": found }))
}

fn new(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let values = it.field("data").zip(it.field("to")).map_or_else(
        || json!({}),
        |(data, to)| panel(it.resource(data).and_then(|data| ends(app, me, data, it.resource(to)?))),
    );
    page("exports/new.html", values)
}

/// With `_after`, a query, it also saves a flow that runs the query and then the export.
fn create(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let export = app.create_export(me, it.body()?)?;
    let Some(query) = it.field("_after") else {
        return go(format!("/exports/{}", export.rid), "Export saved.");
    };
    let flow = SaveFlow {
        display_name: format!("{}-flow", export.display_name),
        parent_folder_rid: None,
        step_rids: vec![query.into(), export.rid],
        archive_after_run: None,
    };
    go(
        format!("/flows/{}", app.create_flow(me, flow)?.rid),
        "Saved. This flow runs the query, and then the export.",
    )
}

fn show(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    tabs(it, "exports/show.html", with_status(app, me, it.rid())?, |tab| {
        Ok(match tab {
            "" => {
                let latest =
                    app.list_export_builds(me, it.rid(), Paging { page_size: Some(5), page_token: None })?;
                json!({ "list": latest, "schedules": schedules::starting(it)? })
            }
            "history" => json!({ "list": app.list_export_builds(me, it.rid(), it.paging())? }),
            "edit" => {
                let export = app.get_export(me, it.rid())?;
                panel(ends(app, me, export.dataset_rid, export.connection_rid))
            }
            "review" => json!({}),
            _ => return Err(no_such_page()),
        })
    })
}
