//! Defining schedules.

mod firing;
mod loops;

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::build::{Step, Task};
use outgate_model::error::ErrorCode;
use outgate_model::ids::Rid;
use outgate_model::resource::{Resource, ResourceKind};
use outgate_model::schedule::{Occurrence, Schedule, Trigger, Watch};
use outgate_store::required;
use outgate_wire::schedules::{self as wire, ListSchedules, SaveSchedule, ScopeMode};
use outgate_wire::{Page, Paging};

use crate::admin::check_name;
use crate::builds::{TARGET, read_request, write_request};
use crate::error::invalid;
use crate::filesystem::folder_of;
use crate::paging::page_of;
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

const SCHEDULE: &[ResourceKind] = &[ResourceKind::Schedule];
const TIMES_SHOWN: usize = 5;

impl Session<'_, '_> {
    fn schedule(&mut self, rid: &Rid) -> Result<Schedule> {
        Ok(required(self.db.schedule(rid)?, rid)?)
    }

    fn describe_schedule(&mut self, resource: Resource) -> Result<wire::Schedule> {
        let (schedule, now) = (self.schedule(&resource.rid)?, self.db.now()?);
        Ok(wire::Schedule {
            parent_folder_rid: folder_of(&resource),
            rid: resource.rid,
            display_name: schedule.display_name,
            description: schedule.description,
            current_version_rid: schedule.version_rid,
            created_time: resource.created_time,
            created_by: resource.created_by,
            updated_time: schedule.saved_time,
            updated_by: schedule.run_as,
            paused: schedule.paused,
            next_times: schedule
                .trigger
                .as_ref()
                .map(|trigger| trigger.next_times(now, TIMES_SHOWN))
                .unwrap_or_default(),
            trigger: schedule.trigger,
            action: write_request(schedule.target_rids, &schedule.options),
            scope_mode: ScopeMode::User {},
            task: schedule.task,
        })
    }

    /// Those that the user may see and, given a target, that start it directly or through a flow.
    pub fn schedules_of(&mut self, target: Option<&Rid>) -> Result<Vec<Schedule>> {
        let mut found = vec![];
        for schedule in self.db.schedules()? {
            let steps = self.steps(&schedule.target_rids)?;
            let starts = |rid: &Rid| {
                schedule.target_rids.contains(rid) || steps.iter().any(|step| step.target_rid == *rid)
            };
            if target.is_none_or(starts) && self.can_see(&schedule.rid)? {
                found.push(schedule);
            }
        }
        Ok(found)
    }

    /// Refuses what the user may not start.
    fn scheduled_steps(&mut self, targets: &[Rid], task: Task) -> Result<Vec<Step>> {
        match task {
            Task::Run => self.authorized_steps(targets),
            Task::Verify => targets.iter().map(|target| self.verify_step(target)).collect(),
            Task::Recall => {
                Err(invalid("InvalidTask", "A recall cannot be scheduled. The task is RUN or VERIFY.").into())
            }
        }
    }

    fn check_trigger(&mut self, trigger: &Trigger) -> Result<()> {
        use ResourceKind::{Dataset, Export, Flow, Folder, Import, Query, Schedule};
        trigger.check(self.db.now()?).map_err(|cause| {
            let cause = format!("The trigger cannot be used. {cause}");
            match trigger {
                Trigger::Time { cron_expression, .. } => {
                    invalid("InvalidTimeTrigger", cause).with("cronExpression", cron_expression)
                }
                Trigger::And { triggers } if triggers.is_empty() => invalid("InvalidAndTrigger", cause),
                Trigger::Or { triggers } if triggers.is_empty() => invalid("InvalidOrTrigger", cause),
                _ => invalid("InvalidTrigger", cause),
            }
        })?;
        for occurrence in trigger.occurrences() {
            let kinds: &[_] = match occurrence {
                Occurrence::Updated(_) => &[Dataset, Folder],
                Occurrence::Succeeded(_) => &[Dataset, Export, Import, Query, Flow, Schedule],
            };
            self.visible(occurrence.rid(), kinds).map_err(|mut error| {
                if let Error::Denied(body) | Error::Refused(body) = &mut error
                    && body.error_code == ErrorCode::NotFound
                {
                    body.error_name = "ScheduleTriggerResourcesNotFound".into();
                    body.parameters.insert("resourceRids".into(), serde_json::json!([occurrence.rid()]));
                }
                error
            })?;
        }
        Ok(())
    }

    /// Creates the schedule, or replaces `existing`. From now on it runs as the user.
    fn save_schedule(&mut self, existing: Option<Resource>, request: SaveSchedule) -> Result<wire::Schedule> {
        let SaveSchedule { display_name, description, parent_folder_rid, action, trigger, task, .. } =
            request;
        let (target_rids, options) = read_request(action)?;
        let task = task.unwrap_or_default();
        let steps = self.scheduled_steps(&target_rids, task)?;
        self.check_runs(&steps)?;
        trigger.iter().try_for_each(|trigger| self.check_trigger(trigger))?;
        let first = self.visible(required(target_rids.first(), &"a target")?, TARGET)?;
        let old = existing.as_ref().map(|resource| self.schedule(&resource.rid)).transpose()?;
        let display_name = display_name.or(old.as_ref().map(|old| old.display_name.clone()));
        let display_name = display_name.unwrap_or_else(|| format!("Schedule of {}", first.name));
        check_name(&display_name)?;

        // Foundry's schedules need no unique name, and resources do.
        let folder = parent_folder_rid.unwrap_or_else(|| folder_of(existing.as_ref().unwrap_or(&first)));
        let own = existing.as_ref().map(|resource| &resource.rid);
        let is_taken = self.db.child(&folder, &display_name)?.is_some_and(|other| Some(&other.rid) != own);
        let version_rid = Rid::generate("schedule-version");
        let name =
            if is_taken { format!("{display_name} {}", version_rid.locator()) } else { display_name.clone() };
        let resource = match existing {
            Some(resource) => self.relocate(resource, Some(folder), &name)?,
            None => self.create_beside(&first, Some(folder), ResourceKind::Schedule, &name)?,
        };

        // With the same trigger, what is pending stays pending.
        let now = self.db.now()?;
        let kept = old.as_ref().filter(|old| old.trigger == trigger).map(|old| old.watch.clone());
        let watch = kept.unwrap_or(Watch::starting(now, self.db.next_number()?));
        target_rids.iter().for_each(|target| self.involve(target));
        self.db.save_schedule(&Schedule {
            rid: resource.rid.clone(),
            version_rid,
            display_name,
            description,
            target_rids,
            task,
            options,
            trigger,
            run_as: self.subject.id.clone(),
            saved_time: now,
            paused: old.as_ref().is_some_and(|old| old.paused),
            watch,
            last_build_rid: old.and_then(|old| old.last_build_rid),
        })?;
        self.refuse_schedule_loops()?;
        self.describe_schedule(resource)
    }
}

impl App {
    pub fn create_schedule(&self, actor: &Actor, request: SaveSchedule) -> Result<wire::Schedule> {
        let op = Op::new("createSchedule", Category::MetaDataCreate).with("schedule", &request);
        self.write(actor, op, |s| s.save_schedule(None, request))
    }

    pub fn get_schedule(&self, actor: &Actor, rid: Rid) -> Result<wire::Schedule> {
        self.read(actor, Op::load("getSchedule").on("scheduleRid", &rid), |s| {
            let resource = s.visible(&rid, SCHEDULE)?;
            s.describe_schedule(resource)
        })
    }

    pub fn list_schedules(
        &self,
        actor: &Actor,
        query: ListSchedules,
        paging: Paging,
    ) -> Result<Page<wire::Schedule>> {
        self.read(actor, Op::load("listSchedules"), |s| {
            let Page { data, next_page_token } =
                page_of(&paging, s.schedules_of(query.target_rid.as_ref())?)?;
            let describe = |schedule: Schedule| {
                s.visible(&schedule.rid, SCHEDULE).and_then(|found| s.describe_schedule(found))
            };
            Ok(Page { data: data.into_iter().map(describe).collect::<Result<_>>()?, next_page_token })
        })
    }

    pub fn replace_schedule(&self, actor: &Actor, rid: Rid, request: SaveSchedule) -> Result<wire::Schedule> {
        let op = Op::new("replaceSchedule", Category::MetaDataUpdate)
            .on("scheduleRid", &rid)
            .with("schedule", &request);
        self.write(actor, op, |s| {
            let resource = s.require(&rid, SCHEDULE, Action::Edit)?;
            s.save_schedule(Some(resource), request)
        })
    }

    pub fn delete_schedule(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("deleteSchedule", Category::MetaDataDelete).on("scheduleRid", &rid), |s| {
            s.require(&rid, SCHEDULE, Action::Edit)?;
            Ok(s.db.delete_resource(&rid)?)
        })
    }

    pub fn pause_schedule(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.set_paused(actor, "pauseSchedule", &rid, true)
    }

    pub fn unpause_schedule(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.set_paused(actor, "unpauseSchedule", &rid, false)
    }

    fn set_paused(&self, actor: &Actor, name: &str, rid: &Rid, paused: bool) -> Result<()> {
        self.write(actor, Op::new(name, Category::MetaDataUpdate).on("scheduleRid", rid), |s| {
            s.require(rid, SCHEDULE, Action::Edit)?;
            let schedule = s.schedule(rid)?;
            Ok(s.db.save_schedule(&Schedule { paused, ..schedule })?)
        })?;
        self.wake();
        Ok(())
    }
}
