//! Turns facts into questions for Casbin, and a no into every reason for it.

use outgate_model::DateTime;
use outgate_model::decision::{Approval, Decision, Denial, DenialReason};
use outgate_model::label::{CarriedLabel, LabelKind, Labels};
use outgate_model::people::{Role, Subject};

use crate::policy::{Answer, Question};
use crate::{Action, Advisers, DownloadFacts, ExportFacts, Gate, Person};

impl Gate {
    /// The answer alone, for a plan. Only [`Gate::clear`] lets anything out.
    pub fn decide_export(&self, facts: &ExportFacts) -> Decision {
        let advisers = &facts.advisers;
        let labels = facts.labels.distinct();
        let listed = |carried: &CarriedLabel| {
            facts.approvals.iter().find(|approval| approval.label.id == carried.label.id)
        };
        let approval_of =
            |carried: &CarriedLabel| listed(carried).filter(|approval| approval.holds_at(facts.now));

        let mut denials = vec![];
        if facts.is_recalled {
            let (cause, remedy) =
                ("The export was recalled.", "An information security officer can release it.");
            denials.push(denial(DenialReason::Recalled, cause.to_owned(), remedy, Some(&advisers.officers)));
        }
        if !facts.exports_enabled {
            let cause = "Exports are not enabled on the connection.".to_owned();
            let remedy = "An information security officer can enable them.";
            denials.push(denial(DenialReason::ExportsDisabled, cause, remedy, Some(&advisers.officers)));
        }
        for carried in labels.iter().filter(|carried| approval_of(carried).is_none()) {
            let mut cause = format!("The {} is not exportable on the connection.", carried.label);
            if let Some(end) = listed(carried).and_then(|approval| approval.expires_time) {
                cause += &format!(" Its approval expired at {}.", end.format("%Y-%m-%d %H:%M:%S UTC"));
            }
            let remedy = "An officer who holds DECLASSIFY on it can list it there.";
            let who = advisers.declassifiers.get(&carried.label.id);
            denials.push(about(carried, denial(DenialReason::LabelNotExportable, cause, remedy, who)));
        }
        let mut about_people = self.user_denials(&facts.run_as, "whom the export runs as", facts);
        if facts.last_editor.subject.id != facts.run_as.subject.id {
            about_people.extend(self.user_denials(&facts.last_editor, "who last edited the export", facts));
        }
        let question = Question {
            action: "export",
            destination: &facts.connection_type,
            connection: facts.connection.as_str(),
            label: "none",
            enabled: facts.exports_enabled,
            exportable: true,
            cleared: about_people.is_empty(),
        };
        denials.extend(about_people);
        self.consult_policy(question, &labels, |carried| approval_of(carried).is_some(), &mut denials);
        let approvals = labels.iter().filter_map(|carried| approval_of(carried)).cloned().collect();
        self.decision(facts.now, denials, &labels, approvals)
    }

    pub fn decide_download(&self, facts: &DownloadFacts<'_>) -> Decision {
        let who = format!("The user {}", facts.subject.name);
        let mut denials =
            self.read_denials(facts.subject, &who, facts.roles_on_data, facts.labels, &Advisers::default());
        let question = Question {
            action: "download",
            destination: "api",
            connection: "api",
            label: "none",
            enabled: true,
            exportable: true,
            cleared: denials.is_empty(),
        };
        let labels = facts.labels.distinct();
        self.consult_policy(question, &labels, |_| true, &mut denials);
        self.decision(facts.now, denials, &labels, vec![])
    }

    /// Asks about each label. A no that the facts already explain adds no reason of its own; a yes never
    /// removes one, so no policy can open more than the facts allow.
    fn consult_policy(
        &self,
        question: Question<'_>,
        labels: &[&CarriedLabel],
        is_exportable: impl Fn(&CarriedLabel) -> bool,
        denials: &mut Vec<Denial>,
    ) {
        let unlabelled = labels.is_empty().then_some(None);
        for carried in labels.iter().copied().map(Some).chain(unlabelled) {
            let label = carried.map_or("none".to_owned(), |c| format!("{}:{}", c.label.kind, c.label.name));
            let asked =
                Question { label: &label, exportable: carried.is_none_or(&is_exportable), ..question };
            let what = carried.map_or("data with no label".to_owned(), |c| format!("the {}", c.label));
            let cause = match self.ask(&asked) {
                Answer::Allowed => continue,
                Answer::NoRuleAllows if !(asked.enabled && asked.exportable && asked.cleared) => continue,
                Answer::NoRuleAllows => format!("No rule of the policy allows this for {what}."),
                Answer::DeniedBy { rule } => format!("The policy rule `{rule}` forbids this for {what}."),
                Answer::Broken(error) => format!("The policy could not be evaluated for {what}: {error}."),
            };
            let refusal =
                denial(DenialReason::Policy, cause, "The server's operator can change the policy.", None);
            denials.push(match carried {
                Some(carried) => about(carried, refusal),
                None => refusal,
            });
        }
    }

    fn user_denials(&self, person: &Person, part: &str, facts: &ExportFacts) -> Vec<Denial> {
        let Person { subject, roles_on_data, roles_on_connection } = person;
        let who = format!("The user {}, {part},", subject.name);
        let mut denials = vec![];
        if subject.deleted {
            let remedy = "Another user must save it again.";
            denials.push(denial(DenialReason::UserDeleted, format!("{who} has been deleted."), remedy, None));
        } else {
            denials = self.read_denials(subject, &who, roles_on_data, &facts.labels, &facts.advisers);
            if !(self.permits(roles_on_connection, Action::Edit) && facts.connection_labels.admit(subject)) {
                denials.push(denial(
                    DenialReason::NotConnectionEditor,
                    format!("{who} is not an editor of the connection."),
                    "An owner of the connection can grant that role; its own labels must admit the user too.",
                    Some(&facts.advisers.connection_owners),
                ));
            }
        }
        denials.into_iter().map(|denial| Denial { username: Some(subject.name.clone()), ..denial }).collect()
    }

    pub(crate) fn read_denials(
        &self,
        subject: &Subject,
        who: &str,
        roles: &[Role],
        labels: &Labels,
        advisers: &Advisers,
    ) -> Vec<Denial> {
        let mut denials = vec![];
        if !self.permits(roles, Action::Read) {
            let cause = format!("{who} has no role that lets them read the data.");
            let remedy = "An owner of the data can grant one.";
            denials.push(denial(DenialReason::CannotReadData, cause, remedy, Some(&advisers.data_owners)));
        }
        for carried in labels.unmet_by(subject).distinct() {
            let cause = format!("{who} is not a member of the {}.", carried.label);
            let remedy = match carried.label.kind {
                LabelKind::Marking => "Someone who holds ADMINISTER on it can add them.",
                LabelKind::Organization => "An administrator of it can add them as a guest.",
            };
            let administrators = advisers.label_administrators.get(&carried.label.id);
            denials.push(about(carried, denial(DenialReason::CannotReadData, cause, remedy, administrators)));
        }
        denials
    }

    pub(crate) fn decision(
        &self,
        time: DateTime,
        denials: Vec<Denial>,
        labels: &[&CarriedLabel],
        approvals: Vec<Approval>,
    ) -> Decision {
        Decision {
            id: uuid::Uuid::new_v4(),
            time,
            allowed: denials.is_empty(),
            denials,
            labels: labels.iter().copied().cloned().collect(),
            approvals,
            policy_hash: self.policy_hash().to_owned(),
        }
    }
}

pub(crate) fn denial(
    reason: DenialReason,
    description: String,
    remedy: &str,
    who: Option<&Vec<String>>,
) -> Denial {
    Denial {
        reason,
        description,
        remedy: remedy.to_owned(),
        label: None,
        path: vec![],
        username: None,
        who_can_change: who.cloned().unwrap_or_default(),
    }
}

fn about(carried: &CarriedLabel, denial: Denial) -> Denial {
    Denial { label: Some(carried.label.clone()), path: carried.path.clone(), ..denial }
}
