//! A backup is a folder: the store as one SQLite file, the dataset files that it names, and the keys.

use std::fs;
use std::path::Path;

use outgate_engine::keys;
use outgate_engine::streams::hold_places;
use outgate_lake::Lake;
use outgate_model::audit::{Category, Event};
use outgate_model::connection::Connection;
use outgate_model::dataset::Blob;
use outgate_model::stream::StreamView;
use outgate_store::{Db, Setting, Store, StoreError};
use tokio::runtime::Handle;

use super::{Copied, copy_blobs};
use crate::home::{AUDIT_KEY, SECRETS_KEY, TOKEN_FILE, make_private_folder};
use crate::open::at;
use crate::{App, Error, Home, OpenError};

/// Not the name that a server looks for: run as it is, a backup would revive withdrawn approvals.
const STORE: &str = "backup.db";
/// Written last.
const SUMMARY: &str = "backup.json";

fn copy_private(name: &str, from: &Path, to: &Path) -> Result<(), OpenError> {
    let (from, to) = (from.join(name), to.join(name));
    keys::write_private(&to, fs::read_to_string(&from).map_err(at(&from))?.trim_end()).map_err(at(&to))
}

/// Open transactions' files are left out, since a restore aborts them.
fn files_and_events(of: &Store) -> Result<(Vec<Blob>, i64), StoreError> {
    of.read(|db| {
        let horizons = db.horizons()?;
        Ok((db.blobs(&horizons)?.needed.into_values().collect(), db.audit_head()?.0))
    })
}

fn are_same_keys(one: &Path, other: &Path) -> bool {
    keys::read(one).ok() == keys::read(other).ok()
}

impl App {
    /// Servers and workers may go on meanwhile.
    pub fn back_up(&self, folder: &Path) -> Result<Copied, OpenError> {
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(OpenError::Refused(format!("{} is not empty. Name a new folder.", folder.display())));
        }
        make_private_folder(folder)?;
        self.engine.store.write(|db| db.audit(Event::new("backUpStore", Category::DataLoad)))?;
        [SECRETS_KEY, AUDIT_KEY]
            .into_iter()
            .try_for_each(|key| copy_private(key, &self.home.keys_dir(), folder))?;
        let copy = Store::open_sqlite(&folder.join(STORE))?;
        copy.copy_from(&self.engine.store, |_| Ok::<_, StoreError>(()))?;
        if !are_same_keys(&self.home.keys_dir().join(SECRETS_KEY), &folder.join(SECRETS_KEY)) {
            return Err(OpenError::Refused(
                "The secrets key changed meanwhile. Back up again, into a new folder.".into(),
            ));
        }
        if self.home.data_dir.join(TOKEN_FILE).exists() {
            copy_private(TOKEN_FILE, &self.home.data_dir, folder)?;
        }
        let ((blobs, events), lake) = (files_and_events(&copy)?, Lake::open_local(&folder.join("lake"))?);
        let copied = copy_blobs(&self.runtime, &blobs, &self.engine.lake, &lake, events)?;
        let summary = folder.join(SUMMARY);
        keys::write_private(&summary, &serde_json::json!(copied).to_string()).map_err(at(&summary))?;
        Ok(copied)
    }
}

impl Home {
    /// Into an empty store, which comes up with every way out closed.
    pub fn restore(&self, folder: &Path, runtime: &Handle) -> Result<Copied, OpenError> {
        if !folder.join(SUMMARY).exists() {
            let cause =
                format!("{} is not a finished backup: it has no {SUMMARY}. Name another.", folder.display());
            return Err(OpenError::Refused(cause));
        }
        let (_alone, store, lake) = (self.hold_alone()?, self.open_store()?, self.open_lake()?);
        store.require_empty()?;
        for key in [SECRETS_KEY, AUDIT_KEY] {
            let present = self.keys_dir().join(key);
            if !present.exists() {
                copy_private(key, folder, &self.keys_dir())?;
            } else if !are_same_keys(&present, &folder.join(key)) {
                let cause = format!("{} is not the backup's key. Move it away first.", present.display());
                return Err(OpenError::Refused(cause));
            }
        }
        // Opening an older backup migrates it, so that is done to a copy.
        let scratch = tempfile::tempdir_in(lake.scratch_dir()).map_err(at(&self.data_dir))?;
        fs::copy(folder.join(STORE), scratch.path().join(STORE)).map_err(at(&folder.join(STORE)))?;
        let backup = Store::open_sqlite(&scratch.path().join(STORE))?;
        let (blobs, events) = files_and_events(&backup)?;
        self.require_only(&lake, &blobs)?;
        let copied = copy_blobs(runtime, &blobs, &Lake::open_local(&folder.join("lake"))?, &lake, events)?;
        if folder.join(TOKEN_FILE).exists() {
            copy_private(TOKEN_FILE, folder, &self.data_dir)?;
        }
        store.copy_from(&backup, |db| {
            db.set(Setting::Storage, Some(self.storage()))?;
            close_up(db)
        })?;
        Ok(copied)
    }
}

/// What happened after the backup is unknown: approvals may have been withdrawn, and offsets used.
fn close_up(db: &mut Db<'_>) -> Result<(), Error> {
    let mut event = Event::new("restoreStore", Category::ManagementConnections);
    for connection in db.all_connections()? {
        if connection.exports_enabled || !connection.approvals.is_empty() {
            event = event.on(&connection.rid);
            db.save_connection(&Connection {
                exports_enabled: false,
                enabled_by: None,
                approvals: vec![],
                ..connection
            })?;
        }
    }
    for mut stream in db.streams()? {
        hold_places(db, &stream)?;
        let old = db.stream_view(&stream.rid, stream.view)?;
        let next = StreamView::next(&stream, old.schema.clone(), old.partitions());
        let view = StreamView {
            stream_type: old.stream_type,
            compressed: old.compressed,
            follows_restore: true,
            ..next
        };
        db.add_stream_view(&mut stream, &view)?;
    }
    for export in db.exports(None, None, "", i64::MAX)? {
        let mut state = db.export_state(&export.rid)?;
        state.stream.is_restored = true;
        db.save_export_state(&export.rid, &state)?;
    }
    db.open_transactions()?.into_iter().try_for_each(|open| db.abort_transaction(open).map(drop))?;
    db.end_all_visits()?;
    Ok(db.audit(event)?)
}
