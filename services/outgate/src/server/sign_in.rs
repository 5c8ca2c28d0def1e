//! How people reach the console, and who vouches for them.

use anyhow::{Result, ensure};
use outgate_oidc::{Provider, Settings};
use url::Url;

use crate::failure::usage;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Signing in")]
pub struct SignIn {
    /// Where browsers reach the server, if not at --listen. With https, cookies are marked Secure
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// The OpenID Connect provider that users may sign in through
    #[arg(long, value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// Outgate's id at that provider
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Its secret, if it has one. Prefer the variable
    #[arg(long, value_name = "TEXT", requires = "oidc_issuer")]
    oidc_client_secret: Option<String>,
    /// The scopes to ask for beside openid
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "profile,email")]
    oidc_scopes: Vec<String>,
    /// The audience of the JWTs that the API accepts; by default, the client's id
    #[arg(long, value_name = "TEXT")]
    oidc_audience: Option<String>,
    /// The claim that names a new user; without it, email or else sub
    #[arg(long, value_name = "NAME", default_value = "preferred_username")]
    oidc_username_claim: String,
    /// The claim that lists the names of a user's groups
    #[arg(long, value_name = "NAME", default_value = "groups")]
    oidc_groups_claim: String,
}

impl SignIn {
    pub fn is_secure(&self) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
    }

    pub fn provider(self, listening_at: &str) -> Result<Option<Provider>> {
        let is_origin = |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
        ensure!(
            self.public_url.iter().all(is_origin),
            usage("--public-url is a scheme and a host with no path, such as https://outgate.example.com.")
        );
        let Some((issuer, client_id)) = self.oidc_issuer.zip(self.oidc_client_id) else { return Ok(None) };
        let origin =
            self.public_url.map_or_else(|| listening_at.to_owned(), |url| url.origin().ascii_serialization());
        Ok(Some(Provider::new(Settings {
            issuer,
            client_id,
            client_secret: self.oidc_client_secret,
            redirect_url: format!("{origin}{}", outgate_console::CALLBACK_PATH),
            scopes: self.oidc_scopes,
            audience: self.oidc_audience,
            username_claim: self.oidc_username_claim,
            groups_claim: self.oidc_groups_claim,
        })?))
    }
}
