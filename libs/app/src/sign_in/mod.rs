//! Browsers that sign in.

mod provider;
mod throttle;

use std::net::IpAddr;
use std::time::Duration;

use outgate_model::audit::{Category, Event};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::PrincipalId;
use outgate_model::people::Visit;
use outgate_store::{Db, required};

pub(crate) use self::throttle::Throttle;
use crate::admin::{hash, new_secret};
use crate::session::Op;
use crate::{Actor, App, Error, Result};

pub const VISIT_LASTS: Duration = Duration::from_secs(12 * 3600);
const LINK_LASTS: Duration = Duration::from_secs(3600);

/// What shows who is signing in.
pub enum Proof {
    Token(String),
    /// The secret of [`App::create_sign_in_link`].
    Link(String),
    /// What the identity provider sent the browser back with, and the attempt from [`App::begin_sign_in`].
    Provider {
        attempt: String,
        state: String,
        code: String,
    },
}

pub(crate) fn unauthorized(description: impl Into<String>) -> Error {
    ErrorBody::new(ErrorCode::Unauthorized, "Unauthorized", description).into()
}

/// Returns its secret.
fn add_visit(
    db: &mut Db<'_>,
    user: &PrincipalId,
    token_hash: Option<String>,
    is_link: bool,
) -> Result<String> {
    let (secret, expires_time) = (new_secret()?, db.now()? + if is_link { LINK_LASTS } else { VISIT_LASTS });
    db.add_visit(&hash(&secret), &Visit { user_id: user.clone(), token_hash, is_link, expires_time })?;
    Ok(secret)
}

fn actor_of(db: &mut Db<'_>, secret: &str, is_link: bool) -> Result<Option<Actor>> {
    let Some(visit) = db.visit(&hash(secret))?.filter(|visit| visit.is_link == is_link) else {
        return Ok(None);
    };
    if let Some(hash) = &visit.token_hash {
        let (token, now) = (required(db.token_with_hash(hash)?, &"a token")?, db.now()?);
        if token.revoked || token.expires_time.is_some_and(|end| end <= now) {
            return Ok(None);
        }
    }
    let user = required(db.principal(&visit.user_id)?, &visit.user_id)?;
    Ok((!user.deleted).then_some(Actor { id: user.id, name: user.name }))
}

impl App {
    /// As [`authenticate`](Self::authenticate), unless too many have failed from that address.
    pub fn authenticate_from(&self, token: &str, from: Option<IpAddr>) -> Result<Actor> {
        self.throttle.attempt(from, token, || self.authenticate(token))
    }

    /// Returns the secret that the browser keeps. The API does not accept it.
    pub fn sign_in(&self, proof: Proof, from: Option<IpAddr>) -> Result<String> {
        let begin = |db: &mut Db<'_>, actor: Actor, by: &str, token_hash| {
            db.audit(
                Event::new("signIn", Category::ManagementTokens).by(&actor.id, &actor.name).with("by", by),
            )?;
            add_visit(db, &actor.id, token_hash, false)
        };
        let store = &self.engine.store;
        match proof {
            Proof::Token(token) => {
                let actor = self.throttle.attempt(from, &token, || self.holder_of(&token))?;
                store.write(|db| begin(db, actor, "token", Some(hash(&token))))
            }
            Proof::Provider { attempt, state, code } => {
                let actor = self.finish_sign_in(&attempt, &state, code)?;
                store.write(|db| begin(db, actor, "provider", None))
            }
            Proof::Link(secret) => store.write(|db| {
                let used = || unauthorized("The link has been used, or has expired. Sign in with a token.");
                let actor = actor_of(db, &secret, true)?.ok_or_else(used)?;
                db.end_visit(&hash(&secret))?;
                begin(db, actor, "link", None)
            }),
        }
    }

    /// The user whose browser has this secret, until they sign out or their time or token ends.
    pub fn visitor(&self, secret: &str) -> Result<Option<Actor>> {
        self.engine.store.read(|db| actor_of(db, secret, false))
    }

    pub fn sign_out(&self, actor: &Actor, secret: &str) -> Result<()> {
        self.write(actor, Op::new("signOut", Category::ManagementTokens), |s| {
            Ok(s.db.end_visit(&hash(secret))?)
        })
    }

    /// A secret that signs the user in once, within an hour.
    pub fn create_sign_in_link(&self, actor: &Actor) -> Result<String> {
        let op = Op::new("createSignInLink", Category::ManagementTokens);
        self.write(actor, op, |s| add_visit(s.db, &actor.id, None, true))
    }
}
