//! Exports, and how far each has come.

use diesel::prelude::*;
use outgate_model::export::{Export, ExportState};
use outgate_model::ids::Rid;
use outgate_model::review::Hold;

use crate::tables::exports::{self, body, connection, dataset, rid, state};
use crate::tables::holds;
use crate::{Db, Result, json, parse_all, parse_one, required};

impl Db<'_> {
    pub fn save_export(&mut self, export: &Export) -> Result<()> {
        let text = json(export)?;
        let columns = (
            dataset.eq(export.dataset_rid.as_str()),
            connection.eq(export.connection_rid.as_str()),
            body.eq(&text),
        );
        if diesel::update(exports::table.find(export.rid.as_str())).set(columns).execute(self.conn)? > 0 {
            return self.policy_changed();
        }
        let row = (rid.eq(export.rid.as_str()), columns, state.eq(json(&ExportState::default())?));
        diesel::insert_into(exports::table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn export(&mut self, wanted: &Rid) -> Result<Option<Export>> {
        parse_one(exports::table.find(wanted.as_str()).select(body).load(self.conn))
    }

    /// In the order of their ids.
    pub fn exports(
        &mut self,
        of: Option<&Rid>,
        to: Option<&Rid>,
        after_rid: &str,
        limit: i64,
    ) -> Result<Vec<Export>> {
        let mut found =
            exports::table.filter(rid.gt(after_rid)).order(rid).limit(limit).select(body).into_boxed();
        if let Some(of) = of {
            found = found.filter(dataset.eq(of.as_str()));
        }
        if let Some(to) = to {
            found = found.filter(connection.eq(to.as_str()));
        }
        parse_all(found.load(self.conn))
    }

    pub fn hold(&mut self, on: &Rid) -> Result<Option<Hold>> {
        parse_one(holds::table.find(on.as_str()).select(holds::body).load(self.conn))
    }

    /// Without a hold, releases the export.
    pub fn set_hold(&mut self, on: &Rid, hold: Option<&Hold>) -> Result<()> {
        diesel::delete(holds::table.find(on.as_str())).execute(self.conn)?;
        if let Some(hold) = hold {
            let row = (holds::export.eq(on.as_str()), holds::body.eq(json(hold)?));
            diesel::insert_into(holds::table).values(row).execute(self.conn)?;
        }
        self.policy_changed()
    }

    pub fn export_state(&mut self, of: &Rid) -> Result<ExportState> {
        required(parse_one(exports::table.find(of.as_str()).select(state).load(self.conn))?, of)
    }

    pub fn save_export_state(&mut self, of: &Rid, new: &ExportState) -> Result<()> {
        diesel::update(exports::table.find(of.as_str())).set(state.eq(json(new)?)).execute(self.conn)?;
        Ok(())
    }
}
