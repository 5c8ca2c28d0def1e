//! One attempt at a query's job: pin, clear, compute, commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use outgate_engine::{Completion, Failure, Result, Run, complete};
use outgate_gate::{Access, QueryFacts, QueryUser};
use outgate_lake::Table;
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::build::Counts;
use outgate_model::dataset::{DataFile, Input, MASTER, TransactionType, View};
use outgate_model::decision::Decision;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::query::{Query, QueryRun};
use outgate_model::schedule::Occurrence;
use outgate_model::schema::DeclaredSchema;
use outgate_query::{Limits, Output, QueryError, Sql, Written};
use outgate_store::{Db, Staged, StoreError, StoredSchema, required};
use tokio::task::block_in_place;
use uuid::Uuid;

use super::append::{Existing, misfit};
use super::{files_of, refusal};

/// A query, and the views that this attempt holds of its inputs.
struct Attempt {
    run: Arc<Run>,
    query: Query,
    /// Of every input, by alias.
    views: BTreeMap<String, Option<View>>,
    /// The datasets that the SQL reads, each once.
    lineage: Vec<Input>,
    path: String,
}

/// The result commits in the transaction that ends the job, so an attempt that is cut short leaves no trace.
pub(crate) async fn run_job(run: &Arc<Run>) -> Result<Completion> {
    run.phase("gate");
    let rid = &run.job.target_rid;
    let query = run.engine.read(|db| Ok(required(db.query(rid)?, rid)?))?;
    let sql = block_in_place(|| Sql::parse(&query.sql, query.inputs.keys())).map_err(failure)?;
    let (attempt, decision) = run.write(|db| {
        let attempt = Attempt::pin(db, run, query, &sql)?;
        let decision = attempt.decide(db)?;
        let event = attempt.event(db, "queryDecision", Category::AuthorizationCheck)?;
        let outcome = if decision.allowed { Outcome::Success } else { Outcome::Denied };
        db.audit(event.result(outcome).with("decision", &decision))?;
        Ok((attempt, decision))
    })?;
    attempt.obey(decision)?;
    run.phase("query");
    let written = run.interruptible(attempt.compute(sql)).await?;
    run.phase("commit");
    attempt.check_union(&written).await?;
    run.failpoint("before_query_commit").await;
    run.proceed()?;
    complete(move |db| attempt.commit(db, written))
}

fn failure(error: QueryError) -> Failure {
    Failure::Refused { body: Box::new(refusal(&error)), detail: error.detail().map(str::to_owned) }
}

impl Attempt {
    fn pin(db: &mut Db<'_>, run: &Arc<Run>, query: Query, sql: &Sql) -> Result<Self> {
        let (reads, mut views, mut lineage) = (sql.reads(), BTreeMap::new(), Vec::<Input>::new());
        for (alias, rid) in &query.inputs {
            let view = db.current_view(rid)?;
            if reads.contains(alias) && lineage.iter().all(|input| input.rid != *rid) {
                let stopped_labels = query.stopped_along(rid, &reads);
                lineage.push(Input { rid: rid.clone(), view: view.clone(), stopped_labels });
            }
            views.insert(alias.clone(), view);
        }
        run.note(|record| {
            record.dataset_rid = Some(query.output_dataset_rid.clone());
            record.query = Some(QueryRun {
                sql: Some(query.sql.clone()),
                inputs: lineage.clone(),
                ..QueryRun::default()
            });
        });
        let path = query.file_path(&run.job.rid, run.job.created_time);
        let path = path.map_err(|cause| Failure::refused("InvalidQuery", cause))?;
        Ok(Self { run: run.clone(), query, views, lineage, path })
    }

    fn decide(&self, db: &mut Db<'_>) -> Result<Decision> {
        let mut stopped_labels = vec![];
        for id in self.query.all_stopped_labels() {
            stopped_labels.push(required(db.label(id)?, id)?.label);
        }
        Ok(self.run.engine.gate.decide_query(&QueryFacts {
            now: db.now()?,
            run_as: self.user(db, &self.run.build.created_by)?,
            last_editor: self.user(db, &self.query.edited_by)?,
            stopped_labels,
        }))
    }

    fn user(&self, db: &mut Db<'_>, id: &PrincipalId) -> Result<QueryUser> {
        let subject = db.subject(id)?;
        let mut access = |rid: &Rid, view: Option<&View>| {
            let ancestry = db.ancestry(rid)?;
            Ok::<_, StoreError>(Access {
                roles: db.roles(&subject, &ancestry)?,
                labels: db.carried_labels(rid, view)?,
            })
        };
        let mut inputs = vec![];
        for ((alias, rid), view) in self.query.inputs.iter().zip(self.views.values()) {
            inputs.push((alias.clone(), access(rid, view.as_ref())?));
        }
        let output = access(&self.query.output_dataset_rid, None)?;
        Ok(QueryUser { subject, inputs, output })
    }

    fn obey(&self, decision: Decision) -> Result<()> {
        let allowed = decision.allowed;
        self.run.note(|record| record.decision = Some(decision));
        let denied = || ErrorBody::new(ErrorCode::PermissionDenied, "QueryDenied", "The query may not run.");
        if allowed { Ok(()) } else { Err(denied().into()) }
    }

    fn event(&self, db: &mut Db<'_>, name: &str, category: Category) -> Result<Event> {
        let Run { job, build, .. } = &*self.run;
        let user = required(db.principal(&build.created_by)?, &build.created_by)?;
        Ok(Event::new(name, category)
            .by(&user.id, &user.name)
            .on_all([&job.rid, &self.query.rid, &self.query.output_dataset_rid])
            .on_all(self.lineage.iter().map(|input| &input.rid))
            .with("inputs", &self.lineage))
    }

    async fn compute(&self, sql: Sql) -> Result<Written> {
        let (engine, reads, mut views) = (&self.run.engine, sql.reads(), self.views.clone());
        views.retain(|alias, _| reads.contains(alias));
        let inputs = engine.read(|db| Ok(files_of(db, views)?))?;
        let limits = Limits::of_seconds(self.query.time_limit_seconds);
        let output = Output { format: self.query.format, gzip: self.query.gzip };
        // The query's threads may outlive the attempt by a moment, and must not change its record then.
        let (rows_so_far, mut progress) = tokio::sync::watch::channel(0);
        let query = outgate_query::Run { lake: engine.lake.clone(), sql, inputs, limits };
        let mut written = std::pin::pin!(query.write(output, move |rows| _ = rows_so_far.send(rows)));
        loop {
            tokio::select! {
                written = &mut written => return written.map_err(failure),
                Ok(()) = progress.changed() => self.run.note(|record| record.expected.rows_written = *progress.borrow()),
            }
        }
    }

    /// Parquet files with no schema over them may differ, as long as they make one table. That takes reading
    /// their footers, which is too slow for the commit.
    async fn check_union(&self, written: &Written) -> Result<()> {
        let Some(kind @ TransactionType::Append) = self.query.placement.transaction(written.rows) else {
            return Ok(());
        };
        let existing = self.run.engine.read(|db| Existing::of(db, &self.query.output_dataset_rid, kind))?;
        existing.check(&self.path, &self.schema(written))?;
        let Existing { mut files, declared: None } = existing else { return Ok(()) };
        let Some(last) = files.last().cloned() else { return Ok(()) };
        files.push(DataFile { path: self.path.clone(), blob: written.blob.blob().clone(), ..last });
        match Table::open(&self.run.engine.lake, &files, None).await {
            Err(error) if error.is_bad_data() => Err(misfit(error)),
            opened => Ok(opened.map(drop)?),
        }
    }

    fn schema(&self, written: &Written) -> DeclaredSchema {
        DeclaredSchema {
            schema: written.schema.clone(),
            reader: self.query.format.reader(),
            csv: Default::default(),
            detected: None,
        }
    }

    fn commit(self, db: &mut Db<'_>, written: Written) -> Result<()> {
        let decision = self.decide(db)?;
        if !decision.allowed {
            return self.obey(decision);
        }
        let output = &self.query.output_dataset_rid;
        db.announce(&Occurrence::Succeeded(output.clone()))?;
        let Some(kind) = self.query.placement.transaction(written.rows) else { return Ok(()) };
        let branch = required(db.branch(output, MASTER)?, output)?;
        if branch.open_transaction.is_some() {
            let cause =
                "The output dataset has an open transaction. Commit or abort it, and run the query again.";
            return Err(Failure::refused("OpenTransactionAlreadyExists", cause));
        }
        let (existing, schema) = (Existing::of(db, output, kind)?, self.schema(&written));
        existing.check(&self.path, &schema)?;

        let blob = written.blob.blob().clone();
        let counts = Counts {
            files_written: 1,
            rows_written: written.rows,
            bytes_written: blob.size,
            ..Counts::default()
        };
        let open = db.open_transaction(branch, kind, self.lineage.clone(), &self.run.build.created_by)?;
        db.stage(&open.rid, &Staged { path: self.path.clone(), blob: Some(blob) })?;
        let transaction = db.commit_transaction(open)?;
        if existing.needs(&schema) {
            let view = required(transaction.view.as_ref(), &transaction.rid)?;
            let put = StoredSchema { version: Uuid::new_v4(), declared: schema, put_on: Some(view.clone()) };
            db.put_schema(&view.branch, view.end, &put)?;
        }
        let event = self.event(db, "commitQueryResult", Category::DataTransform)?.on(&transaction.rid);
        db.audit(self.with_stops(event.with("transactionType", kind).with("counts", counts)))?;
        self.run.note(|record| {
            (record.counts, record.expected) = (counts, counts);
            let query = record.query.get_or_insert_default();
            (query.file_path, query.output_transaction_rid) = (Some(self.path), Some(transaction.rid));
        });
        written.blob.keep();
        Ok(())
    }

    fn with_stops(&self, event: Event) -> Event {
        if self.lineage.iter().all(|input| input.stopped_labels.is_empty()) {
            return event;
        }
        event
            .also(Category::ManagementMarkings)
            .on_all(self.lineage.iter().flat_map(|input| &input.stopped_labels))
            .with("stoppedLabels", &self.query.stopped_labels)
            .with("stoppedBy", &self.query.edited_by)
    }
}
