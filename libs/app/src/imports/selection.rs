//! Which objects a run fetches, and what they were made from.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future};
use outgate_connector::files::FileDestination;
use outgate_engine::{Engine, Failure, Result};
use outgate_model::connection::Connection;
use outgate_model::dataset::Input;
use outgate_model::import::{FileImport, Import, ImportedObject};
use outgate_model::object::ObjectInfo;
use outgate_model::path::{MAX_PATH_BYTES, check_path, folder_prefix, is_table_data};
use outgate_model::place::Place;
use outgate_model::query::Placement;

use super::fetch::too_large;
use super::rows::with_connection;
use crate::error::invalid;
use crate::glob::Glob;

/// A run holds its objects' names in memory, and commits them in one write to the store.
const MAX_OBJECTS: usize = 50_000;
const LOOKED_UP_AT_ONCE: usize = 500;
const NO_MATCH: &str =
    "No object matches. `prefix` is a folder, `glob` starts under it, and only `**` goes into folders.";

pub(super) struct Selection {
    /// Empty, or ending in a slash.
    folder: String,
    glob: Glob,
    is_raw: bool,
}

impl Selection {
    pub fn new(config: &FileImport) -> Result<Self> {
        let bad = |cause: String| Failure::from(invalid("InvalidImport", cause));
        let folder = folder_prefix(config.prefix.as_deref().unwrap_or_default())
            .map_err(|why| bad(format!("`prefix` is not a folder under the connection's own: {why}.")))?;
        let glob = Glob::new(config.glob.as_deref()).map_err(bad)?;
        Ok(Self { folder, glob, is_raw: config.parsing.is_raw() })
    }

    /// The object's path under the prefix.
    pub fn path_of<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.folder).unwrap_or(name)
    }

    fn takes(&self, object: &ObjectInfo) -> bool {
        let is_folder_marker =
            object.size_bytes == 0 && (object.name.is_empty() || object.name.ends_with('/'));
        let path = self.path_of(&object.name);
        !is_folder_marker && self.glob.matches(path) && (self.is_raw || !self.is_side_file(path))
    }

    /// Such as `_SUCCESS`, unless the glob spells out the `_` or `.` that makes it one.
    fn is_side_file(&self, path: &str) -> bool {
        let asked_for = self.glob.spelled_out.replace(['_', '.'], "x");
        !is_table_data(&format!("{asked_for}{}", path.strip_prefix(&self.glob.spelled_out).unwrap_or(path)))
    }
}

pub(super) struct Pending {
    pub object: ObjectInfo,
    /// What an incremental import remembers of it.
    pub earlier: Option<ImportedObject>,
}

/// An open connection, and what is wanted from it.
pub(super) struct Source<'a> {
    engine: &'a Engine,
    connection: &'a Connection,
    config: &'a FileImport,
    pub files: Arc<dyn FileDestination>,
    pub selection: Selection,
    folder: Place,
}

impl<'a> Source<'a> {
    pub async fn open(
        engine: &'a Engine,
        connection: &'a Connection,
        config: &'a FileImport,
    ) -> Result<Self> {
        let files = engine.open_files(connection).await?;
        let selection = Selection::new(config)?;
        let folder = Place::of(&connection.config, files.real_folder().await?.as_deref());
        Ok(Self { engine, connection, config, files, selection, folder })
    }

    /// The objects that match and, given an incremental import, that it has not brought; and a warning.
    pub async fn pending(&self, import: Option<&Import>) -> Result<(Vec<Pending>, Option<String>)> {
        let import = import.filter(|import| self.config.is_incremental(import.placement));
        let start = format!("{}{}", self.selection.folder, self.selection.glob.spelled_out);
        let matching =
            self.files.list(&start, None).try_filter(|object| future::ready(self.selection.takes(object)));
        let (mut chunks, mut pending) = (matching.chunks(LOOKED_UP_AT_ONCE).boxed(), vec![]);
        let mut warning = Some(NO_MATCH.to_owned());
        while let Some(chunk) = chunks.next().await {
            warning = None;
            pending.extend(self.not_brought(import, chunk.into_iter().collect::<Result<_, _>>()?)?);
            if pending.len() > MAX_OBJECTS {
                if import.is_none_or(|import| import.placement != Placement::Append) {
                    let cause = format!(
                        "A run brings at most {MAX_OBJECTS} objects. Narrow `prefix` or `glob`, or make the import \
                         an incremental APPEND, which brings the rest in later runs."
                    );
                    return Err(Failure::refused("TooManyObjects", cause));
                }
                pending.truncate(MAX_OBJECTS);
                warning =
                    Some(format!("More than {MAX_OBJECTS} objects are new. Run it again for the rest."));
                break;
            }
        }
        Ok((pending, warning))
    }

    fn not_brought(&self, import: Option<&Import>, objects: Vec<ObjectInfo>) -> Result<Vec<Pending>> {
        let (mut known, resets) = match import {
            Some(import) => {
                let names = objects.iter().map(|object| object.name.as_str());
                let names: Vec<_> = names.filter(|name| !name.contains('\0')).collect();
                (self.engine.read(|db| Ok(db.imported_objects(&import.rid, &names)?))?, import.resets)
            }
            None => (HashMap::new(), 0),
        };
        let all = objects.into_iter().map(|object| Pending { earlier: known.remove(&object.name), object });
        let is_new = |Pending { object, earlier }: &Pending| {
            earlier.as_ref().is_none_or(|it| it.generation != object.generation || it.resets != resets)
        };
        Ok(all.filter(is_new).collect())
    }

    /// Refuses, before anything is fetched, an object that cannot be brought.
    pub fn admit(&self, pending: &[Pending]) -> Result<()> {
        for Pending { object, .. } in pending {
            if let Err(why) = check_path(&object.name) {
                let name = &object.name[..object.name.floor_char_boundary(MAX_PATH_BYTES)];
                let cause = format!(
                    "The name of the object {name:?} is not a valid path: {why}. Rename it, or leave it out with \
                     `glob`."
                );
                return Err(Failure::refused("InvalidObjectName", cause));
            }
            if object.size_bytes > self.config.max_object_bytes() {
                return Err(too_large(&object.name, self.config.max_object_bytes()));
            }
        }
        Ok(())
    }

    /// The connection, and all that Outgate has delivered to these objects. Ask once they have been read: a file
    /// can be written again so soon that its version stays the same.
    pub fn inputs(&self, pending: &[Pending]) -> Result<Vec<Input>> {
        let places = pending.iter().map(|it| (self.folder.join(&it.object.name), it.object.size_bytes));
        Ok(with_connection(&self.connection.rid, self.engine.read(|db| Ok(db.written_into(places)?))?))
    }
}
