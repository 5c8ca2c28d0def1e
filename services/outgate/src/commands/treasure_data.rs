//! Reads Treasure Data's `bigquery_v2` YAML files as they are.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use outgate_model::connection::{BigqueryConfig, ConnectionConfig, Secret};
use outgate_model::ids::Rid;
use outgate_model::import::{BigqueryImport, ImportConfig};
use outgate_model::resource::ResourceKind::Connection as KIND;
use outgate_wire::connections::{Connection, CreateConnection, UpdateSecrets};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::import_options::BigqueryOptions;
use crate::client::{Client, route};
use crate::options::read_text;
use crate::output::warn;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "in")]
    input: Input,
    filters: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Input {
    #[serde(rename = "type")]
    kind: String,
    json_keyfile: Option<Value>,
    project_id: String,
    dataset: String,
    import_type: Option<String>,
    table: Option<String>,
    query: Option<String>,
    udf: Option<Vec<Function>>,
    use_legacy_sql: Option<bool>,
    use_query_cache: Option<bool>,
    location: Option<String>,
    incremental: Option<bool>,
    incremental_column: Option<String>,
    export_to_gcs: Option<bool>,
    gcs_bucket: Option<String>,
    gcs_path_prefix: Option<String>,
}

#[derive(Deserialize)]
struct Function {
    function: String,
}

const KEYS: &str = "type json_keyfile project_id dataset import_type table query udf use_legacy_sql use_query_cache \
    location incremental incremental_column export_to_gcs gcs_bucket gcs_path_prefix auth_method";

pub struct Transfer {
    pub connection: ConnectionConfig,
    pub config: ImportConfig,
}

/// An error gives the line, but does not quote it: it may hold the key.
fn parse<T: DeserializeOwned>(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<T> {
    let options = serde_saphyr::options! { duplicate_keys: duplicate_keys, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}

/// The name of the column that the filters add, if they do.
fn added_time(filters: Vec<Value>) -> Result<Option<String>> {
    let is_upload_time = |filter: &Value| {
        filter["type"] == "add_time"
            && filter["from_value"]["mode"] == "upload_time"
            && filter["to_column"]["type"].as_str().is_none_or(|kind| kind == "timestamp")
    };
    match filters.as_slice() {
        [] => Ok(None),
        [filter] if is_upload_time(filter) => {
            Ok(Some(filter["to_column"]["name"].as_str().unwrap_or("time").to_owned()))
        }
        _ => bail!(
            "`filters` may have only one add_time, of a timestamp with the mode upload_time. Do the rest in the query, \
             or give a column that the data has as --time-column."
        ),
    }
}

fn translate(text: &str, endpoint: Option<String>) -> Result<Transfer> {
    type Sections = BTreeMap<String, Value>;
    let [first, last] = [DuplicateKeyPolicy::FirstWins, DuplicateKeyPolicy::LastWins]
        .map(|policy| parse::<Sections>(text, policy));
    let (first, last) = (first?, last?);
    let keys = first.get("in").and_then(Value::as_object).into_iter().flatten();
    for (key, value) in keys {
        if last.get("in").is_some_and(|input| input[key] != *value) {
            bail!("`{key}` is given twice, with different values. Remove one.");
        }
        if !KEYS.split_whitespace().any(|known| known == key) {
            warn(format_args!("warning: `{key}` is not a setting that Outgate knows, and is left out."));
        }
    }
    if ["in", "filters"].iter().any(|section| first.get(*section) != last.get(*section)) {
        bail!("A key is given twice, with different values. Remove one.");
    }
    let File { input, filters } = parse(text, DuplicateKeyPolicy::FirstWins)?;
    if !matches!(input.kind.as_str(), "bigquery_v2" | "bigquery") {
        bail!("Its `type` is not bigquery_v2 or bigquery.");
    }
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let needed = |text, key: &str, why: &str| {
        given(text).map(Some).ok_or_else(|| anyhow!("{why}, so it needs `{key}`."))
    };
    let mut config =
        BigqueryImport { add_time: added_time(filters.unwrap_or_default())?, ..BigqueryImport::default() };
    match input.import_type.as_deref().unwrap_or("table") {
        "table" => config.table = needed(input.table, "table", "Its `import_type` is table")?,
        "query" => {
            config.query = needed(input.query, "query", "Its `import_type` is query")?;
            config.udf = input.udf.map(|all| all.into_iter().map(|it| it.function).collect());
            (config.use_legacy_sql, config.use_query_cache) = (input.use_legacy_sql, input.use_query_cache);
        }
        _ => bail!("Its `import_type` is neither table nor query."),
    }
    if input.incremental == Some(true) {
        config.incremental_column =
            needed(input.incremental_column, "incremental_column", "It is incremental")?;
    }
    match (input.export_to_gcs.unwrap_or(true), given(input.gcs_bucket)) {
        (true, Some(bucket)) => {
            (config.gcs_bucket, config.gcs_path_prefix) = (Some(bucket), given(input.gcs_path_prefix))
        }
        (true, None) => warn("warning: The file names no gcs_bucket, so rows are read directly."),
        (false, _) => {}
    }
    let key = input.json_keyfile.map(|file| file.get("content").unwrap_or(&file).clone());
    let connection = BigqueryConfig {
        project_id: input.project_id,
        dataset: Some(input.dataset),
        location: given(input.location).filter(|location| !location.eq_ignore_ascii_case("UNSPECIFIED")),
        service_account_key: key
            .map(|key| Secret::AsPlaintextValue(key.as_str().map_or_else(|| key.to_string(), str::to_owned))),
        endpoint,
        ..BigqueryConfig::default()
    };
    Ok(Transfer {
        connection: ConnectionConfig::Bigquery(connection),
        config: ImportConfig::Bigquery(config),
    })
}

/// The file that the options name, if they name one.
pub fn read(options: &BigqueryOptions) -> Result<Option<Transfer>> {
    let Some(path) = &options.from_td else { return Ok(None) };
    translate(&read_text(path)?, options.endpoint.clone())
        .map(Some)
        .map_err(|error| anyhow!("{} cannot be used. {error}", path.display()))
}

impl Transfer {
    /// Saves its connection. One that an earlier try left under this name, for the same address, gets its key.
    pub fn connect(mut self, api: &Client, folder: &Rid, name: &str) -> Result<Rid> {
        let Some(found) = api.find_resource(&[KIND], &api.path_in(folder, name)?)? else {
            let (parent_folder_rid, display_name) = (folder.clone(), name.to_owned());
            let request = CreateConnection {
                parent_folder_rid,
                display_name,
                configuration: self.connection,
                worker: None,
            };
            return Ok(api.save::<Connection>(KIND, None, &request)?.rid);
        };
        let route = route(KIND, &found.rid);
        if api.get::<Connection>(&route)?.configuration.address() != self.connection.address() {
            bail!("The connection {} leads elsewhere. Give the import another name.", found.path);
        }
        let secrets = self
            .connection
            .secrets_mut()
            .into_iter()
            .filter_map(|(name, it)| Some((name.to_owned(), it.reveal()?.to_owned())));
        api.post::<Value>(&format!("{route}/updateSecrets"), &UpdateSecrets { secrets: secrets.collect() })?;
        Ok(found.rid)
    }
}
