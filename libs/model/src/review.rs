//! What verifying and recalling an export find at its destination.

use crate::DateTime;
use crate::error::Problem;
use crate::ids::{PrincipalId, Rid};

pub const NAMES_KEPT: usize = 1000;

crate::records! {
    /// Some objects or rows.
    #[derive(Default)]
    pub struct Found {
        pub count: u64,
        /// Of the first 1,000 objects. Rows have none.
        pub names: Vec<String>,
    }

    /// A destination, beside what was delivered to it. It counts objects or, for a table, rows.
    #[derive(Default)]
    pub struct Verification {
        pub delivered: u64,
        pub missing: Found,
        /// Rows have no key here, so one that is missing and one that is extra count as one that changed.
        pub changed: Found,
        pub extra: Found,
        /// Columns whose values the destination spells in its own way, and that were left out.
        pub unchecked_columns: Vec<String>,
    }

    /// What a recall would do, or did.
    #[derive(Default)]
    pub struct Recall {
        /// Objects that are still as the export wrote them.
        pub removed: Found,
        /// Objects that someone else has written since. They stay.
        pub overwritten: Found,
        pub already_gone: u64,
        pub emptied_tables: Vec<String>,
        /// What cannot be taken back, a sentence each.
        pub beyond_reach: Vec<String>,
        /// What kept it from a destination. Recall again once that is mended.
        pub problems: Vec<Problem>,
    }

    /// Keeps a recalled export stopped.
    pub struct Hold {
        pub recalled_by: PrincipalId,
        pub recalled_time: DateTime,
        pub reason: Option<String>,
        pub build_rid: Rid,
    }
}

impl Found {
    pub fn rows(count: u64) -> Self {
        Self { count, names: vec![] }
    }

    pub fn add(&mut self, name: String) {
        self.count += 1;
        if self.names.len() < NAMES_KEPT {
            self.names.push(name);
        }
    }
}

impl Verification {
    pub fn differences(&self) -> u64 {
        self.missing.count + self.changed.count + self.extra.count
    }

    /// Names can hold values, so they are not for everyone, nor for the audit log.
    pub fn without_names(mut self) -> Self {
        [&mut self.missing, &mut self.changed, &mut self.extra].into_iter().for_each(|it| it.names.clear());
        self.unchecked_columns.clear();
        self
    }
}

impl Recall {
    /// As [`Verification::without_names`].
    pub fn without_names(mut self) -> Self {
        [&mut self.removed, &mut self.overwritten].into_iter().for_each(|it| it.names.clear());
        self.problems.clear();
        self
    }
}
