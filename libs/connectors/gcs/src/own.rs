//! A bucket as the home of Outgate's own files.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use outgate_connector::Result;
use outgate_connector::files::OutgoingFile;
use outgate_connector::own::{OwnBucket, range_header};
use outgate_google::broken;
use outgate_model::connection::GcsConfig;
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;
use reqwest::Method;
use reqwest::header::RANGE;

use crate::Bucket;

/// Sends no request.
pub fn open_own(config: &GcsConfig) -> Result<Arc<dyn OwnBucket>> {
    Ok(Arc::new(Bucket::new(config)?))
}

#[async_trait]
impl OwnBucket for Bucket {
    async fn keep(&self, file: &OutgoingFile) -> Result<()> {
        self.send_file(&Rid::from("storage"), file, OnExisting::Overwrite).await.map(drop)
    }

    async fn fetch(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let name = self.location.object_name(key)?;
        let (action, url) =
            (self.location.action("read", &name), self.location.object_url(&self.location.bucket, &name));
        let request = || {
            self.api.request(Method::GET, &url).query(&[("alt", "media")]).header(RANGE, range_header(&range))
        };
        let reply = self.api.send_patiently(&action, request).await.map_err(|fault| fault.error)?;
        reply.bytes().await.map_err(|error| broken(&action, error).error)
    }

    async fn discard(&self, key: &str) -> Result<()> {
        let name = self.location.object_name(key)?;
        let request =
            || self.api.request(Method::DELETE, self.location.object_url(&self.location.bucket, &name));
        match self.api.send_patiently(&self.location.action("remove", &name), request).await {
            Err(fault) if fault.status != Some(404) => Err(fault.error),
            _ => Ok(()),
        }
    }
}
