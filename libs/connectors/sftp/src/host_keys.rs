//! The keys that a server may prove itself with. No other is ever trusted, on first use or later.

use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::connection::SftpConfig;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};

#[derive(Clone)]
pub struct HostKeys {
    pinned: Vec<PublicKey>,
    /// The command that prints the server's keys.
    scan: String,
}

/// A line of a `.pub` file or, with a host's name in front, of `ssh-keyscan` or `known_hosts`.
fn parse_line(line: &str) -> Option<PublicKey> {
    let words: Vec<_> = line.split_whitespace().collect();
    let key = words.windows(2).take(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok())?;
    matches!(key.algorithm(), Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. })
        .then_some(key)
}

fn shown(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

impl HostKeys {
    pub fn parse(config: &SftpConfig) -> Result<Self> {
        let scan = format!("`ssh-keyscan -p {} {}`", config.port(), config.host.trim_matches(['[', ']']));
        let lines = config.host_key.lines().map(str::trim);
        let pinned = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(parse_line);
        let message = match pinned.collect::<Option<Vec<_>>>() {
            Some(pinned) if !pinned.is_empty() => return Ok(Self { pinned, scan }),
            Some(_) => "There is no hostKey, so the server could not be told from an impostor.",
            None => {
                "The hostKey is not a whole Ed25519, ECDSA or RSA public key, such as `ssh-ed25519 AAAA...`."
            }
        };
        Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message).with_remedy(format!(
            "Get the server's public key from its owner, or from {scan} and have the owner confirm it. \
             Give it as hostKey (--host-key)."
        )))
    }

    /// What to ask the server for, so that one with several keys shows a pinned one. SHA-1 is left out.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let of = |key: &PublicKey| match key.algorithm() {
            Algorithm::Rsa { .. } => {
                [HashAlg::Sha512, HashAlg::Sha256].map(|hash| Algorithm::Rsa { hash: Some(hash) }).into()
            }
            other => vec![other],
        };
        self.pinned.iter().flat_map(of).collect()
    }

    pub fn check(&self, presented: &PublicKeyOrCertificate) -> Result<()> {
        match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => {
                let is_pinned = self.pinned.iter().any(|pinned| pinned.key_data() == key.key_data());
                if is_pinned { Ok(()) } else { Err(self.mismatch(&format!("has the key {}", shown(key)))) }
            }
            PublicKeyOrCertificate::Certificate(_) => Err(self.mismatch("showed a certificate")),
        }
    }

    /// `instead` says what the server did.
    pub fn mismatch(&self, instead: &str) -> ConnectorError {
        let pinned = self.pinned.iter().map(shown).collect::<Vec<_>>().join(" or ");
        let message = format!("The server {instead}, but hostKey is {pinned}. Nothing was sent to it.");
        ConnectorError::new(ErrorKind::HostKeyMismatch, message).with_remedy(format!(
            "It may be an impostor. If its owner confirms a key that {} prints, make that the hostKey.",
            self.scan
        ))
    }
}
