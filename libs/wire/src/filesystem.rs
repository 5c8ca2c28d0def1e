use outgate_model::DateTime;
use outgate_model::ids::{LabelId, PrincipalId, Rid};
use outgate_model::people::{PrincipalType, Role};
use outgate_model::resource::ResourceKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields)]
pub enum RolePrincipal {
    #[serde(rename_all = "camelCase")]
    PrincipalIdOnly {
        principal_id: PrincipalId,
    },
    /// The form that replies have.
    #[serde(rename_all = "camelCase")]
    PrincipalWithId {
        principal_id: PrincipalId,
        principal_type: PrincipalType,
    },
    Everyone,
}

impl RolePrincipal {
    pub fn id(&self) -> PrincipalId {
        match self {
            Self::PrincipalIdOnly { principal_id } | Self::PrincipalWithId { principal_id, .. } => {
                principal_id.clone()
            }
            Self::Everyone => PrincipalId::everyone(),
        }
    }
}

outgate_model::requests! {
    pub struct CreateFolder {
        pub parent_folder_rid: Rid,
        pub display_name: String,
    }

    /// What is left out stays as it is.
    pub struct MoveResource {
        pub parent_folder_rid: Option<Rid>,
        pub display_name: Option<String>,
    }

    pub struct MarkingIds {
        pub marking_ids: Vec<LabelId>,
    }

    pub struct OrganizationRids {
        pub organization_rids: Vec<LabelId>,
    }

    pub struct ResourceRole {
        pub resource_role_principal: RolePrincipal,
        /// `owner`, `editor` or `viewer`.
        pub role_id: Role,
    }

    pub struct ResourceRoles {
        pub roles: Vec<ResourceRole>,
    }
}

crate::queries! {
    pub struct ByPath {
        /// Such as `/Operations/flights`.
        pub path: String,
    }

    pub struct FindResources {
        pub kind: Option<ResourceKind>,
        /// An exact name, in any folder.
        pub name: Option<String>,
    }

    /// Resources come in the order of their names.
    pub struct SearchResources {
        /// Repeat it for each kind. By default, all.
        #[serde(default)]
        #[param(required = false)]
        pub kind: Vec<ResourceKind>,
        /// A part of the name, in either case.
        pub text: Option<String>,
        /// Only this one. If it is hidden or gone, the list is empty.
        pub rid: Option<Rid>,
    }

    pub struct ListRoles {
        pub include_inherited: Option<bool>,
    }
}

outgate_model::records! {
    pub struct Resource {
        pub rid: Rid,
        pub display_name: String,
        pub path: String,
        /// Foundry's name for the type.
        #[serde(rename = "type")]
        pub foundry_type: String,
        pub kind: ResourceKind,
        pub created_by: PrincipalId,
        pub updated_by: PrincipalId,
        pub created_time: DateTime,
        pub updated_time: DateTime,
        pub trash_status: String,
        pub parent_folder_rid: Rid,
        /// The top folder under the root.
        pub project_rid: Rid,
        /// The root.
        pub space_rid: Rid,
    }

    /// What the caller may do with a resource.
    pub struct Permissions {
        /// See the names of its files and columns.
        pub inspect: bool,
        pub download: bool,
        pub edit: bool,
        /// Grant roles on it, label it and move it.
        pub manage: bool,
        /// These four come from enrollment roles, and hold everywhere.
        pub administer: bool,
        pub approve: bool,
        pub audit: bool,
        pub oversee: bool,
    }

    pub struct RequiredMarking {
        pub marking_id: LabelId,
        pub is_directly_applied: bool,
    }

    pub struct RequiredOrganization {
        pub marking_id: LabelId,
        pub organization_rid: LabelId,
        pub is_directly_applied: bool,
    }

    pub struct AccessRequirements {
        pub organizations: Vec<RequiredOrganization>,
        pub markings: Vec<RequiredMarking>,
    }
}
