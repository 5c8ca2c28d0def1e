//! Users, groups, tokens, labels and enrollment roles.

use outgate_app::{Actor, App, Result};
use outgate_model::ids::ENROLLMENT;
use outgate_model::people::Role;
use outgate_wire::admin::*;
use outgate_wire::{Page, Paging};
use serde_json::{Value, json};

use super::access::Holding;
use crate::answer::{Answer, done, go, page, part};
use crate::asked::{Asked, panel, whole};
use crate::route::{Route, get, post};

const CHANGED: &str = "Changed.";

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/admin/users", |app, me, it| {
            page(
                "admin/users.html",
                json!({ "list": app.list_users(me, ListUsers::default(), it.paging())? }),
            )
        }),
        post("/admin/users", |app, me, it| {
            go(
                format!("/admin/users/{}", app.create_user(me, it.body()?)?.id),
                "User created. Issue their first token.",
            )
        }),
        get("/admin/users/{id}", user),
        post("/admin/users/{id}/delete", |app, me, it| {
            app.delete_user(me, it.id()).and(go("/admin/users", "User deleted."))
        }),
        post("/admin/users/{id}/tokens", |app, me, it| {
            part("admin/token.html", json!({ "it": app.create_token(me, it.id(), it.body()?)? }))
        }),
        post("/admin/users/{id}/tokens/{tab}/revoke", |app, me, it| {
            done(app.revoke_token(me, it.id(), it.tab.clone()), "Token revoked.")
        }),
        post("/admin/users/{id}/revoke", |app, me, it| {
            done(app.revoke_all_tokens(me, it.id()), "All tokens revoked.")
        }),
        get("/admin/groups", |app, me, it| {
            page("admin/groups.html", json!({ "list": app.list_groups(me, it.paging())? }))
        }),
        post("/admin/groups", |app, me, it| {
            go(format!("/admin/groups/{}", app.create_group(me, it.body()?)?.id), "Group created.")
        }),
        get("/admin/groups/{id}", |app, me, it| {
            let members =
                members(|paging| app.list_group_members(me, it.id(), ListGroupMembers::default(), paging));
            holders("group", json!(app.get_group(me, it.id())?), members)
        }),
        post("/admin/groups/{id}/delete", |app, me, it| {
            app.delete_group(me, it.id()).and(go("/admin/groups", "Group deleted."))
        }),
        post("/admin/groups/{id}/holders/{tab}", |app, me, it| {
            done(app.change_group_members(me, it.id(), it.change()?, member(it.body()?)), CHANGED)
        }),
        get("/admin/markings", |app, me, it| {
            page(
                "admin/markings.html",
                json!({ "list": app.list_markings(me, ListMarkings::default(), it.paging())? }),
            )
        }),
        post("/admin/markings", |app, me, it| {
            go(format!("/admin/markings/{}", app.create_marking(me, it.body()?)?.id), "Marking created.")
        }),
        get("/admin/markings/{id}", marking),
        post("/admin/markings/{id}/holders/{tab}", change_marking),
        get("/admin/organizations", |app, me, it| {
            page("admin/organizations.html", json!({ "list": app.list_organizations(me, it.paging())? }))
        }),
        post("/admin/organizations", |app, me, it| {
            go(
                format!("/admin/organizations/{}", app.create_organization(me, it.body()?)?.rid),
                "Organization created.",
            )
        }),
        get("/admin/organizations/{id}", organization),
        post("/admin/organizations/{id}/holders/{tab}", change_organization),
        get("/admin/roles", |app, me, _| {
            let held = assignments(|paging| app.list_enrollment_roles(me, ENROLLMENT.into(), paging))?;
            page("admin/roles.html", json!({ "holdings": held }))
        }),
        post("/admin/roles/{tab}", |app, me, it| {
            done(
                app.change_enrollment_roles(me, ENROLLMENT.into(), it.change()?, assignment(it.body()?)),
                CHANGED,
            )
        }),
    ]
}

fn members(list: impl Fn(Paging) -> Result<Page<Member>>) -> Result<Vec<Holding>> {
    Ok(whole(list)?
        .into_iter()
        .map(|it| Holding { principal_id: it.principal_id, role: Role::Member })
        .collect())
}

fn assignments(list: impl Fn(Paging) -> Result<Page<RoleAssignment>>) -> Result<Vec<Holding>> {
    Ok(whole(list)?
        .into_iter()
        .map(|it| Holding { principal_id: it.principal_id, role: it.role_id })
        .collect())
}

fn member(holding: Holding) -> PrincipalIds {
    PrincipalIds { principal_ids: vec![holding.principal_id] }
}

fn assignment(Holding { principal_id, role }: Holding) -> RoleUpdates {
    RoleUpdates { role_assignments: vec![RoleUpdate { role_id: role.to_string(), principal_id }] }
}

fn holders(kind: &str, subject: Value, holdings: Result<Vec<Holding>>) -> Result<Answer> {
    page("admin/holders.html", json!({ "kind": kind, "it": subject, "holdings": panel(holdings) }))
}

fn user(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let user = app.get_user(me, it.id(), GetUser::default())?;
    page(
        "admin/user.html",
        json!({ "it": user, "tokens": panel(whole(|paging| app.list_tokens(me, it.id(), paging))) }),
    )
}

fn marking(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let marking = app.get_marking(me, it.id())?;
    let held = members(|paging| app.list_marking_members(me, it.id(), ListMembers::default(), paging));
    let held = held.and_then(|members| {
        let roles = whole(|paging| app.list_marking_roles(me, it.id(), paging))?.into_iter();
        Ok(members
            .into_iter()
            .chain(roles.map(|it| Holding { principal_id: it.principal_id, role: it.role }))
            .collect())
    });
    holders("marking", json!(marking), held)
}

fn change_marking(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let changed = match it.body()? {
        holding @ Holding { role: Role::Member, .. } => {
            app.change_marking_members(me, it.id(), it.change()?, member(holding))
        }
        Holding { principal_id, role } => {
            let role_assignments = vec![MarkingRoleUpdate { role, principal_id }];
            app.change_marking_roles(me, it.id(), it.change()?, MarkingRoleUpdates { role_assignments })
        }
    };
    done(changed, CHANGED)
}

fn organization(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let organization = app.get_organization(me, it.id())?;
    let held = assignments(|paging| app.list_organization_roles(me, it.id(), paging)).and_then(|roles| {
        Ok(roles.into_iter().chain(members(|paging| app.list_guests(me, it.id(), paging))?).collect())
    });
    holders("organization", json!(organization), held)
}

fn change_organization(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let changed = match it.body()? {
        holding @ Holding { role: Role::Member, .. } => {
            app.change_guests(me, it.id(), it.change()?, member(holding))
        }
        holding => app.change_organization_roles(me, it.id(), it.change()?, assignment(holding)),
    };
    done(changed, CHANGED)
}
