//! Runs one job: pin, clear, read, write, commit, record.
//!
//! A [`Run`] is one attempt, under a lease. A [`Pass`] is an export's standing with the gate during it.

mod earlier;
mod facts;
mod failpoint;
mod failure;
mod files;
mod finish;
pub mod keys;
pub mod objects;
mod pass;
pub mod review;
mod run;
pub mod streams;
mod tables;
mod vault;

use std::sync::Arc;
use std::time::Duration;

pub use facts::export_facts;
pub use failure::Failure;
pub use finish::{cancel_jobs, deny_build};
use outgate_connector::{ConnectorError, Connectors, Destination, ErrorKind};
use outgate_gate::Gate;
use outgate_lake::Lake;
use outgate_model::build::JobRecord;
use outgate_model::connection::Connection;
use outgate_model::dataset::View;
use outgate_model::error::Problem;
use outgate_model::export::{Export, ExportConfig, ExportState, Work};
use outgate_model::ids::Rid;
use outgate_store::{Db, Store};
pub use pass::Pass;
pub use run::{Completion, Run, complete};
use tokio::sync::watch;
use tokio::task::block_in_place;
pub use vault::Vault;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// How many paths a plan lists.
const PLANNED_PATHS: usize = 1000;
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Its async methods need a multi-thread runtime: they reach the store with `block_in_place`.
pub struct Engine {
    pub store: Store,
    pub lake: Lake,
    pub gate: Gate,
    pub connectors: Arc<dyn Connectors>,
    pub vault: Vault,
    pub lease: Duration,
    /// Tells this process that jobs were queued or ended, or data committed. Others find out by polling.
    pub changes: watch::Sender<()>,
    pub streams: streams::Shared,
}

/// An export, and all that a run of it would start from.
#[derive(Debug, Clone)]
pub struct Pinned {
    pub export: Export,
    pub connection: Connection,
    /// For a file export, as it will be stored once a file has reached the connection's present address.
    pub state: ExportState,
    /// Absent for a stream, and for a dataset with no transaction.
    pub view: Option<View>,
}

impl Pinned {
    pub fn current(db: &mut Db<'_>, export: Export) -> outgate_store::Result<Self> {
        let connection = db.connection(&export.connection_rid)?;
        let mut state = db.export_state(&export.rid)?;
        // A database or a Kafka cluster can show, once it is reached, that it is the same one at a new address.
        if matches!(export.config, ExportConfig::File(_)) {
            state.move_to(connection.config.address());
        }
        let view = match tables::view_to_finish(&export, &state) {
            Some(unfinished) => Some(unfinished),
            None => db.current_view(&export.dataset_rid)?,
        };
        Ok(Self { export, connection, state, view })
    }

    /// The last transaction that an earlier run covered.
    fn after_transaction(&self, db: &mut Db<'_>) -> outgate_store::Result<Option<Rid>> {
        match (&self.view, self.state.position) {
            (Some(view), Some(position)) => db.transaction_at(&view.branch, position),
            _ => Ok(None),
        }
    }

    fn note_in(&self, record: &mut JobRecord, after_transaction: Option<Rid>) {
        record.config = Some(self.export.config.clone());
        record.dataset_rid = Some(self.export.dataset_rid.clone());
        record.connection_rid = Some(self.connection.rid.clone());
        record.connection_revision = Some(self.connection.revision);
        record.view.clone_from(&self.view);
        record.after_transaction_rid = after_transaction;
    }
}

impl Engine {
    pub fn read<T>(&self, work: impl FnOnce(&mut Db<'_>) -> Result<T>) -> Result<T> {
        block_in_place(|| self.store.read(work))
    }

    pub async fn open(&self, connection: &Connection) -> Result<Destination> {
        let config = self.read(|db| self.vault.reveal(db, connection))?;
        Ok(self.connectors.open(&config).await?)
    }

    /// What a run would do. It writes nothing, and with `may_contact` false it leaves the destination alone.
    pub async fn plan(&self, pinned: Pinned, may_contact: bool) -> Result<Work> {
        let mut work = Work {
            after_transaction_rid: self.read(|db| Ok(pinned.after_transaction(db)?))?,
            end_transaction_rid: pinned.view.as_ref().map(|view| view.end_transaction_rid.clone()),
            ..Work::default()
        };
        let destination = if may_contact {
            let reached = async {
                let destination = self.open(&pinned.connection).await?;
                check(&destination).await?;
                Ok(destination)
            };
            reached.await.map_err(|failure: Failure| work.problems.push(failure.into())).ok()
        } else {
            work.warnings
                .push("The destination was not checked: only an editor of the connection may.".into());
            None
        };
        let planned = match &pinned.export.config {
            ExportConfig::File(config) => files::plan(self, &pinned, config, destination, &mut work).await,
            ExportConfig::Table(config) => tables::plan(self, &pinned, config, destination, &mut work).await,
            ExportConfig::Stream(config) => {
                streams::plan(self, &pinned, config, destination, &mut work).await
            }
        };
        match planned {
            Err(failure @ Failure::Store(_)) => return Err(failure),
            Err(failure) => work.problems.push(Problem::from(failure)),
            Ok(()) => {}
        }
        Ok(work)
    }
}

/// Shows that a destination can be reached and signed in to.
pub async fn check(destination: &Destination) -> outgate_connector::Result<()> {
    in_time(match destination {
        Destination::Files(files) => files.check(),
        Destination::Tables(tables) => tables.check(),
        Destination::Streams(streams) => streams.check(),
    })
    .await?
}

/// For a question that a user waits on. A server can keep a connection open and say nothing for ever.
pub async fn in_time<T>(answer: impl Future<Output = T>) -> outgate_connector::Result<T> {
    tokio::time::timeout(LONGEST_WAIT, answer).await.map_err(|_| {
        let cause = format!("The destination did not answer within {} seconds.", LONGEST_WAIT.as_secs());
        ConnectorError::new(ErrorKind::Unreachable, cause)
    })
}

/// One attempt at an export's job.
pub async fn run_export(run: &Arc<Run>) -> Result<Completion> {
    let pass = Pass::start(run)?;
    if !pass.is_resumed() {
        pass.clearance()?;
    }
    match &pass.pinned.export.config {
        ExportConfig::File(config) => files::run(&pass, config).await,
        ExportConfig::Table(config) => tables::run(&pass, config).await,
        ExportConfig::Stream(config) => streams::run(&pass, config).await,
    }
}
