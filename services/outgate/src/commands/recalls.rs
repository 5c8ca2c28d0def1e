//! Previews and runs recalls.

use anyhow::Result;
use outgate_model::ids::Rid;
use outgate_model::review::{Found, Recall};
use outgate_wire::builds::Build;
use outgate_wire::exports::Reason;
use serde_json::json;

use super::builds::{has_ended, watch};
use super::report::conclude;
use crate::client::{Client, segment};
use crate::output::{Printer, count, printable};

/// How many names are shown without --json.
const NAMES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Recalling {
    /// Removes the data and stops the export, in place of showing what would be removed
    #[arg(long)]
    yes: bool,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// A line for each finding, each after a line end.
pub fn describe(recall: &Recall, is_done: bool) -> String {
    let (remove, empty) = if is_done { ("Removed", "Emptied") } else { ("Would remove", "Would empty") };
    let names = |found: &Found| {
        let more =
            found.count.checked_sub(NAMES_SHOWN as u64 + 1).map(|more| format!("and {} more", more + 1));
        let shown = found.names.iter().take(NAMES_SHOWN).map(|name| printable(name));
        shown.chain(more).map(|name| format!("\n  {name}")).collect::<String>()
    };
    let (Recall { removed, overwritten, already_gone, .. }, mut lines) = (recall, vec![]);
    if removed.count > 0 {
        lines.push(format!("{remove} {}:{}", count(removed.count, "object"), names(removed)));
    }
    lines.extend(recall.emptied_tables.iter().map(|table| format!("{empty} the table {table}.")));
    if overwritten.count > 0 {
        let objects = count(overwritten.count, "object");
        lines.push(format!(
            "Left alone, as someone else has written there since: {objects}:{}",
            names(overwritten)
        ));
    }
    if *already_gone > 0 {
        lines.push(format!("Gone already: {}.", count(*already_gone, "object")));
    }
    lines.extend(recall.beyond_reach.iter().cloned());
    lines.extend(
        recall.problems.iter().filter(|_| !is_done).map(|problem| format!("It would fail: {problem}")),
    );
    if lines.is_empty() && recall.problems.is_empty() {
        lines.push("It has delivered nothing that is still there.".to_owned());
    }
    lines.iter().map(|line| format!("\n{line}")).collect()
}

impl Recalling {
    /// `beyond_reach` is what else left, by no export.
    pub fn run(self, api: &Client, out: Printer, exports: &[Rid], beyond_reach: Vec<String>) -> Result<()> {
        let at = |export: &Rid, action: &str| {
            segment(export.as_str()).map(|rid| format!("exports/{rid}/{action}"))
        };
        let (people, mut recalls, mut outcome) = (out.for_people(), vec![], Ok(()));
        if self.yes {
            // All are stopped before any is waited for.
            let reason = Reason { reason: self.reason };
            let builds = exports.iter().map(|export| api.post::<Build>(&at(export, "recall")?, &reason));
            for (export, build) in exports.iter().zip(builds.collect::<Result<Vec<_>>>()?) {
                let report = watch(api, &build.rid, has_ended)?;
                if let Err(earlier) = std::mem::replace(&mut outcome, Ok(())) {
                    crate::failure::report(&earlier);
                    outcome = Err(anyhow::anyhow!("Not every recall succeeded."));
                }
                outcome = conclude(api, people, &report).and(outcome);
                let recall = report.jobs.first().and_then(|job| job.recall.as_ref());
                recalls.push(json!({ "exportRid": export, "buildRid": build.rid, "recall": recall }));
            }
        } else {
            for export in exports {
                let recall: Recall = api.act(&at(export, "planRecall")?)?;
                out.say(format_args!("{}:{}", api.name_of(export.as_str()), describe(&recall, false)))?;
                recalls.push(json!({ "exportRid": export, "recall": recall }));
            }
        }
        beyond_reach.iter().try_for_each(|line| out.say(line))?;
        let next = match (self.yes, exports.is_empty()) {
            (_, true) => "There is no export to recall.",
            (true, _) => "A recalled export stays stopped until an officer runs: outgate export release NAME",
            (false, _) => "Nothing was changed. To recall, repeat the command with --yes.",
        };
        out.done(&json!({ "recalls": recalls, "beyondReach": beyond_reach }), next).and(outcome)
    }
}
