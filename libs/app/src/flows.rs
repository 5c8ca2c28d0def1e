//! Named lists of imports, queries and exports that run in order.

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::flow::{Flow, MAX_STEPS};
use outgate_model::ids::Rid;
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::{ResourceQuery, required};
use outgate_wire::builds::{Build, BuildReport};
use outgate_wire::flows::{self as wire, SaveFlow};
use outgate_wire::{Page, Paging};

use crate::error::invalid;
use crate::filesystem::folder_of;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

const FLOW: &[ResourceKind] = &[ResourceKind::Flow];
const STEP: &[ResourceKind] = &[ResourceKind::Export, ResourceKind::Import, ResourceKind::Query];

impl Session<'_, '_> {
    fn describe_flow(&mut self, resource: Resource) -> Result<wire::Flow> {
        let Flow { rid, step_rids, archive_after_run, archived } =
            required(self.db.flow(&resource.rid)?, &resource.rid)?;
        let parent_folder_rid = folder_of(&resource);
        Ok(wire::Flow {
            rid,
            display_name: resource.name,
            parent_folder_rid,
            step_rids,
            archive_after_run,
            archived,
        })
    }

    /// Returns the first step.
    fn check_steps(&mut self, steps: &[Rid]) -> Result<Resource> {
        let (1..=MAX_STEPS, Some(first)) = (steps.len(), steps.first()) else {
            return Err(invalid(
                "InvalidFlow",
                format!("A flow has 1 to {MAX_STEPS} steps. Change stepRids."),
            )
            .into());
        };
        for step in steps {
            self.require(step, STEP, Action::Edit)?;
            self.involve(step);
        }
        let steps = self.steps(steps)?;
        self.check_runs(&steps)?;
        self.visible(first, STEP)
    }

    fn save_flow(&mut self, resource: Resource, request: SaveFlow, archived: bool) -> Result<wire::Flow> {
        let (rid, archive_after_run) = (resource.rid.clone(), request.archive_after_run == Some(true));
        self.db.save_flow(&Flow { rid, step_rids: request.step_rids, archive_after_run, archived })?;
        self.refuse_schedule_loops()?;
        self.describe_flow(resource)
    }
}

impl App {
    pub fn create_flow(&self, actor: &Actor, request: SaveFlow) -> Result<wire::Flow> {
        self.write(actor, Op::new("createFlow", Category::MetaDataCreate).with("flow", &request), |s| {
            let first = s.check_steps(&request.step_rids)?;
            let resource = s.create_beside(
                &first,
                request.parent_folder_rid.clone(),
                ResourceKind::Flow,
                &request.display_name,
            )?;
            s.save_flow(resource, request, false)
        })
    }

    pub fn get_flow(&self, actor: &Actor, rid: Rid) -> Result<wire::Flow> {
        self.read(actor, Op::load("getFlow").on("flowRid", &rid), |s| {
            let resource = s.visible(&rid, FLOW)?;
            s.describe_flow(resource)
        })
    }

    pub fn list_flows(&self, actor: &Actor, paging: Paging) -> Result<Page<wire::Flow>> {
        let query = ResourceQuery { kind: Some(ResourceKind::Flow), name: None };
        self.read(actor, Op::load("listFlows"), |s| s.resources(query, &paging, Session::describe_flow))
    }

    pub fn replace_flow(&self, actor: &Actor, rid: Rid, request: SaveFlow) -> Result<wire::Flow> {
        let op = Op::new("replaceFlow", Category::MetaDataUpdate).on("flowRid", &rid).with("flow", &request);
        self.write(actor, op, |s| {
            let resource = s.require(&rid, FLOW, Action::Edit)?;
            s.check_steps(&request.step_rids)?;
            let resource = s.relocate(resource, request.parent_folder_rid.clone(), &request.display_name)?;
            let archived = required(s.db.flow(&rid)?, &rid)?.archived;
            s.save_flow(resource, request, archived)
        })
    }

    pub fn delete_flow(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("deleteFlow", Category::MetaDataDelete).on("flowRid", &rid), |s| {
            s.require(&rid, FLOW, Action::Edit)?;
            s.delete_target(&rid)
        })
    }

    pub fn run_flow(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        self.run_target(actor, Op::new("runFlow", Category::ManagementBuilds).on("flowRid", &rid), &rid, FLOW)
    }

    pub fn archive_flow(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.set_archived(actor, "archiveFlow", &rid, true)
    }

    pub fn unarchive_flow(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.set_archived(actor, "unarchiveFlow", &rid, false)
    }

    fn set_archived(&self, actor: &Actor, name: &str, rid: &Rid, archived: bool) -> Result<()> {
        self.write(actor, Op::new(name, Category::MetaDataUpdate).on("flowRid", rid), |s| {
            s.require(rid, FLOW, Action::Edit)?;
            let flow = required(s.db.flow(rid)?, rid)?;
            Ok(s.db.save_flow(&Flow { archived, ..flow })?)
        })
    }

    pub fn list_flow_builds(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<BuildReport>> {
        self.history(actor, Op::load("listFlowBuilds").on("flowRid", &rid), &rid, FLOW, &paging)
    }
}
