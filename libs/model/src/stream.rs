//! Streams, and their exports.
//!
//! A stream's log is one numbered run of batches, through all its views and partitions. So an export reads it
//! in order, an old view's records come before a new one's, and retention drops a prefix.

mod position;
mod schema;

pub use position::{Doubt, LogPosition, Position, RowPosition, Sender, StreamProgress, Totals};
pub use schema::{StreamDataType, StreamField, StreamFieldSchema, StreamSchema};

use std::ops::Range;

use crate::export::Guarantee;
use crate::ids::Rid;

pub const MAX_PARTITIONS: u32 = 64;

crate::named_enum! {
    ReplayPolicy, "SCREAMING_SNAKE_CASE" { ExportReplayed, SkipReplayed }
}

crate::named_enum! {
    #[derive(Default)]
    RecordFormat, "SCREAMING_SNAKE_CASE" { #[default] Json, Protobuf }
}

crate::named_enum! {
    #[derive(Default)]
    StreamType, "SCREAMING_SNAKE_CASE" {
        #[default]
        LowLatency,
        /// Exports let records gather, and so commit fewer and larger transactions.
        HighThroughput,
    }
}

crate::requests! {
    pub struct StreamExport {
        pub topic: String,
        /// Required when the source is a stream.
        pub replay_policy: Option<ReplayPolicy>,
        /// By default, the stream's key.
        pub key_field: Option<String>,
        #[serde(default)]
        pub format: RecordFormat,
        #[serde(default)]
        pub delivery: Guarantee,
    }

    /// With no limit, records are kept for ever.
    #[derive(Default, Copy)]
    pub struct Retention {
        pub max_age_seconds: Option<u32>,
        /// Of all the stream's views, before compression.
        pub max_bytes: Option<u64>,
        /// Drops records even if an export has yet to send them. Its status then counts them.
        #[serde(default)]
        pub drop_unsent: bool,
    }
}

crate::records! {
    pub struct Stream {
        pub rid: Rid,
        /// The number of its present view.
        pub view: i64,
        /// The batches from the first up to the next are kept.
        pub first_batch: i64,
        pub next_batch: i64,
        pub kept_bytes: u64,
        pub retention: Retention,
    }

    /// A stream from one replay to the next.
    pub struct StreamView {
        pub rid: Rid,
        /// From 1.
        pub number: i64,
        pub first_batch: i64,
        pub schema: StreamSchema,
        pub stream_type: StreamType,
        pub compressed: bool,
        /// Its records are new ones and no replay, so no export skips them.
        #[serde(default)]
        pub follows_restore: bool,
        /// For each partition: the first offset that is kept, and the one that the next record will get.
        pub start_offsets: Vec<u64>,
        pub end_offsets: Vec<u64>,
    }

    pub struct OffsetRange {
        pub view_rid: Rid,
        pub partition: u32,
        pub start_offset: u64,
        /// Not included.
        pub end_offset: u64,
    }

    /// The records that one job sent.
    #[derive(Default)]
    #[serde(default)]
    pub struct StreamCoverage {
        /// What it sent, skipped, or found dropped.
        pub ranges: Vec<OffsetRange>,
        pub records_skipped: u64,
        pub records_dropped: u64,
        /// Whether records past those counted may have reached the broker: committed just before a crash,
        /// or aborted, which a `read_uncommitted` consumer can see.
        pub may_have_sent_more: bool,
    }

    pub struct StreamStatus {
        /// The records that are still to be dealt with.
        pub lag: u64,
        /// Those of the present view, after any of an earlier view that have records left.
        pub partitions: Vec<PartitionStatus>,
        /// Why it stopped, or the passing fault that it is waiting out.
        pub last_error: Option<String>,
        /// Since the last reset: by `SKIP_REPLAYED`, and by retention before they were sent.
        pub records_skipped: u64,
        pub records_dropped: u64,
        pub warnings: Vec<String>,
    }

    pub struct PartitionStatus {
        pub view_rid: Rid,
        pub partition: u32,
        /// The offset of the next record to send.
        pub position: u64,
        pub end_offset: u64,
        pub lag: u64,
    }
}

/// Consecutive records of one partition, packed as they are stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PackedRecords {
    pub partition: u32,
    pub count: u64,
    /// Before compression.
    pub size: u64,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub number: i64,
    pub view: i64,
    pub first_offset: u64,
    pub records: PackedRecords,
}

impl Stream {
    /// With no view yet.
    pub fn new(rid: Rid, retention: Retention) -> Self {
        Self { rid, view: 0, first_batch: 0, next_batch: 0, kept_bytes: 0, retention }
    }

    /// Whether retention lets go of the oldest batch, given its age.
    pub fn has_outlived(&self, age_micros: i64) -> bool {
        self.retention.max_age_seconds.is_some_and(|most| age_micros >= i64::from(most) * 1_000_000)
            || self.retention.max_bytes.is_some_and(|most| self.kept_bytes > most)
    }
}

impl StreamView {
    /// A view with no records, to follow the stream's present one.
    pub fn next(of: &Stream, schema: StreamSchema, partitions: u32) -> Self {
        Self {
            rid: Rid::generate("view"),
            number: of.view + 1,
            first_batch: of.next_batch,
            schema,
            stream_type: StreamType::default(),
            compressed: false,
            follows_restore: false,
            start_offsets: vec![0; partitions as usize],
            end_offsets: vec![0; partitions as usize],
        }
    }

    pub fn partitions(&self) -> u32 {
        self.end_offsets.len() as u32
    }
}

/// Where a record lies in a buffer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    pub key: Option<Range<usize>>,
    pub value: Range<usize>,
}
