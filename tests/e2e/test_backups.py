"""Backups, restores, and stores of another version."""

import sqlite3
from contextlib import closing

import pytest

from tests.support import ids, refused
from tests.support.streams import Stream, StreamExport, Topic


def restored(server, new_server, store="sqlite"):
    """The server is lost, and its backup is restored elsewhere."""
    server.process.kill()
    successor = new_server(store)
    successor.operate("restore", server.folder / "backup")
    return successor.start()


@pytest.mark.parametrize("stores", [("sqlite", "sqlite"), ("postgres", "postgres"), ("postgres", "sqlite")])
def test_a_restore_has_everything_and_lets_nothing_out(stores, new_server, bucket):
    server = new_server(stores[0]).start()
    admin = server.admin
    folder, marking = admin.folder(), admin.marking()
    admin.label(folder, marking)
    dataset = admin.dataset(folder, {"a.txt": b"old"})
    admin.commit(dataset, "UPDATE", {"a.txt": b"new", "b.txt": b"b"})
    admin.upload(dataset, "c.txt", b"never committed", transactionRid=admin.begin(dataset, "APPEND"))
    connection = admin.connection(folder, bucket.configuration)
    admin.approve(connection, marking)
    export = admin.file_export(dataset, connection)
    saved = ["--checkpoint", "saved.json", "--public-key", server.folder / "audit.pub"]
    server.cli("audit", "export", "--log", "saved.jsonl", *saved)
    assert "3 files" in server.operate("backup", "backup").stdout
    assert "not empty" in server.operate("backup", "backup", status=1).stderr
    admin.approve(connection, enabled=False)

    successor = restored(server, new_server, stores[1])
    admin = successor.admin
    assert admin.contents(dataset) == {"a.txt": b"new", "b.txt": b"b"}
    assert len(admin.run_denied(export)) == 2
    assert bucket.files() == {}
    admin.commit(dataset, "APPEND", {"d.txt": b"d"})
    admin.approve(connection, marking)
    assert admin.run(export)["filesWritten"] == 3
    successor.cli("audit", "export", "--log", server.folder / "now.jsonl")
    server.cli("audit", "verify", "--log", "now.jsonl", *saved)
    assert {"backUpStore", "restoreStore"} <= {event["name"] for event in admin.all("audit/events")}

    successor.process.stop()
    assert "empty" in successor.operate("restore", server.folder / "backup", status=1).stderr


@pytest.mark.parametrize("was_queued", [False, True])
def test_a_table_that_is_ahead_of_the_backup_is_not_loaded_twice(was_queued, new_server, postgres):
    server = new_server().start()
    admin = server.admin
    folder = admin.folder()
    dataset, connection = (
        admin.dataset(folder, {"a.parquet": ids(1)}),
        admin.connection(folder, postgres.configuration),
    )
    admin.approve(connection)
    export = admin.table_export(dataset, connection, mode="INCREMENTAL")
    admin.run(export)
    admin.commit(dataset, "APPEND", {"b.parquet": ids(2)})
    server.restart("--workers", "0")
    queued = admin.start(export) if was_queued else None
    server.operate("backup", "backup")
    server.restart()
    admin.run(export)

    successor = new_server()
    successor.operate("restore", server.folder / "backup")
    admin = successor.start("--workers", "0").admin
    if queued:
        admin.post(f"orchestration/builds/{queued}/cancel")
    successor.restart()
    admin.approve(connection)
    assert admin.run(export, "FAILED")["error"]["errorName"] == "ReceiptUnknown"
    admin.post(f"exports/{export}/reset", {"toCurrent": True})
    admin.commit(dataset, "APPEND", {"c.parquet": ids(3)})
    admin.run(export)
    assert postgres.column("SELECT id FROM t ORDER BY id") == [1, 2, 3]


@pytest.mark.parametrize("policy", ["EXPORT_REPLAYED", "SKIP_REPLAYED"])
@pytest.mark.parametrize("is_ahead", [False, True])
def test_a_stream_reuses_no_offset_and_its_topic_gets_each_record_once(is_ahead, policy, new_server):
    server, topic = new_server().start(), Topic()
    admin = server.admin
    folder = admin.folder()
    stream, connection = Stream(admin, folder), admin.connection(folder, topic.configuration)
    admin.approve(connection)
    export = StreamExport(stream, connection, topic, replayPolicy=policy)
    stream.count(range(3))
    export.drain()
    stream.count(range(3, 6))
    server.operate("backup", "backup")
    view = stream.view()
    if is_ahead:
        stream.count(range(6, 9))
        export.drain()

    admin = stream.api = export.api = restored(server, new_server).admin
    assert stream.view() != view
    with refused((400, 404, 409)):
        stream.publish([{"n": -1}], viewRid=view)
    admin.approve(connection)
    if is_ahead:
        export.start()
        assert export.failure()["errorName"] == "PositionInDoubt"
        admin.post(f"exports/{export.rid}/reset", {"toCurrent": True})
    stream.count(range(10, 12))
    export.drain()
    assert topic.numbers() == [*range(9 if is_ahead else 6), 10, 11]


def test_an_unfinished_backup_is_refused(new_server):
    server = new_server().start()
    server.operate("backup", "backup")
    (server.folder / "backup/backup.json").unlink()
    assert (
        "not a finished backup" in new_server().operate("restore", server.folder / "backup", status=1).stderr
    )


def test_a_store_of_a_newer_version_is_refused_untouched(new_server):
    server = new_server().start()
    server.process.stop()
    with closing(sqlite3.connect(server.data_dir / "outgate.db", isolation_level=None)) as store:
        store.execute("INSERT INTO __diesel_schema_migrations (version) VALUES ('9999')")
        before = list(store.iterdump())
        assert "a newer Outgate" in server.operate("serve", "--listen", "127.0.0.1:0", status=1).stderr
        assert list(store.iterdump()) == before


def test_an_empty_store_does_not_take_a_bucket_that_has_another_s_files(new_server, bucket):
    server = new_server(storage=bucket.storage, env=bucket.env).start()
    server.operate("backup", "backup")
    server.admin.dataset(server.admin.folder(), {"a": b"a"})
    other = new_server("postgres", storage=bucket.storage, env=bucket.env)
    for command in (["restore", server.folder / "backup"], ["clean-up", "--yes"], ["worker"]):
        assert "files of another" in other.operate(*command, status=1).stderr
