//! Tells the rows that an incremental import has brought from those that it has not.
//!
//! A run reads the rows at or above the highest value so far, and those with null. Rows that came before can only be
//! at that value or null, and are known by their fingerprints, each as often as it came.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{cast, filter_record_batch, max};
use arrow::datatypes::{DataType, Int64Type, Schema};
use arrow::error::ArrowError;
use futures::TryStreamExt;
use outgate_engine::{Failure, Result};
use outgate_lake::{Lake, PendingBlob, as_text};
use outgate_model::import::{Cursor, CursorValue};
use sha2::{Digest, Sha256};

type Fingerprint = [u8; 16];

/// They are held in memory.
const MOST_FINGERPRINTS: usize = 2_000_000;

/// Sorted, each with whether this run has met its row.
#[derive(Default)]
struct Earlier(Vec<(Fingerprint, bool)>);

impl Earlier {
    fn meet(&mut self, fingerprint: Fingerprint) -> bool {
        let first_unmet = self
            .0
            .partition_point(|(known, is_met)| *known < fingerprint || (*known == fingerprint && *is_met));
        self.0
            .get_mut(first_unmet)
            .filter(|(known, _)| *known == fingerprint)
            .map(|(_, is_met)| *is_met = true)
            .is_some()
    }
}

pub(super) struct Sieve {
    position: usize,
    is_timestamp: bool,
    start: Option<i64>,
    highest: Option<i64>,
    earlier_ties: Earlier,
    earlier_nulls: Earlier,
    /// Of this run's rows at `highest`.
    ties: Vec<Fingerprint>,
    nulls: Vec<Fingerprint>,
    has_too_many_ties: bool,
}

fn unfit(cause: String) -> Failure {
    Failure::refused("InvalidIncrementalColumn", cause)
}

fn arrow_failure(error: ArrowError) -> Failure {
    Failure::refused("Internal", format!("Rows could not be compared: {error}. Please report it."))
}

/// A column that is added to the table later is null or empty in the earlier rows, and does not change theirs.
fn fingerprints(rows: &RecordBatch) -> Result<Vec<Fingerprint>> {
    let texts = as_text(rows, &|_| "In a row".to_owned())?;
    let mut columns: Vec<_> = rows.schema_ref().fields().iter().zip(&texts).collect();
    columns.sort_by_key(|(field, _)| field.name());
    let of_row = |row: usize| {
        let mut digest = Sha256::new();
        for (field, texts) in columns.iter().filter(|(_, texts)| texts.is_valid(row)) {
            if !field.data_type().is_nested() || texts.value(row) != "[]" {
                for text in [field.name(), texts.value(row)] {
                    digest.update((text.len() as u64).to_le_bytes());
                    digest.update(text);
                }
            }
        }
        digest.finalize().first_chunk().copied().unwrap_or_default()
    };
    Ok((0..rows.num_rows()).map(of_row).collect())
}

impl Sieve {
    pub async fn new(lake: &Lake, schema: &Schema, column: &str, cursor: Option<&Cursor>) -> Result<Self> {
        let found =
            schema.fields().iter().enumerate().find(|(_, field)| field.name().eq_ignore_ascii_case(column));
        let (position, field) = found.ok_or_else(|| {
            unfit(format!("The result has no column `{column}`. Correct `incrementalColumn`."))
        })?;
        let is_timestamp = matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
        if !is_timestamp && *field.data_type() != DataType::Int64 {
            return Err(unfit(format!(
                "`{column}` is neither INTEGER nor TIMESTAMP. Choose another, or cast it in a query."
            )));
        }
        let highest = cursor.and_then(|cursor| cursor.highest);
        if highest.is_some_and(|highest| highest.is_timestamp != is_timestamp) {
            return Err(unfit(format!("`{column}` has had its type changed. Reset the import.")));
        }
        let (mut ties, mut nulls) = (vec![], vec![]);
        if let Some(Cursor { seen, tie_count, .. }) = cursor {
            let bytes = lake.read(seen, 0..seen.size).try_collect::<Vec<_>>().await?.concat();
            ties = bytes.as_chunks().0.iter().map(|fingerprint| (*fingerprint, false)).collect();
            nulls = ties.split_off(ties.len().min(*tie_count as usize));
            ties.shrink_to_fit();
        }
        let (start, earlier_ties, earlier_nulls) =
            (highest.map(|highest| highest.number), Earlier(ties), Earlier(nulls));
        Ok(Self {
            position,
            is_timestamp,
            start,
            highest: start,
            earlier_ties,
            earlier_nulls,
            ties: vec![],
            nulls: vec![],
            has_too_many_ties: false,
        })
    }

    /// Those of the rows that no earlier run has brought.
    pub fn new_rows(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let values: ArrayRef = cast(batch.column(self.position), &DataType::Int64).map_err(arrow_failure)?;
        let values: &Int64Array = values.as_primitive::<Int64Type>();
        if max(values) > self.highest {
            (self.highest, self.ties, self.has_too_many_ties) = (max(values), vec![], false);
        }
        let is_at_an_edge = |value: Option<i64>| {
            value.is_none() || value == self.start || (value == self.highest && !self.has_too_many_ties)
        };
        let at_edges: BooleanArray = values.iter().map(|value| Some(is_at_an_edge(value))).collect();
        let prints = fingerprints(&filter_record_batch(batch, &at_edges).map_err(arrow_failure)?)?;
        let mut is_new = vec![true; batch.num_rows()];
        for (row, print) in at_edges.values().set_indices().zip(prints) {
            let value = values.is_valid(row).then(|| values.value(row));
            is_new[row] = match value {
                None => !self.earlier_nulls.meet(print),
                _ => value != self.start || !self.earlier_ties.meet(print),
            };
            match value.filter(|_| is_new[row]) {
                None if is_new[row] => self.nulls.push(print),
                Some(value) if Some(value) == self.highest => self.ties.push(print),
                _ => {}
            }
        }
        // A higher value may yet come.
        if self.ties.len() > MOST_FINGERPRINTS {
            (self.ties, self.has_too_many_ties) = (vec![], true);
        }
        if self.nulls.len() + self.earlier_nulls.0.len() > MOST_FINGERPRINTS {
            return Err(too_many());
        }
        filter_record_batch(batch, &is_new.into()).map_err(arrow_failure)
    }

    /// The next cursor, unless this run has brought nothing.
    pub async fn finish(self, lake: &Lake, dataset: String) -> Result<Option<(Cursor, PendingBlob)>> {
        let Self { mut ties, mut nulls, earlier_ties, earlier_nulls, highest, is_timestamp, .. } = self;
        if ties.is_empty() && nulls.is_empty() && !self.has_too_many_ties {
            return Ok(None);
        }
        ties.extend(earlier_ties.0.into_iter().filter(|_| highest == self.start).map(|(print, _)| print));
        nulls.extend(earlier_nulls.0.into_iter().map(|(print, _)| print));
        if self.has_too_many_ties || ties.len() + nulls.len() > MOST_FINGERPRINTS {
            return Err(too_many());
        }
        let (tie_count, mut writer) = (ties.len() as u64, lake.writer().await?);
        for mut prints in [ties, nulls] {
            prints.sort_unstable();
            writer.write(prints.into_flattened().into()).await?;
        }
        let (blob, highest) =
            (writer.finish_pending().await?, highest.map(|number| CursorValue { number, is_timestamp }));
        Ok(Some((Cursor { dataset, highest, seen: blob.blob().clone(), tie_count }, blob)))
    }
}

fn too_many() -> Failure {
    unfit(format!(
        "More than {MOST_FINGERPRINTS} rows have null or the highest value in the incremental column. Choose a finer column, \
         or leave the nulls out in a query."
    ))
}
