//! Sends requests, and turns Google's answers into kinds and remedies.

use std::error::Error;
use std::time::Duration;

use google_cloud_auth::credentials::{CacheableResource, Credentials};
use outgate_connector::{ConnectorError, ErrorKind, Recovery, Result, network};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Method, RequestBuilder, Response, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::sign_in::no_token;

const CONNECT: Duration = Duration::from_secs(10);
/// Counted from the start of a request, so it covers the sending of a piece.
const SILENCE: Duration = Duration::from_secs(300);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const RETRIES: u32 = 3;
/// Google's answer to a piece that leaves an upload unfinished.
pub const INCOMPLETE: u16 = 308;

pub struct Fault {
    pub error: ConnectorError,
    pub status: Option<u16>,
    /// The request may have taken effect.
    pub is_in_doubt: bool,
}

impl From<ConnectorError> for Fault {
    fn from(error: ConnectorError) -> Self {
        Self { error, status: None, is_in_doubt: false }
    }
}

pub type Answer<T> = Result<T, Fault>;

#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    /// Returns the error if another try is not worth making.
    pub async fn wait_or(&mut self, error: ConnectorError) -> Result<()> {
        if error.recovery() != Recovery::Retry || error.kind == ErrorKind::Corrupted || self.0 == RETRIES {
            return Err(error);
        }
        tokio::time::sleep(FIRST_BACKOFF * (1 << self.0)).await;
        self.0 += 1;
        Ok(())
    }

    pub fn has_waited(&self) -> bool {
        self.0 > 0
    }
}

pub struct Api {
    http: Client,
    credentials: Credentials,
}

impl Api {
    pub fn new(endpoint: &Url, credentials: Credentials) -> Result<Self> {
        let mut http = Client::builder()
            .dns_resolver(Guard)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT)
            .read_timeout(SILENCE);
        // Reading the machine's certificates would be most of the time that a small run takes.
        if endpoint.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| {
            ConnectorError::new(ErrorKind::InvalidConfiguration, format!("TLS cannot be set up: {error}."))
        })?;
        Ok(Self { http, credentials })
    }

    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        self.http.request(method, url.as_ref())
    }

    /// Sends it once. `action` completes "Could not …".
    pub async fn send(&self, action: &str, mut request: RequestBuilder) -> Answer<Response> {
        match self.credentials.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => request = request.headers(data),
            Err(error) if error.is_transient() => {
                let mut passing = no_token();
                passing.kind = ErrorKind::Unreachable;
                return Err(passing.into());
            }
            _ => return Err(no_token().into()),
        }
        let reply = request.send().await.map_err(|error| broken(action, error))?;
        let status = reply.status().as_u16();
        if reply.status().is_success() || status == INCOMPLETE {
            return Ok(reply);
        }
        let body: Value = reply.json().await.unwrap_or_default();
        let said = body["error"]["message"].as_str().unwrap_or_default();
        let why = format!("Google answered {status} {}", &said[..said.floor_char_boundary(500)]);
        let message = format!("Could not {action}: {}.", why.trim_end_matches([' ', '.']));
        let error = ConnectorError::new(classify(status, said), message);
        let error = match error.kind {
            ErrorKind::PermissionDenied => error.with_remedy(
                "Grant the account roles/storage.objectViewer on the bucket to read, or roles/storage.objectUser to write.",
            ),
            _ => error,
        };
        Err(Fault { error, status: Some(status), is_in_doubt: status == 408 || status >= 500 })
    }

    /// For a request that is safe to repeat.
    pub async fn send_patiently(
        &self,
        action: &str,
        request: impl Fn() -> RequestBuilder,
    ) -> Answer<Response> {
        let mut backoff = Backoff::default();
        loop {
            match self.send(action, request()).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => backoff.wait_or(fault.error.clone()).await.map_err(|_| fault)?,
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        action: &str,
        url: &str,
        query: &[(&str, &str)],
    ) -> Answer<T> {
        parse(action, self.send_patiently(action, || self.request(Method::GET, url).query(query)).await?)
            .await
    }
}

pub async fn parse<T: DeserializeOwned>(action: &str, reply: Response) -> Answer<T> {
    reply.json().await.map_err(|error| broken(action, error))
}

/// Leaves out the address, which for an upload is a secret.
pub fn broken(action: &str, error: reqwest::Error) -> Fault {
    let (is_in_doubt, error) = (!error.is_connect() && !error.is_builder(), error.without_url());
    let causes = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| cause.source());
    // A body that could not be read, or a refused address.
    if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<ConnectorError>()) {
        return ours.clone().into();
    }
    let why = causes().last().map(ToString::to_string).unwrap_or_default();
    let error = ConnectorError::new(ErrorKind::Unreachable, format!("Could not {action}: {why}."));
    Fault { error, status: None, is_in_doubt }
}

fn classify(status: u16, said: &str) -> ErrorKind {
    match status {
        400 | 412 if said.to_lowercase().contains("crc32c") => ErrorKind::Corrupted,
        401 => ErrorKind::SignInRefused,
        403 => ErrorKind::PermissionDenied,
        404 => ErrorKind::NotFound,
        412 => ErrorKind::AlreadyExists,
        408 | 502 | 504 => ErrorKind::Unreachable,
        429 | 500.. => ErrorKind::Busy,
        _ => ErrorKind::Refused,
    }
}

/// Checks the addresses of every new connection, so a name cannot turn link-local after it was approved.
struct Guard;

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(network::resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}
