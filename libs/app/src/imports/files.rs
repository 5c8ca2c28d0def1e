//! Imports of files: list, fetch, parse.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use outgate_connector::sources::OpenFile;
use outgate_engine::{Failure, Result};
use outgate_lake::{Lifetime, PendingBlob, is_converted, parquet_path};
use outgate_model::import::{FileImport, ImportedObject, OnChanged};
use outgate_model::query::Placement;

use super::commit::Harvest;
use super::job::Attempt;
use super::placing::Arrival;
use super::selection::{Pending, Source};
use super::{fetch, table};

/// Each holds a few buffers of the lake's.
const MOST_AT_ONCE: usize = 16;
/// A smaller file is quick to copy, and may then change while the others are parsed.
const IN_PLACE_BYTES: u64 = 4 << 20;
/// Each holds a file descriptor.
const MOST_IN_PLACE: usize = 64;

/// By their objects' positions.
type InPlace = HashMap<usize, Box<dyn OpenFile>>;

fn is_text(source: &Source<'_>, config: &FileImport, pending: &Pending) -> bool {
    is_converted(&config.parsing, source.selection.path_of(&pending.object.name))
}

/// The large text files that are on this machine, which are parsed with no copy.
async fn open_in_place(source: &Source<'_>, pending: &[Pending], config: &FileImport) -> Result<InPlace> {
    let mut opened = InPlace::new();
    for (index, it) in pending.iter().enumerate() {
        if opened.len() < MOST_IN_PLACE
            && it.object.size_bytes >= IN_PLACE_BYTES
            && is_text(source, config, it)
        {
            opened.extend(source.files.open_in_place(&it.object).await?.map(|file| (index, file)));
        }
    }
    Ok(opened)
}

impl Attempt {
    pub(super) async fn gather_files(&self, config: &FileImport) -> Result<Harvest> {
        let run = &self.run;
        run.phase("list");
        let source = Source::open(&run.engine, &self.connection, config).await?;
        let (pending, warning) = source.pending(Some(&self.import)).await?;
        warning.into_iter().for_each(|warning| run.warn(warning));
        run.phase("fetch");
        let fetched = self.fetch(&source, &pending, config).await;
        // Even after a failure, whose cause is only for those who may read the objects.
        let inputs = source.inputs(&pending)?;
        self.note(|import| import.inputs.clone_from(&inputs));

        let (blobs, in_place) = fetched?;
        let mut harvest = Harvest { inputs, arrivals: vec![], unchanged: vec![], cursor: None };
        for (pending, blob) in pending.into_iter().zip(blobs) {
            self.sort(&mut harvest, &source, config, pending, blob)?;
        }
        if !config.parsing.is_raw() && !harvest.arrivals.is_empty() {
            run.phase("parse");
            let notes =
                table::parse(run, &self.lake, &self.import, &config.parsing, &mut harvest.arrivals).await;
            // Even after a failure, which a change would explain.
            in_place.values().try_for_each(|file| file.check_unchanged())?;
            let notes = notes?;
            self.note(|import| import.notes = notes);
        }
        Ok(harvest)
    }

    async fn fetch(
        &self,
        source: &Source<'_>,
        pending: &[Pending],
        config: &FileImport,
    ) -> Result<(Vec<PendingBlob>, InPlace)> {
        source.admit(pending)?;
        let run = &self.run;
        run.note(|record| {
            record.expected.files_written = pending.len() as u64;
            record.expected.bytes_written = pending.iter().map(|it| it.object.size_bytes).sum();
        });
        let in_place = open_in_place(source, pending, config).await?;
        let opened = &in_place;
        let fetch = |index: usize| async move {
            let content = fetch::content(&source.files, &pending[index].object, config.max_object_bytes());
            let progress = |bytes| run.note(|record| record.counts.bytes_written += bytes);
            let is_text = is_text(source, config, &pending[index]);
            let lifetime = if is_text { Lifetime::Passing } else { Lifetime::Lasting };
            let blob = match opened.get(&index) {
                Some(open) => fetch::leave_in_place(open.file(), content, progress).await?,
                None => fetch::store(&self.lake, content, lifetime, progress).await?,
            };
            run.failpoint("after_import_file").await;
            Ok::<_, Failure>((index, blob))
        };
        let width = source.files.concurrency().min(MOST_AT_ONCE);
        let mut blobs: Vec<_> =
            stream::iter(0..pending.len()).map(fetch).buffer_unordered(width).try_collect().await?;
        blobs.sort_by_key(|(index, _)| *index);
        Ok((blobs.into_iter().map(|(_, blob)| blob).collect(), in_place))
    }

    /// Tells an object that was only written again from one that has changed.
    fn sort(
        &self,
        harvest: &mut Harvest,
        source: &Source<'_>,
        config: &FileImport,
        Pending { object, earlier }: Pending,
        blob: PendingBlob,
    ) -> Result<()> {
        let (sha256, resets) = (blob.blob().sha256.clone(), self.import.resets);
        let was_same = earlier.as_ref().filter(|it| it.resets == resets).map(|it| it.sha256 == sha256);
        let file = earlier.and_then(|earlier| earlier.file);
        let mut object =
            ImportedObject { name: object.name, generation: object.generation, sha256, resets, file };
        match (was_same, config.on_changed.unwrap_or_default()) {
            (Some(true), _) => {
                harvest.unchanged.push(object);
                return Ok(());
            }
            (Some(false), OnChanged::Fail) if self.import.placement == Placement::Append => {
                let cause = format!(
                    "The object `{}` has changed since it was imported. Set `onChanged` to REPLACE or ADD, or reset \
                     the import.",
                    object.name
                );
                return Err(Failure::refused("ImportedObjectChanged", cause));
            }
            (_, OnChanged::Add) => object.file = None,
            _ => {}
        }
        let source = source.selection.path_of(&object.name).to_owned();
        let path = if config.parsing.is_raw() { source.clone() } else { parquet_path(&source) };
        harvest.arrivals.push(Arrival { object: Some(object), source, path, blob, rows: None });
        Ok(())
    }
}
