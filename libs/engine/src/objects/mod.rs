//! Applies a previewed change to the objects of a bucket. Its job's target is the connection, so the changes
//! to one connection run in turn.

mod item;
mod permit;
mod record;
mod request;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use outgate_connector::Destination;
use outgate_connector::files::FileDestination;
use outgate_connector::objects::ObjectChanges;
use outgate_model::change::{ObjectChange, ObjectItemStatus, Revision, StoredItem};
use outgate_model::connection::Connection;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::place::Place;
use outgate_store::required;
use parking_lot::Mutex;
use permit::{Permit, Standing};
pub use permit::{as_previewed, decide, made_from};
pub use request::{target_of, update_of};

use crate::run::WATCH_INTERVAL;
use crate::{Completion, Engine, Failure, Result, Run, complete};

const ITEMS_AT_ONCE: usize = 8;

/// One attempt at a change's job.
struct Attempt {
    run: Arc<Run>,
    change: ObjectChange,
    standing: Mutex<Standing>,
    /// Where the change's connection leads.
    folder: Place,
    target: Arc<dyn FileDestination>,
    /// Where a copy reads, if that is another connection.
    from: Option<Arc<dyn FileDestination>>,
}

impl Engine {
    pub async fn open_files(&self, connection: &Connection) -> Result<Arc<dyn FileDestination>> {
        match self.open(connection).await? {
            Destination::Files(files) => Ok(files),
            _ => Err(Failure::wrong_destination()),
        }
    }
}

pub fn changes_of(destination: &dyn FileDestination) -> Result<&dyn ObjectChanges> {
    destination.changes().ok_or_else(|| {
        let cause =
            "Only the objects of a GCS or S3 connection can be changed. Write to this one by an export.";
        ErrorBody::new(ErrorCode::InvalidArgument, "ObjectChangesNotSupported", cause).into()
    })
}

pub async fn run_change(run: &Arc<Run>) -> Result<Completion> {
    run.phase("gate");
    let (change, items, standing) = run.write(|db| {
        let mut change = required(db.change_of_job(&run.job.rid)?, &run.job.rid)?;
        let mut items = db.items(&change.rid)?;
        change.inputs = made_from(db, &change, items.iter().map(|stored| &stored.item))?;
        db.save_change(&change)?;
        items.retain(|stored| stored.round == change.round);
        run.note(|job| record::begin(job, &change, &items));
        let standing = permit::ask(db, run, &change)?;
        Ok((change, items, standing))
    })?;
    // A job that has sent something goes on even if it is denied by now, to find out what that did.
    if let (Err(decision), false) = (&standing, items.iter().any(StoredItem::is_begun)) {
        return Err(Failure::Denied(decision.clone()));
    }
    run.phase("connect");
    let (connection, target) = open(run, &change.connection).await?;
    let from = match &change.from {
        Some(from) => Some(open(run, from).await?.1),
        None => None,
    };
    let (folder, standing) = (Place::of(&connection.config, None), Mutex::new(standing));
    let attempt = Attempt { run: run.clone(), change, standing, folder, target, from };
    run.phase("write");
    attempt.carry_out_all(items).await?;
    attempt.conclude()
}

async fn open(run: &Run, previewed: &Revision) -> Result<(Connection, Arc<dyn FileDestination>)> {
    let connection = run.engine.read(|db| as_previewed(db, previewed))?;
    let destination = run.engine.open_files(&connection).await?;
    Ok((connection, destination))
}

impl Attempt {
    /// When the attempt fails no more items begin, but those that have begun are seen to.
    async fn carry_out_all(&self, items: Vec<StoredItem>) -> Result<()> {
        let (mut under_way, mut outcome) = (FuturesUnordered::new(), Ok(()));
        for stored in items.into_iter().filter(StoredItem::is_open) {
            if under_way.len() == ITEMS_AT_ONCE
                && let Some(ended) = under_way.next().await
            {
                outcome = outcome.and(ended);
            }
            if outcome.is_ok() || stored.is_begun() {
                under_way.push(self.carry_out(stored));
            }
        }
        while let Some(ended) = under_way.next().await {
            outcome = outcome.and(ended);
        }
        outcome
    }

    fn conclude(&self) -> Result<Completion> {
        let ObjectChange { rid, round, .. } = &self.change;
        let mut items = self.run.engine.read(|db| Ok(db.items(rid)?))?;
        items.retain(|stored| stored.round == *round);
        let count = |status| items.iter().filter(|stored| stored.item.status == status).count();
        let (failed, unknown) = (count(ObjectItemStatus::Failed), count(ObjectItemStatus::Unknown));
        if failed + unknown == 0 {
            return complete(|_| Ok(()));
        }
        let applied = count(ObjectItemStatus::Applied);
        let cause = format!(
            "Not every item was applied: {applied} applied, {failed} failed, {unknown} unknown. \
             The object change {rid} gives the cause of each."
        );
        let body = ErrorBody::new(ErrorCode::FailedPrecondition, "ObjectChangeIncomplete", cause);
        Err(body.with("objectChangeRid", rid).into())
    }

    /// A permit that holds at this moment: the gate is asked again if anything has changed or expired. It fails
    /// too if the attempt should end.
    fn permit(&self) -> Result<Arc<Permit>> {
        let mut held = self.standing.lock().clone().map_err(Failure::Denied)?;
        if !self.run.engine.read(|db| held.is_current(db))? {
            let standing = self.run.write(|db| permit::ask(db, &self.run, &self.change))?;
            self.standing.lock().clone_from(&standing);
            held = standing.map_err(Failure::Denied)?;
        }
        self.run.proceed()?;
        Ok(held)
    }

    /// Drops `work` when the permit is withdrawn or the job is canceled. A shutdown waits for it, since a
    /// request that is dropped may leave its item unknown.
    async fn guarded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let withdrawn = async {
            loop {
                tokio::time::sleep(WATCH_INTERVAL).await;
                match self.permit() {
                    Ok(_) | Err(Failure::ShutDown) => {}
                    Err(failure) => return Err(failure),
                }
            }
        };
        tokio::select! {
            biased;
            failure = withdrawn => failure,
            done = work => done,
        }
    }
}
