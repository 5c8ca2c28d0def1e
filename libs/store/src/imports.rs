//! Imports, and the objects that each has brought.

use std::collections::HashMap;

use diesel::prelude::*;
use outgate_model::ids::Rid;
use outgate_model::import::{Import, ImportedObject};

use crate::tables::{imported_objects, imports};
use crate::{Db, Result, json, parse_all, parse_one};

impl Db<'_> {
    pub fn save_import(&mut self, import: &Import) -> Result<()> {
        use imports::{body, connection, dataset, rid, table};
        let (key, text) = (import.rid.as_str(), json(import)?);
        let columns = (
            dataset.eq(import.dataset_rid.as_str()),
            connection.eq(import.connection_rid.as_str()),
            body.eq(&text),
        );
        if diesel::update(table.find(key)).set(columns).execute(self.conn)? == 0 {
            diesel::insert_into(table).values((rid.eq(key), columns)).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn import(&mut self, rid: &Rid) -> Result<Option<Import>> {
        parse_one(imports::table.find(rid.as_str()).select(imports::body).load(self.conn))
    }

    /// In the order of their ids.
    pub fn imports(
        &mut self,
        into: Option<&Rid>,
        from: Option<&Rid>,
        after_rid: &str,
        limit: i64,
    ) -> Result<Vec<Import>> {
        use imports::{body, connection, dataset, rid, table};
        let mut found = table.filter(rid.gt(after_rid)).order(rid).limit(limit).select(body).into_boxed();
        if let Some(into) = into {
            found = found.filter(dataset.eq(into.as_str()));
        }
        if let Some(from) = from {
            found = found.filter(connection.eq(from.as_str()));
        }
        parse_all(found.load(self.conn))
    }

    /// What an import remembers of these objects, by name.
    pub fn imported_objects(&mut self, by: &Rid, names: &[&str]) -> Result<HashMap<String, ImportedObject>> {
        use imported_objects::{body, import, name, table};
        let found = table.filter(import.eq(by.as_str()).and(name.eq_any(names))).select(body);
        let objects: Vec<ImportedObject> = parse_all(found.load(self.conn))?;
        Ok(objects.into_iter().map(|object| (object.name.clone(), object)).collect())
    }

    pub fn save_imported_object(&mut self, by: &Rid, object: &ImportedObject) -> Result<()> {
        use imported_objects::{body, import, name, table};
        diesel::delete(table.find((by.as_str(), &object.name))).execute(self.conn)?;
        let row = (import.eq(by.as_str()), name.eq(&object.name), body.eq(json(object)?));
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn forget_imported_objects(&mut self, by: &Rid) -> Result<()> {
        diesel::delete(imported_objects::table.filter(imported_objects::import.eq(by.as_str())))
            .execute(self.conn)?;
        Ok(())
    }
}
