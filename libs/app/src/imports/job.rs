//! One attempt at an import's job: clear, list, fetch, parse, commit.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use outgate_engine::{Completion, Failure, Result, Run, complete};
use outgate_gate::{Access, ImportFacts, ImportUser};
use outgate_lake::{Lake, PendingBlob, parquet_path};
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::build::Counts;
use outgate_model::connection::Connection;
use outgate_model::dataset::Input;
use outgate_model::decision::Decision;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::import::{FileImport, Import, ImportConfig, ImportRun, ImportedObject, OnChanged};
use outgate_model::query::Placement;
use outgate_store::{Db, StoreError, required};

use super::commit::Harvest;
use super::placing::Arrival;
use super::selection::{Pending, Source};
use super::{fetch, table};

/// Each holds a few buffers of the lake's.
const MOST_AT_ONCE: usize = 16;

pub(super) struct Attempt {
    pub run: Arc<Run>,
    pub import: Import,
    connection: Connection,
    lake: Lake,
}

/// The files and the cursor commit in the transaction that ends the job, so an attempt that is cut short leaves
/// only blobs, which the next one deletes.
pub(crate) async fn run_job(run: &Arc<Run>) -> Result<Completion> {
    let series = |fence: i64| format!("{}/{fence}", run.job.rid);
    for earlier in 1..run.job.fence {
        run.engine.lake.delete_series(&series(earlier)).await?;
    }
    run.phase("gate");
    let (attempt, decision) = run.write(|db| {
        let attempt = Attempt::start(db, run, run.engine.lake.series(&series(run.job.fence)))?;
        let decision = attempt.decide(db)?;
        let event = attempt.event(db, "importDecision", Category::AuthorizationCheck)?;
        let outcome = if decision.allowed { Outcome::Success } else { Outcome::Denied };
        db.audit(event.result(outcome).with("decision", &decision))?;
        Ok((attempt, decision))
    })?;
    attempt.obey(decision)?;
    let ImportConfig::Files(config) = &attempt.import.config;
    let harvest = run.interruptible(attempt.gather(config)).await;
    // Until now the counts were progress.
    run.note(|record| record.counts = Counts::default());
    let harvest = harvest?;
    run.phase("commit");
    run.failpoint("before_import_commit").await;
    run.proceed()?;
    complete(move |db| {
        attempt.obey(attempt.decide(db)?)?;
        attempt.commit(db, harvest)
    })
}

impl Attempt {
    fn start(db: &mut Db<'_>, run: &Arc<Run>, lake: Lake) -> Result<Self> {
        let import = required(db.import(&run.job.target_rid)?, &run.job.target_rid)?;
        let connection = db.connection(&import.connection_rid)?;
        run.note(|record| {
            record.dataset_rid = Some(import.dataset_rid.clone());
            record.connection_rid = Some(connection.rid.clone());
            (record.counts, record.warnings) = Default::default();
            // The errors of earlier attempts stay in the report, so their inputs still say who may read it.
            record.import.get_or_insert_with(|| ImportRun {
                config: import.config.clone(),
                placement: import.placement,
                inputs: vec![Input::whole(connection.rid.clone())],
                notes: vec![],
                output_transaction_rid: None,
            });
        });
        Ok(Self { run: run.clone(), import, connection, lake })
    }

    pub fn note(&self, change: impl FnOnce(&mut ImportRun)) {
        self.run.note(|record| record.import.as_mut().map(change));
    }

    fn decide(&self, db: &mut Db<'_>) -> Result<Decision> {
        Ok(self.run.engine.gate.decide_import(&ImportFacts {
            now: db.now()?,
            run_as: self.user(db, &self.run.build.created_by)?,
            last_editor: self.user(db, &self.import.edited_by)?,
        }))
    }

    fn user(&self, db: &mut Db<'_>, id: &PrincipalId) -> Result<ImportUser> {
        let subject = db.subject(id)?;
        let mut access = |rid: &Rid| {
            let ancestry = db.ancestry(rid)?;
            let roles = db.roles(&subject, &ancestry)?;
            Ok::<_, StoreError>(Access { roles, labels: db.carried_labels(rid, None)? })
        };
        let (connection, dataset) = (access(&self.connection.rid)?, access(&self.import.dataset_rid)?);
        Ok(ImportUser { subject, connection, dataset })
    }

    fn obey(&self, decision: Decision) -> Result<()> {
        let allowed = decision.allowed;
        self.run.note(|record| record.decision = Some(decision));
        let denied =
            || ErrorBody::new(ErrorCode::PermissionDenied, "ImportDenied", "The import may not run.");
        if allowed { Ok(()) } else { Err(denied().into()) }
    }

    pub fn event(&self, db: &mut Db<'_>, name: &str, category: Category) -> Result<Event> {
        let Run { job, build, .. } = &*self.run;
        let user = required(db.principal(&build.created_by)?, &build.created_by)?;
        Ok(Event::new(name, category)
            .by(&user.id, &user.name)
            .on_all([&job.rid, &self.import.rid, &self.connection.rid, &self.import.dataset_rid])
            .with("address", self.connection.config.address()))
    }

    async fn gather(&self, config: &FileImport) -> Result<Harvest> {
        let run = &self.run;
        run.phase("list");
        let source = Source::open(&run.engine, &self.connection, config).await?;
        let (pending, warning) = source.pending(Some(&self.import)).await?;
        warning.into_iter().for_each(|warning| run.warn(warning));
        run.phase("fetch");
        let blobs = self.fetch(&source, &pending, config).await;
        // Even after a failure, whose cause is only for those who may read the objects.
        let inputs = source.inputs(&pending)?;
        self.note(|import| import.inputs.clone_from(&inputs));

        let mut harvest = Harvest { inputs, arrivals: vec![], unchanged: vec![] };
        for (pending, blob) in pending.into_iter().zip(blobs?) {
            self.sort(&mut harvest, &source, config, pending, blob)?;
        }
        if !config.parsing.is_raw() && !harvest.arrivals.is_empty() {
            run.phase("parse");
            let notes =
                table::parse(run, &self.lake, &self.import, &config.parsing, &mut harvest.arrivals).await?;
            self.note(|import| import.notes = notes);
        }
        Ok(harvest)
    }

    async fn fetch(
        &self,
        source: &Source<'_>,
        pending: &[Pending],
        config: &FileImport,
    ) -> Result<Vec<PendingBlob>> {
        source.admit(pending)?;
        let run = &self.run;
        run.note(|record| {
            record.expected.files_written = pending.len() as u64;
            record.expected.bytes_written = pending.iter().map(|it| it.object.size_bytes).sum();
        });
        let fetch = |index: usize| async move {
            let content = fetch::content(&source.files, &pending[index].object, config.max_object_bytes());
            let progress = |bytes| run.note(|record| record.counts.bytes_written += bytes);
            let blob = fetch::store(&self.lake, content, progress).await?;
            run.failpoint("after_import_file").await;
            Ok::<_, Failure>((index, blob))
        };
        let width = source.files.concurrency().min(MOST_AT_ONCE);
        let mut blobs: Vec<_> =
            stream::iter(0..pending.len()).map(fetch).buffer_unordered(width).try_collect().await?;
        blobs.sort_by_key(|(index, _)| *index);
        Ok(blobs.into_iter().map(|(_, blob)| blob).collect())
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
        harvest.arrivals.push(Arrival { object, source, path, blob, rows: None });
        Ok(())
    }
}
