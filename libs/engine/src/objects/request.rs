//! The next request for an item.

use std::sync::Arc;

use outgate_connector::files::OutgoingFile;
use outgate_connector::objects::{
    ChangeError, Changed, RESUMABLE_ABOVE, Rewrite, Target, Update, UploadSession, UploadState,
};
use outgate_model::change::{ObjectChangeType, ObjectUpdate, StoredItem};
use outgate_model::connection::Secret;
use outgate_store::required;

use super::permit::Permit;
use super::{Attempt, changes_of};
use crate::files::Stored;
use crate::{Failure, Result};

/// What a request that was answered has brought about.
pub(super) enum Progress {
    Done {
        generation: Option<String>,
    },
    Partly {
        bytes_done: u64,
        resume_with: String,
    },
    /// The store no longer knows the upload.
    Forgotten,
}

impl From<Rewrite> for Progress {
    fn from(rewrite: Rewrite) -> Self {
        match rewrite {
            Rewrite::Done(object) => Self::Done { generation: Some(object.generation) },
            Rewrite::Partly { token, bytes_done } => Self::Partly { bytes_done, resume_with: token },
        }
    }
}

pub fn target_of(StoredItem { item, marker, .. }: &StoredItem) -> Target {
    Target {
        key: item.name.clone(),
        replaces: item.before.as_ref().map(|object| object.generation.clone()),
        content_type: item.after.as_ref().and_then(|after| after.content_type.clone()),
        marker: marker.clone(),
    }
}

pub fn update_of(update: &ObjectUpdate) -> Update {
    let ObjectUpdate { content_type, metadata, storage_class } = update.clone();
    Update { content_type, metadata, storage_class }
}

impl Attempt {
    pub(super) fn is_resumable(&self, stored: &StoredItem) -> bool {
        self.change.kind == ObjectChangeType::Upload && stored.item.size_after() > RESUMABLE_ABOVE
    }

    /// The outer error is the job's, and the inner one the item's.
    pub(super) async fn request(&self, stored: &StoredItem, permit: &Permit) -> Result<Changed<Progress>> {
        let (store, item, target) = (changes_of(&*self.target)?, &stored.item, target_of(stored));
        let resume_with = self.unsealed(stored)?;
        let (token, before) = (resume_with.as_deref(), || required(item.before.as_ref(), &item.name));
        Ok(match self.change.kind {
            ObjectChangeType::Update => {
                let update = update_of(&self.change.update);
                store.update(before()?, &update, &stored.marker, token).await.map(Progress::from)
            }
            ObjectChangeType::Delete => {
                store.delete(before()?).await.map(|()| Progress::Done { generation: None })
            }
            ObjectChangeType::Compose => {
                store.compose(&item.sources, &target).await.map(|new| Rewrite::Done(new).into())
            }
            ObjectChangeType::Copy => {
                self.guarded(self.copy(stored, permit, token)).await?.map(Progress::from)
            }
            ObjectChangeType::Upload => self.guarded(self.upload(stored, permit, token)).await?,
        })
    }

    async fn copy(
        &self,
        stored: &StoredItem,
        permit: &Permit,
        token: Option<&str>,
    ) -> Result<Changed<Rewrite>> {
        let (store, target) = (changes_of(&*self.target)?, target_of(stored));
        let source = required(stored.item.sources.first(), &target.key)?;
        let Some(from) = &self.from else { return Ok(store.copy(source, &target, token).await) };
        // The target's account does the reading, and may reach more. So the source's own must show that it can.
        match from.describe(&source.name).await {
            Ok(Some(found)) if found.generation == source.generation => {}
            Ok(_) => return Ok(Err(ChangeError::conflict(&source.name))),
            Err(error) => return Ok(Err(error.into())),
        }
        let located = changes_of(&**from)?.locate(source)?;
        Ok(store.copy_from(permit.clearance()?, &located, &target, token).await)
    }

    async fn upload(
        &self,
        stored: &StoredItem,
        permit: &Permit,
        uri: Option<&str>,
    ) -> Result<Changed<Progress>> {
        let (store, target, cleared) = (changes_of(&*self.target)?, target_of(stored), permit.clearance()?);
        let engine = &self.run.engine;
        let blob = engine.read(|db| self.file(db, stored))?.blob;
        let file = OutgoingFile {
            key: target.key.clone(),
            size: blob.size,
            sha256: blob.sha256.clone(),
            crc32c: blob.crc32c,
            body: Arc::new(Stored(engine.lake.clone(), blob)),
        };
        if !self.is_resumable(stored) {
            return Ok(store.upload(cleared, &target, &file).await.map(|new| Rewrite::Done(new).into()));
        }
        let Some(session) = uri.map(|uri| UploadSession(uri.to_owned())) else {
            let begun = store.begin_upload(cleared, &target, &file).await;
            return Ok(begun.map(|session| Progress::Partly { bytes_done: 0, resume_with: session.0 }));
        };
        Ok(store.continue_upload(cleared, &session, &target, &file).await.map(|state| match state {
            UploadState::Done(new) => Rewrite::Done(new).into(),
            UploadState::Partly { bytes_done } => Progress::Partly { bytes_done, resume_with: session.0 },
            UploadState::Gone => Progress::Forgotten,
        }))
    }

    /// Has the store discard what it holds of an upload.
    pub(super) async fn abandon(&self, stored: &mut StoredItem) -> Result<()> {
        if let Some(uri) = self.unsealed(stored)?.filter(|_| self.is_resumable(stored)) {
            changes_of(&*self.target)?.abandon_upload(&UploadSession(uri), &target_of(stored)).await?;
        }
        stored.resume_with = None;
        Ok(())
    }

    pub(super) fn sealed(&self, stored: &StoredItem, resume_with: String) -> Result<String> {
        let sealed = self.run.engine.vault.seal(&stored.marker, &Secret::AsPlaintextValue(resume_with));
        sealed.ok_or_else(|| Failure::refused("SecretNotSealed", "An upload's URI could not be encrypted."))
    }

    fn unsealed(&self, stored: &StoredItem) -> Result<Option<String>> {
        match stored.resume_with.as_ref().map(|sealed| self.run.engine.vault.unseal(&stored.marker, sealed)) {
            None => Ok(None),
            Some(Some(Secret::AsPlaintextValue(resume_with))) => Ok(Some(resume_with)),
            Some(_) => Err(Failure::refused(
                "SecretUnusable",
                "An upload's URI was sealed under another key. Restore keys/secrets.key, or preview it again.",
            )),
        }
    }
}
