//! Compares a table with rows, both in the binary format.

use std::borrow::Cow;
use std::pin::pin;

use arrow::datatypes::Schema;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use outgate_connector::Result;
use outgate_connector::tables::Rows;
use outgate_model::review::Verification;
use outgate_sql::check::{Column, no_such_table};
use outgate_sql::{ChunkLimit, Chunks, Holds, JsonStore, LOCK_TIMEOUT, Padding, Side, Tally, canonical};

use crate::binary::{self, Binary, COPY_HEADER};
use crate::catalog::{DIALECT, Name, Relation};
use crate::errors::failure;
use crate::session::Session;

const CHUNK_BYTES: usize = 256 << 10;

pub async fn compare(
    session: &Session,
    name: &Name,
    schema: &Schema,
    rows: BoxStream<'static, Result<Rows>>,
) -> Result<Verification> {
    let table = Relation::find(session, name).await?.ok_or_else(|| no_such_table(&name.to_string()))?;
    let columns = table.shape(session).await?.compared(&name.to_string(), schema)?;
    let (mut tally, mut chunks) =
        (Tally::default(), Chunks::encode::<Binary>(rows, columns.clone(), ChunkLimit::bytes(CHUNK_BYTES)));
    while let Some(chunk) = chunks.next().await? {
        count(&mut tally, Side::Delivered, &columns, &chunk.bytes);
    }

    session.begin(LOCK_TIMEOUT).await?;
    let list = DIALECT.names(columns.iter().map(|column| &column.name));
    let copy = format!("COPY (SELECT {list} FROM {}) TO STDOUT (FORMAT binary)", table.own_rows(name));
    let mut messages = pin!(session.client.copy_out(&copy).await.map_err(failure)?);
    // The server sends one row in each message, and the header with the first.
    while let Some(message) = messages.try_next().await.map_err(failure)? {
        let row = message.strip_prefix(COPY_HEADER).unwrap_or(&message);
        if columns.is_empty() && row == [0, 0] {
            tally.end_row(Side::Found);
        }
        count(&mut tally, Side::Found, &columns, row);
    }
    session.run("ROLLBACK").await?;
    Ok(tally.finish())
}

fn count(tally: &mut Tally, side: Side, columns: &[Column], rows: &[u8]) {
    for (value, (place, column)) in
        binary::values(rows, columns.len()).zip(columns.iter().enumerate().cycle())
    {
        tally.value(value.map(|value| spelled(&column.holds, value)).as_deref());
        if place + 1 == columns.len() {
            tally.end_row(side);
        }
    }
}

/// Undoes what the server does to a value that it keeps exactly.
fn spelled<'a>(holds: &Holds, value: &'a [u8]) -> Cow<'a, [u8]> {
    let respelled = match holds {
        Holds::Decimal(_) => numeric(value),
        Holds::Text { padding: Padding::Added, .. } => {
            str::from_utf8(value).ok().map(|text| text.trim_end_matches(' ').into())
        }
        Holds::AnyOf(choices) if matches!(choices.first(), Some(Holds::Nested(JsonStore::Parsed))) => {
            value.get(1..).and_then(|text| str::from_utf8(text).ok()).map(|text| canonical::json(text).into())
        }
        Holds::Array { element, .. } => array(element, value),
        _ => None,
    };
    respelled.map_or(value.into(), Cow::Owned)
}

/// Without its display scale, and the groups of zeros at either end.
fn numeric(value: &[u8]) -> Option<Vec<u8>> {
    const NEGATIVE: [u8; 2] = [0x40, 0];
    let ([_, weight, sign, _], all) = value.as_chunks::<2>().0.split_first_chunk()?;
    let Some(first) = all.iter().position(|group| *group != [0; 2]) else {
        return Some(if *sign == NEGATIVE { [0; 2] } else { *sign }.into());
    };
    let last = all.iter().rposition(|group| *group != [0; 2])?;
    let weight = i16::from_be_bytes(*weight).wrapping_sub(first as i16).to_be_bytes();
    Some([sign, &weight, all.get(first..=last)?.as_flattened()].concat())
}

/// Without its flags. An empty array comes back with no dimension.
fn array(element: &Holds, mut value: &[u8]) -> Option<Vec<u8>> {
    let word = |bytes: &mut &[u8]| Some(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let dimensions = usize::try_from(word(&mut value)?).ok()?;
    let bounds = value.split_off(..8 + 8 * dimensions)?.get(8..)?;
    let mut out = if value.is_empty() { vec![] } else { bounds.to_vec() };
    while let Some(length) = word(&mut value) {
        let Ok(length) = usize::try_from(length) else {
            out.extend(usize::MAX.to_be_bytes());
            continue;
        };
        let item = spelled(element, value.split_off(..length)?);
        out.extend(item.len().to_be_bytes());
        out.extend(&*item);
    }
    Some(out)
}
