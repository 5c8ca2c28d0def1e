//! The gate. Casbin decides, from the policy files and the facts that the store gathered. Anything unknown
//! or broken means no.

mod change;
mod clearance;
mod decide;
mod facts;
mod import;
mod policy;
mod policy_files;
mod query;
#[cfg(test)]
mod tests;

pub use clearance::{Clearance, DecisionLog, Verdict, Warrant};
pub use facts::{Advisers, DownloadFacts, ExportFacts, Person};
pub use import::{ImportFacts, ImportUser};
pub use policy::{Action, Gate};
pub use policy_files::PolicyError;
pub use query::{Access, QueryFacts, QueryUser};
