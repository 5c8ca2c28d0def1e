//! Takes one item to its end.
//!
//! An item is stored as unanswered before each request. So a crash looks like a lost reply, and both are settled
//! in one way: by the marker.

use std::time::Duration;

use outgate_connector::objects::ChangeError;
use outgate_connector::{ConnectorError, ErrorKind, Recovery};
use outgate_model::change::{ObjectChangeType, ObjectItemFailure, ObjectItemStatus, StoredItem};
use outgate_model::object::ObjectInfo;
use tokio::time::{sleep, timeout};

use super::request::Progress;
use super::{Attempt, changes_of};
use crate::{Failure, Result};

/// A request that was sent in full can take effect shortly after it was abandoned. It doubles with each fault.
const SETTLE: Duration = Duration::from_millis(250);
/// With no progress between them. After that the attempt fails, and the job's own retries begin.
const FAULTS_IN_A_ROW: u32 = 2;
/// A job that must stop waits no longer than this for a store that does not answer.
const LONGEST_CHECK: Duration = Duration::from_secs(15);

/// What the store shows of a write that was not answered.
#[expect(clippy::large_enum_variant, reason = "one at a time, never in a collection")]
enum Trace {
    Landed(ObjectInfo),
    /// The object that it was to change is still there, so it has not happened.
    Untouched,
    /// The name is still free. But so it would be if someone had taken the new object away.
    StillFree,
    /// Someone else has written or deleted the object, before the write or after it.
    Covered,
}

impl Attempt {
    pub(super) async fn carry_out(&self, mut stored: StoredItem) -> Result<()> {
        let mut faults = 0;
        while stored.is_open() {
            let bytes_before = stored.item.bytes_done;
            match self.step(&mut stored).await {
                Ok(()) if stored.item.bytes_done.unwrap_or(0) > bytes_before.unwrap_or(0) => faults = 0,
                Ok(()) => {}
                Err(failure) if failure.is_passing() && faults < FAULTS_IN_A_ROW => {
                    sleep(SETTLE * (1 << faults)).await;
                    faults += 1;
                }
                Err(failure @ (Failure::Denied(_) | Failure::Canceled | Failure::Refused { .. }))
                    if stored.is_begun() =>
                {
                    if !matches!(timeout(LONGEST_CHECK, self.break_off(&mut stored)).await, Ok(Ok(()))) {
                        self.run.warn("What a write had done before it was broken off could not be checked.");
                    }
                    return Err(failure);
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    /// Sends one request at most.
    async fn step(&self, stored: &mut StoredItem) -> Result<()> {
        // A resumable upload asks for its own state before each piece.
        if stored.is_unanswered && !(self.is_resumable(stored) && stored.resume_with.is_some()) {
            self.settle(stored).await?;
            if !stored.is_open() {
                return self.save(stored);
            }
        }
        let (permit, was_unanswered) = (self.permit()?, stored.is_unanswered);
        // Beginning an upload changes no object, and its reply is all that could finish one.
        let decides = !self.is_resumable(stored) || stored.resume_with.is_some();
        let intent = StoredItem { is_unanswered: decides, is_confirmed: false, ..stored.clone() };
        self.save_intent(&intent, &permit)?;
        let was_confirmed = std::mem::replace(stored, intent).is_confirmed;
        self.run.failpoint("before_object_request").await;
        let reply = self.request(stored, &permit).await?;
        self.run.failpoint("after_object_request").await;
        match reply {
            Ok(Progress::Done { generation }) => stored.applied(generation),
            Ok(Progress::Partly { bytes_done, resume_with }) => {
                stored.resume_with = Some(self.sealed(stored, resume_with)?);
                (stored.item.status, stored.item.bytes_done) = (ObjectItemStatus::Accepted, Some(bytes_done));
                stored.is_unanswered = false;
            }
            Ok(Progress::Forgotten) => {
                (stored.is_unanswered, stored.is_confirmed) = (was_unanswered, was_confirmed);
                stored.resume_with = None;
                self.save(stored)?;
                return Err(passing("The store has forgotten an unfinished upload."));
            }
            Err(ChangeError::ReplyLost(error)) => return Err(passing(error.message)),
            Err(ChangeError::Refused(error)) if error.recovery() == Recovery::Retry => {
                (stored.is_unanswered, stored.is_confirmed) = (was_unanswered, was_confirmed);
                self.save(stored)?;
                return Err(error.into());
            }
            Err(ChangeError::Conflict(error)) => {
                self.rejected(stored, ObjectItemFailure::Conflict, &error, was_unanswered).await?;
            }
            Err(ChangeError::Refused(error)) => {
                self.rejected(stored, ObjectItemFailure::Refused, &error, was_unanswered).await?;
            }
        }
        self.save(stored)
    }

    /// Ends an unanswered item, unless it is safe to send, or a person has said to.
    async fn settle(&self, stored: &mut StoredItem) -> Result<()> {
        let why = if self.change.kind == ObjectChangeType::Delete {
            "The reply was lost, and a delete leaves no marker.".to_owned()
        } else {
            match self.trace(stored).await {
                Ok(Trace::Landed(object)) => {
                    stored.applied(Some(object.generation));
                    return Ok(());
                }
                // The same condition goes with it again, so the store takes one of the two at most.
                Ok(Trace::Untouched) => return Ok(()),
                Ok(Trace::StillFree) if stored.resume_with.is_some() => return Ok(()),
                Ok(Trace::StillFree) => {
                    "The reply was lost, and there is no such object. It was never written, \
                                         or has been taken away since."
                        .to_owned()
                }
                Ok(Trace::Covered) => {
                    "The reply was lost, and someone else has changed the object.".to_owned()
                }
                Err(failure) if failure.is_passing() => return Err(failure),
                Err(failure) => format!("The reply was lost, and the marker cannot be read. {failure}"),
            }
        };
        if !stored.is_confirmed {
            stored.unknown(why);
        }
        Ok(())
    }

    /// After a request that went unanswered, a no may only mean that it has landed since.
    async fn rejected(
        &self,
        stored: &mut StoredItem,
        reason: ObjectItemFailure,
        error: &ConnectorError,
        was_unanswered: bool,
    ) -> Result<()> {
        if was_unanswered
            && self.change.kind != ObjectChangeType::Delete
            && let Trace::Landed(object) = self.trace(stored).await?
        {
            stored.applied(Some(object.generation));
            return Ok(());
        }
        if was_unanswered && reason == ObjectItemFailure::Refused {
            stored.unknown(format!("A reply was lost, and the next request was refused. {error}"));
        } else {
            stored.failed(reason, error.to_string());
        }
        if self.abandon(stored).await.is_err() {
            self.run.warn("An unfinished upload could not be discarded, and may remain at the store.");
        }
        Ok(())
    }

    /// For a job that must stop: sends no more, and finds out whether a request that it dropped has landed.
    async fn break_off(&self, stored: &mut StoredItem) -> Result<()> {
        let is_discarded = self.is_resumable(stored) && stored.resume_with.is_some();
        self.abandon(stored).await?;
        if stored.is_unanswered && self.change.kind != ObjectChangeType::Delete {
            sleep(SETTLE).await;
            match self.trace(stored).await? {
                Trace::Landed(object) => stored.applied(Some(object.generation)),
                Trace::Untouched | Trace::StillFree if is_discarded => stored.is_unanswered = false,
                _ => {}
            }
        }
        stored.close();
        self.save(stored)
    }

    async fn trace(&self, StoredItem { item, marker, .. }: &StoredItem) -> Result<Trace> {
        let version = |object: &ObjectInfo| (object.generation.clone(), object.metageneration.clone());
        let store = changes_of(&*self.target)?;
        // The marker is looked for last, so that a write that lands in between is not taken for someone else's.
        let now = store.describe(&item.name).await?;
        if let Some(object) = store.landed(&item.name, marker).await? {
            return Ok(Trace::Landed(object));
        }
        Ok(match (&item.before, &now) {
            (None, None) => Trace::StillFree,
            // On S3 a change of metadata alone shows in neither of the two.
            (Some(before), Some(now))
                if version(before) == version(now) && before.metadata == now.metadata =>
            {
                Trace::Untouched
            }
            _ => Trace::Covered,
        })
    }
}

fn passing(message: impl Into<String>) -> Failure {
    ConnectorError::new(ErrorKind::Unreachable, message).into()
}
