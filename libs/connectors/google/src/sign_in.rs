//! Credentials for Google's services.

use google_cloud_auth::credentials::{Credentials, anonymous, mds, service_account};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::connection::Secret;
use serde_json::Value;

fn invalid(message: &str, remedy: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::InvalidConfiguration, message).with_remedy(remedy)
}

/// Does not quote the key.
fn bad_key() -> ConnectorError {
    invalid(
        "The serviceAccountKey is not a service account's key.",
        "Give the whole JSON file that Google made for the key.",
    )
}

/// Other kinds of credential file name programs to run and addresses to call, so they are refused.
fn parse_key(text: &str) -> Result<Value> {
    let is_key = |key: &Value| {
        key["type"] == "service_account" && key["private_key"].is_string() && key["client_email"].is_string()
    };
    let mut key =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).ok().filter(is_key).ok_or_else(bad_key)?;
    for optional in ["private_key_id", "project_id"] {
        if key[optional].is_null() {
            key[optional] = "".into();
        }
    }
    Ok(key)
}

#[derive(Clone)]
pub struct SignIn {
    pub key: Option<Secret>,
    pub uses_machine_identity: bool,
}

impl SignIn {
    /// Only a service at an endpoint of its own may be reached with no credentials.
    pub fn validate(&self, has_endpoint: bool) -> Result<()> {
        match (&self.key, self.uses_machine_identity) {
            (Some(_), true) => {
                Err(invalid("It has both a serviceAccountKey and cloudIdentity.", "Give one of them."))
            }
            (None, false) if !has_endpoint => Err(invalid(
                "It has no way to sign in to Google.",
                "Give a serviceAccountKey, or set cloudIdentity.",
            )),
            (key, _) => {
                key.as_ref().and_then(Secret::reveal).map_or(Ok(()), |text| parse_key(text).map(drop))
            }
        }
    }

    /// A key signs its own tokens, and new ones before they expire, so no other address is called for them.
    pub(crate) fn credentials(&self) -> Result<Credentials> {
        match &self.key {
            Some(key) => service_account::Builder::new(parse_key(key.reveal().ok_or_else(bad_key)?)?)
                .build()
                .map_err(|_| bad_key()),
            None if self.uses_machine_identity => mds::Builder::default().build().map_err(|_| no_token()),
            None => Ok(anonymous::Builder::new().build()),
        }
    }
}

pub(crate) fn no_token() -> ConnectorError {
    ConnectorError::new(ErrorKind::SignInRefused, "No token for Google could be made.")
        .with_remedy("Check that the key's private_key is whole, or that this machine has a service account.")
}
