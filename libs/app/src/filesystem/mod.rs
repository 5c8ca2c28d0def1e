//! The folder tree.

mod labels;
mod placing;
mod roles;
mod sieve;

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::ids::Rid;
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::ResourceQuery;
use outgate_wire::filesystem::{
    self as wire, ByPath, CreateFolder, FindResources, MoveResource, Permissions, SearchResources,
};
use outgate_wire::{Page, Paging};
use strum::VariantArray;

pub(crate) use self::sieve::Sieve;
use crate::error::{invalid, not_found};
use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

pub(crate) const FOLDER: &[ResourceKind] = &[ResourceKind::Folder];

/// The root counts as its own.
pub(crate) fn folder_of(resource: &Resource) -> Rid {
    resource.parent.clone().unwrap_or_else(Rid::root)
}

/// Foundry's client accepts only the types that Foundry has, so ours take the nearest.
fn foundry_type(kind: ResourceKind) -> &'static str {
    match kind {
        ResourceKind::Folder => "COMPASS_FOLDER",
        ResourceKind::Dataset | ResourceKind::Stream => "FOUNDRY_DATASET",
        ResourceKind::Connection => "MAGRITTE_SOURCE",
        ResourceKind::Export => "MAGRITTE_EXPORT",
        ResourceKind::Import | ResourceKind::Query | ResourceKind::Flow | ResourceKind::Schedule => {
            "EDDIE_PIPELINE"
        }
    }
}

impl Session<'_, '_> {
    fn describe(&mut self, resource: Resource) -> Result<wire::Resource> {
        let ancestry = self.db.ancestry(&resource.rid)?;
        let mut below_root = ancestry.iter().rev().skip(1).peekable();
        let project =
            below_root.peek().filter(|top| top.kind == ResourceKind::Folder).map(|top| top.rid.clone());
        Ok(wire::Resource {
            path: format!("/{}", below_root.map(|step| step.name.as_str()).collect::<Vec<_>>().join("/")),
            foundry_type: foundry_type(resource.kind).into(),
            trash_status: "NOT_TRASHED".into(),
            parent_folder_rid: folder_of(&resource),
            project_rid: project.unwrap_or_else(Rid::root),
            space_rid: Rid::root(),
            rid: resource.rid,
            display_name: resource.name,
            kind: resource.kind,
            created_by: resource.created_by,
            updated_by: resource.updated_by,
            created_time: resource.created_time,
            updated_time: resource.updated_time,
        })
    }

    /// Foundry's folder routes have names of their own for the type.
    fn describe_folder(&mut self, folder: Resource) -> Result<wire::Resource> {
        let foundry_type = if folder.parent.is_some() { "FOLDER" } else { "SPACE" }.into();
        Ok(wire::Resource { foundry_type, ..self.describe(folder)? })
    }

    fn describe_if_visible(&mut self, resource: Resource) -> Result<Option<wire::Resource>> {
        self.can_list(&resource)?.then(|| self.describe(resource)).transpose()
    }

    /// A page of the resources that the user may see.
    pub fn resources<T>(
        &mut self,
        query: ResourceQuery<'_>,
        paging: &Paging,
        mut show: impl FnMut(&mut Self, Resource) -> Result<T>,
    ) -> Result<Page<T>> {
        self.page(
            paging,
            String::new(),
            |db, after, limit| {
                Ok(keyed(db.resources(query, after, limit)?, |resource| resource.rid.to_string()))
            },
            |s, resource| s.can_list(&resource)?.then(|| show(s, resource)).transpose(),
        )
    }
}

impl App {
    pub fn create_folder(&self, actor: &Actor, request: CreateFolder) -> Result<wire::Resource> {
        let CreateFolder { parent_folder_rid: parent, display_name: name } = request;
        let op = Op::new("createFolder", Category::MetaDataCreate).on("parentFolderRid", &parent);
        self.write(actor, op.with("displayName", &name), |s| {
            let folder = s.create_in(&parent, ResourceKind::Folder, &name)?;
            s.describe_folder(folder)
        })
    }

    pub fn get_folder(&self, actor: &Actor, rid: Rid) -> Result<wire::Resource> {
        self.read(actor, Op::load("getFolder").on("folderRid", &rid), |s| {
            let folder = s.visible(&rid, FOLDER)?;
            s.describe_folder(folder)
        })
    }

    pub fn list_children(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<wire::Resource>> {
        self.read(actor, Op::load("listChildren").on("folderRid", &rid), |s| {
            s.visible(&rid, FOLDER)?;
            s.page(
                &paging,
                String::new(),
                |db, after, limit| Ok(keyed(db.children(&rid, after, limit)?, |child| child.name.clone())),
                Session::describe_if_visible,
            )
        })
    }

    pub fn find_resources(
        &self,
        actor: &Actor,
        query: FindResources,
        paging: Paging,
    ) -> Result<Page<wire::Resource>> {
        let query = ResourceQuery { kind: query.kind, name: query.name.as_deref() };
        self.read(actor, Op::load("findResources"), |s| s.resources(query, &paging, Session::describe))
    }

    pub fn search_resources(
        &self,
        actor: &Actor,
        query: SearchResources,
        paging: Paging,
    ) -> Result<Page<wire::Resource>> {
        let kinds = if query.kind.is_empty() { ResourceKind::VARIANTS } else { &query.kind };
        let text = query.text.as_deref().unwrap_or_default();
        self.read(actor, Op::load("searchResources"), |s| {
            s.page(
                &paging,
                String::new(),
                |db, after, limit| {
                    let found = match &query.rid {
                        Some(rid) => Vec::from_iter(db.resource(rid)?.filter(|it| kinds.contains(&it.kind))),
                        None => {
                            db.resources_like(kinds, text, after.rsplit_once('/').unwrap_or_default(), limit)?
                        }
                    };
                    Ok(keyed(found, |resource| format!("{}/{}", resource.name, resource.rid)))
                },
                Session::describe_if_visible,
            )
        })
    }

    pub fn permissions(&self, actor: &Actor, rid: Rid) -> Result<Permissions> {
        self.read(actor, Op::load("getPermissions").on("resourceRid", &rid), |s| {
            s.visible(&rid, &[])?;
            let view = s.db.current_view(&rid)?;
            Ok(Permissions {
                inspect: s.can_inspect(&rid, view.as_ref())?,
                download: s.can_download(&rid, view.as_ref())?,
                edit: s.may(&rid, Action::Edit)?,
                manage: s.may(&rid, Action::Manage)?,
                administer: s.is_enrolled(Action::Administer),
                approve: s.is_enrolled(Action::Approve),
                audit: s.is_enrolled(Action::Audit),
                oversee: s.is_enrolled(Action::Oversee),
            })
        })
    }

    pub fn get_resource(&self, actor: &Actor, rid: Rid) -> Result<wire::Resource> {
        self.read(actor, Op::load("getResource").on("resourceRid", &rid), |s| {
            let resource = s.visible(&rid, &[])?;
            s.describe(resource)
        })
    }

    pub fn get_by_path(&self, actor: &Actor, query: ByPath) -> Result<wire::Resource> {
        let path = query.path;
        self.read(actor, Op::load("getByPath").with("path", &path), |s| {
            let malformed =
                || invalid("InvalidPath", "A path starts with a slash, as in /Operations/flights.");
            let names = path.strip_prefix('/').ok_or_else(|| malformed().with("path", &path))?;
            let missing = || {
                let cause = format!(
                    "There is nothing at {path} that you may see. Check the path, or ask an owner for access."
                );
                not_found("PathNotFound", cause).with("path", &path)
            };
            let mut resource = s.visible(&Rid::root(), FOLDER)?;
            for name in names.split('/').filter(|name| !name.is_empty()) {
                resource = s.db.child(&resource.rid, name)?.ok_or_else(missing)?;
            }
            s.describe_if_visible(resource)?.ok_or_else(|| Error::Denied(Box::new(missing())))
        })
    }

    pub fn move_resource(&self, actor: &Actor, rid: Rid, request: MoveResource) -> Result<wire::Resource> {
        let op =
            Op::new("moveResource", Category::MetaDataUpdate).on("resourceRid", &rid).with("to", &request);
        self.write(actor, op, |s| {
            let resource = s.require(&rid, &[], Action::Edit)?;
            // A schedule's name need not be unique, so it is kept apart from that of its resource.
            if let Some((name, mut schedule)) = request.display_name.clone().zip(s.db.schedule(&rid)?) {
                schedule.display_name = name;
                s.db.save_schedule(&schedule)?;
            }
            let name = request.display_name.unwrap_or_else(|| resource.name.clone());
            let moved = s.relocate(resource, request.parent_folder_rid, &name)?;
            s.refuse_schedule_loops()?;
            s.describe(moved)
        })
    }
}
