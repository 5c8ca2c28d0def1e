//! Whether objects may be changed when no data leaves by it, so that the export policy has no say.

use outgate_model::decision::{Decision, Denial, DenialReason};

use crate::decide::denial;
use crate::{Action, ExportFacts, Gate, Person};

impl Gate {
    pub fn decide_change(&self, facts: &ExportFacts) -> Decision {
        let ExportFacts { run_as, last_editor, .. } = facts;
        let mut denials = Vec::from_iter(self.change_denial(run_as, "who applied the change", facts));
        if last_editor.subject.id != run_as.subject.id {
            denials.extend(self.change_denial(last_editor, "who previewed the change", facts));
        }
        self.decision(facts.now, denials, &facts.labels.distinct(), vec![])
    }

    fn change_denial(&self, person: &Person, part: &str, facts: &ExportFacts) -> Option<Denial> {
        let Person { subject, roles_on_connection, .. } = person;
        let (reason, cause, remedy) = if subject.deleted {
            (DenialReason::UserDeleted, "has been deleted", "Another user must preview it again.")
        } else if self.permits(roles_on_connection, Action::Edit) && facts.connection_labels.admit(subject) {
            return None;
        } else {
            let remedy =
                "An owner of the connection can grant that role; its own labels must admit the user too.";
            (DenialReason::NotConnectionEditor, "is not an editor of the connection", remedy)
        };
        let refusal = denial(reason, format!("The user {}, {part}, {cause}.", subject.name), remedy, None);
        Some(Denial { username: Some(subject.name.clone()), ..refusal })
    }
}
