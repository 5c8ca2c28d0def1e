//! Previewed changes to objects, and their items.

use diesel::prelude::*;
use outgate_model::change::{ObjectChange, StoredItem};
use outgate_model::ids::Rid;

use crate::{Db, Result, json, parse_all, parse_numbered, parse_one};

diesel::table! {
    object_changes (rid) {
        rid -> Text,
        number -> BigInt,
        connection -> Text,
        job -> Text,
        body -> Text,
    }
}

diesel::table! {
    object_items (change_rid, place) {
        change_rid -> Text,
        place -> BigInt,
        body -> Text,
    }
}

impl Db<'_> {
    pub fn save_change(&mut self, change: &ObjectChange) -> Result<()> {
        use object_changes::{body, connection, job, number, rid, table};
        let (key, text) = (change.rid.as_str(), json(change)?);
        let columns = (job.eq(change.job_rid.as_ref().map(Rid::as_str).unwrap_or_default()), body.eq(&text));
        if diesel::update(table.find(key)).set(columns).execute(self.conn)? == 0 {
            let of = connection.eq(change.connection.rid.as_str());
            let row = (rid.eq(key), number.eq(self.next_number()?), of, columns);
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn change(&mut self, rid: &Rid) -> Result<Option<ObjectChange>> {
        parse_one(object_changes::table.find(rid.as_str()).select(object_changes::body).load(self.conn))
    }

    /// The change whose latest job this is.
    pub fn change_of_job(&mut self, wanted: &Rid) -> Result<Option<ObjectChange>> {
        use object_changes::{body, job, table};
        parse_one(table.filter(job.eq(wanted.as_str())).select(body).load(self.conn))
    }

    /// Newest first, each with the number to go on from.
    pub fn changes(&mut self, to: &Rid, before: i64, limit: i64) -> Result<Vec<(i64, ObjectChange)>> {
        use object_changes::{body, connection, number, table};
        let found = table.filter(connection.eq(to.as_str()).and(number.lt(before))).order(number.desc());
        parse_numbered(found.limit(limit).select((number, body)).load(self.conn))
    }

    pub fn save_item(&mut self, of: &Rid, item: &StoredItem) -> Result<()> {
        use object_items::{body, change_rid, place, table};
        let (key, text) = ((of.as_str(), item.position), json(item)?);
        if diesel::update(table.find(key)).set(body.eq(&text)).execute(self.conn)? == 0 {
            let row = (change_rid.eq(key.0), place.eq(key.1), body.eq(&text));
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    /// In the order of the preview.
    pub fn items(&mut self, of: &Rid) -> Result<Vec<StoredItem>> {
        use object_items::{body, change_rid, place, table};
        parse_all(table.filter(change_rid.eq(of.as_str())).order(place).select(body).load(self.conn))
    }
}
