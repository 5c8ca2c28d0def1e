use std::io::Write;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use outgate_model::schema::CsvOptions;
use outgate_model::schema::DataframeReader::{self, Csv, Json};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Dataset, column, parquet};
use crate::{BATCH_BYTES, MAX_COLUMNS, TextEncoder, TextFormat};

async fn people(reader: DataframeReader, bytes: impl Into<Vec<u8>>) -> Dataset {
    Dataset::of([("f", bytes)]).await.with_schema(reader, "id: Int64; name: Utf8")
}

pub(super) fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(vec![], Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn the_ways_that_files_are_saved_give_the_same_rows() {
    let saved: [(_, Vec<u8>); _] = [
        (Csv, "id,name\n1,Å\n2,\n".into()),
        (Csv, "\u{feff}id,name\r\n1,Å\r\n2,".into()),
        (Csv, "id,name\r1,Å\r2,\r".into()),
        (Csv, "\n\"id\",\"name\"\n\"1\",\"Å\"\n\n 2.0 ,\n \n".into()),
        (Csv, ",name,id,\n0,Å,1,\n1,,2,\n".into()),
        (Csv, [gzip("id,name\n1,Å\n"), gzip("2,\n")].concat()),
        (Json, "{\"id\":1,\"name\":\"Å\"}\n{\"id\":2}\n".into()),
        (
            Json,
            "\u{feff}{\"name\": \"\\u00c5\", \"id\": \"1\"}\r\n\r\n{\"id\":2e0,\"name\":null,\"x\":[]}"
                .into(),
        ),
        (Json, gzip("{\"id\":1,\"name\":\"Å\"}\n{\"id\":2}\n")),
    ];
    for (index, (reader, bytes)) in saved.into_iter().enumerate() {
        assert_eq!(people(reader, bytes).await.csv().await.unwrap(), "id,name\n1,Å\n2,\n", "{index}");
    }
    for (reader, empty) in [(Csv, ""), (Csv, "id,name\n"), (Json, "\n")] {
        assert_eq!(people(reader, empty).await.csv().await.unwrap(), "id,name\n");
    }
}

#[tokio::test]
async fn the_delimiter_and_the_null_marker_are_options() {
    let mut dataset = people(Csv, "id;name\nNA;NA\n;\"NA\"\n3;\n4;a,b\n").await;
    dataset.declared.as_mut().unwrap().csv =
        CsvOptions { delimiter: Some(';'), null_marker: Some("NA".into()) };
    assert_eq!(dataset.csv().await.unwrap(), "id,name\n,\n,NA\n3,\"\"\n4,\"a,b\"\n");
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_where_and_why() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases: [(_, Vec<u8>, _); _] = [
        (Csv, "id;name\n1;a\n".into(), "separated by ';'"),
        (Csv, "Staff list\nid,name\n1,a\n".into(), "remove the lines above it"),
        (Csv, "1,a\n2,b\n".into(), "Add a header row"),
        (Csv, "id, Name\n1,a\n".into(), "it has ` Name` where the schema has `name`"),
        (Csv, "id,id\n1,2\n".into(), "two columns named `id`"),
        (Csv, "id,name\n1,\"a\nb\"\n2,c,d\n".into(), "line 4 has 3 fields"),
        (Csv, "id,name\n1,\"a\n2,b\n".into(), "line 2 is never closed"),
        (Csv, "id,name\n1,\"a\"b\n".into(), "line 2 has text after a closing quote"),
        (Csv, "id,name\n\n1,a\nNA,b\n".into(), "row 2 (line 4), column `id`"),
        (Csv, b"id,name\n1,\xc5\n".into(), "line 2 is not UTF-8"),
        (Csv, utf16("id,name\n"), "line 1 is not UTF-8"),
        (Csv, ",".repeat(MAX_COLUMNS).into(), "more than 10000 fields"),
        (Csv, gzip("id,name\n1,a\n")[..20].into(), "`f` is damaged"),
        (Csv, parquet([("id", column("Int8", &["1"]))]), "it is Parquet"),
        (Json, "[{\"id\":1}]".into(), "line 1 is not one whole JSON object"),
        (Json, "{\"id\":1}\n{\"id\":".into(), "line 2 is not one whole JSON object"),
        (Json, "{\"rows\":[{\"id\":1}]}".into(), "none of the schema's columns"),
        (Json, "{\"id\":1,\"id\":2}".into(), "has `id` twice"),
        (Json, "{\"id\":1,\"Name\":\"a\"}".into(), "it has `Name` where the schema has `name`"),
        (Json, "{\"id\":1}\n\n{\"id\":1.5}".into(), "row 2 (line 3), column `id`"),
        (Json, "{\"name\":\"\\ud800\"}".into(), "not a whole character"),
    ];
    for (reader, bytes, saying) in cases {
        people(reader, bytes).await.assert_refused(saying).await;
    }
}

async fn typed(kind: &str, text: &str) -> crate::Result<String> {
    let dataset =
        Dataset::of([("f", format!("v\n\"{text}\"\n"))]).await.with_schema(Csv, &format!("v: {kind}"));
    Ok(dataset.csv().await?[2..].trim_end().to_owned())
}

const IN_UTC: &str = "Timestamp(µs, \"UTC\")";

#[tokio::test]
async fn text_is_typed_exactly() {
    for (kind, text, expected) in [
        ("Int64", "9007199254740993", "9007199254740993"),
        ("Int64", "+1.2E3", "1200"),
        ("Float64", "-Infinity", "-inf"),
        ("Decimal128(5, 2)", "-.5000", "-0.50"),
        ("Decimal256(45, 1)", "1e40", "10000000000000000000000000000000000000000.0"),
        ("Boolean", "TRUE", "true"),
        ("Utf8", " 007 ", " 007"),
        ("Date32", "2024/2/9", "2024-02-09"),
        ("Date32", "1969-12-31 00:00:00", "1969-12-31"),
        (IN_UTC, "2024-01-01T09:00:00.5+09:00", "2024-01-01T00:00:00.500Z"),
        (IN_UTC, "2024-01-01 09:00:00+09", "2024-01-01T00:00:00Z"),
        (IN_UTC, "9999-12-31 23:59", "9999-12-31T23:59:00Z"),
        ("Time64(µs)", "23:59:59.999999", "23:59:59.999999"),
        ("List(Int32)", "[1, null]", "\"[1,null]\""),
    ] {
        assert_eq!(typed(kind, text).await.expect(text), expected);
    }
}

#[tokio::test]
async fn a_value_that_would_change_is_refused_and_only_the_detail_quotes_it() {
    for (kind, text) in [
        ("Int8", "128"),
        ("Int64", "1,234"),
        ("Int64", "1.234"),
        ("Float64", "1,5"),
        ("Float32", "1e39"),
        ("Float64", "1e-400"),
        ("Decimal128(5, 2)", "0.001"),
        ("Decimal128(5, 2)", "1000"),
        ("Boolean", "maybe"),
        ("Date32", "01/02/2024"),
        ("Date32", "24-01-02"),
        ("Date32", "2023-02-29"),
        ("Date32", "2024-01-01 12:00:00"),
        (IN_UTC, "2024-01-01T00:00:00.0000001Z"),
        (IN_UTC, "2016-12-31T23:59:60Z"),
        ("Timestamp(µs)", "2024-01-01T00:00:00+09:00"),
    ] {
        let error = typed(kind, text).await.expect_err(text);
        assert!(error.to_string().contains("row 1 (line 2), column `v`"), "{error}");
        assert!(error.detail().unwrap().contains(text) && !error.to_string().contains(&format!("`{text}`")));
    }
}

#[tokio::test]
async fn hive_folders_fill_what_text_files_lack() {
    for (reader, text) in [(Csv, "id\n1\n"), (Json, "{\"id\":1}\n")] {
        let dataset =
            Dataset::of([("day=2024-02-29/f", text)]).await.with_schema(reader, "id: Int8; day: Date32");
        assert_eq!(dataset.csv().await.unwrap(), "id,day\n1,2024-02-29\n");
    }
}

#[tokio::test]
async fn batches_are_bounded_in_bytes() {
    let name = "x".repeat(300_000);
    let csv = format!("id,name\n{}", format!("1,{name}\n").repeat(16));
    for (reader, text) in [(Csv, csv), (Json, format!("{{\"name\":\"{name}\"}}\n").repeat(16))] {
        let batches = people(reader, text).await.batches().await.unwrap();
        let rows: Vec<_> = batches.iter().map(|rows| rows.batch.num_rows()).collect();
        assert_eq!(rows.iter().sum::<usize>(), 16);
        assert!(rows.iter().all(|rows| (rows - 1) * name.len() <= BATCH_BYTES), "{rows:?}");
    }
}

#[tokio::test]
async fn a_row_has_a_limit() {
    let endless = "x".repeat(65 << 20);
    people(Json, endless).await.assert_refused("line 1 is longer than 64 MiB").await;
}

fn values<S: Strategy>(value: S) -> impl Strategy<Value = Vec<Option<S::Value>>> {
    prop::collection::vec(prop::option::of(value), 8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn written_text_reads_back_as_the_same_values(
        texts in values("[ ,\"\r\n\\\\a\0é😀]{0,4}|NaN|null"),
        bytes in values(any::<Vec<u8>>()),
        integers in values(any::<i64>()),
        floats in values(prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::ZERO | prop::num::f64::INFINITE),
        decimals in values(-(10i128.pow(38) - 1)..10i128.pow(38)),
        days in values(-10_000_000..10_000_000),
    ) {
        let mut lists = ListBuilder::new(StringBuilder::new());
        (0..8).for_each(|length| lists.append_value(texts[..length].to_vec()));
        let micros = integers.iter().map(|count| count.map(|count| count / 16));
        let columns: [(_, ArrayRef); _] = [
            ("text", Arc::new(StringArray::from(texts))),
            ("a \"list\", too", Arc::new(lists.finish())),
            ("bytes", Arc::new(BinaryArray::from_iter(bytes))),
            ("float", Arc::new(Float64Array::from(floats))),
            ("decimal", Arc::new(Decimal128Array::from(decimals))),
            ("day", Arc::new(Date32Array::from(days))),
            ("instant", Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone("UTC"))),
            ("local", Arc::new(TimestampNanosecondArray::from(integers.clone()))),
            ("duration", Arc::new(DurationNanosecondArray::from(integers.clone()))),
            ("integer", Arc::new(Int64Array::from(integers))),
        ];
        let batch = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap();
        for (format, reader) in [(TextFormat::Csv, Csv), (TextFormat::JsonLines, Json)] {
            let encoder = TextEncoder::new(&batch.schema(), format);
            let mut text = encoder.header();
            encoder.encode(&batch, &|row| row.to_string(), &mut text).unwrap();
            let read = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                let mut dataset = people(reader, text).await;
                dataset.declared.as_mut().unwrap().schema = crate::foundry_schema(&batch.schema());
                dataset.batches().await.unwrap()
            });
            prop_assert_eq!(&concat_batches(&batch.schema(), read.iter().map(|rows| &rows.batch)).unwrap(), &batch);
        }
    }
}
