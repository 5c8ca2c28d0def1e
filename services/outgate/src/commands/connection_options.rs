//! From an address and options to a connection's configuration.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use outgate_model::connection::{ConnectionConfig, SaslMechanism, Secret};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use crate::failure::usage;
use crate::options::{overlay, read_text};

const FORMS: &str = "postgresql://USER:PASSWORD@HOST/DATABASE, mysql://USER:PASSWORD@HOST/DATABASE, \
    s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, bigquery://PROJECT/DATASET, sftp://USER@HOST:PORT/FOLDER, kafka://HOST:PORT, sqlite:FILE or dir:FOLDER";

#[derive(Args)]
pub struct ConnectionOptions {
    #[arg(help = format!("{FORMS}. A relative FILE or FOLDER starts at the server's first --local-root"))]
    address: String,
    /// The password or S3 secret key. Its variable, OUTGATE_SECRET, keeps it out of the process list
    #[arg(long, value_name = "TEXT", visible_aliases = ["password", "secret-access-key"])]
    secret: Option<String>,
    /// In place of --secret, an OUTGATE_SECRET_ variable of the server; for officers only
    #[arg(long, value_name = "NAME", conflicts_with = "secret")]
    secret_from_server: Option<String>,
    /// PEM certificates to trust in place of the machine's own; for databases and Kafka
    #[arg(long, value_name = "FILE")]
    ca_certificate: Option<PathBuf>,
    /// A database schema that exports may write to; repeatable. By default, any
    #[arg(long, value_name = "NAME")]
    allowed_schema: Option<Vec<String>>,

    /// The URL of a store other than Amazon's or Google's
    #[arg(long, value_name = "URL", help_heading = "S3 and Google")]
    endpoint: Option<String>,
    /// Signs in as the server's own cloud identity; for officers only
    #[arg(long, conflicts_with_all = ["access_key_id", "key_file"], help_heading = "S3 and Google")]
    cloud_identity: bool,
    /// A Google service account's JSON key, or an SSH private key
    #[arg(long, value_name = "FILE", help_heading = "Google and SFTP")]
    key_file: Option<PathBuf>,
    /// Such as EU or asia-northeast1; by default, each dataset's own
    #[arg(long, help_heading = "BigQuery")]
    location: Option<String>,
    /// The server's public key, such as 'ssh-ed25519 AAAA...', from its owner
    #[arg(long, value_name = "KEY", help_heading = "SFTP")]
    host_key: Option<String>,
    /// What the private key is encrypted with
    #[arg(long, value_name = "TEXT", requires = "key_file", help_heading = "SFTP")]
    passphrase: Option<String>,
    /// The bucket's region; us-east-1 by default
    #[arg(long, help_heading = "S3")]
    region: Option<String>,
    /// The key that --secret belongs to
    #[arg(long, value_name = "ID", help_heading = "S3")]
    access_key_id: Option<String>,
    /// Has the store check each request's checksum; on by default
    #[arg(long, help_heading = "S3")]
    send_checksums: Option<bool>,

    /// A topic that exports may write to; repeatable. By default, any
    #[arg(long, value_name = "NAME", help_heading = "Kafka")]
    allowed_topic: Option<Vec<String>>,
    /// Connects with TLS; any certificate option implies it
    #[arg(long, help_heading = "Kafka")]
    tls: bool,
    /// A PEM certificate, for a broker that asks for one
    #[arg(long, value_name = "FILE", requires = "client_key", help_heading = "Kafka")]
    client_certificate: Option<PathBuf>,
    /// That certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "client_certificate", help_heading = "Kafka")]
    client_key: Option<PathBuf>,
    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
    #[arg(long, value_name = "MECHANISM", requires = "username", help_heading = "Kafka")]
    sasl: Option<SaslMechanism>,
    /// The SASL user that --secret belongs to
    #[arg(long, value_name = "NAME", requires = "sasl", help_heading = "Kafka")]
    username: Option<String>,
}

/// The address may hold a password, so no error quotes it.
fn parse_address(address: &str) -> Result<Value> {
    let local = |kind: &str, path: &str| {
        let path = path.strip_prefix("//").unwrap_or(path);
        // `./` is a way of saying "here", which the server cannot know.
        let path = if path.starts_with("./") { std::path::absolute(path)? } else { path.into() };
        Ok(json!({ "type": kind, "path": path.to_string_lossy() }))
    };
    match address.split_once(':') {
        _ if address.starts_with('/') || address.starts_with("./") => local("directory", address),
        Some(("dir" | "directory" | "file", path)) => local("directory", path),
        Some(("sqlite", path)) => local("sqlite", path),
        Some(("postgresql" | "postgres", _)) => Ok(json!({ "type": "postgres", "url": address })),
        Some(("mysql" | "mariadb", rest)) => Ok(json!({ "type": "mysql", "url": format!("mysql:{rest}") })),
        Some(("s3", _)) => {
            Ok(json!({ "type": "s3", "bucketUrl": format!("{}/", address.trim_end_matches('/')) }))
        }
        Some(("gs", rest)) => {
            let path = rest.trim_start_matches('/');
            let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
            Ok(
                json!({ "type": "gcs", "bucket": bucket, "prefix": Some(prefix).filter(|prefix| !prefix.is_empty()) }),
            )
        }
        Some(("bigquery" | "bq", rest)) => {
            let path = rest.trim_matches('/');
            let (project, dataset) =
                path.split_once('/').map_or((path, None), |(project, dataset)| (project, Some(dataset)));
            Ok(json!({ "type": "bigquery", "projectId": project, "dataset": dataset }))
        }
        Some(("sftp", _)) => {
            sftp_address(address).ok_or_else(|| usage("Write the address as sftp://USER@HOST:PORT/FOLDER."))
        }
        Some(("kafka", servers)) => {
            Ok(json!({ "type": "kafka", "bootstrapServers": servers.trim_matches('/') }))
        }
        _ => Err(usage(format!("Write the address as {FORMS}."))),
    }
}

/// `/~/` starts a path in the account's own folder, as does no path at all.
fn sftp_address(address: &str) -> Option<Value> {
    let url = Url::parse(address)
        .ok()
        .filter(|url| !url.username().is_empty() && url.query().or(url.fragment()).is_none())?;
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let path = match url.path() {
        "" | "/~" | "/~/" => ".",
        path => path.strip_prefix("/~/").unwrap_or(path),
    };
    Some(json!({
        "type": "sftp",
        "host": url.host_str()?,
        "port": url.port(),
        "username": decode(url.username())?,
        "password": url.password().and_then(decode).map(Secret::AsPlaintextValue),
        "path": decode(path)?,
    }))
}

impl ConnectionOptions {
    pub fn into_config(self) -> Result<ConnectionConfig> {
        let base = parse_address(&self.address)?;
        let kind = base["type"].as_str().unwrap_or_default().to_owned();
        let pem = |path: Option<PathBuf>| path.as_deref().map(read_text).transpose();
        let mut secret = self
            .secret
            .map(Secret::AsPlaintextValue)
            .or(self.secret_from_server.map(Secret::AsEnvironmentVariable));
        let mut secret_for =
            |option: &str| secret.take().ok_or_else(|| usage(format!("{option} needs --secret.")));

        let mut options = json!({
            "location": self.location,
            "hostKey": self.host_key,
            "passphrase": self.passphrase.map(Secret::AsPlaintextValue),
            "region": self.region,
            "sendChecksums": self.send_checksums,
            "allowedSchemas": self.allowed_schema,
            "allowedTopics": self.allowed_topic,
        });
        let is_google = kind == "gcs" || kind == "bigquery";
        options[if is_google { "endpoint" } else { "s3Endpoint" }] = json!(self.endpoint);
        let key = pem(self.key_file)?.map(Secret::AsPlaintextValue);
        if is_google {
            options["serviceAccountKey"] = json!(key.or_else(|| secret_for("").ok()));
            options["cloudIdentity"] = json!(self.cloud_identity.then_some(true));
        } else {
            options["privateKey"] = json!(key);
        }
        if let Some(id) = self.access_key_id {
            let key = secret_for("--access-key-id")?;
            options["authenticationMode"] =
                json!({ "type": "awsAccessKey", "accessKeyId": id, "secretAccessKey": key });
        } else if self.cloud_identity && !is_google {
            options["authenticationMode"] = json!({ "type": "cloudIdentity" });
        }
        if let Some(mechanism) = self.sasl {
            let password = secret_for("--sasl")?;
            options["sasl"] =
                json!({ "mechanism": mechanism, "username": self.username, "password": password });
        }
        let authority = pem(self.ca_certificate)?;
        if self.tls || self.client_key.is_some() || (kind == "kafka" && authority.is_some()) {
            options["tls"] = json!({
                "caCertificate": authority,
                "clientCertificate": pem(self.client_certificate)?,
                "clientKey": pem(self.client_key)?.map(Secret::AsPlaintextValue),
            });
        } else {
            options["caCertificate"] = json!(authority);
        }
        match (kind.as_str(), secret) {
            ("s3", Some(_)) => return Err(usage("--secret needs --access-key-id.")),
            ("kafka", Some(_)) => return Err(usage("--secret needs --sasl and --username.")),
            (_, password) => options["password"] = json!(password),
        }
        overlay(base, &options, &format!("a connection of the type {kind}"))
    }
}
