"""Input far past each stated limit is refused by a server that has little memory."""

import gzip
import itertools
import resource
from pathlib import Path

import pyarrow
import pytest

from tests.support import ROOT, refused
from tests.support.streams import Stream, schema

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
    with refused(400, saying="4096"):
        api.connection(ROOT, {"type": "directory", "path": "a/" * 100_000})
    with refused(400, "TooManyIds"):
        labels = {"t": [str(number) for number in range(200_000)]}
        query = {"displayName": "q", "sql": "SELECT 1", "inputs": {}, "outputDatasetRid": dataset}
        api.post("queries", query | {"placement": "REPLACE", "stoppedLabels": labels})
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


@pytest.mark.parametrize("layout", ["dictionary", "runs", "list"])
def test_arrow_values_that_share_their_bytes_count_in_full(layout, api):
    large, kind = pyarrow.array(["\1" * 7 * MIB]), "string"
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * 100_000, pyarrow.int8()), large)
    if layout == "runs":
        column = pyarrow.RunEndEncodedArray.from_arrays([100_000], large)
    elif layout == "list":
        column = pyarrow.ListArray.from_arrays([0, len(column)], column)
        kind = {"type": "array", "itemsSchema": {"nullable": True, "dataType": {"type": "string"}}}
    with refused([400, 413], saying="128 MiB"):
        Stream(api, ROOT, schema({"v": kind})).publish_arrow(pyarrow.table({"v": column}))


def test_a_move_cannot_nest_folders_too_deep(api):
    def chain():
        return list(itertools.accumulate(range(40), lambda parent, _: api.folder(parent), initial=ROOT))

    first, second = chain(), chain()
    with refused(400, "FolderTooDeep"):
        api.post(f"filesystem/resources/{second[1]}/move", {"parentFolderRid": first[25]})
    api.post(f"filesystem/resources/{second[1]}/move", {"parentFolderRid": first[24]})
