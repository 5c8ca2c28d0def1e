//! Comparing a table with what was delivered, and taking that back.

use outgate_connector::ErrorKind;
use outgate_connector::tables::RecallPlan;
use outgate_model::export::TableMode::{FullAppend, Mirror};

use super::{Export, TableStore, failed, pairs};

pub async fn a_comparison_finds_each_kind_of_difference(store: &dyn TableStore) {
    let export = Export::new(store, Mirror).with(|target| target.create_table = true);
    let data = pairs(&[(1, "a"), (2, "b"), (2, "b")]);
    failed(export.differences(&data).await, ErrorKind::NotFound, &[]);
    export.load(&data).await.unwrap();
    for (change, expected) in [
        ("UPDATE t SET v = v WHERE i = 1", [0, 0, 0]),
        ("UPDATE t SET v = 'a ' WHERE i = 1", [0, 1, 0]),
        ("DELETE FROM t WHERE i = 1", [1, 0, 0]),
        ("INSERT INTO t (i, v) VALUES (1, 'a'), (2, 'b')", [0, 0, 1]),
    ] {
        store.sql(change).await;
        assert_eq!(export.differences(&data).await.unwrap(), expected, "{change}");
    }
    store.sql("DROP TABLE t").await;
    export.load(&data.project(&[0]).unwrap()).await.unwrap();
    failed(export.differences(&data).await, ErrorKind::Mismatch, &["\"v\""]);
}

pub async fn a_recall_empties_the_table_unless_another_claims_it(store: &dyn TableStore) {
    let (export, data) =
        (Export::new(store, Mirror).with(|target| target.create_table = true), pairs(&[(1, "a")]));
    let recall = async |export: &Export<'_>, id: &str| {
        let plan = RecallPlan::new(id.to_owned(), &export.target, export.plan(&data).await.receipt);
        store.destination().recall(&export.cleared, &plan).await
    };
    export.load(&data).await.unwrap();
    failed(recall(&Export::new(store, FullAppend), "other").await, ErrorKind::TableTaken, &[]);
    assert_eq!(store.contents().await, "1,a");
    recall(&export, "first").await.unwrap();
    assert_eq!((store.contents().await.as_str(), export.receipts().await[0].sequence), ("", 2));
    store.sql("DROP TABLE t").await;
    recall(&export, "again").await.unwrap();
    assert!(!export.inspect(&data).await.unwrap().exists);
}
