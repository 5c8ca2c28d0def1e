//! From options to a saved query.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use outgate_model::ids::{LabelId, Rid};
use outgate_model::query::{OutputFormat, Placement};
use outgate_model::resource::ResourceKind::{self, Dataset};
use outgate_wire::queries::{Query, SaveQuery};
use serde::Serialize;
use serde_json::json;

use super::datasets;
use crate::client::{Client, Directory};
use crate::failure::usage;
use crate::options::{named, overlay, read_text};
use crate::resave;

#[derive(Args, Default, PartialEq)]
pub struct Statement {
    /// One SELECT
    #[arg(long)]
    sql: Option<String>,
    /// A file that holds it
    #[arg(long, value_name = "FILE", conflicts_with = "sql")]
    sql_file: Option<PathBuf>,
    /// A dataset that it reads, known to the SQL by its name or as ALIAS; repeatable
    #[arg(long, value_name = "[ALIAS=]DATASET")]
    input: Vec<String>,
}

#[derive(Args, Serialize, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct QueryOptions {
    #[command(flatten)]
    #[serde(skip)]
    statement: Statement,
    /// The dataset that takes the result, created if need be; by default, the query's name and -result
    #[arg(long, value_name = "DATASET")]
    #[serde(skip)]
    output: Option<String>,
    /// What a run's rows do to those that are there; replace by default
    #[arg(long, value_parser = named::<Placement>())]
    placement: Option<Placement>,
    /// Of the result; parquet by default
    #[arg(long, value_parser = named::<OutputFormat>())]
    format: Option<OutputFormat>,
    /// Compresses CSV or JSON Lines
    #[arg(long)]
    gzip: Option<bool>,
    /// The result's one file; {date} or {date:%Y%m%d} stands for the run's date
    #[arg(long, value_name = "PATH")]
    file_name: Option<String>,
    /// Of that date; UTC by default
    #[arg(long = "timezone", value_name = "ZONE")]
    time_zone: Option<String>,
    /// An hour by default
    #[arg(long, value_name = "N")]
    time_limit_seconds: Option<u64>,
    /// A label that the result does not inherit along that input; needs DECLASSIFY. Repeatable;
    /// `none` stops none
    #[arg(long, value_name = "ALIAS=LABEL")]
    #[serde(skip)]
    stop_label: Option<Vec<String>>,
}

pub fn no_sql() -> anyhow::Error {
    usage("Give the SELECT as --sql or --sql-file, and each dataset that it reads as --input.")
}

impl Statement {
    pub fn sql(&self) -> Result<Option<String>> {
        self.sql_file.as_deref().map_or_else(|| Ok(self.sql.clone()), |path| read_text(path).map(Some))
    }

    pub fn inputs(&self, api: &Client) -> Result<BTreeMap<String, Rid>> {
        let mut inputs = BTreeMap::new();
        for input in &self.input {
            let (alias, name) =
                input.split_once('=').map_or((None, input.as_str()), |(alias, name)| (Some(alias), name));
            let dataset = api.resource(&[Dataset], name)?;
            let alias = alias.map_or(dataset.display_name, str::to_owned);
            if inputs.insert(alias.clone(), dataset.rid).is_some() {
                return Err(usage(format!("Two inputs are both `{alias}`. Give one as OTHER=DATASET.")));
            }
        }
        Ok(inputs)
    }
}

fn stopped_labels(api: &Client, pairs: &[String]) -> Result<BTreeMap<String, Vec<LabelId>>> {
    let mut stopped = BTreeMap::<_, Vec<_>>::new();
    for pair in pairs.iter().filter(|pair| *pair != "none") {
        let (alias, label) =
            pair.split_once('=').ok_or_else(|| usage("Write --stop-label as ALIAS=LABEL."))?;
        stopped.entry(alias.to_owned()).or_default().push(api.id(Directory::LABELS, label)?);
    }
    Ok(stopped)
}

impl QueryOptions {
    /// Creates the query `name` or, given `old`, changes the options that are given.
    pub fn save(self, api: &Client, name: &str, old: Option<Query>) -> Result<Query> {
        let (sql, inputs) = (self.statement.sql()?, self.statement.inputs(api)?);
        let stopped = self.stop_label.as_deref().map(|pairs| stopped_labels(api, pairs)).transpose()?;
        let old_rid = old.as_ref().map(|old| old.rid.clone());
        let mut request = match old {
            Some(Query { sql: None, .. }) if sql.is_none() => {
                anyhow::bail!(
                    "The query's SQL is shown only to those who may read all its datasets. Ask for access, or give new SQL."
                )
            }
            Some(old) => {
                let mut request = resave::query(old);
                if let Some(output) = &self.output {
                    request.output_dataset_rid =
                        output_dataset(api, output, request.parent_folder_rid.clone())?;
                }
                json!(request)
            }
            None if sql.is_none() => return Err(no_sql()),
            None => {
                let (folder, name) = api.place(name)?;
                let first_input =
                    inputs.values().next().map(|rid| api.resource(&[], rid.as_str())).transpose()?;
                let near = folder.clone().or(first_input.map(|input| input.parent_folder_rid));
                let output = match &self.output {
                    Some(output) => output.clone(),
                    None => {
                        api.path_in(&near.clone().unwrap_or_else(Rid::root), &format!("{name}-result"))?
                    }
                };
                json!({
                    "displayName": name,
                    "parentFolderRid": folder,
                    "inputs": {},
                    "outputDatasetRid": output_dataset(api, &output, near)?,
                    "placement": Placement::Replace,
                })
            }
        };
        let given = [
            ("sql", json!(sql)),
            ("inputs", json!((!inputs.is_empty()).then_some(inputs))),
            ("stoppedLabels", json!(stopped)),
        ];
        for (field, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
            request[field] = value;
        }
        api.save(ResourceKind::Query, old_rid.as_ref(), &overlay::<SaveQuery>(request, &self, "a query")?)
    }
}

pub fn output_dataset(api: &Client, name: &str, folder: Option<Rid>) -> Result<Rid> {
    match api.find_resource(&[Dataset], name)? {
        Some(found) => Ok(found.rid),
        None => Ok(datasets::create(api, name, folder.unwrap_or_else(Rid::root))?.rid),
    }
}
