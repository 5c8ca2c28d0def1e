//! Who holds which role or membership, directly and through groups.

use std::collections::{BTreeSet, HashMap, HashSet};

use diesel::prelude::*;
use outgate_model::ids::{LabelId, PrincipalId, Rid};
use outgate_model::people::{Principal, PrincipalType, Role, Subject};
use outgate_model::resource::Resource;

use crate::tables::grants;
use crate::{Db, Result, required};

/// The kind of thing that a role is held on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Enrollment,
    Resource,
    Label,
    Group,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub role: Role,
    pub principal: PrincipalId,
}

impl Db<'_> {
    /// Granting twice is granting once. A grant takes nothing away, so clearances stay current.
    pub fn grant(&mut self, scope: Scope, object: &str, grant: &Grant) -> Result<()> {
        self.delete_grant(object, grant)?;
        let row = (
            grants::object.eq(object),
            grants::role.eq(grant.role.as_str()),
            grants::principal.eq(grant.principal.as_str()),
            grants::scope.eq(<&str>::from(scope)),
        );
        diesel::insert_into(grants::table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn revoke(&mut self, object: &str, grant: &Grant) -> Result<()> {
        self.delete_grant(object, grant)?;
        self.policy_changed()
    }

    fn delete_grant(&mut self, object: &str, grant: &Grant) -> Result<()> {
        let key = (object, grant.role.as_str(), grant.principal.as_str());
        diesel::delete(grants::table.find(key)).execute(self.conn)?;
        Ok(())
    }

    pub fn grants_on(&mut self, on: &str) -> Result<Vec<Grant>> {
        use grants::{object, principal, role, table};
        let rows: Vec<(String, String)> =
            table.filter(object.eq(on)).order((role, principal)).select((role, principal)).load(self.conn)?;
        rows.into_iter().map(|(held, by)| Ok(Grant { role: held.parse()?, principal: by.into() })).collect()
    }

    /// Without the roles on resources, which can be very many. Their scope's name sorts last, so this is one range of
    /// an index.
    fn held_by(&mut self, holder: &PrincipalId) -> Result<Vec<(Scope, String, Role)>> {
        use grants::{object, principal, role, scope, table};
        let found = table.filter(principal.eq(holder.as_str()).and(scope.lt(<&str>::from(Scope::Resource))));
        let rows: Vec<(String, String, String)> = found.select((scope, object, role)).load(self.conn)?;
        rows.into_iter().map(|(kind, on, held)| Ok((kind.parse()?, on, held.parse()?))).collect()
    }

    /// What a user holds or, for a group, what its members get by being in it.
    pub fn subject(&mut self, id: &PrincipalId) -> Result<Subject> {
        let Principal { name, deleted, kind, organizations, .. } = required(self.principal(id)?, id)?;
        let mut subject = Subject {
            id: id.clone(),
            name,
            deleted,
            principals: vec![],
            enrollment_roles: vec![],
            label_roles: HashMap::new(),
        };
        if deleted {
            return Ok(subject);
        }
        let mut hold = |label: LabelId, role| {
            let roles: &mut HashSet<_> = subject.label_roles.entry(label).or_default();
            roles.insert(role);
            if role == Role::OrganizationAdministrator {
                roles.extend(Role::ON_MARKING.into_iter().chain([Role::Member]));
            }
        };
        if kind == PrincipalType::User {
            organizations.into_iter().for_each(|home| hold(home, Role::Member));
        }
        let mut unvisited = vec![id.clone()];
        while let Some(holder) = unvisited.pop() {
            if subject.principals.contains(&holder) {
                continue;
            }
            for (scope, on, role) in self.held_by(&holder)? {
                match scope {
                    Scope::Group => unvisited.push(on.into()),
                    Scope::Enrollment => subject.enrollment_roles.push(role),
                    Scope::Label => hold(on.into(), role),
                    Scope::Resource => {}
                }
            }
            subject.principals.push(holder);
        }
        subject.principals.push(PrincipalId::everyone());
        Ok(subject)
    }

    /// The resources on which `subject` was granted a role, leaving out those that only inherit one.
    pub fn granted_resources(&mut self, subject: &Subject) -> Result<HashSet<Rid>> {
        let mut found = HashSet::new();
        for holder in &subject.principals {
            let held =
                grants::principal.eq(holder.as_str()).and(grants::scope.eq(<&str>::from(Scope::Resource)));
            let objects = grants::table.filter(held).select(grants::object).load::<String>(self.conn)?;
            found.extend(objects.into_iter().map(Rid::from));
        }
        Ok(found)
    }

    /// The roles that `subject` has on a resource, given its [`ancestry`](Db::ancestry).
    pub fn roles(&mut self, subject: &Subject, ancestry: &[Resource]) -> Result<Vec<Role>> {
        // Administrators own the root folder.
        let mut roles =
            Vec::from_iter(subject.enrollment_roles.contains(&Role::Administrator).then_some(Role::Owner));
        for resource in ancestry {
            let granted = self.grants_on(resource.rid.as_str())?.into_iter();
            roles.extend(
                granted.filter(|grant| subject.principals.contains(&grant.principal)).map(|grant| grant.role),
            );
        }
        Ok(roles)
    }

    /// The users and groups that hold `role` on `object`, and the members of those groups at any depth.
    pub fn holders(&mut self, object: &str, role: Role) -> Result<Vec<Principal>> {
        let (mut seen, mut holders) = (BTreeSet::new(), vec![]);
        let mut unvisited: Vec<_> =
            self.grants_on(object)?.into_iter().filter(|grant| grant.role == role).collect();
        while let Some(Grant { principal: id, .. }) = unvisited.pop() {
            if seen.insert(id.clone())
                && let Some(principal) = self.principal(&id)?
            {
                unvisited.extend(self.grants_on(id.as_str())?);
                holders.push(principal);
            }
        }
        holders.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(holders)
    }
}
