//! A change's standing with the gate.

use std::sync::Arc;

use outgate_gate::{Action, Clearance, ExportFacts, Gate, Verdict};
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::change::{ObjectChange, ObjectItem, Revision};
use outgate_model::connection::Connection;
use outgate_model::dataset::Input;
use outgate_model::decision::Decision;
use outgate_model::ids::PrincipalId;
use outgate_model::place::Place;
use outgate_store::Db;

use crate::facts::{Outgoing, outgoing_facts};
use crate::{Failure, Result, Run};

pub(super) type Standing = std::result::Result<Arc<Permit>, Box<Decision>>;

/// Leave to send requests, for as long as nothing that it rested on changes.
pub(super) enum Permit {
    Cleared(Clearance),
    /// No data leaves.
    Inside {
        decision: Decision,
        policy_epoch: i64,
    },
}

impl Permit {
    pub fn decision(&self) -> &Decision {
        match self {
            Self::Cleared(clearance) => clearance.decision(),
            Self::Inside { decision, .. } => decision,
        }
    }

    pub fn clearance(&self) -> Result<&Clearance> {
        match self {
            Self::Cleared(clearance) => Ok(clearance),
            Self::Inside { .. } => {
                Err(Failure::refused("Internal", "The gate was not asked. Please report it."))
            }
        }
    }

    pub fn is_current(&self, db: &mut Db<'_>) -> Result<bool> {
        let epoch = db.policy_epoch()?;
        Ok(match self {
            Self::Cleared(clearance) => clearance.is_current(epoch, db.now()?),
            Self::Inside { policy_epoch, .. } => *policy_epoch == epoch,
        })
    }
}

/// The connection, unless it has changed since the preview.
pub fn as_previewed(db: &mut Db<'_>, previewed: &Revision) -> Result<Connection> {
    let connection = db.connection(&previewed.rid)?;
    if connection.revision != previewed.revision {
        let cause = "A connection was changed after the preview. Preview the change again.";
        return Err(Failure::refused("ConnectionChanged", cause));
    }
    Ok(connection)
}

/// What the bytes of these items come from: the dataset, or else the connection that is read and all that
/// Outgate has put into the sources.
pub fn made_from<'a>(
    db: &mut Db<'_>,
    change: &ObjectChange,
    items: impl IntoIterator<Item = &'a ObjectItem>,
) -> Result<Vec<Input>> {
    if !change.delivers() {
        return Ok(vec![]);
    }
    let own = Input { view: change.view.clone(), ..Input::whole(change.data().clone()) };
    if change.view.is_some() {
        return Ok(vec![own]);
    }
    let folder = Place::of(&db.connection(change.data())?.config, None);
    let sources = items.into_iter().flat_map(|item| &item.sources);
    let mut inputs = db.written_into(sources.map(|source| (folder.join(&source.name), source.size_bytes)))?;
    inputs.retain(|input| *input != own);
    inputs.insert(0, own);
    Ok(inputs)
}

/// Today's facts, and whether they go to the export gate.
///
/// Within one connection they do if the sources carry labels from elsewhere. That connection need not be the
/// one that they were delivered by, and could otherwise take them anywhere under its own, wider prefix.
fn facts(
    db: &mut Db<'_>,
    gate: &Gate,
    change: &ObjectChange,
    run_as: &PrincipalId,
) -> outgate_store::Result<(ExportFacts, bool)> {
    let is_within = *change.data() == change.connection.rid;
    let mut inputs = change.inputs.clone();
    inputs.retain(|input| !is_within || input.rid != change.connection.rid);
    let outgoing = Outgoing {
        export: &change.rid,
        data: change.data(),
        view: change.view.as_ref(),
        labels: db.labels_of_inputs(&inputs)?,
        connection: &change.connection.rid,
        edited_by: &change.created_by,
    };
    let mut facts = outgoing_facts(db, gate, outgoing, run_as)?;
    // Only its editors may read through a connection.
    for person in [&mut facts.run_as, &mut facts.last_editor] {
        if change.from.is_some() && !gate.permits(&person.roles_on_data, Action::Edit) {
            person.roles_on_data.clear();
        }
    }
    let is_export = !is_within || !facts.labels.0.is_empty();
    Ok((facts, is_export))
}

/// The answer alone, for a preview or a review.
pub fn decide(
    db: &mut Db<'_>,
    gate: &Gate,
    change: &ObjectChange,
    run_as: &PrincipalId,
) -> outgate_store::Result<Decision> {
    let (facts, is_export) = facts(db, gate, change, run_as)?;
    Ok(if is_export { gate.decide_export(&facts) } else { gate.decide_change(&facts) })
}

/// Decides, and records the decision.
pub(super) fn ask(db: &mut Db<'_>, run: &Run, change: &ObjectChange) -> Result<Standing> {
    for previewed in change.from.iter().chain([&change.connection]) {
        as_previewed(db, previewed)?;
    }
    let gate = &run.engine.gate;
    let (facts, is_export) = facts(db, gate, change, &run.build.created_by)?;
    let permit = if is_export {
        match gate.clear(&run.job.rid, &facts, db)? {
            Verdict::Cleared(clearance) => Permit::Cleared(clearance),
            Verdict::Denied(decision) => return Ok(Err(Box::new(decision))),
        }
    } else {
        let (decision, user) = (gate.decide_change(&facts), &facts.run_as.subject);
        let event = Event::new("objectChangeDecision", Category::AuthorizationCheck)
            .by(&user.id, &user.name)
            .result(if decision.allowed { Outcome::Success } else { Outcome::Denied })
            .on_all([&run.job.rid, &change.rid, &facts.connection]);
        db.audit(event.with("decision", &decision))?;
        if !decision.allowed {
            return Ok(Err(Box::new(decision)));
        }
        Permit::Inside { decision, policy_epoch: facts.policy_epoch }
    };
    run.note(|record| record.decision = Some(permit.decision().clone()));
    Ok(Ok(Arc::new(permit)))
}
