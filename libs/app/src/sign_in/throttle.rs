//! Stops an address from guessing tokens. Tokens that have worked go on working there, so that one guesser behind a
//! proxy does not lock out everyone else.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use outgate_model::error::{ErrorBody, ErrorCode};
use parking_lot::Mutex;

use crate::admin::hash;
use crate::{Error, Result};

/// Different ones, so that a client that keeps sending a stale token counts once.
const MOST_FAILURES: usize = 100;
const WINDOW: Duration = Duration::from_secs(60);
/// Of addresses, and of tokens that have worked. It bounds memory.
const MOST_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub(crate) struct Throttle(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    since: Option<Instant>,
    failures: HashMap<IpAddr, HashSet<String>>,
    accepted: HashSet<String>,
}

impl Throttle {
    pub fn attempt<T>(
        &self,
        from: Option<IpAddr>,
        secret: &str,
        check: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(from) = from else { return check() };
        let (key, mut seen) = (hash(secret), self.0.lock());
        if seen.since.is_none_or(|since| since.elapsed() > WINDOW) || seen.failures.len() > MOST_REMEMBERED {
            (seen.since, seen.failures) = (Some(Instant::now()), HashMap::new());
        }
        if !seen.accepted.contains(&key)
            && seen.failures.get(&from).is_some_and(|all| all.len() >= MOST_FAILURES)
        {
            let cause = format!("{MOST_FAILURES} sign-ins from this address have failed. Wait a minute.");
            return Err(ErrorBody::new(ErrorCode::TooManyRequests, "TooManyFailedSignIns", cause).into());
        }
        drop(seen);
        let (outcome, mut seen) = (check(), self.0.lock());
        match &outcome {
            Ok(_) => {
                if seen.accepted.len() >= MOST_REMEMBERED {
                    seen.accepted.clear();
                }
                seen.accepted.insert(key);
            }
            Err(Error::Internal(_)) => {}
            Err(_) => drop(seen.failures.entry(from).or_default().insert(key)),
        }
        outcome
    }
}
