//! Named places at which tests can kill, pause or delay a debug build. A release build has none.
//!
//! `OUTGATE_FAILPOINTS` is a list such as `before_file=sleep:200,after_table_commit=kill`.

use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use tokio::task::block_in_place;

use crate::Run;

impl Run {
    pub async fn failpoint(&self, name: &str) {
        static PAUSE: Once = Once::new();
        if !cfg!(debug_assertions) {
            return;
        }
        let listed = std::env::var("OUTGATE_FAILPOINTS").unwrap_or_default();
        match listed.split(',').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')) {
            Some("kill") => signal_self("KILL"),
            // Pausing with the store's lock held would stop every other process too.
            Some("pause") => {
                block_in_place(|| {
                    PAUSE.call_once(|| self.engine.store.between_writes(|| signal_self("STOP")))
                });
            }
            Some(action) => {
                let millis = action.strip_prefix("sleep:").and_then(|millis| millis.parse().ok());
                tokio::time::sleep(Duration::from_millis(millis.unwrap_or_default())).await;
            }
            None => {}
        }
    }
}

fn signal_self(signal: &str) {
    if let Err(error) = Command::new("sh").args(["-c", &format!("kill -{signal} $PPID")]).status() {
        tracing::error!(%error, "A failpoint could not send its signal");
    }
    // On a busy machine the signal takes hold a moment later, and nothing may go on until it has.
    std::thread::sleep(Duration::from_millis(300));
}
