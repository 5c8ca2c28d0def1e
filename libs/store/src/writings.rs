//! What Outgate has put into objects outside, so that data which comes back has the labels that it left with.

use std::collections::{BTreeMap, BTreeSet};

use diesel::prelude::*;
use outgate_model::dataset::Input;
use outgate_model::ids::Rid;
use outgate_model::label::Labels;
use outgate_model::place::Place;

use crate::database::{AnyConnection, ROWS_AT_ONCE};
use crate::tables::{writings, written_objects};
use crate::{Db, Result, json, parse_all};

impl Db<'_> {
    /// Call it before the job sends these objects, each given with its size. The note stands whether or not they
    /// arrive, and whatever overwrites them later.
    pub fn note_writing(
        &mut self,
        job: &Rid,
        objects: impl IntoIterator<Item = (Place, u64)>,
        made_from: &[Input],
    ) -> Result<()> {
        use written_objects::{place, size, table, writing};
        let objects: BTreeSet<_> = objects.into_iter().map(|(at, bytes)| (at.key(), bytes as i64)).collect();
        if objects.is_empty() || made_from.is_empty() {
            return Ok(());
        }
        let number = self.next_number()?;
        let row = (
            writings::number.eq(number),
            writings::job.eq(job.as_str()),
            writings::body.eq(json(&made_from)?),
        );
        diesel::insert_into(writings::table).values(row).execute(self.conn)?;
        let rows: Vec<_> =
            objects.iter().map(|(key, bytes)| (place.eq(key), size.eq(bytes), writing.eq(number))).collect();
        for rows in rows.chunks(ROWS_AT_ONCE) {
            match self.conn {
                AnyConnection::Postgres(c) => diesel::insert_into(table).values(rows).execute(c)?,
                AnyConnection::Sqlite(c) => diesel::insert_into(table).values(rows).execute(c)?,
            };
        }
        Ok(())
    }

    /// The labels that a transaction would inherit from these inputs, none of which stops any.
    pub fn labels_of_inputs(&mut self, inputs: &[Input]) -> Result<Labels> {
        Ok(self.trace_inputs(inputs)?.labels)
    }

    /// All that Outgate ever sent to any of these objects, each given with its size. Ask after the objects were
    /// listed, since a note is made before its write.
    ///
    /// A file also counts if it has the size of one that was sent, and one path is the end of the other: that is
    /// how it looks through a mount, or to an account with another root.
    pub fn written_into(&mut self, objects: impl IntoIterator<Item = (Place, u64)>) -> Result<Vec<Input>> {
        use written_objects::{place, size, table, writing};
        let mut numbers = BTreeSet::new();
        for (at, bytes) in objects {
            let (key, of_size) = (at.key(), table.filter(size.eq(bytes as i64)).select(writing));
            let last = if at.is_many() { format!("{key}{}", char::MAX) } else { key.clone() };
            numbers.extend(table.filter(place.between(&key, last)).select(writing).load::<i64>(self.conn)?);
            if let Some(shorter) = at.shorter_keys() {
                let longer = place.between(&key, format!("{key}{}", char::MAX));
                numbers.extend(of_size.filter(longer).load::<i64>(self.conn)?);
                numbers.extend(of_size.filter(place.eq_any(shorter)).load::<i64>(self.conn)?);
            }
        }
        // Views that start at one snapshot are nested, so the longest stands for them all.
        let mut found: BTreeMap<_, Input> = BTreeMap::new();
        for numbers in Vec::from_iter(numbers).chunks(ROWS_AT_ONCE) {
            let bodies = writings::table.filter(writings::number.eq_any(numbers)).order(writings::number);
            for input in
                parse_all::<Vec<Input>>(bodies.select(writings::body).load(self.conn))?.into_iter().flatten()
            {
                let end = |input: &Input| input.view.as_ref().map(|view| view.end);
                let start = input.view.as_ref().map(|view| (view.branch.clone(), view.start));
                let longest = found.entry((input.rid.clone(), start)).or_insert_with(|| input.clone());
                if end(&input) > end(longest) {
                    *longest = input;
                }
            }
        }
        Ok(found.into_values().collect())
    }
}
