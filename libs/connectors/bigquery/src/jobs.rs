//! Runs jobs. Each has an id of our choosing, so after a lost reply it is looked up and never runs twice.

use std::time::Duration;

use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::Decimal128Type;
use bytes::Bytes;
use google_cloud_bigquery_v2::model::{
    self, ErrorProto, JobConfiguration, JobConfigurationQuery, JobList, JobReference, QueryParameter,
    QueryParameterType, QueryParameterValue, TableSchema,
};
use outgate_connector::{ConnectorError, ErrorKind, Recovery, Result};
use outgate_google::{Backoff, broken, parse};
use outgate_model::ids::Rid;
use reqwest::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::sleep;

use crate::client::Client;
use crate::errors::{is_worth_repeating, of_job};
use crate::names::compact;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// BigQuery also ends a page at about 10 MB.
pub const PAGE_ROWS: usize = 50_000;
/// Of a job that met a rate limit or another transaction. They take about ten minutes, as another's merge may.
const MOST_REPEATS: u32 = 25;

/// Boxed, because it takes kilobytes, in every future that holds one.
pub type Job = Box<model::Job>;

#[derive(Debug, Clone)]
pub struct JobId {
    pub id: String,
    pub location: String,
}

impl JobId {
    /// For a job that writes nothing.
    pub fn any(location: String) -> Self {
        Self { id: format!("outgate_read_{}", compact(&Rid::generate("job"))), location }
    }

    pub fn with(&self, suffix: &str) -> Self {
        Self { id: format!("{}_{suffix}", self.id), location: self.location.clone() }
    }
}

/// Some rows, as BigQuery writes them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<'a> {
    pub job_complete: Option<bool>,
    pub schema: Option<TableSchema>,
    pub total_rows: Option<String>,
    pub page_token: Option<String>,
    /// Left as text: Google's type for them would take thirty times their size.
    #[serde(borrow, default)]
    pub rows: Vec<&'a RawValue>,
}

impl<'a> Page<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|_| unreadable_rows())
    }
}

/// A timestamp, from whole microseconds or, where BigQuery has not heeded the request for those, from seconds such
/// as `1.7E9`.
pub fn micros(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| parse_decimal::<Decimal128Type>(text, 38, 6).ok()?.try_into().ok())
}

pub fn unreadable_rows() -> ConnectorError {
    ConnectorError::new(ErrorKind::Corrupted, "BigQuery's rows are not of the form that its reference gives.")
}

pub fn parameter(name: &str, kind: &str, value: String) -> QueryParameter {
    (QueryParameter::new().set_name(name))
        .set_parameter_type(QueryParameterType::new().set_type(kind))
        .set_parameter_value(QueryParameterValue::new().set_value(value))
}

/// In standard SQL.
pub fn query(sql: String, parameters: Vec<QueryParameter>) -> JobConfigurationQuery {
    let mode = if parameters.is_empty() { "" } else { "NAMED" };
    JobConfigurationQuery::new()
        .set_query(sql)
        .set_use_legacy_sql(false)
        .set_parameter_mode(mode)
        .set_query_parameters(parameters)
}

pub fn failure(job: &Job) -> Option<&ErrorProto> {
    job.status.as_ref()?.error_result.as_ref()
}

impl Client {
    pub fn job(&self, id: &JobId, configuration: JobConfiguration) -> Job {
        let reference = JobReference::new()
            .set_project_id(&self.config.project_id)
            .set_job_id(&id.id)
            .set_location(&id.location);
        Box::new(model::Job::new().set_job_reference(reference).set_configuration(configuration))
    }

    pub async fn find_job(&self, action: &str, id: &JobId) -> Result<Option<Job>> {
        match self.api.get(action, self.url(&["jobs", &id.id]).as_str(), &[("location", &id.location)]).await
        {
            Err(fault) if fault.status == Some(404) => Ok(None),
            found => found.map(Some).map_err(|fault| fault.error),
        }
    }

    async fn submit(&self, action: &str, id: &JobId, job: Job) -> Result<Job> {
        let mut backoff = Backoff::default();
        loop {
            let request = self.api.request(Method::POST, self.url(&["jobs"])).json(&job);
            let fault = match async { parse(action, self.api.send(action, request).await?).await }.await {
                Ok(job) => return Ok(job),
                Err(fault) => fault,
            };
            if (fault.is_in_doubt || fault.status == Some(409))
                && let Some(job) = self.find_job(action, id).await?
            {
                return Ok(job);
            }
            backoff.wait_or(fault.error).await?;
        }
    }

    /// Returns the job once it has ended, well or not.
    pub async fn wait(&self, action: &str, id: &JobId, mut job: Job) -> Result<Job> {
        let mut pause = FIRST_PAUSE;
        while job.status.as_ref().is_none_or(|status| status.state != "DONE") {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            let lost = || {
                ConnectorError::new(
                    ErrorKind::Busy,
                    format!("Could not {action}: BigQuery has lost the job {}.", id.id),
                )
            };
            // The job runs on whatever becomes of a look at it, so its outcome is then unknown.
            job = self.find_job(action, id).await.map_err(passing)?.ok_or_else(lost)?;
        }
        Ok(job)
    }

    /// As [`wait`](Self::wait), for a new job. One that may go through later is repeated, under ids that start with its own.
    pub async fn try_job(
        &self,
        action: &str,
        id: &JobId,
        configuration: JobConfiguration,
    ) -> Result<(JobId, Job)> {
        let (mut current, mut repeats) = (id.clone(), 0);
        loop {
            let job = self.job(&current, configuration.clone());
            let job = Box::pin(self.submit(action, &current, job)).await?;
            let job = Box::pin(self.wait(action, &current, job)).await?;
            if repeats == MOST_REPEATS || !failure(&job).is_some_and(is_worth_repeating) {
                return Ok((current, job));
            }
            sleep(Duration::from_millis(250 << repeats.min(7))).await;
            repeats += 1;
            current = id.with(&repeats.to_string());
        }
    }

    pub async fn run_job(
        &self,
        action: &str,
        id: &JobId,
        configuration: JobConfiguration,
    ) -> Result<(JobId, Job)> {
        let (id, job) = Box::pin(self.try_job(action, id, configuration)).await?;
        match failure(&job) {
            Some(error) => Err(of_job(action, error)),
            None => Ok((id, job)),
        }
    }

    /// Has a query checked, and not run. BigQuery keeps no such job, so there is none to look up.
    pub async fn dry_run(&self, action: &str, location: String, query: JobConfigurationQuery) -> Result<Job> {
        let job = self.job(&JobId::any(location), JobConfiguration::new().set_dry_run(true).set_query(query));
        let request = || self.api.request(Method::POST, self.url(&["jobs"])).json(&job);
        let job: Job = async { parse(action, self.api.send_patiently(action, request).await?).await }
            .await
            .map_err(|it| it.error)?;
        failure(&job).map(|error| of_job(action, error)).map_or(Ok(job), Err)
    }

    /// Cancels the account's unfinished jobs that are chosen by their ids, and waits for their ends.
    pub async fn stop_jobs(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let unfinished = [("stateFilter", "pending"), ("stateFilter", "running"), ("projection", "minimal")];
        let ids = |page: JobList| {
            let references =
                page.jobs.into_iter().filter_map(|job| job.job_reference).filter(|it| is_chosen(&it.job_id));
            (
                references
                    .map(|it| JobId { id: it.job_id, location: it.location.unwrap_or_default() })
                    .collect(),
                page.next_page_token,
            )
        };
        for id in self.list(&["jobs"], &unfinished, ids).await? {
            let (action, url) = (format!("stop the job {}", id.id), self.url(&["jobs", &id.id, "cancel"]));
            let request = || {
                self.api
                    .request(Method::POST, &url)
                    .query(&[("location", &id.location)])
                    .json(&serde_json::json!({}))
            };
            self.api.send_patiently(&action, request).await.map_err(|fault| fault.error)?;
            self.wait(&action, &id, Job::default()).await?;
        }
        Ok(())
    }

    /// The body of a [`Page`] of rows, from a table or a query's result.
    pub async fn page(&self, url: &url::Url, query: &[(&str, &str)]) -> Result<Bytes> {
        let (action, mut backoff, mut pause) = ("read rows", Backoff::default(), FIRST_PAUSE);
        loop {
            let request = self
                .api
                .request(Method::GET, url)
                .query(query)
                .query(&[("formatOptions.useInt64Timestamp", "true")]);
            let read = async {
                self.api.send(action, request).await?.bytes().await.map_err(|error| broken(action, error))
            };
            match read.await {
                Ok(bytes) if bytes.len() > 1 << 16 || Page::of(&bytes)?.job_complete != Some(false) => {
                    return Ok(bytes);
                }
                Ok(_) => {
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                Err(fault) => backoff.wait_or(fault.error).await?,
            }
        }
    }

    pub async fn result_page(&self, id: &JobId, token: Option<&str>, most_rows: usize) -> Result<Bytes> {
        let most_rows = most_rows.to_string();
        let mut query = vec![("location", id.location.as_str()), ("maxResults", &most_rows)];
        query.extend(token.map(|token| ("pageToken", token)));
        self.page(&self.url(&["queries", &id.id]), &query).await
    }

    /// For a short result of plain values. It is never taken from the cache.
    pub async fn select(
        &self,
        action: &str,
        dataset: &str,
        query: JobConfigurationQuery,
    ) -> Result<Vec<Vec<String>>> {
        let configuration = JobConfiguration::new().set_query(query.set_use_query_cache(false));
        let (id, _) = self.run_job(action, &JobId::any(self.location(dataset).await?), configuration).await?;
        let (mut rows, mut token) = (vec![], None);
        loop {
            let bytes = self.result_page(&id, token.as_deref(), 1000).await?;
            let page = Page::of(&bytes)?;
            for row in page.rows {
                let Row { f: cells } = serde_json::from_str(row.get()).map_err(|_| unreadable_rows())?;
                rows.push(
                    cells.into_iter().map(|cell| cell.text().ok().flatten().unwrap_or_default()).collect(),
                );
            }
            token = page.page_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(rows);
            }
        }
    }
}

fn passing(mut error: ConnectorError) -> ConnectorError {
    if error.recovery() != Recovery::Retry {
        error.kind = ErrorKind::Unreachable;
    }
    error
}

#[derive(Deserialize)]
pub struct Row<'a> {
    #[serde(borrow)]
    pub f: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
pub struct Cell<'a> {
    #[serde(borrow)]
    pub v: Option<&'a RawValue>,
}

impl Cell<'_> {
    pub fn text(&self) -> serde_json::Result<Option<String>> {
        self.v.map(|value| serde_json::from_str(value.get())).transpose()
    }
}
