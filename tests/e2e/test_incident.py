"""`planes` turns out to be personal data, after what was made from it has left in four ways."""

import base64
import hashlib
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support import AUDITOR, DATA, FLIGHTS, OFFICER, ROOT, refused, run_outgate, wait_for
from tests.support.streams import Topic

JOINS = {
    "fleet": "SELECT f.carrier, p.tailnum, max(p.seats) AS seats "
    "FROM flights f JOIN planes p USING (tailnum) GROUP BY 1, 2",
    "makers": "SELECT p.manufacturer, count(*) AS legs "
    "FROM flights f JOIN planes p USING (tailnum) GROUP BY 1",
}
PROOF = ("--checkpoint", "checkpoint.json", "--public-key", "audit.pub")


class Incident:
    def __init__(self, server, bucket, postgres):
        self.server, self.bucket, self.postgres, self.topic = server, bucket, postgres, Topic()
        self.admin = admin = server.admin
        # The engineer is an officer too, which must not let them approve their own request.
        self.engineer, self.analyst = admin.user("engineer", OFFICER), admin.user("analyst")
        self.officer, self.auditor = admin.user("officer", OFFICER), admin.user("auditor", AUDITOR)
        admin.grant(ROOT, self.engineer.id, "owner")
        admin.grant(ROOT, self.analyst.id, "viewer")
        admin.marking(self.engineer, self.officer, name="PII")
        engineer = self.engineer
        self.cli(engineer, "dataset", "put", "planes", DATA / "planes.csv")
        flights = engineer.dataset(ROOT, {"day.parquet": FLIGHTS[0]}, name="flights")
        self.data = {name: engineer.dataset(ROOT, name=name) for name in JOINS}
        planes = self.json(engineer, "dataset", "get", "planes")["rid"]
        for name, sql in JOINS.items():
            query = {"sql": sql, "inputs": {"flights": flights, "planes": planes}, "placement": "REPLACE"}
            body = {"displayName": f"make-{name}", "outputDatasetRid": self.data[name], **query}
            engineer.finish(engineer.start(engineer.post("queries", body)["rid"]))
        engineer.commit(self.data["fleet"], "APPEND", {"_notes.txt": b"Seats", "_source.txt": b"FAA"})

        places = {"lake": bucket, "warehouse": postgres, "broker": self.topic}
        self.to = {name: engineer.connection(ROOT, it.configuration, name) for name, it in places.items()}
        for connection in self.to.values():
            self.officer.approve(connection)
        exports = {
            "fleet-files": (self.data["fleet"], "lake", {"type": "file", "prefix": "fleet"}),
            "fleet-table": (
                self.data["fleet"],
                "warehouse",
                {"type": "table", "table": "t", "createTable": True},
            ),
            "makers-topic": (self.data["makers"], "broker", {"type": "stream", "topic": self.topic.name}),
            "flights-files": (flights, "lake", {"type": "file", "prefix": "flights"}),
        }
        self.exports = {}
        for name, (data, to, config) in exports.items():
            self.exports[name] = engineer.export(data, self.to[to], config, name)
            engineer.run(self.exports[name])
        for name in ("makers", "flights"):
            self.cli(self.analyst, "dataset", "read", name)

    def cli(self, user, *arguments, status=0):
        return self.server.cli(*arguments, user=user, status=status)

    def json(self, user, *arguments, status=0):
        return json.loads(self.cli(user, *arguments, "--json", status=status).stdout)

    def fleet_objects(self):
        return {name: content for name, content in self.bucket.files().items() if name.startswith("fleet/")}


@pytest.fixture
def incident(new_server, store, bucket, postgres):
    return Incident(new_server(store, lease_seconds=15).start(), bucket, postgres)


def test_the_incident(incident):
    foreseen = incident.json(incident.officer, "what-if", "mark", "planes", "PII")
    assert [export["displayName"] for export in foreseen["exports"]] == [
        "fleet-files",
        "fleet-table",
        "makers-topic",
    ]
    assert incident.json(incident.auditor, "delivery", "list", "--out-of-policy") == []
    incident.cli(incident.engineer, "dataset", "mark", "planes", "PII")

    assert find_the_ways_out(incident) == foreseen["deliveries"]
    recall(incident)
    allow_for_a_while(incident)
    verify(incident)
    follow_as_an_auditor(incident)


def find_the_ways_out(it):
    found = it.json(it.auditor, "delivery", "list", "--marking", "PII")
    engineer, officer = it.engineer.username, it.officer.username
    assert [(way["kind"], way["datasetRid"], way["username"], way["approvedBy"]) for way in found] == [
        ("download", it.data["makers"], it.analyst.username, []),
        ("stream", it.data["makers"], engineer, [officer]),
        ("table", it.data["fleet"], engineer, [officer]),
        ("file", it.data["fleet"], engineer, [officer]),
    ]
    assert all(way["outOfPolicy"] and way["denials"][0]["path"][-1]["name"] == "planes" for way in found)
    assert found == it.json(it.auditor, "delivery", "list", "--dataset", "planes")
    assert found == it.json(it.auditor, "delivery", "list", "--out-of-policy")
    lines = it.cli(it.auditor, "delivery", "list", "--marking", "PII").stdout.splitlines()[1:]
    for line, way in zip(lines, found, strict=True):
        assert all(word in line for word in (way["startedTime"][:19], way["username"], *way["approvedBy"]))
        assert "OUT OF POLICY" in line
    return found


def recall(it):
    it.bucket.write("fleet/_notes.txt", b"Someone else's")
    objects, rows, records = it.bucket.files(), it.postgres.value("SELECT count(*) FROM t"), it.topic.read()
    preview = it.cli(it.officer, "delivery", "recall", "--marking", "PII").stdout
    assert "Would remove 2 objects" in preview
    assert (it.bucket.files(), it.postgres.value("SELECT count(*) FROM t")) == (objects, rows)

    done = it.cli(
        it.officer, "delivery", "recall", "--marking", "PII", "--yes", "--reason", "Personal"
    ).stdout
    assert it.fleet_objects() == {"fleet/_notes.txt": b"Someone else's"}
    assert "flights/day.parquet" in it.bucket.files()
    assert (rows > 0, it.postgres.value("SELECT count(*) FROM t"), it.topic.read()) == (True, 0, records)
    for said in (preview, done):
        assert f"Kafka topic {it.topic.name} cannot be taken back" in said
        assert f"download of /makers by {it.analyst.username}" in said
        assert "someone else has written there since: 1 object:\n    fleet/_notes.txt" in said
    left = it.json(it.auditor, "delivery", "list", "--out-of-policy", "--recalled=false")
    assert [way["kind"] for way in left] == ["download", "stream"]


def allow_for_a_while(it):
    end = datetime.now(UTC) + timedelta(seconds=12)
    asking = ("request", "create", "warehouse", "--marking", "PII", "--reason", "Under contract")
    request = it.json(it.engineer, *asking, "--expires", end.isoformat())["rid"]
    assert "another officer" in it.cli(it.engineer, "request", "approve", request, status=3).stderr
    it.cli(it.officer, "request", "approve", request)
    assert "was recalled" in it.cli(it.engineer, "export", "run", "fleet-table", status=3).stderr
    it.cli(it.officer, "export", "release", "fleet-table")
    [approval] = it.engineer.run(it.exports["fleet-table"])["decision"]["approvals"]
    assert (approval["approvedBy"], approval["requestRid"]) == (it.officer.id, request)
    assert it.postgres.value("SELECT count(*) FROM t") == it.engineer.table(it.data["fleet"]).num_rows
    wait_for(lambda: datetime.now(UTC) > end, "the approval to expire")
    assert "approval expired" in it.cli(it.engineer, "export", "run", "fleet-table", status=3).stderr


def verify(it):
    for connection in ("lake", "warehouse"):
        it.cli(it.officer, "connection", "allow", connection, "--marking", "PII")
    it.cli(it.officer, "export", "release", "fleet-files")
    it.cli(it.engineer, "export", "run", "fleet-files")
    delivered = it.fleet_objects()
    it.bucket.remove("fleet/_notes.txt")
    it.bucket.write("fleet/_source.txt", b"CIA")
    it.postgres.sql("UPDATE t SET seats = seats + 1 WHERE ctid = (SELECT min(ctid) FROM t)")

    files = it.cli(it.auditor, "export", "verify", "fleet-files", status=1)
    assert files.stdout.splitlines() == ["missing: fleet/_notes.txt", "changed: fleet/_source.txt"]
    assert (
        "0 missing, 1 changed, 0 extra"
        in it.cli(it.auditor, "export", "verify", "fleet-table", status=1).stderr
    )
    for export in ("fleet-files", "fleet-table"):
        it.cli(it.engineer, "export", "reset", export)
        it.cli(it.engineer, "export", "run", export)
        assert "found no difference" in it.cli(it.auditor, "export", "verify", export).stdout
    assert it.fleet_objects() == delivered


def follow_as_an_auditor(it):
    for data in it.data.values():
        with refused(403):
            it.auditor.table(data)
    it.cli(it.auditor, "audit", "export", "--log", "audit.jsonl", *PROOF)
    folder = it.server.folder
    lines = (folder / "audit.jsonl").read_bytes().splitlines()
    story = iter((event["name"], event["result"]) for event in map(json.loads, lines))
    steps = [
        ("deliveryStarted", "SUCCESS"),
        ("readTableDataset", "SUCCESS"),
        ("addMarkings", "SUCCESS"),
        ("recallExport", "SUCCESS"),
        ("recallFinished", "SUCCESS"),
        ("createRequest", "SUCCESS"),
        ("approveRequest", "DENIED"),
        ("approveRequest", "SUCCESS"),
        ("releaseExport", "SUCCESS"),
        ("exportDecision", "DENIED"),
        ("verifyFinished", "ERROR"),
        ("resetExport", "SUCCESS"),
        ("verifyFinished", "SUCCESS"),
    ]
    assert [step for step in steps if step not in story] == []
    seen = str([lines, it.auditor.all("deliveries"), it.auditor.all("orchestration/builds")])
    assert "EMBRAER" not in seen
    assert not any(row["tailnum"] in seen for row in it.engineer.table(it.data["fleet"]).to_pylist())

    def is_accepted(log, *proof):
        (folder / "other.jsonl").write_bytes(b"".join(line + b"\n" for line in log))
        arguments = ("audit", "verify", "--log", "other.jsonl", *(proof or PROOF))
        return run_outgate(*arguments, cwd=folder, status=None).returncode == 0

    assert is_accepted(lines)
    for place in range(len(lines)):
        before, line, after = lines[:place], lines[place], lines[place + 1 :]
        assert not is_accepted([*before, line.replace(b'"name":"', b'"name":"x', 1), *after]), place
        assert not is_accepted([*before, *after]), place
        assert not after or not is_accepted([*before, after[0], line, *after[1:]]), place
    assert not is_accepted(lines[:-5])

    rebuilt, last_hash = rechained(line for line in lines if b"readTableDataset" not in line)
    assert is_accepted(rebuilt, "--json")
    assert not is_accepted(rebuilt)
    key = Ed25519PrivateKey.generate()
    forged = {
        "sequence": len(rebuilt),
        "hash": last_hash,
        "signature": key.sign(f"outgate-audit-checkpoint:v1:{len(rebuilt)}:{last_hash}".encode()),
        "publicKey": key.public_key().public_bytes_raw(),
    }
    (folder / "forged.json").write_text(
        json.dumps(forged, default=lambda raw: base64.b64encode(raw).decode())
    )
    assert is_accepted(rebuilt, "--checkpoint", "forged.json")
    assert not is_accepted(rebuilt, "--checkpoint", "forged.json", "--public-key", "audit.pub")

    if not it.server.database_url:
        with closing(sqlite3.connect(it.server.data_dir / "outgate.db", isolation_level=None)) as store:
            store.execute("UPDATE audit_events SET line = replace(line, 'readTableDataset', 'getDataset')")
        assert not is_accepted(it.auditor.get("audit/log").splitlines())


def rechained(lines):
    rebuilt, previous = [], "0" * 64
    for sequence, line in enumerate(lines, 1):
        rebuilt.append(
            json.dumps(json.loads(line) | {"sequence": sequence, "previousHash": previous}).encode()
        )
        previous = hashlib.sha256(rebuilt[-1]).hexdigest()
    return rebuilt, previous
