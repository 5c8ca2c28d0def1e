//! Changes to the objects of a bucket: what a preview showed, and what became of each item.

use std::collections::BTreeMap;

use crate::DateTime;
use crate::connection::Connection;
use crate::dataset::{Input, View};
use crate::ids::{PrincipalId, Rid};
use crate::object::ObjectInfo;

crate::named_enum! {
    ObjectChangeType, "lowercase" { Update, Delete, Upload, Copy, Compose }
}

crate::named_enum! {
    ObjectItemStatus, "lowercase" {
        Pending,
        /// The store holds a part of it. Nothing shows yet.
        Accepted,
        Applied,
        Failed,
        /// A reply was lost, and nothing shows whether the request took effect.
        Unknown,
    }
}

crate::named_enum! {
    ObjectItemFailure, "lowercase" {
        /// An object was no longer as it was previewed.
        Conflict,
        /// The store said no.
        Refused,
        /// The job ended first.
        Stopped,
    }
}

crate::records! {
    /// A connection as it was previewed.
    pub struct Revision {
        pub rid: Rid,
        pub revision: i64,
    }

    /// What is absent stays as it is.
    #[derive(Default)]
    pub struct ObjectUpdate {
        pub content_type: Option<String>,
        /// A name without a value is removed.
        pub metadata: BTreeMap<String, Option<String>>,
        pub storage_class: Option<String>,
    }

    /// A stored preview. Its items are kept apart.
    pub struct ObjectChange {
        pub rid: Rid,
        pub kind: ObjectChangeType,
        /// Where the objects are changed.
        pub connection: Revision,
        /// Where a copy reads, if that is another connection.
        pub from: Option<Revision>,
        /// What an upload reads.
        pub view: Option<View>,
        pub update: ObjectUpdate,
        /// All that the bytes it writes were made from. Their labels are its labels.
        pub inputs: Vec<Input>,
        pub item_count: u64,
        pub created_by: PrincipalId,
        pub created_time: DateTime,
        /// The latest job. Absent until it is applied.
        pub job_rid: Option<Rid>,
        /// How often some of its items were resent.
        pub round: u32,
    }

    /// What a change makes of an object, as far as that is known beforehand.
    #[derive(Default)]
    pub struct PlannedObject {
        pub size_bytes: u64,
        pub content_type: Option<String>,
        pub storage_class: Option<String>,
        pub crc32c: Option<u32>,
        #[serde(default)]
        pub metadata: BTreeMap<String, String>,
    }

    /// The change to one object.
    pub struct ObjectItem {
        pub name: String,
        /// The object that had this name at the preview. Absent if the name was free.
        pub before: Option<ObjectInfo>,
        /// Absent for a delete.
        pub after: Option<PlannedObject>,
        /// The dataset's file that is uploaded.
        pub file_path: Option<String>,
        /// The objects that are copied or composed.
        #[serde(default)]
        pub sources: Vec<ObjectInfo>,
        pub status: ObjectItemStatus,
        pub reason: Option<ObjectItemFailure>,
        /// Why it failed, or is unknown.
        pub description: Option<String>,
        /// How much the store holds while it is `accepted`.
        pub bytes_done: Option<u64>,
        /// The object's generation once it is applied.
        pub generation: Option<String>,
    }

    /// An item, with what only its job needs.
    pub struct StoredItem {
        pub position: i64,
        pub item: ObjectItem,
        /// Random, and shown to no one before it is written.
        pub marker: String,
        /// The change's round in which it is sent.
        pub round: u32,
        /// A request may have gone out, and what it did is not known. It is stored before each request.
        pub is_unanswered: bool,
        /// A person has said to send it although it is unanswered.
        pub is_confirmed: bool,
        /// An upload's URI or a rewrite's token, sealed.
        pub resume_with: Option<String>,
    }
}

impl From<&Connection> for Revision {
    fn from(connection: &Connection) -> Self {
        Self { rid: connection.rid.clone(), revision: connection.revision }
    }
}

impl ObjectChange {
    /// Whether it puts bytes where they were not, and so is a delivery.
    pub fn delivers(&self) -> bool {
        !matches!(self.kind, ObjectChangeType::Update | ObjectChangeType::Delete)
    }

    /// The dataset or connection that it reads.
    pub fn data(&self) -> &Rid {
        match (&self.view, &self.from) {
            (Some(view), _) => &view.dataset_rid,
            (None, from) => &from.as_ref().unwrap_or(&self.connection).rid,
        }
    }
}

impl ObjectItem {
    pub fn new(name: String) -> Self {
        Self {
            name,
            before: None,
            after: None,
            file_path: None,
            sources: vec![],
            status: ObjectItemStatus::Pending,
            reason: None,
            description: None,
            bytes_done: None,
            generation: None,
        }
    }

    pub fn size_after(&self) -> u64 {
        self.after.as_ref().map_or(0, |after| after.size_bytes)
    }

    /// A conflict would recur, since the conditions stay those of the preview.
    pub fn can_be_resent(&self) -> bool {
        self.status == ObjectItemStatus::Unknown
            || self.reason.is_some_and(|reason| reason != ObjectItemFailure::Conflict)
    }
}

impl StoredItem {
    pub fn new(position: i64, item: ObjectItem) -> Self {
        let marker = uuid::Uuid::new_v4().to_string();
        Self {
            position,
            item,
            marker,
            round: 0,
            is_unanswered: false,
            is_confirmed: false,
            resume_with: None,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.item.status, ObjectItemStatus::Pending | ObjectItemStatus::Accepted)
    }

    /// Whether the store may have heard of it.
    pub fn is_begun(&self) -> bool {
        self.is_unanswered || self.resume_with.is_some()
    }

    pub fn applied(&mut self, generation: Option<String>) {
        self.set(ObjectItemStatus::Applied, None, None);
        (self.item.generation, self.is_unanswered, self.resume_with) = (generation, false, None);
    }

    pub fn failed(&mut self, reason: ObjectItemFailure, description: impl Into<String>) {
        self.set(ObjectItemStatus::Failed, Some(reason), Some(description.into()));
        self.is_unanswered = false;
    }

    pub fn unknown(&mut self, description: impl Into<String>) {
        self.set(ObjectItemStatus::Unknown, None, Some(description.into()));
        self.is_unanswered = true;
    }

    /// Ends it, if its job has ended and left it open.
    pub fn close(&mut self) {
        if self.is_open() && self.is_unanswered {
            self.unknown("The job ended before it learned what a request had done.");
        } else if self.is_open() {
            self.failed(ObjectItemFailure::Stopped, "The job ended first. Its report says why.");
        }
    }

    /// On a person's word. It keeps its marker and its conditions, and an upload goes on where it stopped.
    pub fn reopen(&mut self, round: u32) {
        self.set(ObjectItemStatus::Pending, None, None);
        (self.round, self.is_confirmed) = (round, true);
    }

    fn set(&mut self, status: ObjectItemStatus, reason: Option<ObjectItemFailure>, why: Option<String>) {
        let item = &mut self.item;
        (item.status, item.reason, item.description, item.bytes_done) = (status, reason, why, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_that_its_job_left_open_is_unknown_only_if_a_request_went_out() {
        let closed = |is_unanswered| {
            let mut stored = StoredItem { is_unanswered, ..StoredItem::new(0, ObjectItem::new("a".into())) };
            stored.close();
            (stored.item.status, stored.item.reason, stored.item.can_be_resent())
        };
        assert_eq!(closed(true), (ObjectItemStatus::Unknown, None, true));
        assert_eq!(closed(false), (ObjectItemStatus::Failed, Some(ObjectItemFailure::Stopped), true));
    }
}
