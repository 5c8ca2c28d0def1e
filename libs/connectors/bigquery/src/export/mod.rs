//! One load: Parquet goes into a staging table that expires, and one transaction then moves it into the table.

mod commit;
pub mod compare;
mod encode;
pub mod receipts;
pub mod survey;
pub mod types;
mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use encode::{Encoder, ROW_NUMBER, staged_name};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use google_cloud_bigquery_v2::model::{
    DecimalTargetType, JobConfiguration, JobConfigurationLoad, ParquetOptions, TableFieldSchema, TableSchema,
};
use outgate_connector::tables::{Emptying, LoadPlan, Rows, TableLoad, Written};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_gate::Clearance;
use outgate_model::ids::Rid;
use outgate_sql::check::{not_empty, require_passed, require_stored};
use outgate_sql::{Progress, Statement};
use survey::Survey;
use tokio::sync::Mutex;
use upload::Upload;

use crate::client::Client;
use crate::errors::of_job;
use crate::jobs::{JobId, failure};
use crate::names::{TEMPORARY, TableName, compact};

/// How the names of an export's jobs and staging tables start.
fn prefix(export: &Rid) -> String {
    format!("{TEMPORARY}{}_", compact(export))
}

/// A worker that wakes later finds its staging table gone, and cannot commit.
pub async fn evict(client: &Client, export: &Rid, name: &TableName) -> Result<()> {
    let prefix = prefix(export);
    for (table, _) in
        client.tables(&name.dataset).await?.into_iter().filter(|(table, _)| table.starts_with(&prefix))
    {
        client.delete_table(&name.beside(table)).await?;
    }
    client.stop_jobs(|id| id.starts_with(&prefix)).await
}

pub struct Load {
    client: Arc<Client>,
    name: TableName,
    plan: LoadPlan,
    survey: Survey,
    id: JobId,
    staging: TableName,
    is_staged: bool,
    /// The statements that move the receipts on.
    swaps: Vec<Statement>,
    progress: Mutex<Progress>,
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped =
        |_| ConnectorError::new(ErrorKind::SourceUnreadable, "Encoding the rows stopped before their end.");
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}

impl Load {
    pub async fn begin(client: Arc<Client>, name: TableName, export: &Rid, plan: &LoadPlan) -> Result<Self> {
        let survey = Survey::take(&client, &name, &plan.target, &plan.schema).await?;
        require_passed(&survey.inspection, plan.emptying)?;
        let found = match receipts::read(&client, &name).await {
            Err(error) if error.kind == ErrorKind::PermissionDenied && plan.receipt.is_none() => {
                Default::default()
            }
            found => found?,
        };
        let swaps = receipts::book(&name).admit(export, plan.receipt.as_ref(), &found.held)?;
        if plan.emptying == Emptying::RequireEmpty && survey.inspection.has_rows {
            return Err(not_empty(&name.to_string()));
        }
        let id = JobId {
            id: format!("{}{}", prefix(export), plan.id),
            location: client.location(&name.dataset).await?,
        };
        if plan.receipt.is_some() && !found.has_turn_row {
            receipts::prepare(&client, &name, &id).await?;
        }
        let (staging, is_staged, progress) =
            (name.beside(&id.id), !survey.routes.is_empty(), Mutex::default());
        let load = Self { client, name, plan: plan.clone(), survey, id, staging, is_staged, swaps, progress };
        if is_staged {
            load.client.create_table(&load.staging, &load.staged_columns(), true).await?;
        }
        Ok(load)
    }

    fn staged_columns(&self) -> Vec<TableFieldSchema> {
        let columns = self
            .survey
            .routes
            .iter()
            .enumerate()
            .map(|(position, route)| route.staged(&staged_name(position)));
        columns.chain([types::column(ROW_NUMBER, "INTEGER")]).collect()
    }

    fn load_job(&self) -> JobConfiguration {
        let load = JobConfigurationLoad::new()
            .set_destination_table(self.staging.reference())
            .set_schema(TableSchema::new().set_fields(self.staged_columns()))
            .set_source_format("PARQUET")
            .set_parquet_options(ParquetOptions::new().set_enable_list_inference(true))
            .set_decimal_target_types([DecimalTargetType::Numeric, DecimalTargetType::Bignumeric])
            .set_create_disposition("CREATE_NEVER")
            .set_write_disposition("WRITE_APPEND");
        JobConfiguration::new().set_load(load)
    }

    async fn stage(&self, mut rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        let Some(mut next) = rows.try_next().await?.filter(|_| self.is_staged) else {
            return Ok(Written::default());
        };
        let (client, id) = (&*self.client, self.id.with("load"));
        let mut encoder = Encoder::new(self.survey.routes.clone(), self.survey.plain.clone())?;
        let mut upload = Upload::begin(client, &id, &client.job(&id, self.load_job())).await?;
        loop {
            let bytes;
            (bytes, encoder) = off_thread(move || Ok((encoder.write(&next)?, encoder))).await?;
            upload.write(&bytes).await?;
            let Some(more) = rows.try_next().await? else { break };
            next = more;
        }
        let written = encoder.written;
        upload.write(&off_thread(|| encoder.finish()).await?).await?;
        let job = client.wait(upload::ACTION, &id, upload.finish().await?).await?;
        if let Some(error) = failure(&job) {
            return Err(of_job(upload::ACTION, error));
        }
        let loaded = job.statistics.and_then(|it| it.load?.output_rows).map(i64::unsigned_abs);
        require_stored(written.rows, loaded.unwrap_or(written.rows))?;
        Ok(Written { bytes: upload.sent, ..written })
    }

    async fn publish(&self) -> Result<()> {
        self.progress.lock().await.require_whole()?;
        let Some(script) = self.script() else { return Ok(()) };
        if !self.survey.inspection.exists && self.is_staged {
            let columns: Vec<_> = self.survey.routes.iter().map(|route| route.target.clone()).collect();
            self.client.create_table(&self.name, &columns, false).await?;
        }
        let _turn = self.client.committing.lock().await;
        let (_, job) = self
            .client
            .try_job(commit::ACTION, &self.id.with("commit"), JobConfiguration::new().set_query(script))
            .await?;
        let Some(error) = failure(&job) else { return Ok(()) };
        if self.is_staged && self.client.table(&self.staging).await?.is_none() {
            return Err(ConnectorError::new(
                ErrorKind::Unreachable,
                "The staging table is gone: another worker has taken over, or it has expired.",
            ));
        }
        Err(self.explain(error))
    }

    pub async fn finish(mut self) -> Result<()> {
        let outcome = self.publish().await;
        self.unstage().await;
        outcome
    }

    /// If that fails, the table expires, or the export's next run removes it.
    async fn unstage(&mut self) {
        if std::mem::take(&mut self.is_staged) {
            self.client.delete_table(&self.staging).await.ok();
        }
    }
}

#[async_trait]
impl TableLoad for Load {
    async fn write(&mut self, rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        let written = self.progress.lock().await.track(self.stage(rows)).await;
        if written.is_err() {
            self.unstage().await;
        }
        written
    }

    async fn commit(self: Box<Self>, _: &Clearance) -> Result<()> {
        self.finish().await
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_staged, tokio::runtime::Handle::try_current()) {
            let (client, staging) = (self.client.clone(), self.staging.clone());
            runtime.spawn(async move { client.delete_table(&staging).await });
        }
    }
}
