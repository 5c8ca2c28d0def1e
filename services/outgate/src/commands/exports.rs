//! Exports.

use anyhow::{Result, bail};
use clap::Subcommand;
use indicatif::HumanBytes;
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind::{self, Dataset, Export as KIND, Stream};
use outgate_wire::builds::{Build, JobReport};
use outgate_wire::connections::Connection;
use outgate_wire::exports::{Export, ExportStatus, Plan, Reason, ResetExport, ResetOutcome, SaveExport};
use serde_json::{Value, json};

use super::builds::{self, History, Run};
use super::export_options::ExportOptions;
use super::recalls::Recalling;
use super::resources::{self, Sharing};
use super::{denials, report};
use crate::client::{Client, is_rid, route};
use crate::output::{Printer, count, warn, warn_all};

/// How many of a plan's paths are shown without --json.
const PATHS_SHOWN: usize = 10;

#[derive(Subcommand)]
pub enum Command {
    /// Defines an export. It can be defined before it is allowed
    Create {
        name: String,
        /// The dataset or stream that it sends
        #[arg(long, visible_alias = "stream", value_name = "NAME")]
        dataset: String,
        /// The connection that it sends to
        #[arg(long, value_name = "CONNECTION")]
        to: String,
        #[command(flatten)]
        options: Box<ExportOptions>,
    },
    /// Changes the options that are given, and makes you its last editor
    Update {
        name: String,
        /// The dataset or stream that it sends
        #[arg(long, visible_alias = "stream", value_name = "NAME")]
        dataset: Option<String>,
        /// The connection that it sends to
        #[arg(long, value_name = "CONNECTION")]
        to: Option<String>,
        #[command(flatten)]
        options: Box<ExportOptions>,
    },
    /// Lists exports
    List,
    /// Shows an export
    Get { name: String },
    /// A dry run: the gate's answer, what would be sent, and every mismatch with the destination
    Plan { name: String },
    /// Sends what is pending
    Run(Run),
    /// Starts a streaming export, which runs until it is stopped
    Start { name: String },
    /// Stops a streaming export
    Stop { name: String },
    /// Shows what is pending or, for a stream, each partition's position and lag
    Status { name: String },
    /// Makes the next run send everything again
    Reset {
        name: String,
        /// Skips what is pending instead
        #[arg(long)]
        to_current: bool,
    },
    /// Compares its destination with what it delivered, and fails if they differ
    Verify(Run),
    /// Shows what can be taken back of all that it delivered and, with --yes, removes that; for officers
    Recall {
        /// Its name or, if it has been deleted, its id
        name: String,
        #[command(flatten)]
        options: Recalling,
    },
    /// Lets a recalled export run again; for officers
    Release {
        name: String,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Lists its runs, newest first
    History(History),
    /// Deletes an export. What it sent stays where it is
    Delete { name: String },
    #[command(flatten)]
    Sharing(Sharing),
}

pub fn fetch(api: &Client, name: &str) -> Result<Export> {
    api.get(&route(KIND, &api.rid(KIND, name)?))
}

/// The export that [`save`] writes.
pub enum Saving {
    New { folder: Option<Rid>, name: String },
    Old(Box<Export>),
}

pub fn save(
    api: &Client,
    which: Saving,
    dataset_rid: Rid,
    connection_rid: Rid,
    options: ExportOptions,
) -> Result<Export> {
    let connection: Connection = api.get(&route(ResourceKind::Connection, &connection_rid))?;
    let (parent_folder_rid, display_name, old) = match which {
        Saving::New { folder, name } => (folder, name, None),
        Saving::Old(old) => (Some(old.parent_folder_rid.clone()), old.display_name.clone(), Some(old)),
    };
    let config =
        options.into_config(connection.configuration.receives(), old.as_ref().map(|old| &old.config))?;
    let request = SaveExport { display_name, parent_folder_rid, dataset_rid, connection_rid, config };
    let saved: Export = api.save(KIND, old.as_ref().map(|old| &old.rid), &request)?;
    warn_all(&saved.warnings);
    Ok(saved)
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let at = |name: &str, rest: &str| api.rid(KIND, name).map(|rid| format!("exports/{rid}/{rest}"));
        let source = |name: &str| api.resource(&[Dataset, Stream], name).map(|found| found.rid);
        let connection = |name: &str| api.rid(ResourceKind::Connection, name);
        match self {
            Self::Create { name, dataset, to, options } => {
                let (folder, name) = api.place(&name)?;
                let saved =
                    save(api, Saving::New { folder, name }, source(&dataset)?, connection(&to)?, *options)?;
                resources::created(api, out, KIND, &json!(saved))
            }
            Self::Update { name, dataset, to, options } => {
                let old = fetch(api, &name)?;
                let dataset = dataset.map_or_else(|| Ok(old.dataset_rid.clone()), |name| source(&name))?;
                let to = to.map_or_else(|| Ok(old.connection_rid.clone()), |name| connection(&name))?;
                let saved = save(api, Saving::Old(old.into()), dataset, to, *options)?;
                out.done(&saved, format_args!("Saved the export {}.", api.name_of(saved.rid.as_str())))
            }
            Self::List => {
                let columns = [("DATA", "@/datasetRid"), ("TO", "@/connectionRid"), ("TYPE", "/config/type")];
                resources::list(api, out, KIND, &columns)
            }
            Self::Get { name } => out.fields(api, &fetch(api, &name)?),
            Self::Plan { name } => plan(api, out, &fetch(api, &name)?),
            Self::Run(command) => command.run(api, out, KIND),
            Self::Start { name } => start(api, out, &fetch(api, &name)?),
            Self::Stop { name } => {
                let status = || api.get::<ExportStatus>(&at(&name, "status")?);
                let was_running = status()?.running;
                api.act::<Value>(&at(&name, "stop")?)?;
                let status = status()?;
                let text = match (was_running, status.running) {
                    (_, true) => "It is stopping.",
                    (true, false) => "Stopped. The next start resumes from here.",
                    (false, false) => "It was not running.",
                };
                out.done(&status, text)
            }
            Self::Status { name } => status(api, out, &api.get(&at(&name, "status")?)?),
            Self::Reset { name, to_current } => {
                let outcome: ResetOutcome = api.post(&at(&name, "reset")?, &ResetExport { to_current })?;
                warn_all(&outcome.warnings);
                out.done(
                    &outcome,
                    if to_current {
                        "Skipped what was pending."
                    } else {
                        "The next run sends everything again."
                    },
                )
            }
            Self::Verify(command) => command.start(api, out, KIND, "verify"),
            Self::Recall { name, options } => {
                let rid = if is_rid(&name) { name.into() } else { api.rid(KIND, &name)? };
                options.run(api, out, &[rid], vec![])
            }
            Self::Release { name, reason } => {
                api.post::<Value>(&at(&name, "release")?, &Reason { reason })?;
                out.done(
                    &api.get::<Value>(&at(&name, "status")?)?,
                    "Released. It can run again, if the gate allows it.",
                )
            }
            Self::History(command) => command.run(api, out, KIND),
            Self::Delete { name } => resources::delete(api, out, KIND, &name),
            Self::Sharing(command) => command.run(api, out, KIND),
        }
    }
}

/// Waits for the gate's answer, so that a denial is not taken for a start.
fn start(api: &Client, out: Printer, export: &Export) -> Result<()> {
    let build: Build = api.act(&format!("exports/{}/start", export.rid))?;
    let is_cleared = |job: &JobReport| job.decision.as_ref().is_some_and(|decision| decision.allowed);
    let report = builds::watch(api, &build.rid, |report| {
        builds::has_ended(report) || report.jobs.iter().any(is_cleared)
    })?;
    if builds::has_ended(&report) {
        return report::conclude(api, out, &report);
    }
    let word = api.word_for(&export.rid);
    out.done(&report, format_args!("Started. To see its lag, run: outgate export status {word}"))
}

fn plan(api: &Client, out: Printer, export: &Export) -> Result<()> {
    let plan: Plan = api.act(&format!("exports/{}/plan", export.rid))?;
    out.json(&plan)?;
    let (work, target) = (&plan.work, export.config.target());
    let is_stream = api.is_stream(&export.dataset_rid);
    let labels: Vec<_> = plan.labels.iter().map(|carried| format!("the {}", carried.label)).collect();
    out.say(format_args!(
        "The data carries {}.",
        if labels.is_empty() { "no label".to_owned() } else { labels.join(", ") }
    ))?;
    if work.creates_table {
        out.say(format_args!("Would create the table {target}."))?;
    } else if work.empties_table {
        out.say(format_args!("Would empty the table {target}."))?;
    }
    let paths = |paths: &[String], all: u64| {
        let more = (all > PATHS_SHOWN as u64).then(|| format!("\nand {} more", all - PATHS_SHOWN as u64));
        paths.iter().take(PATHS_SHOWN).map(|path| format!("\n{path}")).chain(more).collect::<String>()
    };
    if work.file_count > 0 {
        let rows = work.row_count.map(|rows| format!("{} from ", count(rows, "row"))).unwrap_or_default();
        let files = format!("{} ({})", count(work.file_count, "file"), HumanBytes(work.byte_count));
        out.say(format_args!("Would send {rows}{files}:{}", paths(&work.files, work.file_count)))?;
    }
    if work.file_count + work.removal_count == 0 && work.problems.is_empty() && !is_stream {
        out.say("There is no new file to send.")?;
    }
    if work.removal_count > 0 {
        let removals = paths(&work.removals, work.removal_count);
        out.say(format_args!("Would remove {}:{removals}", count(work.removal_count, "file")))?;
    }
    warn_all(&work.warnings);
    let problems: String = work.problems.iter().map(|problem| format!("\n- {problem}")).collect();
    if !plan.allowed {
        if !problems.is_empty() {
            warn(format_args!("error: Once it is allowed, a run would still fail.{problems}"));
        }
        return Err(denials::of_export(api, export, &plan.denials));
    }
    if !problems.is_empty() {
        bail!("The gate allows it, but a run would fail.{problems}");
    }
    out.say("The gate allows it.")
}

fn status(api: &Client, out: Printer, status: &ExportStatus) -> Result<()> {
    out.json(status)?;
    let (out, last) = (out.for_people(), status.last_job.as_ref());
    let stream = status.stream.as_ref();
    let shown = json!({
        "running": status.running,
        "recalled": status.hold.as_ref().map(|hold| json!({ "by": hold.recalled_by, "at": hold.recalled_time, "reason": hold.reason })),
        "pendingTransactions": stream.is_none().then_some(status.pending_transactions),
        "lag": stream.map(|stream| stream.lag),
        "recordsSkipped": stream.map(|stream| stream.records_skipped),
        "recordsDropped": stream.map(|stream| stream.records_dropped),
        "lastJob": last.map(|job| job.job_status),
        "lastBuild": last.map(|job| &job.build_rid),
        "lastError": match stream {
            Some(stream) => stream.last_error.as_ref(),
            None => last.and_then(|job| job.error.as_ref()).map(|error| &error.error_description),
        },
    });
    out.fields(api, &shown)?;
    let Some(stream) = stream else { return Ok(()) };
    warn_all(&stream.warnings);
    out.say("")?;
    let columns =
        [("PARTITION", "/partition"), ("POSITION", "/position"), ("END", "/endOffset"), ("LAG", "/lag")];
    out.table(api, &stream.partitions, &columns)
}
