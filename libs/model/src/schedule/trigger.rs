//! What fires a schedule.

use chrono::{Datelike, TimeDelta};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::clock::Clock;
use crate::DateTime;
use crate::dataset::MASTER;
use crate::ids::Rid;

/// In one schedule, `and` and `or` included.
pub const MAX_TRIGGERS: usize = 100;
/// How many instants one search tries, over all the parts of a trigger, for one at which the times under `and` agree.
const MAX_SEARCH: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields)]
pub enum Trigger {
    #[serde(rename_all = "camelCase")]
    Time {
        /// Five fields, or `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`.
        cron_expression: String,
        /// Such as `Asia/Tokyo`; `UTC` by default.
        #[serde(default = "utc")]
        time_zone: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        delay_seconds: Option<u32>,
    },
    Once {
        time: DateTime,
    },
    /// A transaction commits on the dataset or, given a folder, on any dataset under it.
    #[serde(rename_all = "camelCase")]
    DatasetUpdated {
        dataset_rid: Rid,
        #[serde(default = "master")]
        branch_name: String,
    },
    /// A job of the export, import, query or flow succeeds or, given a dataset, a job that writes it.
    #[serde(rename_all = "camelCase")]
    JobSucceeded {
        dataset_rid: Rid,
        #[serde(default = "master")]
        branch_name: String,
    },
    #[serde(rename_all = "camelCase")]
    ScheduleSucceeded {
        schedule_rid: Rid,
    },
    /// Never fires.
    Manual {},
    And {
        #[schema(no_recursion)]
        triggers: Vec<Trigger>,
    },
    Or {
        #[schema(no_recursion)]
        triggers: Vec<Trigger>,
    },
}

fn utc() -> String {
    "UTC".to_owned()
}

fn master() -> String {
    MASTER.to_owned()
}

/// Something that a trigger can wait for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Occurrence {
    /// Of a dataset, or of a folder that holds it.
    Updated(Rid),
    /// Of an export, import, query, flow or schedule, or of the dataset that a job wrote.
    Succeeded(Rid),
}

impl Occurrence {
    pub fn rid(&self) -> &Rid {
        let (Self::Updated(rid) | Self::Succeeded(rid)) = self;
        rid
    }
}

impl Trigger {
    /// The error names the cause and the remedy.
    pub fn check(&self, now: DateTime) -> Result<(), String> {
        let parts = self.parts();
        if parts.len() > MAX_TRIGGERS {
            return Err(format!("It has more than {MAX_TRIGGERS} parts. Split it between schedules."));
        }
        parts.into_iter().try_for_each(|part| match part {
            Self::Time { cron_expression, time_zone, .. } => {
                Clock::parse(cron_expression, time_zone)?.check()
            }
            Self::Once { time } if !(1970..=9999).contains(&time.year()) => {
                Err("The time of a `once` is outside the years 1970 to 9999. Correct it.".to_owned())
            }
            Self::DatasetUpdated { branch_name, .. } | Self::JobSucceeded { branch_name, .. }
                if branch_name != MASTER =>
            {
                Err("Only the branch master can be watched. Leave branchName out.".to_owned())
            }
            Self::And { triggers } | Self::Or { triggers } if triggers.is_empty() => {
                Err("An `and` or `or` has no trigger. Give it one, or remove it.".to_owned())
            }
            _ => Ok(()),
        })?;
        for has_happened in [true, false] {
            let happened = |_: &Occurrence| has_happened;
            if Search::new(&happened, DateTime::MAX_UTC).first(self, now).is_err() {
                return Err(format!(
                    "The times under an `and` did not agree in {MAX_SEARCH} tries. Write them as one cron expression."
                ));
            }
        }
        Ok(())
    }

    fn parts(&self) -> Vec<&Self> {
        match self {
            Self::And { triggers } | Self::Or { triggers } => {
                triggers.iter().flat_map(Self::parts).chain([self]).collect()
            }
            _ => vec![self],
        }
    }

    fn occurrence(&self) -> Option<Occurrence> {
        match self {
            Self::DatasetUpdated { dataset_rid, .. } => Some(Occurrence::Updated(dataset_rid.clone())),
            Self::JobSucceeded { dataset_rid: rid, .. } | Self::ScheduleSucceeded { schedule_rid: rid } => {
                Some(Occurrence::Succeeded(rid.clone()))
            }
            _ => None,
        }
    }

    pub fn occurrences(&self) -> Vec<Occurrence> {
        self.parts().into_iter().filter_map(Self::occurrence).collect()
    }

    /// Whether it holds at an instant or, without one, on occurrences alone.
    pub fn holds(&self, at: Option<DateTime>, happened: &impl Fn(&Occurrence) -> bool) -> bool {
        match self {
            Self::And { triggers } => triggers.iter().all(|part| part.holds(at, happened)),
            Self::Or { triggers } => triggers.iter().any(|part| part.holds(at, happened)),
            Self::Time { .. } | Self::Once { .. } => {
                at.is_some_and(|at| self.next_instant(at - TimeDelta::nanoseconds(1)) == Some(at))
            }
            _ => self.occurrence().is_some_and(|occurrence| happened(&occurrence)),
        }
    }

    /// The first instant after `after` that any of its times names.
    pub(super) fn next_instant(&self, after: DateTime) -> Option<DateTime> {
        match self {
            Self::Time { cron_expression, time_zone, delay_seconds } => {
                let delay = TimeDelta::seconds(delay_seconds.unwrap_or(0).into());
                Some(Clock::parse(cron_expression, time_zone).ok()?.next_after(after - delay)? + delay)
            }
            Self::Once { time } => Some(*time).filter(|time| *time > after),
            Self::And { triggers } | Self::Or { triggers } => {
                triggers.iter().filter_map(|part| part.next_instant(after)).min()
            }
            _ => None,
        }
    }

    /// Whether one of its times fires it after `after` and by `until`, given what has happened.
    pub(super) fn fires_between(
        &self,
        after: DateTime,
        until: DateTime,
        happened: &impl Fn(&Occurrence) -> bool,
    ) -> bool {
        matches!(Search::new(happened, until).first(self, after), Ok(Some(_)))
    }

    /// The next times at which it fires if all that it waits for has happened by then; fewer if they are hard to find.
    pub fn next_times(&self, after: DateTime, count: usize) -> Vec<DateTime> {
        let mut search = Search::new(&|_: &Occurrence| true, DateTime::MAX_UTC);
        let next = |after: &DateTime| search.first(self, *after).ok().flatten();
        std::iter::successors(Some(after), next).skip(1).take(count).collect()
    }
}

/// A search for the instants at which a trigger's times fire it. Nested parts draw on one budget.
struct Search<'a, H> {
    happened: &'a H,
    until: DateTime,
    tries_left: usize,
}

struct Exhausted;

impl<'a, H: Fn(&Occurrence) -> bool> Search<'a, H> {
    fn new(happened: &'a H, until: DateTime) -> Self {
        Self { happened, until, tries_left: MAX_SEARCH }
    }

    fn first(&mut self, trigger: &Trigger, after: DateTime) -> Result<Option<DateTime>, Exhausted> {
        match trigger {
            Trigger::And { triggers } if !trigger.holds(None, self.happened) => {
                let unmet: Vec<_> = triggers.iter().filter(|part| !part.holds(None, self.happened)).collect();
                self.first_of_all(&unmet, after)
            }
            Trigger::And { triggers } | Trigger::Or { triggers } => {
                let times = triggers.iter().map(|part| self.first(part, after));
                Ok(times.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().min())
            }
            _ => {
                self.tries_left = self.tries_left.checked_sub(1).ok_or(Exhausted)?;
                Ok(trigger.next_instant(after).filter(|time| *time <= self.until))
            }
        }
    }

    fn first_of_all(
        &mut self,
        parts: &[&Trigger],
        mut after: DateTime,
    ) -> Result<Option<DateTime>, Exhausted> {
        loop {
            let times = parts.iter().map(|part| self.first(part, after));
            let times = times.collect::<Result<Option<Vec<_>>, _>>()?.unwrap_or_default();
            match times.iter().max() {
                Some(latest) if times.iter().any(|time| time != latest) => {
                    after = *latest - TimeDelta::nanoseconds(1);
                }
                agreed => return Ok(agreed.copied()),
            }
        }
    }
}
