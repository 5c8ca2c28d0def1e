//! JSON Lines that a database has written, whose columns and types it has given.

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use futures::stream::BoxStream;
use outgate_model::parsing::GivenField;

use super::settings::arrow_fields;
use super::write::all_columns;
use crate::pipe::pipe;
use crate::text::chunks::Chunks;
use crate::text::parse::Spelling;
use crate::text::{Layout, TextFile, Typing};
use crate::types::conform::assemble;
use crate::{Lake, PendingBlob, Result, conform_batch, plain_schema};

pub struct JsonRows {
    /// With the marks of nested JSON, which a plain schema does not keep.
    fields: Fields,
    pub schema: SchemaRef,
}

impl JsonRows {
    pub fn new(fields: &[GivenField]) -> Result<Self> {
        let fields = arrow_fields(fields);
        Ok(Self { schema: plain_schema(&Schema::new(fields.clone()))?, fields })
    }

    /// The blob is deleted once it has been read. Errors call it `name`.
    pub fn read(
        &self,
        lake: &Lake,
        blob: PendingBlob,
        name: String,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (lake, fields, schema) = (lake.clone(), self.fields.clone(), self.schema.clone());
        pipe(move |sink| {
            let file = TextFile::declared(lake.open(blob.blob(), name.clone())?, &name);
            let spelling = Spelling { keeps_json_null: true, ..Spelling::default() };
            let typing = Typing { declared: &fields, wanted: &fields, spelling: &spelling };
            let marked = Schema::new(fields.clone()).into();
            Layout::JsonLines.scan(&mut Chunks::open(&file)?, typing, |_| Ok(()), &mut |rows| {
                let batch = assemble(&marked, all_columns(&rows.batch, &fields), rows.batch.num_rows())?;
                sink(conform_batch(&batch, &schema, &|_| format!("In {name}"))?)
            })
        })
    }
}
