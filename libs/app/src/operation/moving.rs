//! From SQLite and local files to PostgreSQL and a bucket.

use outgate_model::audit::{Category, Event};
use outgate_store::{Setting, StoreError};
use tokio::runtime::Handle;

use super::{Copied, copy_blobs};
use crate::{Home, OpenError, STORE_FILE};

const DONE: &str = "done";

impl Home {
    /// Fills this home from the one-machine install in its data directory. That is left as it was, except that it
    /// no longer starts: two stores with the same exports would send twice.
    pub fn take_over(&self, runtime: &Handle) -> Result<Copied, OpenError> {
        if !self.data_dir.join(STORE_FILE).exists() || self.database_url.is_none() {
            let cause =
                "Name the install to move with --data-dir, and an empty database with --database-url.";
            return Err(OpenError::Refused(cause.into()));
        }
        let (_alone, local) = (self.hold_alone()?, Home { database_url: None, bucket: None, ..self.clone() });
        let (old, new) = (local.open_store()?, self.open_store()?);
        new.require_empty()?;
        if old.read(|db| db.setting(Setting::Moved))?.as_deref() == Some(DONE) {
            let cause =
                "This store has been moved already, and is out of date. To move again, back up and restore.";
            return Err(OpenError::Refused(cause.into()));
        }
        let (storage, blobs, events) = old.read(|db| {
            let (horizons, open) = (db.horizons()?, db.open_transactions()?);
            let blobs =
                db.blobs(&horizons)?.needed.into_values().chain(db.staged_blobs(&open)?).collect::<Vec<_>>();
            Ok::<_, StoreError>((db.setting(Setting::Storage)?, blobs, db.audit_head()?.0))
        })?;
        let copied = match storage.as_deref().unwrap_or(local.storage()) {
            known if known == self.storage() => Copied { events, files: 0, bytes: 0 },
            known if known == local.storage() => {
                let lake = self.open_lake()?;
                self.require_only(&lake, &blobs)?;
                copy_blobs(runtime, &blobs, &local.open_lake()?, &lake, events)?
            }
            known => {
                return Err(OpenError::Refused(format!(
                    "Its files are in {known}. Name that with --storage-url."
                )));
            }
        };
        // First, so that no crash leaves both in use. Running the command again goes on from here.
        old.write(|db| db.set(Setting::Moved, Some("begun")))?;
        new.copy_from(&old, |db| {
            db.set(Setting::Moved, None)?;
            db.set(Setting::Storage, Some(self.storage()))?;
            db.audit(Event::new("migrateStore", Category::MetaDataUpdate).with("storage", self.storage()))
        })?;
        old.write(|db| db.set(Setting::Moved, Some(DONE)))?;
        Ok(copied)
    }
}
