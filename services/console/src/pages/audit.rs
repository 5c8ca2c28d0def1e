//! The audit log.

use futures::StreamExt;
use outgate_app::{Actor, App, Download, Error, Result};
use outgate_model::audit::Category;
use outgate_wire::audit::AuditFilter;
use serde_json::json;
use strum::VariantArray;

use crate::answer::{Answer, done, page, part};
use crate::asked::{Asked, whole};
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/audit", |app, me, it| {
            let events = app.list_audit_events(
                me,
                AuditFilter { newest_first: Some(true), ..it.body()? },
                it.paging(),
            )?;
            page("audit/events.html", json!({ "list": events, "categories": Category::VARIANTS }))
        }),
        get("/audit/events/{id}", |app, me, it| {
            page("audit/event.html", json!({ "it": app.get_audit_event(me, it.id())? }))
        }),
        get("/audit/log.jsonl", |app, me, it| {
            Ok(Answer::File("audit.jsonl".into(), app.audit_log(me, it.body()?)?))
        }),
        get("/audit/log.csv", |app, me, it| {
            Ok(Answer::File("audit.csv".into(), app.audit_log_as_csv(me, it.body()?)?))
        }),
        get("/audit/checkpoint.json", checkpoint),
        get("/audit/chain", |app, me, _| {
            let (head, feeds) =
                (app.audit_checkpoint(me)?, whole(|paging| app.list_audit_feeds(me, paging))?);
            page("audit/chain.html", json!({ "it": head, "feeds": feeds }))
        }),
        post("/audit/chain", |app, me, it| {
            part("audit/verified.html", json!({ "it": app.verify_audit_log(me, it.body()?)? }))
        }),
        post("/audit/feeds", |app, me, it| {
            done(app.create_audit_feed(me, it.body()?), "Feed created. Now export it.")
        }),
        post("/audit/feeds/{id}/stop", |app, me, it| {
            done(app.delete_audit_feed(me, it.rid()), "Feed stopped.")
        }),
    ]
}

fn checkpoint(app: &App, me: &Actor, _: &Asked) -> Result<Answer> {
    let text = serde_json::to_vec_pretty(&app.audit_checkpoint(me)?).map_err(Error::internal)?;
    let body = futures::stream::iter([Ok(text.into())]).boxed();
    Ok(Answer::File(
        "checkpoint.json".into(),
        Download { content_type: "application/json", size: None, body },
    ))
}
