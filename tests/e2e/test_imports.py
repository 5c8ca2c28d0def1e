"""Files come in once each, whole, and with their labels."""

import csv
import gzip
import os
from pathlib import Path

import pytest

from tests.support import DATA, Directory, refused

TYPES = {
    "planes": "text bigint text text text bigint bigint bigint text",
    "airports": "text text double double bigint bigint text text",
    "airlines": "text text",
}
QUICK_RETRIES = {"retryBackoffDuration": {"value": 10, "unit": "MILLISECONDS"}}


@pytest.fixture
def importing(engineer, folder):
    """Makes an import from a store into a new dataset, and returns both."""

    def make(store, placement=None, **config):
        dataset = engineer.dataset(folder)
        connection = engineer.connection(folder, store.configuration)
        return engineer.file_import(connection, dataset, placement, **config), dataset

    return make


def transaction_types(api, dataset):
    return [found["transactionType"] for found in reversed(api.all(f"datasets/{dataset}/transactions"))]


@pytest.mark.parametrize("source", ["sftp", "bucket", "gcs"])
def test_the_flights_tables_reach_postgres_with_every_value(
    source, request, engineer, importing, connect, postgres
):
    store, warehouse = request.getfixturevalue(source), connect(postgres.configuration)
    for name, types in TYPES.items():
        store.write(f"in/{name}.csv", (DATA / f"{name}.csv").read_bytes())
        rid, dataset = importing(store, prefix="in", glob=f"{name}*.csv", format="AUTO")
        flow = engineer.flow(rid, engineer.table_export(dataset, warehouse, table=name))
        assert engineer.report(engineer.start(flow))["status"] == "SUCCEEDED"

        columns = f"information_schema.columns WHERE table_name = '{name}' ORDER BY ordinal_position"
        found = postgres.sql(f"SELECT column_name, split_part(data_type, ' ', 1) FROM {columns}")
        header, *rows = csv.reader((DATA / f"{name}.csv").read_text().splitlines())
        assert found == list(zip(header, types.split(), strict=True))
        readers = [{"text": str, "bigint": int, "double": float}[kind] for kind in types.split()]
        expected = [
            tuple(
                None if cell == "NA" and read is not str else read(cell)
                for read, cell in zip(readers, row, strict=True)
            )
            for row in rows
        ]
        assert postgres.sql(f'SELECT * FROM {name} ORDER BY {header[0]} COLLATE "C"') == sorted(expected)

        again = engineer.run_import(rid)
        assert (again["filesWritten"], transaction_types(engineer, dataset)) == (0, ["APPEND"])


def test_a_backdated_file_arrives_and_a_changed_one_takes_its_place(file_store, engineer, importing):
    rid, dataset = importing(file_store)
    file_store.write("b", b"new")
    engineer.run_import(rid)
    file_store.write("a/old", b"old")
    if isinstance(file_store, Directory):
        os.utime(file_store.path / "a/old", (1e9, 1e9))
    assert engineer.run_import(rid)["filesWritten"] == 1
    file_store.write("a/old", b"old")
    assert engineer.run_import(rid)["filesWritten"] == 0
    file_store.write("b", b"changed")
    assert "in place of" in engineer.run_import(rid)["warnings"][0]
    assert engineer.contents(dataset) == {"a/old": b"old", "b": b"changed"}
    assert transaction_types(engineer, dataset) == ["APPEND", "APPEND", "UPDATE"]


@pytest.mark.parametrize("failpoint", ["after_import_file", "before_import_commit"])
@pytest.mark.parametrize("source", ["sftp", "gcs"])
def test_a_killed_import_neither_loses_nor_repeats_a_file(source, failpoint, request, new_server):
    files, server = request.getfixturevalue(source), new_server("postgres" if source == "gcs" else "sqlite")
    for number in range(40):
        files.write(f"{number:02}.csv", b"id\n%d\n" % number)
    api = server.start(failpoints=f"{failpoint}=kill").admin
    folder = api.folder()
    dataset = api.dataset(folder)
    rid = api.file_import(api.connection(folder, files.configuration), dataset, format="CSV")
    build = api.start(rid)
    server.process.wait_until_killed()
    server.start()
    assert len(api.finish(build)["attempts"]) == 2
    assert api.run_import(rid)["filesWritten"] == 0
    assert api.table(dataset)["id"].to_pylist() == list(range(40))
    assert len([path for path in server.data_dir.rglob("?" * 32) if path.is_file()]) == 40


@pytest.mark.parametrize(
    ("placement", "after_new", "after_none"),
    [("APPEND", ["a", "b"], ["a", "b"]), ("REPLACE", ["b"], []), ("REPLACE_ON_NEW_DATA", ["b"], ["b"])],
)
def test_placements(placement, after_new, after_none, directory, engineer, importing):
    rid, dataset = importing(directory, placement, incremental=True)
    for name in "ab":
        directory.write(name, b"x")
        engineer.run_import(rid)
    assert sorted(engineer.contents(dataset)) == after_new
    engineer.run_import(rid)
    assert sorted(engineer.contents(dataset)) == after_none
    engineer.post(f"imports/{rid}/reset")
    engineer.run_import(rid)
    assert sorted(engineer.contents(dataset)) == ["a", "b"]


def test_a_changed_object_can_be_added_or_refused(directory, engineer, importing):
    (adding, both), (failing, first) = (importing(directory, onChanged=rule) for rule in ("ADD", "FAIL"))
    directory.write("a.txt", b"1")
    engineer.run_import(adding), engineer.run_import(failing)
    directory.write("a.txt", b"22")
    engineer.run_import(adding)
    assert engineer.run_import(failing, "FAILED")["error"]["errorName"] == "ImportedObjectChanged"
    assert (sorted(engineer.contents(both).values()), engineer.contents(first)) == (
        [b"1", b"22"],
        {"a.txt": b"1"},
    )


def test_an_object_above_the_limit_is_refused_and_nothing_is_committed(gcs, engineer, importing):
    gcs.write("small", b"x")
    zipped = gcs.bucket.blob("zipped")
    zipped.content_encoding = "gzip"
    zipped.upload_from_string(gzip.compress(b"y" * 1000))
    for limit in (10, 999):
        rid, dataset = importing(gcs, maxObjectBytes=limit)
        assert "`maxObjectBytes`" in engineer.run_import(rid, "FAILED")["error"]["errorDescription"]
        assert engineer.contents(dataset) == {}
    rid, dataset = importing(gcs, maxObjectBytes=1000)
    engineer.run_import(rid)
    assert engineer.contents(dataset) == {"small": b"x", "zipped": b"y" * 1000}


def test_damaged_bytes_and_a_version_that_moved_are_not_imported(gcs, engineer, importing):
    gcs.write("a", b"first")
    rid, dataset = importing(gcs)
    gcs.proxy.fail("download", "damage")
    job = engineer.finish(engineer.start(rid, retryCount=0), "FAILED")
    assert (job["error"]["errorName"], engineer.contents(dataset)) == ("ChecksumMismatch", {})

    writes = [b"second"]
    gcs.proxy.before = lambda request: request.kind == "download" and writes and gcs.write("a", writes.pop())
    job = engineer.finish(engineer.start(rid, **QUICK_RETRIES))
    assert "changed or removed since it was listed" in job["attempts"][0]["error"]
    assert engineer.contents(dataset) == {"a": b"second"}


def test_a_preview_shows_types_and_rows_and_saves_nothing(directory, engineer, importing, auditor):
    directory.write(
        "a.csv.gz", gzip.compress(b"zip;price\n00123;1,5\n" + b"".join(b"%d;2\n" % n for n in range(900_000)))
    )
    directory.write("_SUCCESS", b"")
    rid, dataset = importing(directory, format="AUTO")
    preview = engineer.post(f"imports/{rid}/preview", {"rowLimit": 2})
    assert [found["name"] for found in preview["objects"]] == ["a.csv.gz"]
    assert preview["columns"] == [
        {"name": "zip", "dataType": "Utf8"},
        {"name": "price", "dataType": "Float64"},
    ]
    assert preview["rows"] == [["00123", "1.5"], ["0", "2.0"]]
    assert engineer.all(f"datasets/{dataset}/transactions") == []
    assert auditor.all("audit/events", user=engineer.id)[-1]["name"] == "previewImport"


def test_a_schedule_runs_an_import_and_new_data_starts_the_export(
    directory, engineer, importing, connect, sqlite
):
    rid, dataset = importing(directory, format="CSV")
    export = engineer.table_export(dataset, connect(sqlite.configuration))
    following = engineer.schedule(export, {"type": "datasetUpdated", "datasetRid": dataset})
    directory.write("a.csv", b"id\n1\n")
    engineer.post(f"orchestration/schedules/{engineer.schedule(rid)}/run")
    engineer.finish(engineer.firings(following, 1)[0]["buildRid"])
    assert sqlite.column("SELECT id FROM t") == [1]


def test_later_files_join_the_table_or_leave_it_as_it_was(directory, engineer, importing):
    rid, dataset = importing(directory, format="AUTO")
    directory.write("1.csv", b"zip,n\n007,1\n")
    engineer.run_import(rid)
    directory.write("2.jsonl", b'{"zip": "123", "n": 2.5, "more": true}\n')
    engineer.run_import(rid)
    rows = [{"zip": "007", "n": 1.0, "more": None}, {"zip": "123", "n": 2.5, "more": True}]
    assert engineer.table(dataset).to_pylist() == rows
    directory.write("3.csv", b"zip,n\n1,many\n")
    assert "`n`" in engineer.run_import(rid, "FAILED")["error"]["errorDescription"]
    assert engineer.table(dataset).to_pylist() == rows


def test_imported_data_carries_the_labels_of_its_connection(
    admin, engineer, officer, folder, directory, connect, server
):
    marking = admin.marking(engineer, officer)
    source, dataset = engineer.connection(folder, directory.configuration), engineer.dataset(folder)
    engineer.label(source, marking)
    directory.write("a", b"x")
    engineer.run_import(engineer.file_import(source, dataset))
    [denial] = engineer.run_denied(
        engineer.file_export(dataset, connect(Directory(server.local_root).configuration))
    )
    assert denial["label"]["id"] == marking


def test_an_import_stops_when_its_editor_loses_the_connection(admin, engineer, folder, directory, auditor):
    elsewhere = admin.folder()
    source = admin.connection(elsewhere, directory.configuration)
    admin.grant(elsewhere, engineer.id, "editor")
    directory.write("a", b"x")
    rid = engineer.file_import(source, dataset := engineer.dataset(folder))
    admin.grant(elsewhere, engineer.id, "editor", change="remove")
    assert engineer.run_import(rid, "FAILED")["error"]["errorName"] == "ImportDenied"
    assert engineer.contents(dataset) == {}
    events = auditor.all("audit/events", resource=rid)
    assert [event["result"] for event in events if event["name"] == "importDecision"] == ["DENIED"]


def test_a_bad_value_is_quoted_only_to_those_who_may_read_it(directory, engineer, importing, auditor):
    directory.write("a.csv", b"id\n1\nswordfish\n")
    job = engineer.run_import(importing(directory, schema="id:INTEGER")[0], "FAILED")
    assert "`a.csv`, line 3, column `id`" in job["error"]["errorDescription"]
    assert "swordfish" in job["error"]["errorDescription"]
    assert "swordfish" not in str(
        [auditor.report(job["buildRid"]), auditor.all("audit/events", resource=job["rid"])]
    )


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"prefix": "../up"}, "`prefix`"),
        ({"glob": "../*"}, "`glob`"),
        ({"schema": "a-b:STRING"}, "A name matches"),
        ({"schema": f"{'a' * 129}:STRING"}, "128"),
        ({"schema": "a:TEXT"}, "The types are"),
        ({"encoding": "klingon"}, "`encoding`"),
        ({"timeZone": "Mars/Olympus"}, "`timeZone`"),
        ({"format": "RAW", "delimiter": ";"}, "RAW"),
    ],
)
def test_bad_settings_are_refused_when_saved(config, saying, directory, importing):
    with refused(400, "InvalidImport", saying=saying):
        importing(directory, **config)


def test_the_command_line_imports_over_sftp(server, engineer, folder, sftp):
    sftp.write("drop/planes.csv", (DATA / "planes.csv").read_bytes())
    url, place = sftp.url, engineer.get(f"filesystem/resources/{folder}")["path"]

    def outgate(*arguments: str | Path, status=0):
        done = server.cli(*arguments, user=engineer, status=status)
        return done.stdout + done.stderr

    address = f"sftp://{url.username}@{url.hostname}:{url.port}{sftp.path}"
    add = ["connection", "add", f"{place}/partner", address, "--password", url.password, "--host-key"]
    outgate(*add, (sftp.keys / "stranger.pub").read_text())
    assert "key" in outgate("connection", "test", "partner", status=1)
    outgate("connection", "replace", *add[2:], (sftp.keys / "host-rsa.pub").read_text())
    options = ["--from", "partner", "--prefix", "drop", "--format", "auto"]
    assert "EMB-145XR" in outgate("import", "preview", *options)
    outgate("import", "create", "fetch", "--dataset", "planes", *options)
    assert "imported 3,322 rows from 1 file" in outgate("import", "run", "fetch")
    assert "nothing new to import" in outgate("import", "run", "fetch")
    assert "partner" in outgate("lineage", "planes")


def large_csv(last_id):
    """Large enough to be parsed where it lies."""
    return (
        b"id,text\n"
        + b"".join(b"%d,%s\n" % (number, b"x" * 1000) for number in range(5000))
        + last_id
        + b",y\n"
    )


def test_a_large_local_file_is_imported_once_and_left_as_it_was(directory, engineer, importing):
    rid, dataset = importing(directory, format="CSV")
    directory.write("a.csv", large_csv(b"0.5"))
    assert engineer.run_import(rid)["rowsWritten"] == 5001
    assert engineer.table(dataset)["id"].to_pylist() == [*range(5000), 0.5]
    directory.write("a.csv", large_csv(b"0.5"))
    assert engineer.run_import(rid)["filesWritten"] == 0
    assert directory.files() == {"a.csv": large_csv(b"0.5")}


@pytest.mark.parametrize("meanwhile", [large_csv(b"7777"), b'"'], ids=["rewritten", "cut short"])
def test_a_large_local_file_that_changes_before_it_is_parsed_is_not_committed(meanwhile, new_server):
    server = new_server(lease_seconds=600).start(failpoints="after_import_file=pause")
    file, api = server.local_root / "a.csv", server.admin
    file.write_bytes(large_csv(b"5000"))
    folder = api.folder()
    dataset, connection = api.dataset(folder), api.connection(folder, {"type": "directory", "path": "."})
    build = api.start(api.file_import(connection, dataset, format="CSV"), retryCount=0)
    server.process.wait_until_paused()
    file.write_bytes(meanwhile)
    server.process.resume()
    assert "changed or removed" in api.finish(build, "FAILED")["error"]["errorDescription"]
    assert transaction_types(api, dataset) == []
