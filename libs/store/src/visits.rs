//! Browsers that have signed in, and users who come from an identity provider.

use diesel::prelude::*;
use outgate_model::ids::PrincipalId;
use outgate_model::people::{Account, Identity, Visit};

use crate::tables::{accounts, visits};
use crate::{Db, Result, json, parse_one};

impl Db<'_> {
    /// It clears away those that have expired.
    pub fn add_visit(&mut self, secret_hash: &str, visit: &Visit) -> Result<()> {
        use visits::*;
        let now = self.now()?.timestamp_micros();
        diesel::delete(table.filter(expires.le(now))).execute(self.conn)?;
        let row = (
            hash.eq(secret_hash),
            user_id.eq(visit.user_id.as_str()),
            expires.eq(visit.expires_time.timestamp_micros()),
            body.eq(json(visit)?),
        );
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    /// Unless it has expired.
    pub fn visit(&mut self, hash: &str) -> Result<Option<Visit>> {
        let found = visits::table.find(hash).filter(visits::expires.gt(self.now()?.timestamp_micros()));
        parse_one(found.select(visits::body).load(self.conn))
    }

    pub fn end_visit(&mut self, hash: &str) -> Result<()> {
        diesel::delete(visits::table.find(hash)).execute(self.conn)?;
        Ok(())
    }

    pub fn end_all_visits(&mut self) -> Result<()> {
        diesel::delete(visits::table).execute(self.conn)?;
        Ok(())
    }

    pub fn end_visits_of(&mut self, user: &PrincipalId) -> Result<()> {
        diesel::delete(visits::table.filter(visits::user_id.eq(user.as_str()))).execute(self.conn)?;
        Ok(())
    }

    pub fn account(&mut self, of: &Identity) -> Result<Option<Account>> {
        parse_one(accounts::table.find((&of.issuer, &of.subject)).select(accounts::body).load(self.conn))
    }

    pub fn has_account(&mut self, user: &PrincipalId) -> Result<bool> {
        let found = accounts::table.filter(accounts::user_id.eq(user.as_str()));
        Ok(found.count().get_result::<i64>(self.conn)? > 0)
    }

    pub fn save_account(&mut self, of: &Identity, account: &Account) -> Result<()> {
        use accounts::*;
        diesel::delete(table.find((&of.issuer, &of.subject))).execute(self.conn)?;
        let row = (
            issuer.eq(&of.issuer),
            subject.eq(&of.subject),
            user_id.eq(account.user_id.as_str()),
            body.eq(json(account)?),
        );
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }
}
