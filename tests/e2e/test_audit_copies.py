"""The log outside Outgate: in a spreadsheet, in a bucket and in Kafka."""

import csv
import json

import pytest

from tests.support import ROOT, refused, run_outgate, wait_for
from tests.support.streams import Topic


def test_a_filtered_download_is_inert_in_a_spreadsheet(server, admin, auditor, folder, tmp_path):
    user = admin.user("=cmd|'日本")
    admin.grant(folder, user.id, "editor")
    for name in ("@SUM(1)", 'a;=1,"b"'):
        user.folder(folder, name)
    server.cli(
        "audit", "export", "--csv", "--user", user.username, "--log", tmp_path / "log.csv", user=auditor
    )
    text = (tmp_path / "log.csv").read_text()
    rows = list(csv.DictReader(text.removeprefix("\ufeff").splitlines()))
    assert text.startswith("\ufeff")
    assert [(row["username"], row["name"]) for row in rows] == [(f"'{user.username}", "createFolder")] * 2
    assert [json.loads(row["details"])["displayName"] for row in rows] == ["@SUM(1)", 'a;\'=1,"b"']
    assert ";=" not in text
    lines = server.cli("audit", "export", "--user", user.username, user=auditor).stdout.splitlines()
    assert [str(json.loads(line)["sequence"]) for line in lines] == [row["sequence"] for row in rows]
    server.cli("audit", "export", "--result", "denied", "--checkpoint", "c.json", user=auditor, status=2)


@pytest.fixture
def installation(new_server, store):
    server = new_server(store, lease_seconds=15).start()
    server.worker()
    server.admin.marking(name="Audit")
    server.cli("audit", "export", "--public-key", "audit.pub", "--log", "first.jsonl")
    return server


def feed(server, *options):
    arguments = ("audit", "feed", "create", "log", "--marking", "Audit", "--interval-seconds", "1", *options)
    return json.loads(server.cli(*arguments, "--json").stdout)["rid"]


def check_copy(server, log, checkpoint):
    assert server.admin.get("audit/log").startswith(log)
    (server.folder / "copy.jsonl").write_bytes(log)
    (server.folder / "copy.json").write_bytes(checkpoint)
    proof = ("--log", "copy.jsonl", "--checkpoint", "copy.json", "--public-key", "audit.pub")
    assert (
        f"signed up to line {len(log.splitlines())}"
        in run_outgate("audit", "verify", *proof, cwd=server.folder).stdout
    )


def test_the_log_goes_to_a_bucket_through_the_gate(installation, bucket):
    server, admin = installation, installation.admin
    log, connection = feed(server), admin.connection(ROOT, bucket.configuration, "vault")
    export = admin.file_export(log, connection, onExisting="FAIL")
    admin.approve(connection)
    assert [denial["label"]["name"] for denial in admin.run_denied(export)] == ["Audit"]
    server.cli("connection", "allow", "vault", "--marking", "Audit")
    server.cli("schedule", "create", "copy", "--run", export, "--on-update", "log")
    with refused(403, saying="only Outgate writes"):
        admin.upload(log, "log/forged.jsonl", b"{}")
    last = admin.folder()
    wait_for(lambda: last.encode() in b"".join(bucket.files().values()), "the event to arrive")

    server.cli("audit", "feed", "stop", "log")
    admin.run(export)
    files = dict(sorted(bucket.files().items()))
    checkpoints = [content for name, content in files.items() if name.startswith("checkpoints/")]
    check_copy(
        server,
        b"".join(content for name, content in files.items() if name.startswith("log/")),
        checkpoints[-1],
    )
    assert admin.all("audit/feeds") == []


def test_the_log_goes_to_kafka_whatever_the_size_of_an_event(installation):
    server, admin, topic = installation, installation.admin, Topic(partitions=3)
    log, connection = feed(server, "--as-stream"), admin.connection(ROOT, topic.configuration, "broker")
    server.cli("connection", "allow", "broker", "--marking", "Audit")
    config = {"type": "stream", "topic": topic.name, "replayPolicy": "EXPORT_REPLAYED"}
    admin.post(f"exports/{admin.export(log, connection, config)}/start")
    with refused(403):
        admin.user("stranger").folder(name="é" * 750_000)
    with refused(403, saying="only Outgate writes"):
        admin.post(f"streams/datasets/{log}/streams/master/reset")
    last = admin.folder()

    def arrived():
        records = [message.json for message in topic.read()]
        return records if any(last in record["text"] for record in records) else None

    records = wait_for(arrived, "the event to arrive")
    assert max(record["part"] for record in records) > 8
    check_copy(
        server, "".join(record["text"] for record in records).encode(), records[-1]["checkpoint"].encode()
    )


def test_a_feeds_lines_cannot_be_dropped_unsent(installation):
    route = f"streams/datasets/{feed(installation, '--as-stream')}/streams/master/setRetention"
    with refused(403, saying="never dropped unsent"):
        installation.admin.post(route, {"maxBytes": 1, "dropUnsent": True})
