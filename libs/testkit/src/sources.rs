//! The cases of [`file_conformance!`](crate::file_conformance) that list and read.

use futures::TryStreamExt;
use outgate_connector::{ErrorKind, Result};
use outgate_model::object::ObjectInfo;

use crate::files::{FileStore, LARGE, contents, file, put};

async fn listed(store: &dyn FileStore, prefix: &str, after: Option<&str>) -> Result<Vec<ObjectInfo>> {
    store.destination().list(prefix, after).try_collect().await
}

async fn content(store: &dyn FileStore, object: &ObjectInfo) -> Result<Vec<u8>> {
    Ok(store.destination().read(object).await?.try_collect::<Vec<_>>().await?.concat())
}

pub async fn a_listing_is_in_byte_order(store: &dyn FileStore) {
    let keys = ["B", "a +%20", "a-b", "a.csv", "a/b", "a/c/d", "a0", "ä", "日本/語"];
    for key in keys.iter().rev() {
        store.write(key, b"12").await;
    }
    let cases: [(&str, Option<&str>, &[&str]); _] = [
        ("", None, &keys),
        ("a", None, &keys[1..7]),
        ("a/", None, &keys[4..6]),
        ("", Some("a/b"), &keys[5..]),
        ("a", Some("a.d"), &keys[4..7]),
        ("none/", None, &[]),
    ];
    for (prefix, after, expected) in cases {
        let objects = listed(store, prefix, after).await.unwrap();
        assert_eq!(
            objects.iter().map(|object| &object.name).collect::<Vec<_>>(),
            expected,
            "{prefix} {after:?}"
        );
        assert!(objects.iter().all(|object| object.size_bytes == 2 && object.updated_time.is_some()));
    }
}

pub async fn what_is_listed_is_read_exactly(store: &dyn FileStore) {
    for size in [0, 1, LARGE] {
        let key = format!("ä +#?%20/{size}");
        let version = put(store, &file(&key, size)).await.unwrap().version;
        let listed = listed(store, &key, None).await.unwrap().remove(0);
        let described = store.destination().describe(&key).await.unwrap().unwrap();
        assert_eq!((&listed.generation, &described.generation), (&version, &version));
        assert!(content(store, &listed).await.unwrap() == contents(&key, size));
    }
    assert_eq!(store.destination().describe("none").await.unwrap(), None);
}

pub async fn another_version_is_not_read(store: &dyn FileStore) {
    store.write("a", b"first").await;
    let first = listed(store, "a", None).await.unwrap().remove(0);
    store.write("a", b"the second").await;
    assert_eq!(content(store, &first).await.unwrap_err().kind, ErrorKind::Conflict);
}

pub async fn nothing_outside_is_listed_or_read(store: &dyn FileStore) {
    for key in ["../a", "a/../../b", "/a", "a//b"] {
        let object = ObjectInfo { name: key.into(), ..ObjectInfo::default() };
        let refusals = [
            listed(store, key, None).await.unwrap_err(),
            store.destination().describe(key).await.unwrap_err(),
            content(store, &object).await.unwrap_err(),
        ];
        assert!(refusals.iter().all(|refusal| refusal.kind == ErrorKind::OutOfBounds), "{refusals:?}");
    }
}
