//! An export's standing with the gate, from the start of an attempt to its end.

use std::sync::Arc;

use outgate_connector::Destination;
use outgate_gate::{Clearance, Verdict};
use outgate_model::audit::{Category, Event};
use outgate_model::decision::Decision;
use outgate_model::delivery::{Delivery, DeliveryStatus};
use outgate_model::path::without_values;
use outgate_store::{Db, required};
use parking_lot::Mutex;

use crate::run::WATCH_INTERVAL;
use crate::{Engine, Failure, Pinned, Result, Run, export_facts};

type Standing = std::result::Result<Arc<Clearance>, Box<Decision>>;

pub struct Pass {
    pub run: Arc<Run>,
    /// The view, the configuration and the connection's revision are the same in every attempt of a job.
    pub pinned: Pinned,
    standing: Mutex<Standing>,
    is_resumed: bool,
}

impl Pass {
    /// Pins the data and asks the gate, in one transaction.
    pub(crate) fn start(run: &Arc<Run>) -> Result<Self> {
        run.phase("gate");
        run.write(|db| {
            let gone =
                || Failure::refused("ExportNotFound", "The export was deleted before the job started.");
            let export = db.export(&run.job.target_rid)?.ok_or_else(gone)?;
            let mut pinned = Pinned::current(db, export)?;
            let earlier = &run.job.record;
            if let Some(revision) = earlier.connection_revision {
                pinned.view.clone_from(&earlier.view);
                if revision != pinned.connection.revision {
                    return Err(connection_changed());
                }
            } else {
                let after = pinned.after_transaction(db)?;
                run.note(|record| pinned.note_in(record, after));
            }
            let standing = Mutex::new(ask(db, run, &pinned)?);
            Ok(Self { run: run.clone(), pinned, standing, is_resumed: db.delivery(&run.job.rid)?.is_some() })
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.run.engine
    }

    /// Whether an earlier attempt may have sent something. Such a job starts even if it is denied or canceled
    /// by now, so that it can find out what arrived.
    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// A clearance that holds at this moment: the gate is asked again if anything has changed or expired. It
    /// fails too if the attempt should end. Take one before each file and each commit.
    pub fn clearance(&self) -> Result<Arc<Clearance>> {
        self.run.proceed()?;
        let held = self.standing.lock().clone().map_err(Failure::Denied)?;
        if self.engine().read(|db| Ok(held.is_current(db.policy_epoch()?, db.now()?)))? {
            return Ok(held);
        }
        let standing = self.run.write(|db| ask(db, &self.run, &self.pinned))?;
        if standing.as_ref().is_ok_and(|new| new.connection_revision() != self.pinned.connection.revision) {
            return Err(connection_changed());
        }
        self.standing.lock().clone_from(&standing);
        standing.map_err(Failure::Denied)
    }

    /// Drops `work` as soon as the clearance is withdrawn or the attempt should end. Never put a commit in here.
    pub async fn guarded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let withdrawn = async {
            loop {
                tokio::time::sleep(WATCH_INTERVAL).await;
                self.clearance()?;
            }
        };
        self.run
            .interruptible(async {
                tokio::select! {
                    failure = withdrawn => failure,
                    done = work => done,
                }
            })
            .await
    }

    /// For work that finds out what an earlier attempt did. If it fails, a denial or a cancel is the better report.
    pub async fn recovering<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.is_resumed {
            return self.guarded(work).await;
        }
        work.await.or_else(|failure| self.clearance().and(Err(failure)))
    }

    pub async fn open(&self) -> Result<Destination> {
        self.run.phase("connect");
        self.recovering(self.engine().open(&self.pinned.connection)).await
    }

    /// Reports that the export's position does not hold where the connection now leads.
    pub(crate) fn note_move(&self, to: &str) {
        self.run.note(|record| record.after_transaction_rid = None);
        self.run.warn(format!("The connection now leads to {to}, so the export starts from the beginning."));
    }

    /// Records the intent to deliver, once for a job. Nothing may be sent before this has committed.
    pub fn start_delivery(&self, db: &mut Db<'_>, cleared: &Clearance) -> Result<()> {
        let (Run { job, build, .. }, Pinned { export, connection, view, .. }) = (&*self.run, &self.pinned);
        if db.delivery(&job.rid)?.is_some() {
            return Ok(());
        }
        let delivery = Delivery {
            job_rid: job.rid.clone(),
            export_rid: export.rid.clone(),
            dataset_rid: export.dataset_rid.clone(),
            connection_rid: connection.rid.clone(),
            connection_type: connection.config.type_name().to_owned(),
            address: connection.config.address(),
            target: export.config.target(),
            view: view.clone(),
            after_transaction_rid: self.run.note(|record| record.after_transaction_rid.clone()),
            stream: None,
            run_as: build.created_by.clone(),
            decision: cleared.decision().clone(),
            status: DeliveryStatus::Started,
            counts: Default::default(),
            started_time: db.now()?,
            finished_time: None,
            exports_enabled_by: db.connection(&connection.rid)?.enabled_by,
            recalled: None,
        };
        record_delivery(db, &delivery)
    }
}

pub(crate) fn record_delivery(db: &mut Db<'_>, delivery: &Delivery) -> Result<()> {
    db.save_delivery(delivery)?;
    let user = required(db.principal(&delivery.run_as)?, &delivery.run_as)?;
    let event = Event::new("deliveryStarted", Category::DataExport)
        .by(&user.id, &user.name)
        .on_all([&delivery.job_rid, &delivery.export_rid, &delivery.dataset_rid, &delivery.connection_rid])
        .on_all(delivery.decision.labels.iter().map(|carried| &carried.label.id))
        .with("decisionId", delivery.decision.id)
        .with("address", &delivery.address)
        .with("target", without_values(&delivery.target));
    Ok(db.audit(event)?)
}

pub(crate) fn connection_changed() -> Failure {
    Failure::refused(
        "ConnectionChanged",
        "The connection was changed after the job started. Run the export again.",
    )
}

fn ask(db: &mut Db<'_>, run: &Run, pinned: &Pinned) -> Result<Standing> {
    let gate = &run.engine.gate;
    let facts = export_facts(db, gate, pinned, &run.build.created_by)?;
    Ok(match gate.clear(&run.job.rid, &facts, db)? {
        Verdict::Cleared(clearance) => {
            run.note(|record| record.decision = Some(clearance.decision().clone()));
            Ok(Arc::new(clearance))
        }
        Verdict::Denied(decision) => Err(Box::new(decision)),
    })
}

/// As a manifest or a record names them.
pub(crate) fn sent_labels(decision: &Decision) -> Vec<outgate_proto::Label> {
    let labels = decision.labels.iter().map(|carried| outgate_proto::Label {
        id: carried.label.id.to_string(),
        kind: carried.label.kind.to_string(),
        name: carried.label.name.clone(),
    });
    labels.collect()
}
