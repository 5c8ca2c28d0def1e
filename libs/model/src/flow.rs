//! Named lists of steps that run in order.

use crate::ids::Rid;

pub const MAX_STEPS: usize = 100;

crate::records! {
    #[schema(as = FlowDefinition)]
    pub struct Flow {
        pub rid: Rid,
        /// Imports, queries and exports.
        pub step_rids: Vec<Rid>,
        /// Whether it archives itself after a successful run.
        pub archive_after_run: bool,
        /// An archived flow does not run.
        pub archived: bool,
    }
}
