use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::ids::PrincipalId;
use outgate_model::label::LabelKind;
use outgate_model::people::{Principal, PrincipalType};
use outgate_wire::admin::{CreateUser, GetUser, ListUsers, User, UserStatus};
use outgate_wire::{Page, Paging};

use super::check_name;
use crate::error::{conflict, invalid, not_found};
use crate::paging::page_of;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

pub(super) const REALM: &str = "outgate";

fn shown(user: Principal) -> User {
    User {
        id: user.id,
        username: user.name,
        realm: REALM.into(),
        organization: user.organizations.into_iter().next(),
        status: if user.deleted { UserStatus::Deleted } else { UserStatus::Active },
        attributes: Default::default(),
    }
}

impl Session<'_, '_> {
    pub(super) fn user(&mut self, id: &PrincipalId, status: UserStatus) -> Result<Principal> {
        let found = self.db.principal(id)?.filter(|principal| principal.kind == PrincipalType::User);
        let missing =
            || not_found("UserNotFound", format!("There is no user {id}. Check the id.")).with("userId", id);
        let user = found.ok_or_else(missing)?;
        let (name, cause) = match (user.deleted, status) {
            (true, UserStatus::Active) => ("UserDeleted", "has been deleted"),
            (false, UserStatus::Deleted) => ("UserIsActive", "has not been deleted"),
            _ => return Ok(user),
        };
        Err(invalid(name, format!("The user {} {cause}.", user.name)).with("principalId", id).into())
    }
}

impl App {
    pub fn create_user(&self, actor: &Actor, request: CreateUser) -> Result<User> {
        let CreateUser { username, organization_rid } = request;
        let op = Op::new("createUser", Category::ManagementUsers).with("username", &username);
        self.write(actor, op.with("organizationRid", &organization_rid), |s| {
            s.require_enrollment(Action::Administer)?;
            check_name(&username)?;
            if s.db.principal_named(PrincipalType::User, &username)?.is_some() {
                let cause = format!("The user {username} exists already. Choose another name.");
                return Err(conflict("UsernameAlreadyExists", cause).with("username", username).into());
            }
            if let Some(home) = &organization_rid {
                s.label(LabelKind::Organization, home)?;
                s.involve(home);
            }
            let user = Principal {
                id: PrincipalId::generate(),
                kind: PrincipalType::User,
                name: username,
                description: None,
                organizations: organization_rid.into_iter().collect(),
                deleted: false,
            };
            s.db.add_principal(&user)?;
            s.involve(&user.id);
            Ok(shown(user))
        })
    }

    pub fn current_user(&self, actor: &Actor) -> Result<User> {
        self.get_user(actor, actor.id.clone(), GetUser::default())
    }

    pub fn get_user(&self, actor: &Actor, id: PrincipalId, query: GetUser) -> Result<User> {
        self.read(actor, Op::load("getUser"), |s| {
            s.user(&id, query.status.unwrap_or(UserStatus::Active)).map(shown)
        })
    }

    pub fn list_users(&self, actor: &Actor, query: ListUsers, paging: Paging) -> Result<Page<User>> {
        self.read(actor, Op::load("listUsers"), |s| {
            let users = s.db.principals(PrincipalType::User, query.include == Some(UserStatus::Deleted))?;
            page_of(&paging, users.into_iter().map(shown))
        })
    }

    pub fn delete_user(&self, actor: &Actor, id: PrincipalId) -> Result<()> {
        self.write(actor, Op::new("deleteUser", Category::ManagementUsers).on("userId", &id), |s| {
            s.require_enrollment(Action::Administer)?;
            let user = s.user(&id, UserStatus::Active)?;
            s.note("username", &user.name);
            let held = s.db.subject(&id)?;
            super::tokens::revoke_tokens(s.db, &id)?;
            s.db.delete_principal(user)?;
            s.keep_administrators(&held)
        })
    }
}
