//! Reads a footer, and checks what the decoder would take on trust.

use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::Failure;
use super::skim::schema_depth;
use crate::blob_file::BlobFile;
use crate::types::too_deep;
use crate::{LakeError, MAX_NESTING};

const MAX_FOOTER_MIB: usize = 64;
const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";

pub(super) fn read(blob: &BlobFile, path: &str) -> Result<ParquetMetaData, Failure> {
    let bytes = footer_bytes(blob, path)?;
    let depth = schema_depth(&bytes).ok_or_else(|| damaged("The footer's schema is malformed."))?;
    // A list or a map takes two levels of Parquet's.
    if depth > 2 * MAX_NESTING + 2 {
        return Err(LakeError::file(path, too_deep()).into());
    }
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
    check_row_counts(&metadata).ok_or_else(|| damaged("The footer's row counts disagree."))?;
    Ok(metadata)
}

fn footer_bytes(blob: &BlobFile, path: &str) -> Result<bytes::Bytes, Failure> {
    let read = |start, length| blob.bytes_at(start, length).map_err(|error| damaged(&error.to_string()));
    let refuse = |problem: &str| Err(LakeError::file(path, problem).into());
    let end = blob
        .size
        .checked_sub(8)
        .ok_or_else(|| damaged("The file is empty, or too short to have a footer."))?;
    let tail = read(end, 8)?;
    let length = u32::from_le_bytes([tail[0], tail[1], tail[2], tail[3]]) as usize;
    match &tail[4..] {
        MAGIC => {}
        ENCRYPTED_MAGIC => return refuse("it is encrypted. Upload it without Parquet's encryption"),
        _ if read(0, 4)? == MAGIC => {
            return Err(damaged("The file has no footer: it was probably cut short."));
        }
        _ => {
            return refuse(
                "it is not Parquet. For CSV or JSON Lines, put a schema on the dataset that says so; to keep a file \
                 out of the table, start its name with `_`",
            );
        }
    }
    let start =
        end.checked_sub(length as u64).ok_or_else(|| damaged("The footer is longer than the file."))?;
    if length > MAX_FOOTER_MIB << 20 {
        return refuse(&format!(
            "its footer is larger than {MAX_FOOTER_MIB} MiB. Write it with fewer row groups"
        ));
    }
    read(start, length)
}

fn check_row_counts(metadata: &ParquetMetaData) -> Option<()> {
    let mut total: i64 = 0;
    for group in metadata.row_groups() {
        let rows = group.num_rows();
        let mut flat = group.columns().iter().filter(|column| column.column_descr().max_rep_level() == 0);
        let sound = rows >= 0
            && (rows == 0 || group.num_columns() > 0)
            && flat.all(|column| column.num_values() == rows);
        total = total.checked_add(rows).filter(|_| sound)?;
    }
    // Some old writers leave the file's own count at zero.
    [0, total].contains(&metadata.file_metadata().num_rows()).then_some(())
}

fn damaged(detail: &str) -> Failure {
    Failure::Damaged(detail.to_owned())
}
