//! Finds schedules that would trigger each other for ever.

use std::collections::HashSet;

use outgate_model::build::Task;
use outgate_model::schedule::{Occurrence, Schedule};

use crate::Result;
use crate::error::invalid;
use crate::session::Session;

impl Session<'_, '_> {
    /// All that a successful run of the schedule announces.
    fn effects(&mut self, schedule: &Schedule) -> Result<Vec<Occurrence>> {
        let mut effects = vec![Occurrence::Succeeded(schedule.rid.clone())];
        for step in self.steps(&schedule.target_rids)?.into_iter().filter(|_| schedule.task == Task::Run) {
            let imported = self.db.import(&step.target_rid)?.map(|import| import.dataset_rid);
            let queried = self.db.query(&step.target_rid)?.map(|query| query.output_dataset_rid);
            if let Some(written) = imported.or(queried) {
                let holders = self.db.ancestry(&written)?.into_iter();
                effects.extend(holders.map(|holder| Occurrence::Updated(holder.rid)));
                effects.push(Occurrence::Succeeded(written));
            }
            effects.extend(step.flow_rid.into_iter().chain([step.target_rid]).map(Occurrence::Succeeded));
        }
        Ok(effects)
    }

    /// Call it after saving a schedule, a flow, an import or a query, and after moving a resource.
    pub fn refuse_schedule_loops(&mut self) -> Result<()> {
        let mut suspects = vec![];
        for schedule in self.db.schedules()? {
            if let Some(trigger) = schedule.trigger.clone().filter(|trigger| trigger.holds(None, &|_| true)) {
                suspects.push((self.effects(&schedule)?, trigger, schedule));
            }
        }
        // Drops those that the others cannot fire with no help from a clock or a person, until none drops.
        loop {
            let caused: HashSet<_> = suspects.iter().flat_map(|(effects, ..)| effects).cloned().collect();
            let count = suspects.len();
            suspects.retain(|(_, trigger, _)| trigger.holds(None, &|occurrence| caused.contains(occurrence)));
            if suspects.len() == count {
                break;
            }
        }
        if suspects.is_empty() {
            return Ok(());
        }
        let mut names = vec![];
        for (.., schedule) in suspects {
            names.push(if self.can_see(&schedule.rid)? { schedule.display_name } else { "(hidden)".into() });
        }
        let cause = format!(
            "These schedules would fire for ever, in a loop: {}. Watch something that their runs do not change, or \
             put a time beside it under `and`.",
            names.join(", ")
        );
        Err(invalid("ScheduleLoop", cause).into())
    }
}
