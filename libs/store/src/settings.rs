//! What every process must agree on, and the totals that they all add to.

use std::collections::HashMap;

use diesel::prelude::*;

use crate::tables::{settings, tallies};
use crate::{Db, Result};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Setting {
    /// Where the dataset files are.
    Storage,
    /// The public half.
    AuditKey,
    /// The fingerprint of the key that seals. Absent until the first rotation.
    SecretsKey,
    /// Present in a store that `migrate-store` has taken the place of.
    Moved,
}

impl Db<'_> {
    pub fn setting(&mut self, wanted: Setting) -> Result<Option<String>> {
        Ok(settings::table.find(<&str>::from(wanted)).select(settings::value).first(self.conn).optional()?)
    }

    pub fn set(&mut self, setting: Setting, to: Option<&str>) -> Result<()> {
        use settings::{name, table, value};
        let key = <&str>::from(setting);
        diesel::delete(table.find(key)).execute(self.conn)?;
        if let Some(to) = to {
            diesel::insert_into(table).values((name.eq(key), value.eq(to))).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn tally(&mut self, total: &str, more: u64) -> Result<()> {
        use tallies::{name, table, value};
        let more = i64::try_from(more).unwrap_or_default();
        if diesel::update(table.find(total)).set(value.eq(value + more)).execute(self.conn)? == 0 {
            diesel::insert_into(table).values((name.eq(total), value.eq(more))).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn tallies(&mut self) -> Result<HashMap<String, i64>> {
        Ok(tallies::table.load(self.conn)?.into_iter().collect())
    }
}
