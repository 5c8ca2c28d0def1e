//! Imports.

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use outgate_model::ids::Rid;
use outgate_model::import::ImportConfig;
use outgate_model::query::Placement;
use outgate_model::resource::ResourceKind::{Connection, Import as KIND, Schedule};
use outgate_wire::exports::ResetOutcome;
use outgate_wire::imports::{
    Import, ImportPreview, PreviewImport, PreviewNextRun, SaveImport, UnsavedConnection,
};
use outgate_wire::schedules::SaveSchedule;
use serde_json::{Value, json};

use super::builds::{History, Run, build_of};
use super::import_options::Source;
use super::query_options::output_dataset;
use super::resources::{self, Sharing};
use super::treasure_data;
use crate::client::{Client, route};
use crate::failure::usage;
use crate::options::named;
use crate::output::{Printer, count, warn, warn_all};
use crate::resave;
use crate::when::When;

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
    /// Makes its next run bring everything again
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
    /// The dataset that takes the data, created if need be
    #[arg(long, value_name = "DATASET")]
    dataset: Option<String>,
    /// What a run's files do to those that are there; append by default
    #[arg(long, value_parser = named::<Placement>())]
    placement: Option<Placement>,
    /// Also schedules it: five fields, or @hourly, @daily or @monthly
    #[arg(long, value_name = "EXPRESSION")]
    cron: Option<String>,
    /// The zone of --cron and of the days of --time-column; UTC by default
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Runs this long after each time of --cron
    #[arg(long, value_name = "SECONDS", requires = "cron")]
    delay: Option<u32>,
    #[command(flatten)]
    source: Source,
}

fn fetch(api: &Client, name: &str) -> Result<Import> {
    api.get(&route(KIND, &api.rid(KIND, name)?))
}

impl Save {
    fn create(self, api: &Client, out: Printer) -> Result<Import> {
        let Some(dataset) = self.dataset else {
            return Err(usage("Give the dataset that takes the data as --dataset."));
        };
        let (folder, name) = api.place(&self.name)?;
        let (from, file) = (self.source.from.clone(), treasure_data::read(&self.source.bigquery)?);
        let config = self.source.config(file.as_ref().map(|file| &file.config), self.timezone.as_deref())?;
        let has_days = matches!(&config, ImportConfig::Bigquery(rows) if rows.time_column.is_some());
        if self.timezone.is_some() && self.cron.is_none() && !has_days {
            return Err(usage(
                "--timezone needs --cron or --time-column. For the times in files, give --time-zone.",
            ));
        }
        let when =
            When { cron: self.cron, time_zone: self.timezone, delay_seconds: self.delay, ..When::default() };
        let trigger = when
            .cron
            .is_some()
            .then(|| when.to_trigger(&|_, _| Err(usage("Only a time starts it."))))
            .transpose()?;
        trigger.iter().try_for_each(|trigger| {
            trigger.check(chrono::Utc::now()).map_err(|cause| usage(cause.to_string()))
        })?;
        let (connection_rid, near) = match (file, from) {
            (Some(file), _) => {
                let near = folder.clone().unwrap_or_else(Rid::root);
                (file.connect(api, &near, &format!("{name}-bigquery"))?, near)
            }
            (None, Some(from)) => api
                .resource(&[Connection], &from)
                .map(|it| (it.rid, folder.clone().unwrap_or(it.parent_folder_rid)))?,
            (None, None) => {
                return Err(usage("Give the connection as --from, or a Treasure Data file as --from-td."));
            }
        };
        let request = SaveImport {
            display_name: name.clone(),
            parent_folder_rid: folder,
            connection_rid,
            dataset_rid: output_dataset(api, &dataset, Some(near))?,
            placement: self.placement,
            config,
        };
        let import: Import = api.save(KIND, None, &request)?;
        if trigger.is_some() {
            let schedule = SaveSchedule {
                display_name: Some(format!("{name}-schedule")),
                description: None,
                parent_folder_rid: Some(import.parent_folder_rid.clone()),
                action: build_of(vec![import.rid.clone()]),
                trigger,
                scope_mode: None,
                task: None,
            };
            api.save::<Value>(Schedule, None, &schedule)?;
            out.say(format_args!("Created the schedule {name}-schedule."))?;
        }
        Ok(import)
    }

    fn update(self, api: &Client) -> Result<Import> {
        if self.cron.is_some() || self.source.bigquery.from_td.is_some() {
            return Err(usage(
                "--cron and --from-td are for a new import. Change its schedule with `outgate schedule update`.",
            ));
        }
        let old = fetch(api, &self.name)?;
        let (rid, mut request) = (old.rid.clone(), resave::import(old));
        if let Some(from) = &self.source.from {
            request.connection_rid = api.rid(Connection, from)?;
        }
        request.placement = self.placement.or(request.placement);
        request.config = self.source.config(Some(&request.config), self.timezone.as_deref())?;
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
            Self::Create(save) => report("Created", save.create(api, out)?),
            Self::Update(save) => report("Saved", save.update(api)?),
            Self::Preview { name, source, limit } => show(out, &preview(api, name, *source, limit)?),
            Self::Run(command) => command.run(api, out, KIND),
            Self::Reset { name } => {
                let outcome: ResetOutcome =
                    api.act(&format!("{}/reset", route(KIND, &api.rid(KIND, &name)?)))?;
                warn_all(&outcome.warnings);
                out.done(&outcome, "Its next run brings everything again.")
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
    let (saved, row_limit) = (name.map(|name| fetch(api, &name)).transpose()?, Some(limit));
    if let Some(file) = treasure_data::read(&source.bigquery)? {
        let parent_folder_rid = saved.map_or_else(Rid::root, |saved| saved.parent_folder_rid);
        let (config, configuration) = (source.config(Some(&file.config), None)?, file.connection);
        let connection = Some(UnsavedConnection { parent_folder_rid, configuration });
        return api
            .post("imports/preview", &PreviewImport { connection_rid: None, connection, config, row_limit });
    }
    let connection_rid = match (&source.from, &saved) {
        (Some(from), _) => api.rid(Connection, from)?,
        (None, Some(saved)) => saved.connection_rid.clone(),
        (None, None) => return Err(usage("Name an import, or give --from or --from-td.")),
    };
    let config = source.config(saved.as_ref().map(|saved| &saved.config), None)?;
    match saved.filter(|saved| saved.config == config && saved.connection_rid == connection_rid) {
        Some(saved) => {
            api.post(&format!("{}/preview", route(KIND, &saved.rid)), &PreviewNextRun { row_limit })
        }
        None => api.post(
            "imports/preview",
            &PreviewImport { connection_rid: Some(connection_rid), connection: None, config, row_limit },
        ),
    }
}

fn show(out: Printer, preview: &ImportPreview) -> Result<()> {
    out.json(preview)?;
    warn_all(&preview.warnings);
    let ImportPreview { objects, object_count, byte_count, labels, columns, rows, notes, .. } = preview;
    if *object_count > 0 || columns.is_empty() {
        out.say(format_args!("{} to import ({}).", count(*object_count, "object"), HumanBytes(*byte_count)))?;
    }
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
