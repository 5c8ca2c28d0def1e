"""Rows go to BigQuery once, whatever is lost on the way."""

import random

import pytest

from tests.support import ids, parquet, wait_for

QUICK_RETRIES = {"retryBackoffDuration": {"value": 10, "unit": "MILLISECONDS"}}


def rows(bigquery):
    return sorted(found for (found,) in bigquery.sql("SELECT id FROM {d}.t"))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("MIRROR", [1, 2, 2, 3]),
        ("FULL_APPEND", [1, 1, 2, 2, 2, 3]),
        ("FULL_TRUNCATE", [1, 2, 2, 3]),
        ("INCREMENTAL", [1, 2, 2, 3]),
        ("INCREMENTAL_TRUNCATE", [2, 3]),
        ("INCREMENTAL_APPEND_ONLY", [1, 2, 2, 3]),
        ("UPSERT", [1, 2, 3]),
    ],
)
def test_every_mode(mode, expected, bigquery, engineer, folder, connect):
    dataset = engineer.dataset(folder)
    engineer.commit(dataset, "APPEND", {"a": ids(1, 2)})
    keys = ["id"] if mode == "UPSERT" else []
    export = engineer.table_export(dataset, connect(bigquery.configuration), mode=mode, keyColumns=keys)
    engineer.run(export)
    engineer.commit(dataset, "APPEND", {"b": ids(2, 3)})
    engineer.run(export)
    assert (rows(bigquery), bigquery.tables()) == (expected, ["outgate_receipts", "t"])


@pytest.mark.parametrize("delivery", ["EXACTLY_ONCE", "AT_LEAST_ONCE"])
@pytest.mark.parametrize("fault", ["cut_reply", "cut_request"])
@pytest.mark.parametrize("call", ["piece", "commit"])
def test_a_load_whose_reply_is_lost_is_not_loaded_twice(
    call, fault, delivery, bigquery, engineer, folder, connect
):
    dataset, connection = engineer.dataset(folder, {"a": ids(1, 2)}), connect(bigquery.configuration)
    bigquery.proxy.fail(call, fault)
    job = engineer.run(engineer.table_export(dataset, connection, mode="INCREMENTAL", delivery=delivery))
    assert (len(job["attempts"]), len(bigquery.proxy.sent(call))) == (1, 1 if fault == "cut_reply" else 2)
    ours = [
        name.rpartition("_")[2]
        for name in bigquery.proxy.jobs
        if job["rid"].rpartition(".")[2].replace("-", "") in name
    ]
    assert ([name for name in ours if name != "receipts"], rows(bigquery)) == (["load", "commit"], [1, 2])


def test_a_large_file_goes_on_from_what_bigquery_holds(bigquery, engineer, folder, connect):
    blobs = [random.Random(number).randbytes(1 << 20) for number in range(20)]
    dataset = engineer.dataset(folder, {"a": parquet(id=list(range(20)), blob=blobs)})
    bigquery.proxy.fail("piece", "cut_request", skip=1)
    job = engineer.run(engineer.table_export(dataset, connect(bigquery.configuration)))
    assert sum(call.size for call in bigquery.proxy.sent("piece")) == job["bytesWritten"] + (4 << 20)
    assert bigquery.sql("SELECT blob FROM {d}.t WHERE id = 19") == [(blobs[19],)]


@pytest.mark.parametrize("moment", ["before_table_commit", "after_table_commit", "during"])
def test_a_killed_load_lands_once_and_leaves_no_staging_table(moment, bigquery, new_server):
    server = new_server().start(failpoints=f"{moment}=kill")
    api, proxy = server.admin, bigquery.proxy
    api.approve(connection := api.connection(folder := api.folder(), bigquery.configuration))
    export = api.table_export(api.dataset(folder, {"a": ids(1, 2)}), connection, mode="INCREMENTAL")
    if moment == "during":
        proxy.before = lambda call: (
            call.kind == "job"
            and call.path[1].endswith("_1_0_commit")
            and not proxy.held
            and proxy.fail("job", "hold")
        )
    build = api.start(export)
    if moment == "during":
        wait_for(lambda: proxy.held, "a look at the commit")
    else:
        server.process.wait_until_killed()
    server.restart()
    assert api.finish(build)["rowsWritten"] == 2
    assert (rows(bigquery), bigquery.tables()) == ([1, 2], ["outgate_receipts", "t"])
    assert len(proxy.sent("cancel")) == (moment == "during")


@pytest.mark.parametrize(
    ("kind", "reason", "message", "attempts"),
    [
        (
            "commit",
            "invalidQuery",
            "Transaction is aborted due to concurrent update against table test:d.t.",
            1,
        ),
        ("commit", "backendError", "An internal error occurred.", 2),
        ("load", "rateLimitExceeded", "Exceeded rate limits: too many table update operations.", 2),
    ],
)
def test_a_job_that_may_go_through_later_is_tried_again(
    kind, reason, message, attempts, bigquery, engineer, folder, connect
):
    export = engineer.table_export(
        engineer.dataset(folder, {"a": ids(1)}), connect(bigquery.configuration), mode="INCREMENTAL"
    )
    bigquery.proxy.job_errors[kind] = [(reason, message)]
    assert len(engineer.finish(engineer.start(export, **QUICK_RETRIES))["attempts"]) == attempts
    assert (rows(bigquery), bigquery.tables()) == ([1], ["outgate_receipts", "t"])


def test_a_load_that_bigquery_refuses_changes_nothing(bigquery, engineer, folder, connect):
    dataset = engineer.dataset(folder, {"a": ids(1)})
    engineer.run(export := engineer.table_export(dataset, connect(bigquery.configuration)))
    engineer.commit(dataset, "SNAPSHOT", {"b": ids(2)})
    denial = "Access Denied: Table test:d.t: Permission bigquery.tables.updateData denied on table test:d.t."
    for kind in ("load", "commit"):
        bigquery.proxy.job_errors[kind] = [("accessDenied", denial)]
        assert "roles/bigquery.dataEditor" in engineer.run(export, "FAILED")["error"]["errorDescription"]
        assert (rows(bigquery), bigquery.tables()) == ([1], ["outgate_receipts", "t"])


def test_marked_rows_need_clearance(bigquery, admin, engineer, officer, folder, connect):
    engineer.label(dataset := engineer.dataset(folder, {"a": ids(1)}), admin.marking(engineer, officer))
    export = engineer.table_export(dataset, connect(bigquery.configuration))
    bigquery.proxy.requests.clear()
    assert (len(engineer.run_denied(export)), bigquery.proxy.requests) == (1, [])


def test_the_command_line_exports_in_parts(bigquery, server, engineer, officer, folder):
    def outgate(*arguments):
        return server.cli(*arguments, user=engineer).stdout

    place, dataset = (
        engineer.get(f"filesystem/resources/{folder}")["path"],
        engineer.dataset(folder, {"a": ids(1), "b": ids(2)}),
    )
    outgate(
        "connection",
        "add",
        f"{place}/bq",
        "bigquery://test",
        "--endpoint",
        bigquery.proxy.url,
        "--location",
        bigquery.location,
    )
    server.cli("connection", "allow", f"{place}/bq", user=officer)
    outgate(
        "export",
        "create",
        "out",
        "--dataset",
        dataset,
        "--to",
        "bq",
        "--table",
        f"{bigquery.name}.t",
        "--create-table",
        "--parallelism",
        "2",
    )
    assert f"Would create the table {bigquery.name}.t." in outgate("export", "plan", "out")
    assert "sent 2 rows" in outgate("export", "run", "out")
    assert (
        rows(bigquery),
        outgate("connection", "explore", "bq", "--schema", bigquery.name).split()[-1],
    ) == ([1, 2], "t")
