//! What real tables have.

use outgate_connector::ErrorKind;
use outgate_model::export::EmptyWith;
use outgate_model::export::TableMode::{FullAppend, FullTruncate, Mirror, Upsert};
use outgate_testkit::tables::values::check_matrix;
use outgate_testkit::tables::{Export, METHODS, TableStore, batch, failed, ids, pairs, strings};

const TYPES: &str = "CREATE TYPE mood AS ENUM ('ok', 'it''s'); CREATE DOMAIN code AS varchar(3) NOT NULL; \
    CREATE DOMAIN upper_code AS code CHECK (VALUE = upper(VALUE)); CREATE DOMAIN price AS numeric(6,2); \
    CREATE DOMAIN numbers AS int[]";

const MATRIX: &str = r#"
    Int8 | -128;127 | smallint | -128 127
    Int16 | -32768 | real | -32768
    Int32 | 1;-7 | bigint | 1 -7
    Int32 | 1;-7 | numeric(18,2) | 1.00 -7.00
    Int32 | 999;1000 | numeric(5,2) | last refused
    Int32 | 2147483647 | double precision | 2147483647
    Int32 | 1 | smallint | mismatch
    Int32 | 1 | real | mismatch
    Int32 | 1 | boolean | mismatch
    Int64 | -9223372036854775808 | numeric | -9223372036854775808
    Int64 | 1 | integer | mismatch
    Int64 | 1 | double precision | mismatch
    Int64 | 1 | text | mismatch
    Int64 | 100 | numeric(5,-2) | mismatch
    UInt8 | 255 | smallint | 255
    UInt16 | 65535 | smallint | mismatch
    UInt32 | 4294967295 | bigint | 4294967295
    UInt64 | 0;18446744073709551615 | numeric(20,0) | 0 18446744073709551615
    UInt64 | 1 | bigint | mismatch
    Float32 | 0.1;-0.0 | double precision | 0.10000000149011612 -0
    Float64 | 0.5 | real | mismatch
    Float64 | 0.5 | numeric | mismatch
    Decimal128(18, 6) | 44.123456;5000000000.000001;-0.000001;0 | numeric(18,6) | 44.123456 5000000000.000001 -0.000001 0.000000
    Decimal128(18, 6) | 1.5 | numeric(18,5) | mismatch
    Decimal128(18, 2) | 1.5;-10000 | numeric | 1.50 -10000.00
    Decimal128(18, 2) | 9999.99;10000 | price | last refused
    Decimal128(5, 5) | 0;0.00099 | numeric(2,5) | 0.00000 0.00099
    Decimal128(9, 0) | -999999999 | integer | -999999999
    Decimal128(10, 0) | 1 | integer | mismatch
    Utf8 | äöü;NULL;;a | varchar(3) | äöü NULL  a
    Utf8 | abc;abc  | varchar(3) | last refused
    Utf8 | ab;abc | char(3) | ab  abc
    Utf8 | a  | char(3) | last refused
    Utf8 | ok;it's | mood | ok it's
    Utf8 | ok;OK | mood | last refused
    Utf8 | ABC | upper_code | ABC
    Utf8 | ABC;abc | upper_code | last refused
    Utf8 | ABC;ABCD | upper_code | last refused
    Utf8 | ABC;NULL | code | last refused
    Utf8 | 00112233-4455-6677-8899-AABBCCDDEEFF | uuid | 00112233-4455-6677-8899-aabbccddeeff
    Utf8 | 0011 | uuid | last refused
    Utf8 | {"b":1.10,"a":"\\u0000"} | jsonb | {"a": "\\u0000", "b": 1.10}
    Utf8 | {"b":1, "a":"\u0000"} | json | {"b":1, "a":"\u0000"}
    Utf8 | "\u0000" | jsonb | last refused
    Utf8 | {};{ | json | last refused
    Utf8 | 1 | integer | mismatch
    Utf8 | 2020-01-01 | date | mismatch
    Utf8 | a | bytea | mismatch
    Utf8 | a | point | mismatch
    Binary | 00ff | bytea | \x00ff
    Binary | 61 | text | mismatch
    FixedSizeBinary(16) | 00112233445566778899aabbccddeeff | uuid | 00112233-4455-6677-8899-aabbccddeeff
    Date32 | 0001-01-01;1969-12-31;9999-12-31 | date | 0001-01-01 1969-12-31 9999-12-31
    Date32 | -2440588;2145042905 | date | 4714-11-24 BC 5874897-12-31
    Date32 | -2440589 | date | last refused
    Date32 | 2147483647 | date | last refused
    Date32 | 1969-12-31 | timestamp | 1969-12-31 00:00:00
    Date32 | 1969-12-31 | timestamptz | mismatch
    Date64 | 86400000;86400001 | date | last refused
    Time32(ms) | 86400000 | time | 24:00:00
    Time32(ms) | 86400001 | time | last refused
    Time64(µs) | 12:00:00.5 | timetz | mismatch
    Timestamp(µs) | 9999-12-31T02:00:00 | timestamp | 9999-12-31 02:00:00
    Timestamp(µs) | -9223372036854775807 | timestamp | last refused
    Timestamp(s) | 9223372036854775807 | timestamp | last refused
    Timestamp(ms) | 2020-01-01T00:00:00;2020-01-01T00:00:00.5 | timestamp(0) | last refused
    Timestamp(µs) | 2020-01-01T00:00:00.120 | timestamp(2) | 2020-01-01 00:00:00.12
    Timestamp(ms) | 2020-01-01T00:00:00 | timestamptz | mismatch
    Timestamp(ms) | 2020-01-01T00:00:00 | date | mismatch
    Timestamp(ms, "Asia/Tokyo") | 2020-01-01T09:00:00+09:00 | timestamptz | 2020-01-01 00:00:00+00
    Timestamp(ms, "UTC") | 2020-01-01T00:00:00Z | timestamp | mismatch
    Duration(ms) | -1500 | interval | -00:00:01.5
    Duration(ms) | 1000;1500 | interval(0) | last refused
    Duration(ms) | 1000 | interval day | mismatch
    Duration(s) | 9223372036854775807 | interval | last refused
    List(Int32) | [1,null];[];NULL | bigint[] | {1,NULL} {} NULL
    List(Int32) | [1] | numbers | {1}
    List(Int32) | [1] | price[] | {1.00}
    List(Int32) | [1] | jsonb | [1]
    List(Int64) | [1] | integer[] | mismatch
    List(Utf8) | ["ok"] | mood[] | {ok}
    List(Utf8) | ["ab"];["ab "] | varchar(2)[] | last refused
    List(Utf8) | ["\u0000"] | text[] | last refused
    List(Binary) | ["00ff"] | json | ["AP8="]
    List(Float64) | ["NaN","-inf",0.1] | jsonb | ["NaN", "-Infinity", 0.1]
    List(List(Int32)) | [[1],[2,3]] | integer[] | mismatch
    Struct("a": Int64, "b": List(Utf8)) | {"a":1,"b":["x",null]};NULL | jsonb | {"a": 1, "b": ["x", null]} NULL
    Struct("a": Utf8) | {"a":"\u0000"} | jsonb | last refused
    Struct("a": Int64) | {"a":1} | text | mismatch
    Null | NULL | point | NULL
"#;

pub async fn types_match_by_source_and_target(store: &dyn TableStore) {
    store.sql(TYPES).await;
    check_matrix(store, MATRIX).await;
}

pub async fn partitions_are_loaded_and_heirs_are_left_alone(store: &dyn TableStore) {
    let tables = "CREATE TABLE t (i int) PARTITION BY RANGE (i); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (5); \
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (5) TO (10); \
        CREATE TABLE parent (i int); CREATE TABLE heir () INHERITS (parent); INSERT INTO heir VALUES (9)";
    store.sql(tables).await;
    let mut exports = [Export::new(store, FullTruncate), Export::new(store, FullTruncate)];
    exports[1].target.table = "parent".into();
    for (method, way) in METHODS.into_iter().zip([EmptyWith::Truncate, EmptyWith::Delete]) {
        for export in &mut exports {
            (export.target.write_method, export.target.empty_with) = (method, way);
            export.load(&ids([1, 6])).await.unwrap();
        }
        assert_eq!(store.show("SELECT * FROM low, high, heir").await, "1,6,9");
        failed(
            exports[0].load(&ids([1, 10])).await,
            ErrorKind::BadValue,
            &["row 2 of a.parquet", "no partition"],
        );
    }
}

pub async fn identity_columns_take_the_given_values(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text)").await;
    for (method, id) in METHODS.into_iter().zip([10, 20]) {
        let append = Export::new(store, FullAppend).with(|target| target.write_method = method);
        append.load(&pairs(&[(id, "given")])).await.unwrap();
        append.load(&batch([("v", strings(&["counted"]))])).await.unwrap();
    }
    Export::new(store, Upsert).load(&pairs(&[(20, "merged"), (30, "merged")])).await.unwrap();
    assert_eq!(store.contents().await, "1,counted 2,counted 10,given 20,merged 30,merged");

    store.sql("DELETE FROM t; ALTER TABLE t ADD UNIQUE (v)").await;
    let by_value = Export::new(store, Upsert).with(|target| target.key_columns = vec!["v".into()]);
    failed(by_value.load(&pairs(&[(1, "a")])).await, ErrorKind::Mismatch, &["identity column i"]);
}

pub async fn rows_that_a_trigger_skips_fail_the_load(store: &dyn TableStore) {
    let trigger = "CREATE TABLE t (i int, v text); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
        IF NEW.i = 3 THEN RAISE '%', NEW.v USING ERRCODE = '42000'; END IF; \
        RETURN CASE WHEN NEW.i = 1 THEN NEW END; END $$; \
        CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()";
    store.sql(trigger).await;
    for method in METHODS {
        let export = Export::new(store, FullAppend).with(|target| target.write_method = method);
        failed(export.load(&ids([1, 2])).await, ErrorKind::Refused, &["kept 1 of 2"]);
        let raised =
            failed(export.load(&pairs(&[(3, "secret")])).await, ErrorKind::Refused, &["row 1 of a.parquet"]);
        assert!(!raised.to_string().contains("secret") && raised.detail.unwrap().contains("secret"));
    }
    assert_eq!(store.contents().await, "");
}

pub async fn delete_replaces_rows_that_a_deferred_key_refers_to(store: &dyn TableStore) {
    let tables = "CREATE TABLE t (i int PRIMARY KEY, up int REFERENCES t ON DELETE CASCADE); INSERT INTO t VALUES (1, 1); \
        CREATE TABLE child (i int REFERENCES t INITIALLY DEFERRED); INSERT INTO child VALUES (1)";
    store.sql(tables).await;
    let mut export = Export::new(store, FullTruncate);
    failed(export.load(&ids([1])).await, ErrorKind::Mismatch, &["child"]);
    export.target.empty_with = EmptyWith::Delete;
    export.load(&ids([1, 2])).await.unwrap();
    failed(export.load(&ids([2])).await, ErrorKind::BadValue, &["child_i_fkey"]);
    assert_eq!(store.contents().await, "1,NULL 2,NULL");
}

pub async fn names_that_the_server_would_cut_are_refused(store: &dyn TableStore) {
    let long = "n".repeat(64);
    store.sql(&format!("CREATE TABLE {long} (i int)")).await;
    let mut export = Export::new(store, FullTruncate).with(|target| target.create_table = true);
    let data = batch([(long.as_str(), strings(&["a"])), ("xmin", strings(&["a"]))]);
    failed(export.load(&data).await, ErrorKind::Mismatch, &["limit of 63", "xmin"]);
    export.target.table = long;
    failed(export.load(&ids([1])).await, ErrorKind::Mismatch, &["limit of 63"]);
}

pub async fn the_check_does_not_wait_for_a_running_load(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int)").await;
    let (export, data) = (Export::new(store, Mirror), ids([1]));
    let load = export.written(&export.plan(&data).await, &data).await;
    assert_eq!(export.problems(&data).await, "");
    load.commit(&export.cleared).await.unwrap();
}
