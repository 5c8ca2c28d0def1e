//! Checks an operator's policy with no server.

use std::path::PathBuf;

use anyhow::Result;
use outgate_app::App;

use crate::output::{Printer, count, warn};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Loads a policy folder as the server would, and runs the decisions in its examples.csv
    Check {
        /// The folder that --policy-dir would name
        dir: PathBuf,
    },
}

impl Command {
    pub fn run(self, out: Printer) -> Result<()> {
        let Self::Check { dir } = self;
        let examples = App::check_policy(&dir)?;
        if examples == 0 {
            warn(
                "warning: It has no examples.csv, so nothing shows that its rules decide as you mean them to.",
            );
        }
        let text = format!("The policy loads, and agrees with {}.", count(examples as u64, "example"));
        out.done(&serde_json::json!({ "examples": examples }), text)
    }
}
