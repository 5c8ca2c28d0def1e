//! Text files that stay as they are in a dataset, under a schema that was detected from them.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, Schema};
use outgate_model::parsing::FileFormat;
use outgate_model::schema::{DataframeReader, DeclaredSchema, Detection};

use super::header::layout;
use super::plan::misfit;
use super::settings::Settings;
use super::survey::Survey;
use super::{Incoming, Ingest};
use crate::blob_file::BlobFile;
use crate::hive::partitions;
use crate::pipe::Sink;
use crate::scan::Decoded;
use crate::text::chunks::Chunks;
use crate::text::parse::Spelling;
use crate::text::{Layout, Rows, Typing};
use crate::{LakeError, Result, foundry_schema};

impl Ingest {
    /// A schema for these text files, and what detection decided. Folders named `name=value/` give text columns.
    pub async fn detect(&self, files: &[Incoming]) -> Result<(DeclaredSchema, Vec<String>)> {
        let mut formats = vec![];
        for file in files {
            formats.push(self.settings.format(&file.name)?);
            if formats.last() == Some(&FileFormat::Parquet) {
                return Err(LakeError::file(
                    &file.name,
                    "it is Parquet, among text files. Keep them in two datasets",
                ));
            }
        }
        let (plan, _) = self.plan(files, None).await?;
        let mut fields = plan.fields.to_vec();
        let mut names: HashSet<_> = fields.iter().map(|field| field.name().clone()).collect();
        for file in files.iter().filter(|_| self.settings.given.is_none()) {
            let new = partitions(&file.name)?.into_iter().filter(|folder| names.insert(folder.name.clone()));
            fields.extend(new.map(|folder| Field::new(folder.name, DataType::Utf8, true).into()));
        }
        if fields.is_empty() {
            return Err(LakeError::Schema("the files are empty. Add one that has a header".into()));
        }
        let Spelling { decimal_separator, date_order, .. } = plan.spelling;
        let is_json = formats.iter().all(|format| *format == FileFormat::JsonLines);
        let declared = DeclaredSchema {
            schema: foundry_schema(&Schema::new(fields)),
            reader: if is_json { DataframeReader::Json } else { DataframeReader::Csv },
            csv: Default::default(),
            detected: Some(Detection {
                settings: self.settings.parsing.clone(),
                decimal_separator,
                date_order,
            }),
        };
        Ok((declared, plan.notes))
    }
}

/// A file may have come after the detection, so each batch is first seen to fit: `007` must not become 7.
pub(crate) fn scan_detected(
    blob: BlobFile,
    path: &str,
    Detection { settings, decimal_separator, date_order }: &Detection,
    typing: Typing,
    sink: Sink<Decoded>,
) -> Result<()> {
    let settings = Settings::new(settings)?;
    let spelling =
        Spelling { decimal_separator: *decimal_separator, date_order: *date_order, ..settings.spelling };
    let file = settings.text_file(blob, path, false);
    let mut chunks = Chunks::open(&file)?;
    let layout: Layout = layout(&mut chunks, &settings)?.0;
    let check = |rows: &Rows| {
        let mut survey = Survey::default();
        survey.add(&file, rows, settings.spelling.date_order, &Default::default())?;
        match misfit(&survey.columns, typing.declared, &spelling).filter(|_| settings.given.is_none()) {
            Some(column) => Err(file.refuse(format!(
                "its column `{column}` does not fit the schema that was detected from other files. Detect the schema again"
            ))),
            None => Ok(()),
        }
    };
    layout.scan(&mut chunks, Typing { spelling: &spelling, ..typing }, check, sink)
}
