//! Users, and the roles and memberships that they hold.

use std::collections::{HashMap, HashSet};

use crate::DateTime;
use crate::ids::{LabelId, PrincipalId};

crate::named_enum! {
    PrincipalType, "SCREAMING_SNAKE_CASE" { User, Group }
}

crate::named_enum! {
    /// What a principal can hold on the enrollment, a resource, a label or a group.
    Role, "SCREAMING_SNAKE_CASE" {
        #[serde(rename = "enrollment:administrator")]
        #[strum(serialize = "enrollment:administrator")]
        Administrator,
        #[serde(rename = "enrollment:information-security-officer")]
        #[strum(serialize = "enrollment:information-security-officer")]
        Officer,
        #[serde(rename = "enrollment:auditor")]
        #[strum(serialize = "enrollment:auditor")]
        Auditor,
        #[serde(rename = "owner")]
        #[strum(serialize = "owner")]
        Owner,
        #[serde(rename = "editor")]
        #[strum(serialize = "editor")]
        Editor,
        #[serde(rename = "viewer")]
        #[strum(serialize = "viewer")]
        Viewer,
        /// Makes a member of the organization who holds all three roles below on it.
        #[serde(rename = "organization:administrator")]
        #[strum(serialize = "organization:administrator")]
        OrganizationAdministrator,
        Administer,
        Use,
        Declassify,
        /// Of a marking or a group; of an organization, as a guest.
        Member,
    }
}

impl Role {
    pub const ON_ENROLLMENT: [Role; 3] = [Role::Administrator, Role::Officer, Role::Auditor];
    pub const ON_RESOURCE: [Role; 3] = [Role::Owner, Role::Editor, Role::Viewer];
    pub const ON_MARKING: [Role; 3] = [Role::Administer, Role::Use, Role::Declassify];
}

crate::records! {
    /// A bearer token, without the token itself: only its hash is kept.
    pub struct Token {
        pub id: String,
        pub user_id: PrincipalId,
        pub name: String,
        pub created_time: DateTime,
        pub expires_time: Option<DateTime>,
        pub revoked: bool,
    }

    /// A browser that has signed in, or a link that lets one.
    pub struct Visit {
        pub user_id: PrincipalId,
        /// The hash of the token that it began with, and ends with.
        pub token_hash: Option<String>,
        pub is_link: bool,
        pub expires_time: DateTime,
    }

    /// What an identity provider says of a person.
    pub struct Identity {
        pub issuer: String,
        pub subject: String,
        pub username: String,
        pub groups: Vec<String>,
        pub issued_time: DateTime,
    }

    /// The user that an identity signs in as.
    pub struct Account {
        pub user_id: PrincipalId,
        /// The memberships that came from the provider, and so go when it no longer names them.
        pub group_ids: Vec<PrincipalId>,
        /// Of the latest token, so that an older one cannot bring back a membership.
        pub issued_time: DateTime,
    }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Principal {
    pub id: PrincipalId,
    pub kind: PrincipalType,
    pub name: String,
    pub description: Option<String>,
    /// A user's home organization, or those that a group is listed under.
    pub organizations: Vec<LabelId>,
    pub deleted: bool,
}

/// A user, with all that they hold directly or through groups. A deleted user holds nothing.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    pub id: PrincipalId,
    pub name: String,
    pub deleted: bool,
    /// The user, their groups at any depth, and "everyone".
    pub principals: Vec<PrincipalId>,
    pub enrollment_roles: Vec<Role>,
    pub label_roles: HashMap<LabelId, HashSet<Role>>,
}

impl Subject {
    pub fn holds(&self, role: Role, label: &LabelId) -> bool {
        self.label_roles.get(label).is_some_and(|roles| roles.contains(&role))
    }
}
