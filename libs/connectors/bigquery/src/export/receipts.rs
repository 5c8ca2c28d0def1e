//! `outgate_receipts` in a dataset.
//!
//! BigQuery has no unique keys, and lets two transactions insert at once. It does abort one of two that update the
//! same table. So the table has a row with no table's name, which every commit updates first.

use google_cloud_bigquery_v2::model::{JobConfiguration, QueryParameter};
use outgate_connector::Result;
use outgate_connector::tables::{RECEIPTS_TABLE, Receipt};
use outgate_sql::receipts::Book;
use outgate_sql::{Dialect, Parameter, Statement};

use super::types::column;
use crate::client::Client;
use crate::jobs::{JobId, parameter, query, unreadable_rows};
use crate::names::TableName;

const COLUMNS: [(&str, &str); 8] = [
    ("table_name", "STRING"),
    ("export_rid", "STRING"),
    ("part", "INTEGER"),
    ("sequence", "INTEGER"),
    ("job_rid", "STRING"),
    ("generation", "INTEGER"),
    ("end_transaction_rid", "STRING"),
    ("claims", "BOOLEAN"),
];
const DIALECT: Dialect = Dialect { quote: '`', placeholder: |number| format!("@p{number}") };

#[derive(Default)]
pub struct Found {
    pub held: Vec<Receipt>,
    pub has_turn_row: bool,
}

pub fn book(name: &TableName) -> Book {
    Book { dialect: DIALECT, relation: name.beside(RECEIPTS_TABLE).sql(), table: name.table.clone() }
}

/// The statement's SQL, with parameters whose names no other `label` gives.
pub fn bound(statement: Statement, label: &str, parameters: &mut Vec<QueryParameter>) -> String {
    parameters.extend(statement.parameters.into_iter().zip(1..).map(|(value, number)| {
        let name = format!("{label}_{number}");
        match value {
            Parameter::Text(text) => parameter(&name, "STRING", text),
            Parameter::Integer(number) => parameter(&name, "INT64", number.to_string()),
            Parameter::Boolean(is) => parameter(&name, "BOOL", is.to_string()),
        }
    }));
    // No name of a project or a dataset has an `@`.
    statement.sql.replace("@p", &format!("@{label}_"))
}

pub async fn read(client: &Client, name: &TableName) -> Result<Found> {
    if client.table(&name.beside(RECEIPTS_TABLE)).await?.is_none() {
        return Ok(Found::default());
    }
    let names = COLUMNS.map(|(name, _)| name).join(", ");
    let sql = format!(
        "SELECT {names} FROM {} WHERE table_name IN (@name, '') ORDER BY export_rid, part",
        book(name).relation
    );
    let select = query(sql, vec![parameter("name", "STRING", name.table.clone())]);
    let (turns, rows): (Vec<_>, Vec<_>) = client
        .select("read the receipts", &name.dataset, select)
        .await?
        .into_iter()
        .partition(|row| row.first().is_some_and(String::is_empty));
    let receipt = |row: Vec<String>| {
        let [_, export, part, sequence, job, generation, end, claims] = row.try_into().ok()?;
        Some(Receipt {
            export: export.into(),
            part: part.parse().ok()?,
            sequence: sequence.parse().ok()?,
            job: job.into(),
            generation: generation.parse().ok()?,
            end_transaction: end.into(),
            claims: claims.parse().ok()?,
        })
    };
    let held = rows.into_iter().map(receipt).collect::<Option<_>>().ok_or_else(unreadable_rows)?;
    Ok(Found { held, has_turn_row: !turns.is_empty() })
}

/// Makes the table and its row for turns. A second such row does no harm.
pub async fn prepare(client: &Client, name: &TableName, id: &JobId) -> Result<()> {
    let columns = COLUMNS.map(|(name, kind)| column(name, kind).set_mode("REQUIRED"));
    client.create_table(&name.beside(RECEIPTS_TABLE), &columns, false).await?;
    let names = COLUMNS.map(|(name, _)| name).join(", ");
    let insert = query(
        format!("INSERT INTO {} ({names}) VALUES ('', '', 0, 0, '', 0, '', FALSE)", book(name).relation),
        vec![],
    );
    let configuration = JobConfiguration::new().set_query(insert);
    client.run_job("prepare the receipts", &id.with("receipts"), configuration).await.map(drop)
}
