//! Checks an audit log against a checkpoint. It needs no store.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::{Signature, VerifyingKey};
use outgate_model::audit::{Checkpoint, GENESIS_HASH};
use serde::Deserialize;
use sha2::{Digest, Sha256};

/// Why a log does not verify.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Broken(String);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Link {
    sequence: i64,
    previous_hash: String,
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64_STANDARD.decode(text.trim()).ok()?.try_into().ok()
}

pub fn check_signature(checkpoint: &Checkpoint, key: &str) -> Result<(), Broken> {
    let key = decode(key).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok()).ok_or_else(|| {
        Broken(
            "The public key is not 32 bytes of Ed25519 in base64. `outgate audit export` writes it.".into(),
        )
    })?;
    let message = Checkpoint::signed_text(checkpoint.sequence, &checkpoint.hash);
    decode(&checkpoint.signature)
        .and_then(|bytes| key.verify_strict(message.as_bytes(), &Signature::from_bytes(&bytes)).ok())
        .ok_or_else(|| {
            Broken("The checkpoint's signature is wrong: it was changed, or signed with another key.".into())
        })
}

/// The lines that have linked up so far.
pub struct Chain<'a> {
    checkpoints: Vec<&'a Checkpoint>,
    number: i64,
    hash: String,
}

impl<'a> Chain<'a> {
    pub fn to(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> Self {
        Self { checkpoints: checkpoints.into_iter().collect(), number: 0, hash: GENESIS_HASH.to_owned() }
    }

    /// Takes the next line, without its line end.
    pub fn add(&mut self, line: &[u8]) -> Result<(), Broken> {
        self.number += 1;
        let number = self.number;
        let fault = match serde_json::from_slice::<Link>(line) {
            _ if line.trim_ascii().is_empty() => {
                format!("Line {number} is blank: it was emptied, or added after the download.")
            }
            Err(_) => format!("Line {number} is not an audit event: it was changed, added or cut short."),
            Ok(Link { sequence, previous_hash }) => match (sequence == number, previous_hash == self.hash) {
                (true, true) => {
                    self.hash = hex::encode(Sha256::digest(line));
                    if self.checkpoints.iter().all(|it| it.sequence != number || it.hash == self.hash) {
                        return Ok(());
                    }
                    format!(
                        "Line {number} is not the one that was signed: it was changed, or the log was rewritten."
                    )
                }
                (true, false) if number > 1 => {
                    format!(
                        "Line {} was changed, or else the hash of it that line {number} holds.",
                        number - 1
                    )
                }
                (true, false) | (false, true) => format!("Line {number} was changed."),
                (false, false) => {
                    format!(
                        "Line {number} holds event {sequence}, not {number}: lines were removed, added or moved."
                    )
                }
            },
        };
        Err(Broken(fault))
    }

    /// Returns the number of events.
    pub fn end(self) -> Result<i64, Broken> {
        let number = self.number;
        match self.checkpoints.iter().find(|checkpoint| checkpoint.sequence > number) {
            Some(Checkpoint { sequence, .. }) => Err(Broken(format!(
                "The log is cut off after line {number}: the checkpoint covers {sequence}."
            ))),
            None if number == 0 => Err(Broken("The log is empty: it was cut off before line 1.".into())),
            None => Ok(number),
        }
    }
}
