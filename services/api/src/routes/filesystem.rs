use outgate_app::App;
use outgate_wire::filesystem::*;

use crate::extract::{from_body, from_query};
use crate::route::{Route, get, post};

from_query!(ByPath, FindResources, SearchResources, ListRoles);
from_body!(CreateFolder, MoveResource, MarkingIds, OrganizationRids, ResourceRoles);

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("filesystem/folders", App::create_folder, "Create a folder"),
        get("filesystem/folders/{rid}", App::get_folder, "Get a folder"),
        get("filesystem/folders/{rid}/children", App::list_children, "List what a folder holds"),
        get("filesystem/resources", App::find_resources, "Find resources by kind or name"),
        get("filesystem/resources/getByPath", App::get_by_path, "Get a resource by its path"),
        get("filesystem/resources/search", App::search_resources, "Find resources by a part of their name"),
        get(
            "filesystem/resources/{rid}/permissions",
            App::permissions,
            "Show what the caller may do with it",
        ),
        get("filesystem/resources/{rid}", App::get_resource, "Get a resource"),
        post("filesystem/resources/{rid}/move", App::move_resource, "Move or rename it"),
        post("filesystem/resources/{rid}/addMarkings", App::change_markings, "Apply markings"),
        post("filesystem/resources/{rid}/removeMarkings", App::change_markings, "Remove markings"),
        post("filesystem/resources/{rid}/addOrganizations", App::change_organizations, "Apply organizations"),
        post(
            "filesystem/resources/{rid}/removeOrganizations",
            App::change_organizations,
            "Remove organizations",
        ),
        get("filesystem/resources/{rid}/markings", App::list_applied_markings, "List markings applied to it"),
        get(
            "filesystem/resources/{rid}/getAccessRequirements",
            App::access_requirements,
            "List all it needs",
        ),
        get("filesystem/resources/{rid}/labels", App::list_carried_labels, "List labels, with their paths"),
        get("filesystem/resources/{rid}/roles", App::list_resource_roles, "List roles"),
        post("filesystem/resources/{rid}/roles/add", App::change_resource_roles, "Grant roles"),
        post("filesystem/resources/{rid}/roles/remove", App::change_resource_roles, "Remove roles"),
    ]
}
