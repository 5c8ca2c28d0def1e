//! The folder tree.

use diesel::prelude::*;
use outgate_model::ids::Rid;
use outgate_model::resource::{Resource, ResourceKind};

use crate::database::ROWS_AT_ONCE;
use crate::tables::grants;
use crate::tables::resources::{self, body, kind, name, parent, rid};
use crate::{Db, Result, json, parse_all, parse_one, required};

diesel::define_sql_function!(fn lower(text: diesel::sql_types::Text) -> diesel::sql_types::Text);

#[derive(Debug, Clone, Copy, Default)]
pub struct ResourceQuery<'a> {
    pub kind: Option<ResourceKind>,
    pub name: Option<&'a str>,
}

impl Db<'_> {
    pub fn add_resource(&mut self, resource: &Resource) -> Result<()> {
        let row = (
            rid.eq(resource.rid.as_str()),
            kind.eq(resource.kind.as_str()),
            name.eq(&resource.name),
            parent.eq(resource.parent.as_ref().map(Rid::as_str)),
            body.eq(json(resource)?),
        );
        diesel::insert_into(resources::table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn update_resource(&mut self, resource: &Resource) -> Result<()> {
        let change = (
            name.eq(&resource.name),
            parent.eq(resource.parent.as_ref().map(Rid::as_str)),
            body.eq(json(resource)?),
        );
        diesel::update(resources::table.find(resource.rid.as_str())).set(change).execute(self.conn)?;
        self.policy_changed()
    }

    /// Takes its labels, its roles and its definition with it. Its jobs and deliveries stay.
    pub fn delete_resource(&mut self, gone: &Rid) -> Result<()> {
        diesel::delete(grants::table.filter(grants::object.eq(gone.as_str()))).execute(self.conn)?;
        diesel::delete(resources::table.find(gone.as_str())).execute(self.conn)?;
        self.policy_changed()
    }

    pub fn resource(&mut self, wanted: &Rid) -> Result<Option<Resource>> {
        parse_one(resources::table.find(wanted.as_str()).select(body).load(self.conn))
    }

    /// The resource, then its folders up to the root. Empty if there is no such resource.
    pub fn ancestry(&mut self, of: &Rid) -> Result<Vec<Resource>> {
        let mut line: Vec<_> = self.resource(of)?.into_iter().collect();
        while let Some(folder) = line.last().and_then(|resource| resource.parent.clone()) {
            line.push(required(self.resource(&folder)?, &folder)?);
        }
        Ok(line)
    }

    /// How many levels lie below a resource.
    pub fn height(&mut self, of: &Rid) -> Result<usize> {
        let (mut folders, mut height) = (vec![of.to_string()], 0);
        while !folders.is_empty() {
            let mut below: Vec<(String, String)> = vec![];
            for some in folders.chunks(ROWS_AT_ONCE) {
                below.extend(resources::table.filter(parent.eq_any(some)).select((rid, kind)).load::<(
                    String,
                    String,
                )>(
                    self.conn
                )?);
            }
            height += usize::from(!below.is_empty());
            below.retain(|(_, found)| found == ResourceKind::Folder.as_str());
            folders = below.into_iter().map(|(folder, _)| folder).collect();
        }
        Ok(height)
    }

    pub fn child(&mut self, folder: &Rid, named: &str) -> Result<Option<Resource>> {
        let found = resources::table.filter(parent.eq(folder.as_str()).and(name.eq(named)));
        parse_one(found.select(body).load(self.conn))
    }

    /// In the order of their names.
    pub fn children(&mut self, folder: &Rid, after_name: &str, limit: i64) -> Result<Vec<Resource>> {
        let found = resources::table.filter(parent.eq(folder.as_str()).and(name.gt(after_name)));
        parse_all(found.order(name).limit(limit).select(body).load(self.conn))
    }

    /// Those of some kinds whose names hold `text`, in either case, in the order of their names and then ids.
    pub fn resources_like(
        &mut self,
        kinds: &[ResourceKind],
        text: &str,
        (after_name, after_rid): (&str, &str),
        limit: i64,
    ) -> Result<Vec<Resource>> {
        // Both stores fold only ASCII in this column, whatever the database's locale.
        let pattern = format!(
            "%{}%",
            text.to_ascii_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_")
        );
        let found = resources::table
            .filter(kind.eq_any(kinds.iter().map(|wanted| wanted.as_str())))
            .filter(name.ge(after_name).and(name.gt(after_name).or(rid.gt(after_rid))))
            .filter(lower(name).like(pattern).escape('!'));
        parse_all(found.order((name, rid)).limit(limit).select(body).load(self.conn))
    }

    /// In the order of their ids.
    pub fn resources(
        &mut self,
        query: ResourceQuery<'_>,
        after_rid: &str,
        limit: i64,
    ) -> Result<Vec<Resource>> {
        let mut found =
            resources::table.filter(rid.gt(after_rid)).order(rid).limit(limit).select(body).into_boxed();
        if let Some(wanted) = query.kind {
            found = found.filter(kind.eq(wanted.as_str()));
        }
        if let Some(wanted) = query.name {
            found = found.filter(name.eq(wanted));
        }
        parse_all(found.load(self.conn))
    }
}
