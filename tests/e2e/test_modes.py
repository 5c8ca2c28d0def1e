"""Every mode of a table export against every kind of transaction."""

import pytest

from tests.support import ids

# The first run has sent a (1) and b (2). Then each of these happens.
CHANGES = {
    "nothing": [],
    "append": [("APPEND", {"c.parquet": ids(3)})],
    "update that adds": [("UPDATE", {"c.parquet": ids(3)})],
    "update that replaces": [("UPDATE", {"b.parquet": ids(3)})],
    "delete": [("DELETE", ["b.parquet"])],
    "snapshot": [("SNAPSHOT", {"b.parquet": ids(2, 3)})],
    "empty snapshot": [("SNAPSHOT", {})],
    "append, then replace it": [("APPEND", {"c.parquet": ids(3)}), ("UPDATE", {"c.parquet": ids(4)})],
}
# The ids in the table after the second run, in the order above. `-` is no row; `!` is a refusal.
OUTCOMES = {
    "MIRROR":                  "12    123    123    13    1    23    -   124",
    "FULL_APPEND":             "1122  11223  11223  1123  112  1223  12  11224",
    "FULL_TRUNCATE":           "12    123    123    13    1    23    -   124",
    "INCREMENTAL":             "12    123    123    !     !    1223  12  124",
    "INCREMENTAL_TRUNCATE":    "12    3      3      !     !    23    -   4",
    "INCREMENTAL_APPEND_ONLY": "12    123    !      !     !    !     !   !",
    "UPSERT":                  "12    123    123    123   12   123   12  124",
}  # fmt: skip


@pytest.mark.parametrize("mode", OUTCOMES)
def test_each_kind_of_transaction(mode, database, engineer, folder, connect):
    connection, found = connect(database.configuration), {}
    for number, (change, transactions) in enumerate(CHANGES.items()):
        table, keys = f"t{number}", ["id"] if mode == "UPSERT" else []
        dataset = engineer.dataset(folder, {"a.parquet": ids(1), "b.parquet": ids(2)})
        export = engineer.table_export(dataset, connection, table=table, mode=mode, keyColumns=keys)
        assert engineer.run(export)["rowsWritten"] == 2
        committed = [engineer.commit(dataset, kind, files) for kind, files in transactions]

        [job] = engineer.report(engineer.start(export))["jobs"]
        found[change] = "".join(map(str, database.column(f"SELECT id FROM {table} ORDER BY id"))) or "-"
        if job["jobStatus"] == "FAILED":
            assert job["error"]["errorName"] == "TransactionNotExportable", (change, job["error"])
            assert committed[-1] in job["error"]["errorDescription"]
            assert found[change] == "12"
            found[change] = "!"
    assert found == dict(zip(CHANGES, OUTCOMES[mode].split(), strict=True))


@pytest.mark.parametrize("mode", OUTCOMES)
def test_a_first_run_sends_the_view_whatever_its_history(mode, postgres, engineer, folder, connect):
    dataset = engineer.dataset(folder, {"old.parquet": ids(9)})
    engineer.commit(dataset, "SNAPSHOT", {"a.parquet": ids(8), "b.parquet": ids(7)})
    engineer.commit(dataset, "UPDATE", {"a.parquet": ids(1)})
    engineer.commit(dataset, "DELETE", ["b.parquet"])
    engineer.commit(dataset, "APPEND", {"c.parquet": ids(2), "_SUCCESS": b""})
    keys = ["id"] if mode == "UPSERT" else []
    engineer.run(engineer.table_export(dataset, connect(postgres.configuration), mode=mode, keyColumns=keys))
    assert postgres.column("SELECT id FROM t ORDER BY id") == [1, 2]


def test_a_mirror_that_gave_up_its_claim_does_not_empty_the_table(engineer, folder, connect, postgres):
    dataset, connection = engineer.dataset(folder, {"a.parquet": ids(1)}), connect(postgres.configuration)
    export = engineer.table_export(dataset, connection)

    def run_as(mode, status):
        body = {"displayName": "out", "datasetRid": dataset, "connectionRid": connection}
        engineer.put(f"exports/{export}", body | {"config": {"type": "table", "table": "t", "mode": mode}})
        return engineer.run(export, status)

    engineer.run(export)
    engineer.commit(dataset, "APPEND", {"b.parquet": ids(2)})
    run_as("INCREMENTAL", "SUCCEEDED")
    postgres.sql("INSERT INTO t VALUES (9)")
    engineer.commit(dataset, "SNAPSHOT", {"c.parquet": ids(3)})
    assert run_as("MIRROR", "FAILED")["error"]["errorName"] == "TableTaken"
    assert 9 in postgres.column("SELECT id FROM t")
