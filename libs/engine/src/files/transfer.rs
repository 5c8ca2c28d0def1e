//! Moves files, many at once, and notes in batches which have arrived.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use outgate_connector::Recovery;
use outgate_connector::files::{FileBody, FileDestination, Object, OutgoingFile, Removal};
use outgate_gate::Clearance;
use outgate_lake::Lake;
use outgate_model::dataset::{Blob, DataFile, View};
use outgate_model::delivery::DeliveredFile;
use outgate_model::export::{FileExport, OnExisting};
use outgate_model::ids::Rid;
use outgate_store::FileMark;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::failure::unreadable;
use crate::{Failure, Pass, Result};

const MARKS_AT_ONCE: usize = 512;
const MARK_INTERVAL: Duration = Duration::from_millis(500);
/// A request that was sent in full can take effect shortly after it was abandoned.
const SETTLE: Duration = Duration::from_millis(250);
/// A cancel or a shutdown waits no longer than this for a destination that does not answer.
const LONGEST_CHECK: Duration = Duration::from_secs(15);

pub(crate) struct Stored(pub Lake, pub Blob);

impl FileBody for Stored {
    fn read(&self, range: Range<u64>) -> BoxStream<'static, outgate_connector::Result<Bytes>> {
        self.0.read(&self.1, range).map_err(unreadable).boxed()
    }
}

pub(crate) fn outgoing(lake: &Lake, config: &FileExport, file: &DataFile) -> OutgoingFile {
    OutgoingFile {
        key: config.key(&file.path),
        size: file.blob.size,
        sha256: file.blob.sha256.clone(),
        crc32c: file.blob.crc32c,
        body: Arc::new(Stored(lake.clone(), file.blob.clone())),
    }
}

/// Those of the unmarked files that an interrupted attempt can have started. Files start in order and are
/// marked in bounded batches, so they are the first few.
pub(crate) fn within_reach<'f>(
    unmarked: &'f [DataFile],
    destination: &dyn FileDestination,
) -> &'f [DataFile] {
    &unmarked[..unmarked.len().min(MARKS_AT_ONCE + 2 * destination.concurrency())]
}

/// What became of one file.
enum Done {
    Written(DataFile, Object),
    Removed(DeliveredFile, Removal),
}

pub(super) struct Transfer<'a> {
    pass: &'a Pass,
    config: &'a FileExport,
    view: &'a View,
    pub destination: Arc<dyn FileDestination>,
    unmarked: Vec<Done>,
    last_marked: Instant,
}

impl<'a> Transfer<'a> {
    pub fn new(
        pass: &'a Pass,
        config: &'a FileExport,
        view: &'a View,
        destination: Arc<dyn FileDestination>,
    ) -> Self {
        Self { pass, config, view, destination, unmarked: vec![], last_marked: Instant::now() }
    }

    fn outgoing(&self, file: &DataFile) -> OutgoingFile {
        outgoing(&self.pass.engine().lake, self.config, file)
    }

    /// After an earlier attempt of this job.
    pub async fn recover(&mut self, unmarked: &[DataFile]) -> Result<()> {
        self.reconcile(within_reach(unmarked, &*self.destination)).await
    }

    /// Marks those of this job's files that did arrive.
    async fn reconcile(&mut self, in_doubt: &[DataFile]) -> Result<()> {
        // Someone else's copy will do only if it would have been overwritten.
        let only_own = self.config.on_existing == OnExisting::Fail;
        let arrived = self.find_arrived(&self.pass.run.job.rid, in_doubt, only_own).await?;
        self.unmarked.extend(arrived.into_iter().map(|(file, object)| Done::Written(file, object)));
        self.mark()
    }

    /// Those of an interrupted job's files that are at the destination. Clears away what the others left.
    pub async fn find_arrived(
        &self,
        job: &Rid,
        in_doubt: &[DataFile],
        only_own: bool,
    ) -> Result<Vec<(DataFile, Object)>> {
        let outgoing: Vec<_> = in_doubt.iter().map(|file| self.outgoing(file)).collect();
        match self.destination.clean_up(job, &outgoing).await {
            // An account that may not clean up can still send its files.
            Err(error) if error.recovery() == Recovery::NeedsOperator => {
                self.pass.run.warn(format!("Unfinished files may remain at the destination. {error}"));
            }
            cleaned => cleaned?,
        }
        let by = only_own.then_some(job);
        let searches: Vec<_> = outgoing.iter().map(|file| self.destination.find_copy(file, by)).collect();
        let mut copies = stream::iter(searches).buffered(self.destination.concurrency());
        let mut arrived = vec![];
        for file in in_doubt {
            match copies.next().await {
                Some(Ok(Some(object))) => arrived.push((file.clone(), object)),
                Some(Err(error)) if error.recovery() == Recovery::Retry => return Err(error.into()),
                // An account that may write but not read cannot tell, and sends the file again.
                _ => {}
            }
        }
        Ok(arrived)
    }

    pub async fn remove(&mut self, files: Vec<DeliveredFile>) -> Result<()> {
        let (config, destination) = (self.config, self.destination.clone());
        let start = |file: &DeliveredFile, cleared: Arc<Clearance>| {
            let (file, key, destination) = (file.clone(), config.key(&file.path), destination.clone());
            async move {
                let removal =
                    destination.remove(&cleared, &key, file.version.as_deref().unwrap_or_default()).await?;
                Ok(Done::Removed(file, removal))
            }
        };
        self.each(&files, start).await.0
    }

    pub async fn send(&mut self, files: Vec<DataFile>) -> Result<()> {
        let files: Vec<_> = files.into_iter().map(|file| (self.outgoing(&file), file)).collect();
        let (run, on_existing, destination) =
            (self.pass.run.clone(), self.config.on_existing, self.destination.clone());
        let start = |(outgoing, file): &(OutgoingFile, DataFile), cleared: Arc<Clearance>| {
            let (outgoing, file, run, destination) =
                (outgoing.clone(), file.clone(), run.clone(), destination.clone());
            async move {
                let object = destination.put(&cleared, &run.job.rid, &outgoing, on_existing).await?;
                run.failpoint("after_file").await;
                Ok(Done::Written(file, object))
            }
        };
        let (outcome, in_doubt) = self.each(&files, start).await;
        if !in_doubt.is_empty() && !matches!(outcome, Err(Failure::LeaseLost)) {
            let in_doubt: Vec<_> =
                in_doubt.into_iter().filter_map(|index| Some(files.get(index)?.1.clone())).collect();
            sleep(SETTLE).await;
            if !matches!(timeout(LONGEST_CHECK, self.reconcile(&in_doubt)).await, Ok(Ok(()))) {
                run.warn("An attempt could not check whether the files that it broke off had arrived.");
            }
        }
        outcome
    }

    /// Starts each item under a clearance that is current. When one fails, no more start, and those under way
    /// finish. Also returns the places of the items that were started and may or may not have taken effect.
    async fn each<T: Sync, F>(
        &mut self,
        items: &[T],
        start: impl Fn(&T, Arc<Clearance>) -> F,
    ) -> (Result<()>, Vec<usize>)
    where
        F: Future<Output = Result<Done>> + Send + 'static,
    {
        let (pass, width) = (self.pass, self.destination.concurrency());
        let (mut tasks, mut in_doubt) = (JoinSet::new(), Vec::new());
        let mut waiting = items.iter().enumerate();
        let moving = async {
            let mut so_far = Ok(());
            loop {
                if so_far.is_ok() && waiting.len() > 0 {
                    pass.run.failpoint("before_file").await;
                    let cleared = pass.clearance()?;
                    for (index, item) in waiting.by_ref().take(width - tasks.len()) {
                        let (run, task) = (pass.run.clone(), start(item, cleared.clone()));
                        tasks.spawn(async move {
                            run.failpoint("before_transfer").await;
                            (index, run.fenced(task).await)
                        });
                        in_doubt.push(index);
                    }
                }
                if tasks.is_empty() {
                    return so_far;
                }
                // Progress is marked even while the files that remain are slow.
                let first = timeout(MARK_INTERVAL, tasks.join_next()).await.ok().flatten();
                for joined in first.into_iter().chain(std::iter::from_fn(|| tasks.try_join_next())) {
                    let (index, outcome) =
                        joined.map_err(|error| Failure::refused("Internal", error.to_string()))?;
                    so_far = so_far.and(self.note(index, outcome, &mut in_doubt));
                }
                if self.unmarked.len() >= MARKS_AT_ONCE || self.last_marked.elapsed() > MARK_INTERVAL {
                    self.mark()?;
                }
            }
        };
        let outcome = pass.guarded(moving).await;
        tasks.abort_all();
        while let Some(joined) = tasks.join_next().await {
            if let Ok((index, outcome)) = joined {
                // The first failure is the one to report.
                let _ = self.note(index, outcome, &mut in_doubt);
            }
        }
        let marked = self.mark();
        (outcome.and(marked), in_doubt)
    }

    fn note(&mut self, index: usize, outcome: Result<Done>, in_doubt: &mut Vec<usize>) -> Result<()> {
        if !outcome.as_ref().is_err_and(Failure::is_passing) {
            in_doubt.retain(|started| *started != index);
        }
        self.unmarked.push(outcome?);
        Ok(())
    }

    fn mark(&mut self) -> Result<()> {
        self.last_marked = Instant::now();
        if self.unmarked.is_empty() {
            return Ok(());
        }
        let (run, generation) = (&self.pass.run, self.pass.pinned.state.generation);
        let mut counts = run.note(|record| record.counts);
        let mut marks = vec![];
        for done in self.unmarked.drain(..) {
            let (sequence, file) = match done {
                Done::Written(file, object) => {
                    counts.files_written += 1;
                    counts.bytes_written += file.blob.size;
                    (file.sequence, DeliveredFile::of(&file, Some(object.version)))
                }
                Done::Removed(_, Removal::NotOurs) => {
                    run.warn("Some objects whose files left the view stay, because someone else has written them since.");
                    continue;
                }
                Done::Removed(file, removal) => {
                    counts.files_removed += u64::from(removal == Removal::Removed);
                    (self.view.end, DeliveredFile { removed: true, ..file })
                }
            };
            marks.push(FileMark { generation, sequence, file });
        }
        run.write(|db| {
            super::mark(db, self.pass, &run.job, &marks)?;
            run.note(|record| record.counts = counts);
            Ok(())
        })
    }
}
