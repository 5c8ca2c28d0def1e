//! Values arrive exactly, or the load fails and says where.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float64Array, IntervalMonthDayNanoArray, StringArray,
    TimestampNanosecondArray, new_null_array,
};
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Float64Type, IntervalMonthDayNano, IntervalUnit, Schema, TimeUnit,
};
use arrow::json::ReaderBuilder;
use outgate_connector::ErrorKind;
use outgate_model::export::TableMode::{FullAppend, FullTruncate};

use super::random::{ROWS, every_type};
use super::{Export, METHODS, TableStore, batch, datum, failed, ids, pairs, strings};

fn cast(array: &dyn Array, to: &DataType) -> ArrayRef {
    cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).unwrap()
}

/// A type that holds the same values, and that Arrow can parse.
fn plain(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Float16 | Float32 => Float64,
        Null | Dictionary(..) | RunEndEncoded(..) => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Decimal128(38, *scale.max(&0)),
        Date64 => Date32,
        Duration(_) | Interval(_) => Interval(IntervalUnit::MonthDayNano),
        LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => List(item.clone()),
        other => other.clone(),
    }
}

fn interval(text: &str) -> IntervalMonthDayNano {
    let (calendar, seconds) = text.trim_matches(['P', 'S']).split_once('T').unwrap();
    let (months, days) =
        calendar.trim_end_matches('D').split_once('M').unwrap_or(("", calendar.trim_end_matches('D')));
    let count = |text: &str| if text.is_empty() { 0 } else { text.parse().unwrap() };
    let nanos = parse_decimal::<Decimal128Type>(seconds, 38, 9).unwrap();
    IntervalMonthDayNano::new(count(months), count(days), nanos.try_into().unwrap())
}

/// Reads text with Arrow's parsers, which share nothing with the encoders under test.
fn parse(texts: &StringArray, data_type: &DataType) -> ArrayRef {
    match data_type {
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter(texts.iter().map(|text| Some(hex::decode(text?).unwrap()))))
        }
        DataType::Interval(_) => {
            Arc::new(IntervalMonthDayNanoArray::from_iter(texts.iter().map(|text| text.map(interval))))
        }
        DataType::Null => new_null_array(data_type, texts.len()),
        nested if nested.is_nested() => {
            assert!(texts.iter().all(|text| text != Some("null")), "a null became JSON's null");
            let lines: String =
                texts.iter().map(|text| format!("{{\"v\":{}}}\n", text.unwrap_or("null"))).collect();
            let schema = Schema::new(vec![Field::new("v", nested.clone(), true)]);
            let mut reader = ReaderBuilder::new(schema.into()).build(lines.as_bytes()).unwrap();
            reader.next().unwrap().unwrap().column(0).clone()
        }
        _ => cast(texts, data_type),
    }
}

async fn read(store: &dyn TableStore, column: &str, source: &DataType) -> ArrayRef {
    let rows = store.sql(&format!("SELECT {} FROM t ORDER BY i", store.as_text(column, source))).await;
    parse(&rows.into_iter().flatten().collect(), &plain(source))
}

pub async fn random_values_of_every_type_arrive_exactly(store: &dyn TableStore) {
    let held = every_type().into_iter().filter(|array| store.holds(array));
    let columns: Vec<_> = held.enumerate().map(|(index, array)| (format!("c{index}"), array)).collect();
    let numbering = ("i", ids(0..ROWS as i32).column(0).clone());
    let data = batch(columns.iter().map(|(name, array)| (name.as_str(), array.clone())).chain([numbering]));
    let mut export = Export::new(store, FullTruncate).with(|target| target.create_table = true);
    for method in METHODS {
        export.target.write_method = method;
        let written = export.load(&data).await.unwrap();
        assert_eq!((written.rows, written.values_truncated), (ROWS as u64, 0));
        if export.differences(&data).await.unwrap() != [0; 3] {
            for (place, field) in data.schema().fields().iter().enumerate() {
                assert_eq!(
                    export.differences(&data.project(&[place]).unwrap()).await.unwrap(),
                    [0; 3],
                    "{field}"
                );
            }
            panic!("every column is the same, and the rows are not");
        }
        for (name, array) in &columns {
            let source = array.data_type();
            let (sent, stored) = (cast(array, &plain(source)), read(store, name, source).await);
            assert_eq!(stored.len(), ROWS);
            if *stored == *sent {
                continue;
            }
            for row in 0..ROWS {
                assert_eq!(&stored.slice(row, 1), &sent.slice(row, 1), "{source}, row {row}, by {method:?}");
            }
        }
    }
}

pub async fn what_a_database_lacks_is_refused_by_place(store: &dyn TableStore) {
    let can = store.abilities();
    let floats = |odd| Arc::new(Float64Array::from(vec![1.0, 2.0, odd])) as ArrayRef;
    let cases = [
        (floats(f64::NAN), can.nan, "NaN"),
        (floats(f64::NEG_INFINITY), can.infinity, "infinite"),
        (strings(&["a", "b", "secret\0"]), can.nul_in_text, "NUL"),
    ];
    for ((values, is_taken, word), method) in
        cases.iter().flat_map(|case| METHODS.map(|method| (case, method)))
    {
        store.sql("DROP TABLE IF EXISTS t").await;
        let export = Export::new(store, FullAppend)
            .with(|target| (target.create_table, target.write_method) = (true, method));
        let outcome = export.load(&datum(values.clone())).await;
        if *is_taken {
            outcome.unwrap();
            let stored = read(store, "datum", values.data_type()).await;
            let is_nan =
                stored.as_primitive_opt::<Float64Type>().is_some_and(|floats| floats.value(2).is_nan());
            assert!(if *word == "NaN" { is_nan } else { &stored == values }, "{stored:?}");
        } else {
            let error = failed(outcome, ErrorKind::BadValue, &["row 3 of a.parquet", "\"datum\"", word]);
            assert!(!error.to_string().contains("secret"));
        }
    }
}

pub async fn a_refusal_by_the_server_names_its_rows(store: &dyn TableStore) {
    store.sql("CREATE TABLE t (i int CHECK (i > 0), v varchar(9) NOT NULL DEFAULT 'filled' UNIQUE)").await;
    let no_value = Arc::new(StringArray::from(vec![Some("a"), None]));
    let faulty = [
        pairs(&[(1, "a"), (-1, "secret")]),
        pairs(&[(1, "secret"), (2, "secret")]),
        batch([("i", ids([1, 2]).column(0).clone()), ("v", no_value as _)]),
    ];
    for (data, method) in faulty.iter().flat_map(|data| METHODS.map(|method| (data, method))) {
        let export = Export::new(store, FullAppend).with(|target| target.write_method = method);
        let error = failed(export.load(data).await, ErrorKind::BadValue, &["row 2 of a.parquet"]);
        assert!(!error.to_string().contains("secret"), "{error}");
    }
    assert_eq!(store.contents().await, "");
}

pub async fn lost_nanoseconds_are_counted(store: &dyn TableStore) {
    let sent = [1_000, 1_999, -1];
    let export = Export::new(store, FullAppend).with(|target| target.create_table = true);
    let written = export.load(&datum(Arc::new(TimestampNanosecondArray::from(sent.to_vec())))).await.unwrap();
    let (kept, cut) = if store.abilities().nanoseconds { (sent, 0) } else { ([1_000, 1_000, -1_000], 2) };
    let stored = read(store, "datum", &DataType::Timestamp(TimeUnit::Nanosecond, None)).await;
    assert_eq!(stored.as_primitive(), &TimestampNanosecondArray::from(kept.to_vec()));
    assert_eq!(written.values_truncated, cut);
}

pub async fn large_values_arrive_whole(store: &dyn TableStore) {
    let large = "fünf 'Mega\\bytes' ".repeat(270_000);
    let values = strings(&["small", &large, "", &large[1..]]);
    let mut export = Export::new(store, FullTruncate).with(|target| target.create_table = true);
    for method in METHODS {
        export.target.write_method = method;
        export.load(&datum(values.clone())).await.unwrap();
        let is_whole = read(store, "datum", &DataType::Utf8).await == values.clone();
        assert!(is_whole, "{method:?}");
    }
}

/// Loads `values`, as text cast to `source`, into a new column of `column_type` by
/// each method. Gives what the table then shows, `mismatch`, or `last refused`.
async fn through(store: &dyn TableStore, source: &str, values: &[&str], column_type: &str) -> String {
    let source: DataType = source.parse().unwrap();
    let texts = StringArray::from_iter(values.iter().map(|value| (*value != "NULL").then_some(value)));
    let is_ticks = source.is_temporal() && values.iter().all(|value| value.parse::<i64>().is_ok());
    let width = if source.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
    let array = match source {
        _ if is_ticks => cast(&cast(&texts, &width), &source),
        DataType::FixedSizeBinary(_) => cast(&parse(&texts, &DataType::Binary), &source),
        _ => parse(&texts, &source),
    };
    let (mut export, data) = (Export::new(store, FullAppend), datum(array));
    store.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (i int, datum {column_type})")).await;
    if export.problems(&data).await.contains("cannot hold exactly") {
        return "mismatch".to_owned();
    }
    let mut outcomes = Vec::new();
    for method in METHODS {
        store.sql("DELETE FROM t").await;
        export.target.write_method = method;
        outcomes.push(match export.load(&data).await {
            Ok(_) => store.show("SELECT datum FROM t ORDER BY i").await,
            Err(error) => {
                let place = format!("row {} of a.parquet, column \"datum\"", values.len());
                failed(Err::<(), _>(error), ErrorKind::BadValue, &[&place]);
                "last refused".to_owned()
            }
        });
    }
    assert_eq!(outcomes[0], outcomes[1], "{source} into {column_type}");
    outcomes.remove(0)
}

/// Checks a connector's own types, by lines of `source | values | column type | outcome`, whose values are separated by `;`.
pub async fn check_matrix(store: &dyn TableStore, matrix: &str) {
    let mut wrong = Vec::new();
    for line in matrix.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [source, values, column_type, expected] =
            line.split(" | ").collect::<Vec<_>>().try_into().unwrap();
        let outcome = through(store, source, &values.split(';').collect::<Vec<_>>(), column_type).await;
        if outcome != expected {
            wrong.push(format!("{line}\n    but got {outcome}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
