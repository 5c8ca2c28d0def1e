//! The conformance suites that every connector runs, and what they need. For tests only.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod changes;
mod cleared;
pub mod files;
pub mod sources;
pub mod tables;

pub use cleared::{allowed_facts, clearance};

/// A variable that `make test` sets. A test without its server fails; it never skips itself.
pub fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!("{variable} is not set. Run `make test`, which starts the servers, or point it at your own.")
    })
}
