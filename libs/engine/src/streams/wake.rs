//! Wakes a stream's exports when records are published, in this process or another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use outgate_model::ids::Rid;
use outgate_store::{Hearing, Store};
use parking_lot::Mutex;
use tokio::sync::watch;

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// What publishers and streaming jobs of one process share.
#[derive(Default, Clone)]
pub struct Shared(Arc<Mutex<Followers>>);

#[derive(Default)]
struct Followers {
    /// For each stream that is followed, the number that its next batch will get, as far as has been heard.
    ends: HashMap<Rid, watch::Sender<i64>>,
    is_listening: bool,
}

impl Shared {
    /// Call it once the batches before `next_batch` are committed.
    pub fn published(&self, stream: &Rid, next_batch: i64) {
        if let Some(end) = self.0.lock().ends.get(stream) {
            end.send_modify(|end| *end = next_batch.max(*end));
        }
    }

    pub(super) fn follow(&self, store: &Store, stream: &Rid) -> watch::Receiver<i64> {
        let mut followers = self.0.lock();
        if !std::mem::replace(&mut followers.is_listening, true) {
            let (shared, store) = (self.clone(), store.clone());
            std::thread::spawn(move || shared.listen(&store));
        }
        followers.ends.retain(|_, end| !end.is_closed());
        followers.ends.entry(stream.clone()).or_insert_with(|| watch::Sender::new(0)).subscribe()
    }

    fn listen(&self, store: &Store) {
        let is_followed = || self.0.lock().ends.values().any(|end| !end.is_closed());
        loop {
            match store.hear_publishes(is_followed, |stream, next_batch| self.published(&stream, next_batch))
            {
                Ok(Hearing::Impossible) => return,
                Ok(Hearing::Ended) => {}
                Err(error) => {
                    tracing::warn!(%error, "Publishes by other processes will be noticed late for a while");
                    std::thread::sleep(RECONNECT_PAUSE);
                }
            }
            let mut followers = self.0.lock();
            followers.ends.retain(|_, end| !end.is_closed());
            if followers.ends.is_empty() {
                followers.is_listening = false;
                return;
            }
        }
    }
}
