"""Rows come from BigQuery once each, with their values, and leave nothing behind."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import FLIGHTS, Bigquery, Directory, ids, parquet, refused, wait_for
from tests.support.bigquery_rules import RefusedError

ID = {"name": "id", "type": "INTEGER"}


@pytest.fixture
def connection(bigquery, connect):
    return connect(bigquery.configuration)


@pytest.fixture
def bucket_name(bigquery, gcs):
    bigquery.proxy.bucket_locations[gcs.name] = bigquery.location.upper()
    return gcs.name


@pytest.fixture
def importing(engineer, folder, connection):
    def make(placement=None, **config):
        dataset = engineer.dataset(folder)
        return engineer.bigquery_import(connection, dataset, placement, **config), dataset

    return make


@pytest.fixture
def numbers(bigquery):
    bigquery.sql("CREATE TABLE {d}.numbers AS SELECT id FROM UNNEST(GENERATE_ARRAY(1, 25)) AS id")
    bigquery.proxy.page_rows = bigquery.proxy.file_rows = 10


def in_order(table):
    return table.sort_by([(name, "ascending") for name in table.column_names])


@pytest.mark.timeout(1200)
def test_the_flights_go_out_and_come_back_equal(
    bigquery, gcs, bucket_name, engineer, folder, connection, importing
):
    original = pyarrow.concat_tables(pyarrow.parquet.read_table(file) for file in FLIGHTS)
    flights = engineer.dataset(folder, {file.name: file for file in FLIGHTS})
    assert engineer.run(engineer.table_export(flights, connection, table="flights"))["rowsWritten"] == len(
        original
    )
    assert bigquery.sql("SELECT COUNT(*), SUM(distance) FROM {d}.flights") == [
        (len(original), sum(original["distance"].to_pylist()))
    ]
    through_gcs = {"gcsBucket": bucket_name, "gcsPathPrefix": "tmp"}
    query = {"query": "SELECT * FROM flights -- all of them"}
    for config in [{"table": "flights"}, query, {"table": "flights", **through_gcs}, query | through_gcs]:
        bigquery.proxy.requests.clear()
        rid, dataset = importing(**config)
        assert engineer.run_import(rid)["warnings"] == []
        assert in_order(engineer.table(dataset).cast(original.schema)) == in_order(original)
        reads = [
            call
            for call in bigquery.proxy.requests
            if call.query.get("alt") == "media" or "pageToken" in call.query
        ]
        assert (len(reads) > 1, len(bigquery.proxy.sent("extract"))) == (True, "gcsBucket" in config)
        assert (bigquery.tables(), gcs.files()) == (["flights", "outgate_receipts"], {})
    temporary = [patch for name, patch in bigquery.proxy.table_patches.items() if "outgate_temp_" in name]
    assert [bool(patch["expirationTime"]) for patch in temporary] == [True, True]


@pytest.mark.usefixtures("numbers")
@pytest.mark.parametrize("fault", ["query", "extract", "download", "cancel", "kill"])
def test_nothing_temporary_is_left_after_a_failure(fault, bigquery, gcs, bucket_name, new_server):
    failpoints = {"kill": "after_import_rows=kill", "cancel": "after_import_rows=sleep:60000"}
    server = new_server().start(failpoints=failpoints.get(fault, ""))
    api, proxy = server.admin, bigquery.proxy
    dataset = api.dataset(folder := api.folder())
    connection = api.connection(folder, bigquery.configuration)
    rid = api.bigquery_import(connection, dataset, query="SELECT * FROM numbers", gcsBucket=bucket_name)
    proxy.job_errors[fault] = [("invalid", "It went wrong.")]
    if fault == "download":
        proxy.before = lambda call: (
            call.query.get("alt") and proxy.fail("storage", RefusedError(403, "forbidden", "No.").reply)
        )
    build = api.start(rid, retryCount=0)
    if fault == "cancel":
        wait_for(lambda: api.get(f"orchestration/builds/{build}/report")["jobs"][0]["rowsWritten"], "rows")
        api.post(f"orchestration/builds/{build}/cancel")
    if fault == "kill":
        server.process.wait_until_killed()
        assert (len(bigquery.tables()), len(gcs.files())) == (2, 3)
        server.start()
    api.finish(build, {"kill": "SUCCEEDED", "cancel": "CANCELED"}.get(fault, "FAILED"))
    assert (bigquery.tables(), gcs.files()) == (["numbers"], {})
    assert len(api.contents(dataset)) == (fault == "kill")


@pytest.mark.parametrize("way", ["direct", "gcs"])
def test_an_incremental_import_brings_every_row_once(way, bigquery, bucket_name, new_server, store):
    bigquery.create("log", [ID, {"name": "Updated Timestamp", "type": "TIMESTAMP"}])
    server, expected = new_server(store).start(), []
    api = server.admin
    dataset = api.dataset(folder := api.folder())
    config = {"query": "SELECT * FROM log;", "gcsBucket": bucket_name} if way == "gcs" else {"table": "log"}
    connection = api.connection(folder, bigquery.configuration)
    rid = api.bigquery_import(connection, dataset, incrementalColumn="Updated Timestamp", **config)

    def add(*rows):
        times = {micros: f"TIMESTAMP '2024-01-01 00:00:00.{micros:06}+00'" for _, micros in rows if micros}
        bigquery.sql(
            "INSERT INTO {d}.log VALUES " + ", ".join(f"({it}, {times.get(at, 'NULL')})" for it, at in rows)
        )
        expected.extend(it for it, _ in rows)
        return len(rows)

    assert add((1, 1), (2, 2), (3, None)) == api.run_import(rid)["rowsWritten"]
    # A late tie, a twin of a row that has come, and a late null.
    assert add((4, 2), (2, 2), (5, None)) == api.run_import(rid)["rowsWritten"]
    count = add((6, 2), (7, 3), (8, 999_999))
    server.restart(failpoints="before_import_commit=kill")
    build = api.start(rid)
    server.process.wait_until_killed()
    server.start()
    assert api.finish(build)["rowsWritten"] == count
    assert (
        add((9, 999_999))
        == len(api.post(f"imports/{rid}/preview", {})["rows"])
        == api.run_import(rid)["rowsWritten"]
    )
    assert "outputTransactionRid" not in api.run_import(rid)["import"]
    assert sorted(api.table(dataset)["id"].to_pylist()) == sorted(expected)

    query = bigquery.proxy.sent("query")[-1].json["configuration"]["query"]
    assert "`Updated Timestamp` >= @outgate_cursor" in query["query"]
    assert query["queryParameters"][0]["parameterValue"] == {"value": "2024-01-01 00:00:00.999999+00:00"}


HIGHEST = Decimal("578960446186580977117854925043439539266.34992332820282019728792003956564819967")
LOWEST = Decimal("-578960446186580977117854925043439539266.34992332820282019728792003956564819968")
LEGS = {
    "name": "legs",
    "type": "RECORD",
    "mode": "REPEATED",
    "fields": [{"name": "seen", "type": "TIMESTAMP", "mode": "REPEATED"}],
}
EVERY_TYPE = {
    "STRING": ['"a"\n\\ 日本', ""],
    "BYTES": [b"\x00\xff", b""],
    "INTEGER": [2**63 - 1, -(2**63)],
    "FLOAT": [5e-324, float("-inf")],
    "NUMERIC": [Decimal("99999999999999999999999999999.999999999"), Decimal("-0.000000001")],
    "BIGNUMERIC": [HIGHEST, LOWEST],
    "BOOLEAN": [True, False],
    "TIMESTAMP": [datetime(9999, 12, 31, 23, 59, 59, 999999, UTC), datetime(1, 1, 1, tzinfo=UTC)],
    "DATE": [date.max, date.min],
    "TIME": [time.max, time.min],
    "DATETIME": [datetime.fromisoformat("9999-12-31T23:59:59.999999"), datetime.fromisoformat("0001-01-01")],
    "GEOGRAPHY": ["POINT(139.7 35.6)", "GEOMETRYCOLLECTION EMPTY"],
    "JSON": ['{"a":[1,null]}', '"text"'],
    "INTERVAL": ["1-2 3 4:5:6.000001", "0-0 0 0:0:0"],
    "RANGE": ["[2024-01-01, UNBOUNDED)", "[2024-01-01, 2024-02-01)"],
}
TRIPS = [
    [{"name": "x", "legs": [{"seen": EVERY_TYPE["TIMESTAMP"]}, {"seen": []}]}, {"name": None, "legs": []}],
    [],
]


@pytest.mark.parametrize("way", ["microseconds", "seconds", "gcs"])
def test_every_type_keeps_its_value_out_and_back(
    way, bigquery, bucket_name, engineer, folder, connection, importing, directory
):
    kinds = [kind for kind in EVERY_TYPE if (kind, way) != ("RANGE", "gcs")]
    fields = [
        {"name": f"a_{kind}", "type": kind}
        | ({"rangeElementType": {"type": "DATE"}} if kind == "RANGE" else {})
        for kind in kinds
    ]
    trips = {
        "name": "trips",
        "type": "RECORD",
        "mode": "REPEATED",
        "fields": [{"name": "name", "type": "STRING"}, LEGS],
    }
    bigquery.create("t", [ID, *fields, trips])
    rows = [
        {"id": n, **{f"a_{kind}": [*EVERY_TYPE[kind], None][n] for kind in kinds}, "trips": [*TRIPS, []][n]}
        for n in range(3)
    ]
    # No Parquet writer but Outgate's takes a 77th digit, so the rows start as text.
    lines = (json.dumps(row | {"a_BYTES": {0: "AP8=", 1: ""}.get(row["id"])}, default=str) for row in rows)
    directory.write("a.jsonl", "\n".join(lines).replace("-Infinity", '"-Infinity"').encode())
    as_text = {"JSON": "STRING", "INTERVAL": "STRING", "RANGE": "STRING"}
    schema = [ID, *({"name": f"a_{kind}", "type": as_text.get(kind, kind)} for kind in kinds), trips]
    source = engineer.dataset(folder)
    engineer.run_import(
        engineer.file_import(engineer.connection(folder, directory.configuration), source, schema=schema)
    )
    engineer.run(engineer.table_export(source, connection))
    assert bigquery.sql("SELECT a_BIGNUMERIC, a_NUMERIC, trips FROM {d}.t ORDER BY id") == [
        (row["a_BIGNUMERIC"], row["a_NUMERIC"], row["trips"]) for row in rows
    ]

    bigquery.proxy.has_integer_timestamps = way != "seconds"
    rid, dataset = importing(table="t", **({"gcsBucket": bucket_name} if way == "gcs" else {}))
    engineer.run_import(rid)
    [content] = engineer.contents(dataset).values()
    found = sorted(
        pyarrow.parquet.read_table(pyarrow.BufferReader(content)).to_pylist(), key=lambda row: row["id"]
    )
    found[0]["a_JSON"] = found[0]["a_JSON"].replace(" ", "")
    assert found == rows


@pytest.mark.parametrize(
    ("patch", "column", "config", "saying"),
    [
        (
            {"type": "VIEW"},
            "STRING",
            {"table": "t"},
            "is a view, which cannot be read as a table. Import it by a query",
        ),
        ({"type": "MATERIALIZED_VIEW"}, "STRING", {"table": "t"}, "is a materialized view"),
        ({"type": "EXTERNAL"}, "STRING", {"table": "t"}, "is an external table"),
        (
            {"requirePartitionFilter": True},
            "STRING",
            {"table": "t"},
            "requires a partition filter. Import it by a query",
        ),
        (
            {},
            "RANGE",
            {"table": "t", "gcsBucket": "near"},
            "is a RANGE, which BigQuery cannot extract to GCS as JSON",
        ),
        ({}, "STRING", {"table": "t", "gcsBucket": "far"}, "is in US, and the dataset in asia-northeast1"),
        ({}, "INTERVAL", {"query": "SELECT v FROM t", "useLegacySql": True}, "Legacy SQL cannot read"),
        ({}, "STRING", {"query": "DELETE FROM t WHERE TRUE"}, "An import runs one SELECT"),
        ({}, "STRING", {"query": "SELECT 1; DROP TABLE t"}, "An import runs one SELECT"),
        ({}, "STRING", {"table": "t", "incrementalColumn": "v"}, "neither INTEGER nor TIMESTAMP"),
        ({}, "STRING", {"table": "t", "timeColumn": "v"}, "Correct `timeColumn`"),
        ({}, "STRING", {"table": "t", "addTime": "V"}, "has a column `V` already"),
        ({}, "STRING", {"table": "absent"}, "does not exist"),
    ],
)
def test_a_known_limit_is_explained_before_any_job_runs(
    patch, column, config, saying, bigquery, gcs, engineer, importing
):
    bigquery.create("t", [{"name": "v", "type": column}], **patch)
    if where := config.get("gcsBucket"):
        bigquery.proxy.bucket_locations[gcs.name] = {"near": "ASIA-NORTHEAST1", "far": "US"}[where]
        config = config | {"gcsBucket": gcs.name}
    assert saying in engineer.run_import(importing(**config)[0], "FAILED")["error"]["errorDescription"]
    assert bigquery.proxy.jobs == {}


@pytest.mark.usefixtures("numbers")
@pytest.mark.parametrize(
    ("status", "reason", "message", "saying"),
    [
        (
            403,
            "accessDenied",
            "Access Denied: Project test: User does not have bigquery.jobs.create permission "
            "in project test.",
            "bigquery.jobs.create. Grant it roles/bigquery.jobUser",
        ),
        (
            403,
            "accessDenied",
            "Access Denied: Table test:d.t: User does not have permission to query table test:d.t.",
            "bigquery.tables.getData. Grant it roles/bigquery.dataViewer",
        ),
        (
            400,
            "invalidQuery",
            "Cannot query over table 'd.t' without a filter over column(s) 'day' "
            "that can be used for partition elimination",
            "requires a partition filter",
        ),
    ],
)
def test_a_refusal_of_a_query_names_its_remedy(
    status, reason, message, saying, bigquery, engineer, importing
):
    bigquery.proxy.fail("dry", RefusedError(status, reason, message).reply)
    job = engineer.run_import(importing(query="SELECT * FROM numbers")[0], "FAILED")
    assert (saying in job["error"]["errorDescription"], len(job["attempts"])) == (True, 1)


def test_a_wrong_location_is_named(bigquery, engineer, connect):
    test = engineer.post(
        f"connectivity/connections/{connect(bigquery.configuration | {'location': 'EU'})}/test"
    )
    assert "is in asia-northeast1" in test["problem"]["description"]


@pytest.mark.usefixtures("numbers")
def test_rate_limits_lost_replies_and_slow_jobs_pass_within_one_attempt(bigquery, engineer, importing):
    proxy = bigquery.proxy
    proxy.jobs.clear()
    proxy.fail("other", RefusedError(403, "rateLimitExceeded", "Exceeded rate limits.").reply, times=2)
    proxy.job_errors["query"] = [("rateLimitExceeded", "Exceeded rate limits: too many concurrent queries.")]
    proxy.fail("query", "cut_reply", skip=1)
    # The look that follows the lost reply comes too early, so the job is sent again and meets its own id.
    proxy.fail("job", RefusedError(404, "notFound", "Not found: Job").reply, skip=1)
    proxy.fail("results", "cut_reply", skip=2)
    rid, dataset = importing(query="SELECT * FROM numbers ORDER BY id DESC")
    assert len(engineer.run_import(rid)["attempts"]) == 1
    assert engineer.table(dataset)["id"].to_pylist() == list(range(25, 0, -1))
    assert (len(proxy.jobs), len([call for call in proxy.sent("query") if "outgate" in str(call.json)])) == (
        2,
        3,
    )


@pytest.mark.usefixtures("numbers")
def test_a_job_that_fails_inside_a_good_reply_fails_the_import(bigquery, engineer, importing, auditor):
    bigquery.proxy.job_errors["query"] = [("invalidQuery", "Bad int64 value: swordfish")]
    rid, dataset = importing("REPLACE", table="numbers")
    job = engineer.run_import(rid, "FAILED")
    assert "swordfish" in job["error"]["errorDescription"]
    assert "swordfish" not in str(auditor.report(job["buildRid"]))
    assert engineer.all(f"datasets/{dataset}/transactions") == []


@pytest.mark.usefixtures("numbers")
@pytest.mark.parametrize(
    ("placement", "after_all", "after_none"),
    [("APPEND", 50, 50), ("REPLACE", 25, 0), ("REPLACE_ON_NEW_DATA", 25, 25)],
)
def test_placements(placement, after_all, after_none, bigquery, engineer, importing):
    rid, dataset = importing(placement, table="numbers")
    engineer.run_import(rid), engineer.run_import(rid)
    assert len(engineer.table(dataset)) == after_all
    bigquery.sql("DELETE FROM {d}.numbers WHERE TRUE")
    engineer.run_import(rid)
    assert (len(table := engineer.table(dataset)), table.column_names) == (after_none, ["id"])


def test_rows_are_filed_by_their_day_in_a_zone(bigquery, engineer, importing):
    times = ", ".join(f"TIMESTAMP '2024-01-01 {at}+00'" for at in ("14:59:59", "15:00:00", "00:00:00"))
    times += ", NULL"
    rid, dataset = importing(
        query=f"SELECT t FROM UNNEST([{times}]) AS t", timeColumn="t", timeZone="Asia/Tokyo", addTime="time"
    )
    before = datetime.now(UTC).replace(microsecond=0)
    engineer.run_import(rid)
    folders = [path.partition("/")[0] for path in engineer.contents(dataset)]
    assert folders == ["t_day=2024-01-01", "t_day=2024-01-02", "t_day=__HIVE_DEFAULT_PARTITION__"]
    table = engineer.table(dataset)
    assert table["t_day"].to_pylist() == ["2024-01-01", "2024-01-01", "2024-01-02", None]
    [stamp] = set(table["time"].to_pylist())
    assert before <= stamp <= datetime.now(UTC)


def test_marked_rows_that_come_back_are_marked_and_stay_out_of_gcs(
    bigquery, bucket_name, admin, engineer, officer, folder, connect, importing, server
):
    marking, dataset = admin.marking(engineer, officer), engineer.dataset(folder, {"a": ids(1)})
    engineer.label(dataset, marking)
    engineer.run(engineer.table_export(dataset, connect(bigquery.configuration, marking), table="people"))
    elsewhere = connect(Directory(server.local_root).configuration)
    for config in [
        {"table": "people"},
        {"query": "SELECT id + 1 AS n FROM people", "gcsBucket": bucket_name},
    ]:
        rid, back = importing(**config)
        assert len(engineer.run_import(rid)["warnings"]) == ("gcsBucket" in config)
        assert [
            denial["label"]["id"] for denial in engineer.run_denied(engineer.file_export(back, elsewhere))
        ] == [marking]
    assert bigquery.proxy.sent("extract") == []
    rid, clean = importing(query="SELECT 1 AS n")
    engineer.run_import(rid), engineer.run(engineer.file_export(clean, elsewhere))

    outsider = admin.user("outsider")
    admin.grant(folder, outsider.id, "editor")
    unsaved = {"connection": {"parentFolderRid": folder, "configuration": bigquery.configuration}}
    for user in (outsider, admin.user("stranger")):
        with refused((403, 404)):
            user.post("imports/preview", unsaved | {"config": {"type": "bigquery", "table": "people"}})
    assert outsider.post(
        "imports/preview", unsaved | {"config": {"type": "bigquery", "query": "SELECT 1 AS n"}}
    )["rows"] == [["1"]]


TD_FILE = """\
in:
  type: bigquery
  auth_method: json_key
  json_keyfile:
    content: |
      {key}
  project_id: test
  dataset: {dataset}
  import_type: query
  import_type: query
  query: |-
    SELECT id, twice(id) AS double_id
    FROM {dataset}.numbers;
  udf:
    - function: |
        CREATE TEMP FUNCTION twice(x INT64) AS (x * 2);
  use_legacy_sql: false
  location: UNSPECIFIED
  incremental: true
  incremental_column: id
  gcs_bucket: {bucket}
  gcs_path_prefix: td/tmp
filters:
  - type: add_time
    from_value: {{mode: upload_time}}
    to_column: {{name: time}}
out:
  mode: append
"""


@pytest.mark.usefixtures("numbers")
def test_a_treasure_data_file_works_as_it_is(bigquery, gcs, bucket_name, new_server):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = json.dumps(
        {"type": "service_account", "client_email": "td@test.example", "private_key": pem.decode()}
    )
    server = new_server().start()
    api, file, text = (
        server.admin,
        server.folder / "load.yml",
        TD_FILE.format(key=key, dataset=bigquery.name, bucket=bucket_name),
    )
    from_td = ["--from-td", file, "--endpoint", bigquery.proxy.url]
    file.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert "double_id" in server.cli("import", "preview", *from_td).stdout
    assert api.all("connectivity/connections") == []

    options = ["--cron", "0 2 * * *", "--timezone", "Asia/Tokyo", "--delay", "30", "--time-column", "time"]
    server.cli("import", "create", "daily", *from_td, "--dataset", "numbers", *options)
    bigquery.proxy.requests.clear()
    bigquery.proxy.fail("dry", RefusedError(401, "authError", "The token has expired.").reply)
    assert "imported 25 rows" in server.cli("schedule", "run", "daily-schedule").stdout
    assert all(call.headers["authorization"].startswith("Bearer ey") for call in bigquery.proxy.requests)
    assert "nothing new" in server.cli("import", "run", "daily").stdout
    assert "id,double_id,time,time_day" in server.cli("dataset", "read", "numbers").stdout
    [schedule] = api.all("orchestration/schedules")
    assert (schedule["trigger"]["timeZone"], schedule["trigger"]["delaySeconds"], gcs.files()) == (
        "Asia/Tokyo",
        30,
        {},
    )
    assert not any(
        pem.splitlines()[3] in path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file()
    )

    for wrong, saying in [
        (text.replace("import_type: query", "import_type: table", 1), "`import_type` is given twice"),
        (text.replace("upload_time", "fixed_time"), "only one add_time"),
        (text.replace("  incremental_column: id\n", ""), "needs `incremental_column`"),
        (text.replace("  project_id", "project_id"), "line"),
    ]:
        file.write_text(wrong)
        said = server.cli("import", "preview", *from_td, status=1).stderr
        assert (saying in said, "PRIVATE KEY" in said) == (True, False), said


def test_an_import_is_a_step_of_a_flow(bigquery, engineer, folder, connection, importing):
    source = engineer.dataset(folder, {"a": parquet(id=[1, 2])})
    rid, dataset = importing(table="t")
    steps = [
        engineer.table_export(source, connection),
        rid,
        engineer.table_export(dataset, connection, table="u"),
    ]
    assert engineer.report(engineer.start(engineer.flow(*steps)))["status"] == "SUCCEEDED"
    assert bigquery.sql("SELECT id FROM {d}.u ORDER BY id") == [(1,), (2,)]


def test_a_cursor_is_not_carried_to_another_dataset(bigquery, engineer, importing):
    bigquery.create("t", [ID])
    bigquery.sql("INSERT INTO {d}.t VALUES (9)")
    rid, dataset = importing(table="t", incrementalColumn="id")
    engineer.run_import(rid)
    with Bigquery() as other:
        other.create("t", [ID])
        other.sql("INSERT INTO {d}.t VALUES (1)")
        saved = engineer.get(f"imports/{rid}")
        body = {field: saved[field] for field in ("displayName", "connectionRid", "datasetRid")}
        body["config"] = saved["config"] | {"dataset": other.configuration["dataset"]}
        engineer.put(f"imports/{rid}", body)
        assert engineer.run_import(rid, "FAILED")["error"]["errorName"] == "ImportSourceChanged"
        engineer.post(f"imports/{rid}/reset")
        engineer.run_import(rid)
    assert sorted(engineer.table(dataset)["id"].to_pylist()) == [1, 9]


def test_its_sql_is_only_for_those_who_may_see_the_dataset(admin, engineer, auditor, folder, importing):
    rid, dataset = importing(query="SELECT 'hush' AS word")
    engineer.run_import(rid)
    engineer.label(dataset, admin.marking(engineer))
    admin.grant(folder, (viewer := admin.user("viewer")).id, "viewer")
    assert "hush" in str(engineer.all(f"imports/{rid}/builds"))
    seen = [viewer.all(f"imports/{rid}/builds"), auditor.all("audit/events", resource=dataset)]
    assert all(seen) and "hush" not in str(seen)
