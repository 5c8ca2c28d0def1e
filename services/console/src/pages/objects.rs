//! A connection's objects, and changes to them.

use outgate_app::{Actor, App, Result};
use outgate_wire::Paging;
use outgate_wire::objects::{ReadObject, ResendObjects};
use serde_json::{Value, json};

use crate::answer::{Answer, done, go, page};
use crate::asked::{Asked, panel};
use crate::form::{typed, unusable};
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("/connections/{id}/download", |app, me, it| {
            let name = it.field("_download").unwrap_or_default().to_owned();
            Ok(Answer::File(name.clone(), app.object_content(me, it.rid(), name, ReadObject::default())?))
        }),
        post("/connections/{id}/changes", preview),
        get("/changes/{id}", |app, me, it| {
            page("connections/change.html", json!({ "it": app.get_object_change(me, it.rid())? }))
        }),
        post("/changes/{id}/apply", |app, me, it| {
            done(app.apply_object_change(me, it.rid()), "The change is being applied.")
        }),
        post("/changes/{id}/resend", |app, me, it| {
            done(
                app.resend_object_change(me, it.rid(), ResendObjects { names: vec![] }),
                "They are being sent again.",
            )
        }),
    ]
}

pub(super) fn tab(it: &Asked) -> Result<Value> {
    let (Asked { app, actor, .. }, latest) = (it, Paging { page_size: Some(10), page_token: None });
    let objects = panel(app.list_objects(actor, it.rid(), it.body()?, it.paging()));
    let changes = objects.get("data").map(|_| panel(app.list_object_changes(actor, it.rid(), latest)));
    Ok(json!({ "list": objects, "changes": changes }))
}

/// Each kind of change has its own name for the objects that were ticked.
fn preview(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let ticked: Vec<_> =
        it.fields.iter().filter(|(name, _)| name == "_object").map(|(_, object)| object).collect();
    let mut change = it.json()?;
    match it.field("type") {
        Some("upload") => {}
        _ if ticked.is_empty() => return Err(unusable("No object is ticked. Tick one or more in the list.")),
        Some("compose") => change["sources"] = json!(ticked),
        Some("copy") => {
            let prefix = it.field("_prefix").unwrap_or_default();
            let copy = |source| json!({ "source": source, "name": format!("{prefix}{source}") });
            (change["objects"], change["fromConnectionRid"]) =
                (ticked.into_iter().map(copy).collect(), json!(it.id));
        }
        _ => change["names"] = json!(ticked),
    }
    let to = it.field("_to").map_or_else(|| Ok(it.rid()), |other| it.resource(other))?;
    let previewed = app.preview_object_change(me, to, typed(change)?)?;
    go(format!("/changes/{}", previewed.summary.rid), "This is a preview. Nothing has changed yet.")
}
