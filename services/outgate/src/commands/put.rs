//! `dataset put`: from local files to one transaction.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use clap::{Args, ValueEnum};
use futures::{StreamExt, TryStreamExt};
use indicatif::{HumanBytes, ProgressBar};
use outgate_lake::{check_parsing, format_of};
use outgate_model::dataset::TransactionType;
use outgate_model::ids::Rid;
use outgate_model::parsing::{FileFormat, Parsing};
use outgate_model::path::{check_path, is_table_data};
use outgate_model::resource::ResourceKind::{Dataset, Stream};
use outgate_wire::datasets::{CreateTransaction, File};
use parking_lot::Mutex;
use reqwest::{Body, Method};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;
use walkdir::{DirEntry, WalkDir};

use super::datasets::{self, BranchOf, Which};
use super::parse_options::ParseOptions;
use crate::client::{Client, segment};
use crate::failure::usage;
use crate::output::{self, BYTES_BAR, Printer, count};
use crate::server::interrupted;

const UPLOADS_AT_ONCE: usize = 8;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Args)]
pub struct Put {
    #[command(flatten)]
    which: Which,
    /// Files, and folders whose files keep their relative paths
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Sends every file given, as this type. By default, only what changed goes, as the narrowest type
    /// that fits
    #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
    kind: Option<PutType>,
    /// A dataset or stream that the files were made from, whose labels they inherit; repeatable
    #[arg(long, value_name = "NAME")]
    input: Vec<String>,
    #[command(flatten)]
    parsing: ParseOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum PutType {
    /// Starts a new view with just these files
    Snapshot,
    /// Adds files; none may be in the view
    Append,
    /// Adds or replaces files
    Update,
}

struct LocalFile {
    place: PathBuf,
    size: u64,
}

/// By their paths in the dataset.
type LocalFiles = BTreeMap<String, LocalFile>;

impl Put {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let parsing = self.parsing.read()?;
        check_parsing(&parsing).map_err(|error| usage(error.to_string()))?;
        let mut files = find_files(&self.paths, &api.data_dir)?;
        let input_rids = api.rids(&[Dataset, Stream], &self.input)?;
        let found = api.find_resource(&[Dataset], &self.which.name)?;
        let is_new = found.is_none();
        let dataset = match found {
            Some(found) => found.rid,
            None => datasets::create(api, &self.which.name, Rid::root())?.rid,
        };
        let name = api.name_of(dataset.as_str());
        let branch = BranchOf { api, dataset, branch: self.which.branch };
        let view: Vec<File> = match self.kind {
            None | Some(PutType::Append) => api.list(&branch.route("files")?)?,
            Some(_) => vec![],
        };
        let view: HashMap<_, _> = view.iter().map(|file| (&file.path, file)).collect();

        let given = files.len() as u64;
        if self.kind.is_none() {
            drop_unchanged(&mut files, &view)?;
        }
        let transaction_type = match (self.kind, files.keys().find(|path| view.contains_key(path))) {
            (Some(PutType::Append), Some(path)) => {
                bail!("`{path}` is in {name} already. Leave --type out to send only what changed.")
            }
            (Some(PutType::Snapshot), _) => TransactionType::Snapshot,
            (Some(PutType::Update), _) | (None, Some(_)) => TransactionType::Update,
            (None, None) if view.is_empty() => TransactionType::Snapshot,
            (Some(PutType::Append) | None, None) => TransactionType::Append,
        };
        let (sent, bytes) = (files.len() as u64, files.values().map(|file| file.size).sum());
        let mut outcome = json!({ "datasetRid": branch.dataset, "filesSent": sent, "bytesSent": bytes });
        // Inputs are recorded even with no new file, or their labels would be missed.
        if files.is_empty() && input_rids.is_empty() {
            out.say(format_args!("Nothing changed: {name} has every file already."))?;
            return conclude(&branch, out, outcome, parsing, false);
        }
        let stopped = interrupted(&api.runtime)?;
        let request = CreateTransaction { transaction_type, input_rids };
        outcome["transaction"] = json!(branch.transact(&request, |open| {
            let bar = output::progress(BYTES_BAR, bytes, "Uploading")?;
            let uploads =
                futures::stream::iter(&files).map(|(path, file)| upload(&branch, open, path, file, &bar));
            api.runtime.block_on(async {
                tokio::select! {
                    outcome = uploads.buffer_unordered(UPLOADS_AT_ONCE).try_collect() => outcome,
                    () = stopped => Err(anyhow!("Interrupted. Nothing was committed.")),
                }
            })
        })?);
        // The signals no longer end the process by themselves, and detection can take long. The watch ends with
        // this command, since the demo goes on after it.
        let stopped = interrupted(&api.runtime)?;
        let _watch = AbortOnDropHandle::new(api.runtime.spawn(async {
            stopped.await;
            output::warn("Interrupted. The files are committed.");
            std::process::exit(1)
        }));
        let unchanged = if given > sent { format!("; {} unchanged", given - sent) } else { String::new() };
        let what = format!("{} ({})", count(sent, "file"), HumanBytes(bytes));
        out.say(format_args!("Committed {what} to {name} as {transaction_type}{unchanged}."))?;
        let replaces_text = |path: &String| {
            format_of(path).is_some() && transaction_type != TransactionType::Append && !is_new
        };
        let is_table = files.keys().any(|path| is_text_table(path) || replaces_text(path));
        conclude(&branch, out, outcome, parsing, is_table)
    }
}

/// A `.json` file is more often a document than a table.
fn is_text_table(path: &str) -> bool {
    let is_document = path.to_lowercase().trim_end_matches(".gz").ends_with(".json");
    is_table_data(path) && !is_document && format_of(path).is_some_and(|format| format != FileFormat::Parquet)
}

/// Detects the schema. The files are stored whatever comes of it, so only settings that were given make it an error.
fn conclude(
    branch: &BranchOf,
    out: Printer,
    mut outcome: Value,
    parsing: Parsing,
    is_table: bool,
) -> Result<()> {
    let has_settings = parsing != Parsing::default();
    if parsing.format == Some(FileFormat::Raw) || !(is_table || has_settings) {
        return out.json(&outcome);
    }
    let found = branch.detect(parsing, !has_settings);
    outcome["detection"] = json!(found.as_ref().ok());
    out.json(&outcome)?;
    let command = format!("outgate dataset detect-schema {}", branch.api.word_for(&branch.dataset));
    match found {
        Ok(found) => datasets::show_detected(branch.api, out, &found),
        Err(error) if has_settings => {
            bail!("The files are stored, but make no table. {error}\nThen run: {command} [OPTIONS]")
        }
        Err(error) => {
            output::warn(format_args!(
                "warning: The files make no table yet. {error}\nThen run: {command} [OPTIONS]"
            ));
            Ok(())
        }
    }
}

/// The server's own files hold its keys, so they are left out of any folder that has them.
fn find_files(roots: &[PathBuf], data_dir: &Path) -> Result<LocalFiles> {
    let own_files = data_dir.canonicalize().ok();
    let is_own = |entry: &DirEntry| {
        own_files.is_some() && entry.file_type().is_dir() && entry.path().canonicalize().ok() == own_files
    };
    let mut files = LocalFiles::new();
    for root in roots {
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(|entry| !is_own(entry)) {
            let entry = entry.map_err(|error| match (error.path(), error.io_error()) {
                (Some(path), Some(cause)) => anyhow!("Cannot read {}: {cause}", path.display()),
                _ => anyhow!("{error}"),
            })?;
            let (kind, place) = (entry.file_type(), entry.path());
            if kind.is_dir() {
                continue;
            }
            ensure!(
                kind.is_file(),
                "{} is not a regular file. Save its content to one first.",
                place.display()
            );
            let path =
                if entry.depth() == 0 { entry.file_name() } else { place.strip_prefix(root)?.as_os_str() };
            let path = path
                .to_str()
                .with_context(|| format!("The name {} is not UTF-8. Rename it.", place.display()))?;
            check_path(path)
                .map_err(|why| anyhow!("{} cannot be stored: {why}. Rename it.", place.display()))?;
            let file = LocalFile { place: place.to_owned(), size: entry.metadata()?.len() };
            if let Some(other) = files.insert(path.to_owned(), file) {
                let (first, second) = (other.place.display(), place.display());
                return Err(usage(format!(
                    "{first} and {second} would both be `{path}`. Give a folder above them."
                )));
            }
        }
    }
    ensure!(
        !files.is_empty(),
        "There is no file there. To take files out of a dataset, use `outgate dataset remove`."
    );
    Ok(files)
}

fn drop_unchanged(files: &mut LocalFiles, view: &HashMap<&String, &File>) -> Result<()> {
    let alike: Vec<_> = view
        .values()
        .filter(|stored| files.get(&stored.path).is_some_and(|file| file.size == stored.size_bytes))
        .collect();
    let bar = output::progress(BYTES_BAR, alike.iter().map(|stored| stored.size_bytes).sum(), "Comparing")?;
    for stored in alike {
        let place = &files[&stored.path].place;
        let hash = std::fs::File::open(place).and_then(|file| sha256(bar.wrap_read(file)));
        if hash.with_context(|| format!("Cannot read {}", place.display()))? == stored.sha256 {
            files.remove(&stored.path);
        }
    }
    Ok(())
}

fn sha256(mut file: impl Read) -> io::Result<String> {
    let (mut hash, mut chunk) = (Sha256::new(), vec![0; CHUNK_BYTES]);
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(&chunk[..length]),
        }
    }
}

async fn upload(
    to: &BranchOf<'_>,
    transaction: &Rid,
    path: &str,
    file: &LocalFile,
    bar: &ProgressBar,
) -> Result<()> {
    let place = file.place.display();
    let content = tokio::fs::File::open(&file.place).await.with_context(|| format!("Cannot read {place}"))?;
    let hash = Arc::new(Mutex::new(Sha256::new()));
    let (hashing, bar) = (hash.clone(), bar.clone());
    let chunks = ReaderStream::with_capacity(content, CHUNK_BYTES).inspect_ok(move |chunk: &Bytes| {
        hashing.lock().update(chunk);
        bar.inc(chunk.len() as u64);
    });
    let route =
        format!("datasets/{}/files/{}/upload?transactionRid={transaction}", to.dataset, segment(path)?);
    let request = to.api.request(Method::POST, &route).header("content-type", "application/octet-stream");
    let stored: File = to.api.send(request.body(Body::wrap_stream(chunks))).await?.json().await?;
    let sent = hex::encode(hash.lock().finalize_reset());
    ensure!(
        stored.sha256 == sent,
        "{place} was changed on its way to the server. Nothing was committed; try again."
    );
    ensure!(
        stored.size_bytes == file.size,
        "{place} is still being written. Nothing was committed; try again."
    );
    Ok(())
}
