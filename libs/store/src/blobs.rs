//! Which stored bytes are still needed.

use std::collections::HashMap;

use diesel::prelude::*;
use outgate_model::DateTime;
use outgate_model::dataset::{Blob, Branch, Transaction};

use crate::tables::{branches, horizons, transactions, view_files};
use crate::{Db, Result, parse_all, parse_numbered};

/// By branch, the place at which the oldest view that is kept ends.
pub type Horizons = HashMap<String, i64>;

/// By name. A blob that one branch has let go and another has not is in both.
#[derive(Default)]
pub struct Blobs {
    pub needed: HashMap<String, Blob>,
    pub let_go: HashMap<String, Blob>,
}

impl Db<'_> {
    pub fn all_branches(&mut self) -> Result<Vec<Branch>> {
        parse_all(branches::table.select(branches::body).load(self.conn))
    }

    pub fn open_transactions(&mut self) -> Result<Vec<Transaction>> {
        let open = self.all_branches()?.into_iter().filter_map(|branch| branch.open_transaction);
        open.filter_map(|rid| self.transaction(&rid).transpose()).collect()
    }

    pub fn horizon(&mut self, branch: &str) -> Result<i64> {
        Ok(horizons::table.find(branch).select(horizons::sequence).first(self.conn).optional()?.unwrap_or(0))
    }

    pub fn horizons(&mut self) -> Result<Horizons> {
        Ok(horizons::table.load(self.conn)?.into_iter().collect())
    }

    pub fn set_horizon(&mut self, of: &str, place: i64) -> Result<()> {
        use horizons::{branch, sequence, table};
        diesel::delete(table.find(of)).execute(self.conn)?;
        diesel::insert_into(table).values((branch.eq(of), sequence.eq(place))).execute(self.conn)?;
        Ok(())
    }

    /// The place of the branch's view as it was at `time`, if that is after `after`.
    pub fn place_at(&mut self, on: &str, after: i64, time: DateTime) -> Result<Option<i64>> {
        use transactions::{body, branch, sequence, table};
        let since = table.filter(branch.eq(on).and(sequence.gt(after))).order(sequence);
        let since =
            parse_numbered::<Transaction>(since.select((sequence.assume_not_null(), body)).load(self.conn))?;
        Ok(since.iter().take_while(|(_, it)| it.closed_time <= Some(time)).last().map(|(place, _)| *place))
    }

    /// Of committed views and of imports. Those of open transactions are left out.
    pub fn blobs(&mut self, horizons: &Horizons) -> Result<Blobs> {
        use view_files::{blob, branch, removed, table};
        let mut all = Blobs::default();
        for Branch { id, .. } in self.all_branches()? {
            let horizon = horizons.get(&id).copied().unwrap_or(0);
            let files = table.filter(branch.eq(&id)).select((removed, blob)).load(self.conn);
            for (gone_at, bytes) in parse_numbered::<Blob>(files)? {
                let set = if gone_at > horizon { &mut all.needed } else { &mut all.let_go };
                set.insert(bytes.key.clone(), bytes);
            }
        }
        let cursors = self.imports(None, None, "", i64::MAX)?.into_iter().filter_map(|import| import.cursor);
        all.needed.extend(cursors.map(|cursor| (cursor.seen.key.clone(), cursor.seen)));
        Ok(all)
    }

    pub fn staged_blobs(&mut self, of: &[Transaction]) -> Result<Vec<Blob>> {
        let mut all = vec![];
        for transaction in of {
            all.extend(self.staged(&transaction.rid)?.into_iter().filter_map(|file| file.blob));
        }
        Ok(all)
    }
}
