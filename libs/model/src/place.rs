//! Where an object is, whichever connection leads to it.

use crate::connection::ConnectionConfig;

/// A folder, an object or a table outside Outgate. A server has too many names to compare, so hosts and endpoints are no
/// part of it. Two objects may therefore share a place, which at worst gives data a label too many.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    space: Space,
    segments: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Space {
    /// Accounts and mounts may see different parts of a file's path.
    Files,
    Objects,
    Tables,
    /// Every table whose place starts with the one segment.
    TablesStarting,
}

/// What an index can hold. Places that differ only beyond it count as one.
const MAX_KEY_BYTES: usize = 1500;

impl Place {
    /// The folder of a file connection. `real_folder` is where its server says that the path leads.
    pub fn of(config: &ConnectionConfig, real_folder: Option<&str>) -> Self {
        match config {
            // Google's buckets can be reached as S3 too.
            ConnectionConfig::S3(s3) => {
                Self::within(Space::Objects, s3.bucket_url.trim_start_matches("s3://"))
            }
            ConnectionConfig::Gcs(gcs) => {
                Self::within(Space::Objects, &gcs.bucket).join(gcs.prefix.as_deref().unwrap_or(""))
            }
            ConnectionConfig::Directory(local) => {
                Self::within(Space::Files, real_folder.unwrap_or(&local.path))
            }
            ConnectionConfig::Sftp(sftp) => Self::within(Space::Files, real_folder.unwrap_or(&sftp.path)),
            other => Self::within(Space::Objects, &other.address()),
        }
    }

    /// A file on this machine, by its real path.
    pub fn file(path: &str) -> Self {
        Self::within(Space::Files, path)
    }

    fn within(space: Space, path: &str) -> Self {
        Self { space, segments: vec![] }.join(path)
    }

    /// A BigQuery table. Its project is left out, since that has a number as well as an id.
    pub fn table(dataset: &str, table: &str) -> Self {
        Self { space: Space::Tables, segments: vec![format!("{dataset}/{table}").to_lowercase()] }
    }

    /// Those of a dataset whose names start so.
    pub fn tables_starting(dataset: &str, start: &str) -> Self {
        Self { space: Space::TablesStarting, ..Self::table(dataset, start) }
    }

    pub fn every_table() -> Self {
        Self { space: Space::TablesStarting, segments: vec![] }
    }

    /// Whether it stands for every place whose key starts with its own.
    pub fn is_many(&self) -> bool {
        self.space == Space::TablesStarting
    }

    pub fn join(&self, path: &str) -> Self {
        let mut place = self.clone();
        for segment in path.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
            // Some file systems ignore case, and a bucket's name has none.
            let ignores_case = place.space == Space::Files || place.segments.is_empty();
            match segment {
                ".." if place.space == Space::Files => drop(place.segments.pop()),
                _ if ignores_case => place.segments.push(segment.to_lowercase()),
                _ => place.segments.push(segment.to_owned()),
            }
        }
        place
    }

    /// The path from its end, so that a longer view of the same path has a key that starts with this one.
    pub fn key(&self) -> String {
        self.key_of_last(self.segments.len())
    }

    /// For a file: the keys that it would have to an account that is confined to one of its folders.
    pub fn shorter_keys(&self) -> Option<Vec<String>> {
        (self.space == Space::Files)
            .then(|| (1..self.segments.len()).map(|count| self.key_of_last(count)).collect())
    }

    fn key_of_last(&self, count: usize) -> String {
        let (start, end) = match self.space {
            Space::Files => ("file:", "/"),
            Space::Objects => ("object:", "/"),
            Space::Tables => ("table:", "/"),
            Space::TablesStarting => ("table:", ""),
        };
        let segments = self.segments.iter().rev().take(count).flat_map(|segment| [segment.as_str(), end]);
        let mut key = std::iter::once(start).chain(segments).collect::<String>().replace('\0', " ");
        while key.len() > MAX_KEY_BYTES {
            key.pop();
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn key(config: Value, path: &str) -> String {
        Place::of(&serde_json::from_value(config).unwrap(), None).join(path).key()
    }

    #[test]
    fn an_object_has_one_key_by_any_connection() {
        let s3 = |url: &str, endpoint: &str| json!({"type": "s3", "bucketUrl": url, "s3Endpoint": endpoint});
        let first = key(s3("s3://lake/", "http://localhost:9000"), "out/day/a.csv");
        assert_eq!(key(s3("s3://Lake/out", "https://minio.example"), "day/a.csv"), first);
        assert_eq!(key(json!({"type": "gcs", "bucket": "lake", "prefix": "out/day/"}), "a.csv"), first);
        assert_ne!(key(s3("s3://other/out", "http://localhost:9000"), "day/a.csv"), first);
        assert_ne!(key(s3("s3://lake/out", "http://localhost:9000"), "day/A.csv"), first);

        let local = key(json!({"type": "directory", "path": "/srv/./out/"}), "day/a.csv");
        let sftp = json!({"type": "sftp", "host": "h", "username": "u", "path": "/srv/in/../Out//day"});
        assert_eq!(key(sftp, "a.csv"), local);
    }
}
