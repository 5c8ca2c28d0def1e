//! A bucket as the home of Outgate's own files.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use outgate_connector::files::OutgoingFile;
use outgate_connector::own::{OwnBucket, range_header};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::connection::S3Config;

use crate::Bucket;
use crate::errors::{explain, has_status};
use crate::parts::Parts;
use crate::upload::{Needs, Retries, Upload};

/// Sends no request.
pub async fn open_own(config: &S3Config) -> Result<Arc<dyn OwnBucket>> {
    Ok(Arc::new(Bucket::new(config, Parts::DEFAULT).await?))
}

#[async_trait]
impl OwnBucket for Bucket {
    async fn keep(&self, file: &OutgoingFile) -> Result<()> {
        let upload = Upload {
            bucket: self,
            key: self.location.object_key(&file.key)?,
            file,
            metadata: Default::default(),
            content_type: None,
            needs: Needs::Nothing,
            retries: Retries::Usual,
        };
        upload.send().await.map(drop)
    }

    async fn fetch(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let key = self.location.object_key(key)?;
        let action = self.action("read", &key);
        let request =
            self.clients.bulk.get_object().bucket(self.name()).key(&key).range(range_header(&range));
        let body = request.send().await.map_err(|error| explain(&action, error))?.body.collect().await;
        let broken =
            |error| ConnectorError::new(ErrorKind::Unreachable, format!("Could not {action}: {error}."));
        Ok(body.map_err(broken)?.into_bytes())
    }

    async fn discard(&self, key: &str) -> Result<()> {
        let key = self.location.object_key(key)?;
        match self.clients.quick.delete_object().bucket(self.name()).key(&key).send().await {
            Err(error) if !has_status(&error, 404) => Err(explain(&self.action("remove", &key), error)),
            _ => Ok(()),
        }
    }
}
