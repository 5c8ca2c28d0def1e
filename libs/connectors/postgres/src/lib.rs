//! PostgreSQL as a table destination.

mod binary;
mod catalog;
mod compare;
mod errors;
mod load;
mod receipts;
mod send;
mod session;
mod survey;
#[cfg(test)]
mod tests;
mod tls;
mod types;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use catalog::{Account, Name, Relation};
use futures::stream::BoxStream;
use outgate_connector::tables::{
    ColumnListing, Inspection, LoadPlan, RECEIPTS_TABLE, RecallPlan, Receipt, Rows, TableDestination,
    TableListing, TableLoad,
};
use outgate_connector::{ErrorKind, Result};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::DatabaseConfig;
use outgate_model::export::{TableExport, TableMode};
use outgate_model::ids::Rid;
use outgate_model::review::Verification;
use outgate_sql::address::{Address, UrlRules};
use outgate_sql::check;
use outgate_sql::receipts::Book;
use parking_lot::Mutex;
use session::{Session, get};
use survey::Survey;
use tokio_postgres::types::Type;
use tokio_postgres_rustls::MakeRustlsConnect;

const URLS: UrlRules = UrlRules {
    schemes: &["postgresql", "postgres"],
    default_port: 5432,
    parameters: &["application_name", "channel_binding", "options"],
};
const DEFAULT_SCHEMA: &str = "public";
/// How long the check waits to look into a table that is being replaced.
const GLANCE: Duration = Duration::from_millis(500);

const DATABASES: &str = "SELECT datname::text FROM pg_database \
    WHERE datallowconn AND NOT datistemplate AND has_database_privilege(oid, 'CONNECT') ORDER BY 1";
const SCHEMAS: &str =
    "SELECT nspname::text FROM pg_namespace WHERE has_schema_privilege(oid, 'USAGE') ORDER BY 1";
const TABLES: &str = "SELECT nspname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE relkind IN ('r', 'p') AND ($1 IS NULL OR nspname = $1) AND has_schema_privilege(n.oid, 'USAGE') \
    AND has_any_column_privilege(c.oid, 'SELECT, INSERT') ORDER BY 1, 2";

pub fn validate(config: &DatabaseConfig) -> Result<()> {
    session::config(&Address::parse(config, &URLS)?).map(drop)
}

pub async fn open(config: &DatabaseConfig) -> Result<Arc<dyn TableDestination>> {
    let address = Address::parse(config, &URLS)?;
    Ok(Arc::new(Postgres { tls: tls::connector(&address), address, idle: Mutex::default() }))
}

struct Postgres {
    address: Address,
    tls: MakeRustlsConnect,
    /// Spares each step of a run a sign-in.
    idle: Mutex<Option<Session>>,
}

impl Postgres {
    async fn session(&self) -> Result<Session> {
        let idle = self.idle.lock().take();
        match idle.filter(|session| !session.client.is_closed()) {
            Some(session) => Ok(session),
            None => Session::connect(&self.address, self.tls.clone()).await,
        }
    }

    /// Keeps a session that is outside any transaction for the next step.
    fn finish<T>(&self, session: Session, answer: T) -> Result<T> {
        *self.idle.lock() = Some(session);
        Ok(answer)
    }

    fn reaches(&self, schema: &str) -> bool {
        self.address.allows_schema(schema) && !schema.starts_with("pg_") && schema != "information_schema"
    }

    fn name(&self, schema: Option<&str>, table: &str) -> Result<Name> {
        let schema = schema.unwrap_or(DEFAULT_SCHEMA);
        if !self.reaches(schema) {
            return Err(check::schema_out_of_bounds(schema));
        }
        check::require_exportable(table)?;
        Ok(Name { schema: schema.to_owned(), table: table.to_owned() })
    }

    fn name_of(&self, target: &TableExport) -> Result<Name> {
        self.name(target.schema.as_deref(), &target.table)
    }
}

/// A table that cannot be read now passes as empty here. The load looks again, under its lock.
async fn seems_to_have_rows(session: &Session, name: &Name, table: &Relation) -> Result<bool> {
    session.begin(GLANCE).await?;
    let answer = catalog::has_rows(session, name, table).await;
    session.run("ROLLBACK").await?;
    answer.or_else(|error| match error.kind {
        ErrorKind::Busy | ErrorKind::PermissionDenied => Ok(false),
        _ => Err(error),
    })
}

#[async_trait]
impl TableDestination for Postgres {
    async fn check(&self) -> Result<()> {
        self.session().await?.run("SELECT 1").await
    }

    async fn databases(&self) -> Result<Vec<String>> {
        self.session().await?.column(DATABASES, &[]).await
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        let schemas: Vec<String> = self.session().await?.column(SCHEMAS, &[]).await?;
        Ok(schemas.into_iter().filter(|schema| self.reaches(schema)).collect())
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<TableListing>> {
        if let Some(schema) = schema.filter(|schema| !self.reaches(schema)) {
            return Err(check::schema_out_of_bounds(schema));
        }
        let rows = self.session().await?.rows(TABLES, &[(&schema, Type::TEXT)]).await?;
        let listed = rows.iter().map(|row| Ok(TableListing { schema: get(row, 0)?, table: get(row, 1)? }));
        let mut tables = listed.collect::<Result<Vec<_>>>()?;
        tables.retain(|found| self.reaches(&found.schema) && found.table != RECEIPTS_TABLE);
        Ok(tables)
    }

    async fn columns(&self, schema: Option<&str>, table: &str) -> Result<Vec<ColumnListing>> {
        let (name, session) = (self.name(schema, table)?, self.session().await?);
        let found = Relation::find(&session, &name).await?;
        let visible = found.filter(|table| table.allows("SELECT") || table.allows("INSERT"));
        Ok(visible.ok_or_else(|| check::no_such_table(&name.to_string()))?.shape(&session).await?.listing())
    }

    async fn inspect(&self, target: &TableExport, schema: &SchemaRef) -> Result<Inspection> {
        let (name, session) = (self.name_of(target)?, self.session().await?);
        let Survey { mut inspection, table, .. } = Survey::take(&session, &name, target, schema).await?;
        if let Some(table) = table.filter(|table| table.is_table() && target.mode == TableMode::Mirror) {
            inspection.has_rows = seems_to_have_rows(&session, &name, &table).await?;
        }
        self.finish(session, inspection)
    }

    async fn receipts(&self, target: &TableExport) -> Result<Vec<Receipt>> {
        let (name, session) = (self.name_of(target)?, self.session().await?);
        let held = match Relation::find(&session, &name.receipts()).await? {
            None => Vec::new(),
            Some(receipts) if receipts.allows("SELECT") => receipts::read(&session, &name).await?,
            Some(_) => {
                let account = Account::within(&session, &name.schema).await?.map(|account| account.name);
                return Err(Book::unreadable(name.book().cannot_write(&account.unwrap_or_default())));
            }
        };
        self.finish(session, held)
    }

    async fn evict(&self, export: &Rid, _target: &TableExport) -> Result<()> {
        let session = self.session().await?;
        receipts::evict(&session, export).await?;
        self.finish(session, ())
    }

    async fn begin(&self, cleared: &Clearance, plan: &LoadPlan) -> Result<Box<dyn TableLoad>> {
        let name = self.name_of(&plan.target)?;
        Ok(Box::new(load::Load::begin(self.session().await?, name, cleared.export(), plan).await?))
    }

    async fn recall(&self, warrant: &Warrant, plan: &RecallPlan) -> Result<()> {
        let plan = plan.as_load();
        let name = self.name_of(&plan.target)?;
        load::Load::begin(self.session().await?, name, warrant.export(), plan).await?.finish().await
    }

    async fn compare(
        &self,
        target: &TableExport,
        schema: &SchemaRef,
        rows: BoxStream<'static, Result<Rows>>,
    ) -> Result<Verification> {
        compare::compare(&self.session().await?, &self.name_of(target)?, schema, rows).await
    }
}
