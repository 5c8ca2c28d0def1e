//! Gathers what the gate is told about an export.

use outgate_gate::{Advisers, ExportFacts, Gate, Person};
use outgate_model::dataset::View;
use outgate_model::ids::{ENROLLMENT, PrincipalId, Rid};
use outgate_model::label::{LabelKind, Labels};
use outgate_model::people::{PrincipalType, Role};
use outgate_model::resource::Resource;
use outgate_store::{Db, Result, StoreError};

use crate::Pinned;

/// Data on its way to a connection, by an export or by a change to objects.
pub(crate) struct Outgoing<'a> {
    pub export: &'a Rid,
    pub data: &'a Rid,
    pub view: Option<&'a View>,
    pub labels: Labels,
    pub connection: &'a Rid,
    pub edited_by: &'a PrincipalId,
}

/// Today's facts about the pinned data and the export's connection.
pub fn export_facts(
    db: &mut Db<'_>,
    gate: &Gate,
    pinned: &Pinned,
    run_as: &PrincipalId,
) -> Result<ExportFacts> {
    let Pinned { export, view, .. } = pinned;
    let outgoing = Outgoing {
        export: &export.rid,
        data: &export.dataset_rid,
        view: view.as_ref(),
        labels: db.carried_labels(&export.dataset_rid, view.as_ref())?,
        connection: &export.connection_rid,
        edited_by: &export.edited_by,
    };
    outgoing_facts(db, gate, outgoing, run_as)
}

pub(crate) fn outgoing_facts(
    db: &mut Db<'_>,
    gate: &Gate,
    outgoing: Outgoing<'_>,
    run_as: &PrincipalId,
) -> Result<ExportFacts> {
    let Outgoing { export, data, view, labels, connection, edited_by } = outgoing;
    let connection = db.connection(connection)?;
    let (data_line, connection_line) = (db.ancestry(data)?, db.ancestry(&connection.rid)?);
    let mut person = |id: &PrincipalId| {
        let subject = db.subject(id)?;
        let (roles_on_data, roles_on_connection) =
            (db.roles(&subject, &data_line)?, db.roles(&subject, &connection_line)?);
        Ok::<_, StoreError>(Person { subject, roles_on_data, roles_on_connection })
    };
    let run_as = person(run_as)?;
    let last_editor = if run_as.subject.id == *edited_by { run_as.clone() } else { person(edited_by)? };
    let mut facts = ExportFacts {
        now: db.now()?,
        policy_epoch: db.policy_epoch()?,
        export: export.clone(),
        data: data.clone(),
        end_transaction: view.map(|view| view.end_transaction_rid.clone()),
        labels,
        connection_labels: db.carried_labels(&connection.rid, None)?,
        connection_type: connection.config.type_name().to_owned(),
        connection: connection.rid,
        connection_revision: connection.revision,
        exports_enabled: connection.exports_enabled,
        approvals: connection.approvals,
        is_recalled: db.hold(export)?.is_some(),
        run_as,
        last_editor,
        advisers: Advisers::default(),
    };
    if !gate.decide_export(&facts).allowed {
        facts.advisers = advisers(db, &facts, &data_line, &connection_line)?;
    }
    Ok(facts)
}

fn advisers(
    db: &mut Db<'_>,
    facts: &ExportFacts,
    data_line: &[Resource],
    connection_line: &[Resource],
) -> Result<Advisers> {
    let mut users = |objects: &[&str], role| {
        let mut names = vec![];
        for object in objects {
            let holders = db.holders(object, role)?.into_iter();
            names.extend(holders.filter(|holder| holder.kind == PrincipalType::User).map(|user| user.name));
        }
        names.sort();
        names.dedup();
        Ok::<_, StoreError>(names)
    };
    let [data_line, connection_line] = [data_line, connection_line]
        .map(|line| line.iter().map(|resource| resource.rid.as_str()).collect::<Vec<_>>());
    let mut advisers = Advisers {
        officers: users(&[ENROLLMENT], Role::Officer)?,
        data_owners: users(&data_line, Role::Owner)?,
        connection_owners: users(&connection_line, Role::Owner)?,
        ..Advisers::default()
    };
    for label in facts.labels.distinct().into_iter().map(|carried| &carried.label) {
        let [declassify, administer] = match label.kind {
            LabelKind::Marking => [Role::Declassify, Role::Administer],
            LabelKind::Organization => [Role::OrganizationAdministrator; 2],
        };
        let mut declassifiers = users(&[label.id.as_str()], declassify)?;
        declassifiers.retain(|name| advisers.officers.contains(name));
        advisers.declassifiers.insert(label.id.clone(), declassifiers);
        advisers.label_administrators.insert(label.id.clone(), users(&[label.id.as_str()], administer)?);
    }
    Ok(advisers)
}
