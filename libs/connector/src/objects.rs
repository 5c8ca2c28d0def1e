//! Conditional changes to the objects of a bucket.
//!
//! Each method sends its deciding request once, and never repeats one that may have arrived. Every write leaves
//! its marker in the object's metadata, so that [`ObjectChanges::landed`] can settle a reply that was lost.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;
use outgate_gate::Clearance;
use outgate_model::object::ObjectInfo;

use crate::files::OutgoingFile;
use crate::sources::FileSource;
use crate::{ConnectorError, ErrorKind, Result};

/// Metadata under names that start so is Outgate's own. A change cannot set or remove it.
pub const OWN_METADATA: &str = "outgate-";
pub const MARKER_METADATA: &str = "outgate-request";
/// What an export leaves on an object, to tell later whether a `put` landed.
pub const SHA256_METADATA: &str = "outgate-sha256";
pub const JOB_METADATA: &str = "outgate-job";
/// A larger file goes through [`ObjectChanges::begin_upload`].
pub const RESUMABLE_ABOVE: u64 = 8 << 20;
pub const LARGEST_OBJECT: u64 = 5 << 40;
pub const MOST_COMPOSE_SOURCES: usize = 32;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ChangeError {
    /// A condition did not hold. This call changed nothing.
    #[error(transparent)]
    Conflict(ConnectorError),
    /// This call changed no object: the store said no, or nothing that decides was sent.
    /// [`ConnectorError::recovery`] says whether calling again can help.
    #[error(transparent)]
    Refused(#[from] ConnectorError),
    /// The request may have taken effect, or may yet.
    #[error(transparent)]
    ReplyLost(ConnectorError),
}

impl ChangeError {
    pub fn conflict(key: &str) -> Self {
        let error = ConnectorError::new(ErrorKind::Conflict, format!("{key} is not as it was previewed."));
        Self::Conflict(error.with_remedy("Preview the change again."))
    }
}

impl From<ChangeError> for ConnectorError {
    fn from(error: ChangeError) -> Self {
        let (ChangeError::Conflict(cause) | ChangeError::Refused(cause) | ChangeError::ReplyLost(cause)) =
            error;
        cause
    }
}

pub type Changed<T> = Result<T, ChangeError>;

/// What is absent stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Update {
    pub content_type: Option<String>,
    /// A name without a value is removed.
    pub metadata: BTreeMap<String, Option<String>>,
    pub storage_class: Option<String>,
}

/// Where a write goes, and on what condition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub key: String,
    /// The generation that must be there. Without one, the name must be free.
    pub replaces: Option<String>,
    /// Without one, a copy has its source's and a composed object its first source's.
    pub content_type: Option<String>,
    /// Printable ASCII that no other write uses, and the same in every call for this one.
    pub marker: String,
}

/// How far a change that takes several requests has come.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rewrite {
    Done(ObjectInfo),
    /// Nothing shows yet. Call again with the same arguments and this token.
    Partly {
        token: String,
        bytes_done: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "one at a time, never in a collection")]
pub enum UploadState {
    Done(ObjectInfo),
    /// The store holds this many of the file's bytes. Nothing shows yet.
    Partly {
        bytes_done: u64,
    },
    /// The store no longer knows the session. It may have ended well: ask [`ObjectChanges::landed`].
    Gone,
}

/// An unfinished upload. Whoever has it can write the object without signing in, so it is kept as a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct UploadSession(pub String);

impl fmt::Debug for UploadSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("UploadSession(..)")
    }
}

/// An object as another connection to the same service names it. Only [`ObjectChanges::locate`] should make one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Located {
    /// The kind of store and its endpoint.
    pub service: String,
    pub bucket: String,
    /// With the connection's prefix.
    pub full_name: String,
    pub object: ObjectInfo,
}

/// A change as far as it can be judged without contacting the store.
#[derive(Debug, Clone, Copy)]
pub enum Intent<'a> {
    Update { object: &'a ObjectInfo, update: &'a Update },
    Upload { target: &'a Target, size: u64 },
    Copy { source: &'a Located, target: &'a Target },
    Compose { sources: &'a [ObjectInfo], target: &'a Target },
}

/// An `ObjectInfo` that is passed in comes from [`FileSource::describe`]. The change is made only if the object
/// still has its generation and metageneration.
#[async_trait]
pub trait ObjectChanges: FileSource {
    /// For a preview: refuses what the method for `intent` would refuse before sending anything, such as a name
    /// out of bounds, a limit, or an operation that this store does not have.
    fn admit(&self, intent: Intent<'_>) -> Result<()>;

    fn locate(&self, object: &ObjectInfo) -> Result<Located>;

    /// The object at `key`, if the write with this marker was the last to change it.
    async fn landed(&self, key: &str, marker: &str) -> Result<Option<ObjectInfo>> {
        let has_marker =
            |found: &ObjectInfo| found.metadata.get(MARKER_METADATA).is_some_and(|m| m == marker);
        Ok(self.describe(key).await?.filter(has_marker))
    }

    /// Only a new storage class can take more than one call.
    async fn update(
        &self,
        object: &ObjectInfo,
        update: &Update,
        marker: &str,
        token: Option<&str>,
    ) -> Changed<Rewrite>;

    /// An object that is already gone is a conflict.
    async fn delete(&self, object: &ObjectInfo) -> Changed<()>;

    /// Writes a file of at most [`RESUMABLE_ABOVE`] bytes. `file.key` only names it in errors.
    async fn upload(&self, cleared: &Clearance, target: &Target, file: &OutgoingFile) -> Changed<ObjectInfo>;

    /// Sends none of the file and changes no object, so it can be called again, and never says `ReplyLost`.
    async fn begin_upload(
        &self,
        cleared: &Clearance,
        target: &Target,
        file: &OutgoingFile,
    ) -> Changed<UploadSession>;

    /// Asks the store how much it holds, and then sends the next piece. So it is safe to call again after any
    /// error or a crash. Call it, with a clearance that still holds, until it no longer says `Partly`.
    async fn continue_upload(
        &self,
        cleared: &Clearance,
        session: &UploadSession,
        target: &Target,
        file: &OutgoingFile,
    ) -> Changed<UploadState>;

    /// Discards what an unfinished upload has sent. It must run after a revocation, so it takes no clearance.
    async fn abandon_upload(&self, session: &UploadSession, target: &Target) -> Result<()>;

    /// Copies an object of this connection, with its metadata.
    async fn copy(&self, source: &ObjectInfo, target: &Target, token: Option<&str>) -> Changed<Rewrite>;

    /// Copies an object of another connection to the same service. This connection's account must be able to read it.
    async fn copy_from(
        &self,
        cleared: &Clearance,
        source: &Located,
        target: &Target,
        token: Option<&str>,
    ) -> Changed<Rewrite>;

    /// Joins objects of this connection, in order.
    async fn compose(&self, sources: &[ObjectInfo], target: &Target) -> Changed<ObjectInfo>;
}

pub fn refused(message: impl Into<String>, remedy: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::Refused, message).with_remedy(remedy)
}

fn check_content_type(content_type: Option<&str>) -> Result<()> {
    let is_header = |text: &str| text.contains('/') && text.len() <= 255 && is_printable_ascii(text);
    if content_type.is_none_or(is_header) {
        return Ok(());
    }
    Err(refused("The content type is not a media type.", "Give one such as text/csv."))
}

pub fn is_printable_ascii(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

impl Update {
    /// The metadata that `object` has after this update.
    pub fn metadata_after(&self, object: &ObjectInfo, marker: &str) -> BTreeMap<String, String> {
        let mut metadata = object.metadata.clone();
        for (name, value) in &self.metadata {
            match value {
                Some(value) => metadata.insert(name.clone(), value.clone()),
                None => metadata.remove(name),
            };
        }
        metadata.insert(MARKER_METADATA.into(), marker.into());
        metadata
    }
}

impl Target {
    /// The metadata of an object that is written here, given that of its source.
    pub fn metadata(&self, inherited: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut metadata = inherited.clone();
        metadata.retain(|name, _| !name.starts_with(OWN_METADATA));
        metadata.insert(MARKER_METADATA.into(), self.marker.clone());
        metadata
    }
}

impl Intent<'_> {
    /// The limits that hold at every store. `service` is that of the connection that is written to.
    pub fn check(self, service: &str) -> Result<()> {
        let (target, size) = match self {
            Self::Update { update, .. } => {
                let is_own = |name: &String| name.is_empty() || name.to_lowercase().starts_with(OWN_METADATA);
                if update.metadata.keys().any(is_own) {
                    let message = format!("A metadata name is empty, or starts with {OWN_METADATA}.");
                    return Err(refused(message, "Choose another name: those are Outgate's own."));
                }
                return check_content_type(update.content_type.as_deref());
            }
            Self::Copy { source, .. } if source.service != service => {
                let message = "An object can be copied only between connections of one type and endpoint.";
                return Err(refused(message, "Import it into a dataset, and export that."));
            }
            Self::Compose { sources, .. } if !(1..=MOST_COMPOSE_SOURCES).contains(&sources.len()) => {
                let message =
                    format!("Composing takes 1 to {MOST_COMPOSE_SOURCES} objects, not {}.", sources.len());
                return Err(refused(message, "Compose them in groups, and then the groups."));
            }
            Self::Upload { target, size } => (target, size),
            Self::Copy { source, target } => (target, source.object.size_bytes),
            Self::Compose { sources, target } => {
                (target, sources.iter().map(|source| source.size_bytes).fold(0, u64::saturating_add))
            }
        };
        if size > LARGEST_OBJECT {
            return Err(refused(format!("{} would be larger than 5 TiB.", target.key), "Split it."));
        }
        check_content_type(target.content_type.as_deref())
    }
}
