//! How a server tells the commands on its machine where it is.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use outgate_app::TOKEN_FILE;
use tokio::runtime::Handle;
use url::{Host, Url};

use super::{Client, Target, parse_url};
use crate::server::DEFAULT_ADDRESS;

/// Its server holds a lock on it, so one that a crash or another server left is never believed.
const URL_FILE: &str = "server.url";
/// Every running server holds a shared lock on it, from before it listens.
const LOCK_FILE: &str = "server.lock";
/// How long a server that was started a moment ago has to take the lock, and then to listen.
const TIME_TO_APPEAR: Duration = Duration::from_secs(5);
const TIME_TO_START: Duration = Duration::from_secs(120);

/// A server's hold on its data directory, for as long as this lives.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
    announced: OnceLock<File>,
}

impl DataDir {
    pub fn hold(path: &Path) -> io::Result<Self> {
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
            .recursive(true)
            .create(path)?;
        if path.join(URL_FILE).exists() && !is_served(path) {
            fs::remove_file(path.join(URL_FILE))?;
        }
        let lock = File::options().read(true).append(true).create(true).open(path.join(LOCK_FILE))?;
        lock.lock_shared()?;
        Ok(Self { path: path.to_owned(), _lock: lock, announced: OnceLock::new() })
    }

    pub fn announce(&self, url: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{url}")?;
        file.as_file().lock()?;
        self.announced.set(file.persist(self.path.join(URL_FILE))?).ok();
        Ok(())
    }

    pub fn token_file(&self) -> PathBuf {
        self.path.join(TOKEN_FILE)
    }
}

fn is_served(data_dir: &Path) -> bool {
    File::open(data_dir.join(LOCK_FILE))
        .is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
}

/// The address of the server on this data directory. Waits for one that is starting.
fn local_url(data_dir: &Path) -> Option<String> {
    let started = Instant::now();
    loop {
        let is_served = is_served(data_dir);
        let file = File::open(data_dir.join(URL_FILE));
        if let Ok(file) = &file
            && matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
        {
            return io::read_to_string(file).ok().map(|url| url.trim().to_owned());
        }
        if started.elapsed() > if is_served && file.is_err() { TIME_TO_START } else { TIME_TO_APPEAR } {
            return None;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

impl Client {
    /// The administrator's token is only ever sent to the server whose directory it lies in.
    pub fn find(Target { url, token, data_dir }: &Target, runtime: &Handle) -> Result<Self> {
        let client = |url: &str, token: &str| Self::new(url, token, data_dir.clone(), runtime);
        let asked = url.as_deref().map(parse_url).transpose()?;
        match (url, token) {
            (Some(url), Some(token)) => return client(url, token),
            (None, Some(token)) if !data_dir.exists() => {
                return client(&format!("http://{DEFAULT_ADDRESS}"), token);
            }
            _ => {}
        }
        let local = local_url(data_dir);
        let is_asked = |local: &String| {
            let same =
                |asked: &Url| asked.as_str().replace("//localhost:", "//127.0.0.1:") == format!("{local}/");
            asked.as_ref().is_none_or(same)
        };
        match (local.filter(is_asked), token, asked) {
            (Some(url), Some(token), _) => client(&url, token),
            (Some(url), None, _) => {
                let file = data_dir.join(TOKEN_FILE);
                let explain = || format!("Set OUTGATE_TOKEN, as {} cannot be read", file.display());
                client(&url, &fs::read_to_string(&file).with_context(explain)?)
            }
            (None, _, Some(url)) => bail!("There is no token for {url}. Set OUTGATE_TOKEN."),
            (None, _, None) => bail!(
                "No server is running on {}. Start one with `outgate serve`, name its --data-dir, \
                 or set OUTGATE_URL and OUTGATE_TOKEN.",
                data_dir.display()
            ),
        }
    }
}
