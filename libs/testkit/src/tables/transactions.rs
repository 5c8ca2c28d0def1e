//! A load is all or nothing, and the table stays the same table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use futures::{StreamExt, stream};
use outgate_connector::tables::{Emptying, LoadPlan};
use outgate_connector::{ConnectorError, ErrorKind};
use outgate_model::export::TableMode::{FullAppend, FullTruncate, Mirror, Upsert};
use outgate_model::export::{EmptyWith, WriteMethod};

use super::{Export, METHODS, TableStore, batch, failed, ids, pairs, rows};

const ONE_OLD_ROW: &str = "CREATE TABLE t (i int PRIMARY KEY, v varchar(9)); INSERT INTO t VALUES (9, 'old')";
const WAYS_TO_EMPTY: [EmptyWith; 2] = [EmptyWith::Truncate, EmptyWith::Delete];

pub async fn nothing_shows_before_the_commit(store: &dyn TableStore) {
    store.sql(ONE_OLD_ROW).await;
    let export = Export::new(store, FullTruncate).with(|target| target.empty_with = EmptyWith::Delete);
    let data = pairs(&[(1, "a"), (2, "b")]);
    let plan = export.plan(&data).await;
    let load = export.written(&plan, &data).await;
    assert_eq!((store.contents().await.as_str(), export.receipts().await), ("9,old", vec![]));
    load.commit(&export.cleared).await.unwrap();
    assert_eq!(store.contents().await, "1,a 2,b");
    assert_eq!(export.receipts().await, [plan.receipt.unwrap().next]);
}

pub async fn a_dropped_load_changes_nothing(store: &dyn TableStore) {
    store.sql(ONE_OLD_ROW).await;
    let (export, data) = (Export::new(store, FullTruncate), pairs(&[(1, "a")]));
    drop(export.written(&export.plan(&data).await, &data).await);
    assert_eq!((store.contents().await.as_str(), export.receipts().await), ("9,old", vec![]));
    export.load(&data).await.unwrap();
    assert_eq!(store.contents().await, "1,a");
}

pub async fn a_failed_read_cannot_be_committed(store: &dyn TableStore) {
    store.sql(ONE_OLD_ROW).await;
    let data = ids(10..40_000);
    for method in METHODS {
        let export = Export::new(store, FullTruncate).with(|target| target.write_method = method);
        let mut load = export.begin(&export.plan(&data).await).await.unwrap();
        let damaged = ConnectorError::new(ErrorKind::SourceUnreadable, "b.parquet is damaged.");
        let outcome = load.write(rows(&data).chain(stream::iter([Err(damaged)])).boxed()).await;
        failed(outcome, ErrorKind::SourceUnreadable, &["b.parquet"]);
        failed(load.commit(&export.cleared).await, ErrorKind::Refused, &[]);
        assert_eq!((store.contents().await.as_str(), export.receipts().await), ("9,old", vec![]));
    }
}

pub async fn emptying_keeps_views_and_indexes(store: &dyn TableStore) {
    store.sql(&format!("{ONE_OLD_ROW}; CREATE VIEW w AS SELECT v FROM t")).await;
    let mut export = Export::new(store, FullTruncate);
    for (way, word) in WAYS_TO_EMPTY.into_iter().zip(["first", "second"]) {
        export.target.empty_with = way;
        export.load(&pairs(&[(1, word)])).await.unwrap();
        assert_eq!(store.show("SELECT v FROM w").await, word);
    }
    if store.has_constraints() {
        failed(export.load(&pairs(&[(1, "a"), (1, "b")])).await, ErrorKind::BadValue, &["a.parquet"]);
    }
}

pub async fn emptying_never_cascades(store: &dyn TableStore) {
    store.sql(ONE_OLD_ROW).await;
    for action in ["CASCADE", "SET NULL"] {
        let child =
            format!("CREATE TABLE child (i int, FOREIGN KEY (i) REFERENCES t (i) ON DELETE {action})");
        store.sql(&format!("DROP TABLE IF EXISTS child; {child}; INSERT INTO child VALUES (9)")).await;
        for way in WAYS_TO_EMPTY {
            let export = Export::new(store, FullTruncate).with(|target| target.empty_with = way);
            assert_eq!(export.inspect(&ids([1])).await.unwrap().emptying_problems.len(), 1);
            failed(export.load(&ids([1])).await, ErrorKind::Mismatch, &["child"]);
        }
    }
    Export::new(store, Upsert).load(&pairs(&[(9, "new")])).await.unwrap();
    assert_eq!(store.show("SELECT child.i, v FROM child, t").await, "9,new");
}

pub async fn a_table_with_rows_is_not_taken_for_empty(store: &dyn TableStore) {
    store.sql(ONE_OLD_ROW).await;
    let (export, data) = (Export::new(store, Mirror), pairs(&[(1, "a")]));
    let plan = LoadPlan { emptying: Emptying::RequireEmpty, ..export.plan(&data).await };
    assert!(export.inspect(&data).await.unwrap().has_rows);
    failed(export.run(&plan, &data).await, ErrorKind::TableTaken, &["replaceExisting"]);
    store.sql("DELETE FROM t").await;
    assert!(!export.inspect(&data).await.unwrap().has_rows);
    export.run(&plan, &data).await.unwrap();
    assert_eq!(store.contents().await, "1,a");
}

pub async fn an_empty_view_only_empties(store: &dyn TableStore) {
    let export = Export::new(store, FullTruncate).with(|target| target.create_table = true);
    let nothing = RecordBatch::new_empty(Schema::empty().into());
    export.load(&nothing).await.unwrap();
    store.sql(ONE_OLD_ROW).await;
    assert_eq!(export.load(&nothing).await.unwrap().rows, 0);
    assert_eq!((store.contents().await.as_str(), export.receipts().await[0].sequence), ("", 2));
}

pub async fn every_batch_size_gives_the_same_table(store: &dyn TableStore) {
    let mut export = Export::new(store, FullTruncate).with(|target| target.create_table = true);
    export.target.write_method = WriteMethod::BatchInsert;
    for (size, count) in [(1, 20_i64), (7, 100), (u32::MAX, 70_000)] {
        export.target.batch_size = Some(size);
        assert_eq!(export.load(&ids(1..=count as i32)).await.unwrap().rows, count as u64);
        assert_eq!(
            store.show("SELECT count(*), sum(i) FROM t").await,
            format!("{count},{}", count * (count + 1) / 2)
        );
    }
}

pub async fn a_wide_table_stays_under_the_bind_limit(store: &dyn TableStore) {
    let names: Vec<_> = (0..400).map(|number| format!("c{number}")).collect();
    let data = batch(names.iter().map(|name| (name.as_str(), ids(0..200).column(0).clone())));
    let mut export = Export::new(store, FullAppend).with(|target| target.create_table = true);
    for method in METHODS {
        export.target.write_method = method;
        export.load(&data).await.unwrap();
    }
    assert_eq!(store.show("SELECT count(*), sum(c0), sum(c399) FROM t").await, "400,39800,39800");
}

pub async fn the_latest_row_wins_a_merge(store: &dyn TableStore) {
    for method in METHODS {
        store.sql("DROP TABLE IF EXISTS t").await;
        let mut export = Export::new(store, Upsert).with(|target| target.create_table = true);
        (export.target.write_method, export.target.batch_size) = (method, Some(3));
        export.load(&pairs(&[(1, "a"), (2, "b"), (1, "c"), (3, "d"), (2, "e")])).await.unwrap();
        export.load(&pairs(&[(3, "f"), (4, "g"), (1, "c")])).await.unwrap();
        export.load(&ids([4, 5, 5])).await.unwrap();
        assert_eq!(store.contents().await, "1,c 2,e 3,f 4,g 5,NULL");

        store.sql("DROP TABLE t").await;
        export.target.key_columns = vec!["v".into(), "i".into()];
        export.load(&pairs(&[(1, "a"), (1, "A"), (1, "a "), (2, "a"), (1, "a")])).await.unwrap();
        assert_eq!(store.show("SELECT count(*) FROM t").await, "4");
        let no_key: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None]));
        let data = batch([("i", ids([1, 2]).column(0).clone()), ("v", no_key)]);
        failed(export.load(&data).await, ErrorKind::BadValue, &["row 2 of a.parquet", "\"v\""]);
    }
}
