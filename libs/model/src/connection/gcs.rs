use super::Secret;

crate::requests! {
    /// With an `endpoint`, and neither a key nor `cloudIdentity`, requests carry no credentials.
    #[derive(Default)]
    pub struct GcsConfig {
        pub bucket: String,
        /// A folder of the bucket, outside which nothing is listed, read or written.
        pub prefix: Option<String>,
        /// In place of `https://storage.googleapis.com`.
        pub endpoint: Option<String>,
        /// The text of a service account's JSON key file.
        pub service_account_key: Option<Secret>,
        /// Signs in as the machine that runs the job. Only an officer can set it.
        pub cloud_identity: Option<bool>,
    }
}

impl GcsConfig {
    pub fn uses_machine_identity(&self) -> bool {
        self.cloud_identity == Some(true)
    }

    pub(super) fn address(&self) -> String {
        let url = format!("gs://{}/{}", self.bucket, self.prefix.as_deref().unwrap_or_default());
        let url = url.trim_end_matches('/');
        self.endpoint.as_ref().map_or_else(|| url.to_owned(), |endpoint| format!("{url} at {endpoint}"))
    }
}
