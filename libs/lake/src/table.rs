//! The table data among the files of a view.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use outgate_model::dataset::DataFile;
use outgate_model::path::is_table_data;
use outgate_model::schema::{CsvOptions, DataframeReader, DeclaredSchema, Detection};
use parking_lot::Mutex;

use crate::hive::partitions;
use crate::parquet_file::{self, Summary};
use crate::pipe::{blocking, pipe};
use crate::types::widen::union;
use crate::types::{check_fields, check_names};
use crate::{Lake, LakeError, Result, arrow_schema, check_declared};

const FOOTERS_AT_ONCE: usize = 8;

/// Consecutive rows of one file.
#[derive(Debug, Clone)]
pub struct FileBatch {
    pub file: Arc<str>,
    /// How many rows of the file come before these.
    pub offset: u64,
    pub batch: RecordBatch,
}

#[derive(Clone)]
pub struct Table {
    pub(crate) source: Arc<Source>,
    pub(crate) schema: SchemaRef,
}

pub(crate) struct Source {
    pub lake: Lake,
    pub reader: DataframeReader,
    pub csv: CsvOptions,
    pub detected: Option<Detection>,
    /// Every column, even when the table shows only some.
    pub fields: Fields,
    /// By blob key.
    files: HashMap<String, Known>,
}

#[derive(Default)]
pub(crate) struct Known {
    /// Empty for a text file.
    pub summary: Summary,
    pub verified: Mutex<bool>,
}

/// Some row groups of a file. A text file counts as one.
pub(crate) struct Piece {
    pub file: DataFile,
    pub groups: Range<usize>,
}

impl Source {
    pub fn known(&self, file: &DataFile) -> Result<&Known> {
        let unknown = || LakeError::OutOfBounds(format!("`{}`, which is not in the view", file.path));
        self.files.get(&file.blob.key).ok_or_else(unknown)
    }

    fn weights(&self, file: &DataFile) -> Result<Vec<u64>> {
        let known = self.known(file)?;
        Ok(match self.reader {
            DataframeReader::Parquet => known.summary.group_rows.clone(),
            DataframeReader::Csv | DataframeReader::Json => vec![file.blob.size],
        })
    }
}

impl Table {
    /// The schema is the declared one, or else the union of the Parquet files' columns, followed by those
    /// that only `name=value/` folders give, as text. Where a file holds such a column itself, its values count.
    pub async fn open(lake: &Lake, files: &[DataFile], declared: Option<&DeclaredSchema>) -> Result<Table> {
        declared.map(check_declared).transpose()?;
        let (reader, csv) =
            declared.map(|declared| (declared.reader, declared.csv.clone())).unwrap_or_default();
        let detected = declared.and_then(|declared| declared.detected.clone());
        let mut columns = match declared {
            Some(declared) => Columns::Declared(arrow_schema(&declared.schema)?.fields().clone()),
            None => Columns::Union(None),
        };
        let mut known = HashMap::new();
        if reader == DataframeReader::Parquet {
            let mut footers = footers(lake.clone(), table_files(files).cloned().collect());
            while let Some((file, fields, summary)) = footers.try_next().await? {
                columns.add(&file.path, fields)?;
                known.insert(file.blob.key, Known { summary, ..Known::default() });
            }
        } else {
            known.extend(table_files(files).map(|file| (file.blob.key.clone(), Known::default())));
        }
        let fields = columns.finish(files)?;
        let schema = Arc::new(Schema::new(fields.clone()));
        Ok(Table {
            source: Arc::new(Source { lake: lake.clone(), reader, csv, detected, fields, files: known }),
            schema,
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The same table with only these columns, in this order. The others are not decoded.
    pub fn select<S: AsRef<str>>(&self, columns: &[S]) -> Result<Table> {
        let fields = columns.iter().map(|name| {
            let found = self.schema.fields().find(name.as_ref());
            found
                .map(|(_, field)| field.clone())
                .ok_or_else(|| LakeError::UnknownColumn(name.as_ref().to_owned()))
        });
        let fields = fields.collect::<Result<Fields>>()?;
        check_fields(&fields).map_err(LakeError::Schema)?;
        Ok(Table { source: self.source.clone(), schema: Arc::new(Schema::new(fields)) })
    }

    /// Known only for Parquet.
    pub fn row_count(&self, files: &[DataFile]) -> Option<u64> {
        if self.source.reader != DataframeReader::Parquet {
            return None;
        }
        table_files(files).try_fold(0, |total: u64, file| {
            self.source
                .known(file)
                .ok()?
                .summary
                .group_rows
                .iter()
                .try_fold(total, |sum, rows| sum.checked_add(*rows))
        })
    }

    /// The rows of any files of the view, in the order given. Side files are ignored.
    pub fn rows(&self, files: &[DataFile]) -> BoxStream<'static, Result<FileBatch>> {
        self.part(files, 0, 1)
    }

    /// One of `of` runs of about equal length, counted from 0, which in order make up [`rows`](Self::rows).
    /// The split depends on nothing but `files` and `of`, so a load can resume in another process.
    pub fn part(&self, files: &[DataFile], index: usize, of: usize) -> BoxStream<'static, Result<FileBatch>> {
        match self.pieces(files, index, of) {
            Ok(pieces) => {
                let table = self.clone();
                pipe(move |sink| table.scan(&pieces, sink))
            }
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    /// A row group belongs to the part in which its middle lies.
    pub(crate) fn pieces(&self, files: &[DataFile], index: usize, of: usize) -> Result<Vec<Piece>> {
        if index >= of {
            return Err(LakeError::OutOfBounds(format!("part {index} of {of}")));
        }
        let weights = table_files(files).map(|file| self.source.weights(file)).collect::<Result<Vec<_>>>()?;
        let total: u128 = weights.iter().flatten().map(|weight| u128::from(*weight)).sum();
        let mut before = 0;
        let mut part_of = |weight: u64| {
            let twice_middle = 2 * before + u128::from(weight);
            before += u128::from(weight);
            (twice_middle * of as u128 / (2 * total + 1)) as usize
        };
        let pieces = table_files(files).zip(weights).filter_map(|(file, weights)| {
            let parts: Vec<usize> = weights.into_iter().map(&mut part_of).collect();
            let groups =
                parts.partition_point(|part| *part < index)..parts.partition_point(|part| *part <= index);
            (!groups.is_empty()).then(|| Piece { file: file.clone(), groups })
        });
        Ok(pieces.collect())
    }
}

fn table_files(files: &[DataFile]) -> impl Iterator<Item = &DataFile> {
    files.iter().filter(|file| is_table_data(&file.path))
}

fn footers(lake: Lake, files: Vec<DataFile>) -> BoxStream<'static, Result<(DataFile, Fields, Summary)>> {
    let read = move |file: DataFile| {
        let lake = lake.clone();
        blocking(move || {
            let (fields, summary) = parquet_file::summarize(&lake.open_file(&file)?, &file.path)?;
            Ok((file, fields, summary))
        })
    };
    stream::iter(files).map(read).buffered(FOOTERS_AT_ONCE).boxed()
}

/// What is known of the columns while footers are read.
enum Columns {
    Declared(Fields),
    Union(Option<Fields>),
}

impl Columns {
    fn add(&mut self, path: &str, fields: Fields) -> Result<()> {
        let refuse = |problem| LakeError::file(path, problem);
        match self {
            Columns::Declared(declared) => {
                check_names(declared, fields.iter().map(|field| field.name().as_str())).map_err(refuse)?;
                if !fields.is_empty() && !fields.iter().any(|field| declared.find(field.name()).is_some()) {
                    return Err(refuse(
                        "it has none of the schema's columns. Put a schema that matches it".to_owned(),
                    ));
                }
            }
            Columns::Union(None) => *self = Columns::Union(Some(fields)),
            Columns::Union(Some(earlier)) if *earlier == fields => {}
            Columns::Union(Some(earlier)) => {
                *earlier = union(earlier, &fields).map_err(|conflict| {
                    refuse(format!(
                        "its column `{}` is {}, but is {} in the files before it, and no type holds both exactly. \
                         Put a schema on the dataset that says which is meant, or replace the file",
                        conflict.column, conflict.later, conflict.earlier
                    ))
                })?;
                check_fields(earlier).map_err(LakeError::Schema)?;
            }
        }
        Ok(())
    }

    fn finish(self, files: &[DataFile]) -> Result<Fields> {
        let mut fields = match self {
            Columns::Declared(fields) => return Ok(fields),
            Columns::Union(fields) => fields.unwrap_or_default().to_vec(),
        };
        let mut places: HashMap<_, _> =
            fields.iter().zip(0..).map(|(field, at)| (field.name().clone(), at)).collect();
        for file in table_files(files) {
            for partition in partitions(&file.path)? {
                let text = Arc::new(Field::new(&partition.name, DataType::Utf8, true));
                let place = *places.entry(partition.name).or_insert(fields.len());
                match fields.get_mut(place) {
                    Some(field) if field.data_type().is_null() => *field = text,
                    Some(_) => {}
                    None => fields.push(text),
                }
            }
        }
        let fields = fields.into();
        check_fields(&fields).map_err(LakeError::Schema)?;
        Ok(fields)
    }
}
