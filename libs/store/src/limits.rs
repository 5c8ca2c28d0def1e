//! How many jobs may run against a connection at once. Streaming exports never end, so they are not counted.

use std::collections::HashMap;

use diesel::prelude::*;
use outgate_model::build::{Job, JobStatus};
use outgate_model::ids::Rid;

use crate::tables::job_limits::{connection, most, table};
use crate::{Db, Result};

/// By connection, how many more may start. One with no limit is absent.
pub(crate) struct Room(HashMap<Rid, i64>);

impl Db<'_> {
    pub fn job_limit(&mut self, of: &Rid) -> Result<Option<u32>> {
        let found: Option<i64> = table.find(of.as_str()).select(most).first(self.conn).optional()?;
        Ok(found.and_then(|limit| limit.try_into().ok()))
    }

    pub fn set_job_limit(&mut self, of: &Rid, limit: Option<u32>) -> Result<()> {
        diesel::delete(table.find(of.as_str())).execute(self.conn)?;
        if let Some(limit) = limit {
            let row = (connection.eq(of.as_str()), most.eq(i64::from(limit)));
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    /// The target of an object change is its connection. That of a query is none.
    fn connection_of(&mut self, job: &Job) -> Result<Rid> {
        let target = &job.target_rid;
        Ok(match self.export(target)? {
            Some(export) => export.connection_rid,
            None => self.import(target)?.map_or_else(|| target.clone(), |import| import.connection_rid),
        })
    }

    /// A job whose lease has run out takes no room, so that it can be taken over.
    pub(crate) fn room(&mut self, unfinished: &[Job]) -> Result<Room> {
        let limits: Vec<(String, i64)> = table.load(self.conn)?;
        let (mut room, now) =
            (Room(limits.into_iter().map(|(rid, limit)| (rid.into(), limit)).collect()), self.now()?);
        for job in unfinished.iter().filter(|job| job.status == JobStatus::Running && job.due_time > now) {
            if !job.continuous && !room.0.is_empty() {
                room.0.entry(self.connection_of(job)?).and_modify(|left| *left -= 1);
            }
        }
        Ok(room)
    }

    pub(crate) fn fits(&mut self, job: &Job, room: &Room) -> Result<bool> {
        Ok(job.continuous
            || room.0.values().all(|left| *left > 0)
            || room.0.get(&self.connection_of(job)?).is_none_or(|left| *left > 0))
    }
}
