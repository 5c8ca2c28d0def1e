//! Puts what left before today's policy.

use outgate_engine::{Pinned, export_facts, objects};
use outgate_gate::DownloadFacts;
use outgate_model::build::Counts;
use outgate_model::connection::DestinationKind;
use outgate_model::dataset::Input;
use outgate_model::decision::{Denial, DenialReason};
use outgate_model::delivery::{Delivery, DeliveryStatus, Departure, Download};
use outgate_model::export::Export;
use outgate_store::{Trace, required};
use outgate_wire::deliveries::{self as wire, DeliveryKind};

use crate::Result;
use crate::session::Session;

fn moved(from: &str) -> Denial {
    Denial {
        reason: DenialReason::ExportsDisabled,
        description: format!("The connection no longer leads to {from}, so that address has no approval."),
        remedy: "Remove the data there, if it should not stay.".to_owned(),
        label: None,
        path: vec![],
        username: None,
        who_can_change: vec![],
    }
}

impl Session<'_, '_> {
    /// With today's labels.
    pub(super) fn trace(&mut self, departure: &Departure) -> Result<Trace> {
        let inputs = match departure {
            Departure::Downloaded(read) => read.made_from.clone(),
            Departure::Sent(sent) => match self.db.change(&sent.export_rid)? {
                Some(change) => change.inputs,
                None => vec![Input { view: sent.view.clone(), ..Input::whole(sent.dataset_rid.clone()) }],
            },
        };
        Ok(self.db.trace_inputs(&inputs)?)
    }

    pub(super) fn review(&mut self, departure: &Departure) -> Result<wire::Delivery> {
        match departure {
            Departure::Sent(sent) => self.review_delivery(sent),
            Departure::Downloaded(read) => self.review_download(read),
        }
    }

    fn review_delivery(&mut self, sent: &Delivery) -> Result<wire::Delivery> {
        use DenialReason::{ExportsDisabled, LabelNotExportable, Policy};
        let (connection, record) = (
            self.db.connection(&sent.connection_rid)?,
            required(self.db.job(&sent.job_rid)?, &sent.job_rid)?.record,
        );
        let has_moved = connection.config.address() != sent.address;
        let (kind, today) = match record.config {
            None => {
                let change = required(self.db.change(&sent.export_rid)?, &sent.export_rid)?;
                (DeliveryKind::Objects, objects::decide(self.db, self.gate, &change, &sent.run_as)?)
            }
            Some(config) => {
                let kind = match config.sends() {
                    DestinationKind::File => DeliveryKind::File,
                    DestinationKind::Table => DeliveryKind::Table,
                    DestinationKind::Stream => DeliveryKind::Stream,
                };
                let export = Export {
                    rid: sent.export_rid.clone(),
                    dataset_rid: sent.dataset_rid.clone(),
                    connection_rid: sent.connection_rid.clone(),
                    config,
                    edited_by: sent.run_as.clone(),
                };
                let pinned =
                    Pinned { export, connection, state: Default::default(), view: sent.view.clone() };
                (kind, self.gate.decide_export(&export_facts(self.db, self.gate, &pinned, &sent.run_as)?))
            }
        };
        let mut denials = if has_moved { vec![moved(&sent.address)] } else { today.denials };
        // A user who has since left does not make what they sent out of policy.
        denials.retain(|denial| matches!(denial.reason, ExportsDisabled | LabelNotExportable | Policy));

        let officers = sent
            .decision
            .approvals
            .iter()
            .map(|approval| &approval.approved_by)
            .chain(&sent.exports_enabled_by);
        let mut approved_by = officers.map(|id| self.username(id)).collect::<Result<Vec<_>>>()?;
        approved_by.sort();
        approved_by.dedup();
        let (sent, is_under_way) = (sent.clone(), sent.status == DeliveryStatus::Started);
        Ok(wire::Delivery {
            kind,
            job_rid: Some(sent.job_rid),
            export_rid: Some(sent.export_rid),
            dataset_rid: sent.dataset_rid,
            connection_rid: Some(sent.connection_rid),
            connection_type: sent.connection_type,
            address: sent.address,
            target: sent.target,
            view: sent.view,
            after_transaction_rid: sent.after_transaction_rid,
            stream: if is_under_way { record.stream } else { sent.stream },
            username: self.username(&sent.run_as)?,
            run_as: sent.run_as,
            approved_by,
            decision: sent.decision,
            status: sent.status,
            counts: if is_under_way { record.counts } else { sent.counts },
            started_time: sent.started_time,
            finished_time: sent.finished_time,
            out_of_policy: !denials.is_empty(),
            denials,
            recalled: sent.recalled,
        })
    }

    /// The user still has the data, so it is out of policy once a label or a rule would keep it from them.
    fn review_download(&mut self, read: &Download) -> Result<wire::Delivery> {
        let (subject, labels) = (self.db.subject(&read.user)?, self.db.labels_of_inputs(&read.made_from)?);
        let facts =
            DownloadFacts { now: self.db.now()?, labels: &labels, subject: &subject, roles_on_data: &[] };
        let mut denials = self.gate.decide_download(&facts).denials;
        denials.retain(|denial| denial.label.is_some() || denial.reason == DenialReason::Policy);
        Ok(wire::Delivery {
            kind: DeliveryKind::Download,
            job_rid: None,
            export_rid: None,
            dataset_rid: read.data_rid.clone(),
            connection_rid: None,
            connection_type: "api".to_owned(),
            address: "api".to_owned(),
            target: read.path.clone().unwrap_or_else(|| read.operation.clone()),
            view: read
                .made_from
                .iter()
                .find(|input| input.rid == read.data_rid)
                .and_then(|input| input.view.clone()),
            after_transaction_rid: None,
            stream: None,
            run_as: read.user.clone(),
            username: subject.name,
            approved_by: vec![],
            decision: read.decision.clone(),
            status: DeliveryStatus::Delivered,
            counts: Counts::default(),
            started_time: read.time,
            finished_time: None,
            out_of_policy: !denials.is_empty(),
            denials,
            recalled: None,
        })
    }
}
