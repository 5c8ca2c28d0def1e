//! Connections and their sealed secrets.

use diesel::prelude::*;
use outgate_model::connection::Connection;
use outgate_model::ids::Rid;

use crate::tables::{connections, secrets};
use crate::{Db, Result, Supposition, json, parse_all, parse_one, required};

impl Db<'_> {
    pub fn save_connection(&mut self, connection: &Connection) -> Result<()> {
        let (rid, body) = (connection.rid.as_str(), json(connection)?);
        if diesel::update(connections::table.find(rid)).set(connections::body.eq(&body)).execute(self.conn)?
            > 0
        {
            return self.policy_changed();
        }
        let row = (connections::rid.eq(rid), connections::body.eq(&body));
        diesel::insert_into(connections::table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn connection(&mut self, rid: &Rid) -> Result<Connection> {
        let body = connections::table.find(rid.as_str()).select(connections::body).load(self.conn);
        let mut found: Connection = required(parse_one(body)?, rid)?;
        if let Some(Supposition::Withdrawn { connection, label }) = &self.supposed
            && connection == rid
        {
            found.exports_enabled &= label.is_some();
            found.approvals.retain(|approval| Some(&approval.label.id) != label.as_ref());
        }
        Ok(found)
    }

    pub fn all_connections(&mut self) -> Result<Vec<Connection>> {
        parse_all(connections::table.select(connections::body).load(self.conn))
    }

    /// Each connection, name and sealed value.
    pub fn all_secrets(&mut self) -> Result<Vec<(String, String, String)>> {
        Ok(secrets::table.load(self.conn)?)
    }

    pub fn put_secret(&mut self, of: &Rid, named: &str, value: &str) -> Result<()> {
        use secrets::*;
        diesel::delete(table.find((of.as_str(), named))).execute(self.conn)?;
        let row = (connection.eq(of.as_str()), name.eq(named), sealed.eq(value));
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn secret(&mut self, of: &Rid, named: &str) -> Result<Option<String>> {
        Ok(secrets::table.find((of.as_str(), named)).select(secrets::sealed).first(self.conn).optional()?)
    }

    pub fn drop_secrets(&mut self, of: &Rid) -> Result<()> {
        diesel::delete(secrets::table.filter(secrets::connection.eq(of.as_str()))).execute(self.conn)?;
        Ok(())
    }
}
