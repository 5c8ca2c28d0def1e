"""The routes that the console's first page and its lists rest on."""

import json
import sqlite3
from contextlib import closing

from tests.support import AUDITOR, ROOT, Directory, refused, wait_for
from tests.support.streams import Stream, StreamExport, Topic


def test_each_user_is_shown_what_needs_them(new_server, store):
    server = new_server(store, lease_seconds=15).start()
    admin = server.admin
    engineer, stranger, folder = admin.user("engineer"), admin.user("stranger"), admin.folder()
    admin.grant(folder, engineer.id, "owner")
    connection = engineer.connection(folder, Directory(server.local_root).configuration)
    export = engineer.file_export(engineer.dataset(folder, {"a": b"12345"}), connection)
    engineer.run_denied(export)
    engineer.run_denied(export)
    request = engineer.post("requests", {"connectionRid": connection, "reason": "A test"})["rid"]
    found = engineer.get("overview")
    assert [job["targetRid"] for job in found["failures"]] == [export]
    assert [it["rid"] for it in found["requests"]] == [request]
    assert "ExportDenied" in server.cli("status", user=engineer).stdout
    assert server.cli("status", user=stranger).stdout == "Nothing needs attention.\n"

    admin.post(f"requests/{request}/approve")
    engineer.run(export)
    admin.approve(connection, enabled=False)
    for user, volumes, out_of_policy in [(admin, [5], 1), (engineer, [5], 0), (stranger, [], 0)]:
        found = user.get("overview")
        assert (found["failures"], found["requests"], len(found["outOfPolicy"])) == ([], [], out_of_policy)
        assert [it["bytes"] for it in found["volumes"] if it["day"] in found["days"]] == volumes


def test_a_stream_that_nobody_sends_lags(new_server):
    admin, topic = new_server().start("--workers", "0").admin, Topic()
    stream, connection = Stream(admin, ROOT), admin.connection(ROOT, topic.configuration)
    export = StreamExport(stream, connection, topic)
    export.start()
    stream.count(range(3))
    assert wait_for(lambda: admin.get("overview")["lagging"], "the lag") == [{"rid": export.rid, "lag": 3}]
    assert admin.user("stranger").get("overview")["lagging"] == []


def test_a_search_goes_by_name_and_takes_its_text_as_it_is(new_server, store):
    admin = new_server(store).start().admin
    user, (open_, closed, marked) = admin.user("user"), (admin.folder() for _ in range(3))
    for folder in (open_, marked):
        admin.grant(folder, user.id, "viewer")
    admin.label(marked, admin.marking())
    for folder in (open_, closed, marked):
        for name in ("b 100%", "a_x", "abx"):
            admin.dataset(folder, name=name)
    for folder in (closed, marked):
        admin.grant(admin.dataset(folder, name="shared"), user.id, "viewer")

    def names(who, **query):
        return [
            it["displayName"]
            for it in who.all("filesystem/resources/search", kind="dataset", pageSize=2, **query)
        ]

    assert names(admin, text="A_") == ["a_x"] * 3
    assert names(admin, text="%") == ["b 100%"] * 3
    assert sorted(names(user)) == ["a_x", "abx", "b 100%", "shared"]
    assert names(user)[-2:] == ["b 100%", "shared"]


def test_a_plan_for_a_new_export_saves_nothing(engineer, folder, connect, directory):
    dataset = engineer.dataset(folder, {"a": b"1"})
    new = {"displayName": "new", "datasetRid": dataset, "connectionRid": connect(directory.configuration)}
    plan = engineer.post("exports/plan", new | {"config": {"type": "file"}})
    assert (plan["allowed"], plan["files"]) == (True, ["a"])
    assert (engineer.all("exports", datasetRid=dataset), directory.files()) == ([], {})


def test_the_server_finds_a_changed_row_of_its_own_log(new_server):
    server = new_server().start()
    auditor = server.admin.user("auditor", AUDITOR)
    checkpoint = auditor.get("audit/checkpoint")
    assert (
        auditor.post("audit/verify", {"checkpoint": checkpoint})["checkpointSequence"]
        == checkpoint["sequence"]
    )
    with refused(404):
        auditor.get("audit/events/999")
    changed = json.dumps(auditor.get("audit/events/2") | {"name": "nothing"})
    with closing(sqlite3.connect(server.data_dir / "outgate.db")) as store, store:
        store.execute("UPDATE audit_events SET line = ? WHERE sequence = 2", [changed])
    with refused(409, "AuditLogBroken", saying="Line 2 was changed"):
        auditor.post("audit/verify")


def test_a_streaming_export_that_is_started_again_is_no_longer_a_failure(new_server):
    admin, topic = new_server().start().admin, Topic()
    stream, connection = Stream(admin, ROOT), admin.connection(ROOT, topic.configuration)
    admin.approve(connection)
    export = StreamExport(stream, connection, topic)
    stream.count(range(3))
    export.start()
    export.catch_up()
    admin.approve(connection, enabled=False)
    export.failure()
    assert export.rid in str(admin.get("overview"))
    admin.approve(connection)
    stream.count(range(3, 6))
    export.start()
    export.catch_up()
    assert export.rid not in str(admin.get("overview"))
