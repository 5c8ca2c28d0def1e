//! One attempt at an import's job: clear, gather, commit.

use std::sync::Arc;

use outgate_engine::{Completion, Result, Run, complete};
use outgate_gate::{Access, ImportFacts, ImportUser};
use outgate_lake::Lake;
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::build::Counts;
use outgate_model::connection::Connection;
use outgate_model::dataset::Input;
use outgate_model::decision::Decision;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::import::{Import, ImportConfig, ImportRun};
use outgate_store::{Db, StoreError, required};

pub(super) struct Attempt {
    pub run: Arc<Run>,
    pub import: Import,
    pub connection: Connection,
    pub lake: Lake,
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
    let harvest = match &attempt.import.config {
        ImportConfig::Files(config) => run.interruptible(attempt.gather_files(config)).await,
        ImportConfig::Bigquery(config) => attempt.gather_rows(config).await,
    };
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
}
