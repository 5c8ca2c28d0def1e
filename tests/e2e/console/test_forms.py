"""The forms that the stories leave out."""

import pytest
from playwright.sync_api import expect

from tests.support import ids, unique
from tests.support.console import Reader, fill, follow, press, save, shows
from tests.support.streams import Topic


def path_of(user, rid):
    return user.get(f"filesystem/resources/{rid}")["path"]


def test_an_import_a_query_and_its_export_become_a_flow(visit, engineer, folder, connect, directory, sqlite):
    directory.write("people.csv", b"id,name\n007,Ada\n")
    source, warehouse, home = (
        connect(directory.configuration),
        connect(sqlite.configuration),
        path_of(engineer, folder),
    )
    page = visit(engineer)
    follow(page, "Imports", "New import")
    fill(
        page,
        {
            "Name": "bring",
            "From the connection": path_of(engineer, source),
            "Into the dataset": f"{home}/people",
        },
    )
    fill(page, {"Columns": "Give them as text", "Schema as text": "id:NUMBER"})
    press(page, "Preview")
    shows(page, "unknown type `NUMBER`")
    fill(page, {"Columns": "Give them in a form", "Column": "id"})
    press(page, "Add a column")
    fill(page, {"Column": "name"})
    press(page, "Preview")
    expect(page.locator(".grid td")).to_have_text(["007", "Ada"])
    save(page, "Save import")
    save(page, "Run")
    shows(page, "Succeeded")

    follow(page, "people", "Preview")
    press(page, "Show the first rows")
    expect(page.locator(".grid td")).to_have_text(["007", "Ada"])
    follow(page, "Query")
    fill(
        page,
        {
            "Name": "shout",
            "SQL": "SELECT upper(nam) AS name\nFROM people",
            "Into the dataset": f"{home}/loud",
        },
    )
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("nam")
    fill(
        page,
        {
            "SQL": "SELECT upper(name) AS name\nFROM people",
            "Then export the result to": path_of(engineer, warehouse),
        },
    )
    save(page, "Save query")
    fill(page, {"Table": "t"})
    save(page, "Save export")
    save(page, "Run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    expect(page.locator(".timeline .succeeded")).to_have_count(2)
    assert sqlite.column("SELECT name FROM t") == ["ADA"]
    save(page, "Run again")
    expect(page.locator(".timeline .succeeded")).to_have_count(2)


def test_objects_are_changed_after_a_preview(visit, engineer, connect, bucket):
    for name in ("a.txt", "b & c.txt"):
        bucket.write(name, name.encode())
    page, objects = visit(engineer), f"/connections/{connect(bucket.configuration)}/objects"
    for fields, after in [
        (
            {"Change": "Copy the ticked objects", "Put before each name": "old/"},
            {"a.txt", "b & c.txt", "old/b & c.txt"},
        ),
        ({"Change": "Delete the ticked objects"}, {"a.txt", "old/b & c.txt"}),
    ]:
        page.goto(objects)
        before = set(bucket.files())
        page.get_by_label("b & c.txt", exact=True).check()
        fill(page, fields)
        save(page, "Preview")
        assert set(bucket.files()) == before
        save(page, "Apply")
        shows(page, "Succeeded")
        assert set(bucket.files()) == after
    page.goto(objects)
    with page.expect_download() as download:
        press(page.get_by_role("row", name="old/b"), "Download")
    assert (download.value.suggested_filename, download.value.path().read_text()) == (
        "b & c.txt",
        "b & c.txt",
    )


def test_saving_an_untouched_form_changes_nothing(
    visit, engineer, folder, connect, bucket, postgres, gcs, sftp, bigquery
):
    sasl = {"mechanism": "PLAIN", "username": "u", "password": {"type": "asPlaintextValue", "value": "p"}}
    kafka = Topic().configuration | {"tls": {}, "sasl": sasl, "allowedTopics": ["a", "b"]}
    places = [it.configuration for it in (bucket, postgres, gcs, sftp, bigquery)]
    connections = [connect(configuration) for configuration in (*places, kafka)]
    dataset, output = engineer.dataset(folder, {"a.parquet": ids(1)}), engineer.dataset(folder)
    table = {
        "mode": "UPSERT",
        "keyColumns": ["id"],
        "batchSize": 7,
        "writeMethod": "BATCH_INSERT",
        "createTable": False,
    }
    exports = [
        engineer.file_export(dataset, connections[0], prefix="x/", manifest=True, onExisting="FAIL"),
        engineer.table_export(dataset, connections[1], **table),
        engineer.export(dataset, connections[-1], {"type": "stream", "topic": "a", "keyField": "id"}),
    ]
    nested = [{"name": "home", "type": "RECORD", "fields": [{"name": "city", "type": "STRING"}]}]
    imports = [
        engineer.file_import(
            connections[0], output, "REPLACE", format="CSV", schema="id:INTEGER", header=False, delimiter="\t"
        ),
        engineer.file_import(connections[0], output, format="JSON_LINES", schema=nested, incremental=False),
        engineer.bigquery_import(
            connections[4], output, query="\nSELECT 1\n", udf=["CREATE TEMP FUNCTION f() AS (1)"]
        ),
    ]
    query = {
        "displayName": unique("q"),
        "sql": "SELECT *\nFROM t",
        "inputs": {"t": dataset},
        "outputDatasetRid": output,
    }
    query = engineer.post("queries", query | {"placement": "APPEND", "format": "CSV", "gzip": True})["rid"]
    nightly = {"type": "time", "cronExpression": "0 2 1 1 *", "timeZone": "Asia/Tokyo", "delaySeconds": 5}
    both = {"type": "and", "triggers": [nightly, {"type": "datasetUpdated", "datasetRid": dataset}]}
    triggers = [nightly, both, {"type": "once", "time": "2100-01-01T00:00:07Z"}, None]

    page = visit(engineer)
    for area, route, button, rids in [
        ("connections", "connectivity/connections", "Save connection", connections),
        ("exports", "exports", "Save export", exports),
        ("imports", "imports", "Save import", imports),
        ("queries", "queries", "Save query", [query]),
        ("flows", "flows", "Save flow", [engineer.flow(query, *exports, archiveAfterRun=True)]),
        (
            "schedules",
            "orchestration/schedules",
            "Save schedule",
            [engineer.schedule(query, it) for it in triggers],
        ),
    ]:
        for rid in rids:
            before = engineer.get(f"{route}/{rid}")
            page.goto(f"/{area}/{rid}/edit")
            save(page, button)
            renewed = {"currentVersionRid": None, "updatedTime": None}
            assert engineer.get(f"{route}/{rid}") | renewed == before | renewed


def test_a_stale_page_approves_no_other_address(visit, engineer, officer, folder):
    connection = engineer.connection(folder, {"type": "directory", "path": unique("seen")})
    page, route = visit(officer), f"connectivity/connections/{connection}"
    page.goto(f"/connections/{connection}/settings")
    engineer.put(
        route, {"displayName": "moved", "configuration": {"type": "directory", "path": unique("other")}}
    )
    press(page, "Enable exports")
    shows(page, "has changed since this page was loaded")
    assert not engineer.get(route)["exportSettings"]["exportsEnabled"]


@pytest.mark.parametrize(
    "second", [b'name="files"; filename=".."\r\n\r\nx\r\n--b--\r\n', b'name="files"; filename="cut"\r\n\r\nx']
)
def test_an_upload_that_fails_commits_nothing_and_blocks_nothing(second, server, engineer, folder):
    reader, dataset = Reader(server.url, engineer), engineer.dataset(folder)
    start = b"--b\r\nContent-Disposition: form-data; "
    parts = [
        f'name="_csrf"\r\n\r\n{reader.csrf()}',
        'name="type"\r\n\r\nUPDATE',
        'name="files"; filename="a"\r\n\r\nx',
    ]
    body = b"".join(start + part.encode() + b"\r\n" for part in parts) + start + second
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert reader.http.post(f"/datasets/{dataset}/upload", content=body, headers=headers).status_code == 400
    assert [it["status"] for it in engineer.all(f"datasets/{dataset}/transactions")] == ["ABORTED"]


def test_a_schedule_that_does_not_run_says_why(server, engineer, folder, connect, directory):
    flow = engineer.flow(engineer.file_export(engineer.dataset(folder), connect(directory.configuration)))
    schedule = engineer.schedule(flow)
    engineer.post(f"flows/{flow}/archive")
    reply = Reader(server.url, engineer).post(f"/schedules/{schedule}/run")
    assert (reply.status_code, "its flow is archived" in reply.text) == (409, True)
