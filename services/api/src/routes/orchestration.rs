use outgate_app::App;
use outgate_wire::builds::{CreateBuild, Wait};
use outgate_wire::flows::SaveFlow;
use outgate_wire::schedules::{ListSchedules, SaveSchedule};

use crate::extract::{from_body, from_query};
use crate::route::{Route, delete, get, post, put};

from_query!(Wait, ListSchedules);
from_body!(CreateBuild, SaveSchedule, SaveFlow);

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("orchestration/builds/create", App::create_build, "Run exports, imports, queries and flows"),
        get("orchestration/builds", App::list_builds, "List builds, newest first"),
        get("orchestration/builds/{rid}", App::get_build, "Get a build"),
        get("orchestration/builds/{rid}/jobs", App::list_build_jobs, "List its jobs"),
        get("orchestration/builds/{rid}/report", App::build_report, "Get its report"),
        post("orchestration/builds/{rid}/cancel", App::cancel_build, "Cancel it"),
        post("orchestration/builds/{rid}/rerun", App::rerun_build, "Run again what did not succeed"),
        get("orchestration/jobs/{rid}", App::get_job, "Get a job"),
        post("orchestration/schedules", App::create_schedule, "Create a schedule"),
        get("orchestration/schedules", App::list_schedules, "List schedules"),
        get("orchestration/schedules/{rid}", App::get_schedule, "Get a schedule"),
        put("orchestration/schedules/{rid}", App::replace_schedule, "Change a schedule"),
        delete("orchestration/schedules/{rid}", App::delete_schedule, "Delete a schedule"),
        post("orchestration/schedules/{rid}/run", App::run_schedule, "Run it now"),
        post("orchestration/schedules/{rid}/pause", App::pause_schedule, "Pause it"),
        post("orchestration/schedules/{rid}/unpause", App::unpause_schedule, "Let it fire again"),
        get("orchestration/schedules/{rid}/runs", App::list_schedule_runs, "List its firings, newest first"),
        post("flows", App::create_flow, "Create a flow"),
        get("flows", App::list_flows, "List flows"),
        get("flows/{rid}", App::get_flow, "Get a flow"),
        put("flows/{rid}", App::replace_flow, "Change a flow"),
        delete("flows/{rid}", App::delete_flow, "Delete a flow"),
        post("flows/{rid}/run", App::run_flow, "Run it"),
        post("flows/{rid}/archive", App::archive_flow, "Keep it from running"),
        post("flows/{rid}/unarchive", App::unarchive_flow, "Let it run again"),
        get("flows/{rid}/builds", App::list_flow_builds, "List its builds, newest first"),
    ]
}
