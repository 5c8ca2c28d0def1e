//! The check before a row moves, and exploring.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use outgate_connector::ErrorKind;
use outgate_connector::tables::TableListing;
use outgate_model::export::TableMode::{FullAppend, FullTruncate, Mirror, Upsert};

use super::{Export, METHODS, TableStore, batch, failed, ids, pairs, strings};

fn number(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

pub async fn every_problem_is_reported_at_once(store: &dyn TableStore) {
    let columns = "fine bigint, words text, cased bigint, needed int NOT NULL, optional int, \
        filled int NOT NULL DEFAULT 5, derived bigint GENERATED ALWAYS AS (fine + 1) STORED";
    store.sql(&format!("CREATE TABLE t ({columns})")).await;
    let export = Export::new(store, FullAppend);
    let data = batch(["fine", "words", "Cased", "extra", "derived"].map(|name| (name, number(1))));
    let faulty = ["\"words\"", "\"Cased\"", "\"extra\"", "\"derived\"", "\"needed\""];
    assert_eq!(export.problems(&data).await.lines().count(), faulty.len());
    failed(export.load(&data).await, ErrorKind::Mismatch, &faulty);

    let data =
        batch([("needed", ids([3]).column(0).clone()), ("words", strings(&["a"])), ("fine", number(1))]);
    export.load(&data).await.unwrap();
    assert_eq!(store.show("SELECT * FROM t").await, "1,a,NULL,3,NULL,5,2");
}

pub async fn looking_writes_nothing(store: &dyn TableStore) {
    let mut export = Export::new(store, Mirror);
    failed(export.load(&ids([1])).await, ErrorKind::Mismatch, &["does not exist", "createTable"]);
    export.target.create_table = true;
    let inspection = export.inspect(&ids([1])).await.unwrap();
    assert!(
        !inspection.exists && inspection.problems.is_empty() && inspection.columns[0].target_type.is_some()
    );
    store.destination().check().await.unwrap();
    store.destination().evict(export.cleared.export(), &export.target).await.unwrap();
    assert_eq!(export.receipts().await, []);
    // This fails if either is there.
    store.sql("CREATE TABLE t (i int); CREATE TABLE outgate_receipts (i int)").await;
}

pub async fn only_ordinary_tables_within_bounds_are_targets(store: &dyn TableStore) {
    store.sql("CREATE TABLE u (i int); CREATE VIEW t AS SELECT * FROM u").await;
    failed(
        Export::new(store, FullTruncate).load(&ids([1])).await,
        ErrorKind::Mismatch,
        &["not an ordinary table"],
    );
    let into_receipts =
        Export::new(store, FullTruncate).with(|target| target.table = "outgate_receipts".into());
    let elsewhere =
        Export::new(store, FullTruncate).with(|target| target.schema = Some("information_schema".into()));
    let mut plan = Export::new(store, FullTruncate).plan(&ids([1])).await;
    for export in [into_receipts, elsewhere] {
        failed(export.inspect(&ids([1])).await, ErrorKind::OutOfBounds, &[]);
        plan.target = export.target.clone();
        failed(export.begin(&plan).await, ErrorKind::OutOfBounds, &[]);
    }
}

pub async fn a_merge_needs_its_unique_index(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int, v varchar(9)); CREATE INDEX plain ON t (i)").await;
    store.sql("CREATE UNIQUE INDEX wider ON t (i, v)").await;
    let (export, data) = (Export::new(store, Upsert), pairs(&[(1, "a"), (1, "b")]));
    failed(export.load(&data).await, ErrorKind::Mismatch, &["unique index", "(i)"]);
    store.sql("CREATE UNIQUE INDEX exact ON t (i)").await;
    export.load(&data).await.unwrap();
    assert_eq!(store.contents().await, "1,b");
    failed(export.load(&batch([("v", strings(&["a"]))])).await, ErrorKind::Mismatch, &["no key column"]);
}

pub async fn names_stay_names(store: &dyn TableStore) {
    let (table, names) = store.odd_names();
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let data = batch(names.into_iter().zip((1..).map(number)));
    for (mode, method) in
        [FullAppend, Upsert].into_iter().flat_map(|mode| METHODS.map(|method| (mode, method)))
    {
        let mut export = Export::new(store, mode).with(|target| target.create_table = true);
        (export.target.table, export.target.write_method) = (table.into(), method);
        export.target.key_columns = vec![names[2].into(), names[4].into()];
        export.load(&data).await.unwrap();
        assert_eq!(export.problems(&data).await, "");
        let query = format!("SELECT {} FROM {}", names.map(quoted).join(", "), quoted(table));
        assert_eq!(store.show(&query).await, "1,2,3,4,5,6,7");
        store.sql(&format!("DROP TABLE {}", quoted(table))).await;
    }
}

pub async fn exploring_finds_tables_and_columns(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int NOT NULL, v text); CREATE VIEW w AS SELECT * FROM t").await;
    Export::new(store, Mirror).load(&ids([1])).await.unwrap();
    let (destination, schema) = (store.destination(), store.schema());
    assert!(!destination.databases().await.unwrap().is_empty());
    assert!(destination.schemas().await.unwrap().contains(&schema));
    let listed = TableListing { schema: schema.clone(), table: "t".into() };
    assert!(destination.tables(None).await.unwrap().contains(&listed));
    assert_eq!(destination.tables(Some(&schema)).await.unwrap(), [listed]);
    let columns = destination.columns(Some(&schema), "t").await.unwrap();
    let seen: Vec<_> = columns.iter().map(|column| (column.name.as_str(), column.nullable)).collect();
    assert_eq!(seen, [("i", false), ("v", true)]);
    assert!(["text", "string"].contains(&columns[1].data_type.to_lowercase().as_str()), "{columns:?}");
    failed(destination.columns(Some(&schema), "absent").await, ErrorKind::NotFound, &["absent"]);
    failed(destination.tables(Some("information_schema")).await, ErrorKind::OutOfBounds, &[]);
}
