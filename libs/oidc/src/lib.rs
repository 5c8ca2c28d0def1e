//! Learns from an OpenID Connect provider who a user is.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreIdTokenVerifier,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use outgate_model::people::Identity;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the provider's keys are trusted without asking again.
const KEYS_LAST: Duration = Duration::from_secs(600);
/// A token with an unknown key makes us ask again, but no more often than this.
const KEYS_REST: Duration = Duration::from_secs(5);
const CLOCK_SKEW_SECONDS: i64 = 60;

pub struct Settings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub redirect_url: String,
    /// Beside `openid`.
    pub scopes: Vec<String>,
    /// What the API's JWTs must be for; by default, the client.
    pub audience: Option<String>,
    pub username_claim: String,
    pub groups_claim: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("The OpenID Connect settings cannot be used: {0}. Correct them.")]
    Settings(String),
    #[error("The identity provider could not be asked: {0}. Try again, or tell the operator.")]
    Unreachable(String),
    #[error("The identity provider's token was not accepted: {0}. Sign in again.")]
    Rejected(String),
}

/// What ties the provider's answer to the browser that asked. Only that browser may hold it.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(HashMap<String, Value>);

impl AdditionalClaims for OtherClaims {}

type Jwt = IdToken<OtherClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;
type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// Each with its time. A failure leaves alone the keys that are still good.
#[derive(Default)]
struct Discovered {
    found: Option<(Instant, Arc<CoreProviderMetadata>)>,
    failure: Option<(Instant, String)>,
}

pub struct Provider {
    settings: Settings,
    issuer: IssuerUrl,
    redirect: RedirectUrl,
    http: reqwest::Client,
    discovered: Mutex<Discovered>,
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl Provider {
    /// It contacts nobody, so that the server starts while the provider is down.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let unusable = |error: &dyn std::error::Error| Error::Settings(with_causes(error));
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(|error| unusable(&error))?;
        let is_local = matches!(issuer.url().host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
        if issuer.url().scheme() != "https" && !is_local {
            return Err(Error::Settings("the issuer must start with https://".into()));
        }
        let redirect = RedirectUrl::new(settings.redirect_url.clone()).map_err(|error| unusable(&error))?;
        let mut http =
            reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if issuer.url().scheme() != "https" {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| unusable(&error))?;
        Ok(Self { settings, issuer, redirect, http, discovered: Mutex::default() })
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, reqwest::Error> {
        let reply = self.http.execute(request.try_into()?).await?;
        let mut response = HttpResponse::default();
        (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
        *response.body_mut() = reply.bytes().await?.into();
        Ok(response)
    }

    async fn metadata(&self, newer_than: Duration) -> Result<Arc<CoreProviderMetadata>, Error> {
        let mut kept = self.discovered.lock().await;
        match &*kept {
            Discovered { found: Some((time, found)), .. } if time.elapsed() < newer_than => {
                return Ok(found.clone());
            }
            Discovered { failure: Some((time, cause)), .. } if time.elapsed() < KEYS_REST => {
                return Err(Error::Unreachable(cause.clone()));
            }
            _ => {}
        }
        let send = |request| self.send(request);
        match CoreProviderMetadata::discover_async(self.issuer.clone(), &send).await {
            Ok(found) => Ok(kept.found.insert((Instant::now(), Arc::new(found))).1.clone()),
            Err(error) => {
                Err(Error::Unreachable(kept.failure.insert((Instant::now(), with_causes(&error))).1.clone()))
            }
        }
    }

    async fn client(&self) -> Result<Client, Error> {
        let (id, secret) = (self.settings.client_id.clone(), self.settings.client_secret.clone());
        let metadata = CoreProviderMetadata::clone(&*self.metadata(KEYS_LAST).await?);
        Ok(CoreClient::from_provider_metadata(metadata, ClientId::new(id), secret.map(ClientSecret::new))
            .set_redirect_uri(self.redirect.clone()))
    }

    /// Returns where to send the browser.
    pub async fn begin(&self) -> Result<(String, Attempt), Error> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .client()
            .await?
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.settings.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, nonce) = (state.into_secret(), nonce.secret().clone());
        Ok((url.into(), Attempt { state, nonce, verifier: verifier.into_secret() }))
    }

    pub async fn finish(&self, attempt: Attempt, state: &str, code: String) -> Result<Identity, Error> {
        if state != attempt.state {
            return Err(Error::Rejected("it answers a sign-in that this browser did not start".into()));
        }
        let (client, send) = (self.client().await?, |request| self.send(request));
        let request = client.exchange_code(AuthorizationCode::new(code));
        let request = request.map_err(|error| Error::Unreachable(with_causes(&error)))?;
        let reply =
            request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier)).request_async(&send).await;
        let reply = reply.map_err(|error| Error::Rejected(with_causes(&error)))?;
        let token = reply.id_token().ok_or_else(|| Error::Rejected("its reply has no ID token".into()))?;
        self.read(&token.to_string(), &self.settings.client_id, Some(&attempt.nonce)).await
    }

    /// For a JWT that is sent to the API.
    pub async fn verify(&self, jwt: &str) -> Result<Identity, Error> {
        self.read(jwt, self.settings.audience.as_ref().unwrap_or(&self.settings.client_id), None).await
    }

    async fn read(&self, jwt: &str, audience: &str, nonce: Option<&str>) -> Result<Identity, Error> {
        let jwt: Jwt =
            jwt.parse().map_err(|_| Error::Rejected("it is not a JWT with the usual claims".into()))?;
        let check = |metadata: Arc<CoreProviderMetadata>| {
            // With no secret, it refuses the algorithms whose key is shared.
            let (id, keys) = (ClientId::new(audience.to_owned()), metadata.jwks().clone());
            let verifier = CoreIdTokenVerifier::new_public_client(id, self.issuer.clone(), keys)
                .set_allowed_algs(metadata.id_token_signing_alg_values_supported().iter().cloned())
                .allow_all_jose_types()
                .set_other_audience_verifier_fn(move |_| nonce.is_none());
            jwt.claims(&verifier, |found: Option<&Nonce>| {
                let is_right = nonce.is_none() || nonce == found.map(|found| found.secret().as_str());
                is_right.then_some(()).ok_or_else(|| "it is for another sign-in".to_owned())
            })
        };
        let claims = match check(self.metadata(KEYS_LAST).await?) {
            Err(ClaimsVerificationError::SignatureVerification(_)) => check(self.metadata(KEYS_REST).await?),
            other => other,
        };
        let claims = claims.map_err(|error| Error::Rejected(with_causes(&error)))?;
        let all = serde_json::to_value(claims).unwrap_or_default();
        let now = outgate_model::DateTime::from(std::time::SystemTime::now()).timestamp();
        if all["nbf"].as_i64().max(Some(claims.issue_time().timestamp())) > Some(now + CLOCK_SKEW_SECONDS) {
            return Err(Error::Rejected("it is not valid yet".into()));
        }
        let subject = claims.subject().to_string();
        let username =
            all[&self.settings.username_claim].as_str().or(all["email"].as_str()).unwrap_or(&subject);
        let groups = &all[&self.settings.groups_claim];
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice).iter();
        Ok(Identity {
            issuer: self.settings.issuer.clone(),
            username: username.to_owned(),
            groups: groups.filter_map(Value::as_str).map(str::to_owned).collect(),
            issued_time: claims.issue_time(),
            subject,
        })
    }
}
