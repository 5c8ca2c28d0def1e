"""What the next run does about a load that failed, or that committed without its job hearing of it."""

import pytest

from tests.support import ids

STORED = "SELECT id FROM t ORDER BY id"


class Export:
    """On a server that has no worker."""

    def __init__(self, server, postgres, files, **config):
        self.server, self.admin, self.postgres = server.start("--workers", "0"), server.admin, postgres
        folder = self.admin.folder()
        self.dataset = self.admin.dataset(folder, files)
        self.connection = self.admin.connection(folder, postgres.configuration)
        self.admin.approve(self.connection)
        self.rid = self.admin.table_export(self.dataset, self.connection, **config)

    def crash_after_a_commit(self):
        build = self.admin.start(self.rid)
        self.server.worker(failpoints="after_table_commit=kill").wait_until_killed()
        return build

    def fail_after_a_commit(self):
        """The job's second attempt may not use the edited connection, so it cannot read the receipt."""
        build = self.crash_after_a_commit()
        self.admin.repoint(self.connection, self.postgres.configuration | {"allowedSchemas": ["public"]})
        self.server.worker()
        job = self.admin.finish(build, "FAILED")
        assert self.delivery(job)["status"] == "INCOMPLETE"
        return job

    def delivery(self, job):
        return next(found for found in self.admin.all("deliveries") if found["jobRid"] == job["rid"])


def test_a_mirror_takes_back_the_rows_of_a_commit_in_doubt(new_server, postgres):
    export = Export(new_server(), postgres, {"a.parquet": ids(1)})
    admin, worker = export.admin, export.server.worker()
    admin.run(export.rid)
    worker.stop()
    admin.commit(export.dataset, "APPEND", {"b.parquet": ids(2)})
    job = export.fail_after_a_commit()
    admin.commit(export.dataset, "DELETE", ["b.parquet"])
    admin.run(export.rid)
    assert (postgres.column(STORED), export.delivery(job)["status"]) == ([1], "DELIVERED")


def test_a_commit_that_landed_is_confirmed_after_a_reset(new_server, postgres):
    export = Export(new_server(), postgres, {"a.parquet": ids(1, 2)})
    job = export.fail_after_a_commit()
    export.admin.post(f"exports/{export.rid}/reset", {})
    export.admin.run(export.rid)
    delivery = export.delivery(job)
    assert (delivery["status"], delivery["counts"]["rowsWritten"]) == ("DELIVERED", 2)


def test_the_deliveries_of_a_load_in_parts_add_up(new_server, postgres):
    files = {"a.parquet": ids(1), "b.parquet": ids(2)}
    export = Export(new_server(), postgres, files, mode="INCREMENTAL", parallelism=2)
    job = export.fail_after_a_commit()
    rest = export.admin.run(export.rid)["rowsWritten"]
    delivery = export.delivery(job)
    assert (delivery["status"], delivery["counts"]["rowsWritten"] + rest) == ("INCOMPLETE", 2)
    assert postgres.column(STORED) == [1, 2]


@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_mirror_without_receipts_knows_its_rows_after_a_crash(parallelism, new_server, postgres):
    files = {"a.parquet": ids(1), "b.parquet": ids(2)}
    export = Export(new_server(), postgres, files, delivery="AT_LEAST_ONCE", parallelism=parallelism)
    build = export.crash_after_a_commit()
    export.server.worker()
    export.admin.finish(build)
    assert postgres.column(STORED) == [1, 2]


@pytest.mark.parametrize("delivery", ["EXACTLY_ONCE", "AT_LEAST_ONCE"])
@pytest.mark.parametrize("constraint", ["CHECK (id > 0)", "UNIQUE DEFERRABLE INITIALLY DEFERRED"])
def test_a_load_in_parts_that_left_no_row_gives_way_to_corrected_data(
    constraint, delivery, engineer, folder, postgres, connect
):
    postgres.sql(f"CREATE TABLE t (id bigint {constraint})")
    dataset, connection = engineer.dataset(folder, {"a.parquet": ids(1)}), connect(postgres.configuration)
    export = engineer.table_export(dataset, connection, mode="INCREMENTAL", parallelism=2, delivery=delivery)
    engineer.run(export)
    engineer.commit(dataset, "APPEND", {"b.parquet": ids(-2, -2)})
    assert "Other parts" not in engineer.run(export, "FAILED")["error"]["errorDescription"]
    engineer.commit(dataset, "UPDATE", {"b.parquet": ids(2)})
    engineer.run(export)
    assert postgres.column(STORED) == [1, 2]


def test_a_load_in_parts_that_left_rows_names_the_way_out(engineer, folder, postgres, connect):
    postgres.sql("CREATE TABLE t (id bigint CHECK (id > 0))")
    dataset = engineer.dataset(folder, {"a.parquet": ids(1), "b.parquet": ids(-2)})
    connection = connect(postgres.configuration)
    export = engineer.table_export(dataset, connection, mode="INCREMENTAL", parallelism=2)
    assert "reset the export" in engineer.run(export, "FAILED")["error"]["errorDescription"]
    engineer.commit(dataset, "UPDATE", {"b.parquet": ids(2)})
    assert "reset the export" in engineer.run(export, "FAILED")["error"]["errorDescription"]
    postgres.sql("DELETE FROM t")
    engineer.post(f"exports/{export}/reset", {})
    engineer.run(export)
    assert postgres.column(STORED) == [1, 2]


def test_a_commit_is_not_repeated_when_the_attempt_that_found_it_dies_too(new_server, postgres):
    export = Export(new_server(), postgres, {"a.parquet": ids(1, 2)}, mode="FULL_APPEND")
    build = export.crash_after_a_commit()
    export.server.worker(failpoints="after_table_settle=kill").wait_until_killed()
    export.server.worker()
    assert (export.admin.finish(build)["rowsWritten"], postgres.column(STORED)) == (2, [1, 2])
