//! What left, and whether it would be let out today.

use outgate_engine::{Pinned, export_facts, objects};
use outgate_gate::Action;
use outgate_model::decision::{Decision, DenialReason};
use outgate_model::delivery::{DeliveredFile, Delivery};
use outgate_model::export::Export;
use outgate_model::ids::Rid;
use outgate_store::{DeliveryQuery, required};
use outgate_wire::audit::{self as wire, DeliveryFilter};
use outgate_wire::{Page, Paging};

use crate::error::not_found;
use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

impl Session<'_, '_> {
    /// What the gate says today of the same view and connection, and whether that still has the same address.
    fn decide_again(&mut self, delivery: &Delivery) -> Result<(Decision, bool)> {
        let connection = self.db.connection(&delivery.connection_rid)?;
        let is_same_address = connection.config.address() == delivery.address;
        if let Some(change) = self.db.change(&delivery.export_rid)? {
            return Ok((objects::decide(self.db, self.gate, &change, &delivery.run_as)?, is_same_address));
        }
        let job = &delivery.job_rid;
        let export = Export {
            rid: delivery.export_rid.clone(),
            dataset_rid: delivery.dataset_rid.clone(),
            connection_rid: delivery.connection_rid.clone(),
            config: required(self.db.job(job)?.and_then(|job| job.record.config), job)?,
            edited_by: delivery.run_as.clone(),
        };
        let pinned = Pinned { export, connection, state: Default::default(), view: delivery.view.clone() };
        let facts = export_facts(self.db, self.gate, &pinned, &delivery.run_as)?;
        Ok((self.gate.decide_export(&facts), is_same_address))
    }

    fn review(&mut self, delivery: Delivery, filter: &DeliveryFilter) -> Result<Option<wire::Delivery>> {
        use DenialReason::{ExportsDisabled, LabelNotExportable, Policy};
        let (today, is_same_address) = self.decide_again(&delivery)?;
        // A user who has since left does not make what they sent out of policy.
        let out_of_policy = !is_same_address
            || today
                .denials
                .iter()
                .any(|denial| matches!(denial.reason, ExportsDisabled | LabelNotExportable | Policy));
        let mut labels = delivery.decision.labels.iter().chain(&today.labels);
        let is_wanted = filter.out_of_policy.is_none_or(|wanted| wanted == out_of_policy)
            && filter.marking_id.as_ref().is_none_or(|id| labels.any(|carried| carried.label.id == *id));
        Ok(is_wanted.then_some(wire::Delivery { delivery, out_of_policy }))
    }
}

impl App {
    pub fn list_deliveries(
        &self,
        actor: &Actor,
        filter: DeliveryFilter,
        paging: Paging,
    ) -> Result<Page<wire::Delivery>> {
        let query = DeliveryQuery {
            export: filter.export_rid.as_ref(),
            dataset: filter.dataset_rid.as_ref(),
            connection: filter.connection_rid.as_ref(),
        };
        self.read(actor, Op::load("listDeliveries"), |s| {
            s.require_enrollment(Action::Oversee)?;
            s.page(
                &paging,
                i64::MAX,
                |db, before, limit| db.deliveries(query, *before, limit),
                |s, found| s.review(found, &filter),
            )
        })
    }

    pub fn list_delivered_files(
        &self,
        actor: &Actor,
        job: Rid,
        paging: Paging,
    ) -> Result<Page<DeliveredFile>> {
        self.read(actor, Op::load("listDeliveredFiles").on("jobRid", &job), |s| {
            s.require_enrollment(Action::Oversee)?;
            let missing = || {
                not_found(
                    "DeliveryNotFound",
                    "That job delivered nothing. List the deliveries for their jobs.",
                )
            };
            s.db.delivery(&job)?.ok_or_else(|| missing().with("jobRid", &job))?;
            s.page(
                &paging,
                String::new(),
                |db, after, limit| {
                    Ok(keyed(db.delivered_files(&job, after, limit)?, |file| file.path.clone()))
                },
                |_, file| Ok(Some(file)),
            )
        })
    }
}
