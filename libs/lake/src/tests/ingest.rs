use outgate_model::parsing::Parsing;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::text_files::gzip;
use super::{Dataset, column, parquet};
use crate::text::record::{Cells, Dialect, Records};
use crate::{Incoming, Ingest, Result, parquet_path};

struct Imported {
    /// Such as `id: Int64; name: Utf8`.
    columns: String,
    csv: String,
    notes: String,
}

fn incoming(dataset: &Dataset) -> Vec<Incoming> {
    dataset.files.iter().map(Incoming::stored).collect()
}

fn ingest(dataset: &Dataset, settings: Value) -> Result<Ingest> {
    Ingest::new(&dataset.lake, &serde_json::from_value::<Parsing>(settings).unwrap())
}

async fn shown(dataset: &Dataset, notes: Vec<String>) -> Result<Imported> {
    let schema = dataset.table().await?.schema();
    let columns: Vec<_> =
        schema.fields().iter().map(|field| format!("{}: {}", field.name(), field.data_type())).collect();
    Ok(Imported { columns: columns.join("; "), csv: dataset.csv().await?, notes: notes.join(" ") })
}

async fn converted(mut dataset: Dataset, ingest: Ingest) -> Result<Imported> {
    let (converted, notes) = ingest.convert(&incoming(&dataset)).await?;
    for (file, converted) in dataset.files.iter_mut().zip(converted) {
        file.path = parquet_path(&file.path);
        file.blob = converted.blob.map_or(file.blob.clone(), |blob| blob.keep());
    }
    shown(&dataset, notes).await
}

/// A text file must give the same table when it is converted and when it is read in place.
async fn import(name: &str, bytes: impl Into<Vec<u8>>, settings: Value) -> Result<Imported> {
    let mut dataset = Dataset::of([(name, bytes)]).await;
    let ingest = ingest(&dataset, settings)?;
    let mut in_place = None;
    if let Ok((declared, notes)) = ingest.detect(&incoming(&dataset)).await {
        dataset.declared = Some(declared);
        in_place = shown(&dataset, notes).await.ok();
        dataset.declared = None;
    }
    let imported = converted(dataset, ingest).await?;
    if !name.contains("parquet") {
        let in_place = in_place.expect("it could not be read in place");
        assert_eq!((&in_place.columns, &in_place.csv), (&imported.columns, &imported.csv));
    }
    Ok(imported)
}

async fn csv(text: &str) -> Imported {
    import("f.csv", text, json!({})).await.unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

fn encoded(encoding: &'static encoding_rs::Encoding, text: &str) -> Vec<u8> {
    encoding.encode(text).0.into_owned()
}

const CLEAN: &str = "id,name,price,day\n1,Å,1234.5,2024-01-31\n2,,0.25,2024-02-01\n";

#[tokio::test]
async fn a_large_files_last_row_decides_its_types_too() {
    let rows = format!(
        "Title\nn,late,day,padding\n{}",
        format!("1,,03/03/2024,{}\n", "x".repeat(1000)).repeat(9000)
    );
    for (last, columns, shown) in [
        ("2,,03/03/2024", "n: Int64; late: Utf8; day: Date32", "2,,2024-03-03"),
        ("007,,03/03/2024", "n: Utf8; late: Utf8; day: Date32", "007,,2024-03-03"),
        ("2.5,true,03/25/2024", "n: Float64; late: Boolean; day: Date32", "2.5,true,2024-03-25"),
        ("2,5,03/03/2024", "n: Int64; late: Int64; day: Date32", "2,5,2024-03-03"),
    ] {
        let imported = csv(&format!("{rows}{last},x\n")).await;
        assert_eq!(imported.columns, format!("{columns}; padding: Utf8"));
        assert_eq!(imported.csv.lines().count(), 9002);
        assert_eq!(imported.csv.lines().last(), Some(&*format!("{shown},x")));
        assert!(imported.notes.contains("f.csv"), "{}", imported.notes);
    }
}

#[tokio::test]
async fn the_ways_that_files_are_saved_give_the_same_table() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let saved: [(_, Vec<u8>); _] = [
        ("f.csv", CLEAN.into()),
        ("F.CSV", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n").trim_end()).into()),
        ("f.csv", CLEAN.replace('\n', "\r").into()),
        ("f.csv", CLEAN.replace('\n', ",\n\n").into()),
        ("f.csv", CLEAN.replace(',', ", ").into()),
        ("f.csv", CLEAN.replace(',', "|").into()),
        ("f.tsv", CLEAN.into()),
        ("f.tsv", utf16(&format!("\u{feff}{}", CLEAN.replace(',', "\t")))),
        ("f.csv.gz", gzip(CLEAN)),
        ("f.csv", format!("sep=,\r\n{CLEAN}").into()),
        ("f.csv", format!("Prices\n{CLEAN}").into()),
        ("f.csv", format!("# Prices, as sold\n# by day\n\n{CLEAN}").into()),
        ("f.csv", format!("Prices,,,\n,,,\n{CLEAN},,,\n").into()),
        ("f.csv", "id,name,price,day\n1,Å,1234.5,2024-01-31,\n2,,0.25,2024-02-01,\n".into()),
        ("f.csv", "id;name;price;day\n1;Å;1.234,50;31.01.2024\n2;;0,25;01.02.2024\n".into()),
        ("f.csv", "id;name;price;day\n1;Å;1\u{a0}234,5;31-Jan-2024\n2;;0,25;1 February 2024\n".into()),
        ("f.csv", "id,name,price,day\n1,Å,\"1,234.50\",1/31/2024\n2,,.25,2/1/2024\n".into()),
        ("f.csv", "id,name,price,day\n1,Å,1.2345E+03,2024/1/31\n2,,2.5e-1,2024年2月1日\n".into()),
        (
            "f.csv",
            "\"id\",\"name\",\"price\",\"day\"\n\"1\",\"Å\",\"1234.5\",\"Jan 31, 2024\"\n\"2\",\"\",\"0.25\",\"Feb 1, 2024\"".into(),
        ),
        (
            "f.jsonl",
            "\u{feff}{\"id\":1,\"name\":\"\\u00c5\",\"price\":1234.5,\"day\":\"2024-01-31\"}\r\n\r\n\
             {\"day\":\"2024-02-01\",\"id\":2,\"price\":25e-2}"
                .into(),
        ),
    ];
    for (index, (name, bytes)) in saved.into_iter().enumerate() {
        let imported =
            import(name, bytes, json!({})).await.unwrap_or_else(|error| panic!("{index}: {error}"));
        assert_eq!(imported.columns, "id: Int64; name: Utf8; price: Float64; day: Date32", "{index}");
        assert_eq!(imported.csv, CLEAN, "{index}");
    }
}

#[tokio::test]
async fn detection_never_changes_a_value() {
    for (values, kind, expected) in [
        ("00123\n4", "Utf8", None),
        ("+4915\n4", "Utf8", None),
        ("1E5\n2E3", "Utf8", None),
        ("192.168.100.200\n192.168.100.201", "Utf8", None),
        ("1.2.10\n2024.1.2", "Utf8", None),
        ("123 456 789\n1", "Utf8", None),
        ("12:30\n11:15", "Utf8", None),
        ("01/02/03\n02/03/04", "Utf8", None),
        ("NaN\ninf", "Utf8", None),
        ("1\n0\nyes", "Utf8", None),
        ("2023-02-29\n2023-02-28", "Utf8", None),
        ("2024-01-01T00:00:00Z\n2024-01-01T00:00:00", "Utf8", None),
        ("9007199254740993\n-9223372036854775808", "Int64", None),
        ("9223372036854775808\n1", "Decimal128(38, 9)", Some("9223372036854775808.000000000\n1.000000000")),
        ("9007199254740993\n0.5", "Decimal128(38, 9)", Some("9007199254740993.000000000\n0.500000000")),
        ("48.053808600000004\n0.10000000000000001\nNaN", "Float64", Some("48.0538086\n0.1\nNaN")),
        ("1.234\n2.500", "Float64", Some("1.234\n2.5")),
        ("TRUE\nfalse", "Boolean", Some("true\nfalse")),
        ("1\nNA\n\\N", "Int64", Some("1\n\n")),
        ("9:05:01 PM\n00:00:00.5", "Time64(µs)", Some("21:05:01\n00:00:00.500")),
        ("2024-01-01 12:00\n2024-01-02", "Timestamp(µs)", Some("2024-01-01T12:00:00\n2024-01-02T00:00:00")),
        (
            "2024-01-01T09:00:00.1234567+09:00",
            "Timestamp(ns, \"UTC\")",
            Some("2024-01-01T00:00:00.123456700Z"),
        ),
    ] {
        let imported =
            import("f.csv", format!("v\n{values}\n"), json!({ "header": true })).await.expect(values);
        assert_eq!(imported.columns, format!("v: {kind}"), "{values}");
        assert_eq!(imported.csv, format!("v\n{}\n", expected.unwrap_or(values)));
    }
}

#[tokio::test]
async fn what_is_ambiguous_names_the_setting_that_settles_it() {
    let japanese = encoded(encoding_rs::SHIFT_JIS, "番号,名前\n1,表\n");
    let cases: [(Vec<u8>, _, _); _] = [
        ("a,d\nx,01/02/2024\n".into(), json!({ "dateOrder": "DMY" }), "a,d\nx,2024-02-01\n"),
        ("a,n\nx,\"1,234\"\n".into(), json!({ "decimalSeparator": "." }), "a,n\nx,1234\n"),
        ("a;n\nx;1.234\n".into(), json!({ "decimalSeparator": "," }), "a,n\nx,1234\n"),
        ("a,b;c\nx,y;z\n".into(), json!({ "delimiter": ";" }), "\"a,b\",c\n\"x,y\",z\n"),
        ("1,x\n2,y\n".into(), json!({ "header": false }), "column1,column2\n1,x\n2,y\n"),
        ("land,2023\nx,1\n".into(), json!({ "header": true }), "land,2023\nx,1\n"),
        ("Staff\na,b\nx,y\n".into(), json!({ "skipRows": 1 }), "a,b\nx,y\n"),
        ("By:,Ops\na,b\n1,2\n3,4\n5,6\n".into(), json!({ "skipRows": 1 }), "a,b\n1,2\n3,4\n5,6\n"),
        ("By:,Ops,\na,b,c\nx,y,z\n".into(), json!({ "skipRows": 1 }), "a,b,c\nx,y,z\n"),
        (japanese, json!({ "encoding": "Shift_JIS" }), "番号,名前\n1,表\n"),
        (encoded(encoding_rs::WINDOWS_1252, "a\né\n"), json!({ "encoding": "latin1" }), "a\né\n"),
        (b"a\0\n\0x\0\n\0".into(), json!({ "encoding": "UTF-16LE" }), "a\nx\n"),
    ];
    for (bytes, settings, expected) in cases {
        let setting = settings.as_object().unwrap().keys().next().unwrap().clone();
        let error = import("f.csv", bytes.clone(), json!({})).await.err().expect(expected).to_string();
        assert!(error.contains(&format!("`{setting}`")) && error.contains("`f.csv`"), "{error}");
        assert_eq!(import("f.csv", bytes, settings).await.expect(expected).csv, expected);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_where_and_why() {
    let given = json!({ "schema": "id:INTEGER,name:STRING" });
    let berlin = json!({ "timeZone": "Europe/Berlin" });
    let cases: [(_, Vec<u8>, _, _); _] = [
        ("f.csv", "id,name\n1,\"a\nb\"\nx,c\n".into(), &given, "`f.csv`, line 4, column `id`"),
        ("f.jsonl", "{\"id\":1}\n\n{\"id\":1.5}".into(), &given, "`f.jsonl`, line 3, column `id`"),
        ("f.jsonl", "{\"rows\":[]}".into(), &given, "none of the columns of `schema`"),
        ("f.csv", "id,email\n1,a\n".into(), &given, "lacks `name` of `schema`"),
        ("f.csv", "a,b,c\n1,2,3\n".into(), &given, "it has 3 columns"),
        ("f.csv", "a,b\n1,2\n3\n4,5\n".into(), &json!({}), "line 3 has 1 fields"),
        ("f.csv", "a,b\n1,2\na,b\n3,4\n".into(), &json!({}), "line 3 repeats the header"),
        ("f.csv", "a,a\nx,y\n".into(), &json!({}), "columns 1 and 2 the same name"),
        ("f.csv", "a,b\n1,\"2\n".into(), &json!({}), "never closed"),
        ("f.csv", "t\n2024-10-27 02:30:00\n".into(), &berlin, "skips or repeats"),
        ("f.csv", "a,b\n13/01/2024,01/13/2024\n".into(), &json!({}), "Set `dateOrder`"),
        ("f.csv", b"PK\x03\x04".into(), &json!({}), "a workbook"),
        ("f.csv.gz", gzip(CLEAN), &json!({ "maxUnzippedBytes": 9 }), "`maxUnzippedBytes`"),
        ("f.csv.gz", gzip(CLEAN)[..30].into(), &json!({}), "is damaged"),
        ("f.dat", CLEAN.into(), &json!({}), "Set `format`"),
        ("f.json", "[\n{\"a\":1}\n]".into(), &json!({}), "no array around them"),
        ("f.csv", CLEAN.into(), &json!({ "encoding": "ebcdic" }), "`encoding` must be"),
        ("f.csv", CLEAN.into(), &json!({ "schema": "1a:STRING" }), "A name matches"),
    ];
    for (name, bytes, settings, saying) in cases {
        let error = import(name, bytes, settings.clone()).await.err().expect(saying);
        assert!(error.is_bad_data() && error.to_string().contains(saying), "{saying}: {error}");
    }
}

#[tokio::test]
async fn a_given_schema_matches_by_name_or_else_by_position() {
    let given = json!({ "schema": "user_id:INTEGER,name:STRING" });
    for text in [
        "Name,User ID\nx,007\n",
        "番号,名前\n7,x\n",
        "user_id,名前\n7,x\n",
        "7,x\n",
        "name,more,user_id\nx,y,7\n",
    ] {
        assert_eq!(import("f.csv", text, given.clone()).await.expect(text).csv, "user_id,name\n7,x\n");
    }
    let file = parquet([("name", column("Utf8", &["x"])), ("user_id", column("Int8", &["7"]))]);
    let imported = import("f.parquet", file, given).await.unwrap();
    assert_eq!((&*imported.columns, &*imported.csv), ("user_id: Int64; name: Utf8", "user_id,name\n7,x\n"));
}

#[tokio::test]
async fn what_was_decided_is_noted() {
    let imported =
        csv("Title\n\nn,country,code,day\n\"1,5\",NA,1,13/01/2024\n,,,\nNA,DE,x,01/02/2024\n").await;
    assert_eq!(imported.csv, "n,country,code,day\n1.5,NA,1,2024-01-13\n,DE,x,2024-02-01\n");
    let notes = [
        "above line 3",
        "decimal separator in `n`",
        "the day first",
        "`code` is text because of line 6",
        "null in `n`",
        "stays text in `country`",
        "left out: 1",
    ];
    assert!(notes.iter().all(|note| imported.notes.contains(note)), "{}", imported.notes);
}

#[tokio::test]
async fn json_keeps_its_nesting() {
    let lines = "{\"o\":{\"a\":1},\"l\":[1,2.5],\"any\":1,\"s\":\"1\"}\n{\"o\":{\"b\":[{\"c\":true}]},\"l\":[],\"any\":{\"x\":\"y\"}}";
    let imported = import("f.jsonl", lines, json!({})).await.unwrap();
    let nested = "o: Struct(\"a\": Int64, \"b\": List(Struct(\"c\": Boolean)))";
    assert_eq!(imported.columns, format!("{nested}; l: List(Float64); any: Utf8; s: Utf8"));
    assert!(
        imported.csv.contains("\"[1.0,2.5]\",1,1\n")
            && imported.csv.contains("[],\"{\"\"x\"\":\"\"y\"\"}\",")
    );
    let deep = format!("{{\"v\":{}1{}}}", "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(import("f.jsonl", deep, json!({})).await.unwrap().columns.matches("List").count(), 15);
}

#[tokio::test]
async fn the_last_value_of_the_last_file_counts() {
    let long = format!("id,note\n{}", format!("1,\"{}\n\"\n", "x".repeat(2000)).repeat(7000));
    let dataset =
        Dataset::of([("a.csv", long), ("day=1/b.csv", "id,more\n007,true\n".into()), ("c.csv", "".into())])
            .await;
    let ingest = ingest(&dataset, json!({})).unwrap();
    let imported = converted(dataset, ingest).await.unwrap();
    assert_eq!(imported.columns, "id: Utf8; note: Utf8; more: Boolean; day: Utf8");
    assert!(imported.csv.ends_with("007,,true,1\n") && imported.csv.matches("\n1,").count() == 7000);
}

#[tokio::test]
async fn a_table_that_is_joined_keeps_its_types() {
    let earlier = Dataset::of([(
        "a.parquet",
        parquet([("zip", column("Utf8", &["007"])), ("n", column("Float64", &["1.5"]))]),
    )])
    .await;
    let dataset = Dataset::of([("b.csv", "zip,n\n123,2\n")]).await;
    let ingest = ingest(&dataset, json!({})).unwrap().beside(&earlier.table().await.unwrap().schema(), false);
    assert_eq!(converted(dataset, ingest).await.unwrap().columns, "zip: Utf8; n: Float64");
}

#[tokio::test]
async fn a_file_that_came_after_the_detection_is_not_bent_to_it() {
    for later in ["id\n007\n", "id,more\n2,x\n"] {
        let mut dataset = Dataset::of([("a.csv", "id\n1\n"), ("b.csv", later)]).await;
        let detected = ingest(&dataset, json!({})).unwrap().detect(&incoming(&dataset)[..1]).await;
        dataset.declared = Some(detected.unwrap().0);
        dataset.assert_refused("Detect the schema again").await;
    }
}

#[tokio::test]
async fn a_preview_leaves_out_the_row_that_was_cut() {
    let dataset = Dataset::of([("a.csv", "id,name\n1,a\n2,b\n3,\"c".as_bytes())]).await;
    let files = [incoming(&dataset).remove(0).partial(true)];
    let preview = ingest(&dataset, json!({})).unwrap().preview(&files, 10).await.unwrap();
    assert_eq!(preview.batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
}

fn records(text: &str, dialect: Dialect, line: u64) -> Option<Vec<(u64, Fields)>> {
    let (mut records, mut cells, mut found) = (Records { dialect, at: 0, line }, Cells::of(text), vec![]);
    while let Some(line) = records.next(&mut cells).ok()? {
        found.push((
            line,
            (0..cells.count()).map(|at| (cells.get(at).0.to_owned(), cells.get(at).1)).collect(),
        ));
        cells.truncate(0);
    }
    Some(found)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn text_that_is_cut_where_records_end_splits_alike(
        text in "((\"([a,\r\n]|\"\"){0,4}\"| ?[aé][a\"]{0,9}|)(,|, |\n|\r\n|\r)){0,12}",
        is_padded in any::<bool>(),
    ) {
        let dialect = Dialect { delimiter: b',', is_padded };
        let Some(whole) = records(&text, dialect, 1) else { return Ok(()) };
        for end in (0..text.len()).filter_map(|seen| dialect.end_of_records(text.get(..seen)?)) {
            let (first, rest) = text.split_at(end);
            let parts = [records(first, dialect, 1), records(rest, dialect, 1 + crate::text::chunks::count_lines(first))];
            prop_assert_eq!(&parts.map(Option::unwrap).concat(), &whole);
        }
    }
}

/// The text of each field, and whether it was quoted.
type Fields = Vec<(String, bool)>;
