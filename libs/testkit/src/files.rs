//! The suite for file destinations. A connector implements [`FileStore`] and calls [`file_conformance!`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use outgate_connector::files::{FileBody, FileDestination, Object, OutgoingFile, Removal};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::export::OnExisting;
use outgate_model::ids::Rid;
use tokio::sync::Notify;

use crate::clearance;

/// A destination that splits files into parts must be set to split one of this size.
pub const LARGE: usize = (11 << 20) + 1;
/// Sizes that a destination may send in different ways.
const SIZES: [usize; 3] = [1_000, 1 << 20, LARGE];
const CHUNK: usize = 100_000;

/// An empty destination, and a way to see and change its contents that does not go through the connector.
#[async_trait]
pub trait FileStore: Sync {
    fn destination(&self) -> &dyn FileDestination;
    async fn read(&self, key: &str) -> Bytes;
    async fn write(&self, key: &str, bytes: &'static [u8]);
    /// Every finished object.
    async fn keys(&self) -> Vec<String>;
    /// How many temporary files or unfinished uploads there are for `key`.
    async fn unfinished(&self, key: &str) -> usize;
}

/// Makes a module of one test for each case. `$store` is evaluated anew in each, and may await.
#[macro_export]
macro_rules! file_conformance {
    ($module:ident, $store:expr) => {
        mod $module {
            use super::*;
            $crate::file_conformance!(@each $store; files:
                names_arrive_exactly
                bytes_arrive_exactly
                many_files_go_at_once
                an_existing_object_is_overwritten
                an_existing_object_is_kept_when_asked
                one_of_two_racing_writers_wins
                a_changed_body_never_shows
                an_unreadable_body_leaves_nothing
                an_interrupted_put_never_shows_and_is_cleaned_up
                a_dropped_put_stops_sending
                a_copy_is_told_by_its_bytes
                a_copy_is_told_by_its_writer
                only_our_own_version_is_removed
                no_key_leaves_the_destination
            );
            $crate::file_conformance!(@each $store; sources:
                a_listing_is_in_byte_order
                what_is_listed_is_read_exactly
                another_version_is_not_read
                nothing_outside_is_listed_or_read
            );
        }
    };
    (@each $store:expr; $suite:ident: $($case:ident)*) => {$(
        #[tokio::test]
        async fn $case() {
            $crate::$suite::$case(&$store).await;
        }
    )*};
}

/// Bytes that differ by key. Their period is a prime, so that parts in the wrong order show.
pub fn contents(key: &str, size: usize) -> Bytes {
    let seed = key.bytes().fold(0u8, u8::wrapping_add);
    let period: Vec<u8> = (0..251u8).map(|step| step.wrapping_mul(37) ^ seed).collect();
    Bytes::from(period.repeat(size / period.len() + 1)).slice(..size)
}

pub fn file(key: &str, size: usize) -> OutgoingFile {
    served(key, contents(key, size), Ending::Whole)
}

pub async fn put(store: &dyn FileStore, file: &OutgoingFile) -> Result<Object> {
    put_as(store, file, OnExisting::Overwrite).await
}

async fn put_as(store: &dyn FileStore, file: &OutgoingFile, on_existing: OnExisting) -> Result<Object> {
    let cleared = clearance(&Rid::generate("export"));
    store.destination().put(&cleared, &Rid::generate("job"), file, on_existing).await
}

/// What a body does in place of giving its last chunk.
#[derive(Clone)]
enum Ending {
    Whole,
    Fails,
    Hangs(Arc<Notify>),
}

struct Chunked(Bytes, Ending);

impl FileBody for Chunked {
    fn read(&self, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let (bytes, ending) = (self.0.clone(), self.1.clone());
        let end = bytes.len().min(range.end as usize);
        let chunk = move |start: usize| {
            let stop = end.min(start + CHUNK);
            let (chunk, ending) = (bytes.slice(start..stop), (stop == bytes.len()).then(|| ending.clone()));
            async move {
                match ending {
                    None | Some(Ending::Whole) => Ok(chunk),
                    Some(Ending::Fails) => Err(ConnectorError::new(ErrorKind::SourceUnreadable, "Bad disk.")),
                    Some(Ending::Hangs(reached)) => {
                        reached.notify_one();
                        std::future::pending().await
                    }
                }
            }
        };
        stream::iter((range.start as usize..end).step_by(CHUNK)).then(chunk).boxed()
    }
}

fn served(key: &str, bytes: Bytes, ending: Ending) -> OutgoingFile {
    OutgoingFile { body: Arc::new(Chunked(bytes.clone(), ending)), ..OutgoingFile::from_bytes(key, bytes) }
}

async fn assert_holds(store: &dyn FileStore, key: &str, expected: &[u8]) {
    assert!(store.read(key).await == expected, "{key} does not hold the {} bytes expected", expected.len());
    assert_eq!(store.unfinished(key).await, 0, "something of {key} was left behind");
}

pub async fn names_arrive_exactly(store: &dyn FileStore) {
    let longest = "n".repeat(255);
    let mut keys =
        vec!["a b", "a+b", "a#b", "a?b=c&d", "a%20b", "100%", "ä", "日本語/データ.csv", " edge ", "a\\b"];
    keys.extend(["<'\">", "*:|;~", "..a", ".hidden", "-rf", "day=1/deep/er/_manifest.json", &longest]);
    for key in &keys {
        let object = put(store, &file(key, 10)).await.unwrap();
        assert_eq!(store.destination().stat(key).await.unwrap(), Some(object), "{key}");
        assert_holds(store, key, &contents(key, 10)).await;
    }
    let mut found = store.keys().await;
    found.sort();
    keys.sort();
    assert_eq!(found, keys);
}

pub async fn bytes_arrive_exactly(store: &dyn FileStore) {
    store.destination().check().await.unwrap();
    for size in [0, 1, 10 << 20].into_iter().chain(SIZES) {
        let key = format!("ä +#?%20/{size}");
        assert_eq!(store.destination().stat(&key).await.unwrap(), None);
        let object = put(store, &file(&key, size)).await.unwrap();
        assert_eq!(object.size, size as u64);
        assert_eq!(store.destination().stat(&key).await.unwrap(), Some(object));
        assert_holds(store, &key, &contents(&key, size)).await;
    }
}

pub async fn many_files_go_at_once(store: &dyn FileStore) {
    let (destination, cleared) = (store.destination(), clearance(&Rid::generate("export")));
    let job = Rid::generate("job");
    let files: Vec<_> = (0..100).map(|n| file(&format!("new/{}/{n}", n % 3), n)).collect();
    let puts = stream::iter(&files).map(|file| destination.put(&cleared, &job, file, OnExisting::Fail));
    puts.buffer_unordered(destination.concurrency()).try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(store.keys().await.len(), files.len());
    for file in &files {
        assert_eq!(store.read(&file.key).await, contents(&file.key, file.size as usize));
    }
}

pub async fn an_existing_object_is_overwritten(store: &dyn FileStore) {
    for size in SIZES {
        store.write("a", b"theirs").await;
        let first = put(store, &file("a", size)).await.unwrap();
        let second = put(store, &served("a", contents("b", size), Ending::Whole)).await.unwrap();
        assert_ne!(first.version, second.version);
        assert_holds(store, "a", &contents("b", size)).await;
    }
}

pub async fn an_existing_object_is_kept_when_asked(store: &dyn FileStore) {
    store.write("taken", b"theirs").await;
    for size in SIZES {
        let refusal = put_as(store, &file("taken", size), OnExisting::Fail).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::AlreadyExists, "{refusal}");
        assert_holds(store, "taken", b"theirs").await;

        let key = format!("free-{size}");
        put_as(store, &file(&key, size), OnExisting::Fail).await.unwrap();
        assert_holds(store, &key, &contents(&key, size)).await;
    }
}

pub async fn one_of_two_racing_writers_wins(store: &dyn FileStore) {
    let (short, long) = (file("a", 10), file("a", 20));
    match tokio::join!(put_as(store, &short, OnExisting::Fail), put_as(store, &long, OnExisting::Fail)) {
        (Ok(won), Err(lost)) | (Err(lost), Ok(won)) => {
            assert_eq!(lost.kind, ErrorKind::AlreadyExists, "{lost}");
            assert_holds(store, "a", &contents("a", won.size as usize)).await;
        }
        both => panic!("{both:?}"),
    }
}

pub async fn a_changed_body_never_shows(store: &dyn FileStore) {
    store.write("a", b"before").await;
    for size in SIZES {
        let mut flipped = contents("a", size).to_vec();
        flipped[size / 2] ^= 1;
        for wrong in [flipped.into(), contents("a", size - 1), Bytes::new()] {
            let changed = OutgoingFile { body: Arc::new(Chunked(wrong, Ending::Whole)), ..file("a", size) };
            let error = put(store, &changed).await.unwrap_err();
            assert_eq!(error.kind, ErrorKind::Corrupted, "{size}: {error}");
            assert_holds(store, "a", b"before").await;
        }
    }
}

pub async fn an_unreadable_body_leaves_nothing(store: &dyn FileStore) {
    for size in SIZES {
        let error = put(store, &served("a", contents("a", size), Ending::Fails)).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::SourceUnreadable, "{size}: {error}");
        assert_eq!((store.keys().await, store.unfinished("a").await), (vec![], 0));
    }
}

pub async fn an_interrupted_put_never_shows_and_is_cleaned_up(store: &dyn FileStore) {
    let (key, cleared, job) = ("d/a +ä", clearance(&Rid::generate("export")), Rid::generate("job"));
    store.write(key, b"before").await;
    let reached = Arc::new(Notify::new());
    let hanging = served(key, contents(key, LARGE), Ending::Hangs(reached.clone()));
    let mut putting = store.destination().put(&cleared, &job, &hanging, OnExisting::Overwrite);
    tokio::select! {
        ended = &mut putting => panic!("the put ended without its last chunk: {ended:?}"),
        () = reached.notified() => {}
    }
    assert_eq!(store.unfinished(key).await, 1);
    assert_eq!(store.read(key).await, &b"before"[..]);
    assert_eq!(store.destination().find_copy(&hanging, None).await.unwrap(), None);

    drop(putting);
    store.destination().clean_up(&job, &[file("never/sent", LARGE), hanging]).await.unwrap();
    assert_holds(store, key, b"before").await;
    assert_eq!(store.keys().await, [key]);
}

/// A revocation drops the put. Whatever still held the body could go on sending it.
pub async fn a_dropped_put_stops_sending(store: &dyn FileStore) {
    for size in SIZES {
        let reached = Arc::new(Notify::new());
        let hanging = served("a", contents("a", size), Ending::Hangs(reached.clone()));
        tokio::select! {
            ended = put(store, &hanging) => panic!("the put ended without its last chunk: {ended:?}"),
            () = reached.notified() => {}
        }
        drop(hanging);
        let released = async {
            while Arc::strong_count(&reached) > 1 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(50), released).await.expect("the body is still held");
        assert!(store.keys().await.is_empty());
    }
}

pub async fn a_copy_is_told_by_its_bytes(store: &dyn FileStore) {
    let destination = store.destination();
    for size in [0, 6, LARGE] {
        let sent = file(&format!("a{size}"), size);
        assert_eq!(destination.find_copy(&sent, None).await.unwrap(), None);
        let object = put(store, &sent).await.unwrap();
        assert_eq!(destination.find_copy(&sent, None).await.unwrap(), Some(object));
    }
    let same_size = served("a6", contents("other", 6), Ending::Whole);
    assert_eq!(destination.find_copy(&same_size, None).await.unwrap(), None);
    store.write("a6", b"theirs").await;
    assert_eq!(destination.find_copy(&file("a6", 6), None).await.unwrap(), None);
}

pub async fn a_copy_is_told_by_its_writer(store: &dyn FileStore) {
    let (destination, cleared) = (store.destination(), clearance(&Rid::generate("export")));
    let (ours, theirs) = (Rid::generate("job"), Rid::generate("job"));
    for size in [0, LARGE] {
        let sent = file(&format!("a{size}"), size);
        let object = destination.put(&cleared, &ours, &sent, OnExisting::Fail).await.unwrap();
        assert_eq!(destination.find_copy(&sent, Some(&ours)).await.unwrap(), Some(object));
        assert_eq!(destination.find_copy(&sent, Some(&theirs)).await.unwrap(), None);
    }
}

pub async fn only_our_own_version_is_removed(store: &dyn FileStore) {
    let (destination, cleared) = (store.destination(), clearance(&Rid::generate("export")));
    for size in [0, LARGE] {
        let version = put(store, &file("d/a +#", size)).await.unwrap().version;
        assert_eq!(destination.remove(&cleared, "d/a +#", &version).await.unwrap(), Removal::Removed);
        assert_eq!(destination.remove(&cleared, "d/a +#", &version).await.unwrap(), Removal::AlreadyGone);
    }
    let version = put(store, &file("b", 6)).await.unwrap().version;
    store.write("b", b"theirs").await;
    assert_eq!(destination.remove(&cleared, "b", &version).await.unwrap(), Removal::NotOurs);
    assert_holds(store, "b", b"theirs").await;
    assert_eq!(store.keys().await, ["b"]);
}

pub async fn no_key_leaves_the_destination(store: &dyn FileStore) {
    let (destination, cleared) = (store.destination(), clearance(&Rid::generate("export")));
    for key in ["../a", "a/../../b", "/a", "a//b", "a/", ".", "", "a\nb"] {
        let refusals = [
            put(store, &file(key, 1)).await.unwrap_err(),
            destination.stat(key).await.unwrap_err(),
            destination.find_copy(&file(key, 1), None).await.unwrap_err(),
            destination.remove(&cleared, key, "").await.unwrap_err(),
        ];
        assert!(refusals.iter().all(|refusal| refusal.kind == ErrorKind::OutOfBounds), "{refusals:?}");
        destination.clean_up(&Rid::generate("job"), &[file(key, 1)]).await.unwrap();
    }
    assert!(store.keys().await.is_empty());
}
