//! Imports.

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use outgate_model::import::{ImportConfig, OnChanged};
use outgate_model::query::Placement;
use outgate_model::resource::ResourceKind::{Connection, Import as KIND};
use outgate_wire::exports::ResetOutcome;
use outgate_wire::imports::{Import, ImportPreview, PreviewImport, PreviewNextRun, SaveImport};
use serde::Serialize;
use serde_json::{Value, json};

use super::builds::{History, Run};
use super::parse_options::ParseOptions;
use super::query_options::output_dataset;
use super::resources::{self, Sharing};
use crate::client::{Client, route};
use crate::failure::usage;
use crate::options::{named, overlay};
use crate::output::{Printer, count, warn, warn_all};
use crate::resave;

#[derive(Subcommand)]
pub enum Command {
    /// Saves an import
    Create(Box<Save>),
    /// Changes the options that are given, and makes you its last editor
    Update(Box<Save>),
    /// Shows what an import's next run would bring, or what the options would; saves nothing
    Preview {
        name: Option<String>,
        #[command(flatten)]
        source: Box<Source>,
        /// The most rows to show
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Commits what it finds to its dataset
    Run(Run),
    /// Makes its next run bring every object again
    Reset { name: String },
    /// Lists imports
    List,
    /// Shows an import
    Get { name: String },
    /// Lists its runs, newest first
    History(History),
    /// Deletes an import. Its dataset stays
    Delete { name: String },
    #[command(flatten)]
    Sharing(Sharing),
}

#[derive(Args)]
pub struct Save {
    name: String,
    /// The dataset that takes the files, created if need be
    #[arg(long, value_name = "DATASET")]
    dataset: Option<String>,
    /// What a run's files do to those that are there; append by default
    #[arg(long, value_parser = named::<Placement>())]
    placement: Option<Placement>,
    #[command(flatten)]
    source: Source,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The connection that holds the files
    #[arg(long, value_name = "CONNECTION")]
    #[serde(skip)]
    from: Option<String>,
    /// A folder under the connection's own
    #[arg(long, value_name = "FOLDER")]
    prefix: Option<String>,
    /// Which paths under it, such as '*.csv' or '**/*.csv'; all by default
    #[arg(long, value_name = "PATTERN")]
    glob: Option<String>,
    /// Leaves out what earlier runs brought; by default, only when appending
    #[arg(long)]
    incremental: Option<bool>,
    /// What appending does with an object that has changed since it was imported; replace by default
    #[arg(long, value_parser = named::<OnChanged>())]
    on_changed: Option<OnChanged>,
    /// A larger object fails the run; 16 GiB by default
    #[arg(long, value_name = "N")]
    max_object_bytes: Option<u64>,
    /// Puts a setting back to its default, such as schema or null-marker; repeatable
    #[arg(long, value_name = "SETTING")]
    #[serde(skip)]
    unset: Vec<String>,
    #[command(flatten)]
    #[serde(skip)]
    parsing: ParseOptions,
}

impl Source {
    /// The options that were given, laid over `old`.
    fn config(self, old: Option<&ImportConfig>) -> Result<ImportConfig> {
        let mut base = old.map_or(json!({ "type": "files" }), |old| json!(old));
        for setting in &self.unset {
            let is_named = |field: &&String| field.eq_ignore_ascii_case(&setting.replace('-', ""));
            let field = base.as_object().and_then(|fields| fields.keys().skip(1).find(is_named).cloned());
            base[field.ok_or_else(|| usage(format!("The import has no setting `{setting}` to unset.")))?] =
                Value::Null;
        }
        let base = overlay(base, &self, "an import")?;
        overlay(base, &self.parsing.read()?, "an import")
    }
}

fn fetch(api: &Client, name: &str) -> Result<Import> {
    api.get(&route(KIND, &api.rid(KIND, name)?))
}

impl Save {
    fn create(self, api: &Client) -> Result<Import> {
        let (Some(from), Some(dataset)) = (self.source.from.clone(), self.dataset) else {
            return Err(usage(
                "Give the connection as --from, and the dataset that takes its files as --dataset.",
            ));
        };
        let (connection, (folder, name)) = (api.resource(&[Connection], &from)?, api.place(&self.name)?);
        let config = self.source.config(None)?;
        let near = folder.clone().unwrap_or(connection.parent_folder_rid);
        let request = SaveImport {
            display_name: name.to_owned(),
            parent_folder_rid: folder,
            connection_rid: connection.rid,
            dataset_rid: output_dataset(api, &dataset, Some(near))?,
            placement: self.placement,
            config,
        };
        api.save(KIND, None, &request)
    }

    fn update(self, api: &Client) -> Result<Import> {
        let old = fetch(api, &self.name)?;
        let (rid, mut request) = (old.rid.clone(), resave::import(old));
        if let Some(from) = &self.source.from {
            request.connection_rid = api.rid(Connection, from)?;
        }
        request.placement = self.placement.or(request.placement);
        request.config = self.source.config(Some(&request.config))?;
        if let Some(dataset) = &self.dataset {
            request.dataset_rid = output_dataset(api, dataset, request.parent_folder_rid.clone())?;
        }
        api.save(KIND, Some(&rid), &request)
    }
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let report = |verb: &str, import: Import| {
            let [path, from, into] = [&import.rid, &import.connection_rid, &import.dataset_rid]
                .map(|rid| api.name_of(rid.as_str()));
            out.done(&import, format_args!("{verb} the import {path}, from {from} into {into}."))
        };
        match self {
            Self::Create(save) => report("Created", save.create(api)?),
            Self::Update(save) => report("Saved", save.update(api)?),
            Self::Preview { name, source, limit } => show(out, &preview(api, name, *source, limit)?),
            Self::Run(command) => command.run(api, out, KIND),
            Self::Reset { name } => {
                let outcome: ResetOutcome =
                    api.act(&format!("{}/reset", route(KIND, &api.rid(KIND, &name)?)))?;
                warn_all(&outcome.warnings);
                out.done(&outcome, "Its next run brings every object again.")
            }
            Self::List => {
                let columns =
                    [("FROM", "@/connectionRid"), ("INTO", "@/datasetRid"), ("PLACEMENT", "/placement")];
                resources::list(api, out, KIND, &columns)
            }
            Self::Get { name } => out.fields(api, &json!(fetch(api, &name)?)),
            Self::History(command) => command.run(api, out, KIND),
            Self::Delete { name } => resources::delete(api, out, KIND, &name),
            Self::Sharing(command) => command.run(api, out, KIND),
        }
    }
}

/// With options that change a saved import, it shows all that matches, imported or not.
fn preview(api: &Client, name: Option<String>, source: Source, limit: usize) -> Result<ImportPreview> {
    let saved = name.map(|name| fetch(api, &name)).transpose()?;
    let connection_rid = match (&source.from, &saved) {
        (Some(from), _) => api.rid(Connection, from)?,
        (None, Some(saved)) => saved.connection_rid.clone(),
        (None, None) => return Err(usage("Name an import, or give a connection as --from.")),
    };
    let (config, row_limit) = (source.config(saved.as_ref().map(|saved| &saved.config))?, Some(limit));
    match saved.filter(|saved| saved.config == config && saved.connection_rid == connection_rid) {
        Some(saved) => {
            api.post(&format!("{}/preview", route(KIND, &saved.rid)), &PreviewNextRun { row_limit })
        }
        None => api.post("imports/preview", &PreviewImport { connection_rid, config, row_limit }),
    }
}

fn show(out: Printer, preview: &ImportPreview) -> Result<()> {
    out.json(preview)?;
    warn_all(&preview.warnings);
    let ImportPreview { objects, object_count, byte_count, labels, columns, rows, notes, .. } = preview;
    out.say(format_args!("{} to import ({}).", count(*object_count, "object"), HumanBytes(*byte_count)))?;
    objects
        .iter()
        .try_for_each(|it| out.say(format_args!("  {} ({})", it.name, HumanBytes(it.size_bytes))))?;
    if *object_count > objects.len() as u64 {
        warn("These are the first of them.");
    }
    labels.iter().try_for_each(|carried| out.say(format_args!("The data carries the {}.", carried.label)))?;
    notes.iter().try_for_each(|note| out.say(note))?;
    if columns.is_empty() {
        return Ok(());
    }
    out.say("")?;
    let names = columns.iter().map(|column| column.name.as_str()).collect();
    let types = columns.iter().map(|column| column.data_type.as_str()).collect();
    let rows = rows.iter().map(|row| row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect());
    out.grid([names, types].into_iter().chain(rows))
}
