from tests.e2e.denials import Case, Denied, Filtered, Public, Scene, SignedIn

NOT_AUDITORS = ("owner", "officer")
NOT_OFFICERS = ("viewer", "editor", "owner", "auditor")
FEED = {"name": "log", "parentFolderRid": "{folder}", "markingId": "{asked}"}
NEW_EXPORT = {
    "displayName": "new",
    "datasetRid": "{dataset}",
    "connectionRid": "{connection}",
    "config": {"type": "file"},
}
REQUEST = {"connectionRid": "{connection}", "labelId": "{asked}", "reason": "A test"}


def prepare(scene: Scene) -> None:
    scene.ids["asked"] = scene.admin.marking()
    scene.ids["sequence"] = "1"
    asked = {name: value.format_map(scene.ids) for name, value in REQUEST.items()}
    scene.ids["request"] = scene.owner.post("requests", asked)["rid"]


CASES: list[Case] = [
    Denied("GET audit/events", also=NOT_AUDITORS),
    Denied("GET audit/events/{sequence}", also=NOT_AUDITORS),
    Denied("POST audit/verify", also=NOT_AUDITORS),
    SignedIn("GET overview", "It holds only what the caller may see; test_overview.py shows that."),
    Denied("GET audit/log", also=NOT_AUDITORS),
    Denied("GET audit/log.csv", also=NOT_AUDITORS),
    Denied("GET audit/checkpoint", also=NOT_AUDITORS),
    Denied("POST audit/feeds", FEED, also=(*NOT_AUDITORS, "auditor")),
    Denied("GET audit/feeds", also=NOT_AUDITORS),
    Denied("DELETE audit/feeds/{dataset}", also=NOT_AUDITORS),
    Denied("GET deliveries", also=("owner",)),
    Denied("GET deliveries/{job}/files"),
    Denied("POST whatIf", {"resourceRid": "{dataset}", "labelId": "{asked}"}, also=("viewer", "editor")),
    Denied("POST exports/plan", NEW_EXPORT, also=("viewer", "officer", "auditor")),
    Denied("POST exports/{export}/verify", also=("viewer",)),
    Denied("POST exports/{export}/planRecall", also=NOT_OFFICERS),
    Denied("POST exports/{export}/recall", also=NOT_OFFICERS),
    Denied("POST exports/{export}/release", also=NOT_OFFICERS),
    Denied("POST requests", REQUEST, also=("viewer", "officer", "auditor")),
    Filtered("GET requests", "request"),
    Denied("GET requests/{request}"),
    # The officer lacks DECLASSIFY on the label.
    Denied("POST requests/{request}/approve", also=(*NOT_OFFICERS, "officer")),
    Denied("POST requests/{request}/reject", {"reason": "No"}, also=(*NOT_OFFICERS, "officer")),
    Denied("POST requests/{request}/withdraw", also=("viewer", "editor", "officer", "auditor")),
    Public("GET /healthz", "A probe has no token."),
    Public("GET /readyz", "A probe has no token."),
    Public("GET /metrics", "It has totals, and no name."),
    Public("GET /openapi.json", "It is the same for every installation."),
]
