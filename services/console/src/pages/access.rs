//! The roles and labels of any resource, and moving it.

use outgate_app::{Actor, App, Result};
use outgate_model::ids::{LabelId, PrincipalId};
use outgate_model::people::Role;
use outgate_wire::filesystem::{
    ListRoles, MarkingIds, OrganizationRids, ResourceRole, ResourceRoles, RolePrincipal,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::answer::{Answer, done};
use crate::asked::{Asked, whole};
use crate::route::{Route, post};

/// One row of any table of who holds what, and the form that adds or removes one.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Holding {
    pub principal_id: PrincipalId,
    pub role: Role,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OneLabel {
    pub label_id: LabelId,
}

pub(super) fn is_organization(label: &LabelId) -> bool {
    label.as_str().starts_with("ri.")
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("/resources/{id}/roles/{tab}", change_role),
        post("/resources/{id}/labels/{tab}", change_label),
        post("/resources/{id}/move", |app, me, it| {
            done(app.move_resource(me, it.rid(), it.body()?), "Saved.")
        }),
    ]
}

pub(super) fn labels(it: &Asked) -> Result<Value> {
    Ok(json!(whole(|paging| it.app.list_carried_labels(&it.actor, it.rid(), paging))?))
}

pub(super) fn tab(it: &Asked) -> Result<Value> {
    let roles = |inherited| {
        let query = ListRoles { include_inherited: Some(inherited) };
        let roles = whole(|paging| it.app.list_resource_roles(&it.actor, it.rid(), query.clone(), paging))?;
        let holding = |held: ResourceRole| Holding {
            principal_id: held.resource_role_principal.id(),
            role: held.role_id,
        };
        Ok::<Vec<_>, outgate_app::Error>(roles.into_iter().map(holding).collect())
    };
    let (own, mut inherited) = (roles(false)?, roles(true)?);
    inherited.retain(|held| !own.contains(held));
    Ok(json!({ "holdings": own, "inherited": inherited, "carried": labels(it)? }))
}

fn change_role(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let Holding { principal_id, role } = it.body()?;
    let role = ResourceRole {
        resource_role_principal: RolePrincipal::PrincipalIdOnly { principal_id },
        role_id: role,
    };
    done(
        app.change_resource_roles(me, it.rid(), it.change()?, ResourceRoles { roles: vec![role] }),
        "Roles changed.",
    )
}

fn change_label(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let OneLabel { label_id } = it.body()?;
    let changed = if is_organization(&label_id) {
        app.change_organizations(
            me,
            it.rid(),
            it.change()?,
            OrganizationRids { organization_rids: vec![label_id] },
        )
    } else {
        app.change_markings(me, it.rid(), it.change()?, MarkingIds { marking_ids: vec![label_id] })
    };
    done(changed, "Labels changed.")
}
