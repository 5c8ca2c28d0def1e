//! The gate. Casbin decides, from the policy files and the facts that the store gathered. Anything unknown
//! or broken means no.

mod change;
mod clearance;
mod decide;
mod facts;
mod import;
mod policy;
mod query;
#[cfg(test)]
mod tests;

pub use clearance::{Clearance, DecisionLog, Verdict};
pub use facts::{Advisers, DownloadFacts, ExportFacts, Person};
pub use import::{ImportFacts, ImportUser};
pub use policy::{Action, Gate, PolicyError};
pub use query::{Access, QueryFacts, QueryUser};
