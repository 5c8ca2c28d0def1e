//! Imports: data from a connection into a dataset.

mod checks;
mod commit;
mod cursor;
mod fetch;
mod files;
mod job;
mod placing;
mod preview;
mod rows;
mod selection;
mod table;
mod timing;

pub(crate) use job::run_job;
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::connection::Connection;
use outgate_model::ids::Rid;
use outgate_model::import::{Import, ImportConfig, ImportRun, OnChanged};
use outgate_model::query::Placement;
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::required;
use outgate_wire::builds::{Build, BuildReport};
use outgate_wire::exports::ResetOutcome;
use outgate_wire::imports::{self as wire, ListImports, SaveImport};
use outgate_wire::{Page, Paging};
pub(crate) use rows::with_connection;

use crate::connections::CONNECTION;
use crate::datasets::DATASET;
use crate::filesystem::folder_of;
use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

const IMPORT: &[ResourceKind] = &[ResourceKind::Import];

fn op(name: &str, category: Category, request: &SaveImport) -> Op {
    Op::new(name, category)
        .on("connectionRid", &request.connection_rid)
        .on("datasetRid", &request.dataset_rid)
        .with("displayName", &request.display_name)
        .with("placement", request.placement)
        .with("config", request.config.clone().without_names())
}

impl Session<'_, '_> {
    fn import(&mut self, rid: &Rid) -> Result<Import> {
        Ok(required(self.db.import(rid)?, rid)?)
    }

    fn describe_import(&mut self, resource: Resource) -> Result<wire::Import> {
        let Import { rid, connection_rid, dataset_rid, placement, mut config, edited_by, .. } =
            self.import(&resource.rid)?;
        if !self.can_see(&dataset_rid)? {
            config = config.without_names();
        }
        Ok(wire::Import {
            rid,
            parent_folder_rid: folder_of(&resource),
            display_name: resource.name,
            connection_rid,
            dataset_rid,
            placement,
            config,
            edited_by,
        })
    }

    /// The connection, if the user may read through it and it takes this configuration.
    fn source(&mut self, rid: &Rid, config: &ImportConfig, placement: Placement) -> Result<Connection> {
        self.require(rid, CONNECTION, Action::Edit)?;
        let connection = self.db.connection(rid)?;
        checks::check(config, placement, &connection.config)?;
        Ok(connection)
    }

    /// Checks the import, and saves it under the user's name.
    fn save_import(&mut self, resource: Resource, request: SaveImport) -> Result<wire::Import> {
        let SaveImport { connection_rid, dataset_rid, placement, config, .. } = request;
        let placement = placement.unwrap_or(Placement::Append);
        self.require(&dataset_rid, DATASET, Action::Edit)?;
        self.source(&connection_rid, &config, placement)?;
        let (rid, old) = (resource.rid.clone(), self.db.import(&resource.rid)?);
        let continues =
            old.as_ref().is_some_and(|old| old.dataset_rid == dataset_rid && config.continues(&old.config));
        if !continues {
            self.db.forget_imported_objects(&rid)?;
        }
        let (resets, cursor) = old.map_or((0, None), |old| (old.resets, old.cursor.filter(|_| continues)));
        let edited_by = self.subject.id.clone();
        self.db.save_import(&Import {
            rid,
            connection_rid,
            dataset_rid,
            placement,
            config,
            edited_by,
            resets,
            cursor,
        })?;
        self.describe_import(resource)
    }

    /// Whether a run's report may name files and columns to the user, and whether it may quote values.
    pub fn rights_over_import(&mut self, connection: &Rid, run: &ImportRun) -> Result<(bool, bool)> {
        let labels = self.db.labels_of_inputs(&run.inputs)?;
        let is_reader = self.may(connection, Action::Read)? && labels.admit(&self.subject);
        let may_quote =
            self.may(connection, Action::Edit)? && self.decide_download_with(connection, labels)?.allowed;
        Ok((is_reader, may_quote))
    }
}

impl App {
    pub fn create_import(&self, actor: &Actor, request: SaveImport) -> Result<wire::Import> {
        self.write(actor, op("createImport", Category::MetaDataCreate, &request), |s| {
            let (dataset, folder) =
                (s.visible(&request.dataset_rid, DATASET)?, request.parent_folder_rid.clone());
            let resource = s.create_beside(&dataset, folder, ResourceKind::Import, &request.display_name)?;
            s.save_import(resource, request)
        })
    }

    pub fn get_import(&self, actor: &Actor, rid: Rid) -> Result<wire::Import> {
        self.read(actor, Op::load("getImport").on("importRid", &rid), |s| {
            let resource = s.visible(&rid, IMPORT)?;
            s.describe_import(resource)
        })
    }

    pub fn list_imports(
        &self,
        actor: &Actor,
        filter: ListImports,
        paging: Paging,
    ) -> Result<Page<wire::Import>> {
        let (into, from) = (filter.dataset_rid.as_ref(), filter.connection_rid.as_ref());
        self.read(actor, Op::load("listImports"), |s| {
            s.page(
                &paging,
                String::new(),
                |db, after, limit| Ok(keyed(db.imports(into, from, after, limit)?, |it| it.rid.to_string())),
                |s, import| {
                    let resource =
                        s.can_see(&import.rid)?.then(|| s.visible(&import.rid, IMPORT)).transpose()?;
                    resource.map(|resource| s.describe_import(resource)).transpose()
                },
            )
        })
    }

    pub fn replace_import(&self, actor: &Actor, rid: Rid, request: SaveImport) -> Result<wire::Import> {
        self.write(
            actor,
            op("replaceImport", Category::MetaDataUpdate, &request).on("importRid", &rid),
            |s| {
                let resource = s.require(&rid, IMPORT, Action::Edit)?;
                s.require_idle(&rid)?;
                let resource =
                    s.relocate(resource, request.parent_folder_rid.clone(), &request.display_name)?;
                let saved = s.save_import(resource, request)?;
                s.refuse_schedule_loops()?;
                Ok(saved)
            },
        )
    }

    /// Its data, the data's lineage and its history stay.
    pub fn delete_import(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("deleteImport", Category::MetaDataDelete).on("importRid", &rid), |s| {
            s.require(&rid, IMPORT, Action::Edit)?;
            s.delete_target(&rid)
        })
    }

    pub fn run_import(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        let op = Op::new("runImport", Category::ManagementBuilds).on("importRid", &rid);
        self.run_target(actor, op, &rid, IMPORT)
    }

    /// It still knows which files of the dataset are its own, so that it can replace them.
    pub fn reset_import(&self, actor: &Actor, rid: Rid) -> Result<ResetOutcome> {
        self.write(actor, Op::new("resetImport", Category::MetaDataUpdate).on("importRid", &rid), |s| {
            s.require(&rid, IMPORT, Action::Edit)?;
            s.require_idle(&rid)?;
            let mut import = s.import(&rid)?;
            let had_cursor = import.cursor.take().is_some();
            import.resets += 1;
            s.db.save_import(&import)?;
            let repeats = match &import.config {
                ImportConfig::Files(files) => files.on_changed == Some(OnChanged::Add),
                ImportConfig::Bigquery(_) => had_cursor && import.placement == Placement::Append,
            };
            let doubles = repeats.then(|| "The next run adds rows that the dataset has already.".to_owned());
            Ok(ResetOutcome { warnings: doubles.into_iter().collect() })
        })
    }

    pub fn list_import_builds(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<BuildReport>> {
        self.history(actor, Op::load("listImportBuilds").on("importRid", &rid), &rid, IMPORT, &paging)
    }
}
