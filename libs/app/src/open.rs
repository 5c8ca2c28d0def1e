//! Opens a data directory, and sets it up on the first start.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ed25519_dalek::SigningKey;
use outgate_connector::Connectors;
use outgate_engine::{Engine, Vault, keys};
use outgate_gate::{Gate, PolicyError};
use outgate_lake::LakeError;
use outgate_model::audit::{Category, Event};
use outgate_model::ids::{ENROLLMENT, PrincipalId, Rid};
use outgate_model::people::{Principal, PrincipalType, Role};
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::{Db, Grant, Scope, Setting, StoreError};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::admin::issue_token;
use crate::home::{AUDIT_KEY, SECRETS_KEY, TOKEN_FILE};
use crate::{App, Home};

pub struct Settings {
    pub home: Home,
    pub policy_dir: Option<PathBuf>,
    /// How long a silent worker keeps its job.
    pub lease: Duration,
    /// Whether a way out can be opened only by a request that someone else approves.
    pub requires_approvals: bool,
    /// Whether this audit key takes the place of another that the store knows.
    pub replaces_audit_key: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} cannot be used: {cause}. Check its permissions and contents.", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Lake(#[from] LakeError),
    #[error(transparent)]
    SetUp(#[from] crate::Error),
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> OpenError {
    move |cause| OpenError::File { path: path.to_owned(), cause }
}

impl App {
    /// `runtime` must be a multi-thread one.
    pub fn open(
        settings: Settings,
        connectors: Arc<dyn Connectors>,
        runtime: Handle,
    ) -> Result<Self, OpenError> {
        let Settings { home, policy_dir, lease, requires_approvals, replaces_audit_key } = settings;
        let gate = Gate::load(policy_dir.as_deref())?;
        let (hold, store) = (home.share()?, home.open_store()?);
        let [secrets_key, audit_key] = [SECRETS_KEY, AUDIT_KEY].map(|name| home.keys_dir().join(name));
        let vault = Vault::open(secrets_key.clone()).map_err(at(&secrets_key))?;
        let audit_key = SigningKey::from_bytes(&keys::read_or_make(&audit_key).map_err(at(&audit_key))?[0]);
        let lake = home.open_lake()?;
        if store.read(|db| db.resource(&Rid::root()))?.is_none() {
            home.require_only(&lake, &[])?;
        }
        let is_first_start = store.write(|db| {
            agree(db, &home, &audit_key, replaces_audit_key)?;
            set_up(db, &home.data_dir)
        })?;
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
            throttle: Arc::default(),
            home: Arc::new(home),
            _hold: Arc::new(hold),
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

/// A process with other files or another key than its fellows would lose data, or sign what nobody can check.
fn agree(db: &mut Db<'_>, home: &Home, key: &SigningKey, replaces_key: bool) -> Result<(), OpenError> {
    if db.setting(Setting::Moved)?.is_some() {
        let cause =
            "This store has been moved by `outgate migrate-store`. Name the new one with --database-url.";
        return Err(OpenError::Refused(cause.into()));
    }
    let (storage, key) = (home.storage(), hex::encode(key.verifying_key()));
    match db.setting(Setting::Storage)? {
        Some(known) if known != storage => {
            let cause =
                format!("This store's files are in {known}, not in {storage}. Correct --storage-url.");
            return Err(OpenError::Refused(cause));
        }
        _ => db.set(Setting::Storage, Some(storage))?,
    }
    if db.setting(Setting::AuditKey)?.is_some_and(|known| known != key) {
        if !replaces_key {
            return Err(OpenError::Refused(format!(
                "The keys in {} are not this store's. Copy them from the machine that first started it. If they are \
                 lost for good, start once with --replace-audit-key.",
                home.keys_dir().display()
            )));
        }
        db.audit(Event::new("replaceAuditKey", Category::ManagementTokens).with("publicKeyHex", &key))?;
    }
    Ok(db.set(Setting::AuditKey, Some(&key))?)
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
    let path = data_dir.join(TOKEN_FILE);
    keys::write_private(&path, &token.token).map_err(at(&path))?;
    Ok(true)
}
