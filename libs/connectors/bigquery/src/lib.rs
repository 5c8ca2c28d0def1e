//! Tables in BigQuery, by its REST API. Requests and replies are the types of Google's own crate.

mod client;
mod errors;
mod export;
mod import;
mod jobs;
mod names;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use client::Client;
use futures::stream::BoxStream;
use names::TableName;
use outgate_connector::Result;
use outgate_connector::results::TableSource;
use outgate_connector::tables::{
    ColumnListing, Inspection, LoadPlan, RECEIPTS_TABLE, RecallPlan, Receipt, Rows, TableDestination,
    TableListing, TableLoad,
};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::BigqueryConfig;
use outgate_model::export::TableExport;
use outgate_model::ids::Rid;
use outgate_model::place::Place;
use outgate_model::review::Verification;
use outgate_sql::check::{no_such_table, require_exportable, schema_out_of_bounds};

/// Contacts nothing, and needs no secret.
pub fn validate(config: &BigqueryConfig) -> Result<()> {
    client::validate(config).map(drop)
}

/// Sends no request.
pub fn open(config: &BigqueryConfig) -> Result<Arc<dyn TableDestination>> {
    Ok(Arc::new(Bigquery(Arc::new(Client::new(config)?))))
}

struct Bigquery(Arc<Client>);

impl Bigquery {
    fn is_allowed(&self, dataset: &str) -> bool {
        let allowed = self.0.config.allowed_schemas.as_ref();
        !dataset.eq_ignore_ascii_case("information_schema")
            && allowed.is_none_or(|all| all.iter().any(|it| it == dataset))
    }

    /// The dataset that an export or a look at tables may use.
    fn bounded<'a>(&'a self, schema: Option<&'a str>) -> Result<&'a str> {
        let dataset = self.0.dataset(schema)?;
        if self.is_allowed(dataset) { Ok(dataset) } else { Err(schema_out_of_bounds(dataset)) }
    }

    fn target(&self, target: &TableExport) -> Result<TableName> {
        require_exportable(&target.table)?;
        let name = self.0.table_name(self.bounded(target.schema.as_deref())?, &target.table)?;
        name.require_not_temporary().map(|()| name)
    }
}

#[async_trait]
impl TableDestination for Bigquery {
    fn source(&self) -> Option<&dyn TableSource> {
        Some(self)
    }

    fn places(&self, target: &TableExport) -> Result<Vec<Place>> {
        Ok(vec![Place::table(self.0.dataset(target.schema.as_deref())?, &target.table)])
    }

    async fn check(&self) -> Result<()> {
        match &self.0.config.dataset {
            Some(dataset) => self.0.location(dataset).await.map(drop),
            None => self.0.datasets().await.map(drop),
        }
    }

    async fn databases(&self) -> Result<Vec<String>> {
        Ok(vec![self.0.config.project_id.clone()])
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        Ok(self.0.datasets().await?.into_iter().filter(|dataset| self.is_allowed(dataset)).collect())
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<TableListing>> {
        let datasets = match schema.or(self.0.config.dataset.as_deref()) {
            Some(dataset) => vec![self.bounded(Some(dataset))?.to_owned()],
            None => self.schemas().await?,
        };
        let mut found = vec![];
        for schema in datasets {
            let tables = self.0.tables(&schema).await?.into_iter().filter(|(table, kind)| {
                kind == "TABLE" && table != RECEIPTS_TABLE && !table.starts_with(names::TEMPORARY)
            });
            found.extend(tables.map(|(table, _)| TableListing { schema: schema.clone(), table }));
        }
        Ok(found)
    }

    async fn columns(&self, schema: Option<&str>, table: &str) -> Result<Vec<ColumnListing>> {
        let name = self.0.table_name(self.bounded(schema)?, table)?;
        let found = self.0.table(&name).await?.ok_or_else(|| no_such_table(&name.to_string()))?;
        Ok(export::survey::shape(client::fields_of(&found), &[]).listing())
    }

    async fn inspect(&self, target: &TableExport, schema: &SchemaRef) -> Result<Inspection> {
        Ok(export::survey::Survey::take(&self.0, &self.target(target)?, target, schema).await?.inspection)
    }

    async fn receipts(&self, target: &TableExport) -> Result<Vec<Receipt>> {
        Ok(export::receipts::read(&self.0, &self.target(target)?).await?.held)
    }

    async fn evict(&self, export: &Rid, target: &TableExport) -> Result<()> {
        export::evict(&self.0, export, &self.target(target)?).await
    }

    async fn begin(&self, cleared: &Clearance, plan: &LoadPlan) -> Result<Box<dyn TableLoad>> {
        let name = self.target(&plan.target)?;
        Ok(Box::new(export::Load::begin(self.0.clone(), name, cleared.export(), plan).await?))
    }

    async fn recall(&self, warrant: &Warrant, plan: &RecallPlan) -> Result<()> {
        let plan = plan.as_load();
        export::Load::begin(self.0.clone(), self.target(&plan.target)?, warrant.export(), plan)
            .await?
            .finish()
            .await
    }

    async fn compare(
        &self,
        target: &TableExport,
        schema: &SchemaRef,
        rows: BoxStream<'static, Result<Rows>>,
    ) -> Result<Verification> {
        export::compare::compare(&self.0, &self.target(target)?, schema, rows).await
    }
}
