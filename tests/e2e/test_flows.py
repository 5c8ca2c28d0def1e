"""Steps that run in order, as the jobs of one build."""

import csv
import io
from collections import Counter
from datetime import datetime

import pyarrow.parquet
import pytest

from tests.support import DATA, FLIGHTS, Directory, Stall, ids, refused

JOIN = """
    SELECT p.manufacturer, count(*) AS flights, sum(f.distance) AS miles
    FROM flights f JOIN planes p ON f.tailnum = p.tailnum GROUP BY p.manufacturer
"""


def statuses(user, build):
    return [job["jobStatus"] for job in user.report(build)["jobs"]]


def run(user, flow):
    return user.post(f"flows/{flow}/run")["rid"]


def by_manufacturer(months):
    with (DATA / "planes.csv").open() as file:
        makers = {plane["tailnum"]: plane["manufacturer"] for plane in csv.DictReader(file)}
    flights, miles = Counter(), Counter()
    for month in months:
        for flight in pyarrow.parquet.read_table(month, columns=["tailnum", "distance"]).to_pylist():
            if maker := makers.get(flight["tailnum"]):
                flights[maker] += 1
                miles[maker] += flight["distance"]
    return sorted((maker, flights[maker], miles[maker]) for maker in flights)


def test_a_new_month_is_joined_and_exported_with_no_ones_help(
    admin, engineer, folder, postgres, bucket, connect
):
    flights = engineer.dataset(folder, {FLIGHTS[0].name: FLIGHTS[0]})
    planes = engineer.dataset(folder, {"planes.csv": DATA / "planes.csv"}, "planes")
    names = (DATA / "planes.csv").read_text().partition("\n")[0].split(",")
    fields = [{"name": name, "type": "STRING", "nullable": True} for name in names]
    engineer.put(
        f"datasets/{planes}/putSchema", {"schema": {"fieldSchemaList": fields}, "dataframeReader": "CSV"}
    )
    result = engineer.dataset(folder, name="by manufacturer")
    body = {"displayName": "join", "sql": JOIN, "inputs": {"flights": flights, "planes": planes}}
    body |= {
        "outputDatasetRid": result,
        "placement": "REPLACE",
        "format": "CSV",
        "fileName": "makers-{date}.csv",
    }
    flow = engineer.flow(
        engineer.post("queries", body)["rid"],
        engineer.table_export(result, connect(postgres.configuration)),
        engineer.file_export(result, connect(bucket.configuration), mirrorDeletes=True),
    )
    schedule = engineer.schedule(flow, {"type": "datasetUpdated", "datasetRid": flights})

    def append(month):
        engineer.commit(flights, "APPEND", {FLIGHTS[month].name: FLIGHTS[month]})
        return engineer.report(engineer.firings(schedule, month)[-1]["buildRid"])

    for month in (1, 2):
        report, expected = append(month), by_manufacturer(FLIGHTS[: month + 1])
        assert (report["status"], report["scheduleRid"]) == ("SUCCEEDED", schedule), report
        assert sorted(postgres.sql("SELECT manufacturer, flights, miles FROM t")) == expected
        [(name, content)] = bucket.files().items()
        days = {datetime.fromisoformat(report[time]).date() for time in ("createdTime", "finishedTime")}
        assert name in {f"makers-{day}.csv" for day in days}
        header, *rows = csv.reader(io.StringIO(content.decode()))
        assert header == ["manufacturer", "flights", "miles"]
        assert sorted((maker, int(count), int(miles)) for maker, count, miles in rows) == expected

    engineer.label(planes, admin.marking(engineer))
    jobs = append(3)["jobs"]
    assert [job["jobStatus"] for job in jobs] == ["SUCCEEDED", "FAILED", "DID_NOT_RUN"]
    [denial] = jobs[1]["error"]["parameters"]["denials"]
    assert [hop["name"] for hop in denial["path"]] == ["by manufacturer", "planes"]


@pytest.fixture
def steps(engineer, folder, postgres, connect):
    """Three exports that append to the tables a, t and c. The table t is not created."""
    dataset, connection = engineer.dataset(folder, {"a.parquet": ids(1)}), connect(postgres.configuration)
    settings = ({"table": table, "createTable": table != "t", "mode": "FULL_APPEND"} for table in "atc")
    return [engineer.table_export(dataset, connection, **config) for config in settings]


def test_a_failed_flow_runs_again_from_the_step_that_failed(engineer, postgres, steps):
    flow = engineer.flow(*steps, archiveAfterRun=True)
    failed = run(engineer, flow)
    assert statuses(engineer, failed) == ["SUCCEEDED", "FAILED", "DID_NOT_RUN"]
    assert not engineer.get(f"flows/{flow}")["archived"]
    postgres.sql("CREATE TABLE t (id bigint)")
    again = engineer.post(f"orchestration/builds/{failed}/rerun")["rid"]
    assert statuses(engineer, again) == ["SUCCEEDED"] * 2
    assert [postgres.value(f"SELECT count(*) FROM {table}") for table in "atc"] == [1, 1, 1]
    assert [build["rid"] for build in engineer.all(f"flows/{flow}/builds")] == [again, failed]
    with refused((400, 409)):
        engineer.post(f"orchestration/builds/{again}/rerun")

    assert engineer.get(f"flows/{flow}")["archived"]
    with refused((400, 409), saying="archived"):
        run(engineer, flow)
    engineer.post(f"flows/{flow}/unarchive")
    assert statuses(engineer, engineer.start(flow)) == ["SUCCEEDED"] * 3


def test_a_step_waits_for_the_one_before_and_a_cancel_ends_the_rest(engineer, postgres, steps):
    stall = Stall(postgres)
    build = run(engineer, engineer.flow(*steps))
    stall.wait_for_a_load()
    jobs = engineer.all(f"orchestration/builds/{build}/jobs")
    assert [job["jobStatus"] for job in jobs] == ["SUCCEEDED", "RUNNING", "WAITING"]
    engineer.post(f"orchestration/builds/{build}/cancel")
    assert engineer.report(build)["status"] == "CANCELED"
    assert postgres.value("SELECT to_regclass('c')") is None


def test_a_flow_has_one_to_a_hundred_steps_that_can_run(engineer, folder, directory, connect):
    dataset = engineer.dataset(folder)
    export = engineer.file_export(dataset, connect(directory.configuration))
    longest = engineer.flow(*[export] * 100)
    assert statuses(engineer, run(engineer, longest)) == ["SUCCEEDED"] * 100
    for steps in ([], [export] * 101, [dataset], [longest]):
        with refused((400, 404)):
            engineer.flow(*steps)


def test_a_step_that_the_reader_may_not_see_is_redacted(admin, engineer, folder, directory, connect):
    connection = connect(directory.configuration)
    hidden = admin.export(
        admin.dataset(admin.folder()), connection, {"type": "file", "prefix": "secret"}, "secret"
    )
    flow = admin.flow(admin.file_export(admin.dataset(folder), connection), hidden)
    report = engineer.report(run(admin, flow))
    assert [job["jobStatus"] for job in report["jobs"]] == ["SUCCEEDED"] * 2
    assert ("secret" in str(report), hidden in str(report)) == (False, False)
    with refused((403, 404)):
        run(engineer, flow)


@pytest.mark.parametrize("ending", ["fails", "aborts", "is canceled", "is stopped"])
def test_the_largest_build_ends_each_job_once(ending, new_server):
    server = new_server().start("--workers", "0")
    admin, directory = server.admin, Directory(server.local_root)
    folder = admin.folder()
    denied = admin.file_export(admin.dataset(folder), admin.connection(folder, directory.configuration))
    flows = [admin.flow(*[denied] * 100) for _ in range(10)]
    too_many = {"target": {"type": "manual", "targetRids": [*flows, denied]}}
    for route, body in (("builds/create", too_many), ("schedules", {"action": too_many})):
        with refused(400, "TooManyBuildTargets", saying="1000 jobs"):
            admin.post(f"orchestration/{route}", body)

    build = admin.start(*flows, abortOnFailure=ending == "aborts")
    if ending == "is canceled":
        admin.post(f"orchestration/builds/{build}/cancel")
    elif ending == "is stopped":
        admin.post(f"exports/{denied}/stop")
    else:
        server.worker()
    failed = {"fails": 10, "aborts": 1}.get(ending, 0)
    assert Counter(statuses(admin, build)) == Counter(FAILED=failed, CANCELED=10 - failed, DID_NOT_RUN=990)
    events = admin.all("audit/events", resource=build, pageSize=1000)
    assert Counter(event["name"] for event in events)["jobFinished"] == 1000


def test_deleting_a_flow_cancels_its_waiting_steps(new_server):
    admin = new_server().start("--workers", "0").admin
    folder = admin.folder()
    connection = admin.connection(folder, {"type": "directory", "path": "out"})
    build = admin.start(flow := admin.flow(admin.file_export(admin.dataset(folder), connection)))
    admin.delete(f"flows/{flow}")
    admin.finish(build, "CANCELED")
