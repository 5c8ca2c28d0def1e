//! One user's transaction of the store. The check of a right and its audit record are one step.

use std::collections::HashMap;

use outgate_gate::{Action, Gate};
use outgate_model::audit::{Category, Event, Outcome};
use outgate_model::dataset::View;
use outgate_model::decision::{Decision, Denial};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::label::Hop;
use outgate_model::path::without_values;
use outgate_model::people::{Role, Subject};
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::{Db, required};
use serde::Serialize;

use crate::error::{capitalized, no_such};
use crate::filesystem::Sieve;
use crate::{Actor, App, Error, Result};

/// What a user asked for. It becomes an audit event, and names the error `<Name>PermissionDenied`.
#[derive(Clone)]
pub(crate) struct Op {
    event: Event,
    /// What the error has in place of, or beside, the event's details.
    for_error: Vec<(&'static str, String)>,
}

impl Op {
    pub fn new(name: &str, category: Category) -> Self {
        Self { event: Event::new(name, category), for_error: vec![] }
    }

    /// A read of metadata.
    pub fn load(name: &str) -> Self {
        Self::new(name, Category::MetaDataLoad)
    }

    /// A parameter that is the id of a resource, label, user or group.
    pub fn on(self, parameter: &str, id: &(impl ToString + Serialize)) -> Self {
        self.involving(id).with(parameter, id)
    }

    /// Lets the event be found by this id.
    pub fn involving(self, id: &impl ToString) -> Self {
        Self { event: self.event.on(id), ..self }
    }

    pub fn also(self, category: Category) -> Self {
        Self { event: self.event.also(category), ..self }
    }

    pub fn with(self, parameter: &str, value: impl Serialize) -> Self {
        Self { event: self.event.with(parameter, value), ..self }
    }

    /// A parameter that is the path of a dataset's file. The event leaves out the row values in it.
    pub fn with_file(self, parameter: &'static str, path: &str) -> Self {
        self.with(parameter, without_values(path)).with_in_error(parameter, path)
    }

    pub fn name(&self) -> &str {
        &self.event.name
    }

    /// The first path that was given, in full.
    pub fn file(&self) -> Option<&str> {
        self.for_error.first().map(|(_, path)| path.as_str())
    }

    pub fn with_in_error(mut self, parameter: &'static str, value: &str) -> Self {
        self.for_error.push((parameter, value.to_owned()));
        self
    }
}

pub(crate) struct Session<'a, 'd> {
    pub db: &'a mut Db<'d>,
    pub gate: &'a Gate,
    pub subject: Subject,
    pub op: &'a Op,
    /// The operation's event, with what the work added to it.
    event: Event,
    visible: HashMap<Rid, bool>,
    pub sieve: Sieve,
}

impl App {
    /// Only a refusal is audited.
    pub(crate) fn read<T>(
        &self,
        actor: &Actor,
        op: Op,
        work: impl FnOnce(&mut Session<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.engine.store.read(|db| {
            let subject = db.subject(&actor.id)?;
            work(&mut Session::new(db, &self.engine.gate, subject, &op))
        });
        self.audit_refusal(actor, op, outcome)
    }

    /// The event commits with the work. A refusal is audited after the rollback.
    pub(crate) fn write<T>(
        &self,
        actor: &Actor,
        op: Op,
        work: impl FnOnce(&mut Session<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.engine.store.write(|db| {
            let subject = db.subject(&actor.id)?;
            let mut session = Session::new(db, &self.engine.gate, subject, &op);
            let done = work(&mut session)?;
            session.db.audit(session.event.by(&actor.id, &actor.name))?;
            Ok(done)
        });
        self.audit_refusal(actor, op, outcome)
    }

    /// For work in a transaction that was opened by hand.
    pub(crate) fn audit_refusal<T>(&self, actor: &Actor, op: Op, outcome: Result<T>) -> Result<T> {
        if let Err(Error::Denied(body)) = &outcome {
            let event = op
                .event
                .by(&actor.id, &actor.name)
                .also(Category::AuthorizationCheck)
                .result(Outcome::Denied);
            let event = event.with("errorName", &body.error_name).with("reason", &body.error_description);
            self.engine.store.write(|db| db.audit(event))?;
        }
        outcome
    }
}

impl<'a, 'd> Session<'a, 'd> {
    pub fn new(db: &'a mut Db<'d>, gate: &'a Gate, subject: Subject, op: &'a Op) -> Self {
        Self {
            db,
            gate,
            subject,
            op,
            event: op.event.clone(),
            visible: HashMap::new(),
            sieve: Sieve::default(),
        }
    }

    /// Adds a detail to the event.
    pub fn note(&mut self, detail: &str, value: impl Serialize) {
        self.event.details.insert(detail.to_owned(), serde_json::to_value(value).unwrap_or_default());
    }

    /// Lets the event be found by this id.
    pub fn involve(&mut self, id: &impl ToString) {
        let id = id.to_string();
        if !self.event.resources.contains(&id) {
            self.event.resources.push(id);
        }
    }

    /// Lets the event be found under this category too.
    pub fn also(&mut self, category: Category) {
        self.event = self.event.clone().also(category);
    }

    /// `cause` ends with the remedy.
    pub fn forbidden(&self, cause: impl Into<String>) -> Error {
        Error::Denied(Box::new(self.denial_body(cause.into())))
    }

    fn denial_body(&self, description: String) -> ErrorBody {
        // Foundry's client takes a parameter that is left out, but not one that is null.
        let parameters =
            self.op.event.details.clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
        let name = format!("{}PermissionDenied", capitalized(&self.op.event.name));
        let body = ErrorBody { parameters, ..ErrorBody::new(ErrorCode::PermissionDenied, name, description) };
        self.op.for_error.iter().fold(body, |body, (parameter, value)| body.with(parameter, value))
    }

    /// Whether one of the user's enrollment roles permits it.
    pub fn is_enrolled(&self, action: Action) -> bool {
        self.gate.permits(&self.subject.enrollment_roles, action)
    }

    pub fn require_enrollment(&self, action: Action) -> Result<()> {
        if self.is_enrolled(action) {
            return Ok(());
        }
        let roles = self.roles_for(&Role::ON_ENROLLMENT, action);
        Err(self.forbidden(format!("That needs the role {roles}. An administrator can grant it.")))
    }

    fn roles_for(&self, roles: &[Role], action: Action) -> String {
        let enough = roles.iter().filter(|role| self.gate.permits(&[**role], action));
        enough.map(|role| role.as_str()).collect::<Vec<_>>().join(" or ")
    }

    pub fn roles_on(&mut self, rid: &Rid) -> Result<Vec<Role>> {
        let ancestry = self.db.ancestry(rid)?;
        Ok(if ancestry.is_empty() { vec![] } else { self.db.roles(&self.subject, &ancestry)? })
    }

    /// Whether a role permits it, and the labels of the resource and its folders admit the user.
    pub fn may(&mut self, rid: &Rid, action: Action) -> Result<bool> {
        let roles = self.roles_on(rid)?;
        Ok(self.gate.permits(&roles, action) && self.db.carried_labels(rid, None)?.admit(&self.subject))
    }

    /// False for a resource that does not exist.
    pub fn can_see(&mut self, rid: &Rid) -> Result<bool> {
        if let Some(known) = self.visible.get(rid) {
            return Ok(*known);
        }
        let is_visible = if self.is_enrolled(Action::Oversee) || *rid == Rid::root() {
            self.db.resource(rid)?.is_some()
        } else {
            self.may(rid, Action::View)?
        };
        self.visible.insert(rid.clone(), is_visible);
        Ok(is_visible)
    }

    /// The resource, if it is of one of these kinds (or of any, given none) and the user may see it.
    pub fn visible(&mut self, rid: &Rid, kinds: &[ResourceKind]) -> Result<Resource> {
        let missing = || no_such(kinds.first().copied(), rid);
        let found =
            self.db.resource(rid)?.filter(|resource| kinds.is_empty() || kinds.contains(&resource.kind));
        let resource = found.ok_or_else(missing)?;
        if self.can_see(rid)? { Ok(resource) } else { Err(Error::Denied(Box::new(missing()))) }
    }

    pub fn require(&mut self, rid: &Rid, kinds: &[ResourceKind], action: Action) -> Result<Resource> {
        let resource = self.visible(rid, kinds)?;
        if self.may(rid, action)? {
            let writes_data =
                action == Action::Edit && matches!(kinds, [ResourceKind::Dataset | ResourceKind::Stream]);
            if writes_data && self.db.audit_feed(rid)?.is_some() {
                return Err(self.forbidden("That is a feed of the audit log, which only Outgate writes."));
            }
            return Ok(resource);
        }
        let Resource { kind, name, .. } = resource;
        let unmet = self.db.carried_labels(rid, None)?.unmet_by(&self.subject);
        Err(self.forbidden(match unmet.distinct().first() {
            Some(carried) => format!(
                "The {kind} {name} carries the {}, of which you are not a member. Its administrator can add you.",
                carried.label
            ),
            None => format!(
                "That needs the role {} on the {kind} {name}. An owner can grant it.",
                self.roles_for(&Role::ON_RESOURCE, action)
            ),
        }))
    }

    /// Whether the user may read the data, with the labels that come through the view's lineage.
    pub fn can_read(&mut self, rid: &Rid, view: Option<&View>) -> Result<bool> {
        let roles = self.roles_on(rid)?;
        Ok(self.gate.permits(&roles, Action::Read) && self.db.carried_labels(rid, view)?.admit(&self.subject))
    }

    /// Whether the policy, too, lets the data's values reach the user.
    pub fn can_download(&mut self, rid: &Rid, view: Option<&View>) -> Result<bool> {
        Ok(self.decide_download(rid, view)?.allowed)
    }

    /// Whether the user may see the names of the data's files and columns.
    pub fn can_inspect(&mut self, rid: &Rid, view: Option<&View>) -> Result<bool> {
        Ok(self.is_enrolled(Action::Oversee) || self.can_read(rid, view)?)
    }

    pub fn require_inspect(&mut self, rid: &Rid, view: Option<&View>) -> Result<()> {
        if self.is_enrolled(Action::Oversee) { Ok(()) } else { self.require_read(rid, view) }
    }

    pub fn require_read(&mut self, rid: &Rid, view: Option<&View>) -> Result<()> {
        if self.can_read(rid, view)? {
            return Ok(());
        }
        let decision = self.decide_download(rid, view)?;
        Err(self.denied(decision.denials)?)
    }

    pub fn denied(&mut self, mut denials: Vec<Denial>) -> Result<Error> {
        denials.iter_mut().try_for_each(|denial| self.redact(&mut denial.path))?;
        Ok(Error::Denied(Box::new(self.denial_body(reasons(&denials)).with("denials", denials))))
    }

    /// Blanks the steps that the user may not see.
    pub fn redact(&mut self, path: &mut [Hop]) -> Result<()> {
        for hop in path {
            if let Some(rid) = &hop.rid
                && !self.can_see(rid)?
            {
                (hop.rid, hop.name) = (None, None);
            }
        }
        Ok(())
    }

    pub fn redact_decision(&mut self, decision: &mut Decision) -> Result<()> {
        let of_denials = decision.denials.iter_mut().map(|denial| &mut denial.path);
        of_denials
            .chain(decision.labels.iter_mut().map(|carried| &mut carried.path))
            .try_for_each(|path| self.redact(path))
    }

    /// That of a deleted user too.
    pub fn username(&mut self, id: &PrincipalId) -> Result<String> {
        Ok(required(self.db.principal(id)?, id)?.name)
    }

    /// The id, if the user may see the resource.
    pub fn if_visible(&mut self, rid: Option<Rid>) -> Result<Option<Rid>> {
        Ok(match rid {
            Some(rid) if self.can_see(&rid)? => Some(rid),
            _ => None,
        })
    }
}

/// One line for each.
pub(crate) fn reasons(denials: &[Denial]) -> String {
    denials.iter().map(Denial::to_string).collect::<Vec<_>>().join("\n")
}
