//! Against the emulator that `make test` starts, behind the proxy that makes it answer as the reference says.

use arrow::array::{Array, ArrayRef, Date32Array, ListArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Int64Type};
use base64::prelude::{BASE64_STANDARD, Engine};
use google_cloud_bigquery_v2::model::{JobConfiguration, TableFieldSchema};
use outgate_connector::ErrorKind;
use outgate_model::connection::Secret;
use outgate_model::export::TableMode::{FullAppend, Upsert};
use outgate_sql::Kind;
use outgate_testkit::server;
use outgate_testkit::tables::{Abilities, Export, TableStore, batch, datum, failed, ids, strings};
use reqwest::Method;
use serde_json::{Value, json};

use super::*;
use crate::export::types::type_of;
use crate::jobs::{JobId, query};

const LOCATION: &str = "asia-northeast1";

struct Dataset {
    name: String,
    bigquery: Bigquery,
}

/// With a project's id and a key file, the suite runs against BigQuery itself.
fn config() -> BigqueryConfig {
    #[expect(deprecated, reason = "ring is the provider that this workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match std::env::var("OUTGATE_TEST_BIGQUERY_KEY_FILE") {
        Ok(path) => BigqueryConfig {
            project_id: server("OUTGATE_TEST_BIGQUERY_PROJECT"),
            service_account_key: Some(Secret::AsPlaintextValue(std::fs::read_to_string(path).unwrap())),
            ..Default::default()
        },
        Err(_) => BigqueryConfig {
            project_id: "test".into(),
            endpoint: Some(server("OUTGATE_TEST_BIGQUERY_STRICT_ENDPOINT")),
            ..Default::default()
        },
    }
}

impl Dataset {
    async fn new() -> Self {
        let name = format!("test_{}", names::compact(&Rid::generate("dataset")));
        let client = Client::new(&BigqueryConfig { dataset: Some(name.clone()), ..config() }).unwrap();
        let dataset = json!({ "datasetReference": { "datasetId": name }, "location": LOCATION });
        let request = client.api.request(Method::POST, client.url(&["datasets"])).json(&dataset);
        client.api.send("create a dataset", request).await.map_err(|fault| fault.error).unwrap();
        Self { name, bigquery: Bigquery(Arc::new(client)) }
    }

    /// From the suite's SQL to BigQuery's.
    fn translated(&self, statement: &str) -> String {
        let words = [
            ('"'.to_string(), "`"),
            (" PRIMARY KEY".into(), ""),
            ("varchar(9)".into(), "STRING"),
            (" text".into(), " STRING"),
        ];
        let mut sql = words
            .iter()
            .fold(statement.to_owned(), |sql, (from, to)| sql.replace(from, to))
            .replace(" int", " INT64");
        for keyword in ["TABLE IF EXISTS", "TABLE", "INTO", "FROM", "UPDATE", "VIEW"] {
            for table in ["t", "u", "w", "outgate_receipts", "`Odd-t`"] {
                let qualified = format!("{keyword} {}.{table}", self.name);
                sql = [" ", ","].iter().fold(format!("{sql} "), |sql, end| {
                    sql.replace(&format!("{keyword} {table}{end}"), &format!("{qualified}{end}"))
                });
            }
        }
        let sql = sql.trim().replace(", u", &format!(", {}.u", self.name));
        if sql.starts_with("DELETE") && !sql.contains("WHERE") { format!("{sql} WHERE TRUE") } else { sql }
    }
}

/// In the forms that the suite parses.
fn shown(value: &Value, field: &TableFieldSchema) -> Option<String> {
    let text = value.as_str()?;
    Some(match type_of(field) {
        "BYTES" => hex::encode(BASE64_STANDARD.decode(text).unwrap()),
        "TIMESTAMP" => chrono::DateTime::from_timestamp_micros(text.parse().unwrap()).unwrap().to_rfc3339(),
        // As the emulator writes zero.
        "NUMERIC" if text == "0E-9" => "0".to_owned(),
        "NUMERIC" | "BIGNUMERIC" if text.contains('.') => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        _ => text.to_owned(),
    })
}

#[async_trait]
impl TableStore for Dataset {
    fn destination(&self) -> &dyn TableDestination {
        &self.bigquery
    }

    fn abilities(&self) -> Abilities {
        Abilities { many_writers: true, nan: true, infinity: true, nul_in_text: true, nanoseconds: false }
    }

    fn schema(&self) -> String {
        self.name.clone()
    }

    async fn sql(&self, statements: &str) -> Vec<Vec<Option<String>>> {
        let (client, mut rows) = (&self.bigquery.0, vec![]);
        for statement in statements.split("; ") {
            let configuration = JobConfiguration::new().set_query(query(self.translated(statement), vec![]));
            let (id, _) =
                client.run_job(statement, &JobId::any(LOCATION.into()), configuration).await.unwrap();
            let (mut token, mut is_more) = (None, statement.starts_with("SELECT"));
            while is_more {
                let page: Value =
                    serde_json::from_slice(&client.result_page(&id, token.as_deref(), 1000).await.unwrap())
                        .unwrap();
                let fields: Vec<TableFieldSchema> =
                    serde_json::from_value(page["schema"]["fields"].clone()).unwrap();
                let cells = |row: &Value| {
                    fields.iter().enumerate().map(|(at, field)| shown(&row["f"][at]["v"], field)).collect()
                };
                rows.extend(page["rows"].as_array().into_iter().flatten().map(cells));
                token = page["pageToken"].as_str().map(str::to_owned);
                is_more = token.is_some();
            }
        }
        rows
    }

    fn as_text(&self, column: &str, _: &DataType) -> String {
        column.to_owned()
    }

    async fn remove(&self) {
        let client = &self.bigquery.0;
        let request = client.api.request(Method::DELETE, client.url(&["datasets", &self.name]));
        client
            .api
            .send("remove the dataset", request.query(&[("deleteContents", true)]))
            .await
            .map_err(|fault| fault.error)
            .unwrap();
    }

    fn has_constraints(&self) -> bool {
        false
    }

    fn odd_names(&self) -> (&'static str, [&'static str; 7]) {
        ("Odd-t", ["order", "jsonData", "a b", "d-e", "100% & #1", "größe 日本", "n"])
    }

    /// Intervals become text of another form than the suite reads, and its lists have nulls.
    fn holds(&self, values: &dyn Array) -> bool {
        !matches!(Kind::of(&Field::new("", values.data_type().clone(), true)), Kind::Interval | Kind::List(_))
    }
}

outgate_testkit::table_conformance!(conformance, Dataset::new().await, without_constraints {});

#[tokio::test]
async fn every_problem_is_reported_at_once() {
    let store = Dataset::new().await;
    store.sql("CREATE TABLE t (fine int, words text, cased int, needed int NOT NULL, f FLOAT64)").await;
    let number = ids([1]).column(0).clone();
    let data = batch(["fine", "words", "Cased", "extra", "f"].map(|name| (name, number.clone())));
    let export = Export::new(&store, Upsert).with(|target| target.key_columns = vec!["f".into()]);
    let faulty = ["\"words\"", "\"Cased\"", "\"extra\"", "\"needed\"", "cannot merge on \"f\""];
    assert_eq!(export.problems(&data).await.lines().count(), faulty.len());
    failed(export.load(&data).await, ErrorKind::Mismatch, &faulty);
    let create = Export::new(&store, FullAppend)
        .with(|target| (target.table, target.create_table) = ("u".into(), true));
    let data = batch(["a.b", "x", "X"].map(|name| (name, strings(&[""]))));
    failed(create.load(&data).await, ErrorKind::Mismatch, &["\"a.b\"", "\"x\" and \"X\""]);
    store.remove().await;
}

#[tokio::test]
async fn what_bigquery_cannot_store_is_refused_by_place_and_leaves_no_staging_table() {
    let store = Dataset::new().await;
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1)]), Some(vec![None])]);
    let cases: [(ArrayRef, _, _); _] = [
        (Arc::new(lists), "ARRAY<INT64>", "has a null"),
        (Arc::new(Date32Array::from(vec![0, 3_000_000])), "DATE", "years 1 to 9999"),
        (Arc::new(UInt64Array::from(vec![0, u64::MAX])), "INT64", "would change"),
        (Arc::new(Date32Array::from(vec![Some(0), None])), "DATE NOT NULL", "needs a value"),
    ];
    for (values, kind, saying) in cases {
        store.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (i int, datum {kind})")).await;
        let outcome = Export::new(&store, FullAppend).load(&datum(values)).await;
        failed(outcome, ErrorKind::BadValue, &["row 2 of a.parquet", "datum", saying]);
        assert_eq!(store.bigquery.0.tables(&store.name).await.unwrap().len(), 2);
    }
    store.remove().await;
}
