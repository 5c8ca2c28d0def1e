//! Seals connections' secrets under a key that is kept outside the store.

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use outgate_model::connection::{Connection, ConnectionConfig, Secret};
use outgate_model::ids::Rid;
use outgate_store::Db;

use crate::{Failure, Result};

const NONCE_BYTES: usize = 24;

pub struct Vault(XChaCha20Poly1305);

/// A sealed secret opens only in the place that it was sealed for.
fn place(connection: &Rid, name: &str) -> String {
    format!("{connection}/{name}")
}

impl Vault {
    pub fn new(key: [u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(&key.into()))
    }

    /// `secret` is a value, or the name of an environment variable.
    pub fn keep(&self, db: &mut Db<'_>, connection: &Rid, name: &str, secret: &Secret) -> Result<()> {
        let failed = || Failure::refused("SecretNotSealed", "The secret could not be encrypted. Try again.");
        Ok(db.put_secret(
            connection,
            name,
            &self.seal(&place(connection, name), secret).ok_or_else(failed)?,
        )?)
    }

    /// The connection's configuration, with the values of its secrets.
    pub(crate) fn reveal(&self, db: &mut Db<'_>, connection: &Connection) -> Result<ConnectionConfig> {
        // Secrets that were given for a later revision must not be sent to this one's address.
        if db.connection(&connection.rid)?.revision != connection.revision {
            return Err(crate::pass::connection_changed());
        }
        let mut config = connection.config.clone();
        for (name, secret) in config.secrets_mut() {
            let unusable = |why: &str| {
                Failure::refused("SecretUnusable", format!("The connection's secret {name} {why}"))
            };
            let sealed = db.secret(&connection.rid, name)?;
            let sealed = sealed
                .ok_or_else(|| unusable("was dropped when its configuration changed. Give it again."))?;
            *secret = match self.unseal(&place(&connection.rid, name), &sealed) {
                Some(Secret::AsEnvironmentVariable(variable)) => {
                    Secret::AsPlaintextValue(std::env::var(&variable).map_err(|_| {
                        unusable(&format!("comes from {variable}. Set that variable on the server."))
                    })?)
                }
                Some(value) => value,
                None => {
                    return Err(unusable(
                        "was sealed under another key. Restore keys/secrets.key, or give it again.",
                    ));
                }
            };
        }
        Ok(config)
    }

    pub(crate) fn seal(&self, place: &str, secret: &Secret) -> Option<String> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).ok()?;
        let payload = Payload { msg: &serde_json::to_vec(secret).ok()?, aad: place.as_bytes() };
        Some(BASE64_STANDARD.encode([&nonce[..], &self.0.encrypt(&nonce.into(), payload).ok()?].concat()))
    }

    pub(crate) fn unseal(&self, place: &str, sealed: &str) -> Option<Secret> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        serde_json::from_slice(
            &self.0.decrypt(&(*nonce).into(), Payload { msg, aad: place.as_bytes() }).ok()?,
        )
        .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_in_its_place_and_under_its_key() {
        let (vault, secret) = (Vault::new([1; 32]), Secret::AsPlaintextValue("swordfish".into()));
        let sealed = vault.seal("a/password", &secret).unwrap();
        assert_eq!(vault.unseal("a/password", &sealed), Some(secret));
        assert_eq!(vault.unseal("b/password", &sealed), None);
        assert_eq!(Vault::new([2; 32]).unseal("a/password", &sealed), None);
    }
}
