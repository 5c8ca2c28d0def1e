//! Against the OpenSSH server that `make test` starts. Its files are read back from the disk.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use outgate_model::connection::Secret;
use outgate_testkit::files::{FileStore, contents, file, put};
use outgate_testkit::server;
use tempfile::TempDir;
use url::Url;

use super::*;

struct Store {
    folder: TempDir,
    destination: Arc<dyn FileDestination>,
}

fn key_file(name: &str) -> String {
    fs::read_to_string(Path::new(&server("OUTGATE_TEST_SFTP_KEYS")).join(name)).unwrap()
}

fn secret(text: &str) -> Option<Secret> {
    Some(Secret::AsPlaintextValue(text.to_owned()))
}

/// With the password. The accounts differ in what their SFTP server allows.
fn config(account: &str) -> SftpConfig {
    let url = Url::parse(&server("OUTGATE_TEST_SFTP_URL")).unwrap();
    SftpConfig {
        host: url.host_str().unwrap().into(),
        port: url.port(),
        username: account.into(),
        host_key: key_file("host-ed25519.pub"),
        password: secret(url.password().unwrap()),
        path: url.path().into(),
        ..SftpConfig::default()
    }
}

fn with_key(name: &str) -> SftpConfig {
    SftpConfig { password: None, private_key: secret(&key_file(name)), ..config("outgate") }
}

/// The server runs as another user when the tests run as root.
fn open_to_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o777)).ok();
}

impl Store {
    async fn new(account: &str) -> Self {
        let config = SftpConfig { username: account.into(), ..with_key("ed25519") };
        let folder = TempDir::new_in(&config.path).unwrap();
        open_to_all(folder.path());
        let path = folder.path().to_str().unwrap().to_owned();
        Self { folder, destination: open(&SftpConfig { path, ..config }).await.unwrap() }
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.path().join(key)
    }

    fn files(&self) -> impl Iterator<Item = String> {
        let entries = walkdir::WalkDir::new(self.folder.path()).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| file.path().strip_prefix(self.folder.path()).unwrap().to_str().unwrap().to_owned())
    }
}

#[async_trait]
impl FileStore for Store {
    fn destination(&self) -> &dyn FileDestination {
        &*self.destination
    }

    async fn read(&self, key: &str) -> Bytes {
        fs::read(self.path(key)).unwrap().into()
    }

    async fn write(&self, key: &str, bytes: &'static [u8]) {
        let path = self.path(key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path.ancestors().take_while(|above| *above != self.folder.path()).for_each(open_to_all);
    }

    async fn keys(&self) -> Vec<String> {
        self.files().filter(|key| !is_temporary(key)).collect()
    }

    async fn unfinished(&self, _: &str) -> usize {
        self.files().filter(|key| is_temporary(key)).count()
    }
}

outgate_testkit::file_conformance!(with_extensions, Store::new("outgate").await);
outgate_testkit::file_conformance!(without_extensions, Store::new("plain").await);

async fn refusal(config: SftpConfig) -> outgate_connector::ConnectorError {
    open(&config).await.err().expect("it signed in")
}

#[tokio::test]
async fn every_kind_of_key_signs_in_and_so_does_a_password() {
    let encrypted = SftpConfig { passphrase: secret("open sesame"), ..with_key("encrypted") };
    let both = SftpConfig { private_key: secret(&key_file("ed25519")), ..config("both") };
    let crlf =
        SftpConfig { private_key: secret(&key_file("ed25519").replace('\n', "\r\n")), ..with_key("ed25519") };
    for config in [config("outgate"), with_key("ecdsa"), with_key("rsa"), encrypted, both, crlf] {
        open(&config).await.unwrap().check().await.unwrap();
    }
}

#[tokio::test]
async fn a_wrong_secret_is_refused() {
    let wrong_password = SftpConfig { password: secret("hush"), ..config("outgate") };
    for config in [wrong_password, with_key("stranger"), config("both")] {
        let error = refusal(config).await;
        assert!(error.kind == ErrorKind::SignInRefused && !error.to_string().contains("hush"), "{error}");
    }
    assert!(refusal(with_key("encrypted")).await.to_string().contains("passphrase"));
}

#[tokio::test]
async fn only_the_pinned_host_key_is_trusted() {
    let pinned = |name: &str| SftpConfig { host_key: key_file(name), ..with_key("ed25519") };
    for name in ["host-ecdsa.pub", "host-rsa.pub"] {
        open(&pinned(name)).await.unwrap();
    }
    assert_eq!(refusal(pinned("stranger.pub")).await.kind, ErrorKind::HostKeyMismatch);
    let unpinned = SftpConfig { host_key: String::new(), ..config("outgate") };
    assert_eq!(refusal(unpinned).await.kind, ErrorKind::InvalidConfiguration);
}

#[tokio::test]
async fn a_server_that_sets_no_times_still_takes_files() {
    let store = Store::new("nosetstat").await;
    let object = put(&store, &file("a", 10)).await.unwrap();
    assert_eq!(store.destination.stat("a").await.unwrap(), Some(object));
    assert_eq!(store.read("a").await, contents("a", 10));
}

#[tokio::test]
async fn an_account_that_may_not_write_or_rename_leaves_nothing() {
    for account in ["reader", "norename"] {
        let store = Store::new(account).await;
        store.write("a", b"before").await;
        assert_eq!(put(&store, &file("a", 10)).await.unwrap_err().kind, ErrorKind::PermissionDenied);
        assert_eq!((store.files().count(), store.read("a").await), (1, "before".into()));
    }
}

#[tokio::test]
async fn no_link_is_followed() {
    let (store, outside) = (Store::new("outgate").await, Store::new("outgate").await);
    outside.write("a", b"theirs").await;
    symlink(outside.folder.path(), store.path("folder")).unwrap();
    symlink(outside.path("a"), store.path("file")).unwrap();
    assert_eq!(store.destination.list("", None).try_collect::<Vec<_>>().await.unwrap(), []);
    assert_eq!(store.destination.describe("file").await.unwrap(), None);
    assert_eq!(store.destination.describe("folder/a").await.unwrap_err().kind, ErrorKind::OutOfBounds);
    assert_eq!(put(&store, &file("folder/a", 1)).await.unwrap_err().kind, ErrorKind::OutOfBounds);
    put(&store, &file("file", 1)).await.unwrap();
    assert_eq!(outside.read("a").await, "theirs");
}

#[tokio::test]
async fn a_clean_up_puts_back_a_file_that_was_moved_aside_and_not_replaced() {
    let (store, job) = (Store::new("plain").await, Rid::generate("job"));
    for (key, bytes) in
        [(upload::aside(&job, "a"), b"old"), (upload::aside(&job, "b"), b"old"), ("b".into(), b"new")]
    {
        store.write(&key, bytes).await;
    }
    let files = ["a", "b"].map(|key| OutgoingFile::from_bytes(key.to_owned(), "new".into()));
    store.destination.clean_up(&job, &files).await.unwrap();
    assert_eq!([store.read("a").await, store.read("b").await], ["old", "new"]);
    assert_eq!(store.unfinished("").await, 0);
}
