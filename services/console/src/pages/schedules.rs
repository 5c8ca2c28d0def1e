//! Schedules.

use outgate_app::{Actor, App, Result};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::resource::ResourceKind;
use outgate_model::schedule::Trigger;
use outgate_wire::schedules::{ListSchedules, RunResult, Schedule};
use serde_json::json;

use super::{list, no_such_page, tabs};
use crate::answer::{Answer, done, go, page, part};
use crate::asked::{Asked, whole};
use crate::form::{typed, unusable};
use crate::route::{Route, get, post};

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/schedules", |app, me, it| {
            list(it, "work/schedules.html", &[ResourceKind::Schedule], |found| {
                app.get_schedule(me, found.rid.clone())
            })
        }),
        get("/schedules/new", |_, _, _| page("work/new.html", json!({ "kind": "schedule" }))),
        post("/schedules", |app, me, it| saved(app.create_schedule(me, it.body()?)?)),
        post("/schedules/times", next_times),
        get("/schedules/{id}", show),
        get("/schedules/{id}/{tab}", show),
        post("/schedules/{id}", |app, me, it| saved(app.replace_schedule(me, it.rid(), it.body()?)?)),
        post("/schedules/{id}/run", |app, me, it| match app.run_schedule(me, it.rid())?.result {
            RunResult::Submitted { build_rid } => {
                go(format!("/builds/{build_rid}"), "The schedule has fired.")
            }
            other => Err(ErrorBody::new(ErrorCode::Conflict, "ScheduleNotRun", other.to_string()).into()),
        }),
        post("/schedules/{id}/pause", |app, me, it| {
            done(app.pause_schedule(me, it.rid()), "Schedule paused.")
        }),
        post("/schedules/{id}/unpause", |app, me, it| {
            done(app.unpause_schedule(me, it.rid()), "Schedule resumed.")
        }),
        post("/schedules/{id}/delete", |app, me, it| {
            app.delete_schedule(me, it.rid()).and(go("/schedules", "Schedule deleted."))
        }),
    ]
}

/// The schedules that start the page's resource.
pub(super) fn starting(it: &Asked) -> Result<Vec<Schedule>> {
    whole(|paging| it.app.list_schedules(&it.actor, ListSchedules { target_rid: Some(it.rid()) }, paging))
}

fn saved(schedule: Schedule) -> Result<Answer> {
    go(format!("/schedules/{}", schedule.rid), "Schedule saved. It runs as you.")
}

fn next_times(_: &App, _: &Actor, it: &Asked) -> Result<Answer> {
    let trigger = typed::<Option<Trigger>>(it.json()?["trigger"].take())?.unwrap_or(Trigger::Manual {});
    let now = chrono::Utc::now();
    trigger.check(now).map_err(|cause| unusable(format!("The trigger cannot be used. {cause}")))?;
    part("work/times.html", json!({ "times": trigger.next_times(now, 5) }))
}

fn show(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    tabs(it, "work/schedule.html", app.get_schedule(me, it.rid())?, |tab| match tab {
        "" => Ok(json!({ "list": app.list_schedule_runs(me, it.rid(), it.paging())? })),
        "edit" => Ok(json!({})),
        _ => Err(no_such_page()),
    })
}
