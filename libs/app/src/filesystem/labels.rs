//! Putting labels on resources, and taking them off.

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::ids::{LabelId, Rid};
use outgate_model::label::{CarriedLabel, Label, LabelKind, Labels};
use outgate_model::people::Role;
use outgate_model::resource::ResourceKind;
use outgate_wire::filesystem::{
    AccessRequirements, MarkingIds, OrganizationRids, RequiredMarking, RequiredOrganization,
};
use outgate_wire::{Page, Paging};

use crate::error::invalid;
use crate::paging::page_of;
use crate::session::{Op, Session};
use crate::{Actor, App, Change, Result};

impl Session<'_, '_> {
    /// With those that come through the lineage of its current view.
    fn labels_of(&mut self, rid: &Rid) -> Result<Labels> {
        self.visible(rid, &[])?;
        let view = self.db.current_view(rid)?;
        Ok(self.db.carried_labels(rid, view.as_ref())?)
    }

    pub fn change_labels(
        &mut self,
        rid: &Rid,
        change: Change,
        kind: LabelKind,
        ids: &[LabelId],
    ) -> Result<()> {
        use ResourceKind::{Connection, Dataset, Folder, Stream};
        let resource = self.require(rid, &[], Action::Manage)?;
        if !matches!(resource.kind, Folder | Dataset | Stream | Connection) {
            let cause = "Only folders, datasets, streams and connections carry labels. Label the data, or the folder.";
            return Err(invalid("ResourceCannotBeLabelled", cause).into());
        }
        let applied = self.db.applied_labels(rid)?;
        for id in ids {
            let label = self.label(kind, id).map_err(|error| name_all(error, kind, ids))?.label;
            match change {
                Change::Add => self.require_applying(&label, &applied)?,
                Change::Remove => self.require_removing(rid, &label, &applied)?,
            }
            self.db.set_label(rid, id, change == Change::Add)?;
            self.involve(id);
        }
        match self.db.carried_labels(rid, None)?.unmet_by(&self.subject).distinct().first() {
            None => Ok(()),
            Some(carried) => {
                let cause = format!(
                    "That would lock you out, because you are not a member of the {}. Become a member first.",
                    carried.label
                );
                Err(invalid("LabelWouldLockOut", cause).into())
            }
        }
    }

    fn require_applying(&self, label: &Label, applied: &[Label]) -> Result<()> {
        self.require_on_label(Role::Use, label, "Applying")?;
        // One more organization in a set lets more people in.
        if label.kind == LabelKind::Organization && !applied.contains(label) {
            for other in applied.iter().filter(|other| other.kind == LabelKind::Organization) {
                self.require_on_label(Role::Declassify, other, "Adding an organization beside")?;
            }
        }
        Ok(())
    }

    fn require_removing(&mut self, rid: &Rid, label: &Label, applied: &[Label]) -> Result<()> {
        self.require_on_label(Role::Declassify, label, "Removing")?;
        if !applied.contains(label) && self.labels_of(rid)?.0.iter().any(|carried| carried.label == *label) {
            let cause =
                format!("The {label} is inherited, not applied here. Remove it where it was applied.");
            return Err(invalid("LabelIsInherited", cause).into());
        }
        Ok(())
    }
}

/// These routes of Foundry's name every label of the request when one is missing.
fn name_all(error: crate::Error, kind: LabelKind, ids: &[LabelId]) -> crate::Error {
    let crate::Error::Refused(mut body) = error else { return error };
    match kind {
        LabelKind::Marking => body.with("markingIds", ids).into(),
        LabelKind::Organization => {
            body.error_name = "OrganizationsNotFound".into();
            body.with("organizationRids", ids).into()
        }
    }
}

impl App {
    pub fn change_markings(
        &self,
        actor: &Actor,
        rid: Rid,
        change: Change,
        request: MarkingIds,
    ) -> Result<()> {
        let op = Op::new(&change.of("Markings"), Category::ManagementMarkings).on("resourceRid", &rid);
        let ids = request.marking_ids;
        self.write(actor, op.with("markingIds", &ids), |s| {
            s.change_labels(&rid, change, LabelKind::Marking, &ids)
        })
    }

    pub fn change_organizations(
        &self,
        actor: &Actor,
        rid: Rid,
        change: Change,
        request: OrganizationRids,
    ) -> Result<()> {
        // Foundry's `addOrganizations` is about projects, and its errors have other parameters.
        let name = change.of("ResourceOrganizations");
        let op = Op::new(&name, Category::ManagementMarkings).on("resourceRid", &rid);
        let ids = request.organization_rids;
        self.write(actor, op.with("organizationRids", &ids), |s| {
            s.change_labels(&rid, change, LabelKind::Organization, &ids)
        })
    }

    /// Those applied to this very resource.
    pub fn list_applied_markings(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<LabelId>> {
        self.read(actor, Op::load("listMarkingsOfResource").on("resourceRid", &rid), |s| {
            s.visible(&rid, &[])?;
            let markings =
                s.db.applied_labels(&rid)?.into_iter().filter(|label| label.kind == LabelKind::Marking);
            page_of(&paging, markings.map(|label| label.id))
        })
    }

    pub fn access_requirements(&self, actor: &Actor, rid: Rid) -> Result<AccessRequirements> {
        self.read(actor, Op::load("getAccessRequirements").on("resourceRid", &rid), |s| {
            let mut required = AccessRequirements { organizations: vec![], markings: vec![] };
            for carried in s.labels_of(&rid)?.distinct() {
                let (marking_id, is_directly_applied) =
                    (carried.label.id.clone(), carried.source() == Some(&rid));
                match carried.label.kind {
                    LabelKind::Marking => {
                        required.markings.push(RequiredMarking { marking_id, is_directly_applied })
                    }
                    LabelKind::Organization => required.organizations.push(RequiredOrganization {
                        organization_rid: marking_id.clone(),
                        marking_id,
                        is_directly_applied,
                    }),
                }
            }
            Ok(required)
        })
    }

    /// Once for each resource that a label was applied to.
    pub fn list_carried_labels(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<CarriedLabel>> {
        self.read(actor, Op::load("listLabels").on("resourceRid", &rid), |s| {
            let mut page = page_of(&paging, s.labels_of(&rid)?.0)?;
            page.data.iter_mut().try_for_each(|carried| s.redact(&mut carried.path))?;
            Ok(page)
        })
    }
}
