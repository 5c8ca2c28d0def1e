//! Where a configuration points, once it is checked.

use outgate_connector::checked::check_key;
use outgate_connector::{ConnectorError, ErrorKind, Result, network};
use outgate_model::connection::S3Config;
use outgate_model::path::folder_prefix;
use url::Url;

const DEFAULT_REGION: &str = "us-east-1";

#[derive(Debug)]
pub struct Location {
    pub bucket: String,
    /// Empty, or ending in a slash.
    prefix: String,
    pub region: String,
    pub endpoint: Option<Url>,
}

/// No message quotes what was given, which may have a secret in it.
fn invalid(message: impl Into<String>) -> ConnectorError {
    ConnectorError::new(ErrorKind::InvalidConfiguration, message)
}

/// Buckets and regions become parts of host names and paths.
fn is_name(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

impl Location {
    pub fn new(config: &S3Config) -> Result<Self> {
        let path = config.bucket_url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        if !is_name(bucket, ".-_") {
            return Err(invalid("The bucketUrl is not of the form s3://bucket/ or s3://bucket/prefix/."));
        }
        let prefix = folder_prefix(prefix)
            .map_err(|why| invalid(format!("The prefix in bucketUrl cannot be used: {why}.")))?;
        let region = config.region.as_deref().unwrap_or(DEFAULT_REGION);
        if !is_name(region, "-_") {
            return Err(invalid("The region is not a name such as eu-west-1."));
        }
        let endpoint =
            config.s3_endpoint.as_deref().map(|text| network::endpoint("s3Endpoint", text)).transpose()?;
        Ok(Self { bucket: bucket.into(), prefix, region: region.into(), endpoint })
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The object's name in the bucket.
    pub fn object_key(&self, key: &str) -> Result<String> {
        let object_key = format!("{}{key}", self.prefix);
        check_key(&object_key)?;
        Ok(object_key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(bucket_url: &str, endpoint: Option<&str>, region: Option<&str>) -> Result<Location> {
        Location::new(&S3Config {
            bucket_url: bucket_url.into(),
            s3_endpoint: endpoint.map(Into::into),
            region: region.map(Into::into),
            authentication_mode: None,
            send_checksums: None,
        })
    }

    #[test]
    fn a_prefix_is_a_folder_taken_as_typed() {
        let cases =
            [("s3://b", "k"), ("s3://b/", "k"), ("s3://b/p", "p/k"), ("s3://b/p %20#/q/", "p %20#/q/k")];
        for (url, key) in cases {
            assert_eq!(locate(url, None, None).unwrap().object_key("k").unwrap(), key);
        }
        assert!(locate("s3://b/p", None, None).unwrap().object_key(&"k".repeat(1023)).is_err());
    }

    #[test]
    fn malformed_settings_are_refused_without_being_quoted() {
        let urls = ["b", "https://b/", "s3://", "s3://../b", "s3://b/../c", "s3://b//c", "s3://id:hush@b/"];
        let endpoints = ["", "host:9000", "ftp://host", "http://id:hush@host", "http://host?hush"];
        let refused = (urls.map(|url| locate(url, None, None)).into_iter())
            .chain(endpoints.map(|endpoint| locate("s3://b", Some(endpoint), None)))
            .chain(["", "a.example/", "eu west"].map(|region| locate("s3://b", None, Some(region))));
        for error in refused.map(Result::unwrap_err) {
            assert_eq!(error.kind, ErrorKind::InvalidConfiguration);
            assert!(!error.to_string().contains("hush"));
        }
    }

    #[test]
    fn a_link_local_endpoint_is_refused() {
        for endpoint in ["http://169.254.1.2", "http://0xa9fe0102:80/", "https://[fe80::1]"] {
            assert_eq!(locate("s3://b", Some(endpoint), None).unwrap_err().kind, ErrorKind::OutOfBounds);
        }
    }
}
