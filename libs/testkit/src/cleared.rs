//! Tests get their clearances from the real gate, as everything else does.

use std::convert::Infallible;

use outgate_gate::{Clearance, DecisionLog, ExportFacts, Gate, Person, Verdict};
use outgate_model::decision::Decision;
use outgate_model::ids::Rid;
use outgate_model::people::{Role, Subject};

/// The facts of an export that the built-in policy allows: an owner sends data that has no label.
pub fn allowed_facts(export: &Rid) -> ExportFacts {
    let subject = Subject {
        id: "engineer".into(),
        name: "engineer".into(),
        deleted: false,
        principals: vec![],
        enrollment_roles: vec![],
        label_roles: Default::default(),
    };
    let owner = Person { subject, roles_on_data: vec![Role::Owner], roles_on_connection: vec![Role::Owner] };
    ExportFacts {
        now: Default::default(),
        policy_epoch: 0,
        export: export.clone(),
        data: Rid::generate("dataset"),
        end_transaction: None,
        labels: Default::default(),
        connection: Rid::generate("connection"),
        connection_type: "directory".into(),
        connection_revision: 1,
        connection_labels: Default::default(),
        exports_enabled: true,
        approvals: vec![],
        is_recalled: false,
        run_as: owner.clone(),
        last_editor: owner,
        advisers: Default::default(),
    }
}

struct Unrecorded;

impl DecisionLog for Unrecorded {
    type Error = Infallible;

    fn record(&mut self, _: &Rid, _: &ExportFacts, _: &Decision) -> Result<(), Infallible> {
        Ok(())
    }

    fn record_recall(&mut self, _: &Rid, _: &Rid, _: &Subject, _: bool) -> Result<(), Infallible> {
        Ok(())
    }
}

pub fn clearance(export: &Rid) -> Clearance {
    let gate = Gate::load(None).unwrap();
    match gate.clear(&Rid::generate("job"), &allowed_facts(export), &mut Unrecorded) {
        Ok(Verdict::Cleared(clearance)) => clearance,
        Ok(Verdict::Denied(decision)) => panic!("denied: {:?}", decision.denials),
    }
}
