//! What left, what a change would cause, and requests for a way out.

use outgate_wire::deliveries::WhatIf;
use serde_json::json;

use super::access::OneLabel;
use crate::answer::{done, page, part};
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/deliveries", |app, me, it| {
            page(
                "audit/deliveries.html",
                json!({ "list": app.list_deliveries(me, it.body()?, it.paging())? }),
            )
        }),
        get("/deliveries/{id}", |app, me, it| {
            let (files, job) =
                (app.list_delivered_files(me, it.rid(), it.paging())?, app.get_job(me, it.rid())?);
            page("audit/delivered.html", json!({ "list": files, "job": job }))
        }),
        post("/resources/{id}/what-if", |app, me, it| {
            let OneLabel { label_id } = it.body()?;
            let question =
                WhatIf { label_id: Some(label_id), resource_rid: Some(it.rid()), connection_rid: None };
            part("audit/what_if.html", json!({ "it": app.what_if(me, question)? }))
        }),
        post("/connections/{id}/what-if", |app, me, it| {
            let label_id = it.field("labelId").map(Into::into);
            let question = WhatIf { label_id, resource_rid: None, connection_rid: Some(it.rid()) };
            part("audit/what_if.html", json!({ "it": app.what_if(me, question)? }))
        }),
        get("/requests", |app, me, it| {
            page("audit/requests.html", json!({ "list": app.list_requests(me, it.body()?, it.paging())? }))
        }),
        post("/requests", |app, me, it| {
            done(app.create_request(me, it.body()?), "Your request is waiting for an officer.")
        }),
        post("/requests/{id}/approve", |app, me, it| {
            done(app.approve_request(me, it.rid(), it.body()?), "Request approved.")
        }),
        post("/requests/{id}/reject", |app, me, it| {
            let reason = it.field("reason").unwrap_or_default().to_owned();
            done(
                app.reject_request(me, it.rid(), outgate_wire::requests::RejectRequest { reason }),
                "Request rejected.",
            )
        }),
        post("/requests/{id}/withdraw", |app, me, it| {
            done(app.withdraw_request(me, it.rid()), "Request withdrawn.")
        }),
    ]
}
