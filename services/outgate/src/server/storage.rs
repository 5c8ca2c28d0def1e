//! The options that say where an install is, and under which policy it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use outgate_app::{App, Home, STORE_FILE, Settings, TOKEN_FILE};
use outgate_connector::local::LocalRoots;
use outgate_connector::own::OwnBucket;
use outgate_model::connection::{GcsConfig, S3Authentication, S3Config};
use tokio::runtime::Handle;

use super::connectors::BuiltIn;
use crate::failure::usage;

const DEFAULT_LEASE_SECONDS: u64 = 15;

#[derive(clap::Args, Default)]
pub struct Location {
    /// A postgresql:// database for the store; by default, SQLite in the data directory
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// s3://BUCKET/PREFIX or gs://BUCKET/PREFIX, for dataset files; by default, the data directory. It is reached
    /// with the machine's own credentials
    #[arg(long, value_name = "URL")]
    storage_url: Option<String>,
    /// In place of Amazon's or Google's. With gs://, requests then carry no credentials
    #[arg(long, value_name = "URL", requires = "storage_url")]
    storage_endpoint: Option<String>,
    /// The region of an S3 bucket
    #[arg(long, value_name = "NAME", requires = "storage_url")]
    storage_region: Option<String>,
    /// The folder of secrets.key and audit.key; by default, keys/ in the data directory
    #[arg(long, value_name = "DIR")]
    keys_dir: Option<PathBuf>,
}

#[derive(clap::Args, Default)]
pub struct Storage {
    #[command(flatten)]
    location: Location,
    /// A folder that directory and sqlite connections may use; repeatable. By default, exports/ in the data
    /// directory
    #[arg(long, value_name = "DIR")]
    local_root: Vec<PathBuf>,
    /// A folder of Casbin models and rules that replace the built-in ones
    #[arg(long, value_name = "DIR")]
    policy_dir: Option<PathBuf>,
    /// How long a silent worker keeps its job; 15 by default
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_seconds: Option<u64>,
    /// Lets exports be enabled, and labels listed, only by a request that someone else approves
    #[arg(long)]
    require_approvals: bool,
    /// Accepts an audit.key that is not the store's, after the old one was lost. It is audited
    #[arg(long)]
    replace_audit_key: bool,
}

impl Location {
    fn bucket(&self, url: &str, runtime: &Handle) -> Result<Arc<dyn OwnBucket>> {
        let endpoint = self.storage_endpoint.clone();
        if let Some(place) = url.strip_prefix("gs://") {
            let (bucket, prefix) =
                place.split_once('/').map_or((place, None), |(name, rest)| (name, Some(rest.into())));
            let cloud_identity = Some(endpoint.is_none());
            let config =
                GcsConfig { bucket: bucket.into(), prefix, endpoint, cloud_identity, ..GcsConfig::default() };
            return runtime.block_on(async { Ok(outgate_gcs::open_own(&config)?) });
        }
        ensure!(url.starts_with("s3://"), usage("--storage-url starts with s3:// or gs://."));
        let config = S3Config {
            bucket_url: url.to_owned(),
            s3_endpoint: endpoint,
            region: self.storage_region.clone(),
            authentication_mode: Some(S3Authentication::CloudIdentity { cloud_identity_rid: None }),
            send_checksums: None,
        };
        Ok(runtime.block_on(outgate_s3::open_own(&config))?)
    }

    pub fn home(self, data_dir: &Path, runtime: &Handle) -> Result<Home> {
        let url = self.storage_url.as_deref().map(|url| url.trim_end_matches('/'));
        let bucket =
            url.map(|url| self.bucket(url, runtime).map(|bucket| (url.to_owned(), bucket))).transpose()?;
        Ok(Home {
            data_dir: data_dir.to_owned(),
            keys_dir: self.keys_dir,
            database_url: self.database_url,
            bucket,
        })
    }
}

impl Storage {
    pub fn open(self, data_dir: &Path, runtime: &Handle) -> Result<App> {
        let home = self.location.home(data_dir, runtime)?;
        // Or else a new store would be made, and its token would replace the old one.
        let has_other_store = data_dir.join(TOKEN_FILE).exists() && !data_dir.join(STORE_FILE).exists();
        ensure!(
            home.database_url.is_some() || !has_other_store,
            "{} belongs to a store that is not in it. Name that with --database-url.",
            data_dir.display()
        );
        let roots = LocalRoots::new(self.local_root, data_dir.to_owned())?;
        for (option, folder) in [("--policy-dir", &self.policy_dir), ("--keys-dir", &home.keys_dir)] {
            let folder =
                folder.as_deref().and_then(|it| it.canonicalize().or_else(|_| std::path::absolute(it)).ok());
            ensure!(
                folder.is_none_or(|folder| roots.confine(&folder).is_err()),
                "The {option} lies under a local root, where an export could rewrite it. Move it elsewhere."
            );
        }
        let settings = Settings {
            home,
            policy_dir: self.policy_dir,
            lease: Duration::from_secs(self.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS)),
            requires_approvals: self.require_approvals,
            replaces_audit_key: self.replace_audit_key,
        };
        Ok(App::open(settings, Arc::new(BuiltIn(roots)), runtime.clone())?)
    }

    /// For a command that must not make a new install out of a mistyped folder.
    pub fn open_existing(self, data_dir: &Path, runtime: &Handle) -> Result<App> {
        let has_store = self.location.database_url.is_some() || data_dir.join(STORE_FILE).exists();
        let has_keys = self.location.keys_dir.clone().unwrap_or_else(|| data_dir.join("keys")).exists();
        ensure!(
            has_keys && (has_store || data_dir.join(TOKEN_FILE).exists()),
            "{} is not a server's data directory. Name it with --data-dir.",
            data_dir.display()
        );
        self.open(data_dir, runtime)
    }
}
