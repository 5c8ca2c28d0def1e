//! Sends a dataset's pending rows, each as a record. A run that ends early leaves a place for the next to go on from.

use arrow::datatypes::DataType;
use futures::TryStreamExt;
use outgate_lake::{FileBatch, Table, TextEncoder, TextFormat};
use outgate_model::dataset::{DataFile, View};
use outgate_model::error::Problem;
use outgate_model::export::{ExportState, Work};
use outgate_model::load::Pending;
use outgate_model::path::is_table_data;
use outgate_model::stream::{RowPosition, Span, StreamExport};
use outgate_proto::DatasetOrigin;
use outgate_proto::record::Origin;
use outgate_records::{Key, Unpacked};
use outgate_store::Db;
use tokio::task::block_in_place;

use super::session::Session;
use super::{envelope, invalid, too_large};
use crate::tables::open_table;
use crate::tables::pending::history;
use crate::{Completion, Engine, Failure, PLANNED_PATHS, Pass, Pinned, Result, complete};

pub(super) async fn plan(
    engine: &Engine,
    pinned: &Pinned,
    config: &StreamExport,
    work: &mut Work,
) -> Result<()> {
    let Some(view) = &pinned.view else { return Ok(()) };
    let (files, from) =
        engine.read(|db| pending(db, &pinned.state, view, pinned.state.stream.position.rows))?;
    let (files, table) = (&files[from.files..], open_table(engine, view).await?);
    work.file_count = files.len() as u64;
    work.byte_count = files.iter().map(|file| file.blob.size).sum();
    work.row_count = table.row_count(files).map(|rows| rows - from.rows);
    work.files = files.iter().take(PLANNED_PATHS).map(|file| file.path.clone()).collect();
    key(config, &table).map(drop)
}

pub(super) async fn run(pass: &Pass, config: &StreamExport) -> Result<Completion> {
    let (pinned, engine) = (&pass.pinned, pass.engine());
    let Some(view) = &pinned.view else { return complete(|_| Ok(())) };
    if pinned.state.may_have_left_cluster(&pinned.connection.config.address())
        || !engine
            .read(|db| pending(db, &pinned.state, view, pinned.state.stream.position.rows))?
            .0
            .is_empty()
        || pinned.state.stream.unsettled
    {
        let mut session = Session::open(pass, config).await?;
        let outcome = send(pass, config, view, &mut session).await;
        session.close(outcome).await?;
    }
    let (export, end) = (pinned.export.rid.clone(), view.end);
    complete(move |db| {
        let mut state = db.export_state(&export)?;
        (state.position, state.stream.position.rows) = (Some(end), None);
        Ok(db.save_export_state(&export, &state)?)
    })
}

async fn send(pass: &Pass, config: &StreamExport, view: &View, session: &mut Session<'_>) -> Result<()> {
    let (files, from) = pass.engine().read(|db| pending(db, &session.start, view, session.position.rows))?;
    if from.files == files.len() {
        return Ok(());
    }
    let table = pass.guarded(open_table(pass.engine(), view)).await?;
    let (key, encoder) = (key(config, &table)?, TextEncoder::new(&table.schema(), TextFormat::JsonLines));
    session.begin().await?;
    if let Some(rows) = table.row_count(&files[from.files..]) {
        pass.run.note(|record| record.expected.rows_written = record.counts.rows_written + rows - from.rows);
    }

    let (mut batches, mut at) = (table.rows(&files[from.files..]), from);
    while let Some(mut batch) = pass.guarded(async { Ok(batches.try_next().await?) }).await? {
        while files[at.files].path != *batch.file {
            (at.files, at.rows) = (at.files + 1, 0);
        }
        let sent = (at.rows.saturating_sub(batch.offset) as usize).min(batch.batch.num_rows());
        (batch.offset, batch.batch) = (at.rows, batch.batch.slice(sent, batch.batch.num_rows() - sent));
        let (file, cleared) = (&files[at.files], session.clearance()?);
        let origin = Origin::Dataset(DatasetOrigin {
            dataset_rid: view.dataset_rid.to_string(),
            transaction_rid: file.transaction.to_string(),
            file: file.path.clone(),
            row: at.rows,
        });
        let wrapped =
            || envelope::wrap(as_json(&encoder, &batch)?, origin, key.as_ref(), config.format, &cleared);
        let (mut records, limit) = (block_in_place(wrapped)?, session.max_record_bytes());
        let oversized = records.stop_at_oversized(limit);
        at.rows += records.spans.len() as u64;
        if let Some(size) = oversized {
            let record = format!("Row {} of the file `{}`", at.rows + 1, file.path);
            return Err(
                too_large(&record, size, limit, "or replace the file, then run the export again").into()
            );
        }
        session.position.rows = Some(at);
        session.send(&cleared, vec![records]).await?;
        if session.is_due() {
            session.commit().await?;
        }
    }
    session.position.rows = Some(RowPosition { files: files.len(), rows: 0, ..at });
    session.commit().await
}

/// The files since the last run that succeeded, and the place in them that later runs reached.
fn pending(
    db: &mut Db<'_>,
    state: &ExportState,
    view: &View,
    reached: Option<RowPosition>,
) -> Result<(Vec<DataFile>, RowPosition)> {
    if let Pending::Rewrite(transaction) = history(db, state.position, view)? {
        return Err(cannot_take_back(&format!("Transaction {transaction} replaced or deleted a file")));
    }
    let mut files_of = |view: &View| {
        let mut files = db.files_added(view, state.position.unwrap_or(0))?;
        files.retain(|file| is_table_data(&file.path));
        Ok::<_, Failure>(files)
    };
    let (files, start) = (files_of(view)?, RowPosition { view_end: view.end, files: 0, rows: 0 });
    let Some(reached) = reached.filter(|reached| reached.view_end >= view.start) else {
        return Ok((files, start));
    };
    let earlier = files_of(&View { end: reached.view_end, ..view.clone() })?;
    let mut begun = earlier.iter().take(reached.files + usize::from(reached.rows > 0)).enumerate();
    match begun.find(|(at, file)| files.get(*at) != Some(file)) {
        Some((_, file)) => {
            Err(cannot_take_back(&format!("`{}` was replaced or deleted, and is a file", file.path)))
        }
        None => Ok((files, RowPosition { view_end: view.end, ..reached })),
    }
}

fn cannot_take_back(what: &str) -> Failure {
    let problem = Problem::new(
        format!("{what} whose rows were already sent, and a topic cannot give records back."),
        "Reset the export to send everything again, or reset it to the current transaction to skip what is pending.",
    );
    Failure::problems("TransactionNotExportable", &[problem])
}

fn key(config: &StreamExport, table: &Table) -> Result<Option<Key>> {
    let Some(name) = &config.key_field else { return Ok(None) };
    let problem = match table.schema().field_with_name(name).map(|field| field.data_type()) {
        Ok(DataType::List(_) | DataType::Struct(_) | DataType::Map(..)) => "holds nested values",
        Ok(_) => return Ok(Some(Key::of_column(name))),
        Err(_) => "is not a column of the dataset",
    };
    Err(invalid("InvalidKeyField", format!("`{name}` {problem}. Change the export's keyField.")))
}

fn as_json(encoder: &TextEncoder, rows: &FileBatch) -> Result<Unpacked> {
    let place = |row: usize| format!("In the file `{}`, row {}", rows.file, rows.offset + row as u64 + 1);
    let (mut bytes, mut start) = (vec![], 0);
    encoder.encode(&rows.batch, &place, &mut bytes)?;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
        start += line.len();
        Span { key: None, value: start - line.len()..start - 1 }
    });
    let spans = lines.collect();
    Ok(Unpacked { bytes, spans })
}
