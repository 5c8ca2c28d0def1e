"""Processes that share a database and a bucket, and nothing else; and moving an install there."""

import random
import shutil

import pytest

from tests.support import FLIGHTS, Stall, ids, refused, wait_for
from tests.support.streams import Stream


@pytest.fixture(params=["bucket", "gcs"])
def lake(request):
    return request.getfixturevalue(request.param)


def beside(first, new_server):
    """Another machine, with a copy of the keys."""
    other = new_server(storage=first.storage, env=first.env)
    other.database_url = first.database_url
    shutil.copytree(first.data_dir / "keys", other.data_dir / "keys")
    return other


def test_what_one_machine_takes_in_another_sends_out(new_server, lake, postgres):
    first = new_server("postgres", storage=lake.storage, env=lake.env).start("--workers", "0")
    second, third = beside(first, new_server).start("--workers", "0"), beside(first, new_server)
    admin, large = second.api(first.admin.token), random.Random(1).randbytes(20 << 20)
    folder = admin.folder()
    flights = first.admin.dataset(folder, {"flights.parquet": FLIGHTS[0]})
    blobs = first.admin.dataset(folder, {"large.bin": large, "empty": b""})
    first.process.kill()
    shutil.rmtree(first.data_dir)

    third.worker()
    connection = admin.connection(folder, postgres.configuration)
    admin.approve(connection)
    job = admin.run(admin.table_export(flights, connection))
    assert job["rowsWritten"] == postgres.value("SELECT count(*) FROM t") == admin.table(flights).num_rows > 0
    assert admin.contents(blobs) == {"large.bin": large, "empty": b""}
    assert {name.partition("/")[0] for name in lake.versions()} == {"lake"}
    assert not (second.data_dir / "lake").exists()


def test_a_machine_with_the_wrong_bucket_or_keys_does_not_start(new_server, bucket):
    first = new_server("postgres", storage=bucket.storage, env=bucket.env).start()
    other = beside(first, new_server)
    other.storage = []
    assert "--storage-url" in other.operate("worker", status=1).stderr
    other.storage = first.storage
    shutil.rmtree(other.data_dir / "keys")
    assert "not this store's" in other.operate("worker", status=1).stderr


def test_an_install_moves_with_its_files_secrets_positions_and_audit_chain(new_server, bucket, postgres):
    server = new_server().start()
    admin = server.admin
    folder = admin.folder()
    dataset, stream = admin.dataset(folder, {"a.parquet": ids(1, 2)}), Stream(admin, folder)
    stream.count(range(3))
    connection = admin.connection(folder, postgres.configuration)
    admin.approve(connection)
    export = admin.table_export(dataset, connection, mode="INCREMENTAL")
    admin.run(export)
    with refused(403):
        admin.user("stranger").delete("admin/users/a%00b")
    saved = ["--checkpoint", "before.json", "--public-key", "audit.pub"]
    server.cli("audit", "export", "--log", "before.jsonl", *saved)

    server.database_url, server.storage, server.env = (
        new_server("postgres").database_url,
        bucket.storage,
        bucket.env,
    )
    assert "Stop it first" in server.operate("migrate-store", status=1).stderr
    server.process.stop()
    assert "1 file" in server.operate("migrate-store").stdout
    shutil.rmtree(server.data_dir / "lake")
    server.start()

    admin.commit(dataset, "APPEND", {"b.parquet": ids(3)})
    assert admin.run(export)["rowsWritten"] == 1
    assert (
        postgres.column("SELECT id FROM t ORDER BY id") == admin.table(dataset)["id"].to_pylist() == [1, 2, 3]
    )
    assert [record["n"] for record in stream.read().values()] == [0, 1, 2]
    server.cli("audit", "export", "--log", "after.jsonl")
    server.cli("audit", "verify", "--log", "after.jsonl", *saved)
    assert (
        (server.folder / "after.jsonl").read_bytes().startswith((server.folder / "before.jsonl").read_bytes())
    )

    server.process.stop()
    server.database_url = new_server("postgres").database_url
    assert "moved already" in server.operate("migrate-store", status=1).stderr
    server.database_url, server.storage = None, []
    assert "has been moved" in server.operate("serve", "--listen", "127.0.0.1:0", status=1).stderr


def test_a_connection_limits_the_jobs_that_run_against_it(new_server, store, postgres):
    stall, server = Stall(postgres), new_server(store, lease_seconds=600).start()
    admin = server.admin
    folder = admin.folder()
    dataset = admin.dataset(folder, {"a.parquet": ids(1)})
    connection = admin.connection(folder, postgres.configuration)
    free = admin.connection(folder, {"type": "directory", "path": str(server.local_root)})
    admin.approve(connection)
    admin.approve(free)
    server.cli("connection", "limit", connection, "1")
    with refused(400):
        admin.post(f"connectivity/connections/{connection}/updateJobLimit", {"jobLimit": 0})

    slow = admin.start(admin.table_export(dataset, connection, mode="FULL_APPEND"))
    stall.wait_for_a_load()
    held = admin.start(admin.table_export(dataset, connection, table="u"))
    admin.run(admin.file_export(dataset, free))
    assert [job["jobStatus"] for job in admin.get(f"orchestration/builds/{held}/report")["jobs"]] == [
        "WAITING"
    ]

    server.cli("connection", "limit", connection)
    admin.finish(held)
    stall.release()
    admin.finish(slow)
    assert [event["name"] for event in admin.all("audit/events", resource=connection)].count(
        "updateJobLimit"
    ) == 2


def test_sigterm_lets_a_job_end_and_takes_no_other(new_server, postgres):
    stall, server = Stall(postgres), new_server(lease_seconds=600).start("--workers", "0")
    admin = server.admin
    folder = admin.folder()
    dataset, connection = (
        admin.dataset(folder, {"a.parquet": ids(1)}),
        admin.connection(folder, postgres.configuration),
    )
    admin.approve(connection)
    export = admin.table_export(dataset, connection, mode="FULL_APPEND")
    running, queued = admin.start(export), admin.start(export)
    worker = server.worker("--drain-seconds", "120")
    stall.wait_for_a_load()
    worker.terminate()
    wait_for(lambda: "Stopping" in server.log(), "the worker to hear the signal")
    stall.release()
    wait_for(lambda: not worker.is_running(), "the worker to end")
    assert len(admin.finish(running)["attempts"]) == 1
    assert admin.get(f"orchestration/builds/{queued}/report")["jobs"][0]["attempts"] == []
