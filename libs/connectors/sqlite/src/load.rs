//! One load: a transaction that holds the receipt, the emptying and the rows. Closing its connection rolls
//! it back.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use outgate_connector::Result;
use outgate_connector::tables::{Emptying, LoadPlan, Rows, TableLoad, Written};
use outgate_gate::Clearance;
use outgate_model::export::{TableExport, WriteMethod};
use outgate_model::ids::Rid;
use outgate_sql::check::{self, Column};
use outgate_sql::{Chunk, ChunkLimit, Chunks, Progress, merge_keys};
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::types::ToSqlOutput;

use crate::catalog::{self, DIALECT};
use crate::cells::{self, Cells};
use crate::errors::{failure, failure_at};
use crate::{blocking, types};

const MOST_PARAMETERS: usize = 32_766;
const CHUNK_BYTES: usize = 1 << 20;

pub struct Load {
    writer: Arc<Writer>,
    progress: Progress,
}

struct Writer {
    db: Mutex<Connection>,
    target: TableExport,
    columns: Vec<Column>,
    /// `OR ABORT` overrides a table's own `ON CONFLICT IGNORE` or `REPLACE`, which would lose rows. It overrides
    /// those of the statements in triggers too, so it is said only where it may be needed.
    verb: &'static str,
}

impl Load {
    /// Blocks.
    pub fn begin(db: Connection, export: &Rid, plan: &LoadPlan) -> Result<Self> {
        let (target, schema) = (&plan.target, &plan.schema);
        let (table, book) = (DIALECT.name(&target.table), catalog::book(&target.table));
        let run = |sql: &str| db.execute_batch(sql).map_err(failure);
        // Rows that others refer to may be deleted, as long as they are back by the commit.
        run("PRAGMA foreign_keys = ON; BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = ON")?;
        if plan.receipt.is_some() {
            run(&book.create("text"))?;
        }
        for statement in book.admit(export, plan.receipt.as_ref(), &catalog::receipts(&db, &target.table)?)? {
            db.execute(&statement.sql, catalog::parameters(&statement)).map_err(failure)?;
        }
        let inspection = catalog::inspect(&db, target, schema)?;
        check::require_passed(&inspection, plan.emptying)?;
        match (inspection.exists, plan.emptying) {
            (false, _) if schema.fields().is_empty() => {}
            (false, _) => run(&DIALECT.create_table(&table, target, schema, types::created))?,
            (true, Emptying::Empty) => run(&format!("DELETE FROM {table}"))?,
            (true, Emptying::RequireEmpty) if inspection.has_rows => {
                return Err(check::not_empty(&target.table));
            }
            (true, _) => {}
        }
        let shape = catalog::find(&db, &target.table)?.map(|table| table.shape).unwrap_or_default();
        let verb =
            if catalog::mentions_conflicts(&db, &target.table)? { "INSERT OR ABORT" } else { "INSERT" };
        let writer =
            Writer { db: db.into(), target: target.clone(), columns: shape.targets(target, schema), verb };
        Ok(Self { writer: writer.into(), progress: Progress::default() })
    }

    pub async fn finish(self) -> Result<()> {
        self.progress.require_whole()?;
        let writer = self.writer;
        blocking(move || {
            writer.db.lock().execute_batch("COMMIT").map_err(|error| failure_at(error, "the commit"))
        })
        .await
    }
}

impl Writer {
    async fn write(self: Arc<Self>, rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        let limit = match self.target.write_method {
            WriteMethod::Bulk => ChunkLimit::bytes(CHUNK_BYTES),
            WriteMethod::BatchInsert => {
                ChunkLimit::statement(&self.target, MOST_PARAMETERS / self.columns.len().max(1))
            }
        };
        let mut chunks = Chunks::encode::<Cells>(rows, self.columns.clone(), limit);
        while let Some(chunk) = chunks.next().await? {
            let writer = self.clone();
            chunks = blocking(move || writer.store(&chunk, &chunks).map(|()| chunks)).await?;
        }
        Ok(chunks.written())
    }

    /// `BULK` runs one prepared statement for each row, which needs no parsing and tells which row failed.
    fn store(&self, chunk: &Chunk, chunks: &Chunks) -> Result<()> {
        let rows = if self.target.write_method == WriteMethod::Bulk { 1 } else { chunk.rows };
        let db = self.db.lock();
        let mut statement = db.prepare_cached(&self.insert(rows as usize)).map_err(failure)?;
        let (mut values, count) = (cells::values(&chunk.bytes), statement.parameter_count());
        let mut stored = 0;
        for first in (chunk.first..chunk.first + chunk.rows).step_by(rows as usize) {
            for (number, value) in (1..=count).zip(&mut values) {
                statement.raw_bind_parameter(number, ToSqlOutput::Borrowed(value)).map_err(failure)?;
            }
            stored += statement
                .raw_execute()
                .map_err(|error| failure_at(error, &chunks.locate_all(first, rows)))?;
        }
        if merge_keys(&self.target).is_empty() {
            check::require_stored(chunk.rows, stored as u64)
        } else {
            Ok(())
        }
    }

    fn insert(&self, rows: usize) -> String {
        let names = || self.columns.iter().map(|column| &column.name);
        let (table, keys) = (DIALECT.name(&self.target.table), merge_keys(&self.target));
        let values = vec![DIALECT.row(0, self.columns.len()); rows].join(", ");
        let merge = if keys.is_empty() { String::new() } else { DIALECT.on_conflict(keys, names()) };
        format!("{} INTO {table} ({}) VALUES {values} {merge}", self.verb, DIALECT.names(names()))
    }
}

#[async_trait]
impl TableLoad for Load {
    async fn write(&mut self, rows: BoxStream<'static, Result<Rows>>) -> Result<Written> {
        self.progress.track(self.writer.clone().write(rows)).await
    }

    async fn commit(self: Box<Self>, _cleared: &Clearance) -> Result<()> {
        self.finish().await
    }
}
