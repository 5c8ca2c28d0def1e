//! What the connectors for Google's services share.
//!
//! Tokens come from Google's own crate. Requests do not go through Google's clients, which cannot upload a body,
//! check where a host name leads, or say whether a failed request may have arrived.

mod api;
pub mod resumable;
mod sign_in;

pub use api::{Answer, Api, Backoff, Fault, Refusal, broken, parse};
pub use sign_in::SignIn;
