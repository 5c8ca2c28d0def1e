//! Opens a data directory, and sets it up on the first start.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ed25519_dalek::SigningKey;
use outgate_connector::Connectors;
use outgate_engine::{Engine, Vault};
use outgate_gate::{Gate, PolicyError};
use outgate_lake::{Lake, LakeError};
use outgate_model::audit::{Category, Event};
use outgate_model::ids::{ENROLLMENT, PrincipalId, Rid};
use outgate_model::people::{Principal, PrincipalType, Role};
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::{Db, Grant, Scope, Store, StoreError};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::App;
use crate::admin::issue_token;

pub struct Settings {
    pub data_dir: PathBuf,
    /// Of PostgreSQL. Without one, the store is SQLite in the data directory.
    pub database_url: Option<String>,
    pub policy_dir: Option<PathBuf>,
    /// How long a silent worker keeps its job.
    pub lease: Duration,
    /// Whether a way out can be opened only by a request that someone else approves.
    pub requires_approvals: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} cannot be used: {cause}. Check its permissions and contents.", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Lake(#[from] LakeError),
    #[error(transparent)]
    SetUp(#[from] crate::Error),
}

fn at(path: &Path) -> impl Fn(io::Error) -> OpenError {
    move |cause| OpenError::File { path: path.to_owned(), cause }
}

impl App {
    /// `runtime` must be a multi-thread one.
    pub fn open(
        settings: Settings,
        connectors: Arc<dyn Connectors>,
        runtime: Handle,
    ) -> Result<Self, OpenError> {
        let Settings { data_dir, database_url, policy_dir, lease, requires_approvals } = settings;
        let gate = Gate::load(policy_dir.as_deref())?;
        let keys = data_dir.join("keys");
        DirBuilder::new().recursive(true).mode(0o700).create(&keys).map_err(at(&keys))?;
        let key = |name: &str| load_key(&keys, name).map_err(at(&keys.join(name)));
        let (vault, audit_key) =
            (Vault::new(key("secrets.key")?), SigningKey::from_bytes(&key("audit.key")?));
        let lake = Lake::open_local(&data_dir.join("lake"))?;
        let store = match database_url {
            Some(url) => Store::open_postgres(&url)?,
            None => Store::open_sqlite(&data_dir.join("outgate.db"))?,
        };
        let is_first_start = store.write(|db| set_up(db, &data_dir))?;
        let changes = watch::Sender::new(());
        let engine =
            Engine { store, lake, gate, connectors, vault, lease, changes, streams: Default::default() };
        Ok(Self {
            engine: Arc::new(engine),
            runtime,
            audit_key: Arc::new(audit_key),
            is_first_start,
            requires_approvals,
            provider: None,
        })
    }

    /// Loads an operator's policy as a start would, and says how many of its examples were run.
    pub fn check_policy(directory: &Path) -> Result<usize, PolicyError> {
        Gate::load(Some(directory)).map(|gate| gate.example_count())
    }

    /// Whether this start made the user `admin`, and wrote `admin.token`.
    pub fn is_first_start(&self) -> bool {
        self.is_first_start
    }
}

/// Makes the key if there is none. Of processes that start together, the first one's counts.
fn load_key(folder: &Path, name: &str) -> io::Result<[u8; 32]> {
    let (path, mut key) = (folder.join(name), [0; 32]);
    if !path.try_exists()? {
        getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
        match private_file(folder, &hex::encode(key))?.persist_noclobber(&path) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => return Err(failed.error),
            _ => File::open(folder)?.sync_all()?,
        }
    }
    let text = std::fs::read_to_string(&path)?;
    hex::decode_to_slice(text.trim(), &mut key).map_err(|_| io::Error::other("a key is 64 hex digits"))?;
    Ok(key)
}

/// Temporary files have the mode 0600.
fn private_file(folder: &Path, line: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// The token's file is written before the commit, so that no crash leaves a store that nobody can enter.
fn set_up(db: &mut Db<'_>, data_dir: &Path) -> Result<bool, OpenError> {
    if db.resource(&Rid::root())?.is_some() {
        return Ok(false);
    }
    let (admin, now) = (PrincipalId::generate(), db.now()?);
    db.add_principal(&Principal {
        id: admin.clone(),
        kind: PrincipalType::User,
        name: "admin".into(),
        description: None,
        organizations: vec![],
        deleted: false,
    })?;
    for role in Role::ON_ENROLLMENT {
        db.grant(Scope::Enrollment, ENROLLMENT, &Grant { role, principal: admin.clone() })?;
    }
    db.add_resource(&Resource {
        rid: Rid::root(),
        kind: ResourceKind::Folder,
        name: "/".into(),
        parent: None,
        created_by: admin.clone(),
        created_time: now,
        updated_by: admin.clone(),
        updated_time: now,
    })?;
    let token = issue_token(db, &admin, "first start".into(), None)?;
    db.audit(Event::new("setUpEnrollment", Category::ManagementUsers).on(&admin).with("tokenId", &token.id))?;
    let path = data_dir.join("admin.token");
    let keep = || {
        private_file(data_dir, &token.token)?.persist(&path)?;
        File::open(data_dir)?.sync_all()
    };
    keep().map_err(at(&path))?;
    Ok(true)
}
