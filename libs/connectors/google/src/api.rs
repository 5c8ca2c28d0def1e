//! Sends signed requests, and tells a refusal from a fault that may pass.

use std::error::Error;
use std::time::Duration;

use google_cloud_auth::credentials::{CacheableResource, Credentials};
use outgate_connector::{ConnectorError, ErrorKind, Recovery, Result, network};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Method, RequestBuilder, Response, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::resumable::INCOMPLETE;
use crate::sign_in::{SignIn, no_token};

const CONNECT: Duration = Duration::from_secs(10);
/// Counted from the start of a request, so it covers the sending of a piece.
const SILENCE: Duration = Duration::from_secs(300);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const RETRIES: u32 = 3;

/// Google's no, to a request that would `action`.
pub struct Refusal<'a> {
    pub action: &'a str,
    pub status: u16,
    /// Such as `rateLimitExceeded`.
    pub reason: &'a str,
    pub said: &'a str,
}

impl Refusal<'_> {
    pub fn kind(&self) -> ErrorKind {
        match (self.status, self.reason) {
            (_, "rateLimitExceeded" | "userRateLimitExceeded") => ErrorKind::Busy,
            (401, _) => ErrorKind::SignInRefused,
            (403, _) => ErrorKind::PermissionDenied,
            (404, _) => ErrorKind::NotFound,
            (409 | 412, _) => ErrorKind::AlreadyExists,
            (408 | 502 | 504, _) => ErrorKind::Unreachable,
            (429 | 500.., _) => ErrorKind::Busy,
            _ => ErrorKind::Refused,
        }
    }

    /// With Google's words.
    pub fn quoted(&self, kind: ErrorKind) -> ConnectorError {
        let Self { action, status, said, .. } = self;
        let why = format!("Google answered {status} {}", &said[..said.floor_char_boundary(1000)]);
        ConnectorError::new(kind, format!("Could not {action}: {}.", why.trim_end_matches([' ', '.'])))
    }
}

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
    sign_in: SignIn,
    credentials: Mutex<Credentials>,
    explain: fn(&Refusal) -> ConnectorError,
}

impl Api {
    pub fn new(endpoint: &Url, sign_in: SignIn, explain: fn(&Refusal) -> ConnectorError) -> Result<Self> {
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
        Ok(Self { http, credentials: Mutex::new(sign_in.credentials()?), sign_in, explain })
    }

    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        self.http.request(method, url.as_ref())
    }

    /// Sends it once or, if its token is refused, once more with a new one. `action` completes "Could not …".
    pub async fn send(&self, action: &str, request: RequestBuilder) -> Answer<Response> {
        let spare = request.try_clone();
        let answer = self.send_signed(action, request).await;
        if !answer.as_ref().is_err_and(|fault| fault.status == Some(401)) {
            return answer;
        }
        *self.credentials.lock() = self.sign_in.credentials()?;
        match spare {
            Some(request) => self.send_signed(action, request).await,
            None => answer,
        }
    }

    async fn send_signed(&self, action: &str, mut request: RequestBuilder) -> Answer<Response> {
        let credentials = self.credentials.lock().clone();
        match credentials.headers(Default::default()).await {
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
        let [reason, said] =
            ["/error/errors/0/reason", "/error/message"].map(|at| body.pointer(at)?.as_str());
        let refusal =
            Refusal { action, status, reason: reason.unwrap_or_default(), said: said.unwrap_or_default() };
        let error = (self.explain)(&refusal);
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

/// Checks the addresses of every new connection, so a name cannot turn link-local after it was approved.
struct Guard;

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(network::resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}
