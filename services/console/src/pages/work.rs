//! Imports, queries and flows.

use outgate_app::{Actor, App, Result};
use outgate_model::resource::ResourceKind::{Flow, Import, Query};
use outgate_wire::builds::BuildReport;
use outgate_wire::datasets::CreateDataset;
use outgate_wire::filesystem::ByPath;
use outgate_wire::imports::PreviewNextRun;
use outgate_wire::{Page, Paging};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{list, no_such_page, schedules, tabs};
use crate::answer::{Answer, done, go, page, part, to_build, with_warnings};
use crate::asked::Asked;
use crate::form::{typed, unusable};
use crate::route::{Handler, Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    let import: Handler = |app, me, it| {
        show(it, "work/import.html", app.get_import(me, it.rid())?, |paging| {
            app.list_import_builds(me, it.rid(), paging)
        })
    };
    let query: Handler = |app, me, it| {
        show(it, "work/query.html", app.get_query(me, it.rid())?, |paging| {
            app.list_query_builds(me, it.rid(), paging)
        })
    };
    let flow: Handler = |app, me, it| {
        show(it, "work/flow.html", app.get_flow(me, it.rid())?, |paging| {
            app.list_flow_builds(me, it.rid(), paging)
        })
    };
    vec![
        get("/imports", |app, me, it| {
            list(it, "work/imports.html", &[Import], |found| app.get_import(me, found.rid.clone()))
        }),
        get("/imports/new", |_, _, _| page("work/new.html", json!({ "kind": "import" }))),
        post("/imports", |app, me, it| {
            saved("imports", &app.create_import(me, with_output(it, "datasetRid")?)?.rid)
        }),
        post("/imports/preview", |app, me, it| {
            part(
                "data/rows.html",
                json!({ "it": app.preview_import(me, only(it, ["connectionRid", "config"])?)? }),
            )
        }),
        get("/imports/{id}", import),
        get("/imports/{id}/{tab}", import),
        post("/imports/{id}", |app, me, it| {
            saved("imports", &app.replace_import(me, it.rid(), with_output(it, "datasetRid")?)?.rid)
        }),
        post("/imports/{id}/preview", |app, me, it| {
            let next = app.preview_next_import(me, it.rid(), PreviewNextRun { row_limit: None })?;
            part("data/rows.html", json!({ "it": next }))
        }),
        post("/imports/{id}/run", |app, me, it| to_build(app.run_import(me, it.rid()))),
        post("/imports/{id}/reset", |app, me, it| {
            done(Ok(()), with_warnings("Import reset.", &app.reset_import(me, it.rid())?.warnings))
        }),
        post("/imports/{id}/delete", |app, me, it| {
            app.delete_import(me, it.rid()).and(go("/imports", "Import deleted."))
        }),
        get("/queries", |app, me, it| {
            list(it, "work/queries.html", &[Query], |found| app.get_query(me, found.rid.clone()))
        }),
        get("/queries/new", |_, _, _| page("work/new.html", json!({ "kind": "query" }))),
        post("/queries", create_query),
        post("/queries/preview", |app, me, it| {
            part("data/rows.html", json!({ "it": app.preview_query(me, only(it, ["sql", "inputs"])?)? }))
        }),
        get("/queries/{id}", query),
        get("/queries/{id}/{tab}", query),
        post("/queries/{id}", |app, me, it| {
            saved("queries", &app.replace_query(me, it.rid(), with_output(it, "outputDatasetRid")?)?.rid)
        }),
        post("/queries/{id}/run", |app, me, it| to_build(app.run_query(me, it.rid()))),
        post("/queries/{id}/delete", |app, me, it| {
            app.delete_query(me, it.rid()).and(go("/queries", "Query deleted."))
        }),
        get("/flows", |app, me, it| {
            list(it, "work/flows.html", &[Flow], |found| app.get_flow(me, found.rid.clone()))
        }),
        get("/flows/new", |_, _, _| page("work/new.html", json!({ "kind": "flow" }))),
        post("/flows", |app, me, it| saved("flows", &app.create_flow(me, it.body()?)?.rid)),
        get("/flows/{id}", flow),
        get("/flows/{id}/{tab}", flow),
        post("/flows/{id}", |app, me, it| saved("flows", &app.replace_flow(me, it.rid(), it.body()?)?.rid)),
        post("/flows/{id}/run", |app, me, it| to_build(app.run_flow(me, it.rid()))),
        post("/flows/{id}/archive", |app, me, it| done(app.archive_flow(me, it.rid()), "Flow archived.")),
        post("/flows/{id}/unarchive", |app, me, it| {
            done(app.unarchive_flow(me, it.rid()), "The flow can run again.")
        }),
        post("/flows/{id}/delete", |app, me, it| {
            app.delete_flow(me, it.rid()).and(go("/flows", "Flow deleted."))
        }),
    ]
}

fn saved(area: &str, rid: &impl std::fmt::Display) -> Result<Answer> {
    go(format!("/{area}/{rid}"), "Saved.")
}

fn show(
    it: &Asked,
    template: &'static str,
    subject: impl serde::Serialize,
    builds: impl Fn(Paging) -> Result<Page<BuildReport>>,
) -> Result<Answer> {
    tabs(it, template, subject, |tab| match tab {
        "" => Ok(json!({ "list": builds(it.paging())?, "schedules": schedules::starting(it)? })),
        "edit" => Ok(json!({})),
        _ => Err(no_such_page()),
    })
}

/// A preview takes a part of the form that saves.
fn only<T: DeserializeOwned>(it: &Asked, names: [&str; 2]) -> Result<T> {
    let all = it.json()?;
    typed(names.into_iter().filter_map(|name| Some((name, all.get(name)?.clone()))).collect())
}

/// The form, with the dataset that `_output` names in `field`. One that does not exist is made, once the rest of
/// the form has been read.
fn with_output<T: DeserializeOwned>(it: &Asked, field: &str) -> Result<T> {
    let output = it.field("_output").ok_or_else(|| unusable("Name the dataset that it writes."))?;
    let mut form = it.json()?;
    form[field] = output.into();
    typed::<T>(form.clone())?;
    form[field] = match it.find(output)? {
        Some(rid) => json!(rid),
        None => {
            let (folder, name) = output.rsplit_once('/').unwrap_or(("", output));
            let parent_folder_rid = it.app.get_by_path(&it.actor, ByPath { path: format!("{folder}/") })?.rid;
            json!(
                it.app
                    .create_dataset(&it.actor, CreateDataset { parent_folder_rid, name: name.to_owned() })?
                    .rid
            )
        }
    };
    typed(form)
}

/// With `_to`, it goes on to the export of its result.
fn create_query(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let to = it.field("_to").map(|text| it.resource(text)).transpose()?;
    let query = app.create_query(me, with_output(it, "outputDatasetRid")?)?;
    let Some(to) = to else { return saved("queries", &query.rid) };
    let next = format!("/exports/new?data={}&to={to}&after={}", query.output_dataset_rid, query.rid);
    go(next, "Query saved. Now say where its result goes.")
}
