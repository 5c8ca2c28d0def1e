from tests.e2e.denials import NOT_EDITORS, Case, Denied, Filtered, Scene
from tests.support import Bucket

SOURCE = {"connectionRid": "{connection}", "config": {"type": "files"}}
IMPORT = {**SOURCE, "displayName": "new", "datasetRid": "{dataset}"}
AT = "connectivity/connections/{connection}"


def prepare(scene: Scene) -> None:
    ids, owner, bucket = scene.ids, scene.owner, Bucket()
    ids["import"] = owner.file_import(ids["connection"], owner.dataset(ids["folder"]))
    bucket.write("a", b"x")
    connection = owner.connection(ids["folder"], bucket.configuration)
    ids["change"] = owner.preview_change(connection, "delete", names=["a"])["rid"]


CASES: list[Case] = [
    Denied("POST imports", IMPORT, also=NOT_EDITORS),
    Filtered("GET imports", "import"),
    Denied("GET imports/{import}"),
    Denied("PUT imports/{import}", IMPORT, also=NOT_EDITORS),
    Denied("DELETE imports/{import}", also=NOT_EDITORS),
    Denied("POST imports/{import}/run", also=NOT_EDITORS),
    Denied("POST imports/{import}/reset", also=NOT_EDITORS),
    Denied("GET imports/{import}/builds"),
    Denied("POST imports/preview", SOURCE, also=NOT_EDITORS),
    Denied("POST imports/{import}/preview", {}, also=NOT_EDITORS),
    Denied(f"GET {AT}/objects", also=("viewer", "auditor")),
    Denied(f"GET {AT}/objects/{{file}}", also=("viewer", "auditor")),
    Denied(f"GET {AT}/objects/{{file}}/content", also=NOT_EDITORS),
    Denied(f"POST {AT}/objectChanges", {"type": "delete", "names": ["{file}"]}, also=NOT_EDITORS),
    Denied(f"GET {AT}/objectChanges"),
    Denied("GET objectChanges/{change}", also=("viewer",)),
    Denied("POST objectChanges/{change}/apply", also=NOT_EDITORS),
    Denied("POST objectChanges/{change}/resend", {}, also=NOT_EDITORS),
]
