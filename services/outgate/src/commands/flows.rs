//! Flows.

use anyhow::{Context, Result};
use clap::Subcommand;
use outgate_model::resource::ResourceKind::{Export, Flow as KIND, Import, Query};
use outgate_wire::builds::BuildReport;
use outgate_wire::flows::{Flow, SaveFlow};
use serde_json::Value;

use super::builds::{History, Run, Wait};
use super::resources::{self, Sharing};
use crate::client::{Client, route};
use crate::output::Printer;

#[derive(Subcommand)]
pub enum Command {
    /// Creates a flow
    Create {
        name: String,
        /// Imports, queries and exports, in the order they run
        #[arg(required = true, value_name = "STEP")]
        steps: Vec<String>,
        /// Archives the flow after a successful run
        #[arg(long)]
        archive_after_run: Option<bool>,
    },
    /// Changes what is given
    Update {
        name: String,
        /// All of its steps, in the order they run
        #[arg(value_name = "STEP")]
        steps: Vec<String>,
        /// Archives the flow after a successful run
        #[arg(long)]
        archive_after_run: Option<bool>,
    },
    /// Lists flows
    List,
    /// Shows a flow
    Get { name: String },
    /// Runs its steps in order, until one fails
    Run(Run),
    /// Runs its last build again, from the first step that did not succeed
    Rerun {
        name: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// Lists its runs, newest first
    History(History),
    /// Keeps it from running
    Archive { name: String },
    /// Lets it run again
    Unarchive { name: String },
    /// Deletes a flow. Its steps stay
    Delete { name: String },
    #[command(flatten)]
    Sharing(Sharing),
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let at = |name: &str| api.rid(KIND, name).map(|rid| route(KIND, &rid));
        let switch = |name: &str, verb: &str, done: &str| {
            let route = at(name)?;
            api.act::<Value>(&format!("{route}/{verb}"))?;
            let flow: Flow = api.get(&route)?;
            out.done(&flow, format_args!("{done} the flow {}.", api.name_of(flow.rid.as_str())))
        };
        match self {
            Self::Create { name, steps, archive_after_run } => {
                let (parent_folder_rid, display_name) = api.place(&name)?;
                let step_rids = api.rids(&[Import, Query, Export], &steps)?;
                let request = SaveFlow { display_name, parent_folder_rid, step_rids, archive_after_run };
                resources::created(api, out, KIND, &api.save(KIND, None, &request)?)
            }
            Self::Update { name, steps, archive_after_run } => {
                let old: Flow = api.get(&at(&name)?)?;
                let request = SaveFlow {
                    display_name: old.display_name,
                    parent_folder_rid: Some(old.parent_folder_rid),
                    step_rids: if steps.is_empty() {
                        old.step_rids
                    } else {
                        api.rids(&[Import, Query, Export], &steps)?
                    },
                    archive_after_run: archive_after_run.or(Some(old.archive_after_run)),
                };
                let saved: Flow = api.save(KIND, Some(&old.rid), &request)?;
                out.done(&saved, format_args!("Saved the flow {}.", api.name_of(saved.rid.as_str())))
            }
            Self::List => {
                resources::list(api, out, KIND, &[("STEPS", "@/stepRids"), ("ARCHIVED", "/archived")])
            }
            Self::Get { name } => out.fields(api, &api.get::<Value>(&at(&name)?)?),
            Self::Run(command) => command.run(api, out, KIND),
            Self::Rerun { name, wait } => {
                let last = api.list_first::<BuildReport>(&format!("{}/builds", at(&name)?), 1)?.pop();
                let last = last.context("The flow has never run. Use `outgate flow run`.")?;
                wait.follow(api, out, &api.act(&format!("orchestration/builds/{}/rerun", last.rid))?)
            }
            Self::History(command) => command.run(api, out, KIND),
            Self::Archive { name } => switch(&name, "archive", "Archived"),
            Self::Unarchive { name } => switch(&name, "unarchive", "Unarchived"),
            Self::Delete { name } => resources::delete(api, out, KIND, &name),
            Self::Sharing(command) => command.run(api, out, KIND),
        }
    }
}
