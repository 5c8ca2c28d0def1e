use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use outgate_gate::Action;
use outgate_model::DateTime;
use outgate_model::audit::{Category, Event};
use outgate_model::ids::PrincipalId;
use outgate_model::people::{PrincipalType, Token};
use outgate_store::{Db, required};
use outgate_wire::admin::{CreateToken, NewToken, UserStatus};
use outgate_wire::{Page, Paging};
use sha2::{Digest, Sha256};

use super::check_name;
use crate::error::{invalid, not_found};
use crate::paging::page_of;
use crate::session::{Op, Session};
use crate::sign_in::unauthorized;
use crate::{Actor, App, Error, Result};

/// A token is 256 random bits, so a fast hash is enough.
pub(crate) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

pub(crate) fn new_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| Error::internal(error.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random))
}

pub(crate) fn issue_token(
    db: &mut Db<'_>,
    user: &PrincipalId,
    name: String,
    expires_time: Option<DateTime>,
) -> Result<NewToken> {
    let (id, token) = (uuid::Uuid::new_v4().to_string(), format!("og_{}", new_secret()?));
    let kept = Token {
        id: id.clone(),
        user_id: user.clone(),
        name,
        created_time: db.now()?,
        expires_time,
        revoked: false,
    };
    db.add_token(&kept, &hash(&token))?;
    Ok(NewToken { id, token })
}

/// And ends the user's visits to the console.
pub(super) fn revoke_tokens(db: &mut Db<'_>, user: &PrincipalId) -> Result<()> {
    db.end_visits_of(user)?;
    Ok(db.tokens(user)?.into_iter().try_for_each(|token| db.revoke_token(token))?)
}

impl Session<'_, '_> {
    fn require_self_or_administrator(&mut self, user: &PrincipalId) -> Result<()> {
        if *user != self.subject.id {
            self.require_enrollment(Action::Administer)?;
        }
        self.user(user, UserStatus::Active).map(drop)
    }
}

impl App {
    /// Takes one of the server's tokens, or a JWT of its identity provider.
    pub fn authenticate(&self, token: &str) -> Result<Actor> {
        if self.has_provider() && token.contains('.') { self.bearer_of(token) } else { self.holder_of(token) }
    }

    pub(crate) fn holder_of(&self, token: &str) -> Result<Actor> {
        self.engine.store.read(|db| {
            let cause = match db.token_with_hash(&hash(token))? {
                None => "is not one of this server's",
                Some(token) if token.revoked => "has been revoked",
                Some(Token { expires_time: Some(end), .. }) if end <= db.now()? => "has expired",
                Some(token) => {
                    let user = required(db.principal(&token.user_id)?, &token.user_id)?;
                    return Ok(Actor { id: user.id, name: user.name });
                }
            };
            Err(unauthorized(format!(
                "The token {cause}. Use another, or ask the operator to run `outgate token recover`."
            )))
        })
    }

    pub fn create_token(&self, actor: &Actor, user: PrincipalId, request: CreateToken) -> Result<NewToken> {
        let op = Op::new("createToken", Category::ManagementTokens).on("userId", &user);
        self.write(actor, op.with("name", &request.name).with("expiresTime", request.expires_time), |s| {
            s.require_self_or_administrator(&user)?;
            // Otherwise an administrator could read past a marking as one of its members.
            if user != actor.id && s.db.has_account(&user)? {
                return Err(s.forbidden(
                    "That user signs in through the identity provider, and makes their own tokens.",
                ));
            }
            if user != actor.id && !s.db.tokens(&user)?.is_empty() {
                return Err(s.forbidden(
                    "An administrator can issue only a user's first token. The user can make more, and the \
                     operator can replace a lost one with `outgate token recover`.",
                ));
            }
            check_name(&request.name)?;
            let now = s.db.now()?;
            if request.expires_time.is_some_and(|end| end <= now) {
                return Err(
                    invalid("InvalidExpiry", "expiresTime has passed. Give a later one, or none.").into()
                );
            }
            let token = issue_token(s.db, &user, request.name, request.expires_time)?;
            s.note("tokenId", &token.id);
            Ok(token)
        })
    }

    pub fn list_tokens(&self, actor: &Actor, user: PrincipalId, paging: Paging) -> Result<Page<Token>> {
        self.read(actor, Op::load("listTokens").on("userId", &user), |s| {
            if !s.is_enrolled(Action::Oversee) {
                s.require_self_or_administrator(&user)?;
            }
            page_of(&paging, s.db.tokens(&user)?)
        })
    }

    pub fn revoke_token(&self, actor: &Actor, user: PrincipalId, id: String) -> Result<()> {
        let op = Op::new("revokeToken", Category::ManagementTokens).on("userId", &user).with("tokenId", &id);
        self.write(actor, op, |s| {
            s.require_self_or_administrator(&user)?;
            let missing =
                || not_found("TokenNotFound", "The user has no such token. List their tokens for its id.");
            let token = s.db.tokens(&user)?.into_iter().find(|token| token.id == id).ok_or_else(missing)?;
            Ok(s.db.revoke_token(token)?)
        })
    }

    pub fn revoke_all_tokens(&self, actor: &Actor, user: PrincipalId) -> Result<()> {
        self.write(
            actor,
            Op::new("revokeAllTokensUser", Category::ManagementTokens).on("userId", &user),
            |s| {
                s.require_self_or_administrator(&user)?;
                revoke_tokens(s.db, &user)
            },
        )
    }

    /// Replaces all of a user's tokens with a new one. It is for the operator, at the server's own machine.
    pub fn recover_token(&self, username: &str) -> Result<String> {
        self.engine.store.write(|db| {
            let missing =
                || not_found("UserNotFound", format!("There is no user {username}. Check the name."));
            let user = db.principal_named(PrincipalType::User, username)?.ok_or_else(missing)?;
            revoke_tokens(db, &user.id)?;
            let token = issue_token(db, &user.id, "recovered".into(), None)?;
            let event = Event::new("recoverToken", Category::ManagementTokens).on(&user.id);
            db.audit(event.with("username", username).with("tokenId", token.id))?;
            Ok(token.token)
        })
    }
}
