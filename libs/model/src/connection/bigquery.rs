use super::Secret;

crate::requests! {
    /// With an `endpoint`, and neither a key nor `cloudIdentity`, requests carry no credentials.
    #[derive(Default)]
    pub struct BigqueryConfig {
        /// It holds the datasets, and pays for the jobs.
        pub project_id: String,
        /// The BigQuery dataset of an import or export that names none.
        pub dataset: Option<String>,
        /// Such as `asia-northeast1`. By default, each dataset is asked for its own.
        pub location: Option<String>,
        /// The datasets that exports may write to; any, if absent.
        pub allowed_schemas: Option<Vec<String>>,
        /// In place of `https://bigquery.googleapis.com`.
        pub endpoint: Option<String>,
        /// For imports through GCS. By default `endpoint`, or else Google's.
        pub storage_endpoint: Option<String>,
        /// The text of a service account's JSON key file.
        pub service_account_key: Option<Secret>,
        /// Signs in as the machine that runs the job. Only an officer can set it.
        pub cloud_identity: Option<bool>,
    }
}

impl BigqueryConfig {
    pub fn uses_machine_identity(&self) -> bool {
        self.cloud_identity == Some(true)
    }

    pub(super) fn address(&self) -> String {
        let url = format!("bigquery://{}/{}", self.project_id, self.dataset.as_deref().unwrap_or_default());
        let url = url.trim_end_matches('/');
        self.endpoint.as_ref().map_or_else(|| url.to_owned(), |endpoint| format!("{url} at {endpoint}"))
    }
}
