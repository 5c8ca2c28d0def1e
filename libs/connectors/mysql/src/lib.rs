//! MySQL and MariaDB as a table destination. What they call a database is an export's `schema`, and a
//! connection reaches only the one in its URL.

mod catalog;
mod compare;
mod errors;
mod literals;
mod load;
mod locks;
mod receipts;
mod send;
mod session;
mod survey;
#[cfg(test)]
mod tests;
mod types;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use catalog::Name;
use futures::stream::BoxStream;
use outgate_connector::Result;
use outgate_connector::tables::{
    ColumnListing, Inspection, LoadPlan, RECEIPTS_TABLE, RecallPlan, Receipt, Rows, TableDestination,
    TableListing, TableLoad,
};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::DatabaseConfig;
use outgate_model::export::TableExport;
use outgate_model::ids::Rid;
use outgate_model::review::Verification;
use outgate_sql::address::{Address, UrlRules, invalid};
use outgate_sql::check;
use session::Session;

const URLS: UrlRules = UrlRules { schemes: &["mysql", "mariadb"], default_port: 3306, parameters: &[] };
const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];
const DATABASES: &str = "SELECT schema_name FROM information_schema.schemata ORDER BY 1";
const TABLES: &str = "SELECT table_name FROM information_schema.tables \
    WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND table_name <> ? ORDER BY 1";

pub fn validate(config: &DatabaseConfig) -> Result<()> {
    Mysql::new(config).map(drop)
}

pub async fn open(config: &DatabaseConfig) -> Result<Arc<dyn TableDestination>> {
    Ok(Arc::new(Mysql::new(config)?))
}

struct Mysql {
    address: Address,
    database: String,
}

impl Mysql {
    fn new(config: &DatabaseConfig) -> Result<Self> {
        let address = Address::parse(config, &URLS)?;
        let missing = || invalid("The url names no database.").with_remedy("End it with /database.");
        Ok(Self { database: address.database.clone().ok_or_else(missing)?, address })
    }

    fn allows(&self, database: &str) -> bool {
        self.address.allows_schema(database) && !SYSTEM_DATABASES.contains(&database.to_lowercase().as_str())
    }

    fn require_own(&self, schema: Option<&str>) -> Result<()> {
        let schema = schema.unwrap_or(&self.database);
        if schema == self.database && self.allows(schema) {
            Ok(())
        } else {
            Err(check::schema_out_of_bounds(schema))
        }
    }

    async fn reach(&self, schema: Option<&str>, table: &str) -> Result<(Session, Name)> {
        self.require_own(schema)?;
        check::require_exportable(table)?;
        let session = Session::connect(&self.address).await?;
        let name = Name::new(&session, &self.database, table);
        Ok((session, name))
    }
}

#[async_trait]
impl TableDestination for Mysql {
    async fn check(&self) -> Result<()> {
        Session::connect(&self.address).await.map(drop)
    }

    async fn databases(&self) -> Result<Vec<String>> {
        let databases: Vec<String> = Session::connect(&self.address).await?.rows(DATABASES, ()).await?;
        Ok(databases.into_iter().filter(|database| self.allows(database)).collect())
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        Ok(self.databases().await?.into_iter().filter(|database| *database == self.database).collect())
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<TableListing>> {
        self.require_own(schema)?;
        let tables =
            Session::connect(&self.address).await?.rows(TABLES, (&self.database, RECEIPTS_TABLE)).await?;
        Ok(tables.into_iter().map(|table| TableListing { schema: self.database.clone(), table }).collect())
    }

    async fn columns(&self, schema: Option<&str>, table: &str) -> Result<Vec<ColumnListing>> {
        let (mut session, name) = self.reach(schema, table).await?;
        let found = catalog::find(&mut session, &name).await?;
        Ok(found.ok_or_else(|| check::no_such_table(&name.to_string()))?.shape.listing())
    }

    async fn inspect(&self, target: &TableExport, schema: &SchemaRef) -> Result<Inspection> {
        let (mut session, name) = self.reach(target.schema.as_deref(), &target.table).await?;
        Ok(survey::Survey::take(&mut session, &name, target, schema).await?.inspection)
    }

    async fn receipts(&self, target: &TableExport) -> Result<Vec<Receipt>> {
        let (mut session, name) = self.reach(target.schema.as_deref(), &target.table).await?;
        receipts::read(&mut session, &name).await
    }

    async fn evict(&self, export: &Rid, _target: &TableExport) -> Result<()> {
        locks::Lock::of_export(export).end_holders(&mut Session::connect(&self.address).await?).await
    }

    async fn begin(&self, cleared: &Clearance, plan: &LoadPlan) -> Result<Box<dyn TableLoad>> {
        let (session, name) = self.reach(plan.target.schema.as_deref(), &plan.target.table).await?;
        Ok(Box::new(load::Load::begin(session, name, cleared.export(), plan).await?))
    }

    async fn recall(&self, warrant: &Warrant, plan: &RecallPlan) -> Result<()> {
        let plan = plan.as_load();
        let (session, name) = self.reach(plan.target.schema.as_deref(), &plan.target.table).await?;
        load::Load::begin(session, name, warrant.export(), plan).await?.finish().await
    }

    async fn compare(
        &self,
        target: &TableExport,
        schema: &SchemaRef,
        rows: BoxStream<'static, Result<Rows>>,
    ) -> Result<Verification> {
        let (session, name) = self.reach(target.schema.as_deref(), &target.table).await?;
        compare::compare(session, &name, schema, rows).await
    }
}
