//! The consequences of a change that has not been made.

use anyhow::Result;
use clap::Subcommand;
use outgate_model::resource::ResourceKind::{Connection, Dataset, Folder, Stream};
use outgate_wire::deliveries::{Consequences, WhatIf};

use super::deliveries;
use crate::client::{Client, Directory};
use crate::output::Printer;

#[derive(Subcommand)]
pub enum Command {
    /// If a marking or an organization were applied
    Mark {
        /// A dataset, stream, folder or connection
        name: String,
        label: String,
    },
    /// If a label were taken off a connection's list or, given none, exports were turned off
    Disallow { connection: String, label: Option<String> },
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let (label, question) = match self {
            Self::Mark { name, label } => {
                let resource = api.resource(&[Dataset, Stream, Folder, Connection], &name)?;
                (Some(label), WhatIf { resource_rid: Some(resource.rid), ..WhatIf::default() })
            }
            Self::Disallow { connection, label } => (
                label,
                WhatIf { connection_rid: Some(api.rid(Connection, &connection)?), ..WhatIf::default() },
            ),
        };
        let label_id = label.map(|name| api.id(Directory::LABELS, &name)).transpose()?;
        let found: Consequences = api.post("whatIf", &WhatIf { label_id, ..question })?;
        out.json(&found)?;
        out.say(format_args!("Exports that would stop: {}", found.export_count))?;
        for export in &found.exports {
            let reasons: String =
                export.denials.iter().map(|denial| format!("\n  {}", denial.description)).collect();
            out.say(format_args!("- {}{reasons}", api.name_of(export.rid.as_str())))?;
        }
        out.say(format_args!(
            "Deliveries and downloads that would be out of policy: {}",
            found.delivery_count
        ))?;
        if !found.deliveries.is_empty() {
            deliveries::table(api, out, &found.deliveries)?;
        }
        if found.exports.len() + found.deliveries.len() < (found.export_count + found.delivery_count) as usize
        {
            out.say("Not all are listed: you may not see some, or there are more than 1,000.")?;
        }
        Ok(())
    }
}
