//! A short way to write a trigger, with names in place of ids.

use anyhow::{Result, bail};
use outgate_model::DateTime;
use outgate_model::dataset::MASTER;
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind::{self, Dataset, Export, Flow, Folder, Import, Query, Schedule};
use outgate_model::schedule::Trigger;
use serde::Deserialize;

/// Exactly one of `cron`, `at`, `updated`, `succeeded`, `and` and `or`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct When {
    pub cron: Option<String>,
    pub time_zone: Option<String>,
    pub delay_seconds: Option<u32>,
    pub at: Option<DateTime>,
    pub updated: Option<String>,
    pub succeeded: Option<String>,
    pub and: Option<Vec<When>>,
    pub or: Option<Vec<When>>,
}

/// Finds a resource of one of these kinds by its name.
pub type Find<'a> = &'a dyn Fn(&[ResourceKind], &str) -> Result<(ResourceKind, Rid)>;

impl When {
    pub fn to_trigger(&self, find: Find<'_>) -> Result<Trigger> {
        if self.cron.is_none() && (self.time_zone.is_some() || self.delay_seconds.is_some()) {
            bail!("`timeZone` and `delaySeconds` belong beside a `cron`.");
        }
        let all = |parts: &[When]| parts.iter().map(|part| part.to_trigger(find)).collect::<Result<_>>();
        let branch_name = MASTER.to_owned();
        Ok(match (&self.cron, self.at, &self.updated, &self.succeeded, &self.and, &self.or) {
            (Some(cron), None, None, None, None, None) => Trigger::Time {
                cron_expression: cron.clone(),
                time_zone: self.time_zone.as_deref().unwrap_or("UTC").to_owned(),
                delay_seconds: self.delay_seconds,
            },
            (None, Some(time), None, None, None, None) => Trigger::Once { time },
            (None, None, Some(name), None, None, None) => {
                Trigger::DatasetUpdated { dataset_rid: find(&[Dataset, Folder], name)?.1, branch_name }
            }
            (None, None, None, Some(name), None, None) => {
                match find(&[Export, Import, Query, Flow, Schedule, Dataset], name)? {
                    (Schedule, schedule_rid) => Trigger::ScheduleSucceeded { schedule_rid },
                    (_, dataset_rid) => Trigger::JobSucceeded { dataset_rid, branch_name },
                }
            }
            (None, None, None, None, Some(parts), None) => Trigger::And { triggers: all(parts)? },
            (None, None, None, None, None, Some(parts)) => Trigger::Or { triggers: all(parts)? },
            _ => bail!(
                "A trigger has one of `cron`, `at`, `updated`, `succeeded`, `and` and `or`. \
                 List several under `and` or `or`."
            ),
        })
    }
}

/// In words, such as "0 2 * * * in Asia/Tokyo or /flights is updated".
pub fn describe(trigger: Option<&Trigger>, name_of: &impl Fn(&str) -> String) -> String {
    let join = |parts: &[Trigger], word: &str| {
        let part = |part: &Trigger| match part {
            Trigger::And { .. } | Trigger::Or { .. } => format!("({})", describe(Some(part), name_of)),
            _ => describe(Some(part), name_of),
        };
        parts.iter().map(part).collect::<Vec<_>>().join(word)
    };
    match trigger {
        None | Some(Trigger::Manual {}) => "by hand".to_owned(),
        Some(Trigger::Time { cron_expression, time_zone, delay_seconds }) => {
            let delay = delay_seconds.map(|seconds| format!(" plus {seconds} s")).unwrap_or_default();
            format!("{cron_expression} in {time_zone}{delay}")
        }
        Some(Trigger::Once { time }) => format!("at {time}"),
        Some(Trigger::DatasetUpdated { dataset_rid, .. }) => {
            format!("{} is updated", name_of(dataset_rid.as_str()))
        }
        Some(
            Trigger::JobSucceeded { dataset_rid: rid, .. } | Trigger::ScheduleSucceeded { schedule_rid: rid },
        ) => {
            format!("{} succeeds", name_of(rid.as_str()))
        }
        Some(Trigger::And { triggers }) => join(triggers, " and "),
        Some(Trigger::Or { triggers }) => join(triggers, " or "),
    }
}
