//! Compares a table with rows, as they would be staged. Reading the table is one query.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Schema, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use google_cloud_bigquery_v2::model::{JobConfiguration, TableFieldSchema};
use outgate_connector::Result;
use outgate_connector::tables::Rows;
use outgate_lake::plain_schema;
use outgate_model::review::Verification;
use outgate_sql::check::{column_is_gone, no_such_table};
use outgate_sql::{Side, Tally, canonical};

use super::encode::{Encoder, bad_value};
use super::off_thread;
use super::types::{Route, is_repeated, type_of};
use crate::client::{Client, fields_of};
use crate::jobs::{Cell, JobId, PAGE_ROWS, Page, Row, micros, query, unreadable_rows};
use crate::names::{TableName, quoted};

pub async fn compare(
    client: &Client,
    name: &TableName,
    schema: &Schema,
    mut rows: BoxStream<'static, Result<Rows>>,
) -> Result<Verification> {
    let table = client.table(name).await?.ok_or_else(|| no_such_table(&name.to_string()))?;
    let (plain, mut routes) = (plain_schema(schema).map_err(bad_value)?, vec![]);
    for field in plain.fields() {
        let column = fields_of(&table).iter().find(|column| column.name == *field.name());
        let route = column.and_then(|column| Route::find(field, column));
        routes.push(route.ok_or_else(|| column_is_gone(&name.to_string(), field.name()))?);
    }
    let columns: Vec<_> = routes.iter().map(|route| route.target.clone()).collect();

    let (mut tally, mut encoder) = (Tally::default(), Encoder::new(routes, plain)?);
    while let Some(next) = rows.try_next().await? {
        let columns = columns.clone();
        let count = move || {
            let arrays = encoder.convert(&next)?;
            for row in 0..next.batch.num_rows() {
                for (column, array) in columns.iter().zip(&arrays).filter(|(column, _)| is_checked(column)) {
                    delivered(&mut tally, column, array, row).ok_or_else(unreadable_rows)?;
                }
                tally.end_row(Side::Delivered);
            }
            Ok((tally, encoder))
        };
        (tally, encoder) = off_thread(count).await?;
    }

    let (checked, unchecked): (Vec<_>, Vec<_>) = columns.into_iter().partition(is_checked);
    let list: Vec<_> = checked.iter().map(|column| quoted(&column.name)).collect();
    let list = if list.is_empty() { "1".to_owned() } else { list.join(", ") };
    let select = query(format!("SELECT {list} FROM {}", name.sql()), vec![]).set_use_query_cache(false);
    let id = JobId::any(client.location(&name.dataset).await?);
    let (id, _) =
        client.run_job(&format!("read {name}"), &id, JobConfiguration::new().set_query(select)).await?;
    let mut token = None;
    loop {
        let bytes = client.result_page(&id, token.as_deref(), PAGE_ROWS).await?;
        let page = Page::of(&bytes)?;
        for row in page.rows {
            found_record(&mut tally, &checked, row.get()).ok_or_else(unreadable_rows)?;
            tally.end_row(Side::Found);
        }
        token = page.page_token.filter(|token| !token.is_empty());
        if token.is_none() {
            let unchecked_columns = unchecked.into_iter().map(|column| column.name).collect();
            return Ok(Verification { unchecked_columns, ..tally.finish() });
        }
    }
}

/// BigQuery parses these from text, and writes them back in a form of its own.
fn is_checked(column: &TableFieldSchema) -> bool {
    !["GEOGRAPHY", "INTERVAL", "RANGE"].contains(&type_of(column))
}

fn scalar(tally: &mut Tally, column: &TableFieldSchema, text: String) {
    let spelled = match type_of(column) {
        "FLOAT" => canonical::float(&text),
        "NUMERIC" | "BIGNUMERIC" => canonical::decimal(&text),
        "TIME" | "DATETIME" => canonical::time(&text).replace(' ', "T"),
        "JSON" => canonical::json(&text),
        _ => text,
    };
    tally.value(Some(spelled.as_bytes()));
}

/// BigQuery has no null list, and gives an empty one in its place.
fn delivered(tally: &mut Tally, column: &TableFieldSchema, array: &dyn Array, row: usize) -> Option<()> {
    match array.data_type() {
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            let count = if array.is_null(row) { 0 } else { items.len() };
            tally.value(Some(&count.to_le_bytes()));
            (0..count).try_for_each(|item| delivered(tally, column, &items, item))?;
        }
        _ if array.is_null(row) => tally.value(None),
        DataType::Struct(_) => {
            tally.value(Some(&[]));
            let mut members = column.fields.iter().zip(array.as_struct().columns());
            members.try_for_each(|(member, values)| delivered(tally, member, values, row))?;
        }
        DataType::Binary => {
            scalar(tally, column, BASE64_STANDARD.encode(array.as_binary::<i32>().value(row)))
        }
        DataType::Timestamp(_, Some(_)) => {
            scalar(
                tally,
                column,
                array.as_primitive_opt::<TimestampMicrosecondType>()?.value(row).to_string(),
            );
        }
        _ => scalar(tally, column, array_value_to_string(array, row).ok()?),
    }
    Some(())
}

fn found_record(tally: &mut Tally, columns: &[TableFieldSchema], record: &str) -> Option<()> {
    let Row { f: cells } = serde_json::from_str(record).ok()?;
    for (column, cell) in columns.iter().zip(cells) {
        let mut values = vec![cell];
        if is_repeated(column) {
            values = values[0].v.map_or(Ok(vec![]), |items| serde_json::from_str(items.get())).ok()?;
            tally.value(Some(&values.len().to_le_bytes()));
        }
        values.iter().try_for_each(|value| found(tally, column, value))?;
    }
    Some(())
}

fn found(tally: &mut Tally, column: &TableFieldSchema, cell: &Cell) -> Option<()> {
    match (cell.v, type_of(column)) {
        (None, _) => tally.value(None),
        (Some(record), "RECORD") => {
            tally.value(Some(&[]));
            found_record(tally, &column.fields, record.get())?;
        }
        (_, "TIMESTAMP") => scalar(tally, column, micros(&cell.text().ok()??)?.to_string()),
        _ => scalar(tally, column, cell.text().ok()??),
    }
    Some(())
}
