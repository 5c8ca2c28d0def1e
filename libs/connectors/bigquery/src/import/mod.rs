//! Reads a table or a query's result: page by page, or by way of files in GCS.

mod extract;
mod plan;
mod rows;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use extract::Stopover;
use futures::{StreamExt, stream};
use google_cloud_bigquery_v2::model::{JobConfiguration, TableFieldSchema};
use outgate_connector::results::{Outline, Part, Reader, Rowset, TableSource, Wanted};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::import::BigqueryImport;
use plan::{Plan, given};
use rows::as_json_lines;

use crate::Bigquery;
use crate::client::{Client, fields_of};
use crate::jobs::{JobId, PAGE_ROWS, Page};
use crate::names::{TEMPORARY, compact};

const ACTION: &str = "run the query";

/// How the names of a job's BigQuery jobs, tables and folders start.
fn prefix(reader: Reader<'_>) -> String {
    format!("{TEMPORARY}{}_", compact(reader.job))
}

fn require_same(fields: &[TableFieldSchema], outline: &Outline) -> Result<()> {
    if given(fields)? == outline.fields {
        return Ok(());
    }
    Err(ConnectorError::new(ErrorKind::Conflict, "The columns changed while the import ran.")
        .with_remedy("Run it again."))
}

/// A page of a result, with its rows as JSON Lines.
struct Rewritten {
    fields: Arc<[TableFieldSchema]>,
    lines: Bytes,
    total_rows: Option<u64>,
    next_token: Option<String>,
}

/// Only the first page need have the schema.
fn rewritten(bytes: &[u8], known: Option<Arc<[TableFieldSchema]>>) -> Result<Rewritten> {
    let Page { schema, total_rows, page_token, rows, .. } = Page::of(bytes)?;
    let fields = known.unwrap_or_else(|| schema.unwrap_or_default().fields.into());
    Ok(Rewritten {
        lines: as_json_lines(&rows, &fields)?.into(),
        fields,
        total_rows: total_rows.and_then(|total| total.parse().ok()),
        next_token: page_token.filter(|token| !token.is_empty()),
    })
}

async fn read_pages(client: &Arc<Client>, plan: &Plan<'_>, outline: &Outline, id: &JobId) -> Result<Rowset> {
    let (id, _) = client.run_job(ACTION, id, JobConfiguration::new().set_query(plan.query()?)).await?;
    let Rewritten { fields, lines, total_rows, next_token } =
        rewritten(&client.result_page(&id, None, PAGE_ROWS).await?, None)?;
    require_same(&fields, outline)?;
    let (client, part) = (client.clone(), |lines| -> Part { stream::iter([Ok(lines)]).boxed() });
    let later = stream::try_unfold(next_token, move |token: Option<String>| {
        let (client, id, fields) = (client.clone(), id.clone(), fields.clone());
        async move {
            let Some(token) = token else { return Ok(None) };
            let page = rewritten(&client.result_page(&id, Some(&token), PAGE_ROWS).await?, Some(fields))?;
            Ok(Some((part(page.lines), page.next_token)))
        }
    });
    Ok(Rowset { parts: stream::iter([Ok(part(lines))]).chain(later).boxed(), row_count: total_rows })
}

async fn read_files(
    client: &Client,
    plan: &Plan<'_>,
    outline: &Outline,
    id: &JobId,
    stopover: Stopover,
) -> Result<Rowset> {
    let (name, row_count) = match plan.whole_table() {
        // Rows may be added while it is extracted, so its count proves nothing.
        Some((name, _)) => (name.clone(), None),
        None => {
            // Made first, so that it expires whatever becomes of this process.
            let name = client.table_name(plan.dataset, &id.id)?;
            client.create_table(&name, &[], true).await?;
            let mut query =
                plan.query()?.set_destination_table(name.reference()).set_write_disposition("WRITE_TRUNCATE");
            if query.use_legacy_sql == Some(true) {
                query = query.set_allow_large_results(true);
            }
            client.run_job(ACTION, &id.with("query"), JobConfiguration::new().set_query(query)).await?;
            let count = client.table(&name).await?.and_then(|table| table.num_rows);
            (name, count)
        }
    };
    let parts = stopover.extract(client, &name, &id.with("extract")).await?;
    require_same(fields_of(&client.table(&name).await?.unwrap_or_default()), outline)?;
    Ok(Rowset { parts: stream::iter(parts).map(Ok).boxed(), row_count })
}

#[async_trait]
impl TableSource for Bigquery {
    async fn outline(&self, wanted: Wanted<'_>) -> Result<Outline> {
        let plan = Plan::new(&self.0, wanted).await?;
        if let Some(stopover) = Stopover::open(&self.0, wanted.config).await? {
            stopover.check(&self.0, &plan.location).await?;
        }
        plan.outline().await
    }

    async fn read(&self, wanted: Wanted<'_>, outline: &Outline, reader: Reader<'_>) -> Result<Rowset> {
        let plan = Plan::new(&self.0, wanted).await?;
        let id =
            JobId { id: format!("{}{}", prefix(reader), reader.attempt), location: plan.location.clone() };
        match Stopover::open(&self.0, wanted.config).await? {
            Some(stopover) => read_files(&self.0, &plan, outline, &id, stopover).await,
            None => read_pages(&self.0, &plan, outline, &id.with("query")).await,
        }
    }

    /// The start of a table is free to read. A query is run, and paid for, in full.
    async fn first_rows(&self, wanted: Wanted<'_>, outline: &Outline, limit: usize) -> Result<Bytes> {
        let (client, plan, limit) = (&self.0, Plan::new(&self.0, wanted).await?, limit.max(1));
        let page = match plan.whole_table() {
            Some((name, table)) => {
                let url = client.url(&["datasets", &name.dataset, "tables", &name.table, "data"]);
                rewritten(
                    &client.page(&url, &[("maxResults", &limit.to_string())]).await?,
                    Some(fields_of(table).into()),
                )?
            }
            None => {
                let query = JobConfiguration::new().set_query(plan.query()?);
                let (id, _) = client.run_job(ACTION, &JobId::any(plan.location.clone()), query).await?;
                rewritten(&client.result_page(&id, None, limit).await?, None)?
            }
        };
        require_same(&page.fields, outline).map(|()| page.lines)
    }

    async fn clean_up(&self, config: &BigqueryImport, reader: Reader<'_>) -> Result<()> {
        let (client, prefix) = (&self.0, prefix(reader));
        // An attempt that has lost the job must leave alone what a later one makes.
        let starts: Vec<_> = (1..=reader.attempt).map(|attempt| format!("{prefix}{attempt}_")).collect();
        let is_ours = |id: &str| starts.iter().any(|start| id.starts_with(start));
        let mut outcome = client.stop_jobs(is_ours).await;
        let Some(stopover) = Stopover::open(client, config).await? else { return outcome };
        for start in &starts {
            let table =
                client.table_name(client.dataset(config.dataset.as_deref())?, start.trim_end_matches('_'))?;
            // An account that only reads tables may not even try to delete one.
            if !matches!(client.table(&table).await, Ok(None)) {
                outcome = outcome.and(client.delete_table(&table).await);
            }
            outcome = outcome.and(stopover.remove_starting_with(start).await);
        }
        outcome
    }
}
