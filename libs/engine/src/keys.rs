//! Files of keys: one on each line, in hex, readable by their owner alone.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

pub type Key = [u8; 32];

pub fn generate() -> io::Result<Key> {
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(key)
}

/// There is at least one.
pub fn read(path: &Path) -> io::Result<Vec<Key>> {
    let text = std::fs::read_to_string(path)?;
    let keys = text
        .split_whitespace()
        .map(|line| hex::decode(line).ok()?.try_into().ok())
        .collect::<Option<Vec<_>>>();
    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| io::Error::other("a key is 64 hex digits"))
}

/// Makes the file if there is none. Of processes that start together, the first one's counts.
pub fn read_or_make(path: &Path) -> io::Result<Vec<Key>> {
    if !path.try_exists()? {
        match private_file(path, &hex::encode(generate()?))?.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => return Err(failed.error),
            _ => sync_folder(path)?,
        }
    }
    read(path)
}

pub fn write(path: &Path, keys: &[Key]) -> io::Result<()> {
    write_private(path, &keys.iter().map(hex::encode).collect::<Vec<_>>().join("\n"))
}

/// Whole and durable, or not at all.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    private_file(path, text)?.persist(path)?;
    sync_folder(path)
}

fn folder(of: &Path) -> &Path {
    of.parent().unwrap_or(of)
}

fn sync_folder(of: &Path) -> io::Result<()> {
    File::open(folder(of))?.sync_all()
}

/// Temporary files have the mode 0600.
fn private_file(beside: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder(beside))?;
    writeln!(file, "{text}")?;
    file.as_file().sync_all()?;
    Ok(file)
}
