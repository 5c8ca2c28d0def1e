//! Where a configuration points, once it is checked.

use outgate_connector::checked::check_key;
use outgate_connector::{ConnectorError, ErrorKind, Result, network};
use outgate_model::connection::GcsConfig;
use outgate_model::path::folder_prefix;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use url::Url;

const GOOGLE: &str = "https://storage.googleapis.com";
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Location {
    pub bucket: String,
    /// Empty, or ending in a slash.
    pub prefix: String,
    pub endpoint: Url,
}

pub fn segment(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, IN_SEGMENT)
}

impl Location {
    pub fn new(config: &GcsConfig) -> Result<Self> {
        let invalid = |message: String| ConnectorError::new(ErrorKind::InvalidConfiguration, message);
        let bucket = &config.bucket;
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
        {
            return Err(invalid("The bucket is not a bucket's name.".into())
                .with_remedy("Give the name alone, in lower case, and a folder as prefix."));
        }
        let prefix = folder_prefix(config.prefix.as_deref().unwrap_or_default())
            .map_err(|why| invalid(format!("The prefix cannot be used: {why}.")))?;
        let endpoint = network::endpoint("endpoint", config.endpoint.as_deref().unwrap_or(GOOGLE))?;
        Ok(Self { bucket: bucket.clone(), prefix, endpoint })
    }

    /// The object's name in the bucket.
    pub fn object_name(&self, key: &str) -> Result<String> {
        let name = format!("{}{key}", self.prefix);
        check_key(&name)?;
        Ok(name)
    }

    pub fn action(&self, verb: &str, name: &str) -> String {
        format!("{verb} gs://{}/{name}", self.bucket)
    }

    fn base(&self) -> &str {
        self.endpoint.as_str().trim_end_matches('/')
    }

    pub fn list_url(&self) -> String {
        format!("{}/storage/v1/b/{}/o", self.base(), self.bucket)
    }

    pub fn upload_url(&self) -> String {
        format!("{}/upload/storage/v1/b/{}/o", self.base(), self.bucket)
    }

    pub fn object_url(&self, bucket: &str, name: &str) -> String {
        format!("{}/storage/v1/b/{bucket}/o/{}", self.base(), segment(name))
    }
}
