//! Reads the store as if a change had been made.

use outgate_model::ids::{LabelId, Rid};
use outgate_model::label::Label;

use crate::Db;

/// A change that has not been made.
#[derive(Debug, Clone)]
pub enum Supposition {
    Applied {
        resource: Rid,
        label: Label,
    },
    /// Without a label, exports are turned off.
    Withdrawn {
        connection: Rid,
        label: Option<LabelId>,
    },
}

impl Db<'_> {
    /// From here on, labels and connections read as if that change had been made. Only for a transaction that
    /// writes nothing.
    pub fn suppose(&mut self, change: Option<Supposition>) {
        self.supposed = change;
    }
}
