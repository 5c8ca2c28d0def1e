//! Builds: starting one, and watching it.

use anyhow::Result;
use clap::{Args, Subcommand};
use outgate_model::build::{BuildStatus, Counts, JobStatus};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind::{self, Export, Flow, Import, Query};
use outgate_wire::builds::{Build, BuildReport, BuildTarget, CreateBuild};
use serde_json::{Value, json};

use super::report::{conclude, name, show};
use crate::client::{Client, route, segment};
use crate::output::{self, PERCENT_BAR, Printer, printable, warn};

#[derive(Subcommand)]
pub enum Command {
    /// Runs several exports, imports, queries or flows as one build
    Run {
        #[arg(required = true, value_name = "NAME")]
        targets: Vec<String>,
        /// How often a job is tried again after a passing fault; 3 by default
        #[arg(long, value_name = "N")]
        retries: Option<u32>,
        /// Cancels the other jobs when one fails
        #[arg(long)]
        abort_on_failure: Option<bool>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Lists builds, newest first
    List {
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Shows a build's report
    #[command(visible_alias = "report")]
    Get { id: String },
    /// Waits for a build to end, and exits as its run would have
    Wait { id: String },
    /// Cancels a build
    Cancel { id: String },
    /// Runs a build again, from its first step that did not succeed
    Rerun {
        id: String,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(Args)]
pub struct Wait {
    /// Returns as soon as the build is queued
    #[arg(long)]
    no_wait: bool,
}

#[derive(Args)]
pub struct Run {
    name: String,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Args)]
pub struct History {
    name: String,
    /// The most builds to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

/// With the default options.
pub fn build_of(target_rids: Vec<Rid>) -> CreateBuild {
    CreateBuild {
        target: BuildTarget::Manual { target_rids },
        branch_name: None,
        fallback_branches: vec![],
        force_build: None,
        retry_count: None,
        retry_backoff_duration: None,
        abort_on_failure: None,
        notifications_enabled: None,
    }
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let at = |id: &str, rest: &str| segment(id).map(|id| format!("orchestration/builds/{id}/{rest}"));
        match self {
            Self::Run { targets, retries, abort_on_failure, wait } => {
                let build = build_of(api.rids(&[Export, Import, Query, Flow], &targets)?);
                let request = CreateBuild { retry_count: retries, abort_on_failure, ..build };
                wait.follow(api, out, &api.post("orchestration/builds/create", &request)?)
            }
            Self::List { limit } => history(api, out, "orchestration/builds", limit, None),
            Self::Get { id } => show(api, out, &api.get(&at(&id, "report")?)?),
            Self::Wait { id } => conclude(api, out, &watch(api, &id.into(), has_ended)?),
            Self::Cancel { id } => {
                api.act::<Value>(&at(&id, "cancel")?)?;
                let report = watch(api, &id.into(), has_ended)?;
                out.done(&report, format_args!("The build has ended as {}.", report.status))
            }
            Self::Rerun { id, wait } => wait.follow(api, out, &api.act(&at(&id, "rerun")?)?),
        }
    }
}

impl Run {
    pub fn run(self, api: &Client, out: Printer, kind: ResourceKind) -> Result<()> {
        self.start(api, out, kind, "run")
    }

    pub fn start(self, api: &Client, out: Printer, kind: ResourceKind, action: &str) -> Result<()> {
        let build = api.act(&format!("{}/{action}", route(kind, &api.rid(kind, &self.name)?)))?;
        self.wait.follow(api, out, &build)
    }
}

impl Wait {
    pub fn follow(&self, api: &Client, out: Printer, build: &Build) -> Result<()> {
        if self.no_wait {
            return out
                .done(build, format_args!("Queued. To follow it, run: outgate build wait {}", build.rid));
        }
        conclude(api, out, &watch(api, &build.rid, has_ended)?)
    }
}

impl History {
    pub fn run(self, api: &Client, out: Printer, kind: ResourceKind) -> Result<()> {
        let rid = api.rid(kind, &self.name)?;
        history(api, out, &format!("{}/builds", route(kind, &rid)), self.limit, Some(&rid))
    }
}

/// A line for each job; given a `target`, for its jobs alone.
fn history(api: &Client, out: Printer, route: &str, limit: usize, target: Option<&Rid>) -> Result<()> {
    let builds = api.list_latest(route, limit)?;
    out.json(&builds)?;
    let jobs = builds.iter().flat_map(|build| {
        let jobs = build["jobs"].as_array().into_iter().flatten();
        let is_of =
            |job: &Value, rid: &Rid| job["targetRid"] == rid.as_str() || job["flowRid"] == rid.as_str();
        let jobs = jobs.filter(move |job| target.is_none_or(|rid| is_of(job, rid)));
        jobs.map(|job| json!({ "by": build["createdByUsername"], "job": job }))
    });
    let columns = [
        ("QUEUED", "/job/createdTime"),
        ("WHAT", "/job/targetName"),
        ("TASK", "/job/task"),
        ("BY", "/by"),
        ("STATUS", "/job/jobStatus"),
        ("FILES", "/job/filesWritten"),
        ("ROWS", "/job/rowsWritten"),
        ("ERROR", "/job/error/errorName"),
        ("BUILD", "/job/buildRid"),
    ];
    out.for_people().table(api, &jobs.collect::<Vec<_>>(), &columns)
}

pub fn has_ended(report: &BuildReport) -> bool {
    report.status != BuildStatus::Running
}

/// Shows progress until `is_done`. The build goes on if this is interrupted.
pub fn watch(api: &Client, build: &Rid, is_done: impl Fn(&BuildReport) -> bool) -> Result<BuildReport> {
    let bar = output::progress(PERCENT_BAR, 100, "Waiting for a worker")?;
    let route = format!("orchestration/builds/{}/report", segment(build.as_str())?);
    let (mut seconds, mut faults_shown) = (0, 0);
    loop {
        let report: BuildReport = api.get(&format!("{route}?waitSeconds={seconds}"))?;
        if is_done(&report) {
            return Ok(report);
        }
        if let Some(job) = report.jobs.iter().find(|job| job.job_status == JobStatus::Running) {
            bar.set_message(printable(&format!(
                "{}: {}",
                name(job),
                job.phase.as_deref().unwrap_or("running")
            )));
            bar.set_position(percent(job.counts, job.expected));
        }
        let attempts =
            report.jobs.iter().filter(|job| !job.job_status.is_finished()).flat_map(|job| &job.attempts);
        let faults: Vec<_> = attempts.filter_map(|attempt| attempt.error.as_ref()).collect();
        if let Some(fault) = faults.last().filter(|_| faults.len() > faults_shown) {
            bar.suspend(|| warn(format_args!("warning: Trying again after a fault. {fault}")));
        }
        (seconds, faults_shown) = (1, faults.len());
    }
}

fn percent(done: Counts, expected: Counts) -> u64 {
    let measures = |counts: Counts| [counts.rows_written, counts.bytes_written, counts.files_written];
    let mut shares = measures(done).into_iter().zip(measures(expected));
    shares.find_map(|(done, all)| done.saturating_mul(100).checked_div(all)).unwrap_or(0)
}
