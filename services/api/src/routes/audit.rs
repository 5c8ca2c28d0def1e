use outgate_app::App;
use outgate_wire::audit::{AuditFilter, CreateAuditFeed, VerifyLog};
use outgate_wire::deliveries::{DeliveryFilter, WhatIf};
use outgate_wire::requests::{ApproveRequest, CreateRequest, ListRequests, RejectRequest};

use crate::extract::{from_body, from_query};
use crate::route::{Route, delete, get, post};

from_query!(AuditFilter, DeliveryFilter, ListRequests);
from_body!(CreateAuditFeed, VerifyLog, WhatIf, CreateRequest, ApproveRequest, RejectRequest);

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("audit/events", App::list_audit_events, "List audit events"),
        get("audit/events/{sequence}", App::get_audit_event, "Get an audit event"),
        post("audit/verify", App::verify_audit_log, "Have the server check its own log"),
        get("audit/log", App::audit_log, "Download the audit log, as JSON Lines"),
        get("audit/log.csv", App::audit_log_as_csv, "Download the audit log, for a spreadsheet"),
        get("audit/checkpoint", App::audit_checkpoint, "Get a signed checkpoint of the log"),
        post("audit/feeds", App::create_audit_feed, "Copy the log into a dataset or stream, from now on"),
        get("audit/feeds", App::list_audit_feeds, "List the feeds of the log"),
        delete("audit/feeds/{rid}", App::delete_audit_feed, "Stop a feed"),
        get("deliveries", App::list_deliveries, "List what has left"),
        get("deliveries/{jobRid}/files", App::list_delivered_files, "List the files of a delivery"),
        get("overview", App::overview, "Show what needs attention, and how much has left"),
        post("whatIf", App::what_if, "Show what applying or withdrawing a label would stop"),
        post("requests", App::create_request, "Ask for a label to be exportable on a connection"),
        get("requests", App::list_requests, "List requests, newest first"),
        get("requests/{rid}", App::get_request, "Get a request"),
        post("requests/{rid}/approve", App::approve_request, "Approve someone else's request"),
        post("requests/{rid}/reject", App::reject_request, "Reject someone else's request"),
        post("requests/{rid}/withdraw", App::withdraw_request, "Withdraw your request"),
    ]
}
