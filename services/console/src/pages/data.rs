//! Folders and datasets.

use outgate_app::{Actor, App, Result};
use outgate_model::resource::ResourceKind::{Dataset, Folder, Stream};
use outgate_wire::datasets::{FileRange, GetSchema};
use outgate_wire::queries::PreviewQuery;
use serde_json::{Value, json};

use super::{access, list, no_such_page, tabs};
use crate::answer::{Answer, done, go, page, part, with_warnings};
use crate::asked::{Asked, panel};
use crate::drawings::graph;
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/data", |app, me, it| {
            list(it, "data/list.html", &[Dataset, Stream, Folder], |found| {
                app.access_requirements(me, found.rid.clone())
            })
        }),
        get("/data/new", |_, _, _| page("data/new.html", json!({}))),
        post("/folders", |app, me, it| {
            go(format!("/folders/{}", app.create_folder(me, it.body()?)?.rid), "Folder created.")
        }),
        get("/folders/{id}", folder),
        get("/folders/{id}/{tab}", folder),
        post("/datasets", |app, me, it| {
            go(
                format!("/datasets/{}/files", app.create_dataset(me, it.body()?)?.rid),
                "Dataset created. Upload its files.",
            )
        }),
        get("/datasets/{id}", dataset),
        get("/datasets/{id}/{tab}", dataset),
        post("/datasets/{id}/preview", |app, me, it| {
            let inputs = [("data".to_owned(), it.rid())].into();
            let query = PreviewQuery { sql: "SELECT * FROM data".into(), inputs, row_limit: None };
            part("data/rows.html", json!({ "it": app.preview_query(me, query)? }))
        }),
        post("/datasets/{id}/download", |app, me, it| {
            let path = it.field("path").unwrap_or_default().to_owned();
            Ok(Answer::File(path.clone(), app.file_content(me, it.rid(), path, FileRange::default())?))
        }),
        post("/datasets/{id}/remove", |app, me, it| {
            let path = it.field("path").unwrap_or_default().to_owned();
            done(
                app.delete_file(me, it.rid(), path, Default::default()),
                "The file is out of the current view.",
            )
        }),
        post("/datasets/{id}/detect", |app, me, it| {
            let notes = app.detect_schema(me, it.rid(), it.body()?)?.notes;
            done(Ok(()), with_warnings("Columns detected.", &notes))
        }),
        post("/datasets/{id}/transactions/{tab}/abort", |app, me, it| {
            done(app.abort_transaction(me, it.rid(), it.tab.as_str().into()), "Transaction aborted.")
        }),
    ]
}

fn folder(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    tabs(it, "data/folder.html", app.get_folder(me, it.rid())?, |tab| match tab {
        "" => Ok(json!({ "list": app.list_children(me, it.rid(), it.paging())? })),
        _ => Err(no_such_page()),
    })
}

/// The first tab of a dataset, and of a stream.
pub(super) fn overview(it: &Asked) -> Result<Value> {
    let lineage = it.app.get_lineage(&it.actor, it.rid())?;
    let graph = graph::of(&lineage, |export| Ok(it.app.export_status(&it.actor, export.clone())?.denials))?;
    let own = lineage.datasets.first().map(|own| [&own.imports[..], &own.queries].concat());
    Ok(json!({ "graph": graph, "writers": own, "carried": access::labels(it)? }))
}

fn dataset(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    tabs(it, "data/dataset.html", app.get_dataset(me, it.rid())?, |tab| {
        Ok(match tab {
            "" => overview(it)?,
            "preview" => json!({}),
            "schema" => json!({ "found": panel(app.get_schema(me, it.rid(), GetSchema::default())) }),
            "files" => json!({ "list": panel(app.list_files(me, it.rid(), it.body()?, it.paging())) }),
            "transactions" => json!({ "list": panel(app.list_transactions(me, it.rid(), it.paging())) }),
            _ => return Err(no_such_page()),
        })
    })
}
