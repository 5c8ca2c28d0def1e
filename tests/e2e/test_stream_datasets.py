"""Datasets to Kafka: each pending row is a record."""

import pytest

from tests.support import parquet
from tests.support.streams import Topic


@pytest.fixture
def topic():
    return Topic()


def export_to(topic, api, dataset, connection, **config):
    return api.export(dataset, connection, {"type": "stream", "topic": topic.name, **config})


def test_runs_send_the_rows_of_new_transactions(engineer, folder, connect, topic):
    dataset = engineer.dataset(folder, {"a.parquet": parquet(n=[0, 1], key=["x\n", None]), "_SUCCESS": b""})
    export = export_to(topic, engineer, dataset, connect(topic.configuration), keyField="key")
    assert engineer.post(f"exports/{export}/plan")["rowCount"] == 2
    assert engineer.run(export)["rowsWritten"] == 2
    assert engineer.run(export)["rowsWritten"] == 0
    files = {"b.parquet": parquet(n=[2, 3]), "c.parquet": parquet(n=[4]), "0.parquet": parquet(n=[])}
    transaction = engineer.commit(dataset, "APPEND", files)
    assert engineer.run(export)["rowsWritten"] == 3
    messages = topic.read()
    assert [(message.key, message.json) for message in messages] == [
        (b"x\n", {"n": 0, "key": "x\n"}),
        *((None, {"n": n, "key": None}) for n in range(1, 5)),
    ]
    assert messages[3].headers == {
        "outgate.dataset": dataset,
        "outgate.transaction": transaction,
        "outgate.file": "b.parquet",
        "outgate.row": "1",
        "outgate.labels": "[]",
    }

    replacement = engineer.commit(dataset, "UPDATE", {"b.parquet": parquet(n=[9])})
    assert replacement in engineer.run(export, "FAILED")["error"]["errorDescription"]
    engineer.commit(dataset, "SNAPSHOT", {"a.parquet": parquet(n=[5], key=["y"])})
    engineer.run(export)
    assert topic.numbers() == list(range(6))


def test_an_oversized_row_fails_the_run_until_its_file_is_replaced(engineer, folder, connect, topic):
    files = {
        "a.parquet": parquet(n=[0], text=[""]),
        "b.parquet": parquet(n=[1, 2], text=["", "x" * 2_000_000]),
    }
    dataset = engineer.dataset(folder, files)
    export = export_to(topic, engineer, dataset, connect(topic.configuration))
    error = engineer.run(export, "FAILED")["error"]
    assert error["errorName"] == "RecordTooLarge"
    assert "Row 2 of the file `b.parquet`" in error["errorDescription"]
    engineer.commit(dataset, "UPDATE", {"b.parquet": parquet(n=[1, 2], text=["", ""])})
    engineer.run(export)
    assert topic.numbers() == [0, 1, 2]


@pytest.mark.parametrize("failpoint", ["before_stream_commit", "after_stream_commit"])
def test_a_killed_run_goes_on_from_its_last_commit(new_server, topic, failpoint):
    server = new_server(lease_seconds=1).start("--workers", "0")
    admin, count = server.admin, 400
    folder = admin.folder()
    # More than one transaction holds.
    rows = parquet(n=range(1, count), text=[f"{n:0100000}" for n in range(1, count)])
    dataset = admin.dataset(folder, {"a.parquet": parquet(n=[0], text=[""]), "b.parquet": rows})
    connection = admin.connection(folder, topic.configuration)
    admin.approve(connection)
    build = admin.start(export_to(topic, admin, dataset, connection))
    server.worker(failpoints=f"{failpoint}=kill").wait_until_killed()
    assert 0 < len(topic.numbers("read_uncommitted")) < count
    server.worker()
    assert admin.finish(build)["rowsWritten"] == count
    assert topic.numbers() == list(range(count))


def test_a_file_that_was_sent_in_part_cannot_just_be_deleted(engineer, folder, connect, topic):
    # More than one transaction holds, and then one that no record can.
    texts = [f"{n:0100000}" for n in range(399)] + ["x" * 2_000_000]
    dataset = engineer.dataset(folder, {"a.parquet": parquet(n=range(400), text=texts)})
    export = export_to(topic, engineer, dataset, connect(topic.configuration))
    assert engineer.run(export, "FAILED")["rowsWritten"] > 0
    engineer.commit(dataset, "DELETE", ["a.parquet"])
    assert "cannot give records back" in engineer.run(export, "FAILED")["error"]["errorDescription"]
