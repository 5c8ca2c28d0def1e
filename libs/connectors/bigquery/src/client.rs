//! A project's datasets and tables.

use std::collections::HashMap;
use std::time::Duration;

use google_cloud_bigquery_v2::model::{
    Dataset, DatasetList, Table, TableFieldSchema, TableList, TableSchema,
};
use outgate_connector::{Result, network};
use outgate_google::{Api, SignIn};
use outgate_model::connection::BigqueryConfig;
use reqwest::Method;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use url::Url;

use crate::errors::explain;
use crate::names::{TableName, check_dataset, invalid, is_made_of};

const GOOGLE: &str = "https://bigquery.googleapis.com";
/// What a killed process leaves is gone after this, even if no run comes to remove it.
const TEMPORARY_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Client {
    pub config: BigqueryConfig,
    pub api: Api,
    pub endpoint: Url,
    locations: Mutex<HashMap<String, String>>,
    /// BigQuery aborts one of two transactions that change the same table, so the parts of a load take turns.
    pub committing: Mutex<()>,
}

fn sign_in(config: &BigqueryConfig) -> SignIn {
    SignIn { key: config.service_account_key.clone(), uses_machine_identity: config.uses_machine_identity() }
}

/// Returns the endpoint.
pub fn validate(config: &BigqueryConfig) -> Result<Url> {
    if !is_made_of(&config.project_id, "-_.:") {
        return Err(invalid("projectId is not a project's id.", "Give one such as my-project-123."));
    }
    if config.location.as_ref().is_some_and(|location| !is_made_of(location, "-")) {
        return Err(invalid(
            "The location is not a location's name.",
            "Give one such as EU or asia-northeast1.",
        ));
    }
    config.dataset.iter().try_for_each(|dataset| check_dataset(dataset))?;
    sign_in(config).validate(config.endpoint.is_some())?;
    config.storage_endpoint.as_ref().map(|url| network::endpoint("storageEndpoint", url)).transpose()?;
    network::endpoint("endpoint", config.endpoint.as_deref().unwrap_or(GOOGLE))
}

pub fn fields_of(table: &Table) -> &[TableFieldSchema] {
    table.schema.as_ref().map_or(&[], |schema| &schema.fields)
}

impl Client {
    pub fn new(config: &BigqueryConfig) -> Result<Self> {
        let endpoint = validate(config)?;
        let api = Api::new(&endpoint, sign_in(config), explain)?;
        Ok(Self {
            config: config.clone(),
            api,
            endpoint,
            locations: Mutex::default(),
            committing: Mutex::default(),
        })
    }

    /// With the same account, for GCS.
    pub fn storage_api(&self, endpoint: &Url) -> Result<Api> {
        Api::new(endpoint, sign_in(&self.config), explain)
    }

    /// `path` lies under the project. Each of its parts is encoded.
    pub fn url_under(&self, root: &[&str], path: &[&str]) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(root)
                .extend(["bigquery", "v2", "projects", &self.config.project_id])
                .extend(path);
        }
        url
    }

    pub fn url(&self, path: &[&str]) -> Url {
        self.url_under(&[], path)
    }

    pub fn dataset<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str> {
        let dataset = named.or(self.config.dataset.as_deref()).ok_or_else(|| {
            invalid(
                "No BigQuery dataset is named.",
                "Set it as the export's schema, the import's dataset, or the connection's.",
            )
        })?;
        check_dataset(dataset).map(|()| dataset)
    }

    pub fn table_name(&self, dataset: &str, table: &str) -> Result<TableName> {
        TableName::new(&self.config.project_id, dataset, table)
    }

    /// Where the dataset's jobs must run.
    pub async fn location(&self, dataset: &str) -> Result<String> {
        let mut known = self.locations.lock().await;
        if let Some(location) = known.get(dataset) {
            return Ok(location.clone());
        }
        let (action, url) = (format!("look at the dataset {dataset}"), self.url(&["datasets", dataset]));
        let location =
            match (self.api.get::<Dataset>(&action, url.as_str(), &[]).await, &self.config.location) {
                (Ok(found), Some(given)) if !found.location.eq_ignore_ascii_case(given) => {
                    let message = format!(
                        "The dataset {dataset} is in {}, and the connection's location is {given}.",
                        found.location
                    );
                    return Err(invalid(message, "Correct the location, or leave it out."));
                }
                (Ok(found), _) => found.location,
                // An account may be allowed some tables and not their dataset.
                (Err(fault), Some(given)) if fault.status == Some(403) => given.clone(),
                (Err(fault), _) => return Err(fault.error),
            };
        known.insert(dataset.to_owned(), location.clone());
        Ok(location)
    }

    /// `take` gives a page's items, and the next page's token.
    pub async fn list<P: DeserializeOwned, T>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        take: impl Fn(P) -> (Vec<T>, String),
    ) -> Result<Vec<T>> {
        let (action, mut all, mut token) = (format!("list {}", path.join(" ")), vec![], String::new());
        loop {
            let mut query = [query, &[("maxResults", "1000")]].concat();
            query.extend((!token.is_empty()).then_some(("pageToken", token.as_str())));
            let (items, next) =
                take(self.api.get(&action, self.url(path).as_str(), &query).await.map_err(|it| it.error)?);
            all.extend(items);
            if next.is_empty() {
                return Ok(all);
            }
            token = next;
        }
    }

    pub async fn datasets(&self) -> Result<Vec<String>> {
        let names = |page: DatasetList| {
            (
                page.datasets.into_iter().filter_map(|it| Some(it.dataset_reference?.dataset_id)).collect(),
                page.next_page_token,
            )
        };
        self.list(&["datasets"], &[], names).await
    }

    /// Each with its type, such as `TABLE` or `VIEW`.
    pub async fn tables(&self, dataset: &str) -> Result<Vec<(String, String)>> {
        let names = |page: TableList| {
            let tables =
                page.tables.into_iter().filter_map(|it| Some((it.table_reference?.table_id, it.r#type)));
            (tables.collect(), page.next_page_token)
        };
        self.list(&["datasets", dataset, "tables"], &[], names).await
    }

    pub fn table_url(&self, name: &TableName) -> Url {
        self.url(&["datasets", &name.dataset, "tables", &name.table])
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        match self.api.get(&format!("look at the table {name}"), self.table_url(name).as_str(), &[]).await {
            Err(fault) if fault.status == Some(404) => Ok(None),
            found => found.map(Some).map_err(|fault| fault.error),
        }
    }

    /// One that is there already stays as it is.
    pub async fn create_table(
        &self,
        name: &TableName,
        fields: &[TableFieldSchema],
        is_temporary: bool,
    ) -> Result<()> {
        let schema = (!fields.is_empty()).then(|| TableSchema::new().set_fields(fields.to_vec()));
        let expiry = is_temporary.then(|| (chrono::Utc::now() + TEMPORARY_LIFE).timestamp_millis());
        let table = Table::new()
            .set_table_reference(name.reference())
            .set_or_clear_schema(schema)
            .set_or_clear_expiration_time(expiry);
        let request =
            || self.api.request(Method::POST, self.url(&["datasets", &name.dataset, "tables"])).json(&table);
        match self.api.send_patiently(&format!("create the table {name}"), request).await {
            Err(fault) if fault.status != Some(409) => Err(fault.error),
            _ => Ok(()),
        }
    }

    pub async fn delete_table(&self, name: &TableName) -> Result<()> {
        let request = || self.api.request(Method::DELETE, self.table_url(name));
        match self.api.send_patiently(&format!("remove the table {name}"), request).await {
            Err(fault) if fault.status != Some(404) => Err(fault.error),
            _ => Ok(()),
        }
    }
}
