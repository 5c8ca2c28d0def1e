//! Compares two sets of rows in constant memory, whatever their order.

use outgate_model::review::{Found, Verification};
use sha2::{Digest, Sha256};

/// Differences that share a bucket can count as fewer, though never as none.
const BUCKETS: usize = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Delivered,
    Found,
}

/// Each row's hash is added to one bucket, or taken from it, so the rows that both sides have cancel out.
pub struct Tally {
    /// Random, so that nobody can choose rows whose hashes add up to those of others.
    keyed: Sha256,
    row: Sha256,
    counts: Vec<i64>,
    sums: Vec<u128>,
    delivered: u64,
}

impl Default for Tally {
    fn default() -> Self {
        let keyed = Sha256::new_with_prefix(uuid::Uuid::new_v4());
        Self { row: keyed.clone(), keyed, counts: vec![0; BUCKETS], sums: vec![0; BUCKETS], delivered: 0 }
    }
}

impl Tally {
    /// The next value of the row, spelled alike on both sides. `None` is a null.
    pub fn value(&mut self, value: Option<&[u8]>) {
        self.row.update(value.map_or(u64::MAX, |bytes| bytes.len() as u64).to_le_bytes());
        self.row.update(value.unwrap_or_default());
    }

    pub fn end_row(&mut self, side: Side) {
        let digest = std::mem::replace(&mut self.row, self.keyed.clone()).finalize();
        let number = |bytes: &[u8]| bytes.iter().fold(0, |all: u128, byte| all << 8 | u128::from(*byte));
        let (bucket, hash) = (number(&digest[..4]) as usize % BUCKETS, number(&digest[16..]));
        let (count, hash) = if side == Side::Delivered { (1, hash) } else { (-1, hash.wrapping_neg()) };
        self.counts[bucket] += count;
        self.sums[bucket] = self.sums[bucket].wrapping_add(hash);
        self.delivered += u64::from(side == Side::Delivered);
    }

    pub fn finish(self) -> Verification {
        let (mut absent, mut unexpected) = (0, 0);
        for (count, sum) in self.counts.into_iter().zip(self.sums) {
            let swapped = u64::from(count == 0 && sum != 0);
            absent += count.max(0).unsigned_abs() + swapped;
            unexpected += count.min(0).unsigned_abs() + swapped;
        }
        let changed = absent.min(unexpected);
        Verification {
            delivered: self.delivered,
            missing: Found::rows(absent - changed),
            changed: Found::rows(changed),
            extra: Found::rows(unexpected - changed),
            unchecked_columns: vec![],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(delivered: &[[Option<&str>; 2]], found: &[[Option<&str>; 2]]) -> [u64; 3] {
        let mut tally = Tally::default();
        for (side, rows) in [(Side::Delivered, delivered), (Side::Found, found)] {
            for row in rows {
                row.iter().for_each(|value| tally.value(value.map(str::as_bytes)));
                tally.end_row(side);
            }
        }
        let found = tally.finish();
        [found.missing.count, found.changed.count, found.extra.count]
    }

    #[test]
    fn order_is_no_difference_and_repeats_nulls_and_borders_are() {
        let (a, b) = ([Some("a"), Some("b")], [Some(""), None]);
        assert_eq!(compare(&[a, b, a], &[a, a, b]), [0, 0, 0]);
        assert_eq!(compare(&[a, b, a], &[b]), [2, 0, 0]);
        assert_eq!(compare(&[a], &[a, a]), [0, 0, 1]);
        assert_eq!(compare(&[a], &[[Some("ab"), Some("")]]), [0, 1, 0]);
        assert_eq!(compare(&[b], &[[None, Some("")]]), [0, 1, 0]);
    }
}
