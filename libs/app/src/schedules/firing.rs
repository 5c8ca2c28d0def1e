//! The scheduler. A firing, its record and its build commit together, so it happens once among many servers.

use std::collections::HashMap;

use outgate_engine::{Pinned, deny_build, export_facts};
use outgate_gate::Action;
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::build::{Step, Task};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::schedule::{Firing, RunOutcome, Schedule, ScheduleRun, SkipReason};
use outgate_store::Db;
use outgate_wire::schedules::{self as wire, RunErrorName, RunResult};
use outgate_wire::{Page, Paging};

use super::SCHEDULE;
use crate::error::conflict;
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

fn shown(run: ScheduleRun) -> wire::ScheduleRun {
    let error = |error_name, description| RunResult::Error { error_name, description };
    wire::ScheduleRun {
        rid: run.rid,
        schedule_rid: run.schedule_rid,
        schedule_version_rid: run.version_rid,
        created_time: run.created_time,
        created_by: run.created_by,
        result: match run.outcome {
            RunOutcome::Submitted(build_rid) => RunResult::Submitted { build_rid },
            RunOutcome::Skipped(reason) => RunResult::Ignored { reason },
            RunOutcome::Denied(cause) => error(RunErrorName::PermissionDenied, cause),
            RunOutcome::Invalid(cause) => error(RunErrorName::TargetResolutionFailure, cause),
        },
    }
}

fn is_running(db: &mut Db<'_>, schedule: &Schedule) -> Result<bool> {
    let Some(build) = &schedule.last_build_rid else { return Ok(false) };
    Ok(db.jobs_of_build(build)?.iter().any(|job| !job.status.is_finished()))
}

fn has_archived_flow(db: &mut Db<'_>, schedule: &Schedule) -> Result<bool> {
    let flows = schedule.target_rids.iter().map(|target| db.flow(target)).collect::<Result<Vec<_>, _>>()?;
    Ok(flows.into_iter().flatten().any(|flow| flow.archived))
}

/// Moves the schedule's watch on to now. Stores nothing.
fn advance(db: &mut Db<'_>, schedule: &mut Schedule) -> Result<Firing> {
    let Some(trigger) = &schedule.trigger else { return Ok(Firing::Wait) };
    let mut last = HashMap::new();
    for occurrence in trigger.occurrences() {
        last.insert(occurrence.clone(), db.last_occurrence(&occurrence)?);
    }
    let held_back = if schedule.paused {
        Some(SkipReason::Paused)
    } else if has_archived_flow(db, schedule)? {
        Some(SkipReason::FlowArchived)
    } else {
        is_running(db, schedule)?.then_some(SkipReason::PreviousBuildRunning)
    };
    Ok(schedule.watch.advance(
        trigger,
        db.now()?,
        &|occurrence| last.get(occurrence).copied().unwrap_or(0),
        held_back,
    ))
}

fn record(
    db: &mut Db<'_>,
    schedule: &mut Schedule,
    outcome: RunOutcome,
    created_by: Option<PrincipalId>,
) -> Result<ScheduleRun> {
    if let RunOutcome::Submitted(build) = &outcome {
        schedule.last_build_rid = Some(build.clone());
    }
    let (schedule_rid, version_rid) = (schedule.rid.clone(), schedule.version_rid.clone());
    let run = ScheduleRun {
        rid: Rid::generate("schedule-run"),
        schedule_rid,
        version_rid,
        created_time: db.now()?,
        created_by,
        outcome,
    };
    db.add_schedule_run(&run)?;
    db.save_schedule(schedule)?;
    Ok(run)
}

impl Session<'_, '_> {
    /// Whether every step is an export that the gate would deny this user.
    fn gate_denies_all(&mut self, steps: &[Step]) -> Result<bool> {
        for step in steps {
            let Some(export) = self.db.export(&step.target_rid)? else { return Ok(false) };
            let pinned = Pinned::current(self.db, export)?;
            if self.gate.decide_export(&export_facts(self.db, self.gate, &pinned, &self.subject.id)?).allowed
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl App {
    /// Queues the schedule's build, as the user who last saved it.
    fn submit_schedule(&self, db: &mut Db<'_>, schedule: &Schedule) -> Result<RunOutcome> {
        let (subject, op) =
            (db.subject(&schedule.run_as)?, Op::new("fireSchedule", Category::ManagementBuilds));
        let mut s = Session::new(db, &self.engine.gate, subject, &op);
        let steps = s.steps(&schedule.target_rids)?;
        let (submitted, is_denied) = match s.scheduled_steps(&schedule.target_rids, schedule.task) {
            // The gate's denial has every reason and a place in the export's history, so it is the better one.
            Err(Error::Denied(_)) if schedule.task == Task::Run && s.gate_denies_all(&steps)? => {
                (Ok(steps), true)
            }
            other => (other, false),
        };
        match submitted
            .and_then(|steps| s.submit_runs(&steps, schedule.options.clone(), Some(schedule.rid.clone())))
        {
            Ok(build) => {
                if is_denied {
                    deny_build(s.db, s.gate, &build.rid)?;
                }
                Ok(RunOutcome::Submitted(build.rid))
            }
            Err(Error::Denied(_)) => Ok(RunOutcome::Denied(format!(
                "The user {}, whom the schedule runs as, {}. Someone who is an editor of all that it runs must save it.",
                s.subject.name,
                if s.subject.deleted { "has been deleted" } else { "is no longer an editor of its targets" }
            ))),
            Err(Error::Refused(body)) => Ok(RunOutcome::Invalid(body.error_description)),
            Err(fault) => Err(fault),
        }
    }

    /// Fires each schedule that is due. One that fails does not hold up the others.
    pub(crate) fn fire_schedules(&self) -> Result<()> {
        let due = self.engine.store.read(|db| {
            let mut due = vec![];
            for mut schedule in db.schedules()? {
                let before = schedule.watch.clone();
                // One that fails here fails again when it is fired, and is told of there.
                if !matches!(advance(db, &mut schedule), Ok(Firing::Wait)) || schedule.watch != before {
                    due.push(schedule.rid);
                }
            }
            Ok::<_, Error>(due)
        })?;
        for rid in due {
            match self.engine.store.write(|db| self.fire(db, &rid)) {
                Ok(()) => self.wake(),
                Err(error) => tracing::warn!(schedule = %rid, %error, "A schedule could not be fired"),
            }
        }
        Ok(())
    }

    fn fire(&self, db: &mut Db<'_>, rid: &Rid) -> Result<()> {
        let Some(mut schedule) = db.schedule(rid)? else { return Ok(()) };
        let outcome = match advance(db, &mut schedule)? {
            Firing::Wait => return Ok(db.save_schedule(&schedule)?),
            Firing::Skip(reason) => RunOutcome::Skipped(reason),
            Firing::Run => self.submit_schedule(db, &schedule)?,
        };
        let result = match outcome {
            RunOutcome::Submitted(_) | RunOutcome::Skipped(_) => Outcome::Success,
            RunOutcome::Denied(_) => Outcome::Denied,
            RunOutcome::Invalid(_) => Outcome::Error,
        };
        let (run, user) = (shown(record(db, &mut schedule, outcome, None)?), db.subject(&schedule.run_as)?);
        let event =
            Event::new("fireSchedule", Category::ManagementBuilds).by(&user.id, &user.name).result(result);
        Ok(db.audit(event.on(rid).on_all(&schedule.target_rids).with("run", run.result))?)
    }

    /// It runs even if it is paused.
    pub fn run_schedule(&self, actor: &Actor, rid: Rid) -> Result<wire::ScheduleRun> {
        let run = self.write(
            actor,
            Op::new("runSchedule", Category::ManagementBuilds).on("scheduleRid", &rid),
            |s| {
                s.require(&rid, SCHEDULE, Action::Edit)?;
                let mut schedule = s.schedule(&rid)?;
                if is_running(s.db, &schedule)? {
                    let cause =
                        "The schedule's previous build is still running. Wait for it to end, or cancel it.";
                    return Err(conflict("ScheduleAlreadyRunning", cause).with("scheduleRid", &rid).into());
                }
                let outcome = if has_archived_flow(s.db, &schedule)? {
                    RunOutcome::Skipped(SkipReason::FlowArchived)
                } else {
                    self.submit_schedule(s.db, &schedule)?
                };
                if matches!(outcome, RunOutcome::Submitted(_)) {
                    schedule.watch.consume(s.db.next_number()?);
                }
                let run = shown(record(s.db, &mut schedule, outcome, Some(actor.id.clone()))?);
                s.note("run", &run.result);
                Ok(run)
            },
        )?;
        self.wake();
        Ok(run)
    }

    /// Newest first.
    pub fn list_schedule_runs(
        &self,
        actor: &Actor,
        rid: Rid,
        paging: Paging,
    ) -> Result<Page<wire::ScheduleRun>> {
        self.read(actor, Op::load("listScheduleRuns").on("scheduleRid", &rid), |s| {
            s.visible(&rid, SCHEDULE)?;
            s.page(
                &paging,
                i64::MAX,
                |db, before, limit| db.schedule_runs(&rid, *before, limit),
                |_, run| Ok(Some(shown(run))),
            )
        })
    }
}
