"""Good files, records and expressions, damaged at random."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from random import Random

import pyarrow
import pytest

from tests.e2e.fuzz import EFFORT, SEED
from tests.support import ApiError, parquet
from tests.support.streams import ARROW_STREAM, Stream, StreamExport, Topic, schema

CSV = (
    "Report\n\nid,name,paid,day,at,ok\n"
    '1,"Ada, ""A""",1.50,2024-02-29,2024-01-01T09:00:00+09:00,true\n2,東京,-2e3,2024/3/1,,NA\n'
)
ROW = {
    "id": 1,
    "name": "東京",
    "paid": 1.5,
    "at": "2024-01-01T00:00:00Z",
    "tags": ["a"],
    "home": {"rooms": [{"m2": 3}]},
}
COLUMNS = {
    "id": [1, None],
    "name": ["東京", ""],
    "paid": [Decimal("1.50"), None],
    "day": [date(2024, 2, 29), None],
    "at": [datetime(2024, 1, 1, tzinfo=UTC), None],
    "tags": [["a"], []],
}
FILES = {
    "a.csv": CSV.encode(),
    "a.jsonl": (json.dumps(ROW, ensure_ascii=False) + "\n").encode() * 2,
    "a.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "a.parquet": parquet(**COLUMNS),
}
FIELDS = {
    "id": "long",
    "name": "string",
    "paid": {"type": "decimal", "precision": 3, "scale": 2},
    "day": "date",
    "at": "timestamp",
}
PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\x80\r\n\t"\\,;:.-+/*[]{}e0 '),
    "\ufeff".encode(),
    "é".encode(),
    b"9" * 40,
    b"\xff" * 8,
]


def damaged(good, cases):
    random = Random(SEED)
    for _ in range(cases * EFFORT):
        data = bytearray(good)
        for _ in range(random.randint(1, 3)):
            at, other = random.randrange(len(data) + 1), random.randrange(len(good))
            piece = random.choice([random.choice(PIECES), random.randbytes(1), good[other : other + 9], b""])
            data[at : at + random.choice([0, 1, len(piece), len(piece)])] = piece
        yield bytes(data)


@pytest.fixture
def api(new_server):
    server = new_server(lease_seconds=60).start()
    api = server.admin
    api.local = {"type": "directory", "path": str(server.local_root)}
    yield api
    assert server.process.is_running()
    assert "panicked" not in server.log(), server.log()


def is_taken(request, *arguments, **options):
    try:
        request(*arguments, **options)
    except ApiError as error:
        assert error.status < 500, (arguments, options)
        return False
    return True


def outcome(api, build):
    [job] = api.report(build)["jobs"]
    assert job.get("error", {}).get("errorCode") != "INTERNAL", job
    return job["jobStatus"]


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_imported_and_exported_or_refused(name, api, postgres):
    folder, outcomes = api.folder(), set()
    source, warehouse = api.connection(folder, api.local), api.connection(folder, postgres.configuration)
    api.approve(warehouse)
    for number, content in enumerate(damaged(FILES[name], 30)):
        dataset, file = api.dataset(folder), f"{number}{name}"
        Path(api.local["path"], file).write_bytes(content)
        status = outcome(
            api, api.post(f"imports/{api.file_import(source, dataset, glob=file, format='AUTO')}/run")["rid"]
        )
        outcomes.add(status)
        if status == "SUCCEEDED":
            is_taken(api.get, f"datasets/{dataset}/readTable", format="CSV")
            outcome(api, api.start(api.table_export(dataset, warehouse, table=f"t{number}")))
    assert "FAILED" in outcomes


@pytest.mark.parametrize("form", ["application/json", ARROW_STREAM])
def test_damaged_records_are_refused_or_reach_kafka(form, api):
    folder, topic, sink = api.folder(), Topic(), pyarrow.BufferOutputStream()
    stream, table = Stream(api, folder, schema(FIELDS)), pyarrow.table(COLUMNS).select(list(FIELDS))
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    records = json.dumps(
        {"records": table.to_pylist()}, default=lambda it: getattr(it, "isoformat", it.__str__)()
    )
    good = bytes(sink.getvalue()) if form == ARROW_STREAM else records.encode()
    route, headers = f"highScale/{stream.route}/publishRecords", {"Content-Type": form}
    taken = [
        is_taken(api.call, "POST", route, {}, content=it, headers=headers)
        for it in [good, *damaged(good, 500)]
    ]
    assert (taken[0], False in taken) == (True, True)
    connection = api.connection(folder, topic.configuration)
    api.approve(connection)
    StreamExport(stream, connection, topic).drain()
    assert (
        len([message.json for message in topic.read()])
        == len(stream.read(limit=10_000))
        == sum(stream.end_offsets())
    )


def test_damaged_cron_schemas_and_sql_are_taken_or_refused(api):
    folder = api.folder()
    dataset, source = (
        api.dataset(folder, {"a.parquet": FILES["a.parquet"]}),
        api.connection(folder, api.local),
    )
    Path(api.local["path"], "a.jsonl").write_bytes(FILES["a.jsonl"])
    target = api.file_import(source, api.dataset(folder))
    uses = {
        "*/15 2-4 1,L JAN-MAR MON#2": lambda text: api.schedule(
            target, {"type": "time", "cronExpression": text}
        ),
        "id:INTEGER,name:STRING,paid:NUMERIC,at:TIMESTAMP,tags:STRING:REPEATED,"
        "home:RECORD<rooms:RECORD<m2:INTEGER>:REPEATED>": (
            lambda text: api.post(
                "imports/preview", {"connectionRid": source, "config": {"type": "files", "schema": text}}
            )
        ),
        "SELECT id / 2, upper(name), paid * 3 FROM t WHERE day > '2024-01-01' ORDER BY 1": (
            lambda text: api.post("queries/preview", {"sql": text, "inputs": {"t": dataset}})
        ),
    }
    for good, use in uses.items():
        use(good)
        assert False in {is_taken(use, text.decode(errors="replace")) for text in damaged(good.encode(), 100)}
