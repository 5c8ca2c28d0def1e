//! Checks a stream's records against its schema, and packs them for its log.
//!
//! The log holds each record as the JSON that leaves, beside its key, so that an export only copies bytes.

mod ipc;
mod json;
mod key;
mod object;
mod pack;
mod scalar;
mod schema;
mod swelling;
#[cfg(test)]
mod tests;

pub use ipc::pack_arrow;
pub use json::pack_json;
pub use key::Key;
pub use pack::{Unpacked, unpack};
pub use schema::check_schema;

type Result<T, E = RecordError> = std::result::Result<T, E>;

/// The most JSON that one publish may come to. Arrow can be many times smaller.
const MAX_UNPACKED_MIB: usize = 128;

/// Messages name records and fields, and never a value.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("The stream's schema cannot be used: {0}.")]
    Schema(String),
    /// `field` is a path such as `legs[2].origin`, or empty for the record itself.
    #[error(
        "The record at index {index} does not match the stream's schema: {} {problem}. Nothing was published.",
        if field.is_empty() { "it".to_owned() } else { format!("the field `{field}`") }
    )]
    Mismatch { index: usize, field: String, problem: String },
    #[error(
        "The body is not a whole Arrow IPC stream. Write it in the streaming format, not the file format."
    )]
    NotArrow,
    #[error("The Arrow stream has compressed batches. Write it without compression.")]
    CompressedArrow,
    #[error("The records come to more than {MAX_UNPACKED_MIB} MiB as JSON. Publish fewer at a time.")]
    TooLarge,
    #[error("A batch of the stream's log is damaged")]
    Damaged,
}
