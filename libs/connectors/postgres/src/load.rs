//! One load: a transaction that holds the receipt, the emptying and the rows.

use async_trait::async_trait;
use futures::stream::BoxStream;
use outgate_connector::Result;
use outgate_connector::tables::{Emptying, LoadPlan, Rows, TableLoad, Written};
use outgate_gate::Clearance;
use outgate_model::export::{EmptyWith, TableExport};
use outgate_model::ids::Rid;
use outgate_sql::check::{self, Column};
use outgate_sql::receipts::needs_table_alone;
use outgate_sql::{LOCK_TIMEOUT, Progress, merge_keys};

use crate::catalog::{self, DIALECT, Name, Relation};
use crate::errors::{failure, failure_at};
use crate::send::Sender;
use crate::session::Session;
use crate::survey::Survey;
use crate::{receipts, types};

pub struct Load {
    writer: Writer,
    progress: Progress,
}

struct Writer {
    session: Session,
    name: Name,
    target: TableExport,
    columns: Vec<Column>,
}

impl Load {
    pub async fn begin(session: Session, name: Name, export: &Rid, plan: &LoadPlan) -> Result<Self> {
        let (target, schema) = (&plan.target, &plan.schema);
        let survey = Survey::take(&session, &name, target, schema).await?;
        check::require_passed(&survey.inspection, plan.emptying)?;
        if plan.receipt.is_some() && survey.receipts.is_none() {
            receipts::create(&session, &name).await?;
        }

        session.begin(LOCK_TIMEOUT).await?;
        receipts::enlist(&session, export).await?;
        receipts::lock_table(&session, &name, needs_table_alone(plan) || survey.table.is_none()).await?;
        if Relation::find(&session, &name.receipts()).await?.is_some_and(|receipts| receipts.allows("SELECT"))
            || plan.receipt.is_some()
        {
            receipts::admit(&session, &name, export, plan).await?;
        }
        if Relation::find(&session, &name).await?.is_some() {
            // Parsing takes the lock that keeps the columns' types as they are, and needs no privilege.
            session
                .client
                .prepare(&format!("INSERT INTO {} DEFAULT VALUES", name.sql()))
                .await
                .map_err(failure)?;
        } else if target.create_table && !schema.fields().is_empty() {
            session.run(&DIALECT.create_table(&name.sql(), target, schema, types::created)).await?;
        }
        // The table may have changed while this load waited for it.
        let survey = Survey::take(&session, &name, target, schema).await?;
        check::require_passed(&survey.inspection, plan.emptying)?;
        if let Some(table) = &survey.table {
            empty(&session, &name, table, plan).await?;
        }
        let columns = survey.shape.targets(target, schema);
        Ok(Self {
            writer: Writer { session, name, target: target.clone(), columns },
            progress: Progress::default(),
        })
    }

    pub async fn finish(self) -> Result<()> {
        self.progress.require_whole()?;
        self.writer.session.run("COMMIT").await
    }
}

async fn empty(session: &Session, name: &Name, table: &Relation, plan: &LoadPlan) -> Result<()> {
    match (plan.emptying, plan.target.empty_with) {
        (Emptying::Empty, EmptyWith::Truncate) => {
            session.run(&format!("TRUNCATE {}", table.own_rows(name))).await
        }
        (Emptying::Empty, EmptyWith::Delete) => {
            session.run(&format!("DELETE FROM {}", table.own_rows(name))).await
        }
        (Emptying::RequireEmpty, _) if catalog::has_rows(session, name, table).await? => {
            Err(check::not_empty(&name.to_string()))
        }
        _ => Ok(()),
    }
}

impl Writer {
    async fn write(&self, rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        let sender =
            |name| Sender { session: &self.session, name, target: &self.target, columns: &self.columns };
        let keys = merge_keys(&self.target);
        if keys.is_empty() || self.columns.is_empty() {
            return sender(&self.name).send(rows).await;
        }
        // One statement cannot change a row twice, so the rows are numbered in a table of their own first.
        let stage = Name { schema: "pg_temp".to_owned(), table: "outgate_stage".to_owned() };
        let names = || self.columns.iter().map(|column| &column.name);
        let mut order = "outgate_row".to_owned();
        while names().any(|name| *name == order) {
            order.push('_');
        }
        let (table, staged, columns) = (self.name.sql(), stage.sql(), DIALECT.names(names()));
        let create = format!(
            "CREATE TEMPORARY TABLE {staged} ON COMMIT DROP AS SELECT {columns} FROM {table} WITH NO DATA; \
             ALTER TABLE {staged} ADD {order} bigint GENERATED ALWAYS AS IDENTITY"
        );
        self.session.run(&create).await?;
        let written = sender(&stage).send(rows).await?;
        let (on_conflict, keys) = (DIALECT.on_conflict(keys, names()), DIALECT.names(keys));
        let merge = format!(
            "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT DISTINCT ON ({keys}) {columns} \
             FROM {staged} ORDER BY {keys}, {order} DESC {on_conflict}"
        );
        let merged = self.session.client.batch_execute(&merge).await;
        merged.map_err(|error| failure_at(error, Some("a merged row".to_owned())))?;
        Ok(written)
    }
}

#[async_trait]
impl TableLoad for Load {
    async fn write(&mut self, rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        self.progress.track(self.writer.write(rows)).await
    }

    async fn commit(self: Box<Self>, _cleared: &Clearance) -> Result<()> {
        self.finish().await
    }
}
