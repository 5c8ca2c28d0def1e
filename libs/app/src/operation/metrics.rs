//! Figures for Prometheus. They come from the store, so every server gives those of the whole install. They name
//! no resource and no user, since they are served with no token.

use std::collections::HashSet;

use outgate_engine::Pinned;
use outgate_engine::streams::status;
use outgate_model::build::JobStatus::{self, Canceled, DidNotRun, Failed, Running, Succeeded, Waiting};
use outgate_store::Db;

use crate::{App, Result};

fn metric(
    kind: &str,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (Option<JobStatus>, f64)>,
) -> String {
    let sample = |(status, value): (Option<JobStatus>, f64)| {
        let label = status.map(|status| format!("{{status=\"{}\"}}", status.as_str().to_lowercase()));
        format!("outgate_{name}{} {value}\n", label.unwrap_or_default())
    };
    format!(
        "# HELP outgate_{name} {help}\n# TYPE outgate_{name} {kind}\n{}",
        String::from_iter(samples.into_iter().map(sample))
    )
}

fn gather(db: &mut Db<'_>) -> Result<String> {
    let (tallies, unfinished, now) = (db.tallies()?, db.unfinished_jobs()?, db.now()?);
    let total = |name: &str| tallies.get(name).copied().unwrap_or(0) as f64;
    let (mut bytes, mut rows, mut lags, mut queue_age) = (total("bytes"), total("rows"), vec![], 0.0_f64);
    let (mut targets, mut ahead) = (HashSet::new(), HashSet::new());
    for job in &unfinished {
        ahead.insert(&job.rid);
        let is_next =
            targets.insert(&job.target_rid) && job.after_job.as_ref().is_none_or(|it| !ahead.contains(it));
        if is_next {
            queue_age = queue_age.max((now - job.due_time).as_seconds_f64());
        }
        if job.continuous
            && let Some(export) = db.export(&job.target_rid)?
        {
            (bytes, rows) = (
                bytes + job.record.counts.bytes_written as f64,
                rows + job.record.counts.rows_written as f64,
            );
            let pinned = Pinned::current(db, export)?;
            lags.extend(status(db, &pinned)?.map(|status| status.lag));
        }
    }
    let ended = [Succeeded, Failed, Canceled, DidNotRun].map(|status| (Some(status), total(status.as_str())));
    let count = |status| (Some(status), unfinished.iter().filter(|job| job.status == status).count() as f64);
    let one = |kind, name, help, value| metric(kind, name, help, [(None, value)]);
    Ok([
        metric("counter", "jobs_finished_total", "Jobs that have ended.", ended),
        metric("gauge", "jobs", "Jobs that have not ended.", [Waiting, Running].map(count)),
        one(
            "gauge",
            "queue_age_seconds",
            "How long the oldest job that is due has gone without a worker.",
            queue_age,
        ),
        one("counter", "denials_total", "Refusals, by the gate or for want of a right.", total("denials")),
        one("counter", "delivered_bytes_total", "Bytes that have left.", bytes),
        one("counter", "delivered_rows_total", "Rows and records that have left.", rows),
        one(
            "gauge",
            "stream_lag_records",
            "Records that started exports have yet to send.",
            lags.iter().sum::<u64>() as f64,
        ),
        one("counter", "audit_events_total", "Events in the audit log.", db.audit_head()?.0 as f64),
    ]
    .concat())
}

impl App {
    /// In Prometheus's text format.
    pub fn metrics(&self) -> Result<String> {
        self.engine.store.read(gather)
    }
}
