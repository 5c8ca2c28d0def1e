//! Says how a build ended.

use anyhow::{Result, anyhow};
use indicatif::HumanBytes;
use outgate_model::build::{BuildStatus, Counts, JobStatus, Task};
use outgate_model::decision::Denial;
use outgate_model::export::ExportConfig;
use outgate_wire::builds::{BuildReport, JobReport};
use serde_json::json;

use super::{denials, exports, recalls};
use crate::client::Client;
use crate::failure::Failure;
use crate::output::{Printer, count, printable, warn_all};

pub fn name(job: &JobReport) -> &str {
    job.target_name.as_deref().unwrap_or("(hidden)")
}

/// Prints a line for each job of a build that has ended, and fails unless all succeeded.
pub fn conclude(api: &Client, out: Printer, report: &BuildReport) -> Result<()> {
    out.json(report)?;
    let mut failures = vec![];
    for job in &report.jobs {
        warn_all(&job.warnings);
        findings(out, job)?;
        match job.job_status {
            JobStatus::Succeeded if job.task == Task::Recall => {}
            JobStatus::Succeeded => out.say(format_args!("{}: {}.", name(job), achievement(job)))?,
            JobStatus::DidNotRun => out.say(format_args!("{}: did not run.", name(job)))?,
            JobStatus::Failed => failures.push(failure(api, job)),
            _ => failures.push(anyhow!("{} was canceled.", name(job))),
        }
    }
    // The last one sets the exit code, and a denial matters most.
    failures.sort_by_key(|failure| failure.is::<Failure>());
    let Some(last) = failures.pop() else {
        return if report.status == BuildStatus::Succeeded {
            Ok(())
        } else {
            Err(anyhow!("The build was canceled."))
        };
    };
    for failure in failures {
        crate::failure::report(&failure);
    }
    if report.jobs.iter().any(|job| job.job_status == JobStatus::DidNotRun) {
        out.say(format_args!(
            "To go on from the step that stopped it, run: outgate build rerun {}",
            report.rid
        ))?;
    }
    Err(last)
}

/// What a verification or a recall found.
fn findings(out: Printer, job: &JobReport) -> Result<()> {
    if let Some(found) = &job.verification {
        for (word, found) in
            [("missing", &found.missing), ("changed", &found.changed), ("extra", &found.extra)]
        {
            found.names.iter().try_for_each(|name| out.say(format_args!("{word}: {}", printable(name))))?;
        }
        if !found.unchecked_columns.is_empty() {
            out.say(format_args!("Not compared: {}.", found.unchecked_columns.join(", ")))?;
        }
    }
    job.recall
        .iter()
        .try_for_each(|recall| out.say(format_args!("{}:{}", name(job), recalls::describe(recall, true))))
}

fn achievement(job: &JobReport) -> String {
    if let Some(found) = &job.verification {
        let noun = if matches!(job.config, Some(ExportConfig::Table(_))) { "row" } else { "object" };
        return format!("verified {}, and found no difference", count(found.delivered, noun));
    }
    let Counts { files_written, files_removed, rows_written, bytes_written, .. } = job.counts;
    let sent = match (&job.config, &job.query) {
        _ if let Some(import) = &job.import => match (&import.output_transaction_rid, rows_written) {
            (None, _) => return "nothing new to import".to_owned(),
            (_, 0) => format!("imported {} ({})", count(files_written, "file"), HumanBytes(bytes_written)),
            _ => format!("imported {} from {}", count(rows_written, "row"), count(files_written, "file")),
        },
        (_, Some(query)) if query.output_transaction_rid.is_none() => {
            return "no rows, so nothing was committed".to_owned();
        }
        (_, Some(_)) => format!("wrote {}", count(rows_written, "row")),
        (Some(config), _) if rows_written > 0 => {
            format!("sent {} to {}", count(rows_written, "row"), config.target())
        }
        _ if files_written > 0 => {
            format!("sent {} ({})", count(files_written, "file"), HumanBytes(bytes_written))
        }
        _ if files_removed > 0 || job.after_transaction_rid != job.end_transaction_rid => {
            "sent nothing".to_owned()
        }
        _ => return "nothing new to send".to_owned(),
    };
    let removed = if files_removed > 0 {
        format!(" and removed {}", count(files_removed, "file"))
    } else {
        String::new()
    };
    let start = job.attempts.first().map_or(job.created_time, |attempt| attempt.started_time);
    let seconds = job.finished_time.map_or(0.0, |end| (end - start).as_seconds_f64());
    format!("{sent}{removed} in {seconds:.2} s")
}

fn failure(api: &Client, job: &JobReport) -> anyhow::Error {
    let Some(error) = &job.error else { return anyhow!("{} failed.", name(job)) };
    let reasons = error.parameters.get("denials").cloned().map(serde_json::from_value::<Vec<Denial>>);
    let export = || exports::fetch(api, job.target_rid.as_ref()?.as_str()).ok();
    match (error.error_name.as_str(), reasons) {
        ("ExportDenied", Some(Ok(reasons))) if let Some(export) = export() => {
            denials::of_export(api, &export, &reasons)
        }
        ("ExportDenied" | "ImportDenied" | "QueryDenied", _) => {
            Failure::Denied(format!("{}: {error}", name(job))).into()
        }
        _ => anyhow!("{} failed. {error}", name(job)),
    }
}

/// The build, then each job. What is zero or empty is left to --json.
pub fn show(api: &Client, out: Printer, report: &BuildReport) -> Result<()> {
    out.json(report)?;
    let out = out.for_people();
    let BuildReport { rid, status, created_by_username, schedule_rid, created_time, finished_time, .. } =
        report;
    let build = json!({
        "rid": rid, "status": status, "by": created_by_username, "schedule": schedule_rid,
        "queued": created_time, "finished": finished_time,
    });
    out.fields(api, &build)?;
    for job in &report.jobs {
        let nonzero = |number: u64| (number > 0).then_some(number);
        let gate = job.decision.as_ref().map(|decision| {
            let labels: Vec<_> = decision.labels.iter().map(|carried| carried.label.to_string()).collect();
            json!({ "allowed": decision.allowed, "labels": labels, "policyHash": decision.policy_hash })
        });
        let imported = job.import.as_ref().map(|import| &import.output_transaction_rid);
        let shown = json!({
            "job": job.rid,
            "of": job.target_rid,
            "task": (job.task != Task::Run).then_some(job.task),
            "status": job.job_status,
            "phase": job.phase,
            "data": job.dataset_rid,
            "to": job.connection_rid.as_ref().filter(|_| job.import.is_none()),
            "from": job.import.as_ref().and(job.connection_rid.as_ref()),
            "target": job.config.as_ref().map(|config| config.target()).filter(|target| !target.is_empty()),
            "afterTransaction": job.after_transaction_rid,
            "endTransaction": job.end_transaction_rid,
            "outputTransaction": job.query.as_ref().map(|query| &query.output_transaction_rid).or(imported),
            "gate": gate,
            "filesWritten": nonzero(job.counts.files_written),
            "filesRemoved": nonzero(job.counts.files_removed),
            "rowsWritten": nonzero(job.counts.rows_written),
            "bytesWritten": nonzero(job.counts.bytes_written),
            "valuesTruncated": nonzero(job.counts.values_truncated),
            "recordsSkipped": job.stream.as_ref().and_then(|stream| nonzero(stream.records_skipped)),
            "recordsDropped": job.stream.as_ref().and_then(|stream| nonzero(stream.records_dropped)),
            "milliseconds": job.phase_millis,
            "attempts": job.attempts.len(),
        });
        out.say("")?;
        out.fields(api, &shown)?;
        findings(out, job)?;
        job.import.iter().flat_map(|import| &import.notes).try_for_each(|note| out.say(note))?;
        job.warnings.iter().try_for_each(|warning| out.say(format_args!("warning: {warning}")))?;
        job.error.iter().try_for_each(|error| out.say(format_args!("{}: {error}", error.error_name)))?;
    }
    Ok(())
}
