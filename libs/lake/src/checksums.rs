//! What a blob is known by.

use crc_fast::CrcAlgorithm::Crc32Iscsi;
use outgate_model::dataset::Blob;
use sha2::{Digest, Sha256};

pub(crate) fn crc32c() -> crc_fast::Digest {
    crc_fast::Digest::new(Crc32Iscsi)
}

/// Of the bytes so far.
#[derive(Clone)]
pub struct Checksums {
    sha256: Sha256,
    crc32c: crc_fast::Digest,
}

impl Default for Checksums {
    fn default() -> Self {
        Self { sha256: Sha256::new(), crc32c: crc32c() }
    }
}

impl Checksums {
    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.crc32c.update(bytes);
    }

    pub(crate) fn into_blob(self, key: String) -> Blob {
        let (size, sha256) = (self.crc32c.get_amount(), hex::encode(self.sha256.finalize()));
        Blob { key, size, sha256, crc32c: self.crc32c.finalize() as u32 }
    }
}
