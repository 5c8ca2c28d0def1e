from tests.e2e.denials import NOT_EDITORS, Case, Denied, Filtered

CONNECTION = {"displayName": "new", "configuration": {"type": "directory", "path": "elsewhere"}}
SETTINGS = {"exportSettings": {"exportsEnabled": True}}
EXPORT = {
    "displayName": "new",
    "datasetRid": "{dataset}",
    "connectionRid": "{connection}",
    "config": {"type": "file"},
}
BUILD = {"target": {"type": "manual", "targetRids": ["{export}"]}}

CASES: list[Case] = [
    Denied("POST connectivity/connections/{connection}/updateJobLimit", {"jobLimit": 1}, also=NOT_EDITORS),
    Denied("POST connectivity/connections", {"parentFolderRid": "{folder}", **CONNECTION}, also=NOT_EDITORS),
    Filtered("GET connectivity/connections", "connection"),
    Denied("GET connectivity/connections/{connection}"),
    Denied("PUT connectivity/connections/{connection}", CONNECTION, also=("viewer", "auditor")),
    Denied("POST connectivity/connections/{connection}/updateSecrets", {"secrets": {}}, also=NOT_EDITORS),
    Denied(
        "POST connectivity/connections/{connection}/updateExportSettings",
        SETTINGS,
        also=("viewer", "editor", "owner", "auditor"),
    ),
    Denied("POST connectivity/connections/{connection}/test", also=("viewer", "auditor")),
    Denied("GET connectivity/connections/{connection}/explore", also=("viewer", "auditor")),
    Denied("POST exports", EXPORT, also=NOT_EDITORS),
    Filtered("GET exports", "export"),
    Denied("GET exports/{export}"),
    Denied("PUT exports/{export}", EXPORT, also=NOT_EDITORS),
    Denied("DELETE exports/{export}", also=NOT_EDITORS),
    Denied("POST exports/{export}/plan"),
    Denied("POST exports/{export}/run", also=NOT_EDITORS),
    Denied("POST exports/{export}/start", also=NOT_EDITORS),
    Denied("POST exports/{export}/stop", also=("viewer", "auditor")),
    Denied("POST exports/{export}/reset", also=NOT_EDITORS),
    Denied("GET exports/{export}/builds"),
    Denied("GET exports/{export}/status"),
    Denied("POST orchestration/builds/create", BUILD, also=NOT_EDITORS),
    Filtered("GET orchestration/builds", "build"),
    Denied("GET orchestration/builds/{build}"),
    Denied("GET orchestration/builds/{build}/jobs"),
    Denied("GET orchestration/builds/{build}/report"),
    Denied("POST orchestration/builds/{build}/cancel", also=("viewer", "auditor")),
    Denied("GET orchestration/jobs/{job}"),
]
