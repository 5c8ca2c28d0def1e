//! Dataset bytes, and table files as Arrow batches.
//!
//! A value is handed on exactly as its file holds it, or the read fails and says where. Whatever layouts
//! the files use, batches come in the few of [`plain_schema`].

mod blob;
mod blob_file;
mod checksums;
mod download;
mod error;
mod hive;
mod ingest;
mod parquet_file;
mod partitioned;
mod pipe;
mod remote;
mod scan;
mod series;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod types;
mod writer;

pub use blob::{Lake, Listed};
pub use checksums::Checksums;
pub use download::TableFormat;
pub use error::LakeError;
pub use ingest::{
    Converted, Incoming, Ingest, JsonRows, Preview, check_parsing, format_of, is_converted, parquet_path,
};
pub use partitioned::PartitionedWriter;
pub use table::{FileBatch, Table};
pub use text::encode::{TextEncoder, TextFormat, as_text};
pub use types::conform::conform_batch;
pub use types::foundry::{arrow_schema, check_declared, foundry_schema};
pub use types::{MAX_COLUMNS, MAX_NESTING, plain_schema};
pub use writer::{BlobWriter, Lifetime, PendingBlob};

type Result<T, E = LakeError> = std::result::Result<T, E>;

/// A batch ends at about this many bytes or this many rows, whichever comes first. It has at least one row.
const BATCH_BYTES: usize = 2 << 20;
const BATCH_ROWS: usize = 8192;
