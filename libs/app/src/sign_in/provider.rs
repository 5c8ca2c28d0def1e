//! Users who come from an identity provider, and the groups that it puts them in.

use std::sync::Arc;

use outgate_model::audit::{Category, Event};
use outgate_model::ids::PrincipalId;
use outgate_model::people::{Account, Identity, Principal, PrincipalType, Role};
use outgate_model::resource::is_valid_name;
use outgate_oidc::Provider;
use outgate_store::{Db, Grant, Scope, required};

use super::unauthorized;
use crate::error::not_found;
use crate::{Actor, App, Error, Result};

impl From<outgate_oidc::Error> for Error {
    fn from(error: outgate_oidc::Error) -> Self {
        unauthorized(error.to_string())
    }
}

/// A name that is taken is refused: whoever could choose theirs at the provider would become that user.
fn add_user(db: &mut Db<'_>, identity: &Identity) -> Result<Account> {
    let name = &identity.username;
    if !is_valid_name(name) || db.principal_named(PrincipalType::User, name)?.is_some() {
        return Err(unauthorized(format!(
            "The name {name} belongs to another user, or cannot be used. Have it changed at the identity \
             provider, or ask the operator to choose another --oidc-username-claim."
        )));
    }
    let (id, kind) = (PrincipalId::generate(), PrincipalType::User);
    let user =
        Principal { id, kind, name: name.clone(), description: None, organizations: vec![], deleted: false };
    db.add_principal(&user)?;
    db.audit(Event::new("createUser", Category::ManagementUsers).on(&user.id).with("identity", identity))?;
    Ok(Account { user_id: user.id, group_ids: vec![], issued_time: identity.issued_time })
}

/// The account as the identity would leave it.
fn followed(db: &mut Db<'_>, account: &Account, identity: &Identity) -> Result<Account> {
    if identity.issued_time < account.issued_time {
        return Ok(account.clone());
    }
    let mut group_ids = vec![];
    for name in &identity.groups {
        group_ids.extend(db.principal_named(PrincipalType::Group, name)?.map(|group| group.id));
    }
    group_ids.sort();
    group_ids.dedup();
    Ok(Account { user_id: account.user_id.clone(), group_ids, issued_time: identity.issued_time })
}

fn change_groups(db: &mut Db<'_>, old: &Account, new: &Account) -> Result<()> {
    let member = Grant { role: Role::Member, principal: new.user_id.clone() };
    let event = |name, group| {
        let event = Event::new(name, Category::ManagementGroups).on(group).on(&new.user_id);
        event.with("groupId", group).with("principalIds", [&new.user_id]).with("by", "provider")
    };
    for group in old.group_ids.iter().filter(|group| !new.group_ids.contains(group)) {
        db.revoke(group.as_str(), &member)?;
        db.audit(event("removeGroupMembers", group))?;
    }
    for group in new.group_ids.iter().filter(|group| !old.group_ids.contains(group)) {
        db.grant(Scope::Group, group.as_str(), &member)?;
        db.audit(event("addGroupMembers", group))?;
    }
    Ok(())
}

fn actor_of(db: &mut Db<'_>, account: &Account) -> Result<Actor> {
    let user = required(db.principal(&account.user_id)?, &account.user_id)?;
    if user.deleted {
        return Err(unauthorized(format!("The user {} has been deleted. Ask an administrator.", user.name)));
    }
    Ok(Actor { id: user.id, name: user.name })
}

impl App {
    pub fn with_provider(self, provider: Option<Provider>) -> Self {
        Self { provider: provider.map(Arc::new), ..self }
    }

    pub fn has_provider(&self) -> bool {
        self.provider.is_some()
    }

    fn provider(&self) -> Result<&Provider> {
        let missing =
            || not_found("NoIdentityProvider", "This server has no identity provider. Use a token.");
        Ok(self.provider.as_deref().ok_or_else(missing)?)
    }

    /// Returns where to send the browser, and an attempt for it alone to keep.
    pub fn begin_sign_in(&self) -> Result<(String, String)> {
        let (url, attempt) = self.runtime.block_on(self.provider()?.begin())?;
        Ok((url, serde_json::to_string(&attempt).map_err(Error::internal)?))
    }

    pub(super) fn finish_sign_in(&self, attempt: &str, state: &str, code: String) -> Result<Actor> {
        let attempt = serde_json::from_str(attempt).map_err(|_| {
            unauthorized("This browser did not start that sign-in, or took too long. Start again.")
        })?;
        self.admit(&self.runtime.block_on(self.provider()?.finish(attempt, state, code))?)
    }

    pub(crate) fn bearer_of(&self, jwt: &str) -> Result<Actor> {
        self.admit(&self.runtime.block_on(self.provider()?.verify(jwt))?)
    }

    /// It reads first, so that a token that brings nothing new takes no writer's turn.
    fn admit(&self, identity: &Identity) -> Result<Actor> {
        let known = self.engine.store.read(|db| match db.account(identity)? {
            Some(account) if followed(db, &account, identity)? == account => actor_of(db, &account).map(Some),
            _ => Ok(None),
        })?;
        if let Some(actor) = known {
            return Ok(actor);
        }
        self.engine.store.write(|db| {
            let old = match db.account(identity)? {
                Some(account) => account,
                None => add_user(db, identity)?,
            };
            let (actor, new) = (actor_of(db, &old)?, followed(db, &old, identity)?);
            change_groups(db, &old, &new)?;
            db.save_account(identity, &new)?;
            Ok(actor)
        })
    }
}
