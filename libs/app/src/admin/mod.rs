//! Users, groups, labels, and who holds what on them.

mod enrollment;
mod groups;
mod markings;
mod organizations;
mod tokens;
mod users;

use outgate_gate::Action;
use outgate_model::error::ErrorBody;
use outgate_model::ids::{ENROLLMENT, LabelId, PrincipalId};
use outgate_model::label::{Label, LabelDefinition, LabelKind};
use outgate_model::people::{Principal, PrincipalType, Role, Subject};
use outgate_model::resource::{MAX_NAME_BYTES, is_valid_name};
use outgate_store::{Grant, Scope, required};
use outgate_wire::admin::{Member, RoleAssignment, RoleUpdate};
pub(crate) use tokens::{hash, issue_token, new_secret};

use crate::Result;
use crate::error::{check_id_count, conflict, invalid, not_found};
use crate::session::Session;

/// Which of a pair of routes was called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Add,
    Remove,
}

impl Change {
    /// Such as `addGroupMembers`.
    pub(crate) fn of(self, what: &str) -> String {
        match self {
            Self::Add => format!("add{what}"),
            Self::Remove => format!("remove{what}"),
        }
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if is_valid_name(name) {
        return Ok(());
    }
    let rule = format!(
        "A name has 1 to {MAX_NAME_BYTES} bytes, no slash and no control character, and is not blank, `.` or `..`."
    );
    Err(invalid("InvalidDisplayName", rule).with("displayName", name).into())
}

pub(crate) fn check_roles<'a>(grants: impl IntoIterator<Item = &'a Grant>, known: &[Role]) -> Result<()> {
    let unknown: Vec<_> =
        grants.into_iter().map(|grant| grant.role).filter(|role| !known.contains(role)).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    Err(invalid("InvalidRoleIds", roles_here(known)).with("requestedRoleIds", unknown).into())
}

fn roles_here(known: &[Role]) -> String {
    format!("The roles here are: {}.", known.iter().map(|role| role.as_str()).collect::<Vec<_>>().join(", "))
}

fn memberships(ids: &[PrincipalId]) -> Vec<Grant> {
    ids.iter().map(|id| Grant { role: Role::Member, principal: id.clone() }).collect()
}

/// `refusal` is given the description of the error for a role that is not among `known`.
fn grants(updates: &[RoleUpdate], known: &[Role], refusal: fn(String) -> ErrorBody) -> Result<Vec<Grant>> {
    let grant = |RoleUpdate { role_id, principal_id }: &RoleUpdate| {
        let role = known.iter().find(|role| role.as_str() == role_id);
        let role = role.ok_or_else(|| refusal(roles_here(known)).with("requestedRoleIds", [role_id]))?;
        Ok(Grant { role: *role, principal: principal_id.clone() })
    };
    updates.iter().map(grant).collect()
}

impl Session<'_, '_> {
    /// Grants, or takes away. Only users and groups that exist can be given something.
    pub fn change_grants(
        &mut self,
        change: Change,
        scope: Scope,
        object: &str,
        grants: &[Grant],
    ) -> Result<()> {
        check_id_count(grants.len())?;
        for grant in grants {
            let id = &grant.principal;
            self.involve(id);
            if change == Change::Remove {
                self.db.revoke(object, grant)?;
                continue;
            }
            let is_everyone = scope == Scope::Resource && *id == PrincipalId::everyone();
            if !is_everyone && self.db.principal(id)?.is_none_or(|principal| principal.deleted) {
                let cause = format!("There is no user or group {id}. Check the id.");
                return Err(not_found("PrincipalNotFound", cause).with("principalId", id).into());
            }
            self.db.grant(scope, object, grant)?;
        }
        Ok(())
    }

    pub fn label(&mut self, kind: LabelKind, id: &LabelId) -> Result<LabelDefinition> {
        let (name, parameter) = match kind {
            LabelKind::Marking => ("MarkingNotFound", "markingId"),
            LabelKind::Organization => ("OrganizationNotFound", "organizationRid"),
        };
        let found = self.db.label(id)?.filter(|definition| definition.label.kind == kind);
        Ok(found.ok_or_else(|| {
            not_found(name, format!("There is no {kind} {id}. Check the id.")).with(parameter, id)
        })?)
    }

    pub fn any_label(&mut self, id: &LabelId) -> Result<Label> {
        let cause = format!("There is no marking or organization {id}. Check the id.");
        Ok(self.db.label(id)?.ok_or_else(|| not_found("LabelNotFound", cause).with("labelId", id))?.label)
    }

    /// `deed` completes "… needs ROLE on it", as in "Removing".
    pub fn require_on_label(&self, role: Role, label: &Label, deed: &str) -> Result<()> {
        if self.subject.holds(role, &label.id) {
            return Ok(());
        }
        Err(self.forbidden(match label.kind {
            LabelKind::Marking => format!(
                "{deed} the {label} needs {role} on it. Someone who holds ADMINISTER on it can grant that."
            ),
            LabelKind::Organization => format!(
                "{deed} the {label} needs {role} on it, which its administrators hold. One of them can make you one."
            ),
        }))
    }

    fn create_label(&mut self, label: Label, description: Option<String>) -> Result<LabelDefinition> {
        check_name(&label.name)?;
        if self.db.labels_of_kind(label.kind)?.iter().any(|other| other.label.name == label.name) {
            let name = match label.kind {
                LabelKind::Marking => "MarkingNameInCategoryAlreadyExists",
                LabelKind::Organization => "OrganizationNameAlreadyExists",
            };
            let taken = conflict(name, format!("The {label} exists already. Choose another name."));
            return Err(taken
                .with("displayName", &label.name)
                .with("categoryId", outgate_model::ids::MARKING_CATEGORY)
                .into());
        }
        self.involve(&label.id);
        let definition = LabelDefinition {
            label,
            description,
            created_by: self.subject.id.clone(),
            created_time: self.db.now()?,
        };
        self.db.add_label(&definition)?;
        Ok(definition)
    }

    /// Who holds a label is for those who manage it, and those who oversee.
    fn require_label_insight(&mut self, kind: LabelKind, id: &LabelId) -> Result<()> {
        let label = self.label(kind, id)?.label;
        if self.is_enrolled(Action::Oversee) || self.is_enrolled(Action::Administer) {
            return Ok(());
        }
        self.require_on_label(Role::Administer, &label, "Seeing who holds")
    }

    fn members(&mut self, object: &str, transitive: bool) -> Result<Vec<Member>> {
        let member =
            |principal: Principal| Member { principal_type: principal.kind, principal_id: principal.id };
        if transitive {
            return Ok(self.db.holders(object, Role::Member)?.into_iter().map(member).collect());
        }
        let direct = self.assignments(object, &[Role::Member])?.into_iter();
        Ok(direct
            .map(|held| Member { principal_type: held.principal_type, principal_id: held.principal_id })
            .collect())
    }

    fn assignments(&mut self, object: &str, roles: &[Role]) -> Result<Vec<RoleAssignment>> {
        let mut assignments = vec![];
        for Grant { role, principal } in self.db.grants_on(object)? {
            if let Some(holder) = self.db.principal(&principal)?.filter(|_| roles.contains(&role)) {
                assignments.push(RoleAssignment {
                    principal_type: holder.kind,
                    principal_id: principal,
                    role_id: role,
                });
            }
        }
        Ok(assignments)
    }

    /// Directly or through groups.
    fn some_user_holds(&mut self, object: &str, role: Role) -> Result<bool> {
        Ok(self.db.holders(object, role)?.iter().any(|holder| holder.kind == PrincipalType::User))
    }

    /// Call it after a change that may have removed one.
    fn keep_an_administrator(&mut self) -> Result<()> {
        if self.some_user_holds(ENROLLMENT, Role::Administrator)? {
            return Ok(());
        }
        let cause = "That would leave no administrator. Give another user the role first.";
        Err(invalid("LastAdministrator", cause).into())
    }

    /// Call it after users may have lost what `held` holds. No role can take over a marking that nobody administers.
    fn keep_administrators(&mut self, held: &Subject) -> Result<()> {
        self.keep_an_administrator()?;
        for id in held.label_roles.keys().filter(|id| held.holds(Role::Administer, id)) {
            let label = required(self.db.label(id)?, id)?.label;
            if label.kind == LabelKind::Marking && !self.some_user_holds(id.as_str(), Role::Administer)? {
                let cause = format!(
                    "That would leave no user with ADMINISTER on the {label}. One who holds it must grant it to \
                     someone else first."
                );
                return Err(invalid("LastMarkingAdministrator", cause).with("markingId", id).into());
            }
        }
        Ok(())
    }
}
