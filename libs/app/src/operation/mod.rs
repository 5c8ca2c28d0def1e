//! What the operator does at a server's machine. No user is signed in, and each change is audited.

mod backup;
mod clean_up;
mod metrics;
mod moving;

use futures::{StreamExt, TryStreamExt, stream};
use outgate_lake::{Lake, LakeError};
use outgate_model::audit::{Category, Event};
use outgate_model::dataset::Blob;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

pub use self::clean_up::{CleanUp, Cleaned};
use crate::home::SECRETS_KEY;
use crate::open::at;
use crate::{App, Error, OpenError};

const FILES_AT_ONCE: usize = 8;

/// What a backup, a restore or a move took along.
#[derive(Serialize, Deserialize)]
pub struct Copied {
    pub events: i64,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Rotated {
    pub resealed: u64,
    /// Secrets that no key would open. They must be given again.
    pub unreadable: u64,
}

fn copy_blobs(
    runtime: &Handle,
    blobs: &[Blob],
    from: &Lake,
    to: &Lake,
    events: i64,
) -> Result<Copied, LakeError> {
    let copies = stream::iter(blobs).map(|blob| from.copy_to(to, blob)).buffer_unordered(FILES_AT_ONCE);
    runtime.block_on(copies.try_collect::<()>())?;
    Ok(Copied { events, files: blobs.len() as u64, bytes: blobs.iter().map(|blob| blob.size).sum() })
}

impl App {
    /// Puts the next key into this machine's file, so that it can be handed to the others before it is used.
    pub fn add_secrets_key(&self) -> Result<(), OpenError> {
        self.engine.vault.next_key().map(drop).map_err(at(&self.home.keys_dir().join(SECRETS_KEY)))
    }

    /// The file has both keys until the store has committed, so a crash at any point loses nothing.
    pub fn rotate_secrets_key(&self) -> Result<Rotated, OpenError> {
        let (vault, file) = (&self.engine.vault, self.home.keys_dir().join(SECRETS_KEY));
        let key = vault.next_key().map_err(at(&file))?;
        let rotated = self.engine.store.write(|db| {
            let (resealed, unreadable) = vault.reseal(db, &key)?;
            let rotated = Rotated { resealed, unreadable };
            db.audit(
                Event::new("rotateSecretsKey", Category::ManagementConnections).with("secrets", &rotated),
            )?;
            Ok::<_, Error>(rotated)
        })?;
        vault.keep_only(key).map_err(at(&file))?;
        Ok(rotated)
    }
}
