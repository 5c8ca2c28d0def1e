//! SQLite as a table destination.

mod catalog;
mod cells;
mod compare;
mod errors;
mod load;
#[cfg(test)]
mod tests;
mod types;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use errors::failure;
use futures::stream::BoxStream;
use outgate_connector::local::LocalRoots;
use outgate_connector::tables::{
    ColumnListing, Inspection, LoadPlan, RecallPlan, Receipt, Rows, TableDestination, TableListing, TableLoad,
};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_gate::{Clearance, Warrant};
use outgate_model::connection::LocalConfig;
use outgate_model::export::TableExport;
use outgate_model::ids::Rid;
use outgate_model::place::Place;
use outgate_model::review::Verification;
use outgate_sql::address::invalid;
use outgate_sql::{LOCK_TIMEOUT, check};
use rusqlite::{Connection, OpenFlags};

const SCHEMA: &str = "main";

pub fn open(roots: &LocalRoots, config: &LocalConfig) -> Result<Arc<dyn TableDestination>> {
    roots.resolve(&config.path)?;
    Ok(Arc::new(Sqlite { roots: roots.clone(), path: config.path.clone() }))
}

#[derive(Clone)]
struct Sqlite {
    roots: LocalRoots,
    path: String,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped =
        |_| ConnectorError::new(ErrorKind::Unreachable, "The work on the SQLite file was cut short.");
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}

impl Sqlite {
    /// Without `create`, an empty database in memory stands in for a file that is not there yet.
    fn connect(&self, create: bool) -> Result<Connection> {
        let path = self.roots.resolve(&self.path)?;
        if path.is_dir() {
            return Err(invalid(format!("{} is a folder.", path.display())).with_remedy("Name a file in it."));
        }
        if !create && !path.exists() {
            return Connection::open_in_memory().map_err(failure);
        }
        if let Some(folder) = path.parent().filter(|_| create) {
            std::fs::create_dir_all(folder).map_err(|error| {
                let message = format!("The folder {} cannot be made: {error}.", folder.display());
                ConnectorError::new(ErrorKind::PermissionDenied, message)
            })?;
        }
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags |= OpenFlags::SQLITE_OPEN_NOFOLLOW | OpenFlags::SQLITE_OPEN_EXRESCODE;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, create);
        let db = Connection::open_with_flags(path, flags).map_err(failure)?;
        db.busy_timeout(LOCK_TIMEOUT).map_err(failure)?;
        Ok(db)
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this.connect(false)?)).await
    }
}

fn require_main(schema: Option<&str>) -> Result<()> {
    match schema {
        None | Some(SCHEMA) => Ok(()),
        Some(other) => {
            Err(check::schema_out_of_bounds(other).with_remedy("SQLite has no schemas: leave it out."))
        }
    }
}

fn require_reachable(schema: Option<&str>, table: &str) -> Result<()> {
    require_main(schema)?;
    if table.to_ascii_lowercase().starts_with("sqlite_") {
        let message = "SQLite keeps the names that start with sqlite_ for itself.";
        return Err(
            ConnectorError::new(ErrorKind::OutOfBounds, message).with_remedy("Export into another table.")
        );
    }
    check::require_exportable(table)
}

#[async_trait]
impl TableDestination for Sqlite {
    /// A `directory` connection can read the file, and those that SQLite keeps beside it.
    fn places(&self, _target: &TableExport) -> Result<Vec<Place>> {
        let path = self.roots.resolve(&self.path)?;
        Ok(["", "-wal", "-journal"].map(|end| Place::file(&format!("{}{end}", path.display()))).into())
    }

    async fn check(&self) -> Result<()> {
        self.read(catalog::tables).await.map(drop)
    }

    async fn databases(&self) -> Result<Vec<String>> {
        self.schemas().await
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        Ok(vec![SCHEMA.to_owned()])
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<TableListing>> {
        require_main(schema)?;
        let tables = self.read(catalog::tables).await?;
        Ok(tables.into_iter().map(|table| TableListing { schema: SCHEMA.to_owned(), table }).collect())
    }

    async fn columns(&self, schema: Option<&str>, table: &str) -> Result<Vec<ColumnListing>> {
        require_reachable(schema, table)?;
        let name = table.to_owned();
        let found = self.read(move |db| catalog::find(db, &name)).await?;
        Ok(found.ok_or_else(|| check::no_such_table(table))?.shape.listing())
    }

    async fn inspect(&self, target: &TableExport, schema: &SchemaRef) -> Result<Inspection> {
        require_reachable(target.schema.as_deref(), &target.table)?;
        let (target, schema) = (target.clone(), schema.clone());
        self.read(move |db| catalog::inspect(db, &target, &schema)).await
    }

    async fn receipts(&self, target: &TableExport) -> Result<Vec<Receipt>> {
        let table = target.table.clone();
        self.read(move |db| catalog::receipts(db, &table)).await
    }

    /// One process cannot end another's connection to a file, so this waits for it.
    async fn evict(&self, _export: &Rid, _target: &TableExport) -> Result<()> {
        self.read(|db| db.execute_batch("BEGIN IMMEDIATE; ROLLBACK").map_err(failure)).await
    }

    async fn begin(&self, cleared: &Clearance, plan: &LoadPlan) -> Result<Box<dyn TableLoad>> {
        require_reachable(plan.target.schema.as_deref(), &plan.target.table)?;
        let (this, export, plan) = (self.clone(), cleared.export().clone(), plan.clone());
        Ok(Box::new(blocking(move || load::Load::begin(this.connect(true)?, &export, &plan)).await?))
    }

    async fn recall(&self, warrant: &Warrant, plan: &RecallPlan) -> Result<()> {
        let plan = plan.as_load();
        require_reachable(plan.target.schema.as_deref(), &plan.target.table)?;
        let (this, export, plan) = (self.clone(), warrant.export().clone(), plan.clone());
        blocking(move || load::Load::begin(this.connect(false)?, &export, &plan)).await?.finish().await
    }

    async fn compare(
        &self,
        target: &TableExport,
        schema: &SchemaRef,
        rows: BoxStream<'static, Result<Rows>>,
    ) -> Result<Verification> {
        require_reachable(target.schema.as_deref(), &target.table)?;
        compare::compare(self, &target.table, schema, rows).await
    }
}
