//! A blocking client of the API.

mod grants;
mod local;
mod names;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
pub use grants::{Change, Holder, Scope};
pub use local::DataDir;
pub use names::{Directory, collection, either, is_nameless, is_rid, route};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind;
use outgate_wire::{MAX_PAGE_SIZE, Page, Paging};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use crate::failure::{has_code, usage};

pub const DEFAULT_DATA_DIR: &str = "outgate-data";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Target {
    /// The server; by default, the one that runs on the data directory
    #[arg(long, global = true)]
    url: Option<String>,
    /// A bearer token; by default, admin.token in the data directory
    #[arg(long, global = true)]
    token: Option<String>,
    /// Where the server keeps its files
    #[arg(long, global = true, value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    pub data_dir: PathBuf,
}

pub struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
    pub runtime: Handle,
    pub data_dir: PathBuf,
    /// Names by id, as far as they have been looked up.
    names: RefCell<HashMap<String, String>>,
    /// Ids and names, kept until this client changes any.
    directories: RefCell<HashMap<Directory, Vec<(String, String)>>>,
}

impl Client {
    pub fn new(url: &str, token: &str, data_dir: PathBuf, runtime: &Handle) -> Result<Self> {
        let url = parse_url(url)?;
        let mut http = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            // Shorter than the server's keep-alive, so that no request meets a closing connection.
            .pool_idle_timeout(Duration::from_secs(2))
            .redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        if local::is_loopback(&url) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            base: url.as_str().trim_end_matches('/').to_owned(),
            token: token.trim().to_owned(),
            runtime: runtime.clone(),
            data_dir,
            names: RefCell::default(),
            directories: RefCell::default(),
        })
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api/v2/{route}", self.base)).bearer_auth(&self.token)
    }

    /// A refusal becomes an [`ErrorBody`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let error = anyhow::Error::from(error);
            anyhow!(
                "The request to {} failed: {}. Check that the server is up.",
                self.base,
                error.root_cause()
            )
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match response.json::<ErrorBody>().await {
            Ok(_) if status == StatusCode::UNAUTHORIZED => anyhow!(
                "The token is unknown, expired or revoked. Set OUTGATE_TOKEN to another, \
                 or run `outgate token recover USER` on the server's machine."
            ),
            Ok(error) => error.into(),
            Err(_) => anyhow!("{} answered {status}. Check that it is Outgate, of this version.", self.base),
        })
    }

    fn exchange(&self, method: Method, route: &str, body: Option<Vec<u8>>) -> Result<Vec<u8>> {
        if method != Method::GET {
            self.directories.borrow_mut().retain(|directory, _| !route.starts_with(&directory.route()));
        }
        let mut request = self.request(method, route);
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body);
        }
        let reply = self.runtime.block_on(async { anyhow::Ok(self.send(request).await?.bytes().await?) })?;
        Ok(if reply.is_empty() { b"null".to_vec() } else { reply.into() })
    }

    fn call<T: DeserializeOwned>(&self, method: Method, route: &str, body: Option<Vec<u8>>) -> Result<T> {
        serde_json::from_slice(&self.exchange(method, route, body)?)
            .context("The server's reply is not what this version of Outgate expects")
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::GET, route, None)
    }

    pub fn get_if_found<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        match self.get(route) {
            Err(error) if has_code(&error, ErrorCode::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, route, Some(serde_json::to_vec(body)?))
    }

    /// A POST with no body.
    pub fn act<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::POST, route, None)
    }

    pub fn put<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::PUT, route, Some(serde_json::to_vec(body)?))
    }

    /// Replaces the resource `old` or, without one, creates one.
    pub fn save<T: DeserializeOwned>(
        &self,
        kind: ResourceKind,
        old: Option<&Rid>,
        body: &impl Serialize,
    ) -> Result<T> {
        match old {
            Some(rid) => self.put(&route(kind, rid), body),
            None => self.post(collection(kind), body),
        }
    }

    pub fn delete(&self, route: &str) -> Result<()> {
        self.exchange(Method::DELETE, route, None).map(drop)
    }

    pub fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>> {
        self.list_first(route, usize::MAX)
    }

    pub fn list_first<T: DeserializeOwned>(&self, route: &str, limit: usize) -> Result<Vec<T>> {
        let (mut items, mut page_token) = (vec![], None);
        while items.len() < limit {
            let paging = Paging { page_size: Some(MAX_PAGE_SIZE.min(limit - items.len())), page_token };
            let page: Page<T> = self.get(&with_query(route, &paging)?)?;
            items.extend(page.data);
            page_token = page.next_page_token;
            if page_token.is_none() {
                break;
            }
        }
        Ok(items)
    }

    /// The latest entries of a list that comes newest first. Says so if there are more.
    pub fn list_latest(&self, route: &str, limit: usize) -> Result<Vec<Value>> {
        let mut items = self.list_first(route, limit.saturating_add(1))?;
        if items.len() > limit {
            items.truncate(limit);
            crate::output::warn(format_args!("These are the latest {limit}. Raise --limit for more."));
        }
        Ok(items)
    }

    pub fn download(&self, route: &str) -> Result<impl Read + use<>> {
        let response = self.runtime.block_on(self.send(self.request(Method::GET, route)))?;
        let body = StreamReader::new(Box::pin(response.bytes_stream().map_err(io::Error::other)));
        Ok(SyncIoBridge::new_with_handle(body, self.runtime.clone()))
    }
}

fn parse_url(text: &str) -> Result<Url> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
    Url::parse(text)
        .ok()
        .filter(is_web)
        .ok_or_else(|| usage("Write --url as http://host:port or https://host."))
}

pub fn with_query(route: &str, query: &impl Serialize) -> Result<String> {
    let query = serde_html_form::to_string(query)?;
    let separator = if route.contains('?') { '&' } else { '?' };
    Ok(if query.is_empty() { route.to_owned() } else { format!("{route}{separator}{query}") })
}

/// A user's text as one segment of a route. Dots alone would lead to another route, however they are encoded.
pub fn segment(text: &str) -> Result<String> {
    match text {
        "" | "." | ".." => Err(usage(format!("`{text}` is not a name or an id."))),
        _ => Ok(utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()),
    }
}
