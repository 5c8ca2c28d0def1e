//! What left, and whether it would be let out today.

mod downloads;
mod review;
mod what_if;

use outgate_gate::Action;
use outgate_model::delivery::{DeliveredFile, Departure};
use outgate_model::ids::Rid;
use outgate_store::DeliveryQuery;
use outgate_wire::deliveries::{Delivery, DeliveryFilter};
use outgate_wire::{Page, Paging};

use crate::error::not_found;
use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

impl Session<'_, '_> {
    /// At most `most`, of those not recalled `among` the latest.
    pub fn latest_out_of_policy(&mut self, among: i64, most: usize) -> Result<Vec<Delivery>> {
        let filter =
            DeliveryFilter { out_of_policy: Some(true), recalled: Some(false), ..Default::default() };
        let latest = self.db.departures(DeliveryQuery::default(), i64::MAX, among)?;
        let found = latest.iter().filter_map(|(_, it)| self.review_if_wanted(it, &filter).transpose());
        found.take(most).collect()
    }

    /// The cheaper tests come first, since a filter may pass over many.
    fn review_if_wanted(
        &mut self,
        departure: &Departure,
        filter: &DeliveryFilter,
    ) -> Result<Option<Delivery>> {
        let (decision, is_recalled) = match departure {
            Departure::Sent(sent) => (&sent.decision, sent.recalled.is_some()),
            Departure::Downloaded(read) => (&read.decision, false),
        };
        if filter.recalled.is_some_and(|wanted| wanted != is_recalled) {
            return Ok(None);
        }
        if filter.marking_id.is_some() || filter.dataset_rid.is_some() {
            let trace = self.trace(departure)?;
            let mut labels = decision.labels.iter().chain(&trace.labels.0);
            if filter.marking_id.as_ref().is_some_and(|id| !labels.any(|carried| carried.label.id == *id))
                || filter.dataset_rid.as_ref().is_some_and(|rid| !trace.sources.contains(rid))
            {
                return Ok(None);
            }
        }
        Ok(Some(self.review(departure)?).filter(|found| {
            filter.kind.is_none_or(|kind| kind == found.kind)
                && filter.out_of_policy.is_none_or(|wanted| wanted == found.out_of_policy)
        }))
    }
}

impl App {
    pub fn list_deliveries(
        &self,
        actor: &Actor,
        filter: DeliveryFilter,
        paging: Paging,
    ) -> Result<Page<Delivery>> {
        let query =
            DeliveryQuery { export: filter.export_rid.as_ref(), connection: filter.connection_rid.as_ref() };
        self.read(actor, Op::load("listDeliveries"), |s| {
            s.require_enrollment(Action::Oversee)?;
            s.page(
                &paging,
                i64::MAX,
                |db, before, limit| db.departures(query, *before, limit),
                |s, found| s.review_if_wanted(&found, &filter),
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
