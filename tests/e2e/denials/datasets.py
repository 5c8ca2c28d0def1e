from tests.e2e.denials import NOT_EDITORS, NOT_READERS, Case, Denied, Scene


def prepare(scene: Scene) -> None:
    scene.ids["branch"] = "draft"
    scene.owner.post(f"datasets/{scene.ids['dataset']}/branches", {"name": "draft"})
    scene.ids["open"] = scene.owner.begin(scene.ids["dataset"], "UPDATE", branch="draft")


SCHEMA = {"fieldSchemaList": [{"name": "id", "type": "LONG", "nullable": True}]}

CASES: list[Case] = [
    Denied("POST datasets", {"parentFolderRid": "{folder}", "name": "new"}, also=NOT_EDITORS),
    Denied("GET datasets/{dataset}"),
    Denied("POST datasets/{dataset}/branches", {"name": "new"}, also=NOT_EDITORS),
    Denied("GET datasets/{dataset}/branches"),
    Denied("GET datasets/{dataset}/branches/{branch}"),
    Denied("POST datasets/{dataset}/transactions", {"transactionType": "APPEND"}, also=NOT_EDITORS),
    Denied("GET datasets/{dataset}/transactions"),
    Denied("GET datasets/{dataset}/transactions/{transaction}"),
    Denied("POST datasets/{dataset}/transactions/{open}/commit", also=NOT_EDITORS),
    Denied("POST datasets/{dataset}/transactions/{open}/abort", also=NOT_EDITORS),
    Denied("GET datasets/{dataset}/files"),
    Denied("GET datasets/{dataset}/files/{file}"),
    Denied("DELETE datasets/{dataset}/files/{file}", also=NOT_EDITORS),
    Denied("POST datasets/{dataset}/files/{file}/upload", b"x", also=NOT_EDITORS),
    Denied("POST datasets/{dataset}/files/{file}/upload", b"x", {"transactionRid": "{open}"}, NOT_EDITORS),
    Denied("GET datasets/{dataset}/files/{file}/content", also=NOT_READERS),
    Denied("GET datasets/{dataset}/getSchema"),
    Denied("POST datasets/{dataset}/detectSchema", {}, also=NOT_EDITORS),
    Denied("PUT datasets/{dataset}/putSchema", {"schema": SCHEMA}, also=NOT_EDITORS),
    Denied("GET datasets/{dataset}/readTable", params={"format": "CSV"}, also=NOT_READERS),
]
