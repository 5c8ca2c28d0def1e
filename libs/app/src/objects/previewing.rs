//! From a request to a stored preview. Nothing is written to the connection.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use outgate_connector::files::FileDestination;
use outgate_connector::objects::{Intent, MOST_COMPOSE_SOURCES, OWN_METADATA};
use outgate_engine::objects::{as_previewed, changes_of, decide, made_from, target_of, update_of};
use outgate_model::audit::Category;
use outgate_model::change::{
    ObjectChange, ObjectChangeType, ObjectItem, ObjectUpdate, PlannedObject, StoredItem,
};
use outgate_model::connection::Connection;
use outgate_model::dataset::MASTER;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use outgate_wire::objects::{self as wire, MAX_ITEMS, ObjectSource, PreviewObjectChange as Request};

use super::{check_name, existing};
use crate::datasets::DATASET;
use crate::error::{conflict, invalid, not_found};
use crate::session::{Op, Session, reasons};
use crate::{Actor, App, Error, Result};

const LOOKS_AT_ONCE: usize = 16;
const DEFAULT_CONTENT_TYPE: &str = "application/octet-stream";

/// A change before the store has been looked at. Its items' sources are only names so far.
struct Draft {
    change: ObjectChange,
    items: Vec<ObjectItem>,
    connection: Connection,
    from: Option<Connection>,
    content_type: Option<String>,
    overwrite: bool,
}

impl Session<'_, '_> {
    fn draft(&mut self, rid: &Rid, request: Request) -> Result<Draft> {
        let connection = self.file_connection(rid)?;
        let change = ObjectChange {
            rid: Rid::generate("object-change"),
            kind: ObjectChangeType::Delete,
            connection: (&connection).into(),
            from: None,
            view: None,
            update: ObjectUpdate::default(),
            inputs: vec![],
            item_count: 0,
            created_by: self.subject.id.clone(),
            created_time: self.db.now()?,
            job_rid: None,
            round: 0,
        };
        let mut draft =
            Draft { change, items: vec![], connection, from: None, content_type: None, overwrite: true };
        let named = |names: Vec<String>| names.into_iter().map(ObjectItem::new).collect();
        let of_objects = |name, sources: Vec<String>| {
            let sources = sources.into_iter().map(|name| ObjectInfo { name, ..ObjectInfo::default() });
            ObjectItem { sources: sources.collect(), ..ObjectItem::new(name) }
        };
        let pair = |ObjectSource { source, name }| (name.unwrap_or_else(|| source.clone()), source);
        (draft.change.kind, draft.items) = match request {
            Request::Update(wire::UpdateObjects { names, content_type, metadata, storage_class }) => {
                draft.change.update = ObjectUpdate { content_type, metadata, storage_class };
                (ObjectChangeType::Update, named(names))
            }
            Request::Delete(wire::DeleteObjects { names }) => (ObjectChangeType::Delete, named(names)),
            Request::Upload(wire::UploadFiles { dataset_rid, files, content_type, overwrite }) => {
                self.visible(&dataset_rid, DATASET)?;
                draft.change.view = self.db.current_view(&dataset_rid)?;
                self.require_read(&dataset_rid, draft.change.view.as_ref())?;
                (draft.content_type, draft.overwrite) = (content_type, overwrite);
                let item = |(name, path)| ObjectItem { file_path: Some(path), ..ObjectItem::new(name) };
                (ObjectChangeType::Upload, files.into_iter().map(pair).map(item).collect())
            }
            Request::Copy(wire::CopyObjects { from_connection_rid, objects, overwrite }) => {
                let other = from_connection_rid.filter(|from| from != rid);
                draft.from = other.map(|from| self.file_connection(&from)).transpose()?;
                (draft.change.from, draft.overwrite) = (draft.from.as_ref().map(Into::into), overwrite);
                let item = |(name, source)| of_objects(name, vec![source]);
                (ObjectChangeType::Copy, objects.into_iter().map(pair).map(item).collect())
            }
            Request::Compose(wire::ComposeObjects { sources, name, content_type, overwrite }) => {
                (draft.content_type, draft.overwrite) = (content_type, overwrite);
                (ObjectChangeType::Compose, vec![of_objects(name, sources)])
            }
        };
        draft.change.item_count = draft.items.len() as u64;
        draft.check()?;
        self.plan_uploads(&mut draft)?;
        Ok(draft)
    }

    fn plan_uploads(&mut self, draft: &mut Draft) -> Result<()> {
        for item in &mut draft.items {
            let Some(path) = &item.file_path else { continue };
            let file = draft.change.view.as_ref().map(|view| self.db.file(view, path)).transpose()?.flatten();
            let cause =
                || format!("The dataset has no file {path} on {MASTER}. List its files for the path.");
            let blob = file.ok_or_else(|| not_found("DatasetFileNotFound", cause()).with("path", path))?.blob;
            item.after = Some(PlannedObject {
                size_bytes: blob.size,
                content_type: Some(draft.content_type.as_deref().unwrap_or(DEFAULT_CONTENT_TYPE).to_owned()),
                crc32c: Some(blob.crc32c),
                ..PlannedObject::default()
            });
        }
        Ok(())
    }

    /// Works out what the change's data is made from, and refuses it if the gate would.
    fn require_allowed(&mut self, change: &mut ObjectChange, items: &[ObjectItem]) -> Result<()> {
        change.inputs = made_from(self.db, change, items)?;
        let mut decision = decide(self.db, self.gate, change, &self.subject.id)?;
        if decision.allowed {
            return Ok(());
        }
        self.redact_decision(&mut decision)?;
        let cause = format!("The gate denies this {}.\n{}", change.kind, reasons(&decision.denials));
        let body = ErrorBody::new(ErrorCode::PermissionDenied, "ExportDenied", cause);
        Err(Error::Denied(Box::new(body.with("denials", decision.denials))))
    }
}

impl Draft {
    fn check(&self) -> Result<()> {
        let refuse = |cause: String| Err(invalid("InvalidObjectChange", cause).into());
        if !(1..=MAX_ITEMS).contains(&self.items.len()) {
            let count = self.items.len();
            return refuse(format!(
                "A change has 1 to {MAX_ITEMS} objects, not {count}. Split a larger one."
            ));
        }
        if self.change.kind == ObjectChangeType::Update && self.change.update == ObjectUpdate::default() {
            return refuse(
                "The update changes nothing. Give a content type, metadata or a storage class.".into(),
            );
        }
        let mut writers = HashMap::new();
        for (position, ObjectItem { name, sources, .. }) in self.items.iter().enumerate() {
            check_name(name)?;
            if writers.insert(name, position).is_some() {
                return refuse(format!("The change names {name} twice. Name it once."));
            }
            if self.change.kind == ObjectChangeType::Compose
                && !(1..=MOST_COMPOSE_SOURCES).contains(&sources.len())
            {
                let cause =
                    format!("Composing takes 1 to {MOST_COMPOSE_SOURCES} objects, not {}.", sources.len());
                return refuse(format!("{cause} Compose a larger number in groups, and then the groups."));
            }
        }
        // Items run in no fixed order.
        for (position, item) in self.items.iter().enumerate().filter(|_| self.from.is_none()) {
            let is_written =
                |source: &&ObjectInfo| writers.get(&source.name).is_some_and(|by| *by != position);
            if let Some(ObjectInfo { name, .. }) = item.sources.iter().find(is_written) {
                return refuse(format!("The change both reads and writes {name}. Make it two changes."));
            }
        }
        Ok(())
    }

    /// Adds what is at the item's name, and what will be.
    async fn complete(
        &self,
        (position, mut item): (usize, ObjectItem),
        store: &dyn FileDestination,
        source_store: &dyn FileDestination,
    ) -> Result<StoredItem> {
        let (changes, update) = (changes_of(store)?, update_of(&self.change.update));
        item.before = if self.change.delivers() {
            store.describe(&item.name).await?
        } else {
            Some(existing(store, &item.name).await?)
        };
        if item.before.is_some() && !self.overwrite {
            let cause =
                format!("The object {} exists already. Choose another name, or set overwrite.", item.name);
            return Err(conflict("ObjectAlreadyExists", cause).with("name", &item.name).into());
        }
        item.after = item.after.take().or_else(|| self.planned(&item));
        let stored = StoredItem::new(position as i64, item);
        let (item, target) = (&stored.item, &target_of(&stored));
        match (self.change.kind, &item.before, item.sources.as_slice()) {
            (ObjectChangeType::Update, Some(object), _) => {
                changes.admit(Intent::Update { object, update: &update })?
            }
            (ObjectChangeType::Upload, ..) => {
                changes.admit(Intent::Upload { target, size: item.size_after() })?
            }
            (ObjectChangeType::Copy, _, [source]) => {
                changes.admit(Intent::Copy { source: &changes_of(source_store)?.locate(source)?, target })?;
            }
            (ObjectChangeType::Compose, _, sources) => changes.admit(Intent::Compose { sources, target })?,
            _ => {}
        }
        Ok(stored)
    }

    fn planned(&self, item: &ObjectItem) -> Option<PlannedObject> {
        let same_as = |object: &ObjectInfo| {
            let ObjectInfo { size_bytes, content_type, crc32c, mut metadata, .. } = object.clone();
            metadata.retain(|name, _| !name.starts_with(OWN_METADATA));
            PlannedObject { size_bytes, content_type, storage_class: None, crc32c, metadata }
        };
        match self.change.kind {
            ObjectChangeType::Update => {
                let (before, update) = (item.before.as_ref()?, &self.change.update);
                let metadata = update_of(update).metadata_after(before, "");
                let content_type = update.content_type.clone().or_else(|| before.content_type.clone());
                let storage_class = update.storage_class.clone().or_else(|| before.storage_class.clone());
                let after = same_as(&ObjectInfo { metadata, content_type, ..before.clone() });
                Some(PlannedObject { storage_class, ..after })
            }
            ObjectChangeType::Copy => item.sources.first().map(same_as),
            ObjectChangeType::Compose => Some(PlannedObject {
                size_bytes: item.sources.iter().map(|source| source.size_bytes).fold(0, u64::saturating_add),
                content_type: self
                    .content_type
                    .clone()
                    .or_else(|| item.sources.first()?.content_type.clone()),
                ..PlannedObject::default()
            }),
            ObjectChangeType::Upload | ObjectChangeType::Delete => None,
        }
    }
}

impl App {
    pub fn preview_object_change(
        &self,
        actor: &Actor,
        rid: Rid,
        request: Request,
    ) -> Result<wire::ObjectChange> {
        let op = Op::new("previewObjectChange", Category::MetaDataCreate).on("connectionRid", &rid);
        let mut draft = self.read(actor, op.clone(), |s| s.draft(&rid, request))?;
        let op = op.involving(draft.change.data()).with("type", draft.change.kind);
        let mut items = std::mem::take(&mut draft.items);
        let (store, source_store) = self.runtime.block_on(async {
            let store = self.engine.open_files(&draft.connection).await?;
            let source_store = match &draft.from {
                Some(from) => self.engine.open_files(from).await?,
                None => store.clone(),
            };
            changes_of(&*store).and(changes_of(&*source_store))?;
            let looks = items.iter_mut().flat_map(|item| &mut item.sources).map(async |source| {
                *source = existing(&*source_store, &source.name).await?;
                Ok::<_, Error>(())
            });
            stream::iter(looks).buffered(LOOKS_AT_ONCE).try_collect::<()>().await?;
            Ok::<_, Error>((store, source_store))
        })?;
        // Asking what is at a name tells the destination that name, so the gate comes first.
        self.read(actor, op.clone(), |s| s.require_allowed(&mut draft.change, &items))?;
        let looks = items.into_iter().enumerate().map(|item| draft.complete(item, &*store, &*source_store));
        let items: Vec<_> =
            self.runtime.block_on(stream::iter(looks).buffered(LOOKS_AT_ONCE).try_collect())?;
        let change = draft.change;
        self.write(actor, op.on("objectChangeRid", &change.rid).with("itemCount", change.item_count), |s| {
            s.require_applier(&change)?;
            for previewed in change.from.iter().chain([&change.connection]) {
                as_previewed(s.db, previewed)?;
            }
            s.db.save_change(&change)?;
            items.iter().try_for_each(|item| s.db.save_item(&change.rid, item))?;
            s.describe_change(change)
        })
    }
}
