use outgate_app::App;
use outgate_wire::connections::{
    CreateConnection, Explore, ReplaceConnection, UpdateExportSettings, UpdateJobLimit, UpdateSecrets,
};
use outgate_wire::exports::{ListExports, Reason, ResetExport, SaveExport};

use crate::extract::{from_body, from_query};
use crate::route::{Route, delete, get, post, put};

from_query!(Explore, ListExports);
from_body!(
    CreateConnection,
    ReplaceConnection,
    UpdateSecrets,
    UpdateJobLimit,
    UpdateExportSettings,
    SaveExport,
    ResetExport,
    Reason
);

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("connectivity/connections", App::create_connection, "Create a connection"),
        get("connectivity/connections", App::list_connections, "List connections"),
        get("connectivity/connections/{rid}", App::get_connection, "Get a connection"),
        put("connectivity/connections/{rid}", App::replace_connection, "Change a connection"),
        post("connectivity/connections/{rid}/updateSecrets", App::update_secrets, "Replace secrets' values"),
        post(
            "connectivity/connections/{rid}/updateExportSettings",
            App::update_export_settings,
            "Set what it may receive",
        ),
        post(
            "connectivity/connections/{rid}/updateJobLimit",
            App::update_job_limit,
            "Limit its jobs at once",
        ),
        post("connectivity/connections/{rid}/test", App::test_connection, "Try to reach it and sign in"),
        get("connectivity/connections/{rid}/explore", App::explore_connection, "List its tables or columns"),
        post("exports", App::create_export, "Create an export"),
        get("exports", App::list_exports, "List exports"),
        post("exports/plan", App::plan_new_export, "Show what a new export would do, and save nothing"),
        get("exports/{rid}", App::get_export, "Get an export"),
        put("exports/{rid}", App::replace_export, "Change an export"),
        delete("exports/{rid}", App::delete_export, "Delete an export"),
        post("exports/{rid}/plan", App::plan_export, "Show what a run would do"),
        post("exports/{rid}/run", App::run_export, "Run the export of a dataset"),
        post("exports/{rid}/start", App::start_export, "Start the export of a stream"),
        post("exports/{rid}/stop", App::stop_export, "Stop an export's jobs"),
        post("exports/{rid}/reset", App::reset_export, "Send everything again, or skip what is pending"),
        post("exports/{rid}/verify", App::verify_export, "Compare its destination with what it delivered"),
        post("exports/{rid}/planRecall", App::plan_recall, "Show what a recall would remove"),
        post("exports/{rid}/recall", App::recall_export, "Stop it, and remove what it delivered"),
        post("exports/{rid}/release", App::release_export, "Let a recalled export run again"),
        get("exports/{rid}/builds", App::list_export_builds, "List its builds, newest first"),
        get("exports/{rid}/status", App::export_status, "Show how far it has come"),
    ]
}
