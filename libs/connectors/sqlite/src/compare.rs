//! Compares a table with rows, as its columns' affinity would store them.

use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use outgate_connector::Result;
use outgate_connector::tables::Rows;
use outgate_model::review::Verification;
use outgate_sql::check::{Column, no_such_table};
use outgate_sql::{ChunkLimit, Chunks, Holds, Kind, Side, Tally};
use rusqlite::types::ValueRef;

use crate::Sqlite;
use crate::catalog::{self, DIALECT};
use crate::cells::{self, Cells};
use crate::errors::failure;

const CHUNK_BYTES: usize = 1 << 20;

pub async fn compare(
    file: &Sqlite,
    table: &str,
    schema: &SchemaRef,
    rows: BoxStream<'static, Result<Rows>>,
) -> Result<Verification> {
    let name = table.to_owned();
    let found = file.read(move |db| catalog::find(db, &name)).await?.ok_or_else(|| no_such_table(table))?;
    let columns = found.shape.compared(table, schema)?;
    let is_decimal = schema.fields().iter().map(|field| matches!(Kind::of(field), Kind::Decimal { .. }));
    let are_rounded: Vec<_> = is_decimal.zip(&columns).map(|(is, column)| is && is_numeric(column)).collect();
    let names = columns.iter().map(|column| format!("{}, ", DIALECT.name(&column.name)));
    let select = format!("SELECT {}1 FROM {}", names.collect::<String>(), DIALECT.name(table));

    let (mut tally, mut chunks) =
        (Tally::default(), Chunks::encode::<Cells>(rows, columns, ChunkLimit::bytes(CHUNK_BYTES)));
    while let Some(chunk) = chunks.next().await? {
        let mut values = cells::values(&chunk.bytes);
        for _ in 0..chunk.rows {
            are_rounded
                .iter()
                .zip(&mut values)
                .for_each(|(is_rounded, value)| count(&mut tally, value, *is_rounded));
            tally.end_row(Side::Delivered);
        }
    }
    let read = move |db: &rusqlite::Connection| {
        let mut statement = db.prepare(&select)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            for (place, is_rounded) in are_rounded.iter().enumerate() {
                count(&mut tally, row.get_ref(place)?, *is_rounded);
            }
            tally.end_row(Side::Found);
        }
        Ok(tally.finish())
    };
    file.read(move |db| read(db).map_err(failure)).await
}

/// Whether it turns text that looks like a number into one.
fn is_numeric(column: &Column) -> bool {
    let Holds::AnyOf(choices) = &column.holds else { return false };
    !choices.iter().any(|holds| matches!(holds, Holds::Text { .. }))
}

/// `is_rounded` says that a decimal is kept as a double, which has 15 of its digits.
fn count(tally: &mut Tally, value: ValueRef<'_>, is_rounded: bool) {
    let number = value.as_str().ok().filter(|_| is_rounded).and_then(|text| text.parse().ok());
    let (class, bytes) = match number.map_or(value, ValueRef::Real) {
        ValueRef::Null => return tally.value(None),
        ValueRef::Integer(whole) => (b'n', whole.to_string().into_bytes()),
        // A whole double is stored as an integer.
        ValueRef::Real(real) if real.fract() == 0.0 => (b'n', format!("{:.0}", real + 0.0).into_bytes()),
        ValueRef::Real(real) if is_rounded => (b'n', format!("{real:.14e}").into_bytes()),
        ValueRef::Real(real) => (b'r', real.to_le_bytes().to_vec()),
        ValueRef::Text(text) => (b't', text.to_vec()),
        ValueRef::Blob(blob) => (b'b', blob.to_vec()),
    };
    tally.value(Some(&[class]));
    tally.value(Some(&bytes));
}
