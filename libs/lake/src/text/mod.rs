//! CSV and JSON Lines, plain or gzipped.

pub(crate) mod chunks;
pub(crate) mod csv;
pub(crate) mod encode;
pub(crate) mod json;
pub(crate) mod moment;
pub(crate) mod number;
pub(crate) mod parse;
pub(crate) mod record;
mod time;

use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Fields, Schema};
use encoding_rs::{Encoding, UTF_8};

use self::chunks::{Chunk, Chunks};
use self::parse::Spelling;
use crate::blob_file::BlobFile;
use crate::error::{Misfit, locate};
use crate::pipe::Sink;
use crate::scan::Decoded;
use crate::types::conform::assemble;
use crate::{BATCH_BYTES, LakeError, Result};

const MAX_ROW_MIB: usize = 64;
pub(crate) const MAX_ROW_BYTES: usize = MAX_ROW_MIB << 20;

pub(crate) struct TextFile {
    pub blob: BlobFile,
    pub path: String,
    /// A byte-order mark overrules it.
    pub encoding: &'static Encoding,
    pub max_unzipped_bytes: u64,
    /// It is read by an import's settings, which errors then name, and not by a schema that someone put.
    pub has_settings: bool,
    /// The blob is only the start of the file.
    pub is_partial: bool,
}

/// How a file's text divides into rows and columns.
pub(crate) enum Layout {
    Csv(csv::Columns),
    JsonLines,
}

/// One batch, still as text.
pub(crate) enum Rows<'a> {
    Csv(&'a csv::Rows<'a>),
    Json(&'a json::Rows<'a>),
}

/// The columns that rows are given.
#[derive(Clone, Copy)]
pub(crate) struct Typing<'a> {
    pub declared: &'a Fields,
    pub wanted: &'a Fields,
    pub spelling: &'a Spelling,
}

impl Layout {
    /// About `bytes` of whole rows.
    pub fn next_chunk(&self, chunks: &mut Chunks, bytes: usize) -> Result<Option<Chunk>> {
        match self {
            Self::Csv(columns) => chunks.next(bytes, |text| columns.dialect.end_of_records(text)),
            Self::JsonLines => chunks.next(bytes, |text| text.rfind('\n').map(|end| end + 1)),
        }
    }

    /// `width` is how many columns the rows will be given.
    pub fn each_batch(
        &self,
        file: &TextFile,
        chunk: &Chunk,
        width: usize,
        visit: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Csv(columns) => {
                csv::each_batch(file, columns, chunk, width, &mut |rows| visit(Rows::Csv(rows)))
            }
            Self::JsonLines => json::each_batch(file, chunk, width, &mut |rows| visit(Rows::Json(rows))),
        }
    }

    /// All the rest of a file, in order. `check` sees each batch before it is typed.
    pub fn scan(
        &self,
        chunks: &mut Chunks,
        typing: Typing,
        check: impl Fn(&Rows) -> Result<()>,
        sink: Sink<Decoded>,
    ) -> Result<()> {
        let (file, mut offset) = (chunks.file, 0);
        while let Some(chunk) = self.next_chunk(chunks, BATCH_BYTES)? {
            self.each_batch(file, &chunk, typing.declared.len(), &mut |rows| {
                check(&rows)?;
                let batch = rows.decode(file, typing, Some(offset))?;
                let count = batch.num_rows() as u64;
                sink(Decoded { offset, batch })?;
                offset += count;
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Rows<'_> {
    /// Those of the wanted columns that the rows have. `offset` is how many rows come before, if that is known.
    pub fn decode(&self, file: &TextFile, typing: Typing, offset: Option<u64>) -> Result<RecordBatch> {
        match self {
            Self::Csv(rows) => {
                let columns = rows.columns(typing.wanted);
                file.decode(offset, &rows.lines, columns, typing.spelling, parse::parse_cells)
            }
            Self::Json(rows) => {
                let columns = rows.columns(file, typing, offset == Some(0))?;
                file.decode(offset, &rows.lines, columns.into_iter(), typing.spelling, json::parse_json)
            }
        }
    }
}

type Parser = fn(&[Option<&str>], &Field, &Spelling) -> Result<ArrayRef, Misfit>;

impl TextFile {
    /// For a dataset's file, under a schema that someone put.
    pub fn declared(blob: BlobFile, path: &str) -> Self {
        let path = path.to_owned();
        Self {
            blob,
            path,
            encoding: UTF_8,
            max_unzipped_bytes: u64::MAX,
            has_settings: false,
            is_partial: false,
        }
    }

    /// `lines` has the line on which each row starts.
    fn decode<'c>(
        &self,
        offset: Option<u64>,
        lines: &[u64],
        cells: impl Iterator<Item = (&'c Field, Vec<Option<&'c str>>)>,
        spelling: &Spelling,
        parse: Parser,
    ) -> Result<RecordBatch> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (field, cells) in cells {
            let column = locate(cells.len(), |rows| parse(&cells[rows], field, spelling));
            columns.push(column.map_err(|(row, misfit)| {
                let place = match offset {
                    Some(offset) => format!("row {} (line {})", offset + row as u64 + 1, lines[row]),
                    None => format!("line {}", lines[row]),
                };
                misfit.at(format!("In the file `{}`, {place}", self.path), field.name())
            })?);
            fields.push(field.clone().with_nullable(true));
        }
        assemble(&Arc::new(Schema::new(fields)), columns, lines.len())
    }

    pub fn refuse(&self, problem: impl Into<String>) -> LakeError {
        LakeError::file(&self.path, problem)
    }

    fn unreadable(&self, error: io::Error) -> LakeError {
        match error.raw_os_error() {
            Some(_) => self.blob.failure(error),
            None => self.blob.blame(&self.path, "gzip", error.to_string()),
        }
    }

    pub fn wrong_encoding(&self, line: u64) -> LakeError {
        let remedy = match self.has_settings {
            true => {
                "Set `encoding` to the one that it was saved in, such as Shift_JIS, windows-1252 or UTF-16LE"
            }
            false => "Save the file as UTF-8",
        };
        self.refuse(format!("line {line} is not {}. {remedy}", self.encoding.name()))
    }

    fn too_long(&self, line: u64) -> LakeError {
        self.refuse(format!(
            "the row on line {line} is longer than {MAX_ROW_MIB} MiB. Look for a missing quote or line end, or use Parquet"
        ))
    }
}
