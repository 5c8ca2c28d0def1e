//! Passes quickly over what a user may not see, so that a list is not slow for one who sees little of it.

use std::collections::{HashMap, HashSet};

use outgate_gate::Action;
use outgate_model::ids::Rid;
use outgate_model::resource::Resource;

use crate::Result;
use crate::session::Session;

#[derive(Clone, Copy)]
enum Standing {
    /// A label keeps the user from the folder, and so from all that is in it.
    Barred,
    NoRole,
    HasRole,
}

#[derive(Default)]
pub(crate) struct Sieve {
    folders: HashMap<Rid, Standing>,
    granted: Option<HashSet<Rid>>,
    hidden: HashSet<Rid>,
}

impl Session<'_, '_> {
    fn standing(&mut self, folder: &Rid) -> Result<Standing> {
        if let Some(known) = self.sieve.folders.get(folder) {
            return Ok(*known);
        }
        let standing =
            match (self.db.carried_labels(folder, None)?.admit(&self.subject), self.roles_on(folder)?) {
                (false, _) => Standing::Barred,
                (true, roles) if roles.is_empty() => Standing::NoRole,
                _ => Standing::HasRole,
            };
        self.sieve.folders.insert(folder.clone(), standing);
        Ok(standing)
    }

    /// The same answer as [`can_see`](Self::can_see), which alone says yes.
    pub fn can_list(&mut self, resource: &Resource) -> Result<bool> {
        let Some(folder) = resource.parent.as_ref().filter(|_| !self.is_enrolled(Action::Oversee)) else {
            return self.can_see(&resource.rid);
        };
        let is_possible = match self.standing(folder)? {
            Standing::Barred => false,
            Standing::HasRole => true,
            Standing::NoRole => {
                if self.sieve.granted.is_none() {
                    self.sieve.granted = Some(self.db.granted_resources(&self.subject)?);
                }
                self.sieve.granted.iter().any(|granted| granted.contains(&resource.rid))
            }
        };
        Ok(is_possible && self.can_see(&resource.rid)?)
    }

    pub fn can_list_rid(&mut self, rid: &Rid) -> Result<bool> {
        if self.sieve.hidden.contains(rid) {
            return Ok(false);
        }
        let is_visible = match self.db.resource(rid)? {
            Some(resource) => self.can_list(&resource)?,
            None => false,
        };
        self.sieve.hidden.extend((!is_visible).then(|| rid.clone()));
        Ok(is_visible)
    }
}
