//! One load: a transaction that holds the receipt, the emptying and the rows.

use async_trait::async_trait;
use futures::stream::BoxStream;
use outgate_connector::Result;
use outgate_connector::tables::{Emptying, LoadPlan, Rows, TableLoad, Written};
use outgate_gate::Clearance;
use outgate_model::ids::Rid;
use outgate_sql::receipts::needs_table_alone;
use outgate_sql::{Progress, check};

use crate::catalog::{self, DIALECT, Name};
use crate::locks::Lock;
use crate::send::Sender;
use crate::session::Session;
use crate::survey::Survey;
use crate::{receipts, types};

pub struct Load {
    sender: Sender,
    progress: Progress,
}

impl Load {
    pub async fn begin(mut session: Session, name: Name, export: &Rid, plan: &LoadPlan) -> Result<Self> {
        let (target, schema) = (&plan.target, &plan.schema);
        let is_missing = catalog::find(&mut session, &name).await?.is_none();
        Lock::of_export(export).take(&mut session, false).await?;
        Lock::of_table(&name).take(&mut session, needs_table_alone(plan) || is_missing).await?;
        let Survey { inspection, mut shape } = Survey::take(&mut session, &name, target, schema).await?;
        check::require_passed(&inspection, plan.emptying)?;

        // Creating a table commits, so it comes before the transaction.
        if plan.receipt.is_some() && catalog::find(&mut session, &name.receipts()).await?.is_none() {
            session.run(&receipts::create_sql(&session, &name)).await?;
        }
        if !inspection.exists && !schema.fields().is_empty() {
            let is_mariadb = session.is_mariadb;
            let create = DIALECT
                .create_table(&name.sql(), target, schema, |kind, key| types::created(kind, key, is_mariadb));
            session.run(&format!("{create} {}", session.table_options())).await?;
            shape = catalog::find(&mut session, &name)
                .await?
                .ok_or_else(|| check::no_such_table(&name.to_string()))?
                .shape;
        }

        // A stricter level would lock the gaps between receipts, and so hold up loads of other tables.
        session.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        session.run("START TRANSACTION").await?;
        receipts::admit(&mut session, &name, export, plan).await?;
        if inspection.exists {
            empty(&mut session, &name, plan.emptying).await?;
        }
        let sender = Sender { session, name, target: target.clone(), columns: shape.targets(target, schema) };
        Ok(Self { sender, progress: Progress::default() })
    }

    pub async fn finish(mut self) -> Result<()> {
        self.progress.require_whole()?;
        self.sender.session.run("COMMIT").await
    }
}

/// `TRUNCATE` would commit. The check cannot see foreign keys in tables that are hidden from the account, so
/// the delete runs with their actions off.
async fn empty(session: &mut Session, name: &Name, emptying: Emptying) -> Result<()> {
    match emptying {
        Emptying::Empty => {
            session.run("SET foreign_key_checks = 0").await?;
            session.run(&format!("DELETE FROM {}", name.sql())).await?;
            session.run("SET foreign_key_checks = 1").await
        }
        Emptying::RequireEmpty => match catalog::has_rows(session, name).await? {
            true => Err(check::not_empty(&name.to_string())),
            false => Ok(()),
        },
        Emptying::Keep => Ok(()),
    }
}

#[async_trait]
impl TableLoad for Load {
    async fn write(&mut self, rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        self.progress.track(self.sender.send(rows)).await
    }

    async fn commit(self: Box<Self>, _cleared: &Clearance) -> Result<()> {
        self.finish().await
    }
}
