"""`outgate apply`, and the files in examples/."""

import csv
import io
import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.support import DATA, FLIGHTS, run_outgate, unique, wait_for
from tests.support.streams import Topic

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def apply(server, tmp_path):
    def run(text, *options, user=None, status=0, **variables):
        (tmp_path / "file.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        env = {"OUTGATE_URL": server.url, "OUTGATE_TOKEN": (user or server.admin).token, **variables}
        return run_outgate("apply", "-f", "file.yaml", *options, cwd=tmp_path, env=env, status=status)

    return run


@pytest.fixture
def home(admin, folder):
    return admin.get(f"filesystem/resources/{folder}")["path"]


def rid(api, path):
    return api.get("filesystem/resources/getByPath", path=path)["rid"]


def last_event(api):
    return api.get("audit/events", newestFirst=True, pageSize=1)["data"][0]["sequence"]


def test_the_complete_example_runs(new_server, postgres, bucket, tmp_path):
    server, topic = new_server(lease_seconds=15).start(), Topic()
    example = tmp_path / "airline.yaml"
    example.write_text(
        (EXAMPLES / example.name).read_text().replace("topic: departures", f"topic: {topic.name}")
    )
    env = {
        "OUTGATE_DATA_DIR": str(server.data_dir),
        "WAREHOUSE_URL": postgres.url,
        "KAFKA_SERVERS": topic.broker,
        "BUCKET_URL": bucket.configuration["bucketUrl"],
        "S3_ENDPOINT": bucket.configuration["s3Endpoint"],
        "S3_ACCESS_KEY": bucket.configuration["authenticationMode"]["accessKeyId"],
        "S3_SECRET_KEY": bucket.secret,
    }

    def apply(*options):
        return run_outgate("apply", "-f", example, *options, cwd=tmp_path, env=env).stdout

    before = last_event(server.admin)
    planned = apply("--dry-run")
    assert last_event(server.admin) == before
    applied = apply()
    assert planned.splitlines()[:-1] == applied.splitlines()[:-1]
    assert applied.splitlines()[-1] == "Created 24 and updated 0."
    assert bucket.secret not in applied
    assert re.search(r"//postgres:([^@]+)@", postgres.url)[1] not in applied
    before = last_event(server.admin)
    assert apply() == "Nothing to change.\n"
    assert last_event(server.admin) == before

    server.cli("dataset", "put", "planes", DATA / "planes.csv")
    server.cli("dataset", "put", "flights", FLIGHTS[0])
    [firing] = server.admin.firings(rid(server.admin, "/Operations/on-new-flights"), at_least=1)
    server.cli("build", "wait", firing["buildRid"])
    with (DATA / "planes.csv").open() as planes:
        makers = {plane["tailnum"]: plane["manufacturer"] for plane in csv.DictReader(planes)}
    miles = Counter()
    for flight in pyarrow.parquet.read_table(FLIGHTS[0], columns=["tailnum", "distance"]).to_pylist():
        if flight["tailnum"] in makers:
            miles[makers[flight["tailnum"]]] += flight["distance"]
    assert dict(postgres.sql("SELECT manufacturer, sum(miles) FROM miles GROUP BY 1")) == miles
    [(key, report)] = bucket.files().items()
    assert re.fullmatch(r"fleet/miles-\d{4}-\d\d-\d\d\.csv", key)
    assert {
        row["manufacturer"]: int(row["miles"]) for row in csv.DictReader(io.StringIO(report.decode()))
    } == miles

    (tmp_path / "departures.csv").write_text("tailnum,dep_delay\nN14228,2\n")
    server.cli("export", "start", "departures-to-kafka")
    server.cli("stream", "publish", "departures", tmp_path / "departures.csv")
    [message] = wait_for(topic.read, "the record to arrive")
    assert (message.key, message.json["dep_delay"]) == (b"N14228", 2)
    assert apply() == "Nothing to change.\n"


def test_the_local_example_runs(new_server):
    server = new_server(lease_seconds=15).start()
    server.cli("apply", "-f", EXAMPLES / "local.yaml")
    server.cli("dataset", "put", "flights", FLIGHTS[0])
    [firing] = server.admin.firings(rid(server.admin, "/on-new-flights"), at_least=1)
    server.cli("build", "wait", firing["buildRid"])
    assert (server.local_root / "archive" / FLIGHTS[0].name).read_bytes() == FLIGHTS[0].read_bytes()
    with closing(sqlite3.connect(server.local_root / "warehouse.db")) as database:
        assert database.execute("SELECT count(*) FROM flights").fetchone() == (27_004,)


def test_changes_are_shown_and_then_made(apply, admin, engineer, home):
    marking = unique("marking")

    def text(markings, viewers, prefix, days, paused):
        return f"""
            folder: {home}
            markings: [{{name: {marking}}}]
            datasets: [{{name: d, markings: {markings}, roles: {{viewers: {viewers}}}}}]
            streams: [{{name: s, columns: {{n: long}}, retention: {{maxAgeSeconds: {days}}}}}]
            connections: [{{name: c, configuration: {{type: directory, path: {marking}}}}}]
            exports: [{{name: e, dataset: d, connection: c, config: {{type: file, prefix: {prefix}}}}}]
            schedules: [{{name: t, run: [e], trigger: {{cron: 0 2 {days} * *}}, paused: {paused}}}]
        """

    apply(text(f"[{marking}]", f"[{engineer.username}]", "a", 1, "true"))
    changed = text("[]", "[everyone]", "b", 2, "false")
    assert apply(changed, "--dry-run").stdout.splitlines() == [
        f"~ dataset {home}/d",
        f"    markings: {marking} -> (none)",
        f"    roles.viewers: {engineer.username} -> everyone",
        f"~ stream {home}/s",
        "    retention.maxAgeSeconds: 1 -> 2",
        f"~ export {home}/e",
        "    config.prefix: a -> b",
        f"~ schedule {home}/t",
        "    trigger: 0 2 1 * * in UTC -> 0 2 2 * * in UTC",
        "    paused: true -> false",
        "Would create 0 and update 4.",
    ]
    assert len(json.loads(apply(changed, "--json").stdout)["changes"]) == 4
    assert admin.all(f"filesystem/resources/{rid(admin, f'{home}/d')}/markings") == []
    assert admin.get(f"exports/{rid(admin, f'{home}/e')}")["config"]["prefix"] == "b"
    assert apply(changed).stdout == "Nothing to change.\n"
    assert "outgate stream replay" in apply(changed.replace("n: long", "n: string"), status=1).stderr


def test_an_approval_takes_the_callers_own_rights(apply, admin, engineer, home):
    def text(path, approval=", approval: {exportsEnabled: true}"):
        configuration = f"{{type: directory, path: {engineer.id}/{path}}}"
        return f"connections: [{{name: {home}/c, configuration: {configuration}{approval}}}]"

    def is_on():
        return admin.get(f"connectivity/connections/{rid(admin, f'{home}/c')}")["exportSettings"][
            "exportsEnabled"
        ]

    assert "officer" in apply(text("a"), user=engineer, status=3).stderr
    assert not is_on()
    apply(text("a"))
    assert apply(text("a"), user=engineer).stdout == "Nothing to change.\n"
    assert is_on()
    apply(text("b"), user=engineer, status=3)
    assert not is_on()
    apply(text("c"))
    assert is_on()
    assert "withdrawn" in apply(text("d", approval="")).stdout
    assert not is_on()


def test_a_secret_is_sent_again_only_when_asked(apply, server, home, bucket):
    mode = bucket.configuration["authenticationMode"] | {"secretAccessKey": "${KEY}"}
    configuration = bucket.configuration | {"authenticationMode": mode}
    connection = {"name": f"{home}/c", "configuration": configuration, "approval": {"exportsEnabled": True}}
    text = json.dumps({"connections": [connection]})
    assert "KEY is not set" in apply(text, status=1).stderr
    apply(text, KEY="not-the-key")
    assert apply(text, KEY=bucket.secret).stdout == "Nothing to change.\n"
    server.cli("connection", "test", f"{home}/c", status=1)
    assert bucket.secret not in apply(text, "--update-secrets", KEY=bucket.secret).stdout
    server.cli("connection", "test", f"{home}/c")
    assert apply(text, KEY=bucket.secret).stdout == "Nothing to change.\n"


def test_a_label_that_moves_is_removed_last(apply, admin, folder, home):
    name = unique("marking")
    marking = admin.marking(name=name)
    admin.label(folder, marking)
    refused_on_the_way = f"connections: [{{name: {home}/c, configuration: {{type: directory, path: ..}}}}]"
    apply(f"folders: [{{name: {home}, markings: []}}]\n{refused_on_the_way}", status=1)
    assert admin.all(f"filesystem/resources/{folder}/markings") == [marking]


def test_the_creator_gives_up_roles_last(apply, admin, engineer, home):
    name, who = unique("marking"), f"[{engineer.username}]"
    text = f"""
        markings: [{{name: {name}, members: {who}, administer: {who}, use: {who}, declassify: {who}}}]
        datasets: [{{name: {home}/d, markings: [{name}], roles: {{owners: {who}}}}}]
    """
    apply(text)
    [marking] = engineer.all(f"filesystem/resources/{rid(engineer, f'{home}/d')}/markings")
    for route in ("roleAssignments", "markingMembers"):
        assert {held["principalId"] for held in admin.all(f"admin/markings/{marking}/{route}")} == {
            engineer.id
        }
    assert apply(text).stdout == "Nothing to change.\n"


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("exports: [{name: e, dataset: d, connection: c, config: {type: file}}]", "no connection"),
        ("flows: [{name: f, steps: [d]}]", "is no import or query or export"),
        ("folders: [{name: f, marking: []}]", "unknown field `marking`"),
        ("folders: [{name: f, markings: [nowhere]}]", "no marking `nowhere`"),
        ("folders: [{name: d}]", "declared twice"),
        ("folders: [{name: ../f}]", "not a name or a path"),
        ("datasets: []", "line 3"),
        ("streams: [{name: s, columns: {n: int}}]", "unknown type `int`"),
        ("schedules: [{name: s, run: [], trigger: {cron: often}}]", "five fields"),
        ("schedules: [{name: s, run: [], trigger: {cron: '@daily', updated: d}}]", "one of `cron`"),
        ("connections: [{name: c, configuration: {type: mysql, url: x, password: 31337}}]", "in quotes"),
        ("connections: [{name: c, configuration: {password: 31337", "line 3"),
        ("---\nfolders: [{name: f}]", "document"),
    ],
)
def test_a_faulty_file_changes_nothing(apply, admin, folder, home, rest, message):
    error = apply(f"folder: {home}\ndatasets: [{{name: d}}]\n{rest}\n", status=1).stderr
    assert message in error
    assert "31337" not in error
    assert admin.all(f"filesystem/folders/{folder}/children") == []


def test_names_stay_text_in_a_file_saved_on_windows(apply, admin, folder, home):
    names = ["no", "007", "1.10", "2013-01-01", "日本語"]
    lines = [f"folder: {home}", "users:", "datasets:", *(f"  - name: {name}" for name in names)]
    apply("\r\n".join(lines).encode("utf-8-sig"))
    assert {child["displayName"] for child in admin.all(f"filesystem/folders/{folder}/children")} == set(
        names
    )
    assert "declares nothing" in apply("# Nothing yet.\n", status=1).stderr


def test_an_empty_setting_is_a_change_to_a_connection(apply, admin, home):
    def declared(more):
        configuration = f"{{type: kafka, bootstrapServers: 'localhost:1'{more}}}"
        apply(f"connections:\n- name: {home}/bus\n  configuration: {configuration}")
        return admin.get(f"connectivity/connections/{rid(admin, f'{home}/bus')}")["configuration"]

    assert "tls" not in declared("")
    assert declared(", tls: {}")["tls"] == {}
    assert declared(", tls: {}, allowedTopics: []")["allowedTopics"] == []
    configuration = "{type: kafka, bootstrapServers: 'localhost:2', allowedTopics: []}"
    shown = apply(f"connections:\n- name: {home}/bus\n  configuration: {configuration}").stdout
    assert ("localhost:2" in shown, "tls: {} -> (none)" in shown, "allowedTopics" in shown) == (
        True,
        True,
        False,
    )


def test_a_schedule_changes_from_running_to_verifying(apply, admin, folder, home, directory):
    export = admin.file_export(admin.dataset(folder), admin.connection(folder, directory.configuration))
    for task in ("run", "verify"):
        apply(f"schedules:\n- {{name: {home}/nightly, {task}: [{export}]}}")
        assert admin.get(f"orchestration/schedules/{rid(admin, f'{home}/nightly')}")["task"] == task.upper()
