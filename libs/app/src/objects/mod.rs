//! The objects at a file connection: listing, reading, and previewed changes.

mod applying;
mod previewing;
mod reading;

use outgate_connector::files::FileDestination;
use outgate_gate::Action;
use outgate_model::connection::{Connection, DestinationKind};
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use outgate_model::path::check_path;

use crate::Result;
use crate::connections::CONNECTION;
use crate::error::{invalid, not_found};
use crate::session::Session;

impl Session<'_, '_> {
    /// Only its editors may use a connection's account.
    fn file_connection(&mut self, rid: &Rid) -> Result<Connection> {
        self.require(rid, CONNECTION, Action::Edit)?;
        self.holding_objects(rid)
    }

    /// Officers too may see what a connection holds, but not read it.
    fn listable_connection(&mut self, rid: &Rid) -> Result<Connection> {
        if !self.is_enrolled(Action::Approve) {
            return self.file_connection(rid);
        }
        self.visible(rid, CONNECTION)?;
        self.holding_objects(rid)
    }

    fn holding_objects(&mut self, rid: &Rid) -> Result<Connection> {
        let connection = self.db.connection(rid)?;
        if connection.config.receives() != DestinationKind::File {
            let cause = "Only a connection to a bucket or a folder has objects. Choose another.";
            return Err(invalid("ConnectionHasNoObjects", cause).with("connectionRid", rid).into());
        }
        Ok(connection)
    }
}

fn check_name(name: &str) -> Result<()> {
    check_path(name).map_err(|why| {
        let cause =
            format!("The name {name:?} cannot be used: {why}. Give one below the connection's prefix.");
        invalid("InvalidObjectName", cause).with("name", name).into()
    })
}

async fn existing(store: &dyn FileDestination, name: &str) -> Result<ObjectInfo> {
    check_name(name)?;
    let cause = || format!("There is no object {name}. List the connection's objects for the name.");
    Ok(store.describe(name).await?.ok_or_else(|| not_found("ObjectNotFound", cause()).with("name", name))?)
}
