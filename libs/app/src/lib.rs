//! The use cases, the worker loop and the scheduler.
//!
//! Every public method that a user can reach takes an [`Actor`], checks their rights, and audits what it did
//! or refused. Methods block unless they are `async`, so call them from a thread that may.

mod admin;
mod audit;
mod builds;
mod connections;
mod datasets;
mod deliveries;
mod error;
mod exports;
mod filesystem;
mod flows;
mod glob;
mod home;
mod imports;
mod lineage;
mod objects;
mod open;
mod operation;
mod overview;
mod paging;
mod queries;
mod schedules;
mod session;
mod sign_in;
mod streams;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use admin::Change;
pub use audit::proof;
use bytes::Bytes;
use ed25519_dalek::SigningKey;
pub use error::{Error, Result};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
pub use home::{Home, STORE_FILE, TOKEN_FILE};
pub use open::{OpenError, Settings};
pub use operation::{CleanUp, Cleaned, Copied, Rotated};
use outgate_engine::Engine;
use outgate_model::ids::PrincipalId;
use outgate_oidc::Provider;
pub use sign_in::{Proof, VISIT_LASTS};
use tokio::runtime::Handle;

/// How soon a process notices what another one did.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct App {
    engine: Arc<Engine>,
    /// Runs jobs, and all that talks to a destination.
    runtime: Handle,
    audit_key: Arc<SigningKey>,
    is_first_start: bool,
    requires_approvals: bool,
    provider: Option<Arc<Provider>>,
    throttle: Arc<sign_in::Throttle>,
    home: Arc<Home>,
    /// Keeps the store from being moved.
    _hold: Arc<std::fs::File>,
}

/// A user who has signed in. Only [`App::authenticate`] and [`App::visitor`] make one.
#[derive(Debug, Clone)]
pub struct Actor {
    id: PrincipalId,
    name: String,
}

/// Bytes that a user was cleared to read.
pub struct Download {
    pub content_type: &'static str,
    pub size: Option<u64>,
    pub body: BoxStream<'static, Result<Bytes>>,
}

impl App {
    /// Whether the store answers.
    pub fn is_ready(&self) -> bool {
        self.engine.store.read(|db| db.policy_epoch()).is_ok()
    }

    /// Wakes this process's worker and scheduler.
    fn wake(&self) {
        self.engine.changes.send_replace(());
    }

    /// Reads the first chunk now, so that an early failure is an error reply and not a broken one.
    fn started(
        &self,
        mut body: BoxStream<'static, Result<Bytes>>,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let first = self.runtime.block_on(body.try_next())?;
        Ok(match first {
            Some(first) => stream::iter([Ok(first)]).chain(body).boxed(),
            None => stream::empty().boxed(),
        })
    }

    /// Calls `look` until what it returns `is_done`, or `patience` has run out.
    fn wait_until<T>(
        &self,
        patience: Duration,
        look: impl Fn() -> Result<T>,
        is_done: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let (started, mut changes) = (Instant::now(), self.engine.changes.subscribe());
        loop {
            let seen = look()?;
            if is_done(&seen) || started.elapsed() >= patience {
                return Ok(seen);
            }
            self.runtime
                .block_on(async { tokio::time::timeout(POLL_INTERVAL, changes.changed()).await.ok() });
        }
    }
}

/// Calls a blocking method from async code.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(Error::internal)?
}
