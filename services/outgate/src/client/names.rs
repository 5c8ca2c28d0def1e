//! From names and paths to ids, and back.

use anyhow::{Result, anyhow, bail};
use outgate_model::dataset::MASTER;
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::resource::ResourceKind;
use outgate_wire::admin::User;
use outgate_wire::filesystem::{ByPath, FindResources, Resource};
use serde_json::Value;

use super::{Client, segment, with_query};
use crate::failure::usage;
use crate::output::{argument, quote};

/// The named things that are not in the folder tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Directory {
    User,
    Group,
    Marking,
    Organization,
}

impl Directory {
    pub const PRINCIPALS: &[Self] = &[Self::User, Self::Group];
    pub const LABELS: &[Self] = &[Self::Marking, Self::Organization];

    pub fn route(self) -> String {
        format!("admin/{self}s")
    }

    fn id_field(self) -> &'static str {
        if self == Self::Organization { "rid" } else { "id" }
    }

    fn name_field(self) -> &'static str {
        if self == Self::User { "username" } else { "name" }
    }
}

pub fn is_rid(text: &str) -> bool {
    text.starts_with("ri.outgate..") || text.starts_with("ri.compass.")
}

/// Whether the id is of something that has no name, such as a job.
pub fn is_nameless(id: &str) -> bool {
    matches!(id.split('.').nth(3), Some("transaction" | "build" | "job" | "enrollment" | "view" | "request"))
}

/// The route under which resources of one kind lie.
pub fn collection(kind: ResourceKind) -> &'static str {
    match kind {
        ResourceKind::Folder => "filesystem/folders",
        ResourceKind::Dataset => "datasets",
        ResourceKind::Stream => "streams/datasets",
        ResourceKind::Connection => "connectivity/connections",
        ResourceKind::Export => "exports",
        ResourceKind::Import => "imports",
        ResourceKind::Query => "queries",
        ResourceKind::Flow => "flows",
        ResourceKind::Schedule => "orchestration/schedules",
    }
}

pub fn route(kind: ResourceKind, rid: &Rid) -> String {
    match kind {
        ResourceKind::Stream => format!("{}/{rid}/streams/{MASTER}", collection(kind)),
        _ => format!("{}/{rid}", collection(kind)),
    }
}

/// A path's folder and last name. A bare name has no folder.
fn split_path(path: &str) -> (Option<&str>, &str) {
    let path = path.trim_end_matches('/');
    match path.rsplit_once('/') {
        Some((folder, name)) => (Some(if folder.is_empty() { "/" } else { folder }), name),
        None => (None, path),
    }
}

impl Client {
    pub fn me(&self) -> Result<User> {
        self.get("admin/users/getCurrent")
    }

    /// The resource of one of these kinds (of any, given none) that has this id, path or name.
    pub fn find_resource(&self, kinds: &[ResourceKind], text: &str) -> Result<Option<Resource>> {
        let fits = |resource: &Resource| kinds.is_empty() || kinds.contains(&resource.kind);
        let route = match text.trim_matches('/') {
            "" if text.is_empty() => return Err(usage("A name cannot be empty.")),
            "" => format!("filesystem/resources/{}", Rid::root()),
            path if text.contains('/') => {
                with_query("filesystem/resources/getByPath", &ByPath { path: format!("/{path}") })?
            }
            rid if is_rid(rid) => format!("filesystem/resources/{}", segment(rid)?),
            name => {
                let query = FindResources { kind: None, name: Some(name.to_owned()) };
                let mut found: Vec<Resource> = self.list(&with_query("filesystem/resources", &query)?)?;
                found.retain(fits);
                if found.len() > 1 {
                    let paths: Vec<_> = found.iter().map(|resource| resource.path.as_str()).collect();
                    return Err(usage(format!("`{name}` could be {}. Give the path.", paths.join(" or "))));
                }
                return Ok(found.pop());
            }
        };
        match self.get_if_found::<Resource>(&route)? {
            Some(found) if !fits(&found) => {
                bail!("The {} {} is no {}.", found.kind, found.path, either(kinds))
            }
            found => Ok(found),
        }
    }

    pub fn resource(&self, kinds: &[ResourceKind], text: &str) -> Result<Resource> {
        self.find_resource(kinds, text)?.ok_or_else(|| {
            let hint = kinds.first().map(|kind| format!(" See `outgate {kind} list`.")).unwrap_or_default();
            anyhow!("There is no {} `{text}` that you may see.{hint}", either(kinds))
        })
    }

    /// All of one kind that the caller may see, in the order of their paths.
    pub fn resources(&self, kind: ResourceKind) -> Result<Vec<Resource>> {
        let query = FindResources { kind: Some(kind), name: None };
        let mut found: Vec<Resource> = self.list(&with_query("filesystem/resources", &query)?)?;
        found.sort_by(|a, b| a.path.cmp(&b.path));
        self.names
            .borrow_mut()
            .extend(found.iter().map(|resource| (resource.rid.to_string(), resource.path.clone())));
        Ok(found)
    }

    pub fn rid(&self, kind: ResourceKind, text: &str) -> Result<Rid> {
        Ok(self.resource(&[kind], text)?.rid)
    }

    pub fn is_stream(&self, rid: &Rid) -> bool {
        self.resource(&[ResourceKind::Stream], rid.as_str()).is_ok()
    }

    pub fn rids(&self, kinds: &[ResourceKind], texts: &[String]) -> Result<Vec<Rid>> {
        texts.iter().map(|text| Ok(self.resource(kinds, text)?.rid)).collect()
    }

    /// The folder and name of a resource that is about to be created.
    pub fn place(&self, path: &str) -> Result<(Option<Rid>, String)> {
        if is_rid(path) {
            bail!("Nothing that you may see has the id {path}. To create something, give a name or a path.");
        }
        let (folder, name) = split_path(path);
        let find = |folder: &str| {
            let found = self.find_resource(&[ResourceKind::Folder], &format!("/{folder}"))?;
            let command =
                format!("outgate folder create {}", quote(&format!("/{}", folder.trim_matches('/'))));
            found.map(|found| found.rid).ok_or_else(|| {
                anyhow!("There is no folder `{folder}` that you may see. To make it, run: {command}")
            })
        };
        let folder = folder.map(find).transpose()?;
        Ok((folder, name.to_owned()))
    }

    pub fn path_in(&self, folder: &Rid, name: &str) -> Result<String> {
        Ok(format!("{}/{name}", self.resource(&[], folder.as_str())?.path.trim_end_matches('/')))
    }

    /// Ids and names.
    fn entries(&self, directory: Directory) -> Result<Vec<(String, String)>> {
        if let Some(entries) = self.directories.borrow().get(&directory) {
            return Ok(entries.clone());
        }
        let entry = |item: &Value| {
            let text = |field: &str| item[field].as_str().unwrap_or_default().to_owned();
            (text(directory.id_field()), text(directory.name_field()))
        };
        let entries: Vec<_> = self.list(&directory.route())?.iter().map(entry).collect();
        self.names.borrow_mut().extend(entries.iter().cloned());
        self.directories.borrow_mut().insert(directory, entries.clone());
        Ok(entries)
    }

    pub fn find_id(&self, directories: &[Directory], text: &str) -> Result<Option<String>> {
        let mut found = vec![];
        for &directory in directories {
            found
                .extend(self.entries(directory)?.into_iter().filter(|(id, name)| id == text || name == text));
        }
        match found.as_slice() {
            [] => Ok(None),
            [(id, _)] => Ok(Some(id.clone())),
            _ if found.iter().any(|(id, _)| id == text) => Ok(Some(text.to_owned())),
            _ => Err(usage(format!("More than one {} is named `{text}`. Give the id.", either(directories)))),
        }
    }

    pub fn id<T: From<String>>(&self, directories: &[Directory], text: &str) -> Result<T> {
        self.find_id(directories, text)?.map(T::from).ok_or_else(|| {
            let hint =
                directories.first().map(|kind| format!(" See `outgate {kind} list`.")).unwrap_or_default();
            anyhow!("There is no {} `{text}`.{hint}", either(directories))
        })
    }

    pub fn ids<T: From<String>>(&self, directories: &[Directory], texts: &[String]) -> Result<Vec<T>> {
        texts.iter().map(|text| self.id(directories, text)).collect()
    }

    /// A user, a group, or `everyone`.
    pub fn principal(&self, text: &str) -> Result<PrincipalId> {
        match self.find_id(Directory::PRINCIPALS, text)? {
            None if text == PrincipalId::everyone().as_str() => Ok(PrincipalId::everyone()),
            _ => self.id(Directory::PRINCIPALS, text),
        }
    }

    /// The named user, or else the caller.
    pub fn user_or_me(&self, name: Option<&str>) -> Result<PrincipalId> {
        name.map_or_else(|| Ok(self.me()?.id), |name| self.id(&[Directory::User], name))
    }

    /// For display: a resource's path, or a name. Text that names nothing visible comes back as it is.
    pub fn name_of(&self, id: &str) -> String {
        let known = || self.names.borrow().get(id).cloned();
        let learn = |directory: &Directory| self.entries(*directory).ok().and_then(|_| known());
        let name = known().or_else(|| match id.split('.').nth(3) {
            Some("organization") => learn(&Directory::Organization),
            _ if is_nameless(id) => None,
            Some(_) if is_rid(id) => Some(self.find_resource(&[], id).ok()??.path),
            _ if id.parse::<uuid::Uuid>().is_ok() => {
                [Directory::User, Directory::Group, Directory::Marking].iter().find_map(learn)
            }
            _ => None,
        });
        self.names.borrow_mut().entry(id.to_owned()).or_insert(name.unwrap_or_else(|| id.to_owned())).clone()
    }

    /// The shortest word that means this resource in a printed command.
    pub fn word_for(&self, rid: &Rid) -> String {
        let shortest = self.resource(&[], rid.as_str()).map(|resource| {
            match self.find_resource(&[resource.kind], &resource.display_name) {
                Ok(Some(only)) if only.rid == *rid => resource.display_name,
                _ => resource.path,
            }
        });
        argument(shortest.as_deref().unwrap_or(rid.as_str()), rid.as_str())
    }
}

pub fn either(kinds: &[impl ToString]) -> String {
    let names: Vec<_> = kinds.iter().map(ToString::to_string).collect();
    if names.is_empty() { "resource".to_owned() } else { names.join(" or ") }
}
