mod blobs;
mod ingest;
mod parquet_files;
mod text_files;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use futures::TryStreamExt;
use outgate_model::dataset::DataFile;
use outgate_model::schema::{DataframeReader, DeclaredSchema};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use crate::{FileBatch, Lake, Result, Table, TableFormat, foundry_schema};

/// One view of a dataset, in a lake of its own.
struct Dataset {
    dir: TempDir,
    lake: Lake,
    files: Vec<DataFile>,
    declared: Option<DeclaredSchema>,
}

impl Dataset {
    async fn of<B: Into<Vec<u8>>>(contents: impl IntoIterator<Item = (&str, B)>) -> Self {
        let dir = TempDir::new().unwrap();
        let lake = Lake::open_local(dir.path()).unwrap();
        let mut files = vec![];
        for (path, bytes) in contents {
            let mut writer = lake.writer().await.unwrap();
            writer.write(bytes.into().into()).await.unwrap();
            let blob = writer.finish().await.unwrap();
            let (transaction, updated_time) = ("t".into(), Default::default());
            files.push(DataFile { path: path.into(), blob, transaction, sequence: 1, updated_time });
        }
        Self { dir, lake, files, declared: None }
    }

    /// `columns` is such as `id: Int64; name: Utf8`.
    fn with_schema(mut self, reader: DataframeReader, columns: &str) -> Self {
        let columns = columns.split("; ").map(|column| column.split_once(": ").unwrap());
        let fields: Vec<_> =
            columns.map(|(name, kind)| Field::new(name, kind.parse().unwrap(), true)).collect();
        let schema = foundry_schema(&Schema::new(fields));
        self.declared = Some(DeclaredSchema { schema, reader, csv: Default::default(), detected: None });
        self
    }

    fn stored_path(&self, file: usize) -> std::path::PathBuf {
        let key = &self.files[file].blob.key;
        self.dir.path().join(&key[..1]).join(key)
    }

    async fn table(&self) -> Result<Table> {
        Table::open(&self.lake, &self.files, self.declared.as_ref()).await
    }

    async fn batches(&self) -> Result<Vec<FileBatch>> {
        self.table().await?.rows(&self.files).try_collect().await
    }

    async fn csv(&self) -> Result<String> {
        let chunks = self.table().await?.download(&self.files, TableFormat::Csv, &[], None)?;
        Ok(String::from_utf8(chunks.try_collect::<Vec<_>>().await?.concat()).unwrap())
    }

    async fn assert_refused(&self, saying: &str) {
        let error = self.csv().await.expect_err(saying);
        assert!(error.is_bad_data() && error.to_string().contains(saying), "{saying}: {error}");
    }
}

fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    parquet_with(WriterProperties::default(), &RecordBatch::try_from_iter(columns).unwrap())
}

fn parquet_with(properties: WriterProperties, batch: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(vec![], batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// Values written as text, in the Arrow type that `kind` names.
fn column(kind: &str, values: &[&str]) -> ArrayRef {
    let text = arrow::array::StringArray::from(values.to_vec());
    crate::types::conform::cast(&text, &kind.parse().unwrap()).unwrap()
}
