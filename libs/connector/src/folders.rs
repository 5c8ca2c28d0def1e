//! What the connections that have real folders share: temporary names, and a listing in the order of keys.

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use outgate_model::DateTime;
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use uuid::Uuid;

use crate::checked::check_key;
use crate::files::Object;
use crate::{ConnectorError, ErrorKind, Result};

const TEMPORARY: (&str, &str) = (".outgate-", ".tmp");
/// A folder's names are sorted in memory.
const MOST_ENTRIES: usize = 1_000_000;

/// How the name of each temporary file of a job starts.
pub fn temporary_prefix(job: &Rid) -> String {
    format!("{}{}-", TEMPORARY.0, job.locator())
}

pub fn temporary_name(job: &Rid) -> String {
    temporary_name_with(job, Uuid::new_v4().simple())
}

/// One that can be found again by `mark`.
pub fn temporary_name_with(job: &Rid, mark: impl std::fmt::Display) -> String {
    format!("{}{mark}{}", temporary_prefix(job), TEMPORARY.1)
}

pub fn is_temporary(key: &str) -> bool {
    key.rsplit('/').next().is_some_and(|name| name.starts_with(TEMPORARY.0) && name.ends_with(TEMPORARY.1))
}

/// A regular file.
pub struct File {
    pub object: Object,
    pub modified: Option<DateTime>,
}

impl File {
    pub fn named(self, name: String) -> ObjectInfo {
        let Object { size: size_bytes, version: generation } = self.object;
        ObjectInfo { name, size_bytes, generation, updated_time: self.modified, ..ObjectInfo::default() }
    }
}

/// The files and folders in one folder, by key. A folder's key ends in `/`, so that it sorts as its files do.
pub struct Entries {
    folder: String,
    found: Vec<(String, Option<File>)>,
}

impl Entries {
    /// `folder` is a key, or empty for the connection's own.
    pub fn of(folder: &str) -> Self {
        Self { folder: if folder.is_empty() { String::new() } else { format!("{folder}/") }, found: vec![] }
    }

    /// With no `file`, the entry is a folder. Bytes of the name that are not UTF-8 are given as U+FFFD.
    pub fn add(&mut self, name: &str, file: Option<File>) -> Result<()> {
        if self.found.len() == MOST_ENTRIES {
            let message = format!("The folder ./{} has more than {MOST_ENTRIES} entries.", self.folder);
            return Err(ConnectorError::new(ErrorKind::Refused, message)
                .with_remedy("Spread them over several folders."));
        }
        if !matches!(name, "" | "." | "..") && !name.contains('/') && !is_temporary(name) {
            let end = if file.is_some() { "" } else { "/" };
            self.found.push((format!("{}{name}{end}", self.folder), file));
        }
        Ok(())
    }
}

/// [`FileSource::list`](crate::sources::FileSource::list) over `read`, which gives a folder's entries if there
/// is such a folder. Only the folders that can hold a wanted key are read.
pub fn list<'a, F>(
    prefix: &'a str,
    after: Option<&'a str>,
    read: impl Fn(String) -> F + Copy + Send + 'a,
) -> BoxStream<'a, Result<ObjectInfo>>
where
    F: Future<Output = Result<Option<Entries>>> + Send + 'a,
{
    let is_wanted = move |key: &str| {
        key.starts_with(prefix)
            && after.is_none_or(|after| key > after || (key.ends_with('/') && after.starts_with(key)))
    };
    let start = prefix.rfind('/').map_or("", |end| &prefix[..=end]);
    let waiting: Vec<(String, Option<File>)> = vec![(start.to_owned(), None)];
    stream::try_unfold(waiting, move |mut waiting| async move {
        while let Some((key, file)) = waiting.pop() {
            if let Some(file) = file {
                return Ok(Some((file.named(key), waiting)));
            }
            let folder = key.strip_suffix('/');
            folder.map(check_key).transpose()?;
            let Some(Entries { mut found, .. }) = read(folder.unwrap_or_default().to_owned()).await? else {
                check_spelling(&key)?;
                continue;
            };
            found.retain(|(key, _)| is_wanted(key));
            found.sort_unstable_by(|a, b| b.0.cmp(&a.0));
            waiting.append(&mut found);
        }
        Ok(None)
    })
    .boxed()
}

/// For a listed key that is not found: it may never have been the real name.
fn check_spelling(key: &str) -> Result<()> {
    if !key.contains(char::REPLACEMENT_CHARACTER) {
        return Ok(());
    }
    Err(ConnectorError::new(ErrorKind::Refused, format!("The name {key:?} is not UTF-8."))
        .with_remedy("Rename it, or choose a prefix that leaves it out."))
}

/// Passes if what is at the key now is the version that was listed.
pub fn check_unchanged(listed: &ObjectInfo, now: Option<&Object>) -> Result<()> {
    match now {
        Some(now) if now.version == listed.generation && now.size == listed.size_bytes => Ok(()),
        Some(_) => Err(changed(listed)),
        None => check_spelling(&listed.name).and(Err(changed(listed))),
    }
}

pub fn changed(listed: &ObjectInfo) -> ConnectorError {
    let message = format!("{} has been changed or removed since it was listed.", listed.name);
    ConnectorError::new(ErrorKind::Conflict, message)
}
