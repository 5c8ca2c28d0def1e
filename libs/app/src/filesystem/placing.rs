//! Where a resource is made, and what it takes to move it.

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::ids::Rid;
use outgate_model::people::Role;
use outgate_model::resource::{MAX_FOLDER_DEPTH, Resource, ResourceKind};
use outgate_store::{Grant, Scope};

use super::{FOLDER, folder_of};
use crate::Result;
use crate::admin::check_name;
use crate::error::{conflict, invalid};
use crate::session::Session;

impl Session<'_, '_> {
    /// The user must be an editor of the folder, and becomes an owner of the new resource.
    pub fn create_in(&mut self, folder: &Rid, kind: ResourceKind, name: &str) -> Result<Resource> {
        self.require(folder, FOLDER, Action::Edit)?;
        self.create(folder.clone(), kind, name)
    }

    /// For a resource that goes beside another unless it is given a folder. An editor of that other one may put
    /// it there.
    pub fn create_beside(
        &mut self,
        other: &Resource,
        folder: Option<Rid>,
        kind: ResourceKind,
        name: &str,
    ) -> Result<Resource> {
        match folder {
            Some(folder) if folder != folder_of(other) => self.create_in(&folder, kind, name),
            _ => {
                self.require(&other.rid, &[], Action::Edit)?;
                self.create(folder_of(other), kind, name)
            }
        }
    }

    fn create(&mut self, folder: Rid, kind: ResourceKind, name: &str) -> Result<Resource> {
        self.check_place(&folder, name, 0)?;
        let (user, now) = (self.subject.id.clone(), self.db.now()?);
        let rid = Rid::generate(if kind == ResourceKind::Stream { "dataset" } else { kind.as_str() });
        let resource = Resource {
            rid,
            kind,
            name: name.to_owned(),
            parent: Some(folder),
            created_by: user.clone(),
            created_time: now,
            updated_by: user.clone(),
            updated_time: now,
        };
        self.db.add_resource(&resource)?;
        self.db.grant(
            Scope::Resource,
            resource.rid.as_str(),
            &Grant { role: Role::Owner, principal: user },
        )?;
        self.involve(&resource.rid);
        Ok(resource)
    }

    /// For a resource with `height` levels below it.
    fn check_place(&mut self, folder: &Rid, name: &str, height: usize) -> Result<()> {
        check_name(name)?;
        if self.db.child(folder, name)?.is_some() {
            let taken = conflict(
                "ResourceNameAlreadyExists",
                format!("The folder has something named {name} already. Choose another name."),
            );
            return Err(taken
                .with("parentFolderRid", folder)
                .with("displayName", name)
                .with("resourceName", name)
                .into());
        }
        if self.db.ancestry(folder)?.len() + height > MAX_FOLDER_DEPTH {
            let cause =
                format!("Folders nest {MAX_FOLDER_DEPTH} deep at most. Choose a folder nearer the root.");
            return Err(invalid("FolderTooDeep", cause).into());
        }
        Ok(())
    }

    /// Saves a resource that the user may edit under this name and, if one is given, in this folder.
    pub fn relocate(&mut self, resource: Resource, folder: Option<Rid>, name: &str) -> Result<Resource> {
        let Some(from) = resource.parent.clone() else {
            return Err(invalid("InvalidFolder", "The root folder cannot be moved or renamed.").into());
        };
        let (rid, to) = (resource.rid.clone(), folder.unwrap_or_else(|| from.clone()));
        if to != from {
            self.require(&rid, &[], Action::Manage)?;
            self.require(&to, FOLDER, Action::Edit)?;
            if self.db.ancestry(&to)?.iter().any(|above| above.rid == rid) {
                return Err(invalid(
                    "InvalidFolder",
                    "A folder cannot be moved into itself. Choose one outside it.",
                )
                .into());
            }
        }
        if to != from || name != resource.name {
            let height = if to == from { 0 } else { self.db.height(&rid)? };
            self.check_place(&to, name, height)?;
        }
        let before = self.db.carried_labels(&rid, None)?;
        let (updated_by, updated_time) = (self.subject.id.clone(), self.db.now()?);
        let resource =
            Resource { name: name.to_owned(), parent: Some(to), updated_by, updated_time, ..resource };
        self.db.update_resource(&resource)?;
        let shed = before.shed_by(&self.db.carried_labels(&rid, None)?);
        for label in &shed {
            self.require_on_label(Role::Declassify, label, "Moving it out from under")?;
            self.involve(&label.id);
        }
        if !shed.is_empty() {
            self.also(Category::ManagementMarkings);
            self.note("shedLabels", shed);
        }
        Ok(resource)
    }
}
