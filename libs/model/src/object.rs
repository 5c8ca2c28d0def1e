//! Objects at a file connection.

use std::collections::BTreeMap;

use crate::DateTime;

crate::records! {
    /// What a store does not keep, or a listing does not show, is absent.
    #[derive(Default, Eq)]
    pub struct ObjectInfo {
        /// Relative to the connection's directory or prefix.
        pub name: String,
        pub size_bytes: u64,
        /// Changes whenever the object is written again with other bytes. It is what a delivery records.
        pub generation: String,
        /// Changes with the object's metadata.
        pub metageneration: Option<String>,
        pub content_type: Option<String>,
        pub content_encoding: Option<String>,
        pub storage_class: Option<String>,
        pub updated_time: Option<DateTime>,
        /// In hexadecimal.
        pub md5: Option<String>,
        pub crc32c: Option<u32>,
        #[serde(default)]
        pub metadata: BTreeMap<String, String>,
    }
}
