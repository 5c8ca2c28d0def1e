//! Requests for a way out.

use diesel::prelude::*;
use outgate_model::ids::Rid;
use outgate_model::request::ExportRequest;

use crate::tables::requests::{body, connection, number, rid, table};
use crate::{Db, Result, json, parse_numbered, parse_one};

impl Db<'_> {
    pub fn save_request(&mut self, request: &ExportRequest) -> Result<()> {
        let (key, text) = (request.rid.as_str(), json(request)?);
        if diesel::update(table.find(key)).set(body.eq(&text)).execute(self.conn)? == 0 {
            let to = connection.eq(request.connection_rid.as_str());
            let row = (rid.eq(key), number.eq(self.next_number()?), to, body.eq(&text));
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn request(&mut self, wanted: &Rid) -> Result<Option<ExportRequest>> {
        parse_one(table.find(wanted.as_str()).select(body).load(self.conn))
    }

    /// Newest first, each with the number to go on from.
    pub fn requests(
        &mut self,
        to: Option<&Rid>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<(i64, ExportRequest)>> {
        let mut found = table.filter(number.lt(before)).order(number.desc()).limit(limit).into_boxed();
        if let Some(to) = to {
            found = found.filter(connection.eq(to.as_str()));
        }
        parse_numbered(found.select((number, body)).load(self.conn))
    }
}
