//! An object as the JSON API describes it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use outgate_model::DateTime;
use outgate_model::object::ObjectInfo;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    name: String,
    /// Numbers of 64 bits come as text.
    #[serde(default)]
    size: String,
    generation: String,
    metageneration: Option<String>,
    content_type: Option<String>,
    content_encoding: Option<String>,
    storage_class: Option<String>,
    updated: Option<DateTime>,
    md5_hash: Option<String>,
    crc32c: Option<String>,
    metadata: Option<BTreeMap<String, String>>,
}

pub fn checksum_text(crc32c: u32) -> String {
    BASE64_STANDARD.encode(crc32c.to_be_bytes())
}

impl Resource {
    pub fn is_under(&self, prefix: &str) -> bool {
        self.name.starts_with(prefix)
    }

    pub fn under(self, prefix: &str) -> ObjectInfo {
        let decode =
            |text: Option<String>| BASE64_STANDARD.decode(text?).ok().filter(|bytes| !bytes.is_empty());
        ObjectInfo {
            name: self.name.strip_prefix(prefix).unwrap_or(&self.name).to_owned(),
            size_bytes: self.size.parse().unwrap_or(0),
            generation: self.generation,
            metageneration: self.metageneration,
            content_type: self.content_type,
            content_encoding: self.content_encoding.filter(|encoding| !encoding.is_empty()),
            storage_class: self.storage_class,
            updated_time: self.updated,
            md5: decode(self.md5_hash).map(hex::encode),
            crc32c: decode(self.crc32c).and_then(|bytes| Some(u32::from_be_bytes(bytes.try_into().ok()?))),
            metadata: self.metadata.unwrap_or_default(),
        }
    }
}
