//! `apply`: makes the server agree with a YAML file, by the caller's own rights. It deletes no resource.

mod connections;
mod difference;
mod file;
mod pass;
mod people;
mod resources;
mod work;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::difference::{Action, Difference};
use self::file::File;
use self::pass::Pass;
use crate::client::Client;
use crate::options::read_text;
use crate::output::{self, Printer, SPINNER, warn};

#[derive(clap::Args)]
pub struct Apply {
    /// The YAML file, or - for standard input
    #[arg(short, long)]
    file: PathBuf,
    /// Shows the difference, and changes nothing
    #[arg(long)]
    dry_run: bool,
    /// Sends secrets to unchanged connections too; stored secrets cannot be compared
    #[arg(long)]
    update_secrets: bool,
}

impl Apply {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let (text, source) = match self.file.as_os_str() == "-" {
            true => (
                std::io::read_to_string(std::io::stdin()).context("Cannot read the input")?,
                "standard input".into(),
            ),
            false => (read_text(&self.file)?, self.file.display().to_string()),
        };
        let file = file::parse(&text).with_context(|| source.clone())?;
        let walk = |writes, doing| {
            let _bar = output::progress(SPINNER, 0, doing)?;
            walk(Pass::new(api, file.folder.as_deref(), writes, self.update_secrets)?, &file)
        };
        let differences = walk(false, "Comparing").context(source)?;
        differences.iter().try_for_each(|difference| out.say(difference))?;
        if !self.dry_run && !differences.is_empty() {
            let stopped =
                "Stopped partway. What came before the error is done; apply the file again for the rest.";
            walk(true, "Applying").inspect_err(|_| warn(stopped))?;
        }
        let created = differences.iter().filter(|difference| difference.action == Action::Create).count();
        let summary = match (differences.len() - created, self.dry_run) {
            (0, _) if created == 0 => "Nothing to change.".to_owned(),
            (updated, true) => format!("Would create {created} and update {updated}."),
            (updated, false) => format!("Created {created} and updated {updated}."),
        };
        out.done(&json!({ "dryRun": self.dry_run, "changes": differences }), summary)
    }
}

/// Each kind comes after those that it can name.
fn walk(mut pass: Pass<'_>, file: &File) -> Result<Vec<Difference>> {
    check_names(&pass, file)?;
    pass.people(file)?;
    let mut folders: Vec<_> = file.folders.iter().collect();
    // A folder is labelled before anything is made in it.
    folders.sort_by_cached_key(|folder| pass.path(&folder.name).unwrap_or_default());
    folders.into_iter().try_for_each(|it| pass.folder(it).map(drop))?;
    file.datasets.iter().try_for_each(|it| pass.dataset(it).map(drop))?;
    file.streams.iter().try_for_each(|it| pass.stream(it).map(drop))?;
    file.connections.iter().try_for_each(|it| pass.connection(it).map(drop))?;
    file.imports.iter().try_for_each(|it| pass.import(it).map(drop))?;
    file.queries.iter().try_for_each(|it| pass.query(it).map(drop))?;
    file.exports.iter().try_for_each(|it| pass.export(it).map(drop))?;
    file.flows.iter().try_for_each(|it| pass.flow(it).map(drop))?;
    file.schedules.iter().try_for_each(|it| pass.schedule(it).map(drop))?;
    pass.finish()
}

fn check_names(pass: &Pass<'_>, file: &File) -> Result<()> {
    let mut seen = HashSet::new();
    let mut declare = |what: String| {
        ensure!(seen.insert(what.clone()), "{what} is declared twice. Keep one, or rename the other.");
        Ok(())
    };
    macro_rules! each {
        ($($list:ident),* => $what:expr) => {
            $(file.$list.iter().try_for_each(|it| declare($what(&it.name)?))?;)*
        };
    }
    each!(users, groups => |name| anyhow::Ok(format!("The user or group {name}")));
    each!(markings => |name| anyhow::Ok(format!("The marking {name}")));
    each!(organizations => |name| anyhow::Ok(format!("The organization {name}")));
    each!(folders, datasets, streams, connections => |name| pass.path(name));
    each!(imports, queries, exports, flows, schedules => |name| pass.path(name));
    ensure!(!seen.is_empty(), "It declares nothing. Add a list such as `datasets:` or `exports:`.");
    Ok(())
}
