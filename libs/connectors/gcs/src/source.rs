//! Lists and reads objects.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use outgate_connector::folders::changed;
use outgate_connector::sources::{FileSource, check_prefix, verified};
use outgate_connector::{ConnectorError, Result};
use outgate_google::broken;
use outgate_model::object::ObjectInfo;
use reqwest::Method;
use reqwest::header::ACCEPT_ENCODING;
use serde::Deserialize;

use crate::Bucket;
use crate::resource::Resource;

/// The most that Google gives.
const PAGE_SIZE: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    items: Option<Vec<Resource>>,
    next_page_token: Option<String>,
}

impl Bucket {
    /// A page may be short, or empty, and still not be the last.
    pub async fn page(
        &self,
        prefix: &str,
        after: Option<&str>,
        token: Option<&str>,
        size: usize,
    ) -> Result<(Vec<ObjectInfo>, Option<String>)> {
        check_prefix(prefix)?;
        let full = |key: &str| format!("{}{key}", self.location.prefix);
        let (prefix, start, size) = (full(prefix), after.map(full), size.to_string());
        let mut query = vec![("prefix", prefix.as_str()), ("maxResults", &size)];
        query.extend(start.as_deref().map(|start| ("startOffset", start)));
        query.extend(token.map(|token| ("pageToken", token)));
        let (action, url) = (self.location.action("list", &prefix), self.location.list_url());
        let page: Page = self.api.get(&action, &url, &query).await.map_err(|fault| fault.error)?;
        let items = page.items.into_iter().flatten().filter(|item| item.is_under(&prefix));
        let objects = items.map(|item| item.under(&self.location.prefix));
        // The offset is inclusive.
        let objects = objects.filter(|object| after.is_none_or(|after| object.name.as_str() > after));
        Ok((objects.collect(), page.next_page_token.filter(|token| !token.is_empty())))
    }
}

#[async_trait]
impl FileSource for Bucket {
    fn list<'a>(&'a self, prefix: &'a str, after: Option<&'a str>) -> BoxStream<'a, Result<ObjectInfo>> {
        let pages = stream::try_unfold(Some(None), move |token: Option<Option<String>>| async move {
            let Some(token) = token else { return Ok::<_, ConnectorError>(None) };
            let (objects, next) = self.page(prefix, after, token.as_deref(), PAGE_SIZE).await?;
            Ok(Some((stream::iter(objects).map(Ok), next.map(Some))))
        });
        pages.try_flatten().boxed()
    }

    async fn describe(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let name = self.location.object_name(key)?;
        let url = self.location.object_url(&self.location.bucket, &name);
        match self.api.get::<Resource>(&self.location.action("look at", &name), &url, &[]).await {
            Ok(found) => Ok(Some(found.under(&self.location.prefix))),
            Err(fault) if fault.status == Some(404) => Ok(None),
            Err(fault) => Err(fault.error),
        }
    }

    async fn read(&self, object: &ObjectInfo) -> Result<BoxStream<'static, Result<Bytes>>> {
        let name = self.location.object_name(&object.name)?;
        let (action, url) =
            (self.location.action("read", &name), self.location.object_url(&self.location.bucket, &name));
        let query = [("alt", "media"), ("generation", &object.generation)];
        // Without the header Google would unzip an object that has a content encoding, and no checksum would hold.
        let request = || self.api.request(Method::GET, &url).query(&query).header(ACCEPT_ENCODING, "gzip");
        let reply = match self.api.send_patiently(&action, request).await {
            Err(fault) if fault.status == Some(404) => return Err(changed(object)),
            reply => reply.map_err(|fault| fault.error)?,
        };
        let chunks = reply.bytes_stream().map_err(move |error| broken(&action, error).error);
        Ok(verified(object.clone(), chunks.boxed()))
    }
}
