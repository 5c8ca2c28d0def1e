//! Schedules, their runs, and the occurrences that their triggers wait for.

use diesel::prelude::*;
use outgate_model::ids::Rid;
use outgate_model::schedule::{Occurrence, Schedule, ScheduleRun};

use crate::tables::{occurrences, schedule_runs, schedules};
use crate::{Db, Result, json, parse_all, parse_numbered, parse_one};

fn key(occurrence: &Occurrence) -> String {
    match occurrence {
        Occurrence::Updated(rid) => format!("updated:{rid}"),
        Occurrence::Succeeded(rid) => format!("succeeded:{rid}"),
    }
}

impl Db<'_> {
    pub fn announce(&mut self, occurrence: &Occurrence) -> Result<()> {
        let (name, number) = (key(occurrence), occurrences::number.eq(self.next_number()?));
        if diesel::update(occurrences::table.find(&name)).set(number).execute(self.conn)? == 0 {
            diesel::insert_into(occurrences::table)
                .values((occurrences::name.eq(&name), number))
                .execute(self.conn)?;
        }
        Ok(())
    }

    /// The number of its latest instance, or 0.
    pub fn last_occurrence(&mut self, occurrence: &Occurrence) -> Result<i64> {
        let found = occurrences::table.find(key(occurrence)).select(occurrences::number);
        Ok(found.first(self.conn).optional()?.unwrap_or_default())
    }

    pub fn save_schedule(&mut self, schedule: &Schedule) -> Result<()> {
        let (rid, text) = (schedule.rid.as_str(), json(schedule)?);
        if diesel::update(schedules::table.find(rid)).set(schedules::body.eq(&text)).execute(self.conn)? == 0
        {
            let row = (schedules::rid.eq(rid), schedules::body.eq(&text));
            diesel::insert_into(schedules::table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn schedule(&mut self, rid: &Rid) -> Result<Option<Schedule>> {
        parse_one(schedules::table.find(rid.as_str()).select(schedules::body).load(self.conn))
    }

    /// In the order of their ids.
    pub fn schedules(&mut self) -> Result<Vec<Schedule>> {
        parse_all(schedules::table.order(schedules::rid).select(schedules::body).load(self.conn))
    }

    pub fn add_schedule_run(&mut self, run: &ScheduleRun) -> Result<()> {
        use schedule_runs::*;
        let row =
            (schedule.eq(run.schedule_rid.as_str()), number.eq(self.next_number()?), body.eq(json(run)?));
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    /// Newest first, each with the number to go on from.
    pub fn schedule_runs(&mut self, of: &Rid, before: i64, limit: i64) -> Result<Vec<(i64, ScheduleRun)>> {
        use schedule_runs::{body, number, schedule, table};
        let found =
            table.filter(schedule.eq(of.as_str()).and(number.lt(before))).order(number.desc()).limit(limit);
        parse_numbered(found.select((number, body)).load(self.conn))
    }
}
