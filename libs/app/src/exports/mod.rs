//! Defining exports.

mod checks;
mod reviewing;
mod running;

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::dataset::View;
use outgate_model::export::{Export, ExportConfig, ExportState, TableMode};
use outgate_model::ids::Rid;
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::required;
use outgate_wire::exports::{self as wire, ListExports, SaveExport};
use outgate_wire::{Page, Paging};

use crate::connections::CONNECTION;
use crate::datasets::DATASET_OR_STREAM;
use crate::error::conflict;
use crate::filesystem::folder_of;
use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

pub(crate) const EXPORT: &[ResourceKind] = &[ResourceKind::Export];

fn shown(resource: Resource, export: Export, warnings: Vec<String>) -> wire::Export {
    let Export { rid, dataset_rid, connection_rid, config, edited_by } = export;
    let parent_folder_rid = folder_of(&resource);
    wire::Export {
        rid,
        display_name: resource.name,
        parent_folder_rid,
        dataset_rid,
        connection_rid,
        config,
        edited_by,
        warnings,
    }
}

fn op(name: &str, category: Category, request: &SaveExport) -> Op {
    let op = Op::new(name, category)
        .on("datasetRid", &request.dataset_rid)
        .on("connectionRid", &request.connection_rid);
    op.with("displayName", &request.display_name).with("config", &request.config)
}

/// What sending everything again does to a destination that has had it.
fn resending_warnings(config: &ExportConfig) -> Vec<String> {
    let warning = match config {
        ExportConfig::Table(table) if table.mode.resending_duplicates() => {
            "The next run sends every row again, which will duplicate those that the table still has. Empty it first."
        }
        ExportConfig::Stream(_) => {
            "The next run sends every record again, which will duplicate those that the topic has had."
        }
        _ => return vec![],
    };
    vec![warning.to_owned()]
}

/// Returns whether the next run starts from the beginning.
fn follow_edit(state: &mut ExportState, old: &Export, new: &Export) -> bool {
    let is_mirror = |export: &Export| matches!(&export.config, ExportConfig::Table(table) if table.mode == TableMode::Mirror);
    if old.connection_rid != new.connection_rid
        || old.config.sends() != new.config.sends()
        || old.config.target() != new.config.target()
    {
        state.retarget();
    } else if old.dataset_rid != new.dataset_rid || (is_mirror(new) && !is_mirror(old)) {
        state.reset(None);
    } else {
        return false;
    }
    true
}

impl Session<'_, '_> {
    pub fn export(&mut self, rid: &Rid) -> Result<Export> {
        Ok(required(self.db.export(rid)?, rid)?)
    }

    /// A job keeps the configuration and the position that it began with, so neither may change under it.
    pub fn require_idle(&mut self, rid: &Rid) -> Result<()> {
        if !self.unfinished_jobs_of(rid)?.iter().any(|job| job.fence > 0) {
            return Ok(());
        }
        Err(conflict("JobRunning", "One of its jobs is running. Wait for that to end, or stop it.").into())
    }

    fn save_export(&mut self, rid: &Rid, request: SaveExport) -> Result<Export> {
        let export = self.checked_export(rid, request)?;
        self.db.save_export(&export)?;
        Ok(export)
    }

    /// Rows leave with the names of their columns, and files as they are.
    fn require_columns_of(&mut self, config: &ExportConfig, view: Option<&View>) -> Result<()> {
        self.require_schema_of(view.filter(|_| !matches!(config, ExportConfig::File(_))))
    }

    /// With the user as its last editor.
    fn checked_export(&mut self, rid: &Rid, request: SaveExport) -> Result<Export> {
        let SaveExport { dataset_rid, connection_rid, config, .. } = request;
        let data = self.visible(&dataset_rid, DATASET_OR_STREAM)?;
        self.visible(&connection_rid, CONNECTION)?;
        checks::check(&config, data.kind, &self.db.connection(&connection_rid)?.config)?;
        // One who may not read the data can save its export, and the gate then refuses to run it.
        let view = self.db.current_view(&dataset_rid)?;
        if self.can_inspect(&dataset_rid, view.as_ref())? {
            self.require_columns_of(&config, view.as_ref())?;
        }
        let export = Export {
            rid: rid.clone(),
            dataset_rid,
            connection_rid,
            config,
            edited_by: self.subject.id.clone(),
        };
        outgate_engine::streams::check_export(self.db, &export)?;
        Ok(export)
    }
}

impl App {
    pub fn create_export(&self, actor: &Actor, request: SaveExport) -> Result<wire::Export> {
        self.write(actor, op("createExport", Category::MetaDataCreate, &request), |s| {
            let data = s.visible(&request.dataset_rid, DATASET_OR_STREAM)?;
            let resource = s.create_beside(
                &data,
                request.parent_folder_rid.clone(),
                ResourceKind::Export,
                &request.display_name,
            )?;
            let export = s.save_export(&resource.rid, request)?;
            Ok(shown(resource, export, vec![]))
        })
    }

    pub fn get_export(&self, actor: &Actor, rid: Rid) -> Result<wire::Export> {
        self.read(actor, Op::load("getExport").on("exportRid", &rid), |s| {
            Ok(shown(s.visible(&rid, EXPORT)?, s.export(&rid)?, vec![]))
        })
    }

    pub fn list_exports(
        &self,
        actor: &Actor,
        query: ListExports,
        paging: Paging,
    ) -> Result<Page<wire::Export>> {
        let (of, to) = (query.dataset_rid.as_ref(), query.connection_rid.as_ref());
        self.read(actor, Op::load("listExports"), |s| {
            s.page(
                &paging,
                String::new(),
                |db, after, limit| {
                    Ok(keyed(db.exports(of, to, after, limit)?, |export| export.rid.to_string()))
                },
                |s, export| {
                    s.can_list_rid(&export.rid)?
                        .then(|| Ok(shown(s.visible(&export.rid, EXPORT)?, export, vec![])))
                        .transpose()
                },
            )
        })
    }

    pub fn replace_export(&self, actor: &Actor, rid: Rid, request: SaveExport) -> Result<wire::Export> {
        self.write(
            actor,
            op("replaceExport", Category::MetaDataUpdate, &request).on("exportRid", &rid),
            |s| {
                let resource = s.require(&rid, EXPORT, Action::Edit)?;
                s.require_idle(&rid)?;
                let resource =
                    s.relocate(resource, request.parent_folder_rid.clone(), &request.display_name)?;
                let (old, mut state) = (s.export(&rid)?, s.db.export_state(&rid)?);
                let (new, has_run) = (s.save_export(&rid, request)?, state.address.is_some());
                let starts_again = follow_edit(&mut state, &old, &new);
                s.db.save_export_state(&rid, &state)?;
                s.note("startsAgain", starts_again);
                let warnings = if starts_again && has_run { resending_warnings(&new.config) } else { vec![] };
                Ok(shown(resource, new, warnings))
            },
        )
    }

    /// Its history and its deliveries stay.
    pub fn delete_export(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("deleteExport", Category::MetaDataDelete).on("exportRid", &rid), |s| {
            s.require(&rid, EXPORT, Action::Edit)?;
            if s.db.hold(&rid)?.is_some() {
                return Err(conflict(
                    "ExportRecalled",
                    "The export was recalled. An officer must release it first.",
                )
                .into());
            }
            s.delete_target(&rid)
        })
    }
}
