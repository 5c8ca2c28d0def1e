"""Verifying and recalling exports."""

from tests.support import OFFICER, Directory, ids, parquet, refused, wait_for
from tests.support.api import schedule_of
from tests.support.streams import Stream, StreamExport, Topic


def differences(job):
    found = job["verification"]
    return [found[kind]["names"] or found[kind]["count"] for kind in ("missing", "changed", "extra")]


def test_verify_finds_missing_changed_and_extra_objects(engineer, folder, connect, file_store):
    connection = connect(file_store.configuration)
    dataset = engineer.dataset(folder, {"a": b"1", "b": b"2", "sub/c": b"3", "same": b"4", "old": b"5"})
    export = engineer.file_export(dataset, connection, prefix="out", manifest=True)
    assert "Nothing was compared" in engineer.verify(export)["warnings"][0]
    engineer.run(export)
    engineer.run(engineer.file_export(engineer.dataset(folder, {"n": b"6"}), connection, prefix="out/next"))
    file_store.write("outside", b"7")
    assert engineer.verify(export)["verification"]["delivered"] == 6

    file_store.remove("out/a")
    file_store.remove("out/old")
    for name, content in {"b": b"x", "same": b"4", "sub/d": b"8"}.items():
        file_store.write(f"out/{name}", content)
    job = engineer.verify(export, "FAILED")
    assert differences(job) == [["out/a", "out/old"], ["out/b"], ["out/sub/d"]]
    assert engineer.get(f"exports/{export}/status")["lastJob"]["task"] == "RUN"

    file_store.remove("out/sub/d")
    engineer.commit(dataset, "DELETE", ["old"])
    engineer.post(f"exports/{export}/reset")
    engineer.run(export)
    assert (
        differences(engineer.finish(engineer.post(f"orchestration/builds/{job['buildRid']}/rerun")["rid"]))
        == [0] * 3
    )


def test_verify_compares_a_table_with_what_was_sent_and_not_with_what_is_pending(
    engineer, folder, connect, database
):
    dataset = engineer.dataset(folder, {"a.parquet": ids(1, 2, 3)})
    export = engineer.table_export(dataset, connect(database.configuration))
    engineer.run(export)
    engineer.commit(dataset, "APPEND", {"b.parquet": parquet(id=[4], name=["new column"])})
    assert engineer.verify(export)["verification"]["delivered"] == 3
    database.sql("DELETE FROM t WHERE id < 3")
    assert differences(engineer.verify(export, "FAILED")) == [2, 0, 0]
    database.sql("DROP TABLE t")
    assert engineer.verify(export, "FAILED")["error"]["errorName"] == "DestinationNotFound"


def test_what_need_not_match_is_not_verified(engineer, folder, connect, sqlite):
    export = engineer.table_export(
        engineer.dataset(folder), connect(sqlite.configuration), mode="INCREMENTAL"
    )
    with refused(400, "ExportNotVerifiable", saying="MIRROR"):
        engineer.post(f"exports/{export}/verify")


def test_a_schedule_verifies_and_sends_nothing(server, engineer, auditor, folder, connect, directory):
    dataset = engineer.dataset(folder, {"patient=Ada/a": b"1"})
    export = engineer.file_export(dataset, connect(directory.configuration))
    engineer.run(export)
    succeeded = {"type": "jobSucceeded", "datasetRid": export, "branchName": "master"}
    schedule = engineer.post("orchestration/schedules", {**schedule_of(export, succeeded), "task": "VERIFY"})[
        "rid"
    ]
    directory.write("stray", b"2")
    engineer.run(export)
    [firing] = engineer.firings(schedule, at_least=1)
    assert differences(engineer.finish(firing["buildRid"], "FAILED")) == [0, 0, ["stray"]]

    directory.remove("patient=Ada/a")
    server.cli("schedule", "update", schedule, "--description", "Still verifies", user=engineer)
    assert "missing: patient=Ada/a" in server.cli("schedule", "run", schedule, user=engineer, status=1).stdout
    assert (list(directory.files()), "Ada" in str(auditor.all("audit/events", resource=export))) == (
        ["stray"],
        False,
    )
    with refused(400, "InvalidTask"):
        engineer.post("orchestration/schedules", {**schedule_of(export), "task": "RECALL"})


def test_recall_removes_only_what_is_still_ours_wherever_it_went(
    engineer, officer, folder, connect, file_store
):
    dataset, connection = (
        engineer.dataset(folder, {"a": b"1", "b": b"2", "c": b"3"}),
        connect(file_store.configuration),
    )
    export = engineer.file_export(dataset, connection, prefix="first", manifest=True)
    engineer.run(export)
    engineer.commit(dataset, "SNAPSHOT", {"a": b"4"})
    engineer.run(export)
    moved = {"type": "file", "prefix": "second"}
    body = {"displayName": "moved", "datasetRid": dataset, "connectionRid": connection, "config": moved}
    engineer.put(f"exports/{export}", body)
    engineer.run(export)
    file_store.write("first/b", b"theirs")
    file_store.write("second/theirs", b"5")
    file_store.remove("first/c")
    # Taking data back needs no approval to send it.
    officer.approve(connection, enabled=False)

    plan = officer.post(f"exports/{export}/planRecall")
    assert plan["removed"]["names"] == ["second/a", "first/_manifest.json", "first/a"]
    assert (plan["overwritten"]["names"], plan["alreadyGone"], len(file_store.files())) == (["first/b"], 1, 5)
    assert officer.recall(export) == plan
    assert file_store.files() == {"first/b": b"theirs", "second/theirs": b"5"}
    assert all("recalled" in delivery for delivery in officer.all("deliveries", exportRid=export))

    officer.approve(connection)
    engineer.post(f"exports/{export}/reset")
    engineer.put(f"exports/{export}", body)
    assert [denial["reason"] for denial in engineer.run_denied(export)] == ["RECALLED"]
    with refused(409, "ExportRecalled"):
        engineer.delete(f"exports/{export}")
    officer.post(f"exports/{export}/release")
    assert engineer.run(export)["filesWritten"] == 1

    engineer.delete(f"exports/{export}")
    assert officer.recall(export)["removed"]["names"] == ["second/a"]


def test_recall_empties_a_claimed_table_and_no_other(engineer, officer, folder, connect, database):
    dataset, connection = engineer.dataset(folder, {"a.parquet": ids(1, 2)}), connect(database.configuration)
    mirror = engineer.table_export(dataset, connection)
    appends = engineer.table_export(dataset, connection, table="added", mode="INCREMENTAL")
    for export in (mirror, appends):
        engineer.run(export)
    assert officer.recall(mirror)["emptiedTables"] == ["t"]
    assert "cannot be taken back" in officer.recall(appends)["beyondReach"][0]
    assert [database.value(f"SELECT count(*) FROM {table}") for table in ("t", "added")] == [0, 2]

    for export, rows in ((mirror, 2), (appends, 0)):
        officer.post(f"exports/{export}/release")
        assert engineer.run(export)["rowsWritten"] == rows
    engineer.delete(f"exports/{mirror}")
    engineer.run(
        engineer.table_export(
            engineer.dataset(folder, {"a.parquet": ids(7)}), connection, replaceExisting=True
        )
    )
    assert "no claim" in officer.recall(mirror)["beyondReach"][0]
    assert database.column("SELECT id FROM t") == [7]


def test_bigquery_is_verified_and_recalled(engineer, officer, folder, connect, bigquery):
    export = engineer.table_export(
        engineer.dataset(folder, {"a.parquet": ids(1, 2)}), connect(bigquery.configuration)
    )
    engineer.run(export)
    bigquery.sql("UPDATE {d}.t SET id = 3 WHERE id = 1")
    assert differences(engineer.verify(export, "FAILED")) == [0, 1, 0]
    officer.recall(export)
    assert bigquery.sql("SELECT id FROM {d}.t") == []


def test_recall_stops_a_stream_and_says_what_stays(engineer, officer, folder, connect):
    stream, topic = Stream(engineer, folder), Topic()
    export = StreamExport(stream, connect(topic.configuration), topic)
    stream.count(range(3))
    export.start()
    export.catch_up()
    [live] = officer.all("deliveries", exportRid=export.rid)
    assert (live["status"], live["counts"]["rowsWritten"]) == ("STARTED", 3)
    stream.read()
    kafka, downloads = officer.recall(export.rid)["beyondReach"]
    assert (topic.name in kafka, downloads) == (True, "1 download of this data cannot be taken back.")
    stream.count(range(3, 6))
    export.start()
    assert (export.failure()["errorName"], topic.numbers()) == ("ExportDenied", [0, 1, 2])


def test_recall_finds_what_a_killed_job_did_not_record(new_server):
    server = new_server().start("--workers", "0")
    admin, directory = server.admin, Directory(server.local_root)
    folder = admin.folder()
    connection = admin.connection(folder, directory.configuration)
    admin.approve(connection)
    export = admin.file_export(admin.dataset(folder, {f"{n:03}": b"%d" % n for n in range(100)}), connection)
    admin.start(export)
    server.worker(failpoints="after_file=kill").wait_until_killed()
    [delivery] = admin.all("deliveries")
    assert (delivery["status"], directory.files() != {}) == ("STARTED", True)
    assert admin.post(f"exports/{export}/planRecall")["removed"]["count"] > 0
    build = admin.post(f"exports/{export}/recall")["rid"]
    with refused(409, "JobRunning"):
        admin.post(f"exports/{export}/release")
    server.worker()
    admin.finish(build)
    [delivery] = admin.all("deliveries")
    assert (directory.files(), delivery["status"], delivery["counts"]["filesWritten"] > 0) == (
        {},
        "INCOMPLETE",
        True,
    )


def test_a_recall_needs_its_officer_until_it_runs(new_server):
    server = new_server().start()
    admin, directory = server.admin, Directory(server.local_root)
    folder, officer, editor = admin.folder(), admin.user("officer", OFFICER), admin.user("editor")
    admin.grant(folder, editor.id, "editor")
    connection = admin.connection(folder, directory.configuration)
    admin.approve(connection)
    export = admin.file_export(admin.dataset(folder, {"a": b"1"}), connection)
    admin.run(export)
    server.restart("--workers", "0")
    build = officer.post(f"exports/{export}/recall")["rid"]
    editor.post(f"exports/{export}/stop")
    with refused(403):
        editor.post(f"orchestration/builds/{build}/cancel")
    admin.delete(f"admin/users/{officer.id}")
    server.worker()
    assert (admin.finish(build, "FAILED")["error"]["errorName"], list(directory.files())) == (
        "RecallDenied",
        ["a"],
    )
    assert wait_for(lambda: admin.get(f"exports/{export}/status")["hold"], "the hold")["buildRid"] == build


def test_a_recall_that_cannot_reach_says_so(server, engineer, officer, folder, connect, bucket):
    connection = connect(bucket.configuration)
    export = engineer.file_export(engineer.dataset(folder, {"a": b"1"}), connection)
    engineer.run(export)
    route = f"connectivity/connections/{connection}"
    engineer.post(f"{route}/updateSecrets", {"secrets": {"secretAccessKey": "wrong"}})
    assert officer.recall(export, "FAILED")["problems"] != []
    engineer.put(route, {"displayName": "moved", "configuration": Directory(server.local_root).configuration})
    assert "leads elsewhere" in officer.recall(export)["beyondReach"][0]
    [delivery] = officer.all("deliveries", exportRid=export)
    assert ("recalled" in delivery, list(bucket.files())) == (False, ["a"])


def test_a_recall_takes_a_manifest_that_was_never_recorded(new_server, bucket):
    server = new_server().start("--workers", "0")
    admin, folder = server.admin, server.admin.folder()
    connection = admin.connection(folder, bucket.configuration)
    admin.approve(connection)
    export = admin.file_export(admin.dataset(folder, {"a": b"a"}), connection, manifest=True)
    build = admin.start(export)
    server.worker(failpoints="after_manifest=kill").wait_until_killed()
    admin.approve(connection, enabled=False)
    server.worker()
    admin.finish(build, "FAILED")
    assert "_manifest.json" in bucket.files()
    admin.recall(export)
    assert bucket.files() == {}
