//! Schedules, and the scheduler's decisions. These are pure functions of the time passed in.

mod clock;
#[cfg(test)]
mod tests;
mod trigger;

pub use trigger::{MAX_TRIGGERS, Occurrence, Trigger};

use crate::DateTime;
use crate::build::{BuildOptions, Task};
use crate::ids::{PrincipalId, Rid};

crate::named_enum! {
    SkipReason, "SCREAMING_SNAKE_CASE" { Paused, FlowArchived, PreviousBuildRunning }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub rid: Rid,
    /// New with each save.
    pub version_rid: Rid,
    /// Its resource has this name too, unless that was taken.
    pub display_name: String,
    pub description: Option<String>,
    pub target_rids: Vec<Rid>,
    #[serde(default)]
    pub task: Task,
    pub options: BuildOptions,
    /// Without one, it runs only by hand.
    pub trigger: Option<Trigger>,
    /// The user who last saved it.
    pub run_as: PrincipalId,
    pub saved_time: DateTime,
    pub paused: bool,
    pub watch: Watch,
    pub last_build_rid: Option<Rid>,
}

/// How far a schedule has looked. Occurrences are known by the rising numbers that the store gives them.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    /// Times up to this one have been dealt with.
    pub checked_time: DateTime,
    /// Occurrences up to this number were used up by a run.
    pub consumed: i64,
    /// Occurrences up to this number have had their skipped firing recorded.
    pub noticed: i64,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleRun {
    pub rid: Rid,
    pub schedule_rid: Rid,
    pub version_rid: Rid,
    pub created_time: DateTime,
    /// Absent when the trigger fired.
    pub created_by: Option<PrincipalId>,
    pub outcome: RunOutcome,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunOutcome {
    Submitted(Rid),
    Skipped(SkipReason),
    Denied(String),
    Invalid(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Firing {
    Wait,
    Run,
    Skip(SkipReason),
}

impl Watch {
    /// Nothing that came before `now`, or before the occurrence `latest`, will fire it.
    pub fn starting(now: DateTime, latest: i64) -> Self {
        Self { checked_time: now, consumed: latest, noticed: latest }
    }

    /// A run uses up the occurrences up to `latest`.
    pub fn consume(&mut self, latest: i64) {
        (self.consumed, self.noticed) = (latest.max(self.consumed), latest.max(self.noticed));
    }

    /// Decides what happens at `now`, and moves on. `last` gives the number of an occurrence's latest instance.
    /// However many times have passed since the last call, they are one firing. A skipped time is gone; a
    /// skipped occurrence stays, and fires once nothing holds the schedule back.
    pub fn advance(
        &mut self,
        trigger: &Trigger,
        now: DateTime,
        last: &impl Fn(&Occurrence) -> i64,
        held_back: Option<SkipReason>,
    ) -> Firing {
        let latest = trigger.occurrences().iter().map(last).max().unwrap_or_default();
        let happened = |occurrence: &Occurrence| last(occurrence) > self.consumed;
        let on_time = trigger.fires_between(self.checked_time, now, &happened);
        let on_occurrence = trigger.holds(None, &happened);
        if trigger.next_instant(self.checked_time).is_some_and(|time| time <= now) {
            self.checked_time = now;
        }
        match held_back {
            None if on_time || on_occurrence => {
                self.consume(latest);
                Firing::Run
            }
            Some(reason) if on_time || (on_occurrence && latest > self.noticed) => {
                self.noticed = latest.max(self.noticed);
                Firing::Skip(reason)
            }
            _ => Firing::Wait,
        }
    }
}
