//! The audit log.

use std::fs;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use outgate_model::DateTime;
use outgate_model::audit::{AuditFeed, Category, Checkpoint, Outcome};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind::{Dataset, Stream};
use outgate_wire::audit::{AuditFilter, CreateAuditFeed};
use serde_json::Value;

use crate::client::{Client, Directory, is_rid, with_query};
use crate::failure::usage;
use crate::options::{named, read_text, time};
use crate::output::{self, Printer};
use crate::verify::Verify;

#[derive(Subcommand)]
pub enum Command {
    /// Lists the latest events, oldest first
    List(ListEvents),
    /// Downloads the log as JSON Lines or CSV and, if asked, a signed checkpoint and the public key
    Export(ExportLog),
    /// Checks a downloaded log; needs no server
    Verify(Verify),
    /// Keeps a copy of the log, with checkpoints, in a dataset or stream that exports can send on
    #[command(subcommand)]
    Feed(FeedCommand),
}

#[derive(Subcommand)]
pub enum FeedCommand {
    /// Creates the dataset or stream, and fills it from the first event on
    Create {
        name: String,
        /// The marking that it carries, so that only its members can read the log there
        #[arg(long, value_name = "NAME")]
        marking: String,
        /// Makes a stream, for Kafka, in place of a dataset
        #[arg(long)]
        as_stream: bool,
        /// How often new events are added; 60 by default
        #[arg(long, value_name = "N")]
        interval_seconds: Option<u32>,
    },
    /// Lists the feeds
    List,
    /// Adds nothing more to a feed. What it holds stays
    Stop { name: String },
}

#[derive(Args)]
pub struct Filter {
    /// Only what this user did
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only events about this resource, label, user or group
    #[arg(long, value_name = "NAME")]
    resource: Option<String>,
    /// Only events of this category
    #[arg(long, value_parser = named::<Category>())]
    category: Option<Category>,
    /// Only events with this result
    #[arg(long, value_parser = named::<Outcome>())]
    result: Option<Outcome>,
    /// Only events at this time or later
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<DateTime>,
    /// Only events before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<DateTime>,
}

#[derive(Args)]
pub struct ListEvents {
    #[command(flatten)]
    filter: Filter,
    /// The most to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

#[derive(Args)]
pub struct ExportLog {
    /// Where the log goes; by default, standard output
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Where the signed checkpoint goes. The log then ends where it does
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Where the public key goes. If the file exists, the server's key must be the one in it
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// Writes CSV for a spreadsheet, which cannot be verified
    #[arg(long, conflicts_with = "checkpoint")]
    csv: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        match self {
            Self::List(command) => command.run(api, out),
            Self::Export(command) => command.run(api, out),
            Self::Verify(command) => command.run(out),
            Self::Feed(command) => command.run(api, out),
        }
    }
}

/// An id is taken as it is, because the log outlives what it names.
fn id_of_anything(api: &Client, text: String) -> Result<String> {
    if is_rid(&text) || text.parse::<uuid::Uuid>().is_ok() {
        return Ok(text);
    }
    let directories = [Directory::Marking, Directory::Organization, Directory::User, Directory::Group];
    match api.find_resource(&[], &text)? {
        Some(resource) => Ok(resource.rid.to_string()),
        None => api
            .find_id(&directories, &text)?
            .with_context(|| format!("Nothing is named `{text}`. Give its id.")),
    }
}

impl Filter {
    fn resolve(self, api: &Client) -> Result<AuditFilter> {
        Ok(AuditFilter {
            user: self.user,
            resource: self.resource.map(|text| id_of_anything(api, text)).transpose()?,
            category: self.category,
            result: self.result,
            start_time: self.since,
            end_time: self.until,
            newest_first: None,
        })
    }
}

impl ListEvents {
    fn run(self, api: &Client, out: Printer) -> Result<()> {
        let filter = AuditFilter { newest_first: Some(true), ..self.filter.resolve(api)? };
        let mut events = api.list_latest(&with_query("audit/events", &filter)?, self.limit)?;
        events.reverse();
        out.json(&events)?;
        for resources in events.iter_mut().filter_map(|event| event.get_mut("resources")?.as_array_mut()) {
            resources.retain(|id| !id.as_str().is_some_and(crate::client::is_nameless));
        }
        let columns = [
            ("#", "/sequence"),
            ("TIME", "/time"),
            ("USER", "/user/username"),
            ("EVENT", "/name"),
            ("RESULT", "/result"),
            ("ABOUT", "@/resources"),
        ];
        out.for_people().table(api, &events, &columns)
    }
}

fn cannot_write(path: &Path) -> String {
    format!("Cannot write {}", path.display())
}

/// An earlier file stays until this one is whole. A pipe, a device or a link is written through.
fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &fs::File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| Ok(buffered.flush()?))
    };
    let permissions = match fs::symlink_metadata(path) {
        Ok(found) if !found.is_file() => return fill(&fs::File::create(path)?),
        Ok(earlier) => earlier.permissions(),
        Err(_) => fs::Permissions::from_mode(0o666),
    };
    let whole =
        tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(path))?;
    fill(whole.as_file())?;
    Ok(whole.persist(path).map(drop)?)
}

impl ExportLog {
    fn run(self, api: &Client, out: Printer) -> Result<()> {
        let filter = self.filter.resolve(api)?;
        if self.checkpoint.is_some() && filter != AuditFilter::default() {
            return Err(usage(
                "A checkpoint proves only the whole log. Leave out the filters, or --checkpoint.",
            ));
        }
        // Taken first, so that the log holds all that it covers.
        let checkpoint: Checkpoint = api.get("audit/checkpoint")?;
        match &self.public_key {
            Some(path) if path.exists() => ensure!(
                read_text(path)?.trim() == checkpoint.public_key,
                "The server's public key is not the one in {}. Find out why before you trust the log.",
                path.display()
            ),
            Some(path) => {
                fs::write(path, format!("{}\n", checkpoint.public_key)).with_context(|| cannot_write(path))?
            }
            None => {}
        }
        // It ends where the checkpoint does, so that every line is proved.
        let lines = if self.checkpoint.is_some() { checkpoint.sequence.try_into()? } else { usize::MAX };
        let log = BufReader::new(
            api.download(&with_query(if self.csv { "audit/log.csv" } else { "audit/log" }, &filter)?)?,
        );
        let mut log = log.split(b'\n').take(lines).map(|line| line.context("The download broke off"));
        match &self.log {
            Some(path) => write_whole(path, |file| {
                log.try_for_each(|line| Ok(file.write_all(&[&line?[..], b"\n"].concat())?))
            })
            .with_context(|| cannot_write(path))?,
            None => log.try_for_each(|line| output::data_line(&line?))?,
        }
        if let Some(path) = &self.checkpoint {
            fs::write(path, serde_json::to_string_pretty(&checkpoint)? + "\n")
                .with_context(|| cannot_write(path))?;
        }
        let Some(path) = &self.log else { return Ok(()) };
        out.done(&checkpoint, format_args!("Wrote the events to {}.", path.display()))
    }
}

impl FeedCommand {
    fn run(self, api: &Client, out: Printer) -> Result<()> {
        match self {
            Self::Create { name, marking, as_stream, interval_seconds } => {
                let (folder, name) = api.place(&name)?;
                let request = CreateAuditFeed {
                    name,
                    parent_folder_rid: folder.unwrap_or_else(Rid::root),
                    marking_id: api.id(&[Directory::Marking], &marking)?,
                    is_stream: as_stream,
                    interval_seconds,
                };
                let feed: AuditFeed = api.post("audit/feeds", &request)?;
                let word = api.word_for(&feed.rid);
                let next = format!("outgate export create NAME --dataset {word} --to CONNECTION");
                out.done(&feed, format_args!("Created the feed {word}. To send it on, begin with: {next}"))
            }
            Self::List => {
                let columns = [
                    ("PATH", "@/rid"),
                    ("STREAM", "/isStream"),
                    ("EVERY (S)", "/intervalSeconds"),
                    ("UP TO", "/sequence"),
                ];
                out.table(api, &api.list::<Value>("audit/feeds")?, &columns)
            }
            Self::Stop { name } => {
                let feed = api.resource(&[Dataset, Stream], &name)?;
                api.delete(&format!("audit/feeds/{}", feed.rid))?;
                out.done(&feed, format_args!("Nothing more is added to {}.", feed.path))
            }
        }
    }
}
