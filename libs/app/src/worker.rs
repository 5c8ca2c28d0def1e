//! Takes jobs from the queue and runs them, and keeps the scheduler going.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use outgate_engine::objects::run_change;
use outgate_engine::review::{run_recall, run_verify};
use outgate_engine::{Completion, Failure, Run, run_export};
use outgate_model::build::Task;
use outgate_model::resource::ResourceKind;
use outgate_store::{StoreError, required};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::{App, POLL_INTERVAL, blocking, imports, queries};

/// A burst of commits is looked at once.
const SCHEDULER_REST: Duration = Duration::from_millis(50);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

impl App {
    /// Runs up to `slots` jobs at once, besides streaming ones; with none, it only fires schedules. Once `stop`
    /// is canceled it takes no more, hands back to the queue those that have not ended within `drain`, and returns.
    pub async fn work(&self, slots: usize, drain: Duration, stop: CancellationToken) {
        let (tasks, give_up) = (TaskTracker::new(), CancellationToken::new());
        let (app, stopped) = (self.clone(), stop.clone());
        std::thread::spawn(move || app.keep_listening(&stopped));
        tasks.spawn(stop.clone().run_until_cancelled_owned(self.clone().keep_scheduling()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(self.clone().keep_retention()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(self.clone().keep_feeding()));
        if slots > 0 {
            stop.run_until_cancelled(self.keep_claiming(slots, &tasks, &stop, &give_up)).await;
        }
        tasks.close();
        timeout(drain, tasks.wait()).await.ok();
        give_up.cancel();
        tasks.wait().await;
    }

    fn keep_listening(&self, stop: &CancellationToken) {
        while let Err(error) = self.engine.store.hear_changes(|| !stop.is_cancelled(), || self.wake()) {
            tracing::warn!(%error, "What other processes queue will be noticed late for a while");
            std::thread::sleep(RECONNECT_PAUSE);
        }
    }

    async fn keep_scheduling(self) {
        let mut changes = self.engine.changes.subscribe();
        loop {
            let app = self.clone();
            if let Err(error) = blocking(move || app.fire_schedules()).await {
                tracing::warn!(%error, "The schedules could not be read");
            }
            sleep(SCHEDULER_REST).await;
            timeout(POLL_INTERVAL, changes.changed()).await.ok();
        }
    }

    async fn keep_claiming(
        &self,
        slots: usize,
        tasks: &TaskTracker,
        stop: &CancellationToken,
        give_up: &CancellationToken,
    ) {
        let (slots, mut changes) = (Arc::new(Semaphore::new(slots)), self.engine.changes.subscribe());
        let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let worker = format!("{} process {}", machine.trim(), std::process::id()).trim_start().to_owned();
        while !stop.is_cancelled() {
            let slot = slots.clone().try_acquire_owned().ok();
            match block_in_place(|| self.claim(&worker, slot.is_some())) {
                Ok(Some(run)) => {
                    let (app, slot) = (self.clone(), slot.filter(|_| !run.job.continuous));
                    let stop = if run.job.continuous { stop.clone() } else { give_up.clone() };
                    let span = tracing::info_span!("job", id = %run.job.rid);
                    tasks.spawn(async move {
                        run.drive(stop, attempt(&run)).instrument(span).await;
                        drop(slot);
                        app.wake();
                    });
                    continue;
                }
                Ok(None) => drop(slot),
                Err(error) => tracing::warn!(%error, "The queue could not be read"),
            }
            timeout(POLL_INTERVAL, changes.changed()).await.ok();
        }
    }

    fn claim(&self, worker: &str, has_slot: bool) -> Result<Option<Arc<Run>>, StoreError> {
        let engine = &self.engine;
        // A read first, so that idle workers do not take the writers' turn.
        if engine.store.read(|db| db.next_job(has_slot))?.is_none() {
            return Ok(None);
        }
        let leased_at = Instant::now();
        engine.store.write(|db| {
            let Some(job) = db.next_job(has_slot)? else { return Ok(None) };
            let build = required(db.build(&job.build_rid)?, &job.build_rid)?;
            Ok(Some(Run::new(engine.clone(), db.lease_job(job, worker, engine.lease)?, build, leased_at)))
        })
    }
}

async fn attempt(run: &Arc<Run>) -> Result<Completion, Failure> {
    let work = async {
        match run.job.task {
            Task::Verify => return run_verify(run).await,
            Task::Recall => return run_recall(run).await,
            Task::Run => {}
        }
        let (is_change, target) = run
            .engine
            .read(|db| Ok((db.change_of_job(&run.job.rid)?.is_some(), db.resource(&run.job.target_rid)?)))?;
        match target.map(|target| target.kind) {
            _ if is_change => run_change(run).await,
            Some(ResourceKind::Import) => imports::run_job(run).await,
            Some(ResourceKind::Query) => queries::run_job(run).await,
            _ => run_export(run).await,
        }
    };
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        Err(Failure::refused(
            "Internal",
            "The job hit a fault in Outgate. The server's log has it; please report it.",
        ))
    })
}
