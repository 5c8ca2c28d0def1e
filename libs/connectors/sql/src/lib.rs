//! What the SQL destinations share. A connector describes each column as what it [`Holds`], and says how
//! values travel as a [`Format`]. Matching, exactness and the rules for receipts are decided here, once.

pub mod address;
pub mod canonical;
pub mod check;
mod dialect;
mod encode;
mod format;
mod holds;
mod pipeline;
pub mod receipts;
mod tally;
pub mod text;

use std::time::Duration;

pub use dialect::{Dialect, Parameter, Statement, merge_keys};
pub use encode::fits;
pub use format::{Decimal, Fit, Format, Interval, Moment, Unfit};
pub use holds::{Holds, JsonStore, Kind, Padding, Zone};
pub use pipeline::{Chunk, ChunkLimit, Chunks, Progress};
pub use tally::{Side, Tally};

/// How long a load waits for a lock before it gives up as busy.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
