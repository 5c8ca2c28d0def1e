//! Seals connections' secrets under a key that is kept outside the store.

use std::io;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use outgate_model::connection::{Connection, ConnectionConfig, Secret};
use outgate_model::ids::Rid;
use outgate_store::{Db, Setting};
use sha2::{Digest, Sha256};

use crate::keys::{self, Key};
use crate::{Failure, Result};

const NONCE_BYTES: usize = 24;

/// It reads its file of keys at each use, so that a rotation needs no restart. Any key there opens a secret; the
/// store says which one seals.
pub struct Vault(PathBuf);

fn fingerprint(key: &Key) -> String {
    hex::encode(&Sha256::digest(key)[..8])
}

fn seal_with(key: &Key, place: &str, secret: &Secret) -> Option<String> {
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce).ok()?;
    let payload = Payload { msg: &serde_json::to_vec(secret).ok()?, aad: place.as_bytes() };
    let sealed = XChaCha20Poly1305::new(&(*key).into()).encrypt(&nonce.into(), payload).ok()?;
    Some(BASE64_STANDARD.encode([&nonce[..], &sealed].concat()))
}

/// A sealed secret opens only in the place that it was sealed for.
fn place(connection: &Rid, name: &str) -> String {
    format!("{connection}/{name}")
}

impl Vault {
    pub fn open(file: PathBuf) -> io::Result<Self> {
        keys::read_or_make(&file).map(|_| Self(file))
    }

    /// `secret` is a value, or the name of an environment variable.
    pub fn keep(&self, db: &mut Db<'_>, connection: &Rid, name: &str, secret: &Secret) -> Result<()> {
        let (keys, wanted) = (keys::read(&self.0).unwrap_or_default(), db.setting(Setting::SecretsKey)?);
        let key = keys.iter().find(|key| wanted.as_ref().is_none_or(|wanted| *wanted == fingerprint(key)));
        let cause =
            "This machine's secrets.key lacks the key that is in use. Ask the operator to copy it here.";
        let sealed = key.and_then(|key| seal_with(key, &place(connection, name), secret));
        Ok(db.put_secret(
            connection,
            name,
            &sealed.ok_or_else(|| Failure::refused("SecretNotSealed", cause))?,
        )?)
    }

    /// The key that the next rotation will use. It is added to the file unless one is waiting there.
    pub fn next_key(&self) -> io::Result<Key> {
        match keys::read(&self.0)?[..] {
            [_, .., waiting] => Ok(waiting),
            ref present => {
                let next = keys::generate()?;
                keys::write(&self.0, &[present, &[next]].concat()).map(|()| next)
            }
        }
    }

    /// Seals every secret under `key`. Returns how many it did, and how many no key would open.
    pub fn reseal(&self, db: &mut Db<'_>, key: &Key) -> Result<(u64, u64)> {
        db.set(Setting::SecretsKey, Some(&fingerprint(key)))?;
        let (mut resealed, mut unreadable) = (0, 0);
        for (connection, name, sealed) in db.all_secrets()? {
            let connection = Rid::from(connection);
            match self.unseal(&place(&connection, &name), &sealed) {
                Some(secret) => resealed += self.keep(db, &connection, &name, &secret).map(|()| 1)?,
                None => unreadable += 1,
            }
        }
        Ok((resealed, unreadable))
    }

    /// Call it once [`reseal`](Self::reseal) has committed.
    pub fn keep_only(&self, key: Key) -> io::Result<()> {
        keys::write(&self.0, &[key])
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

    /// For what matters only while a job runs. A rotation may make it unreadable.
    pub(crate) fn seal(&self, place: &str, secret: &Secret) -> Option<String> {
        seal_with(keys::read(&self.0).ok()?.first()?, place, secret)
    }

    pub(crate) fn unseal(&self, place: &str, sealed: &str) -> Option<Secret> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let open = |key: Key| {
            XChaCha20Poly1305::new(&key.into())
                .decrypt(&(*nonce).into(), Payload { msg, aad: place.as_bytes() })
                .ok()
        };
        serde_json::from_slice(&keys::read(&self.0).ok()?.into_iter().find_map(open)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_in_its_place_and_under_its_key() {
        let folder = tempfile::tempdir().unwrap();
        let open = |name| Vault::open(folder.path().join(name)).unwrap();
        let (vault, secret) = (open("one"), Secret::AsPlaintextValue("swordfish".into()));
        let sealed = vault.seal("a/password", &secret).unwrap();
        assert_eq!(vault.unseal("a/password", &sealed), Some(secret));
        assert_eq!(vault.unseal("b/password", &sealed), None);
        assert_eq!(open("other").unseal("a/password", &sealed), None);
    }
}
