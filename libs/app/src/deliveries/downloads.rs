//! Reading data through the API is a way out too.

use outgate_gate::DownloadFacts;
use outgate_model::dataset::{Input, View};
use outgate_model::decision::Decision;
use outgate_model::delivery::Download;
use outgate_model::ids::Rid;
use outgate_model::label::Labels;

use crate::Result;
use crate::session::Session;

impl Session<'_, '_> {
    /// Passes the gate as the action `download`. Call it in a write, so that the event is stored.
    pub fn download(&mut self, rid: &Rid, view: Option<&View>) -> Result<()> {
        let decision = self.clear_download(rid, view)?;
        self.record_download(
            rid,
            vec![Input { view: view.cloned(), ..Input::whole(rid.clone()) }],
            &decision,
        )?;
        self.note("endTransactionRid", view.map(|view| &view.end_transaction_rid));
        self.note("decision", decision);
        Ok(())
    }

    /// As [`download`](Self::download), for a caller who notes the decision, and records the download, itself.
    pub fn clear_download(&mut self, rid: &Rid, view: Option<&View>) -> Result<Decision> {
        let decision = self.decide_download(rid, view)?;
        if !decision.allowed {
            return Err(self.denied(decision.denials)?);
        }
        self.involve(rid);
        decision.labels.iter().for_each(|carried| self.involve(&carried.label.id));
        Ok(decision)
    }

    /// Clears and records a download of data at a connection that was made from `inputs`.
    pub fn clear_download_of(&mut self, connection: &Rid, inputs: &[Input]) -> Result<Decision> {
        let labels = self.db.labels_of_inputs(inputs)?;
        let decision = self.decide_download_with(connection, labels)?;
        if !decision.allowed {
            return Err(self.denied(decision.denials)?);
        }
        inputs.iter().for_each(|input| self.involve(&input.rid));
        decision.labels.iter().for_each(|carried| self.involve(&carried.label.id));
        self.record_download(connection, inputs.to_vec(), &decision)?;
        Ok(decision)
    }

    /// Puts it among the deliveries.
    pub fn record_download(&mut self, data: &Rid, made_from: Vec<Input>, decision: &Decision) -> Result<()> {
        let download = Download {
            data_rid: data.clone(),
            made_from,
            operation: self.op.name().to_owned(),
            path: self.op.file().map(str::to_owned),
            user: self.subject.id.clone(),
            decision: decision.clone(),
            time: self.db.now()?,
        };
        Ok(self.db.add_download(&download)?)
    }

    pub fn decide_download(&mut self, rid: &Rid, view: Option<&View>) -> Result<Decision> {
        let labels = self.db.carried_labels(rid, view)?;
        self.decide_download_with(rid, labels)
    }

    pub fn decide_download_with(&mut self, rid: &Rid, labels: Labels) -> Result<Decision> {
        let roles = self.roles_on(rid)?;
        let facts = DownloadFacts {
            now: self.db.now()?,
            labels: &labels,
            subject: &self.subject,
            roles_on_data: &roles,
        };
        Ok(self.gate.decide_download(&facts))
    }
}
