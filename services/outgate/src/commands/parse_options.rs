//! How files are read into a table.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use outgate_model::parsing::{DateOrder, FileFormat, GivenSchema, Parsing};

use crate::options::{delimiter, named, read_text};

#[derive(Args)]
#[command(next_help_heading = "Reading files as a table; what is not given is detected")]
pub struct ParseOptions {
    /// What the files are; auto goes by their endings, and raw parses nothing
    #[arg(long, value_parser = named::<FileFormat>())]
    format: Option<FileFormat>,
    /// The columns, such as id:INTEGER,tags:STRING:REPEATED,home:RECORD<city:STRING>
    #[arg(long, value_name = "TEXT")]
    schema: Option<String>,
    /// The columns as a JSON list of fields, each with name, type, and perhaps mode and fields
    #[arg(long, value_name = "FILE", conflicts_with = "schema")]
    schema_file: Option<PathBuf>,
    /// Such as Shift_JIS or windows-1252; UTF-8 by default
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// What separates fields
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// Lines to pass over, above the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<u32>,
    /// Whether the first row names the columns
    #[arg(long)]
    header: Option<bool>,
    /// The text that stands for null
    #[arg(long, value_name = "TEXT")]
    null_marker: Option<String>,
    /// Of times that are written without an offset, such as Asia/Tokyo
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Of dates such as 01/02/2024
    #[arg(long, value_parser = named::<DateOrder>())]
    date_order: Option<DateOrder>,
    /// A point or a comma
    #[arg(long, value_name = "CHAR")]
    decimal_separator: Option<char>,
    /// The most that one gzip file may hold; 16 GiB by default
    #[arg(long, value_name = "N")]
    max_unzipped_bytes: Option<u64>,
}

impl ParseOptions {
    pub fn read(self) -> Result<Parsing> {
        let from_file = |path: PathBuf| {
            serde_json::from_str(&read_text(&path)?)
                .with_context(|| format!("{} is not a list of fields", path.display()))
        };
        Ok(Parsing {
            format: self.format,
            schema: self.schema_file.map(from_file).transpose()?.or(self.schema.map(GivenSchema::Text)),
            encoding: self.encoding,
            delimiter: self.delimiter,
            skip_rows: self.skip_rows,
            header: self.header,
            null_marker: self.null_marker,
            time_zone: self.time_zone,
            date_order: self.date_order,
            decimal_separator: self.decimal_separator,
            max_unzipped_bytes: self.max_unzipped_bytes,
        })
    }
}
