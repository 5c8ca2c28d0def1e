//! How far an export to a topic has come, and how a restart finds that out.

use std::ops::Range;

use super::{OffsetRange, ReplayPolicy, Stream, StreamView};
use crate::ids::Rid;

crate::records! {
    /// What the store knows of an export to a topic.
    #[derive(Default)]
    #[serde(default)]
    pub struct StreamProgress {
        pub position: Position,
        /// Whether the destination may be further on. It is set before anything is sent, and only once the
        /// destination holds a position, so that finding none there means that it was forgotten.
        pub unsettled: bool,
        pub sender: Option<Sender>,
        /// The store came from a backup, so a destination that is further on has records that it has lost.
        pub is_restored: bool,
    }

    /// The last job that sent. All that lies between its start and the export's position is its work.
    pub struct Sender {
        pub job_rid: Rid,
        pub began_at: Position,
        /// Whether it may have sent records that it did not commit.
        pub has_aborted: bool,
    }

    /// Commits with the records, as JSON. With [`super::MAX_PARTITIONS`], it stays under Kafka's 4 KiB.
    #[derive(Default)]
    #[serde(default)]
    pub struct Position {
        /// That of the export, which rises with each reset.
        pub generation: i64,
        pub commits: u64,
        pub totals: Totals,
        /// Of a stream. Absent until the first start, or a replay or a drop that comes before it.
        pub log: Option<LogPosition>,
        /// Of a dataset, while a run is part of the way through.
        pub rows: Option<RowPosition>,
    }

    /// Since the last reset.
    #[derive(Default, Copy)]
    #[serde(default)]
    pub struct Totals {
        pub records: u64,
        pub bytes: u64,
        /// By `SKIP_REPLAYED`.
        pub skipped: u64,
        /// By retention, before they were sent.
        pub dropped: u64,
    }

    pub struct LogPosition {
        /// The first batch that is not wholly dealt with.
        pub batch: i64,
        pub view: i64,
        /// For each partition of that view, the first offset that is not dealt with.
        pub offsets: Vec<u64>,
        /// For each partition number, one more than the highest offset ever sent, from any view.
        pub high_water: Vec<u64>,
    }

    /// A place in the files that were pending. They go in the order of their transactions, so later additions
    /// leave it where it is.
    #[derive(Copy)]
    pub struct RowPosition {
        /// The end of the view that they were read from.
        pub view_end: i64,
        /// So many files are wholly sent, and so many rows of the next.
        pub files: usize,
        pub rows: u64,
    }
}

/// Why neither the store nor the destination can say where an export stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// The destination may have committed more than the store knows, and no longer says how much.
    Forgotten,
    /// The destination is further on than this store ever let it go.
    Unknown,
}

impl StreamProgress {
    /// Where to go on from, given the position that the destination holds.
    pub fn settle(&self, held: Option<Position>) -> Result<Position, Doubt> {
        let stored = &self.position;
        let order = |position: &Position| (position.generation, position.commits);
        match held.filter(|held| order(held) >= order(stored)) {
            Some(held) if order(&held) == order(stored) => Ok(stored.clone()),
            Some(held) if self.unsettled && !self.is_restored && held.generation == stored.generation => {
                Ok(held)
            }
            Some(_) => Err(Doubt::Unknown),
            None if self.unsettled || (self.is_restored && stored.commits > 0) => Err(Doubt::Forgotten),
            None => Ok(stored.clone()),
        }
    }
}

impl LogPosition {
    /// Before the first record that is kept of the stream's present view.
    pub fn start_of(stream: &Stream, view: &StreamView) -> Self {
        let batch = view.first_batch.max(stream.first_batch);
        Self { batch, view: view.number, offsets: view.start_offsets.clone(), high_water: vec![] }
    }

    /// As if everything published so far had been sent. `view` is the stream's present one.
    pub fn end_of(stream: &Stream, view: &StreamView) -> Self {
        let ends = view.end_offsets.clone();
        Self { batch: stream.next_batch, view: view.number, offsets: ends.clone(), high_water: ends }
    }

    /// The first offset in a partition of any view that is not dealt with.
    pub fn offset_in(&self, view: &StreamView, partition: usize) -> u64 {
        let offsets = match view.number.cmp(&self.view) {
            std::cmp::Ordering::Less => &view.end_offsets[..],
            std::cmp::Ordering::Equal => &self.offsets,
            std::cmp::Ordering::Greater => &[],
        };
        offsets.get(partition).copied().unwrap_or(0)
    }

    /// Moves past what retention has dropped, and counts it. `views` start at this position's.
    pub fn pass_dropped(&mut self, stream: &Stream, views: &[StreamView]) -> u64 {
        let mut dropped = 0;
        for view in views.iter().filter(|view| view.first_batch < stream.first_batch) {
            self.enter(view);
            for (offset, start) in self.offsets.iter_mut().zip(&view.start_offsets) {
                dropped += start.saturating_sub(*offset);
                *offset = (*offset).max(*start);
            }
        }
        self.batch = self.batch.max(stream.first_batch);
        dropped
    }

    /// Takes up a batch: how many of its records the policy skips, and the offsets to send.
    pub fn begin_batch(
        &mut self,
        view: &StreamView,
        partition: usize,
        end: u64,
        policy: ReplayPolicy,
    ) -> (u64, Range<u64>) {
        self.enter(view);
        let next = *slot(&mut self.offsets, partition);
        let first = match policy {
            ReplayPolicy::ExportReplayed => next,
            ReplayPolicy::SkipReplayed => next.max(end.min(*slot(&mut self.high_water, partition))),
        };
        *slot(&mut self.offsets, partition) = first;
        (first - next, first..end)
    }

    /// Notes that the next `count` records of a partition are sent.
    pub fn advance(&mut self, partition: usize, count: u64) {
        let offset = slot(&mut self.offsets, partition);
        *offset += count;
        if count > 0 {
            let high = slot(&mut self.high_water, partition);
            *high = (*high).max(*offset);
        }
    }

    /// The offsets from this position up to a later one.
    pub fn ranges_to(&self, later: &Self, views: &[StreamView]) -> Vec<OffsetRange> {
        let partitions = views.iter().flat_map(|view| (0..view.end_offsets.len()).map(move |at| (view, at)));
        let ranges = partitions.map(|(view, partition)| OffsetRange {
            view_rid: view.rid.clone(),
            partition: partition as u32,
            start_offset: self.offset_in(view, partition),
            end_offset: later.offset_in(view, partition),
        });
        ranges.filter(|range| range.start_offset < range.end_offset).collect()
    }

    fn enter(&mut self, view: &StreamView) {
        if view.number > self.view {
            self.view = view.number;
            if view.follows_restore {
                self.high_water.clear();
            }
            self.offsets = vec![0; view.end_offsets.len()];
        }
    }
}

fn slot(offsets: &mut Vec<u64>, partition: usize) -> &mut u64 {
    offsets.resize(offsets.len().max(partition + 1), 0);
    &mut offsets[partition]
}

#[cfg(test)]
mod tests {
    use super::super::{MAX_PARTITIONS, StreamSchema};
    use super::*;

    fn view(number: i64, first_batch: i64, starts: &[u64], ends: &[u64]) -> StreamView {
        StreamView {
            rid: format!("view{number}").into(),
            number,
            first_batch,
            schema: StreamSchema { fields: vec![], key_field_names: None, change_data_capture: None },
            stream_type: Default::default(),
            compressed: false,
            follows_restore: false,
            start_offsets: starts.to_vec(),
            end_offsets: ends.to_vec(),
        }
    }

    #[test]
    fn a_restart_goes_on_only_from_a_position_that_is_certain() {
        let at = |(generation, commits)| Position { generation, commits, ..Position::default() };
        let cases = [
            (false, None, Ok((1, 5))),
            (false, Some((0, 9)), Ok((1, 5))),
            (false, Some((1, 4)), Ok((1, 5))),
            (false, Some((1, 5)), Ok((1, 5))),
            (false, Some((1, 6)), Err(Doubt::Unknown)),
            (false, Some((2, 0)), Err(Doubt::Unknown)),
            (true, None, Err(Doubt::Forgotten)),
            (true, Some((0, 9)), Err(Doubt::Forgotten)),
            (true, Some((1, 4)), Err(Doubt::Forgotten)),
            (true, Some((1, 5)), Ok((1, 5))),
            (true, Some((1, 8)), Ok((1, 8))),
            (true, Some((2, 0)), Err(Doubt::Unknown)),
        ];
        for (unsettled, held, expected) in cases {
            let progress = StreamProgress { position: at((1, 5)), unsettled, ..Default::default() };
            assert_eq!(progress.settle(held.map(at)), expected.map(at), "{unsettled} {held:?}");
        }
    }

    #[test]
    fn skipping_remembers_partitions_that_a_view_in_between_lacked() {
        let views = [view(1, 0, &[0, 0], &[5, 7]), view(2, 2, &[0], &[3]), view(3, 3, &[0; 3], &[6, 9, 2])];
        let mut position =
            LogPosition::start_of(&Stream::new("stream".into(), Default::default()), &views[0]);
        let mut steps = vec![];
        for view in &views {
            for (partition, end) in view.end_offsets.iter().enumerate() {
                let (skipped, send) = position.begin_batch(view, partition, *end, ReplayPolicy::SkipReplayed);
                position.advance(partition, send.end - send.start);
                steps.push((skipped, send));
            }
        }
        assert_eq!(steps, [(0, 0..5), (0, 0..7), (3, 3..3), (5, 5..6), (7, 7..9), (0, 0..2)]);
    }

    #[test]
    fn dropped_records_are_counted_across_views() {
        let views = [view(1, 0, &[5, 7], &[5, 7]), view(2, 4, &[2], &[6]), view(3, 9, &[0], &[1])];
        let stream = Stream { first_batch: 5, ..Stream::new("stream".into(), Default::default()) };
        let mut position = LogPosition { batch: 1, view: 1, offsets: vec![4, 0], high_water: vec![4] };
        assert_eq!(position.pass_dropped(&stream, &views), 1 + 7 + 2);
        assert_eq!(position, LogPosition { batch: 5, view: 2, offsets: vec![2], high_water: vec![4] });
        assert_eq!(position.pass_dropped(&stream, &views[1..]), 0);
    }

    #[test]
    fn the_largest_position_fits_kafkas_offset_metadata() {
        let (most, offsets) = (u64::MAX, vec![u64::MAX; MAX_PARTITIONS as usize]);
        let log =
            LogPosition { batch: i64::MAX, view: i64::MAX, offsets: offsets.clone(), high_water: offsets };
        let totals = Totals { records: most, bytes: most, skipped: most, dropped: most };
        let position = Position { generation: i64::MAX, commits: most, totals, log: Some(log), rows: None };
        assert!(serde_json::to_string(&position).unwrap().len() < 4096);
    }
}
