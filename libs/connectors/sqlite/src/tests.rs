use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use outgate_connector::ErrorKind;
use outgate_connector::local::LocalRoots;
use outgate_connector::tables::TableDestination;
use outgate_model::connection::LocalConfig;
use outgate_model::export::TableMode::{FullAppend, FullTruncate, Mirror};
use outgate_testkit::table_conformance;
use outgate_testkit::tables::values::check_matrix;
use outgate_testkit::tables::{Abilities, Export, METHODS, TableStore, batch, failed, ids, pairs, strings};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use rusqlite::{Batch, Connection, Row};
use tempfile::TempDir;

table_conformance!(conformance, File::at("w.db"));

struct File {
    root: TempDir,
    path: &'static str,
    destination: Arc<dyn TableDestination>,
}

impl File {
    fn at(path: &'static str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let roots = LocalRoots::new(vec![root.path().into()], root.path().join("own")).unwrap();
        Self { destination: crate::open(&roots, &LocalConfig { path: path.into() }).unwrap(), root, path }
    }
}

fn texts(row: &Row) -> rusqlite::Result<Vec<Option<String>>> {
    let text = |value| match value {
        Value::Null => None,
        Value::Integer(number) => Some(number.to_string()),
        Value::Real(number) => Some(format!("{number:?}")),
        Value::Text(text) => Some(text),
        Value::Blob(bytes) => Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect()),
    };
    (0..row.as_ref().column_count()).map(|at| row.get(at).map(text)).collect()
}

#[async_trait]
impl TableStore for File {
    fn destination(&self) -> &dyn TableDestination {
        &*self.destination
    }

    fn abilities(&self) -> Abilities {
        Abilities { many_writers: false, nan: false, infinity: true, nul_in_text: true, nanoseconds: true }
    }

    fn schema(&self) -> String {
        "main".into()
    }

    async fn sql(&self, statements: &str) -> Vec<Vec<Option<String>>> {
        let db = Connection::open(self.root.path().join(self.path)).unwrap();
        let (mut batch, mut rows) = (Batch::new(&db, statements), Vec::new());
        while let Some(mut statement) = batch.next().unwrap() {
            rows.extend(statement.query_map([], texts).unwrap().map(Result::unwrap));
        }
        rows
    }

    fn as_text(&self, column: &str, _source: &DataType) -> String {
        column.to_owned()
    }

    async fn remove(&self) {
        std::fs::remove_file(self.root.path().join(self.path)).unwrap();
    }
}

#[tokio::test]
async fn types_match_by_affinity() {
    let matrix = r#"
        Boolean | true;false | boolean | 1 0
        Int64 | -9223372036854775808 | tinyint | -9223372036854775808
        Int64 | 1 | real | mismatch
        Int64 | 1 | text | mismatch
        Int32 | 7 | double | 7.0
        UInt64 | 18446744073709551615 | text | 18446744073709551615
        UInt64 | 1 | integer | mismatch
        UInt64 | 1 | numeric | mismatch
        Float64 | 0.5 | integer | mismatch
        Float64 | 0.1 |  | 0.1
        Decimal128(15, 2) | 9999999999999.99;0.10 | decimal(15,2) | 9999999999999.99 0.1
        Decimal128(16, 2) | 0.10 | decimal(16,2) | mismatch
        Decimal128(16, 2) | 0.10 | text | 0.10
        Decimal128(5, 2) | 0.10 | real | mismatch
        Utf8 | 007 | varchar(2) | 007
        Utf8 | 007 |  | 007
        Utf8 | 007 | string | mismatch
        Utf8 | 007 | blob | mismatch
        Binary | 00ff | text | mismatch
        FixedSizeBinary(16) | 00112233445566778899aabbccddeeff | uuid | 00112233-4455-6677-8899-aabbccddeeff
        Date32 | 0001-01-01 | date | 0001-01-01
        Date32 | 2147483647 | date | last refused
        Timestamp(ms, "Asia/Tokyo") | 2020-01-01T09:00:00.5+09:00 | datetime | 2020-01-01 00:00:00.5+00:00
        Timestamp(ms) | 2020-01-01T09:00:00 | integer | mismatch
        Struct("a": List(Int32)) | {"a":[1,null]} | json | {"a":[1,null]}
    "#;
    check_matrix(&File::at("w.db"), matrix).await;
}

#[tokio::test]
async fn only_a_load_creates_the_file_and_its_folders() {
    let store = File::at("new/w.db");
    let export = Export::new(&store, Mirror).with(|target| target.create_table = true);
    store.destination.check().await.unwrap();
    store.destination.evict(export.cleared.export(), &export.target).await.unwrap();
    assert_eq!((export.problems(&ids([1])).await.as_str(), export.receipts().await), ("", vec![]));
    assert!(!store.root.path().join("new").exists());
    export.load(&ids([1])).await.unwrap();
    assert_eq!(store.contents().await, "1");
}

#[tokio::test]
async fn what_is_not_a_database_in_the_root_is_left_alone() {
    let (store, outside) = (File::at("w.db"), tempfile::tempdir().unwrap());
    let path = store.root.path().join("w.db");
    std::fs::write(&path, "a,b\n".repeat(100)).unwrap();
    failed(store.destination.check().await, ErrorKind::InvalidConfiguration, &["not a database"]);
    std::fs::remove_file(&path).unwrap();
    let export = Export::new(&store, Mirror).with(|target| target.create_table = true);
    let plan = export.plan(&ids([1])).await;
    std::os::unix::fs::symlink(outside.path().join("w.db"), &path).unwrap();
    failed(export.begin(&plan).await, ErrorKind::OutOfBounds, &[]);
    assert!(!outside.path().join("w.db").exists());
}

#[tokio::test]
async fn a_conflict_clause_of_the_table_loses_no_row() {
    let store = File::at("w.db");
    store
        .sql("CREATE TABLE t (i integer PRIMARY KEY ON CONFLICT REPLACE, v text UNIQUE ON CONFLICT IGNORE)")
        .await;
    for method in METHODS {
        let export = Export::new(&store, FullAppend).with(|target| target.write_method = method);
        failed(export.load(&pairs(&[(1, "a"), (1, "b")])).await, ErrorKind::BadValue, &["t.i"]);
        failed(export.load(&pairs(&[(1, "a"), (2, "a")])).await, ErrorKind::BadValue, &["t.v"]);
    }
}

#[tokio::test]
async fn a_trigger_keeps_its_own_conflict_clause() {
    let store = File::at("w.db");
    let trigger =
        "CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT OR IGNORE INTO seen VALUES (new.v); END";
    store
        .sql(&format!("CREATE TABLE t (i integer, v text); CREATE TABLE seen (v text UNIQUE); {trigger}"))
        .await;
    Export::new(&store, FullAppend).load(&pairs(&[(1, "a"), (2, "a")])).await.unwrap();
    assert_eq!(store.contents().await, "1,a 2,a");
}

#[tokio::test]
async fn referred_rows_may_be_replaced_but_not_lost() {
    let store = File::at("w.db");
    store.sql("CREATE TABLE t (i integer PRIMARY KEY); CREATE TABLE child (i REFERENCES t)").await;
    store.sql("INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)").await;
    let export = Export::new(&store, FullTruncate);
    export.load(&ids([1, 2])).await.unwrap();
    failed(export.load(&ids([2])).await, ErrorKind::BadValue, &["FOREIGN KEY"]);
    assert_eq!(store.contents().await, "1 2");
}

#[tokio::test]
async fn names_that_differ_by_case_are_one_name() {
    let store = File::at("w.db");
    let export = Export::new(&store, Mirror).with(|target| target.create_table = true);
    let alike = batch([("id", strings(&["a"])), ("ID", strings(&["b"]))]);
    failed(export.load(&alike).await, ErrorKind::Mismatch, &["\"id\" and \"ID\""]);
    export.load(&ids([1])).await.unwrap();
    let other = Export::new(&store, FullAppend).with(|target| target.table = "T".into());
    failed(other.load(&ids([2])).await, ErrorKind::TableTaken, &[]);
}
