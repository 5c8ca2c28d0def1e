//! Compares a table with rows, both as the text that the server gives its clients.

use std::borrow::Cow;

use arrow::datatypes::Schema;
use futures::stream::BoxStream;
use mysql_async::Value;
use mysql_async::prelude::Queryable;
use outgate_connector::Result;
use outgate_connector::tables::Rows;
use outgate_model::review::Verification;
use outgate_sql::check::{Column, no_such_table};
use outgate_sql::{ChunkLimit, Chunks, Fit, Format, Holds, Moment, Side, Tally, canonical, text};

use crate::catalog::{self, DIALECT, Name};
use crate::errors::failure;
use crate::session::Session;

const CHUNK_BYTES: usize = 1 << 20;
const NULL: u64 = u64::MAX;

pub async fn compare(
    mut session: Session,
    name: &Name,
    schema: &Schema,
    rows: BoxStream<'static, Result<Rows>>,
) -> Result<Verification> {
    let table = catalog::find(&mut session, name).await?.ok_or_else(|| no_such_table(&name.to_string()))?;
    let columns = table.shape.compared(&name.to_string(), schema)?;
    let mut tally = Tally::default();
    {
        let list: String = columns.iter().map(|column| format!("{}, ", selected(column))).collect();
        let select = format!("SELECT {list}1 FROM {}", name.sql());
        let mut found = session.conn.query_iter(select).await.map_err(failure)?;
        while let Some(row) = found.next().await.map_err(failure)? {
            for (place, column) in columns.iter().enumerate() {
                let value =
                    if let Some(Value::Bytes(bytes)) = row.as_ref(place) { Some(&bytes[..]) } else { None };
                tally.value(value.map(|value| spelled(&column.holds, value)).as_deref());
            }
            tally.end_row(Side::Found);
        }
    }
    let mut chunks = Chunks::encode::<Counted>(rows, columns.clone(), ChunkLimit::bytes(CHUNK_BYTES));
    while let Some(chunk) = chunks.next().await? {
        let mut values = values(&chunk.bytes);
        for _ in 0..chunk.rows {
            for (column, value) in columns.iter().zip(&mut values) {
                tally.value(value.map(|value| spelled(&column.holds, value)).as_deref());
            }
            tally.end_row(Side::Delivered);
        }
    }
    Ok(tally.finish())
}

/// A `bit` would come as a byte, and a `float` with only six digits.
fn selected(column: &Column) -> String {
    let name = DIALECT.name(&column.name);
    if matches!(column.holds, Holds::Boolean | Holds::Float32) { format!("{name} + 0e0") } else { name }
}

fn spelled<'a>(holds: &Holds, value: &'a [u8]) -> Cow<'a, [u8]> {
    let Ok(text) = str::from_utf8(value) else { return value.into() };
    let respelled = match holds {
        Holds::Integer { .. } | Holds::Decimal(_) => canonical::decimal(text),
        Holds::Float32 | Holds::Float64 => canonical::float(text),
        Holds::Time { .. } | Holds::Timestamp { .. } => return canonical::time(text).as_bytes().into(),
        Holds::AnyOf(choices) => match choices.first() {
            Some(Holds::Boolean) => canonical::decimal(text),
            Some(Holds::Nested(_)) => canonical::json(text),
            _ => return value.into(),
        },
        _ => return value.into(),
    };
    respelled.into_bytes().into()
}

/// Each value as its length, then its text.
struct Counted;

impl Format for Counted {
    fn null(out: &mut Vec<u8>) {
        out.extend(NULL.to_ne_bytes());
    }

    fn boolean(out: &mut Vec<u8>, value: bool) {
        Self::integer(out, value.into(), 8);
    }

    fn integer(out: &mut Vec<u8>, value: i64, _bits: u8) {
        sized(out, value.to_string().as_bytes());
    }

    fn float64(out: &mut Vec<u8>, value: f64) -> Fit {
        Self::text(out, &format!("{value:e}"))
    }

    fn text(out: &mut Vec<u8>, value: &str) -> Fit {
        Self::bytes(out, value.as_bytes())
    }

    fn bytes(out: &mut Vec<u8>, value: &[u8]) -> Fit {
        sized(out, value);
        Ok(())
    }

    fn framed(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Fit) -> Fit {
        let mut value = vec![];
        write(&mut value).and_then(|()| Self::bytes(out, &value))
    }

    fn timestamp(out: &mut Vec<u8>, value: Moment, _zoned: bool) -> Fit {
        Self::framed(out, |out| text::timestamp(out, value, b' ', ""))
    }
}

fn sized(out: &mut Vec<u8>, value: &[u8]) {
    out.extend((value.len() as u64).to_ne_bytes());
    out.extend_from_slice(value);
}

fn values(mut bytes: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || match u64::from_ne_bytes(bytes.split_off(..8)?.try_into().ok()?) {
        NULL => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    })
}
