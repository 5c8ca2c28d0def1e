//! Connections, and what each may receive.

use outgate_app::{Actor, App, Change, Result};
use outgate_model::connection::ConnectionConfig;
use outgate_model::ids::LabelId;
use outgate_model::resource::ResourceKind::Connection;
use outgate_wire::Page;
use outgate_wire::connections::{ExportSettingsUpdate, UpdateExportSettings};
use outgate_wire::exports::ListExports;
use outgate_wire::requests::ListRequests;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::is_organization;
use super::{exports, list, no_such_page, objects, tabs};
use crate::answer::{Answer, done, go, page, part};
use crate::asked::{Asked, panel};
use crate::form::unusable;
use crate::route::{Route, get, post};

/// Without a label, it is about exports as a whole.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allowance {
    label_id: Option<LabelId>,
    /// The configuration that the officer was looking at.
    seen: Option<ConnectionConfig>,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/connections", |app, me, it| {
            list(it, "connections/list.html", &[Connection], |found| {
                Ok(described(app.get_connection(me, found.rid.clone())?))
            })
        }),
        get("/connections/new", |_, _, _| page("connections/new.html", json!({}))),
        post("/connections", |app, me, it| {
            let made = app.create_connection(me, it.body()?)?;
            go(
                format!("/connections/{}", made.rid),
                "Connection created. Exports are off until an officer enables them.",
            )
        }),
        get("/connections/{id}", show),
        get("/connections/{id}/{tab}", show),
        post("/connections/{id}", |app, me, it| {
            done(app.replace_connection(me, it.rid(), it.body()?), "Connection saved.")
        }),
        post("/connections/{id}/test", |app, me, it| {
            part("connections/tested.html", json!({ "it": app.test_connection(me, it.rid())? }))
        }),
        post("/connections/{id}/limit", |app, me, it| {
            done(app.update_job_limit(me, it.rid(), it.body()?), "Limit saved.")
        }),
        post("/connections/{id}/allow/{tab}", allow),
    ]
}

/// With its `address`, and the kind of export that it `receives`.
pub(super) fn described(connection: outgate_wire::connections::Connection) -> Value {
    let mut values = json!(connection);
    values["address"] = connection.configuration.address().into();
    values["receives"] = json!(connection.configuration.receives());
    values
}

fn show(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let connection_rid = Some(it.rid());
    tabs(it, "connections/show.html", described(app.get_connection(me, it.rid())?), |tab| {
        Ok(match tab {
            "" => {
                let to_here = ListExports { connection_rid, dataset_rid: None };
                let Page { data, next_page_token } = app.list_exports(me, to_here, it.paging())?;
                let row =
                    |rid: outgate_model::ids::Rid| Ok(json!({ "it": exports::with_status(app, me, rid)? }));
                let data = data.into_iter().map(|export| row(export.rid)).collect::<Result<_>>()?;
                json!({ "list": Page { data, next_page_token } })
            }
            "settings" => {
                json!({ "list": app.list_requests(me, ListRequests { connection_rid, status: None }, it.paging())? })
            }
            "explore" => json!({ "found": panel(app.explore_connection(me, it.rid(), it.body()?)) }),
            "objects" => objects::tab(it)?,
            "edit" => json!({}),
            _ => return Err(no_such_page()),
        })
    })
}

/// It changes one thing and leaves the rest as it is now, so that a stale page brings no approval back.
fn allow(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let (Allowance { label_id, seen }, is_added) = (it.body()?, it.change()? == Change::Add);
    let now = app.get_connection(me, it.rid())?;
    if is_added && seen != Some(now.configuration) {
        return Err(unusable(
            "The connection has changed since this page was loaded. Look at it again first.",
        ));
    }
    let changed = |mut listed: Vec<LabelId>, label: LabelId| {
        listed.retain(|other| *other != label);
        listed.extend(is_added.then_some(label));
        Some(listed)
    };
    let (mut update, settings) = (ExportSettingsUpdate::default(), now.export_settings);
    match label_id {
        None => update.exports_enabled = Some(is_added),
        Some(label) if is_organization(&label) => {
            update.exportable_organizations = changed(settings.exportable_organizations, label);
        }
        Some(label) => update.exportable_markings = changed(settings.exportable_markings, label),
    }
    done(
        app.update_export_settings(me, it.rid(), UpdateExportSettings { export_settings: update }),
        "Export settings saved.",
    )
}
