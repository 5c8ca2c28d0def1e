//! Checks an audit log with no server.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
use outgate_app::proof::{Chain, check_signature};
use outgate_model::audit::Checkpoint;

use crate::options::read_text;
use crate::output::{Printer, count, warn_all};

const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Verify {
    /// The log, from `outgate audit export`
    #[arg(long, value_name = "FILE")]
    log: PathBuf,
    /// A signed checkpoint. The log is proved up to it
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The server's public key in base64, as the auditor keeps it
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
}

impl Verify {
    pub fn run(self, out: Printer) -> Result<()> {
        let key = self.public_key.as_deref().map(read_text).transpose()?;
        let checkpoint = self.checkpoint.as_deref().map(|path| {
            serde_json::from_str::<Checkpoint>(&read_text(path)?)
                .with_context(|| format!("{} is not a checkpoint", path.display()))
        });
        let checkpoint = checkpoint.transpose()?;
        if let Some(checkpoint) = &checkpoint {
            check_signature(checkpoint, key.as_deref().unwrap_or(&checkpoint.public_key))?;
        }
        let log = File::open(&self.log).with_context(|| format!("Cannot read {}", self.log.display()))?;
        let events = check_chain(BufReader::new(log), checkpoint.as_ref())?;

        let signed = checkpoint.map(|checkpoint| checkpoint.sequence);
        let mut warnings = vec![];
        match signed {
            None => warnings.push(
                "Without --checkpoint, a log that was cut off, changed in its last line, or rewritten \
                 with new hashes would pass too."
                    .to_owned(),
            ),
            Some(signed) if signed < events => warnings.push(format!(
                "The checkpoint ends at line {signed}. The lines after it link up, but are not proved."
            )),
            Some(_) => {}
        }
        if signed.is_some() && key.is_none() {
            let warning = "Without --public-key, the checkpoint was checked against the key inside it, so \
                anyone who rewrote the log could have signed it.";
            warnings.push(warning.to_owned());
        }
        warn_all(&warnings);
        let proof = match (signed, &key) {
            (Some(signed), Some(_)) => format!("signed up to line {signed}"),
            _ => "each linked to the one before".to_owned(),
        };
        let outcome =
            serde_json::json!({ "events": events, "checkpointSequence": signed, "warnings": warnings });
        out.done(
            &outcome,
            format_args!("The log verifies: {}, {proof}.", count(events.unsigned_abs(), "event")),
        )
    }
}

/// Returns the number of events.
fn check_chain(mut log: impl BufRead, checkpoint: Option<&Checkpoint>) -> Result<i64> {
    let (mut chain, mut buffer) = (Chain::to(checkpoint), vec![]);
    while log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut buffer).context("Cannot read the log")? > 0
    {
        chain.add(buffer.strip_suffix(b"\r\n").or_else(|| buffer.strip_suffix(b"\n")).unwrap_or(&buffer))?;
        buffer.clear();
    }
    Ok(chain.end()?)
}

#[cfg(test)]
mod tests {
    use outgate_model::audit::GENESIS_HASH;
    use sha2::{Digest, Sha256};

    use super::*;

    fn chain() -> (Vec<String>, Checkpoint) {
        let mut hash = GENESIS_HASH.to_owned();
        let mut line = |sequence| {
            let line = format!(r#"{{"sequence":{sequence},"previousHash":"{hash}","name":"event"}}"#);
            hash = hex::encode(Sha256::digest(&line));
            line + "\n"
        };
        let lines = (1..=4).map(&mut line).collect();
        (lines, Checkpoint { sequence: 4, hash, signature: String::new(), public_key: String::new() })
    }

    #[test]
    fn no_byte_can_change_and_no_end_can_be_cut() {
        let (lines, checkpoint) = chain();
        let log = lines.concat().into_bytes();
        assert_eq!(check_chain(log.as_slice(), Some(&checkpoint)).unwrap(), 4);
        for place in 0..log.len() {
            for byte in [log[place] ^ 1, b' ', b'\r', b'\n'].into_iter().filter(|byte| *byte != log[place]) {
                let mut changed = log.clone();
                changed[place] = byte;
                assert!(check_chain(changed.as_slice(), Some(&checkpoint)).is_err(), "{byte} at {place}");
            }
            let only_the_line_end_is_lost = place == log.len() - 1;
            assert_eq!(check_chain(&log[..place], Some(&checkpoint)).is_ok(), only_the_line_end_is_lost);
        }
    }

    #[test]
    fn the_place_is_named() {
        let (lines, checkpoint) = chain();
        for (order, message) in [
            (&[0, 2, 3][..], "Line 2 holds event 3"),
            (&[1, 2, 3], "Line 1 holds event 2"),
            (&[0, 1, 3, 2], "Line 3 holds event 4"),
            (&[0, 1, 1, 2, 3], "Line 3 holds event 2"),
            (&[0, 1, 2], "cut off after line 3"),
        ] {
            let log: String = order.iter().map(|&index| lines[index].as_str()).collect();
            let error = check_chain(log.as_bytes(), Some(&checkpoint)).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
