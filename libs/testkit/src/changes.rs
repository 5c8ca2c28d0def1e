//! The suite for buckets, whose objects can be changed on conditions.

use outgate_connector::ErrorKind;
use outgate_connector::files::OutgoingFile;
use outgate_connector::objects::{ChangeError, Changed, ObjectChanges, Rewrite, Target, Update, UploadState};
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;

use crate::clearance;
use crate::files::{FileStore, LARGE, contents, file, put};

/// As [`file_conformance!`](crate::file_conformance).
#[macro_export]
macro_rules! change_conformance {
    ($module:ident, $store:expr) => {
        mod $module {
            use super::*;
            $crate::file_conformance!(@each $store; changes:
                an_update_changes_only_what_it_names
                an_object_that_has_changed_is_left_alone
                an_upload_needs_what_was_previewed
                a_large_upload_ends_on_its_condition
                an_abandoned_upload_leaves_nothing
                a_copy_has_its_sources_bytes_and_metadata
                no_change_leaves_the_prefix
            );
        }
    };
}

fn changes(store: &dyn FileStore) -> &dyn ObjectChanges {
    store.destination().changes().unwrap()
}

async fn described(store: &dyn FileStore, key: &str) -> ObjectInfo {
    store.destination().describe(key).await.unwrap().unwrap()
}

async fn written(store: &dyn FileStore, key: &str, bytes: &'static [u8]) -> ObjectInfo {
    store.write(key, bytes).await;
    described(store, key).await
}

fn target(key: &str, replaces: Option<&ObjectInfo>) -> Target {
    let (replaces, marker) =
        (replaces.map(|old| old.generation.clone()), Rid::generate("marker").to_string());
    Target { key: key.into(), replaces, content_type: None, marker }
}

fn setting(pairs: &[(&str, Option<&str>)]) -> Update {
    let metadata = pairs.iter().map(|(name, value)| (name.to_string(), value.map(str::to_owned))).collect();
    Update { metadata, ..Update::default() }
}

#[track_caller]
fn assert_conflict<T: std::fmt::Debug>(outcome: Changed<T>) {
    assert!(matches!(outcome, Err(ChangeError::Conflict(_))), "{outcome:?}");
}

async fn to_its_end(step: impl AsyncFn(Option<&str>) -> Changed<Rewrite>) -> Changed<ObjectInfo> {
    let mut next = None;
    loop {
        match step(next.as_deref()).await? {
            Rewrite::Done(object) => return Ok(object),
            Rewrite::Partly { token, .. } => next = Some(token),
        }
    }
}

async fn upload(store: &dyn FileStore, target: &Target, file: &OutgoingFile) -> Changed<ObjectInfo> {
    changes(store).upload(&clearance(&Rid::generate("change")), target, file).await
}

pub async fn an_update_changes_only_what_it_names(store: &dyn FileStore) {
    let first =
        Update { content_type: Some("text/csv".into()), ..setting(&[("a", Some("1")), ("b", Some("2"))]) };
    changes(store).update(&written(store, "k +ä", b"bytes").await, &first, "one", None).await.unwrap();
    let second = setting(&[("a", None), ("c", Some("3"))]);
    changes(store).update(&described(store, "k +ä").await, &second, "two", None).await.unwrap();
    let now = changes(store).landed("k +ä", "two").await.unwrap().unwrap();
    let pairs: Vec<_> = now.metadata.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(pairs, ["b=2", "c=3", "outgate-request=two"]);
    assert_eq!((now.content_type.as_deref(), store.read("k +ä").await), (Some("text/csv"), "bytes".into()));
    assert_eq!(changes(store).landed("k +ä", "one").await.unwrap(), None);
    changes(store).delete(&now).await.unwrap();
    assert!(store.keys().await.is_empty());
    assert_conflict(changes(store).delete(&now).await);
}

pub async fn an_object_that_has_changed_is_left_alone(store: &dyn FileStore) {
    let rewritten = written(store, "a", b"first").await;
    store.write("a", b"second").await;
    let relabelled = written(store, "b", b"first").await;
    changes(store).update(&relabelled, &setting(&[("by", Some("them"))]), "theirs", None).await.unwrap();
    for old in [rewritten, relabelled] {
        let now = described(store, &old.name).await;
        assert_conflict(changes(store).update(&old, &setting(&[("by", Some("us"))]), "ours", None).await);
        assert_conflict(changes(store).delete(&old).await);
        assert_conflict(changes(store).copy(&old, &target("c", None), None).await);
        assert_eq!(described(store, &old.name).await, now);
    }
    assert_eq!(store.keys().await, ["a", "b"]);
}

pub async fn an_upload_needs_what_was_previewed(store: &dyn FileStore) {
    let stale = written(store, "a", b"first").await;
    let current = written(store, "a", b"second").await;
    for wrong in [target("a", None), target("a", Some(&stale)), target("free", Some(&stale))] {
        assert_conflict(upload(store, &wrong, &file("a", 10)).await);
    }
    assert_eq!((store.keys().await, store.read("a").await), (vec!["a".to_owned()], "second".into()));
    let right = Target { content_type: Some("text/csv".into()), ..target("a", Some(&current)) };
    let uploaded = upload(store, &right, &file("a", 10)).await.unwrap();
    let landed = changes(store).landed("a", &right.marker).await.unwrap().unwrap();
    assert_eq!((landed.generation, landed.content_type), (uploaded.generation, right.content_type));
    assert_eq!(store.read("a").await, contents("a", 10));
}

pub async fn a_large_upload_ends_on_its_condition(store: &dyn FileStore) {
    let (cleared, size) = (clearance(&Rid::generate("change")), 2 * LARGE);
    for (key, is_overtaken) in [("a", false), ("b", true)] {
        let (target, file) = (target(key, None), file(key, size));
        let session = changes(store).begin_upload(&cleared, &target, &file).await.unwrap();
        let step = async || changes(store).continue_upload(&cleared, &session, &target, &file).await;
        let mut state = step().await;
        assert!(matches!(state, Ok(UploadState::Partly { bytes_done: 1.. })), "{state:?}");
        assert_eq!(store.destination().describe(key).await.unwrap(), None);
        if is_overtaken {
            store.write(key, b"theirs").await;
        }
        while matches!(state, Ok(UploadState::Partly { .. })) {
            state = step().await;
        }
        if is_overtaken {
            assert_conflict(state);
            assert_eq!(store.read(key).await, "theirs");
        } else {
            assert!(matches!((state, step().await), (Ok(UploadState::Done(_)), Ok(UploadState::Done(_)))));
            assert!(store.read(key).await == contents(key, size));
        }
    }
}

pub async fn an_abandoned_upload_leaves_nothing(store: &dyn FileStore) {
    let (cleared, target, file) = (clearance(&Rid::generate("change")), target("a", None), file("a", LARGE));
    let session = changes(store).begin_upload(&cleared, &target, &file).await.unwrap();
    for _ in 0..2 {
        changes(store).abandon_upload(&session, &target).await.unwrap();
    }
    let state = changes(store).continue_upload(&cleared, &session, &target, &file).await.unwrap();
    assert_eq!((state, store.unfinished("a").await, store.keys().await), (UploadState::Gone, 0, vec![]));
}

pub async fn a_copy_has_its_sources_bytes_and_metadata(store: &dyn FileStore) {
    put(store, &file("a +ä", LARGE)).await.unwrap();
    let update = Update { content_type: Some("text/csv".into()), ..setting(&[("owner", Some("ops"))]) };
    changes(store).update(&described(store, "a +ä").await, &update, "earlier", None).await.unwrap();
    let (source, taken) = (described(store, "a +ä").await, written(store, "b/ö#", b"theirs").await);
    let copy =
        async |to: &Target| to_its_end(async |token| changes(store).copy(&source, to, token).await).await;
    assert_conflict(copy(&target("b/ö#", None)).await);
    assert_eq!(store.read("b/ö#").await, "theirs");
    let over = target("b/ö#", Some(&taken));
    copy(&over).await.unwrap();
    let landed = changes(store).landed("b/ö#", &over.marker).await.unwrap().unwrap();
    assert_eq!(landed.metadata.keys().collect::<Vec<_>>(), ["outgate-request", "owner"]);
    assert_eq!(landed.content_type, update.content_type);
    assert!(store.read("b/ö#").await == contents("a +ä", LARGE));
}

pub async fn no_change_leaves_the_prefix(store: &dyn FileStore) {
    let inside = written(store, "a", b"bytes").await;
    let outside = ObjectInfo { name: "../a".into(), ..inside.clone() };
    let refusals = [
        changes(store).update(&outside, &setting(&[("a", None)]), "m", None).await.map(drop),
        changes(store).delete(&outside).await,
        changes(store).copy(&outside, &target("b", None), None).await.map(drop),
        changes(store).copy(&inside, &target("../b", None), None).await.map(drop),
        upload(store, &target("../b", None), &file("b", 1)).await.map(drop),
    ];
    for refusal in refusals {
        assert!(
            matches!(&refusal, Err(ChangeError::Refused(it)) if it.kind == ErrorKind::OutOfBounds),
            "{refusal:?}"
        );
    }
}

/// For a store that composes, and has the storage class `class`.
pub async fn objects_are_composed_and_reclassed(store: &dyn FileStore, class: &str) {
    let sources = [written(store, "b", b"2").await, written(store, "a", b"1").await];
    let both = target("both", None);
    changes(store).compose(&sources, &both).await.unwrap();
    assert_conflict(changes(store).compose(&sources, &target("both", None)).await);
    store.write("a", b"other").await;
    assert_conflict(changes(store).compose(&sources, &target("again", None)).await);

    let before = changes(store).landed("both", &both.marker).await.unwrap().unwrap();
    let update = Update { storage_class: Some(class.into()), ..Update::default() };
    to_its_end(async |token| changes(store).update(&before, &update, "m", token).await).await.unwrap();
    let after = changes(store).landed("both", "m").await.unwrap().unwrap();
    assert_ne!(after.generation, before.generation);
    assert_eq!((after.storage_class.as_deref(), &after.content_type), (Some(class), &before.content_type));
    assert_eq!(store.read("both").await, "21");
    assert_conflict(changes(store).update(&before, &update, "n", None).await);
}
