//! Whether an import may run. What it brings stays inside and carries its labels, so the export policy has no say.

use outgate_model::DateTime;
use outgate_model::decision::{Decision, Denial, DenialReason};
use outgate_model::people::Subject;

use crate::decide::denial;
use crate::{Access, Action, Gate};

#[derive(Debug, Clone)]
pub struct ImportFacts {
    pub now: DateTime,
    pub run_as: ImportUser,
    pub last_editor: ImportUser,
}

#[derive(Debug, Clone)]
pub struct ImportUser {
    pub subject: Subject,
    pub connection: Access,
    pub dataset: Access,
}

impl Gate {
    pub fn decide_import(&self, facts: &ImportFacts) -> Decision {
        let ImportFacts { now, run_as, last_editor } = facts;
        let mut denials = self.import_denials(last_editor, "who last edited the import");
        if run_as.subject.id != last_editor.subject.id {
            denials.extend(self.import_denials(run_as, "whom the import runs as"));
        }
        self.decision(*now, denials, &[], vec![])
    }

    fn import_denials(&self, user: &ImportUser, part: &str) -> Vec<Denial> {
        let ImportUser { subject, connection, dataset } = user;
        let refusal = |reason, cause: &str, remedy| Denial {
            username: Some(subject.name.clone()),
            ..denial(reason, format!("The user {}, {part}, {cause}.", subject.name), remedy, None)
        };
        if subject.deleted {
            let remedy = "Another user must save it again.";
            return vec![refusal(DenialReason::UserDeleted, "has been deleted", remedy)];
        }
        let remedy = "An owner of it can grant that role; its own labels must admit the user too.";
        let needs = [
            (connection, DenialReason::NotConnectionEditor, "is not an editor of the connection"),
            (dataset, DenialReason::CannotWriteOutput, "is not an editor of the dataset"),
        ];
        let is_met =
            |access: &Access| self.permits(&access.roles, Action::Edit) && access.labels.admit(subject);
        let unmet = needs.into_iter().filter(|(access, ..)| !is_met(access));
        unmet.map(|(_, reason, cause)| refusal(reason, cause, remedy)).collect()
    }
}
