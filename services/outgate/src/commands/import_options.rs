//! From options to an import's configuration.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use outgate_model::import::{ImportConfig, OnChanged};
use serde::Serialize;
use serde_json::{Value, json};

use super::parse_options::ParseOptions;
use crate::failure::usage;
use crate::options::{named, overlay};

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The connection that holds the data
    #[arg(long, value_name = "CONNECTION")]
    #[serde(skip)]
    pub from: Option<String>,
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
    #[command(flatten)]
    #[serde(skip)]
    pub bigquery: BigqueryOptions,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
#[command(next_help_heading = "BigQuery")]
pub struct BigqueryOptions {
    /// A Treasure Data bigquery_v2 YAML file, in place of --from; other options are laid over it
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    #[serde(skip)]
    pub from_td: Option<PathBuf>,
    /// With --from-td, the URL of a service other than Google's
    #[arg(long, value_name = "URL", requires = "from_td")]
    #[serde(skip)]
    pub endpoint: Option<String>,
    /// The BigQuery dataset; by default, the connection's
    #[arg(long, value_name = "NAME")]
    #[serde(rename = "dataset")]
    source_dataset: Option<String>,
    /// A table to read
    #[arg(long, value_name = "NAME", conflicts_with = "sql")]
    table: Option<String>,
    /// A SELECT to run
    #[arg(long, value_name = "TEXT")]
    #[serde(rename = "query")]
    sql: Option<String>,
    /// A CREATE TEMP FUNCTION statement for it; repeatable
    #[arg(long, value_name = "TEXT")]
    udf: Option<Vec<String>>,
    /// Takes the query for legacy SQL
    #[arg(long)]
    use_legacy_sql: Option<bool>,
    /// Lets BigQuery answer from its cache; on by default
    #[arg(long)]
    use_query_cache: Option<bool>,
    /// An INTEGER or TIMESTAMP that only grows, so that a run brings only new rows
    #[arg(long, value_name = "COLUMN")]
    incremental_column: Option<String>,
    /// A bucket for large results to go through
    #[arg(long, value_name = "NAME")]
    gcs_bucket: Option<String>,
    /// A folder in that bucket
    #[arg(long, value_name = "FOLDER")]
    gcs_path_prefix: Option<String>,
    /// Gives each day of this column a folder; the days are those of --timezone
    #[arg(long, value_name = "COLUMN")]
    pub time_column: Option<String>,
    /// Adds a column with the time of the import
    #[arg(long, value_name = "NAME")]
    add_time: Option<String>,
}

impl Source {
    /// The options that were given, laid over `old`. `zone` is that of the days of a time column, if there is one.
    pub fn config(self, old: Option<&ImportConfig>, zone: Option<&str>) -> Result<ImportConfig> {
        let BigqueryOptions { table, sql, .. } = &self.bigquery;
        let is_rows = table.is_some() || sql.is_some();
        let mut base =
            old.map_or(json!({ "type": if is_rows { "bigquery" } else { "files" } }), |old| json!(old));
        for setting in &self.unset {
            let is_named = |field: &&String| field.eq_ignore_ascii_case(&setting.replace('-', ""));
            let field = base.as_object().and_then(|fields| fields.keys().skip(1).find(is_named).cloned());
            base[field.ok_or_else(|| usage(format!("The import has no setting `{setting}` to unset.")))?] =
                Value::Null;
        }
        if is_rows && base["type"] == "bigquery" {
            (base["table"], base["query"]) = (Value::Null, Value::Null);
        }
        let what = format!("an import of the type {}", base["type"].as_str().unwrap_or_default());
        let mut base: Value = overlay(overlay(base, &self, &what)?, &self.bigquery, &what)?;
        if let Some(zone) = zone.filter(|_| base["timeColumn"].is_string()) {
            base["timeZone"] = zone.into();
        }
        overlay(base, &self.parsing.read()?, &what)
    }
}
