//! The blobs of one attempt at a job have names that start alike, so that what a killed one left can be found.

use std::sync::atomic::{AtomicU32, Ordering};

use sha2::{Digest, Sha256};

#[derive(Debug)]
pub(crate) struct Series {
    pub prefix: String,
    count: AtomicU32,
}

impl Series {
    pub fn new(name: &str) -> Self {
        Self { prefix: hex::encode(&Sha256::digest(name)[..12]), count: AtomicU32::new(0) }
    }

    pub fn next_key(&self) -> String {
        format!("{}{:08x}", self.prefix, self.count.fetch_add(1, Ordering::Relaxed))
    }
}
