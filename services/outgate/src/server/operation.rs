//! The operator's commands. They take the server's own options, and open its store themselves.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use outgate_app::{CleanUp, Copied};
use serde_json::json;
use tokio::runtime::Handle;

use super::storage::{Location, Storage};
use crate::output::{Printer, count, warn};

#[derive(Subcommand)]
pub enum Operation {
    /// Copies the store, the dataset files and the keys into a new folder, while the server runs
    Backup {
        dir: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Fills an empty install from a backup. It comes up with exports off
    Restore {
        dir: PathBuf,
        #[command(flatten)]
        location: Location,
    },
    /// Moves a stopped one-machine install to --database-url and, if it is given, --storage-url
    MigrateStore(Location),
    /// Previews, and with --yes removes, the files of old views and of uploads that were never finished
    CleanUp {
        /// How long a view is kept once another has taken its place
        #[arg(long, value_name = "N", default_value_t = 30)]
        keep_days: u16,
        /// After how long an open transaction, or a file that nothing names, counts as abandoned
        #[arg(long, value_name = "N", default_value_t = 168, value_parser = clap::value_parser!(u16).range(1..))]
        abandoned_hours: u16,
        /// Removes them, in place of counting them
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        storage: Storage,
    },
    /// The key that seals connections' secrets
    #[command(subcommand)]
    SecretsKey(SecretsKey),
}

#[derive(Subcommand)]
pub enum SecretsKey {
    /// Adds the next key to secrets.key, to be copied to the other machines before a rotation
    Add(Storage),
    /// Seals every secret under the next key, and drops the old one from secrets.key
    Rotate(Storage),
}

#[derive(Args)]
pub struct Recover {
    #[arg(default_value = "admin")]
    user: String,
    #[command(flatten)]
    storage: Storage,
}

fn contents(Copied { events, files, bytes }: &Copied) -> String {
    format!(
        "{} and {} ({})",
        count(events.unsigned_abs(), "audit event"),
        count(*files, "file"),
        HumanBytes(*bytes)
    )
}

impl Operation {
    pub fn run(self, data_dir: &Path, runtime: &Handle, out: Printer) -> Result<()> {
        match self {
            Self::Backup { dir, storage } => {
                let copied = storage.open_existing(data_dir, runtime)?.back_up(&dir)?;
                let text = format!("{} has the store, with {}.", dir.display(), contents(&copied));
                out.done(
                    &copied,
                    text + " It holds every dataset and the keys, so guard it as you do the server.",
                )
            }
            Self::Restore { dir, location } => {
                let copied = location.home(data_dir, runtime)?.restore(&dir, runtime)?;
                let next = "Exports are off, and each stream has a new view. Roles, markings and tokens are as they \
                    were at the backup: repeat what was revoked or applied since, then have an officer allow exports.";
                out.done(&copied, format_args!("Restored the store, with {}.\n{next}", contents(&copied)))
            }
            Self::MigrateStore(location) => {
                let copied = location.home(data_dir, runtime)?.take_over(runtime)?;
                let next = "Start every server and worker with these options, and with a copy of the keys.";
                out.done(&copied, format_args!("Moved the store, with {}.\n{next}", contents(&copied)))
            }
            Self::CleanUp { keep_days, abandoned_hours, yes, storage } => {
                let [keep, abandoned_after] =
                    [u64::from(keep_days) * 24, abandoned_hours.into()].map(Duration::from_hours);
                let options = CleanUp { keep, abandoned_after, is_preview: !yes };
                let cleaned = storage.open_existing(data_dir, runtime)?.clean_up(options)?;
                let (files, size) = (count(cleaned.files, "file"), HumanBytes(cleaned.bytes));
                let open = count(cleaned.aborted_transactions as u64, "open transaction");
                let text = match yes {
                    true => format!("Removed {files} ({size}), and aborted {open}."),
                    false => format!("Would remove {files} ({size}), and abort {open}. To do so, add --yes."),
                };
                out.done(&cleaned, text)
            }
            Self::SecretsKey(SecretsKey::Add(storage)) => {
                storage.open_existing(data_dir, runtime)?.add_secrets_key()?;
                out.done(
                    &json!({}),
                    "Copy secrets.key to every machine, then run: outgate secrets-key rotate",
                )
            }
            Self::SecretsKey(SecretsKey::Rotate(storage)) => {
                let rotated = storage.open_existing(data_dir, runtime)?.rotate_secrets_key()?;
                if rotated.unreadable > 0 {
                    let remedy = "If another machine's secrets.key opens them, add its lines to this one and rotate \
                        again, before you copy anything. Otherwise give those secrets again.";
                    warn(format!("warning: No key opened {}. {remedy}", count(rotated.unreadable, "secret")));
                }
                let text = format!("Sealed {} under a new key.", count(rotated.resealed, "secret"));
                out.done(&rotated, text + " Copy secrets.key to any other machines, and take a new backup.")
            }
        }
    }
}

impl Recover {
    pub fn run(self, data_dir: &Path, runtime: &Handle, out: Printer) -> Result<()> {
        let token = self.storage.open_existing(data_dir, runtime)?.recover_token(&self.user)?;
        out.done(&json!({ "token": token }), &token)
    }
}
