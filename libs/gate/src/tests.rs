use std::collections::HashMap;

use chrono::TimeDelta;
use outgate_model::DateTime;
use outgate_model::decision::DenialReason::{self, *};
use outgate_model::decision::{Approval, Decision};
use outgate_model::ids::Rid;
use outgate_model::label::{CarriedLabel, Hop, Label, LabelKind, Labels, Via};
use outgate_model::people::{Role, Subject};
use strum::VariantArray;

use crate::*;

fn pii() -> Label {
    Label { id: "pii".into(), kind: LabelKind::Marking, name: "PII".into() }
}

fn editor(name: &str) -> Person {
    let subject = Subject {
        id: name.into(),
        name: name.into(),
        deleted: false,
        principals: vec![],
        enrollment_roles: vec![],
        label_roles: HashMap::from([(pii().id, [Role::Member].into())]),
    };
    Person { subject, roles_on_data: vec![Role::Viewer], roles_on_connection: vec![Role::Editor] }
}

/// Marked data, on its way to Kafka, with all that the gate asks for.
fn approved() -> ExportFacts {
    let (now, hop) = (DateTime::UNIX_EPOCH, Hop { via: Via::Itself, rid: None, name: None });
    ExportFacts {
        now,
        policy_epoch: 7,
        export: "export".into(),
        data: "data".into(),
        end_transaction: None,
        labels: Labels(vec![CarriedLabel { label: pii(), path: vec![hop] }]),
        connection: "ri.outgate..connection.1".into(),
        connection_type: "kafka".into(),
        connection_revision: 1,
        connection_labels: Labels::default(),
        exports_enabled: true,
        is_recalled: false,
        approvals: vec![Approval {
            request_rid: None,
            label: pii(),
            approved_by: "officer".into(),
            approved_time: now,
            expires_time: None,
        }],
        run_as: editor("runner"),
        last_editor: editor("author"),
        advisers: Advisers::default(),
    }
}

fn reasons(gate: &Gate, change: impl FnOnce(&mut ExportFacts)) -> Vec<DenialReason> {
    let mut facts = approved();
    change(&mut facts);
    let decision = gate.decide_export(&facts);
    assert_eq!(decision.allowed, decision.denials.is_empty());
    decision.denials.into_iter().map(|denial| denial.reason).collect()
}

fn with_file(name: &str, text: &str) -> Result<Gate, PolicyError> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), text).unwrap();
    Gate::load(Some(directory.path()))
}

fn with_rule(rule: &str) -> Gate {
    with_file("gate.csv", &format!("p, *, *, *, *, allow\n{rule}")).unwrap()
}

#[test]
fn roles_permit_these_actions() {
    let gate = Gate::load(None).unwrap();
    let row = |role: Role| {
        let permitted = Action::VARIANTS.iter().filter(|action| gate.permits(&[role], **action));
        format!("{role}: {}", permitted.map(Action::to_string).collect::<Vec<_>>().join(", "))
    };
    let table: Vec<_> = Role::ON_ENROLLMENT.into_iter().chain(Role::ON_RESOURCE).map(row).collect();
    insta::assert_snapshot!(table.join("\n"), @r"
    enrollment:administrator: administer
    enrollment:information-security-officer: approve, oversee
    enrollment:auditor: audit, oversee
    owner: view, read, edit, manage
    editor: view, read, edit
    viewer: view, read
    ");
}

#[test]
fn each_condition_denies_by_itself() {
    let gate = &Gate::load(None).unwrap();
    assert_eq!(reasons(gate, |_| ()), []);
    assert_eq!(reasons(gate, |facts| facts.exports_enabled = false), [ExportsDisabled]);
    assert_eq!(reasons(gate, |facts| facts.approvals.clear()), [LabelNotExportable]);
    assert_eq!(
        reasons(gate, |facts| facts.approvals[0].expires_time = Some(facts.now)),
        [LabelNotExportable]
    );
    let people: [fn(&mut ExportFacts) -> &mut Person; 2] =
        [|facts| &mut facts.run_as, |facts| &mut facts.last_editor];
    for person in people {
        assert_eq!(reasons(gate, |facts| person(facts).roles_on_data.clear()), [CannotReadData]);
        assert_eq!(reasons(gate, |facts| person(facts).subject.label_roles.clear()), [CannotReadData]);
        assert_eq!(
            reasons(gate, |facts| person(facts).roles_on_connection = vec![Role::Viewer]),
            [NotConnectionEditor]
        );
        assert_eq!(reasons(gate, |facts| person(facts).subject.deleted = true), [UserDeleted]);
    }
}

#[test]
fn a_denial_has_every_reason() {
    let all_wrong = |facts: &mut ExportFacts| {
        facts.exports_enabled = false;
        facts.approvals.clear();
        facts.run_as.subject.label_roles.clear();
        facts.last_editor.roles_on_connection.clear();
    };
    assert_eq!(
        reasons(&with_rule("p, export, kafka, *, *, deny"), all_wrong),
        [ExportsDisabled, LabelNotExportable, CannotReadData, NotConnectionEditor, Policy]
    );
}

#[test]
fn the_example_rules_deny_what_they_say_and_no_more() {
    let no_kafka = with_rule("p, export, kafka, *, marking:PII, deny");
    assert_eq!(reasons(&no_kafka, |_| ()), [Policy]);
    assert_eq!(reasons(&no_kafka, |facts| facts.connection_type = "s3".into()), []);
    assert_eq!(reasons(&no_kafka, |facts| facts.labels.0.clear()), []);

    let no_unlabelled = with_rule("p, *, *, *, none, deny");
    assert_eq!(reasons(&no_unlabelled, |_| ()), []);
    assert_eq!(reasons(&no_unlabelled, |facts| facts.labels.0.clear()), [Policy]);

    let (no_download, facts) = (with_rule("p, download, *, *, marking:PII, deny"), approved());
    let Person { subject, roles_on_data, .. } = &facts.run_as;
    let download = DownloadFacts { now: facts.now, labels: &facts.labels, subject, roles_on_data };
    assert!(!no_download.decide_download(&download).allowed);
    assert!(no_kafka.decide_download(&download).allowed);
    assert_eq!(reasons(&no_download, |_| ()), []);
}

#[test]
fn with_no_rules_nothing_leaves() {
    assert_eq!(reasons(&with_file("gate.csv", "# nothing\n").unwrap(), |_| ()), [Policy]);
}

#[test]
fn no_model_allows_more_than_the_facts_do() {
    let built_in = include_str!("../../../policies/gate.conf");
    let lax = built_in.replace("r.enabled && r.exportable && r.cleared", "true");
    assert_ne!(lax, built_in);
    assert_eq!(
        reasons(&with_file("gate.conf", &lax).unwrap(), |facts| facts.approvals.clear()),
        [LabelNotExportable]
    );
}

#[test]
fn rules_load_as_editors_save_them() {
    let saved = "\u{feff}p,*,*,*,*,allow\r\n\r\n  p ,\texport, kafka, *, marking:PII, deny  \r\n";
    assert_eq!(reasons(&with_file("gate.csv", saved).unwrap(), |_| ()), [Policy]);
}

#[test]
fn a_broken_policy_is_refused_with_its_place() {
    let model = |old, new| include_str!("../../../policies/gate.conf").replace(old, new);
    let effect = model(" && !some(where (p.eft == deny))", "");
    for (file, text, said) in [
        ("gate.csv", "\np, export, *, *, *, Deny", "line 2: `Deny` should be allow or deny"),
        ("gate.csv", "p, export, kafak, *, *, deny", "line 1: `kafak`"),
        ("gate.csv", "p, export, *, *, PII, deny", "line 1: `PII`"),
        ("gate.csv", "p, export, *, deny", "line 1: a rule is"),
        ("roles.csv", "p, viewer, destroy", "there is no action `destroy`"),
        ("gate.conf", &effect, "policy_effect"),
        ("gate.conf", "", "gate.conf"),
        ("gate.conf", &model("[policy_effect]", "[policy_efect]"), "line 18: a line is"),
        ("gate.conf", &model("r = action, ", "r = "), "line 13: its [request_definition]"),
        ("gate.conf", &model("r.cleared))", "r.cleared)"), "line 22"),
        ("gate.conf", &model("r.cleared", "r.claered"), "line 22"),
        ("gate.csv", "# old line ends\rp, export, kafak, *, *, deny", "line 2"),
        (
            "examples.csv",
            "export, s3, *, none, allow\nexport, s3, *, none, deny",
            "line 2: the policy's answer",
        ),
        ("examples.csv", "viewer, edit, allow", "line 1: the policy's answer"),
        ("examples.csv", "export, s3, allow, deny", "line 1: an example is"),
        ("rules.csv", "", "rules.csv"),
    ] {
        let error = with_file(file, text).err().unwrap().to_string();
        assert!(error.contains(said), "{error}");
    }
}

struct Log(Result<(), &'static str>);

impl DecisionLog for Log {
    type Error = &'static str;

    fn record(&mut self, _: &Rid, _: &ExportFacts, _: &Decision) -> Result<(), Self::Error> {
        self.0
    }

    fn record_recall(&mut self, _: &Rid, _: &Rid, _: &Subject, _: bool) -> Result<(), Self::Error> {
        self.0
    }
}

#[test]
fn a_clearance_needs_its_record_and_lapses() {
    let (gate, job, mut facts) = (Gate::load(None).unwrap(), Rid::from("job"), approved());
    assert_eq!(gate.clear(&job, &facts, &mut Log(Err("disk full"))).err(), Some("disk full"));

    let end = facts.now + TimeDelta::hours(1);
    facts.approvals[0].expires_time = Some(end);
    let Ok(Verdict::Cleared(clearance)) = gate.clear(&job, &facts, &mut Log(Ok(()))) else {
        panic!("denied")
    };
    assert!(clearance.is_current(7, facts.now));
    assert!(!clearance.is_current(8, facts.now));
    assert!(!clearance.is_current(7, end));
}

#[test]
fn only_an_officer_gets_a_warrant_and_only_once_it_is_recorded() {
    let (gate, mut user) = (Gate::load(None).unwrap(), approved().run_as.subject);
    let ask = |user: &Subject, log| gate.warrant(&"job".into(), &"export".into(), user, &mut Log(log));
    user.enrollment_roles = vec![Role::Administrator, Role::Auditor];
    assert!(ask(&user, Ok(())).unwrap().is_none());
    user.enrollment_roles = vec![Role::Officer];
    assert!(ask(&user, Ok(())).unwrap().is_some());
    assert_eq!(ask(&user, Err("disk full")).err(), Some("disk full"));
}
