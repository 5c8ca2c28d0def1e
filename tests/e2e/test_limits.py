"""Input far past each stated limit is refused by a server that has little memory."""

import gzip
import resource
from pathlib import Path

import pyarrow
import pytest

from tests.support import ROOT, refused
from tests.support.streams import Stream

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def api(new_server):
    server = new_server(lease_seconds=60).start()
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (768 * MIB, 768 * MIB))
    api = server.admin
    api.local = {"type": "directory", "path": str(server.local_root)}
    yield api
    assert api.get("exports")["data"] is not None


def test_requests(api):
    stream, dataset = Stream(api, ROOT), api.dataset(ROOT)
    target = api.file_import(api.connection(ROOT, api.local), dataset)
    with refused(413, saying="2 MiB"):
        api.call("POST", "datasets", {}, content=b" " * 3 * MIB, headers=JSON)
    with refused(413, saying="32 MiB"):
        api.call(
            "POST", f"highScale/{stream.route}/publishRecords", {}, content=b" " * 33 * MIB, headers=JSON
        )
    with refused(400):
        api.call(
            "POST",
            "orchestration/schedules",
            {},
            content=b'{"trigger":' + b'{"type":"or","triggers":[' * 50_000,
            headers=JSON,
        )
    with refused(400, saying="100"):
        api.schedule(
            target, {"type": "or", "triggers": [{"type": "time", "cronExpression": "@daily"}] * 10_000}
        )
    with refused(400, saying="1024"):
        api.upload(dataset, "a" * 1025, b"")
    with refused(400, saying="compressed"):
        stream.publish_arrow(pyarrow.table({"key": pyarrow.repeat("a" * MIB, 1024)}), compression="zstd")
    assert stream.end_offsets() == [0]


@pytest.mark.parametrize(
    ("name", "pieces", "limit"),
    [
        ("wide.csv", [(b"c,", 1), (b"c," * 1000, 1000), (b"\n1\n", 1)], "10000"),
        ("row.csv", [(b'a\n"', 1), (b"a" * MIB, 1024)], "64 MiB"),
        ("row.jsonl", [(b'{"a":"', 1), (b"a" * MIB, 1024)], "64 MiB"),
        ("bomb.csv", [(b"a\n", 1), (b"1\n" * MIB, 1024)], "maxUnzippedBytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files(name, pieces, limit, api):
    Path(api.local["path"], f"{name}.gz").write_bytes(
        b"".join(gzip.compress(piece) * times for piece, times in pieces)
    )
    size = {"maxUnzippedBytes": MIB} if name == "bomb.csv" else {}
    job = api.run_import(
        api.file_import(api.connection(ROOT, api.local), api.dataset(ROOT), format="AUTO", **size), "FAILED"
    )
    assert limit in job["error"]["errorDescription"].replace(",", "")
