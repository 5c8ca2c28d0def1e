//! Reading a table, or the result of a query.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use outgate_model::ids::Rid;
use outgate_model::import::{BigqueryImport, CursorValue};
use outgate_model::parsing::GivenField;
use outgate_model::place::Place;

use crate::Result;

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub config: &'a BigqueryImport,
    /// Only the rows whose incremental column is null, or has at least this value.
    pub from: Option<CursorValue>,
}

/// What is known of a result before any of it has moved.
pub struct Outline {
    pub fields: Vec<GivenField>,
    /// The tables that it is read from, or more than those.
    pub places: Vec<Place>,
}

/// One attempt at a job. What a read makes at the source is named after it.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub job: &'a Rid,
    pub attempt: i64,
}

/// Whole rows as JSON Lines, perhaps gzipped. A null is left out, and `null` is JSON's own.
pub type Part = BoxStream<'static, Result<Bytes>>;

pub struct Rowset {
    /// They can be read side by side.
    pub parts: BoxStream<'static, Result<Part>>,
    pub row_count: Option<u64>,
}

#[async_trait]
pub trait TableSource: Send + Sync {
    /// Refuses what cannot be read, and any statement that would write. It runs nothing.
    async fn outline(&self, wanted: Wanted<'_>) -> Result<Outline>;

    /// Fails if the result no longer has the outline's fields. Whatever comes of it, call `clean_up` afterwards.
    async fn read(&self, wanted: Wanted<'_>, outline: &Outline, reader: Reader<'_>) -> Result<Rowset>;

    /// At most `limit` rows. It leaves nothing at the source.
    async fn first_rows(&self, wanted: Wanted<'_>, outline: &Outline, limit: usize) -> Result<Bytes>;

    /// Stops what that attempt and earlier ones began, and removes what they made.
    async fn clean_up(&self, config: &BigqueryImport, reader: Reader<'_>) -> Result<()>;
}
