"""What holds on every route: ids, times, pages and errors."""

import re
from datetime import datetime
from uuid import UUID

import pytest

from tests.support import ROOT, refused

JSON = {"Content-Type": "application/json"}


def error_of(reply, status):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json"), reply.text
    error = reply.json()
    assert error.keys() == {"errorCode", "errorName", "errorInstanceId", "parameters", "errorDescription"}
    return error


def test_ids_and_times_have_their_forms(engineer, folder):
    dataset = engineer.get(f"filesystem/resources/{engineer.dataset(folder)}", preview=True)
    assert re.fullmatch(r"ri\.outgate\.\.dataset\.[0-9a-f-]{36}", dataset["rid"])
    assert dataset["createdBy"] == str(UUID(engineer.id))
    assert datetime.fromisoformat(dataset["createdTime"]).tzinfo
    assert (dataset["projectRid"], dataset["spaceRid"]) == (folder, ROOT)


def test_pages_hold_each_item_once_and_the_last_has_no_token(admin, engineer, folder):
    made = [engineer.folder(folder, name) for name in "bdfh"]
    for name in "aceg":
        admin.label(admin.folder(folder, name), admin.marking())
    children = f"filesystem/folders/{folder}/children"
    for size in (1, 2, 3, 4, 5000):
        assert [child["rid"] for child in engineer.all(children, pageSize=size)] == made
    assert "nextPageToken" not in admin.get(children, pageSize=8)
    first = engineer.get(children, pageSize=2)
    engineer.folder(folder, "a0")
    rest = engineer.get(children, pageToken=first["nextPageToken"])
    assert [child["rid"] for child in first["data"] + rest["data"]] == made
    for size in (0, -1, "many"):
        with refused(400):
            engineer.get(children, pageSize=size)
    with refused(400):
        admin.get("audit/events", pageToken="not a token")


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", ""),
        (b"{", ""),
        (b"[1]", ""),
        (b'{"username": "\xff"}', ""),
        (b"{}", "username"),
        (b'{"username": 1}', "username"),
        (b'{"username": "a", "usrname": "b"}', "usrname"),
        (b'{"username": "a\\u0000b"}', ""),
        (b'{"username": " "}', ""),
    ],
)
def test_a_bad_body_gets_a_json_error(content, named, admin):
    error = error_of(admin.send("POST", "admin/users", content=content, headers=JSON), 400)
    assert (error["errorCode"], named in error["errorDescription"]) == ("INVALID_ARGUMENT", True)


def test_the_frameworks_own_errors_are_json(admin):
    error_of(admin.send("POST", "admin/users", content=b" " * 40_000_000, headers=JSON), 413)
    assert "result" in error_of(admin.send("GET", "audit/events?result=MAYBE"), 400)["errorDescription"]
    assert "markingID" in error_of(admin.send("GET", "deliveries?markingID=x"), 400)["errorDescription"]
    error_of(admin.send("GET", "admin/users", headers={"Authorization": "Basic eDp4"}), 401)
    for rid in ("x", "%27", "%00", ROOT):
        assert admin.send("GET", f"datasets/{rid}").status_code in (400, 404)


def test_a_route_that_is_not_served_is_an_empty_404(admin):
    for method, route in (("GET", "ontologies"), ("GET", "/api/v1/datasets/x"), ("PATCH", "admin/users")):
        reply = admin.send(method, route)
        assert (reply.status_code, reply.content) == (404, b"")


def test_a_hidden_resource_looks_like_a_missing_one(admin, engineer):
    hidden = admin.dataset(admin.folder())
    missing = hidden[:-12] + "0" * 12

    def answer(route, rid):
        error = error_of(engineer.send("GET", route.format(rid)), 404)
        return str(error | {"errorInstanceId": None}).replace(rid, "")

    for route in ("datasets/{}", "datasets/{}/files/a/content", "filesystem/resources/{}", "exports/{}"):
        assert answer(route, hidden) == answer(route, missing)


@pytest.mark.parametrize(
    "option",
    [{"forceBuild": True}, {"notificationsEnabled": True}, {"branchName": "draft"}, {"retryCount": 1000}],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_is_not_honoured_is_refused_by_name(option, engineer, folder, directory, connect):
    export = engineer.file_export(engineer.dataset(folder), connect(directory.configuration))
    with refused(400, saying=next(iter(option))):
        engineer.start(export, **option)


def test_an_export_that_could_never_run_is_refused(engineer, folder, directory, sqlite, connect):
    dataset, files, tables = (
        engineer.dataset(folder),
        connect(directory.configuration),
        connect(sqlite.configuration),
    )
    table = {"type": "table", "table": "t"}
    for connection, config, named in [
        (files, {"type": "file", "prefx": "a"}, "prefx"),
        (files, table, "directory"),
        (tables, {"type": "file"}, "sqlite"),
        (tables, table | {"mode": "MIROR"}, "MIRROR"),
        (tables, table | {"mode": "UPSERT"}, "keyColumns"),
        (tables, table | {"batchSize": 0}, "batchSize"),
        (tables, table | {"parallelism": 2}, "parallelism"),
        (tables, table | {"table": ""}, "table"),
        (tables, table | {"table": "outgate_receipts"}, "receipts"),
    ]:
        with refused(400, saying=named):
            engineer.export(dataset, connection, config)


def test_names_are_unique_in_a_folder_and_an_export_lies_beside_its_dataset(
    engineer, folder, directory, connect
):
    inner, connection = engineer.folder(folder), connect(directory.configuration)
    dataset = engineer.dataset(inner, name="flights")
    with refused(409, "ResourceNameAlreadyExists"):
        engineer.export(dataset, connection, {"type": "file"}, "flights")
    export = engineer.export(dataset, connection, {"type": "file"}, "out")
    assert engineer.get(f"exports/{export}")["parentFolderRid"] == inner
    engineer.delete(f"exports/{export}")
    engineer.folder(inner, "out")


def test_an_escaped_verb_does_what_the_plain_one_does(admin):
    folder, marking = admin.folder(), admin.marking()
    admin.post(f"filesystem/resources/{folder}/%61ddMarkings", {"markingIds": [marking]})
    assert admin.all(f"filesystem/resources/{folder}/markings") == [marking]
