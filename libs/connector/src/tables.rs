//! Destinations that hold tables.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use futures::stream::BoxStream;
use outgate_gate::{Clearance, Warrant};
use outgate_model::error::Problem;
use outgate_model::export::{TableExport, TableMode};
use outgate_model::ids::Rid;

use outgate_model::place::Place;
use outgate_model::review::Verification;

use crate::Result;
use crate::results::TableSource;

pub const RECEIPTS_TABLE: &str = "outgate_receipts";

/// Consecutive rows of one file, in the load's schema.
#[derive(Debug, Clone)]
pub struct Rows {
    pub file: Arc<str>,
    /// How many rows of the file come before these.
    pub offset: u64,
    pub batch: RecordBatch,
}

/// A row of `outgate_receipts`, which lies beside the table. Its key is the table, the export and the part.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub export: Rid,
    /// 0 for a whole load. The parts of a parallel load count from 1.
    pub part: i64,
    pub sequence: i64,
    pub job: Rid,
    pub generation: i64,
    pub end_transaction: Rid,
    /// Whether the export has claimed the table.
    pub claims: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnMapping {
    pub name: String,
    pub source_type: String,
    /// The type that the column has, or will be created with; absent if the table lacks it.
    pub target_type: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Inspection {
    pub exists: bool,
    /// Looked up for `MIRROR` alone.
    pub has_rows: bool,
    pub columns: Vec<ColumnMapping>,
    /// Everything that would stop the load, all at once.
    pub problems: Vec<Problem>,
    /// What would stop it as well, if it had to empty the table.
    pub emptying_problems: Vec<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Emptying {
    Keep,
    /// Removes every row, as `emptyWith` says, and never a row of another table.
    Empty,
    /// Fails with `TableTaken` if the table has a row.
    RequireEmpty,
}

#[derive(Debug, Clone)]
pub struct ReceiptSwap {
    /// The sequence number that the receipt must have now; absent if there must be none.
    pub expected: Option<i64>,
    pub next: Receipt,
    /// Exports that no longer write to this table. Their receipts, and so their claims, are removed.
    pub retired: Vec<Rid>,
}

#[derive(Debug, Clone)]
pub struct LoadPlan {
    /// Of letters, digits and `_`, from the job, its attempt and the part. No other load has the same.
    pub id: String,
    pub target: TableExport,
    /// May have no field, when an empty view only empties the table.
    pub schema: SchemaRef,
    pub emptying: Emptying,
    /// Absent for `AT_LEAST_ONCE`, which still honours other exports' claims where it can read them.
    pub receipt: Option<ReceiptSwap>,
}

/// A load that has no column, and so can only take rows away.
#[derive(Debug, Clone)]
pub struct RecallPlan(LoadPlan);

impl RecallPlan {
    pub fn new(id: String, target: &TableExport, receipt: Option<ReceiptSwap>) -> Self {
        let target = TableExport {
            mode: TableMode::FullTruncate,
            key_columns: vec![],
            // A table that is gone is then no fault, and with no column none is made.
            create_table: true,
            ..target.clone()
        };
        Self(LoadPlan { id, target, schema: Schema::empty().into(), emptying: Emptying::Empty, receipt })
    }

    pub fn as_load(&self) -> &LoadPlan {
        &self.0
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Written {
    pub rows: u64,
    pub bytes: u64,
    /// Values that lost digits below a microsecond.
    pub values_truncated: u64,
}

/// A table that exploring found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableListing {
    pub schema: String,
    pub table: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnListing {
    pub name: String,
    pub data_type: String,
    pub nullable: bool,
}

#[async_trait]
pub trait TableDestination: Send + Sync {
    /// Present if tables can be imported from it.
    fn source(&self) -> Option<&dyn TableSource> {
        None
    }

    /// Where an import or a download could find the table's rows again.
    fn places(&self, _target: &TableExport) -> Result<Vec<Place>> {
        Ok(vec![])
    }

    /// Shows that the destination can be reached and signed in to. Writes nothing.
    async fn check(&self) -> Result<()>;

    /// The databases, schemas and tables that the account can see, within `allowedSchemas`.
    async fn databases(&self) -> Result<Vec<String>>;
    async fn schemas(&self) -> Result<Vec<String>>;
    async fn tables(&self, schema: Option<&str>) -> Result<Vec<TableListing>>;
    async fn columns(&self, schema: Option<&str>, table: &str) -> Result<Vec<ColumnListing>>;

    /// The check before a row moves. Writes nothing.
    async fn inspect(&self, target: &TableExport, schema: &SchemaRef) -> Result<Inspection>;

    /// Every export's committed receipts for the table; none if there is no receipts table.
    async fn receipts(&self, target: &TableExport) -> Result<Vec<Receipt>>;

    /// Ends the database connections that earlier workers of `export` still hold, which may be paused with
    /// locks. Once it returns, `receipts` shows whatever they committed.
    async fn evict(&self, export: &Rid, target: &TableExport) -> Result<()>;

    /// Opens one transaction of the destination, and in it swaps the receipt (`ReceiptMoved` if it is not the
    /// expected one), refuses a table that another export claims (`TableTaken`), and creates and empties the
    /// table as planned. Nothing is visible until `commit`. Dropping the load rolls it back.
    async fn begin(&self, cleared: &Clearance, plan: &LoadPlan) -> Result<Box<dyn TableLoad>>;

    /// Empties the table and swaps its receipt, in one transaction.
    async fn recall(&self, warrant: &Warrant, plan: &RecallPlan) -> Result<()>;

    /// Reads the table's columns of these names, and compares them with the rows, in any order. None of the rows
    /// is sent, and memory does not grow with their number.
    async fn compare(
        &self,
        target: &TableExport,
        schema: &SchemaRef,
        rows: BoxStream<'static, Result<Rows>>,
    ) -> Result<Verification>;
}

#[async_trait]
pub trait TableLoad: Send {
    /// Sends all the rows, exactly, or fails naming file, row and column. Called at most once.
    async fn write(&mut self, rows: BoxStream<'static, Result<Rows>>) -> Result<Written>;

    async fn commit(self: Box<Self>, cleared: &Clearance) -> Result<()>;
}
