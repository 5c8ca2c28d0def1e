//! Drives a destination as the engine does.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use outgate_connector::tables::{
    Emptying, Inspection, LoadPlan, Receipt, ReceiptSwap, Rows, TableLoad, Written,
};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_gate::Clearance;
use outgate_model::error::Problem;
use outgate_model::export::{Guarantee, TableExport, TableMode, WriteMethod};
use outgate_model::ids::Rid;

use super::TableStore;
use crate::clearance;

pub const METHODS: [WriteMethod; 2] = [WriteMethod::Bulk, WriteMethod::BatchInsert];

pub fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn strings(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

/// The column `i`.
pub fn ids(values: impl IntoIterator<Item = i32>) -> RecordBatch {
    batch([("i", Arc::new(Int32Array::from_iter_values(values)) as _)])
}

/// The columns `i` and `v`.
pub fn pairs(values: &[(i32, &str)]) -> RecordBatch {
    let (ids, texts): (Vec<_>, Vec<_>) = values.iter().copied().unzip();
    batch([("i", Arc::new(Int32Array::from(ids)) as _), ("v", strings(&texts))])
}

/// The values as the column `datum`, beside an `i` that counts from 1.
pub fn datum(values: ArrayRef) -> RecordBatch {
    batch([("i", ids(1..=values.len() as i32).column(0).clone()), ("datum", values)])
}

/// The rows as the file `a.parquet`, in two slices.
pub fn rows(batch: &RecordBatch) -> BoxStream<'static, Result<Rows>> {
    let half = batch.num_rows() / 2;
    let slice = |(start, length)| Rows {
        file: "a.parquet".into(),
        offset: start as u64,
        batch: batch.slice(start, length),
    };
    let slices = [(0, half), (half, batch.num_rows() - half)].into_iter().filter(|(_, length)| *length > 0);
    stream::iter(slices.map(slice).map(Ok).collect::<Vec<_>>()).boxed()
}

/// Asserts that the outcome is an error of this kind, whose cause or remedy has each of `naming`.
#[track_caller]
pub fn failed<T>(outcome: Result<T>, kind: ErrorKind, naming: &[&str]) -> ConnectorError {
    let Err(error) = outcome else { panic!("expected {kind:?} naming {naming:?}, but it went through") };
    let is_named = naming.iter().all(|name| error.to_string().contains(name));
    assert!(error.kind == kind && is_named, "expected {kind:?} naming {naming:?}, got {error:?}");
    error
}

/// A new export into the table `t`.
pub struct Export<'a> {
    store: &'a dyn TableStore,
    pub cleared: Clearance,
    pub target: TableExport,
}

impl<'a> Export<'a> {
    pub fn new(store: &'a dyn TableStore, mode: TableMode) -> Self {
        let key_columns = if mode == TableMode::Upsert { vec!["i".to_owned()] } else { vec![] };
        let target = TableExport {
            schema: Some(store.schema()),
            table: "t".into(),
            mode,
            key_columns,
            ..Default::default()
        };
        Self { store, cleared: clearance(&Rid::generate("export")), target }
    }

    pub fn with(mut self, change: impl FnOnce(&mut TableExport)) -> Self {
        change(&mut self.target);
        self
    }

    pub async fn inspect(&self, batch: &RecordBatch) -> Result<Inspection> {
        self.store.destination().inspect(&self.target, &batch.schema()).await
    }

    /// The problems of a load that keeps the table's rows, a line each.
    pub async fn problems(&self, batch: &RecordBatch) -> String {
        let problems = self.inspect(batch).await.unwrap().problems;
        problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    /// How many rows are missing, changed and extra.
    pub async fn differences(&self, batch: &RecordBatch) -> Result<[u64; 3]> {
        let found = self.store.destination().compare(&self.target, &batch.schema(), rows(batch)).await?;
        assert_eq!(found.delivered, batch.num_rows() as u64);
        Ok([found.missing.count, found.changed.count, found.extra.count])
    }

    pub async fn receipts(&self) -> Vec<Receipt> {
        self.store.destination().receipts(&self.target).await.unwrap()
    }

    /// The next load of one part, from the receipts as they stand.
    pub async fn plan_part(&self, batch: &RecordBatch, part: i64) -> LoadPlan {
        let (export, claims) = (self.cleared.export().clone(), self.target.mode.claims_table());
        let mut receipt = None;
        if self.target.delivery == Guarantee::ExactlyOnce {
            let own =
                self.receipts().await.into_iter().find(|held| held.export == export && held.part == part);
            let expected = own.map(|own| own.sequence);
            let (job, end_transaction) = (Rid::generate("job"), Rid::generate("transaction"));
            let sequence = expected.unwrap_or(0) + 1;
            let next = Receipt { export, part, sequence, job, generation: 7, end_transaction, claims };
            receipt = Some(ReceiptSwap { expected, next, retired: vec![] });
        }
        let emptying = if claims && part == 0 { Emptying::Empty } else { Emptying::Keep };
        LoadPlan { id: String::new(), target: self.target.clone(), schema: batch.schema(), emptying, receipt }
    }

    pub async fn plan(&self, batch: &RecordBatch) -> LoadPlan {
        self.plan_part(batch, 0).await
    }

    pub async fn begin(&self, plan: &LoadPlan) -> Result<Box<dyn TableLoad>> {
        let plan = LoadPlan { id: Rid::generate("load").locator().replace('-', ""), ..plan.clone() };
        self.store.destination().begin(&self.cleared, &plan).await
    }

    /// A load that has sent its rows, and not committed.
    pub async fn written(&self, plan: &LoadPlan, batch: &RecordBatch) -> Box<dyn TableLoad> {
        let mut load = self.begin(plan).await.unwrap();
        load.write(rows(batch)).await.unwrap();
        load
    }

    pub async fn run(&self, plan: &LoadPlan, batch: &RecordBatch) -> Result<Written> {
        let mut load = self.begin(plan).await?;
        let written = load.write(rows(batch)).await?;
        load.commit(&self.cleared).await.map(|()| written)
    }

    pub async fn load(&self, batch: &RecordBatch) -> Result<Written> {
        self.run(&self.plan(batch).await, batch).await
    }
}

/// Runs the SQL that the check's remedies give, and says how many there were.
pub async fn run_remedies(store: &dyn TableStore, export: &Export<'_>, batch: &RecordBatch) -> usize {
    let found = export.inspect(batch).await.unwrap();
    let problems = [found.problems, found.emptying_problems].concat();
    for Problem { remedy, .. } in &problems {
        let sql = remedy.split_once("run: ").and_then(|(_, rest)| rest.rsplit_once(';'));
        store.sql(sql.unwrap_or_else(|| panic!("no SQL in: {remedy}")).0).await;
    }
    problems.len()
}
