from tests.e2e.denials import NOT_EDITORS, Case, Denied, Filtered, Scene


def prepare(scene: Scene) -> None:
    ids = scene.ids
    ids["path"] = scene.owner.get(f"filesystem/resources/{ids['dataset']}")["path"]
    # Everyone holds every role on these labels, so that only the role on the resource is missing.
    ids["held_marking"] = scene.admin.marking(*scene.users.values())
    ids["held_organization"] = scene.admin.organization(*scene.users.values())
    ids["labelled"] = scene.owner.dataset(ids["folder"])
    scene.owner.label(ids["labelled"], ids["held_marking"])
    scene.owner.label(ids["labelled"], ids["held_organization"])


NOT_OWNERS = (*NOT_EDITORS, "editor")
MARKINGS = {"markingIds": ["{held_marking}"]}
ORGANIZATIONS = {"organizationRids": ["{held_organization}"]}
VIEWER = {"type": "principalIdOnly", "principalId": "{viewer}"}
ROLES = {"roles": [{"resourceRolePrincipal": VIEWER, "roleId": "viewer"}]}

CASES: list[Case] = [
    Denied(
        "POST filesystem/folders", {"parentFolderRid": "{folder}", "displayName": "new"}, also=NOT_EDITORS
    ),
    Denied("GET filesystem/folders/{folder}"),
    Denied("GET filesystem/folders/{folder}/children"),
    Filtered("GET filesystem/resources", "dataset", {"kind": "dataset"}),
    Denied("GET filesystem/resources/getByPath", params={"path": "{path}"}),
    Filtered("GET filesystem/resources/search", "dataset", {"kind": "dataset"}),
    Filtered("GET filesystem/resources/search", "dataset", {"rid": "{dataset}"}),
    Denied("GET filesystem/resources/{dataset}/permissions"),
    Denied("GET filesystem/resources/{dataset}"),
    Denied("POST filesystem/resources/{dataset}/move", {"displayName": "renamed"}, also=NOT_EDITORS),
    Denied("POST filesystem/resources/{dataset}/addMarkings", MARKINGS, also=NOT_OWNERS),
    Denied("POST filesystem/resources/{labelled}/removeMarkings", MARKINGS, also=NOT_OWNERS),
    Denied("POST filesystem/resources/{dataset}/addOrganizations", ORGANIZATIONS, also=NOT_OWNERS),
    Denied("POST filesystem/resources/{labelled}/removeOrganizations", ORGANIZATIONS, also=NOT_OWNERS),
    Denied("GET filesystem/resources/{labelled}/markings"),
    Denied("GET filesystem/resources/{labelled}/getAccessRequirements"),
    Denied("GET filesystem/resources/{labelled}/labels"),
    Denied("GET filesystem/resources/{folder}/roles"),
    Denied("POST filesystem/resources/{dataset}/roles/add", ROLES, also=NOT_OWNERS),
    Denied("POST filesystem/resources/{folder}/roles/remove", ROLES, also=NOT_OWNERS),
]
