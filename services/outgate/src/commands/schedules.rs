//! Schedules.

use anyhow::{Result, bail};
use chrono_tz::Tz;
use clap::{Args, Subcommand};
use outgate_model::DateTime;
use outgate_model::build::Task;
use outgate_model::resource::ResourceKind::{self, Export, Flow, Import, Query, Schedule as KIND};
use outgate_model::schedule::Trigger;
use outgate_wire::builds::{BuildTarget, CreateBuild};
use outgate_wire::schedules::{RunErrorName, RunResult, SaveSchedule, Schedule, ScheduleRun};
use serde_json::{Value, json};

use super::builds::{Wait, build_of};
use super::resources::{self, Sharing};
use crate::client::{Client, collection, route};
use crate::failure::{Failure, usage};
use crate::options::time;
use crate::output::Printer;
use crate::resave;
use crate::when::{When, describe};

#[derive(Subcommand)]
pub enum Command {
    /// Creates a schedule, which runs as you
    Create(Box<Save>),
    /// Changes what is given; from then on it runs as you. Any trigger option replaces the whole trigger
    Update(Box<Save>),
    /// Lists schedules
    List,
    /// Shows a schedule, with its next five times
    Get { name: String },
    /// Fires it now
    Run {
        name: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// Skips its firings until it is unpaused
    Pause { name: String },
    /// Lets it fire again
    Unpause { name: String },
    /// Lists its firings, skipped ones included, newest first
    #[command(visible_alias = "runs")]
    History {
        name: String,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Deletes a schedule
    Delete { name: String },
    #[command(flatten)]
    Sharing(Sharing),
}

const TRIGGERS: &str = "Triggers (any one fires it; with none, it runs by hand)";

#[derive(Args)]
pub struct Save {
    name: String,
    /// An export, import, query or flow that it starts; repeatable
    #[arg(long, value_name = "NAME")]
    run: Vec<String>,
    /// An export that it verifies; repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "run")]
    verify: Vec<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// How often a job is tried again after a passing fault; 3 by default
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Cancels the other jobs when one fails
    #[arg(long)]
    abort_on_failure: Option<bool>,

    /// Five fields (minute, hour, day, month, weekday), or @hourly, @daily, @weekly, @monthly or @yearly
    #[arg(long, value_name = "EXPRESSION", help_heading = TRIGGERS)]
    cron: Option<String>,
    /// The zone of --cron, such as Asia/Tokyo; UTC by default
    #[arg(long, value_name = "ZONE", help_heading = TRIGGERS)]
    timezone: Option<String>,
    /// Fires this long after each time of --cron
    #[arg(long, value_name = "N", help_heading = TRIGGERS)]
    delay_seconds: Option<u32>,
    /// Fires once, at this time
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = TRIGGERS)]
    at: Option<DateTime>,
    /// Fires when a transaction commits on this dataset, or on any in this folder; repeatable
    #[arg(long, value_name = "NAME", help_heading = TRIGGERS)]
    on_update: Vec<String>,
    /// Fires when this export, import, query, flow or schedule succeeds; repeatable
    #[arg(long, value_name = "NAME", help_heading = TRIGGERS)]
    on_success: Vec<String>,
    /// Fires only when all of the triggers hold
    #[arg(long, help_heading = TRIGGERS)]
    all: bool,
}

fn fetch(api: &Client, name: &str) -> Result<Schedule> {
    api.get(&route(KIND, &api.rid(KIND, name)?))
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let at =
            |name: &str, rest: &str| api.rid(KIND, name).map(|rid| format!("{}/{rest}", route(KIND, &rid)));
        match self {
            Self::Create(save) => announce(api, out, "Created", &save.save(api, None)?),
            Self::Update(save) => {
                announce(api, out, "Saved", &save.save(api, Some(fetch(api, &save.name)?))?)
            }
            Self::List => {
                api.resources(KIND)?;
                let schedules: Vec<Schedule> = api.list(collection(KIND))?;
                out.json(&schedules)?;
                let rows: Vec<_> = schedules.iter().map(|schedule| summary(api, schedule)).collect();
                let columns = [
                    ("PATH", "@/rid"),
                    ("TASK", "/task"),
                    ("RUNS", "@/runs"),
                    ("WHEN", "/when"),
                    ("PAUSED", "/paused"),
                    ("NEXT", "/next/0"),
                ];
                out.for_people().table(api, &rows, &columns)
            }
            Self::Get { name } => {
                let schedule = fetch(api, &name)?;
                out.json(&schedule)?;
                out.for_people().fields(api, &summary(api, &schedule))
            }
            Self::Run { name, wait } => {
                let run: ScheduleRun = api.act(&at(&name, "run")?)?;
                match &run.result {
                    RunResult::Submitted { build_rid } => {
                        wait.follow(api, out, &api.get(&format!("orchestration/builds/{build_rid}"))?)
                    }
                    RunResult::Error { error_name: RunErrorName::PermissionDenied, description } => {
                        out.json(&run).and(Err(Failure::Denied(description.clone()).into()))
                    }
                    result => {
                        out.json(&run)?;
                        bail!("It did not run. {result}")
                    }
                }
            }
            Self::Pause { name } => {
                api.act::<Value>(&at(&name, "pause")?)?;
                announce(api, out, "Paused", &fetch(api, &name)?)
            }
            Self::Unpause { name } => {
                api.act::<Value>(&at(&name, "unpause")?)?;
                announce(api, out, "Unpaused", &fetch(api, &name)?)
            }
            Self::History { name, limit } => {
                let runs: Vec<ScheduleRun> =
                    serde_json::from_value(api.list_latest(&at(&name, "runs")?, limit)?.into())?;
                out.json(&runs)?;
                let row = |run: &ScheduleRun| {
                    json!([
                        run.created_time,
                        run.created_by.as_ref().map_or("(trigger)", |user| user.as_str()),
                        run.result
                    ])
                };
                let rows: Vec<_> = runs.iter().map(row).collect();
                out.for_people().table(api, &rows, &[("FIRED", "/0"), ("BY", "@/1"), ("RESULT", "/2")])
            }
            Self::Delete { name } => resources::delete(api, out, KIND, &name),
            Self::Sharing(command) => command.run(api, out, KIND),
        }
    }
}

fn zone(trigger: &Trigger) -> Option<Tz> {
    match trigger {
        Trigger::Time { time_zone, .. } => time_zone.parse().ok(),
        Trigger::And { triggers } | Trigger::Or { triggers } => triggers.iter().find_map(zone),
        _ => None,
    }
}

/// In the zone that the schedule was written in.
fn next_times(schedule: &Schedule) -> Vec<String> {
    let zone = schedule.trigger.as_ref().and_then(zone).unwrap_or(Tz::UTC);
    schedule
        .next_times
        .iter()
        .map(|time| time.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S %Z").to_string())
        .collect()
}

fn summary(api: &Client, schedule: &Schedule) -> Value {
    let BuildTarget::Manual { target_rids } = &schedule.action.target;
    json!({
        "rid": schedule.rid,
        "description": schedule.description,
        "task": schedule.task,
        "runs": target_rids,
        "as": schedule.updated_by,
        "when": describe(schedule.trigger.as_ref(), &|id| api.name_of(id)),
        "paused": schedule.paused,
        "next": next_times(schedule),
    })
}

fn announce(api: &Client, out: Printer, verb: &str, schedule: &Schedule) -> Result<()> {
    let next = match next_times(schedule).first() {
        _ if schedule.paused => String::new(),
        Some(time) => format!(" Its next time is {time}."),
        None => format!(" Its trigger: {}.", describe(schedule.trigger.as_ref(), &|id| api.name_of(id))),
    };
    out.done(schedule, format_args!("{verb} the schedule {}.{next}", api.name_of(schedule.rid.as_str())))
}

impl Save {
    fn trigger(&self, api: &Client) -> Result<Option<Trigger>> {
        if self.cron.is_none() && (self.timezone.is_some() || self.delay_seconds.is_some()) {
            return Err(usage("--timezone and --delay-seconds need --cron."));
        }
        let none = When::default;
        let (time_zone, delay_seconds) = (self.timezone.clone(), self.delay_seconds);
        let mut parts = Vec::from_iter(self.cron.clone().map(|cron| When {
            cron: Some(cron),
            time_zone,
            delay_seconds,
            ..none()
        }));
        parts.extend(self.at.map(|time| When { at: Some(time), ..none() }));
        parts.extend(self.on_update.iter().map(|name| When { updated: Some(name.clone()), ..none() }));
        parts.extend(self.on_success.iter().map(|name| When { succeeded: Some(name.clone()), ..none() }));
        let when = match parts.len() {
            0 | 1 => parts.pop(),
            _ if self.all => Some(When { and: Some(parts), ..none() }),
            _ => Some(When { or: Some(parts), ..none() }),
        };
        let find = |kinds: &[ResourceKind], name: &str| {
            api.resource(kinds, name).map(|found| (found.kind, found.rid))
        };
        when.map(|when| when.to_trigger(&find)).transpose()
    }

    fn save(&self, api: &Client, old: Option<Schedule>) -> Result<Schedule> {
        let (task, target_rids) = match self.verify.is_empty() {
            true => (Task::Run, api.rids(&[Export, Import, Query, Flow], &self.run)?),
            false => (Task::Verify, api.rids(&[Export], &self.verify)?),
        };
        let (trigger, task) = (self.trigger(api)?, (!target_rids.is_empty()).then_some(task));
        let old_rid = old.as_ref().map(|old| old.rid.clone());
        let base = match (old, target_rids.first()) {
            (Some(old), _) => resave::schedule(old),
            (None, None) => {
                return Err(usage("Name the export, import, query or flow that it starts with --run."));
            }
            (None, Some(first)) => {
                let (folder, name) = api.place(&self.name)?;
                let folder = folder
                    .map_or_else(|| api.resource(&[], first.as_str()).map(|it| it.parent_folder_rid), Ok)?;
                // The API would take a second schedule of this name, which could then not be found by it.
                if let Some(taken) = api.find_resource(&[], &api.path_in(&folder, &name)?)? {
                    bail!("The {} {} has that name. Choose another, or update it.", taken.kind, taken.path);
                }
                SaveSchedule {
                    display_name: Some(name),
                    description: None,
                    parent_folder_rid: Some(folder),
                    action: build_of(vec![]),
                    trigger: None,
                    scope_mode: None,
                    task: None,
                }
            }
        };
        let action = CreateBuild {
            target: if target_rids.is_empty() {
                base.action.target
            } else {
                BuildTarget::Manual { target_rids }
            },
            retry_count: self.retries.or(base.action.retry_count),
            abort_on_failure: self.abort_on_failure.or(base.action.abort_on_failure),
            ..base.action
        };
        let (description, trigger) =
            (self.description.clone().or(base.description), trigger.or(base.trigger));
        api.save(
            KIND,
            old_rid.as_ref(),
            &SaveSchedule { action, description, trigger, task: task.or(base.task), ..base },
        )
    }
}
