//! `INT96` timestamps have nanoseconds and a range of millions of years, and no Arrow type has both. The
//! decoder would wrap or truncate in silence, so each such column is read once to see which it needs.

use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::ParquetMetaData;

use super::Failure;
use super::pages::Group;
use crate::blob_file::BlobFile;
use crate::{BATCH_ROWS, LakeError};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub(super) fn nanosecond_leaves(
    blob: &BlobFile,
    path: &str,
    metadata: &ParquetMetaData,
) -> Result<Vec<usize>, Failure> {
    let file = metadata.file_metadata();
    // Spark, which writes most of these, has only microseconds.
    if file.key_value_metadata().into_iter().flatten().any(|entry| entry.key.starts_with("org.apache.spark."))
    {
        return Ok(Vec::new());
    }
    let mut leaves = Vec::new();
    let columns = file.schema_descr().columns().iter().enumerate();
    for (leaf, column) in columns.filter(|(_, column)| column.physical_type() == Physical::INT96) {
        let (mut fits_micros, mut fits_nanos) = (true, true);
        visit(blob, metadata, leaf, |nanos| {
            fits_micros &= nanos % 1000 == 0 && i64::try_from(nanos / 1000).is_ok();
            fits_nanos &= i64::try_from(nanos).is_ok();
        })?;
        if !fits_micros && !fits_nanos {
            let problem = format!(
                "its INT96 column `{}` has times outside the years 1677 to 2262 that microseconds cannot hold, or \
                 beside others with nanoseconds. Write the file with 64-bit timestamps",
                column.path().string()
            );
            return Err(LakeError::file(path, problem).into());
        }
        leaves.extend((!fits_micros).then_some(leaf));
    }
    Ok(leaves)
}

fn visit(
    blob: &BlobFile,
    metadata: &ParquetMetaData,
    leaf: usize,
    mut see: impl FnMut(i128),
) -> Result<(), Failure> {
    for index in 0..metadata.num_row_groups() {
        let pages = Group::new(blob, metadata, index, false).pages(leaf)?;
        let mut reader =
            ColumnReaderImpl::<Int96Type>::new(metadata.file_metadata().schema_descr().column(leaf), pages);
        loop {
            let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let read = reader.read_records(
                BATCH_ROWS,
                Some(&mut definitions),
                Some(&mut repetitions),
                &mut values,
            )?;
            values.iter().map(nanos_since_1970).for_each(&mut see);
            if read == (0, 0, 0) {
                break;
            }
        }
    }
    Ok(())
}

fn nanos_since_1970(value: &Int96) -> i128 {
    let words = value.data();
    let in_day = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    (i128::from(words[2] as i32) - JULIAN_DAY_OF_1970) * NANOS_PER_DAY + i128::from(in_day)
}
