use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::ipc::writer::StreamWriter;
use outgate_model::stream::{PackedRecords, Stream, StreamView};
use serde_json::{Value, json};

use super::*;

fn typed(kind: Value) -> Value {
    json!({"nullable": true, "dataType": if kind.is_string() { json!({"type": kind}) } else { kind }})
}

fn view(fields: &[(&str, Value)], keys: &[&str], partitions: u32) -> StreamView {
    let fields: Vec<_> =
        fields.iter().map(|(name, schema)| json!({"name": name, "schema": schema})).collect();
    let schema = serde_json::from_value(json!({"fields": fields, "keyFieldNames": keys})).unwrap();
    StreamView::next(&Stream::new("stream".into(), Default::default()), schema, partitions)
}

/// Each record's partition, key and JSON.
fn contents(view: &StreamView, batches: Vec<PackedRecords>) -> Vec<(u32, Option<String>, String)> {
    let records = |batch: PackedRecords| {
        let (partition, Unpacked { bytes, spans }) = (batch.partition, unpack(view, batch).unwrap());
        let text =
            move |range| String::from_utf8(<[u8]>::get(&bytes, range).map(<[u8]>::to_vec).unwrap()).unwrap();
        spans.into_iter().map(move |span| (partition, span.key.map(&text), text(span.value)))
    };
    batches.into_iter().flat_map(records).collect()
}

fn kept(kind: &Value, value: &str) -> Option<String> {
    let view = view(&[("v", typed(kind.clone()))], &[], 1);
    let batches = pack_json(&view, [format!("{{ \"v\": {value} }}").as_str()]).ok()?;
    let record = contents(&view, batches).remove(0).2;
    Some(record["{\"v\":".len()..record.len() - 1].to_owned())
}

fn money() -> Value {
    json!({"type": "decimal", "precision": 5, "scale": 2})
}

#[test]
fn a_value_is_kept_as_given_or_respelled_or_refused() {
    // In each row: the values that are kept, `given>kept` for those that are respelled, and `!given` for the rest.
    let cases = [
        (json!("byte"), r#"127 -128 null "12">12 2.0>2 1e2>100 !128 !1.5 !"" !true !"-" ![1]"#),
        (
            json!("long"),
            r#"9223372036854775807 "-9007199254740993">-9007199254740993 !9223372036854775808 !1e400"#,
        ),
        (
            json!("double"),
            r#"0.1 -0.0 1e308 5 "NaN" "-Infinity" "2.50">2.50 ".5">0.5 !1e309 !1e-400 !"nan" !"x""#,
        ),
        (json!("float"), r#"0.1 3e38 ".1">0.1 !4e38 !1e-50"#),
        (money(), r#"999.99 "-1.50" 1.500 1E+2 !1000 !0.001 !"1,5" !{}"#),
        (json!("boolean"), r#"true "False">false !1 !"yes""#),
        (json!("string"), r#""" "ä\u00e4\n" !5 !true !{} !"\ud800""#),
        (json!("binary"), r#""AAE=" !"A" !1234"#),
        (json!("date"), r#""2024-02-29" !"2023-02-29" !"2024-2-9" !19000"#),
        (
            json!("timestamp"),
            r#"1357034400000 "2013-01-01T05:00:00.123456789-05:00" "7">7 "2013-01-01T10:00:00">"2013-01-01T10:00:00Z"
               !1.5 !"noon" !9223372036854775807 !"2013-01-01T10:00:00.1234567891""#,
        ),
    ];
    for (kind, row) in cases {
        for case in row.split_whitespace() {
            let (given, expected) = match (case.strip_prefix('!'), case.split_once('>')) {
                (Some(given), _) => (given, None),
                (_, Some((given, respelled))) => (given, Some(respelled)),
                _ => (case, Some(case)),
            };
            assert_eq!(kept(&kind, given).as_deref(), expected, "{kind} {given}");
        }
    }
}

#[test]
fn a_refusal_names_the_record_and_the_path_to_the_field() {
    let required = json!({"nullable": false, "dataType": {"type": "integer"}});
    let leg = typed(json!({"type": "struct", "subFields": [{"name": "n", "schema": required}]}));
    let legs = typed(json!({"type": "array", "itemsSchema": leg}));
    let tags = typed(json!({"type": "map", "keySchema": required, "valueSchema": required}));
    let view = view(&[("legs", legs), ("tags", tags)], &[], 1);
    let good = "{\"tags\": {\"1\": 2, \"3\": 4},\n \"legs\": [{\"n\": 1}, null]}";
    let compact = contents(&view, pack_json(&view, [good]).unwrap()).remove(0).2;
    assert_eq!(compact, r#"{"tags":{"1":2,"3":4},"legs":[{"n":1},null]}"#);
    let cases = [
        ("[]", ""),
        (r#"{"Legs": []}"#, "Legs"),
        (r#"{"legs": [], "legs": []}"#, "legs"),
        (r#"{"legs": [{"n": 1}, {}]}"#, "legs[1].n"),
        (r#"{"legs": [{"n": "secret"}]}"#, "legs[0].n"),
        (r#"{"tags": {"secret": 1}}"#, "tags[0]"),
        (r#"{"tags": {"1": 1, "1": 2}}"#, "tags[1]"),
        (r#"{"tags": {"1": null}}"#, "tags[0]"),
    ];
    for (bad, path) in cases {
        let error = pack_json(&view, [good, bad]).unwrap_err();
        assert!(
            matches!(&error, RecordError::Mismatch { index: 1, field, .. } if field == path),
            "{bad}: {error}"
        );
        assert!(!error.to_string().contains("secret"));
    }
}

#[test]
fn equal_values_give_one_key() {
    let fields = [("s", typed(json!("string"))), ("t", typed(json!("timestamp"))), ("d", typed(money()))];
    let cases: [(&[&str], _, _, _); 6] = [
        (&["s"], r#"{"s":"ä"}"#, r#"{"s":"\u00e4"}"#, Some("ä")),
        (&["s"], r#"{"s":null}"#, "{}", None),
        (&["t"], r#"{"t":1000}"#, r#"{"t":"1970-01-01T01:00:01+01:00"}"#, Some("1000")),
        (&["t"], r#"{"t":0}"#, r#"{"t":"1970-01-01T00:00:00Z"}"#, Some("0")),
        (&["d"], r#"{"d":-0.5}"#, r#"{"d":"-5e-1"}"#, Some("-0.50")),
        (&["d", "s"], r#"{"d":1}"#, r#"{"s":null,"d":1.0}"#, Some(r#"["1.00",null]"#)),
    ];
    for (keys, one, other, key) in cases {
        let view = view(&fields, keys, 64);
        let records = contents(&view, pack_json(&view, [one, other]).unwrap());
        assert_eq!([records[0].1.as_deref(), records[1].1.as_deref()], [key; 2]);
        assert_eq!(records[0].0, records[1].0);
    }
}

/// Stored streams depend on it. CRC-32C's check value is 0xE3069283.
#[test]
fn the_partition_of_a_key_never_changes() {
    let view = view(&[("s", typed(json!("string")))], &["s"], 61);
    assert_eq!(pack_json(&view, [r#"{"s":"123456789"}"#]).unwrap()[0].partition, 0xE306_9283 % 61);
}

#[test]
fn batches_are_bounded_and_damage_is_noticed() {
    let records: Vec<_> = (0..5).map(|n| json!({"s": n.to_string().repeat(400_000)}).to_string()).collect();
    for compressed in [false, true] {
        let view = StreamView { compressed, ..view(&[("s", typed(json!("string")))], &[], 3) };
        let batches = pack_json(&view, records.iter().map(String::as_str)).unwrap();
        assert_eq!(
            batches.iter().map(|batch| (batch.partition, batch.count)).collect::<Vec<_>>(),
            [(0, 2), (0, 2), (0, 1)]
        );
        let mut cut = batches[0].clone();
        cut.bytes.pop();
        assert!(unpack(&view, cut).is_err());
        assert!(contents(&view, batches).iter().map(|record| &record.2).eq(&records));
    }
}

fn ipc(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = StreamWriter::try_new(vec![], &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn arrow_columns_match_by_name_and_convert_exactly() {
    let view = view(
        &[("s", typed(json!("string"))), ("n", typed(json!("short"))), ("d", typed(money()))],
        &["s"],
        1,
    );
    let body = ipc(vec![
        ("n", Arc::new(Int64Array::from(vec![7]))),
        ("s", Arc::new(StringArray::from(vec!["a\nb"]))),
    ]);
    let expected = (0, Some("a\nb".into()), r#"{"s":"a\nb","n":7,"d":null}"#.into());
    assert_eq!(contents(&view, pack_arrow(&view, &body).unwrap()), [expected]);
    assert!(matches!(pack_arrow(&view, &body[..body.len() - 20]), Err(RecordError::NotArrow)));
    assert!(matches!(pack_arrow(&view, b"{\"records\": []}"), Err(RecordError::NotArrow)));

    let halves = Float64Array::from_iter_values((0..600).map(|n| if n == 555 { 0.5 } else { 1.0 }));
    let error = pack_arrow(&view, &ipc(vec![("n", Arc::new(halves.clone()))])).unwrap_err();
    assert!(matches!(&error, RecordError::Mismatch { index: 555, field, .. } if field == "n"), "{error}");
    let error = pack_arrow(&view, &ipc(vec![("m", Arc::new(halves))])).unwrap_err();
    assert!(matches!(&error, RecordError::Mismatch { field, .. } if field == "m"), "{error}");
}

#[test]
fn unusable_schemas_are_refused() {
    let text = || typed(json!("string"));
    assert!(check_schema(&view(&[("a", text())], &["a"], 1).schema).is_ok());
    let bad = [
        view(&[], &[], 1),
        view(&[("a", text()), ("a", text())], &[], 1),
        view(&[("a", text())], &["b"], 1),
        view(&[("a", typed(json!("double")))], &["a"], 1),
        view(&[("a", typed(json!({"type": "decimal", "precision": 39})))], &[], 1),
        view(&[("a", typed(json!({"type": "decimal", "precision": 5})))], &[], 1),
    ];
    for view in bad {
        assert!(matches!(check_schema(&view.schema), Err(RecordError::Schema(_))), "{:?}", view.schema);
    }
}

#[test]
fn a_map_takes_a_key_once_however_it_is_spelled() {
    for (kind, [key, alike, other]) in [
        (json!("integer"), ["1", "1.0", "2"]),
        (json!("float"), ["0.1", "0.100000001", "NaN"]),
        (json!("double"), ["0", "-0.0", "-Infinity"]),
        (json!({"type": "decimal", "precision": 5, "scale": 2}), ["1.0", "1.00", "1.01"]),
        (json!("timestamp"), ["0", "1970-01-01T01:00:00+01:00", "1970-01-01T00:00:00.000001Z"]),
    ] {
        let map = json!({"type": "map", "keySchema": typed(kind), "valueSchema": typed(json!("integer"))});
        let view = view(&[("m", typed(map))], &[], 1);
        let pack = |second| pack_json(&view, [&*format!(r#"{{"m":{{"{key}":1,"{second}":1}}}}"#)]);
        assert!(pack(other).is_ok(), "{other}");
        let error = pack(alike).unwrap_err();
        assert!(error.to_string().contains("repeats a key"), "{error}");
    }
}
