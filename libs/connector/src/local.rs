//! Keeps `directory` and `sqlite` connections under the local roots.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::{ConnectorError, ErrorKind, Result};

/// The one folder of the data directory that connections may use.
const DEFAULT_ROOT: &str = "exports";
/// Linux's own limit. It also bounds the recursion of [`follow`].
const MAX_PATH_BYTES: usize = 4096;

/// The places on this machine that connections may reach. Its paths are absolute and free of links.
#[derive(Debug, Clone)]
pub struct LocalRoots {
    first: PathBuf,
    all: Arc<[PathBuf]>,
    own_files: PathBuf,
}

impl LocalRoots {
    /// `own_files` is the data directory. With no roots, the root is `exports/` in it. Creates nothing.
    pub fn new(roots: Vec<PathBuf>, own_files: PathBuf) -> Result<Self> {
        let own_files = real_path(&own_files)?;
        let mut all = roots.iter().map(|root| real_path(root)).collect::<Result<Vec<_>>>()?;
        if all.is_empty() {
            all.push(real_path(&own_files.join(DEFAULT_ROOT))?);
        }
        let roots = Self { first: all[0].clone(), all: all.into(), own_files };
        match roots.all.iter().find(|root| roots.is_own(root)) {
            None => Ok(roots),
            Some(root) => {
                let message = format!("The local root {} lies among Outgate's own files.", root.display());
                Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message)
                    .with_remedy("Name a folder outside the data directory, or under its exports/."))
            }
        }
    }

    /// Where `path` really leads. A relative path starts at the first root. It need not exist yet.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        if path.is_empty() || path.contains(char::is_control) {
            let message = "The path is empty or has a control character.";
            return Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message));
        }
        self.confine(Path::new(path))
    }

    /// As [`resolve`](Self::resolve), for a path that is not text.
    pub fn confine(&self, path: &Path) -> Result<PathBuf> {
        let refuse = |why: &str| {
            let roots: Vec<_> = self.all.iter().map(|root| root.display().to_string()).collect();
            let roots = roots.join(" or ");
            ConnectorError::new(ErrorKind::OutOfBounds, format!("The path {} {why}.", path.display()))
                .with_remedy(format!("Choose one under {roots}, or start the server with a --local-root."))
        };
        if path.as_os_str().len() > MAX_PATH_BYTES {
            let message = format!("The path is longer than {MAX_PATH_BYTES} bytes.");
            return Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message)
                .with_remedy("Choose a shorter one."));
        }
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(refuse("has a `..`"));
        }
        let real = real_path(&self.first.join(path))?;
        if !self.all.iter().any(|root| real.starts_with(root)) {
            return Err(refuse("leads outside the server's local roots"));
        }
        if self.is_own(&real) {
            return Err(refuse("leads to Outgate's own files"));
        }
        Ok(real)
    }

    fn is_own(&self, real: &Path) -> bool {
        real.strip_prefix(&self.own_files).is_ok_and(|inside| !inside.starts_with(DEFAULT_ROOT))
    }
}

/// Whether the error says only that nothing has this path.
pub fn leads_nowhere(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn real_path(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).and_then(|absolute| follow(&absolute)).map_err(|error| {
        let message = format!("The path {} cannot be followed: {error}.", path.display());
        ConnectorError::new(ErrorKind::InvalidConfiguration, message)
    })
}

/// `canonicalize` for a path whose end may not exist. A link to nothing is followed too, as creating a file
/// through it would. The system reports a loop of links as an error of another kind, which ends the recursion.
fn follow(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if leads_nowhere(&error) => {
            let parent = follow(parent)?;
            let end = parent.join(name);
            if end.is_symlink() { follow(&parent.join(end.read_link()?)) } else { Ok(end) }
        }
        (found, ..) => found,
    }
}

#[cfg(test)]
mod tests {
    use std::fs::create_dir_all;
    use std::os::unix::fs::symlink;

    use super::*;

    fn machine() -> (tempfile::TempDir, PathBuf) {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        for folder in ["data/files", "out/real", "other"] {
            create_dir_all(top.join(folder)).unwrap();
        }
        (temporary, top)
    }

    fn refusal(roots: &LocalRoots, path: impl AsRef<Path>) -> ErrorKind {
        roots.resolve(path.as_ref().to_str().unwrap()).unwrap_err().kind
    }

    #[test]
    fn paths_start_at_the_first_root_and_need_not_exist() {
        let (_keep, top) = machine();
        let roots = LocalRoots::new(vec![top.join("out"), top.join("other")], top.join("data")).unwrap();
        symlink("real", top.join("out/link")).unwrap();
        assert_eq!(roots.resolve("./a/b/").unwrap(), top.join("out/a/b"));
        assert_eq!(roots.resolve(".").unwrap(), top.join("out"));
        assert_eq!(roots.resolve("link/new").unwrap(), top.join("out/real/new"));
        assert_eq!(roots.confine(&top.join("other/x")).unwrap(), top.join("other/x"));

        let default = LocalRoots::new(vec![], top.join("data")).unwrap();
        assert_eq!(default.resolve("a.db").unwrap(), top.join("data/exports/a.db"));
        assert_eq!(default.resolve(".").unwrap(), top.join("data/exports"));
    }

    #[test]
    fn nothing_leaves_the_roots() {
        let (_keep, top) = machine();
        let roots = LocalRoots::new(vec![top.join("out")], top.join("data")).unwrap();
        symlink("../other", top.join("out/link")).unwrap();
        symlink(top.join("other/new.db"), top.join("out/dangling")).unwrap();
        symlink("loop", top.join("out/loop")).unwrap();
        for path in ["..", "new/../../other", "link", "link/new/a", "dangling", "dangling/", "dangling/a"] {
            assert_eq!(refusal(&roots, path), ErrorKind::OutOfBounds, "{path}");
        }
        assert_eq!(refusal(&roots, top.join("outside")), ErrorKind::OutOfBounds);
        for path in ["", "a\0b", "loop"] {
            assert_eq!(refusal(&roots, path), ErrorKind::InvalidConfiguration, "{path}");
        }
    }

    #[test]
    fn own_files_stay_out_of_reach_of_a_root_around_them() {
        let (_keep, top) = machine();
        let roots = LocalRoots::new(vec![top.clone()], top.join("data")).unwrap();
        symlink("../data", top.join("out/link")).unwrap();
        for path in ["data", "data/outgate.db", "data/files/a", "data/exports2", "out/link/admin.token"] {
            assert_eq!(refusal(&roots, path), ErrorKind::OutOfBounds, "{path}");
        }
        assert_eq!(roots.resolve("data/exports/a").unwrap(), top.join("data/exports/a"));
        assert!(LocalRoots::new(vec![top.join("data/files")], top.join("data")).is_err());
    }
}
