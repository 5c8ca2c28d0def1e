//! What an officer lets a connection receive.

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::decision::Approval;
use outgate_model::ids::{LabelId, Rid};
use outgate_model::label::LabelKind;
use outgate_model::people::Role;
use outgate_wire::connections::UpdateExportSettings;

use super::CONNECTION;
use crate::error::unsupported;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

impl Session<'_, '_> {
    /// Makes exactly these labels of a kind exportable. One that stays keeps its approval.
    fn list_exportable(
        &mut self,
        approvals: &mut Vec<Approval>,
        kind: LabelKind,
        wanted: &[LabelId],
    ) -> Result<()> {
        let is_withdrawn =
            |approval: &mut Approval| approval.label.kind == kind && !wanted.contains(&approval.label.id);
        approvals.extract_if(.., is_withdrawn).for_each(|approval| self.involve(&approval.label.id));
        for id in wanted {
            let label = self.label(kind, id)?.label;
            if !approvals.iter().any(|approval| approval.label == label) {
                self.require_on_label(Role::Declassify, &label, "Allowing exports of")?;
                self.involve(id);
                let (approved_by, approved_time) = (self.subject.id.clone(), self.db.now()?);
                approvals.push(Approval {
                    label,
                    approved_by,
                    approved_time,
                    expires_time: None,
                    request_rid: None,
                });
            }
        }
        Ok(())
    }
}

impl App {
    pub fn update_export_settings(
        &self,
        actor: &Actor,
        rid: Rid,
        request: UpdateExportSettings,
    ) -> Result<()> {
        let update = request.export_settings;
        let op = Op::new("updateExportSettingsForConnection", Category::ManagementConnections)
            .on("connectionRid", &rid);
        self.write(actor, op.with("exportSettings", &update), |s| {
            s.visible(&rid, CONNECTION)?;
            s.require_enrollment(Action::Approve)?;
            if update.export_enabled_without_markings_validation == Some(true) {
                let remedy = "Nothing skips the gate. List the labels in exportableMarkings and exportableOrganizations.";
                return Err(unsupported("exportEnabledWithoutMarkingsValidation", remedy).into());
            }
            let before = s.connection_now(&rid)?;
            let mut connection = before.clone();
            connection.exports_enabled = update.exports_enabled.unwrap_or(connection.exports_enabled);
            let lists = [(LabelKind::Marking, &update.exportable_markings), (LabelKind::Organization, &update.exportable_organizations)];
            for (kind, wanted) in lists {
                if let Some(wanted) = wanted {
                    s.list_exportable(&mut connection.approvals, kind, wanted)?;
                }
            }
            let is_enabled_now = connection.exports_enabled && !before.exports_enabled;
            if is_enabled_now {
                connection.enabled_by = Some(actor.id.clone());
            }
            let lists_more = connection.approvals.iter().any(|approval| !before.approvals.contains(approval));
            if self.requires_approvals && (is_enabled_now || lists_more) {
                return Err(s.forbidden(
                    "On this server no one person opens a way out. An editor of the connection must make a request, \
                     for an officer to approve.",
                ));
            }
            s.note("revision", connection.revision);
            s.note("address", connection.config.address());
            s.note("approvals", &connection.approvals);
            Ok(s.db.save_connection(&connection)?)
        })?;
        self.wake();
        Ok(())
    }
}
