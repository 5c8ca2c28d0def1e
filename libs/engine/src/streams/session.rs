//! One attempt's hold on a topic. Records and position commit there together; the store follows a little behind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outgate_connector::Destination;
use outgate_connector::streams::{Records, StreamWriter};
use outgate_gate::Clearance;
use outgate_model::build::Counts;
use outgate_model::decision::Decision;
use outgate_model::delivery::Delivery;
use outgate_model::export::{ExportState, Guarantee};
use outgate_model::stream::{Doubt, Position, Sender, StreamCoverage, StreamExport, StreamProgress};
use outgate_store::{Db, StoreError};

use super::positions::{hold_place, place};
use crate::{Failure, Pass, Result};

/// A Kafka transaction ends after about this much, or this long.
const TRANSACTION_BYTES: u64 = 32 << 20;
const TRANSACTION_TIME: Duration = Duration::from_secs(1);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Session<'a> {
    pass: &'a Pass,
    writer: Box<dyn StreamWriter>,
    /// The export's state at this cluster when the session opened.
    pub start: ExportState,
    /// The store keeps the position at the old cluster until a new one has taken a commit.
    is_moving: bool,
    /// Past all that was sent, committed or not.
    pub position: Position,
    /// Its position is that of the last commit.
    progress: StreamProgress,
    /// When the open transaction sent its first record.
    opened: Option<Instant>,
    is_in_doubt: bool,
    /// The decision whose labels are in the delivery, once there is one.
    recorded: Option<uuid::Uuid>,
    pub last_commit: Instant,
    last_save: Instant,
    is_saved: bool,
}

impl<'a> Session<'a> {
    /// Shuts out earlier writers, and brings the store up to what they committed. Sends nothing.
    pub async fn open(pass: &'a Pass, config: &StreamExport) -> Result<Self> {
        let (run, export) = (&pass.run, &pass.pinned.export);
        let Destination::Streams(destination) = pass.open().await? else {
            return Err(Failure::wrong_destination());
        };
        let reached = async {
            // Kafka favours whoever initialized last, so the lease is checked on both sides of that.
            run.write(|_| Ok(()))?;
            let writer = destination.writer(&export.rid, &config.topic, config.delivery).await?;
            run.write(|_| Ok(()))?;
            Ok((writer.position().await?, writer))
        };
        let (held, writer) = pass.recovering(reached).await?;
        let held =
            held.map(|json| serde_json::from_str(&json).map_err(|_| in_doubt(Doubt::Unknown))).transpose()?;
        let address = pass.pinned.connection.config.address();
        let cluster = writer.cluster_id().map_or_else(|| address.clone(), str::to_owned);
        let (state, is_moving) = run.write(|db| {
            hold_place(db, export)?;
            let mut state = db.export_state(&export.rid)?;
            let is_moving = state.may_have_left_cluster(&address) && state.cluster.as_ref() != Some(&cluster);
            if is_moving {
                state.retarget();
                let stream = db.stream(&export.dataset_rid)?;
                state.stream.position.log = stream.map(|stream| place(db, &stream, &state)).transpose()?;
            }
            let progress = &mut state.stream;
            progress.position.generation = state.generation;
            if config.delivery == Guarantee::ExactlyOnce {
                progress.position = progress.settle(held).map_err(in_doubt)?;
            }
            if let Some(sender) = &mut progress.sender {
                sender.has_aborted |= progress.unsettled;
            }
            (progress.unsettled, progress.is_restored) = (false, false);
            if !is_moving {
                save(db, pass, progress)?;
            }
            // A cluster that is new to the export is stored only by `begin`.
            let is_known = state.cluster.is_some();
            (state.address, state.cluster) = (Some(address), Some(cluster));
            if is_known {
                db.save_export_state(&export.rid, &state)?;
            }
            Ok((state, is_moving))
        })?;
        if is_moving {
            pass.note_move("another Kafka cluster");
        }
        let progress = state.stream.clone();
        Ok(Self {
            pass,
            writer,
            start: state,
            is_moving,
            position: progress.position.clone(),
            progress,
            opened: None,
            is_in_doubt: false,
            recorded: None,
            last_commit: Instant::now(),
            last_save: Instant::now(),
            is_saved: true,
        })
    }

    /// Records the intent to deliver, and puts the position in Kafka, where a later attempt will look for it.
    pub async fn begin(&mut self) -> Result<()> {
        let (pass, job) = (self.pass, &self.pass.run.job.rid);
        if self.progress.sender.as_ref().is_none_or(|sender| &sender.job_rid != job) {
            let began_at = self.position.clone();
            self.progress.sender = Some(Sender { job_rid: job.clone(), began_at, has_aborted: false });
        }
        self.clearance()?;
        self.commit_position(&self.progress.position.clone(), false).await?;
        self.progress.unsettled = true;
        pass.run.write(|db| {
            db.save_export_state(&pass.pinned.export.rid, &self.start)?;
            save(db, pass, &self.progress)
        })?;
        (self.is_moving, self.last_save) = (false, Instant::now());
        pass.run.phase(super::SENDING);
        Ok(())
    }

    pub fn max_record_bytes(&self) -> usize {
        self.writer.max_record_bytes()
    }

    /// Take it after reading records, so that it is newer than all of them. Its labels are in the delivery.
    pub fn clearance(&mut self) -> Result<Arc<Clearance>> {
        let (pass, cleared) = (self.pass, self.pass.clearance()?);
        if self.recorded != Some(cleared.decision().id) {
            pass.run.write(|db| {
                pass.start_delivery(db, &cleared)?;
                add_labels(db, pass, cleared.decision())
            })?;
            self.recorded = Some(cleared.decision().id);
        }
        Ok(cleared)
    }

    /// The caller moves the rest of the position.
    pub async fn send(&mut self, cleared: &Clearance, mut all: Vec<Records>) -> Result<()> {
        all.retain(|records| !records.spans.is_empty());
        if all.is_empty() {
            return Ok(());
        }
        for records in &all {
            self.position.totals.records += records.spans.len() as u64;
            self.position.totals.bytes += records.content_bytes();
        }
        self.opened.get_or_insert_with(Instant::now);
        self.pass.guarded(async { Ok(self.writer.send(cleared, all).await?) }).await
    }

    pub fn is_due(&self) -> bool {
        self.position.totals.bytes - self.progress.position.totals.bytes >= TRANSACTION_BYTES
            || self.opened.is_some_and(|opened| opened.elapsed() >= TRANSACTION_TIME)
    }

    pub fn has_moved(&self) -> bool {
        self.position != self.progress.position
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.position.commits += 1;
        self.commit_position(&self.position.clone(), self.opened.is_some()).await?;
        (self.progress.position, self.opened, self.is_saved) = (self.position.clone(), None, false);
        if self.last_save.elapsed() >= SAVE_INTERVAL { self.save() } else { Ok(()) }
    }

    async fn commit_position(&mut self, position: &Position, has_records: bool) -> Result<()> {
        let (pass, json) = (self.pass, serde_json::to_string(position).map_err(StoreError::from)?);
        let cleared = pass.clearance()?;
        pass.guarded(async { Ok(self.writer.flush(&cleared, json).await?) }).await?;
        let cleared = pass.clearance()?;
        if has_records {
            pass.run.failpoint("before_stream_commit").await;
        }
        self.is_in_doubt = self.progress.unsettled;
        self.writer.commit(&cleared).await?;
        (self.is_in_doubt, self.last_commit) = (false, Instant::now());
        if has_records {
            pass.run.failpoint("after_stream_commit").await;
        }
        Ok(())
    }

    pub fn is_saved(&self) -> bool {
        self.is_saved
    }

    pub fn save(&mut self) -> Result<()> {
        self.pass.run.write(|db| save(db, self.pass, &self.progress))?;
        (self.is_saved, self.last_save) = (true, Instant::now());
        Ok(())
    }

    /// Aborts what is not committed, and tells the store. An error in `outcome` comes before any of its own.
    pub async fn close<T>(self, outcome: Result<T>) -> Result<T> {
        let Self { pass, writer, mut progress, opened, is_in_doubt, is_moving, .. } = self;
        writer.close().await;
        if is_moving {
            return outcome;
        }
        progress.unsettled = is_in_doubt;
        if let Some(sender) = &mut progress.sender {
            sender.has_aborted |= opened.is_some();
        }
        let saved = pass.run.write(|db| save(db, pass, &progress));
        outcome.and_then(|done| saved.map(|()| done))
    }
}

/// Stores the progress, and what follows from it for the job that sent last, which may be an earlier one.
fn save(db: &mut Db<'_>, pass: &Pass, progress: &StreamProgress) -> Result<()> {
    let (run, export) = (&pass.run, &pass.pinned.export);
    let state = ExportState { stream: progress.clone(), ..db.export_state(&export.rid)? };
    db.save_export_state(&export.rid, &state)?;
    let Some(Sender { job_rid, began_at, has_aborted }) = &progress.sender else { return Ok(()) };
    let (then, now) = (began_at.totals, progress.position.totals);
    let counts = Counts {
        rows_written: now.records - then.records,
        bytes_written: now.bytes - then.bytes,
        ..Counts::default()
    };
    let ranges = match (&began_at.log, &progress.position.log) {
        (Some(from), Some(to)) => from.ranges_to(to, &db.stream_views(&export.dataset_rid, from.view)?),
        _ => vec![],
    };
    let stream = Some(StreamCoverage {
        ranges,
        records_skipped: now.skipped - then.skipped,
        records_dropped: now.dropped - then.dropped,
        may_have_sent_more: progress.unsettled || *has_aborted,
    });
    if let Some(delivery) = db.delivery(job_rid)? {
        db.save_delivery(&Delivery { counts, stream: stream.clone(), ..delivery })?;
    }
    if job_rid == &run.job.rid {
        run.note(|record| (record.counts, record.stream) = (counts, stream));
    } else if let Some(mut job) = db.job(job_rid)? {
        (job.record.counts, job.record.stream) = (counts, stream);
        db.save_job(&job)?;
    }
    Ok(())
}

/// A job can run for months, and its delivery must name every label that its records carried.
fn add_labels(db: &mut Db<'_>, pass: &Pass, decision: &Decision) -> Result<()> {
    let Some(mut delivery) = db.delivery(&pass.run.job.rid)? else { return Ok(()) };
    let known = &mut delivery.decision;
    for carried in &decision.labels {
        if known.labels.iter().all(|had| had.label.id != carried.label.id) {
            known.labels.push(carried.clone());
            let approvals =
                decision.approvals.iter().filter(|approval| approval.label.id == carried.label.id);
            known.approvals.extend(approvals.cloned());
        }
    }
    Ok(db.save_delivery(&delivery)?)
}

fn in_doubt(doubt: Doubt) -> Failure {
    let cause = match doubt {
        Doubt::Forgotten => {
            "The export was cut off while it was sending, or restored from a backup, and Kafka no longer has \
             its position: the group's offsets have expired or were deleted, or the topic was."
        }
        Doubt::Unknown => {
            "Kafka holds a position that this store never reached: the store was restored from a backup, or a copy \
             of it is running too."
        }
    };
    let remedy = "Look at the headers of the topic's last records. Then reset the export, to send everything again, \
        or reset it to the current position, to skip what is pending.";
    Failure::refused("PositionInDoubt", format!("{cause} {remedy}"))
}
