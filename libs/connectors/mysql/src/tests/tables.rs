//! What real tables and accounts have.

use outgate_connector::ErrorKind;
use outgate_model::export::TableMode::{FullAppend, FullTruncate, Mirror, Upsert};
use outgate_model::export::WriteMethod;
use outgate_testkit::tables::values::check_matrix;
use outgate_testkit::tables::{Export, METHODS, TableStore, failed, ids, pairs, run_remedies};

const MATRIX: &str = r#"
    Boolean | true;false | tinyint(1) | 1 0
    Boolean | false | bit(1) | <NUL>
    Int16 | -32768 | mediumint | -32768
    Int32 | 1 | mediumint | mismatch
    Int32 | 1 | int unsigned | mismatch
    Int32 | 1;-7 | decimal(18,2) | 1.00 -7.00
    Int32 | 1;-7 | decimal(18,2) unsigned | last refused
    Int32 | 2020 | year | mismatch
    Int64 | 1 | text | mismatch
    UInt64 | 18446744073709551615 | decimal(20,0) | 18446744073709551615
    UInt64 | 1 | bigint | mismatch
    Float32 | 0.1;3.4028235e38 | float | 0.1 3.40282e38
    Float64 | 0.5 | float | mismatch
    Float64 | 0.5 | double(10,2) | mismatch
    Decimal128(18, 6) | 1.5 | decimal(18,5) | mismatch
    Decimal128(18, 2) | 9999.99;10000 | decimal(6,2) | last refused
    Decimal128(18, 2) | 1.5 | text | mismatch
    Utf8 | äö😀;NULL | varchar(3) CHARACTER SET utf8mb4 | äö😀 NULL
    Utf8 | abc;abc  | varchar(3) | last refused
    Utf8 | ab  | char(3) | last refused
    Utf8 | ä | text CHARACTER SET latin1 | ä
    Utf8 | ä;日本 | text CHARACTER SET latin1 | last refused
    Utf8 | 😀 | text CHARACTER SET utf8mb3 | last refused
    Utf8 | a;<255>  | tinytext | last refused
    Utf8 | it's;a\b;1;a,b | enum('it''s', 'a\\b', '1', 'a,b') | it's a\b 1 a,b
    Utf8 | ok;OK | enum('ok') | last refused
    Utf8 | a | set('a') | mismatch
    Utf8 | 1 | int | mismatch
    Binary | 6162 | binary(2) | ab
    Binary | 61 | binary(2) | last refused
    Binary | 61;616263 | varbinary(2) | last refused
    Binary | 61 | text | mismatch
    Date32 | 2932896;2932897 | date | last refused
    Date32 | -719163 | date | last refused
    Timestamp(ms) | 2020-01-01T00:00:00;2020-01-01T00:00:00.5 | datetime | last refused
    Timestamp(ms) | 2020-01-01T00:00:00 | timestamp NULL | mismatch
    Timestamp(ms, "Asia/Tokyo") | 2020-01-01T09:00:00.5+09:00 | timestamp(3) NULL | 2020-01-01 00:00:00.500
    Timestamp(ms, "UTC") | 1969-01-01T00:00:00Z | timestamp NULL | last refused
    Timestamp(ms, "UTC") | 1970-01-01T00:00:00Z | timestamp NULL | last refused
    Timestamp(ms, "UTC") | NULL | timestamp NOT NULL | last refused
"#;

pub async fn types_match_by_source_and_target(store: &dyn TableStore) {
    check_matrix(store, &MATRIX.replace("<NUL>", "\0").replace("<255>", &"a".repeat(255))).await;
}

/// MariaDB's `json` is text, and MySQL's is parsed.
pub async fn json_numbers_are_kept_or_refused(store: &dyn TableStore) {
    let matrix = if store.show("SELECT VERSION()").await.contains("MariaDB") {
        r"List(Int32) | [1,null] | json | [1,null]
          List(Float64) | [0.1] | json | [0.1]
          Utf8 | [1];[0.10] | json | [1] [0.10]"
    } else {
        r"List(Int32) | [1,null] | json | [1, null]
          List(Float64) | [0.1] | json | mismatch
          Utf8 | [18446744073709551615];[0.10] | json | last refused
          Utf8 | [18446744073709551616] | json | last refused"
    };
    check_matrix(store, matrix).await;
}

pub async fn only_innodb_will_do(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int) ENGINE = MyISAM").await;
    failed(Export::new(store, FullAppend).load(&ids([1])).await, ErrorKind::Mismatch, &["MyISAM", "InnoDB"]);
}

pub async fn a_row_above_the_packet_limit_goes_by_bulk_alone(store: &dyn TableStore) {
    let limit = store.show("SELECT @@max_allowed_packet").await;
    let data = pairs(&[(1, "a"), (2, &"a".repeat(limit.parse().unwrap()))]);
    let mut export = Export::new(store, FullTruncate).with(|target| target.create_table = true);
    export.load(&data).await.unwrap();
    export.target.write_method = WriteMethod::BatchInsert;
    failed(export.load(&data).await, ErrorKind::BadValue, &["row 2 of a.parquet", "max_allowed_packet"]);
    assert_eq!(store.show("SELECT max(length(v)) FROM t").await, limit);
}

pub async fn a_zero_stays_zero_in_a_counting_column(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int AUTO_INCREMENT PRIMARY KEY)").await;
    let mut export = Export::new(store, FullTruncate);
    for method in METHODS {
        export.target.write_method = method;
        export.load(&ids([5, 0])).await.unwrap();
        assert_eq!(store.contents().await, "0 5");
    }
}

pub async fn a_merge_refuses_a_second_unique_index(store: &dyn TableStore) {
    store
        .sql(
            "CREATE TABLE t (n int AUTO_INCREMENT PRIMARY KEY, i int UNIQUE, v varchar(9), UNIQUE rival (v))",
        )
        .await;
    let export = Export::new(store, Upsert);
    failed(export.load(&pairs(&[(1, "a"), (2, "a")])).await, ErrorKind::Mismatch, &["rival"]);
    export.load(&ids([1, 2, 1])).await.unwrap();
    assert_eq!(store.show("SELECT i FROM t ORDER BY i").await, "1 2");

    store.sql("ALTER TABLE t DROP INDEX rival, ADD low varchar(9) AS (lower(v)) STORED, ADD UNIQUE folded (low)").await;
    failed(export.load(&pairs(&[(1, "a"), (2, "A")])).await, ErrorKind::Mismatch, &["folded"]);

    store.sql("ALTER TABLE t DROP low, ADD code varchar(9) DEFAULT 'NULL'").await;
    store.sql("DELETE FROM t; ALTER TABLE t ADD UNIQUE alike (code)").await;
    failed(export.load(&ids([3, 4])).await, ErrorKind::Mismatch, &["alike"]);
}

pub async fn the_remedies_are_the_missing_grants(store: &dyn TableStore) {
    store.sql(&format!("CREATE TABLE t (i int); GRANT SELECT ON t TO {}", store.schema())).await;
    let export = Export::new(store, Mirror);
    failed(
        store.destination().receipts(&export.target).await,
        ErrorKind::PermissionDenied,
        &["CREATE TABLE"],
    );
    assert_eq!(run_remedies(store, &export, &ids([1])).await, 3);
    export.load(&ids([1])).await.unwrap();
    assert_eq!(store.contents().await, "1");
}

pub async fn a_hidden_child_is_not_cascaded_into(store: &dyn TableStore) {
    let tables = "CREATE TABLE t (i int PRIMARY KEY); INSERT INTO t VALUES (1); \
        CREATE TABLE child (i int, FOREIGN KEY (i) REFERENCES t (i) ON DELETE CASCADE); INSERT INTO child VALUES (1)";
    store.sql(&format!("{tables}; GRANT SELECT ON t TO {}", store.schema())).await;
    let export = Export::new(store, FullTruncate);
    run_remedies(store, &export, &ids([1])).await;
    export.load(&ids([1])).await.unwrap();
    assert_eq!(store.show("SELECT * FROM child").await, "1");
}
