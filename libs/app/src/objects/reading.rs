//! Listing objects, and downloading one.

use futures::{StreamExt, TryStreamExt};
use outgate_connector::sources::check_prefix;
use outgate_model::audit::Category;
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use outgate_model::place::Place;
use outgate_wire::objects::{ListObjects, ReadObject};
use outgate_wire::{MAX_PAGE_SIZE, Page, Paging};

use super::existing;
use crate::error::{conflict, invalid};
use crate::glob::Glob;
use crate::imports::with_connection;
use crate::session::Op;
use crate::{Actor, App, Download, Error, Result, paging};

/// A page ends after this many names even if the glob has matched too few.
const MOST_NAMES_PER_PAGE: usize = 50_000;

impl App {
    pub fn list_objects(
        &self,
        actor: &Actor,
        rid: Rid,
        filter: ListObjects,
        page: Paging,
    ) -> Result<Page<ObjectInfo>> {
        let op = Op::load("listObjects").on("connectionRid", &rid);
        let connection = self.read(actor, op, |s| s.listable_connection(&rid))?;
        let page = Paging { page_size: page.page_size.or(Some(MAX_PAGE_SIZE)), ..page };
        let (size, after) = (paging::size(&page)?, paging::start::<String>(&page)?);
        let glob = Glob::new(filter.glob.as_deref()).map_err(|cause| invalid("InvalidGlob", cause))?;
        let prefix = filter.prefix.unwrap_or_default();
        check_prefix(&prefix)
            .map_err(|error| invalid("InvalidObjectName", error.to_string()).with("name", &prefix))?;
        let prefix = if glob.spelled_out.starts_with(&prefix) { &glob.spelled_out } else { &prefix };
        self.runtime.block_on(async {
            let store = self.engine.open_files(&connection).await?;
            let mut objects = store.list(prefix, after.as_deref());
            let (mut data, mut seen, mut last) = (vec![], 0, String::new());
            while let Some(object) = objects.try_next().await? {
                let is_wanted = glob.matches(&object.name);
                if (is_wanted && data.len() == size) || seen == MOST_NAMES_PER_PAGE {
                    return Ok(Page { data, next_page_token: Some(paging::token(&last)) });
                }
                seen += 1;
                last.clone_from(&object.name);
                data.extend(is_wanted.then_some(object));
            }
            Ok(Page { data, next_page_token: None })
        })
    }

    pub fn get_object(&self, actor: &Actor, rid: Rid, name: String) -> Result<ObjectInfo> {
        let op = Op::load("getObject").on("connectionRid", &rid).with_file("name", &name);
        let connection = self.read(actor, op, |s| s.listable_connection(&rid))?;
        self.runtime.block_on(async { existing(&*self.engine.open_files(&connection).await?, &name).await })
    }

    /// It passes the gate as a download, with the labels of the connection and of what Outgate put into the object.
    pub fn object_content(
        &self,
        actor: &Actor,
        rid: Rid,
        name: String,
        wanted: ReadObject,
    ) -> Result<Download> {
        let op = Op::new("getObjectContent", Category::DataLoad)
            .on("connectionRid", &rid)
            .with_file("name", &name);
        let connection = self.read(actor, op.clone(), |s| s.file_connection(&rid))?;
        let (store, object, folder) = self.runtime.block_on(async {
            let store = self.engine.open_files(&connection).await?;
            let (object, folder) = (existing(&*store, &name).await?, store.real_folder().await?);
            Ok::<_, Error>((store, object, Place::of(&connection.config, folder.as_deref())))
        })?;
        // An entity tag has quotes, which a shell takes off.
        if wanted.generation.is_some_and(|it| it.trim_matches('"') != object.generation.trim_matches('"')) {
            let cause = format!(
                "The object {name} has another generation by now. Get the object again, to see which."
            );
            return Err(conflict("ObjectChanged", cause).with("name", name).into());
        }
        self.write(actor, op, |s| {
            s.file_connection(&rid)?;
            let inputs = with_connection(&rid, s.db.written_into([(folder.join(&name), object.size_bytes)])?);
            let decision = s.clear_download_of(&rid, &inputs)?;
            s.note("inputs", inputs);
            s.note("decision", decision);
            s.note("generation", &object.generation);
            s.note("sizeBytes", object.size_bytes);
            Ok(())
        })?;
        let body = self.runtime.block_on(store.read(&object))?.map_err(Error::from).boxed();
        let (content_type, size) = ("application/octet-stream", Some(object.size_bytes));
        Ok(Download { content_type, size, body: self.started(body)? })
    }
}
