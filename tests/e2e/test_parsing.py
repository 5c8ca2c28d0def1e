"""Files become tables in the same way by an import and by `dataset put`."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from tests.support import parquet, unique

BIG = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"
SCHEMA = (
    "s:STRING,b:BYTES,i:INTEGER,f:FLOAT,n:NUMERIC,big:BIGNUMERIC,ok:BOOLEAN,ts:TIMESTAMP,d:DATE,t:TIME,"
    "dt:DATETIME,g:GEOGRAPHY,j:JSON,tags:STRING:REPEATED,home:RECORD<city:STRING,rooms:RECORD<m2:INTEGER>:REPEATED>"
)
WRITTEN = {
    "s": "00123",
    "b": "AP8=",
    "i": "-9223372036854775808",
    "f": "0.1",
    "n": "99999999999999999999999999999.999999999",
    "big": BIG,
    "ok": "true",
    "ts": "2024-01-01 09:00:00.000001",
    "d": "2024-02-29",
    "t": "23:59:59.999999",
    "dt": "2024-01-01T09:00:00",
    "g": "POINT(139.7 35.6)",
    "j": {"a": [1, None]},
    "tags": ["x", "y"],
    "home": {"city": "東京", "rooms": [{"m2": 12}]},
}
READ = WRITTEN | {
    "b": b"\x00\xff",
    "i": -(2**63),
    "f": 0.1,
    "n": Decimal(WRITTEN["n"]),
    "big": Decimal(BIG),
    "ok": True,
    "ts": datetime(2024, 1, 1, 0, 0, 0, 1, UTC),
    "d": date(2024, 2, 29),
    "t": time(23, 59, 59, 999999),
    "dt": datetime.fromisoformat("2024-01-01T09:00:00"),
    "j": json.dumps(WRITTEN["j"]),
}
JAPANESE = "番号,名前,入社日\r\n1,表 ソ能,2024年4月1日\r\n".encode("cp932")


@pytest.fixture
def imported(engineer, folder, directory):
    """Imports one file, and returns the job and its Parquet as pyarrow reads it."""

    def run(name, content, status="SUCCEEDED", **config):
        directory.write(name, content)
        dataset, source = engineer.dataset(folder), engineer.connection(folder, directory.configuration)
        job = engineer.run_import(engineer.file_import(source, dataset, glob=name, **config), status)
        tables = [
            pyarrow.parquet.read_table(pyarrow.BufferReader(it)) for it in engineer.contents(dataset).values()
        ]
        return job, [row for table in tables for row in table.to_pylist()]

    return run


def as_csv(row):
    cells = (value if isinstance(value, str) else json.dumps(value) for value in row.values())
    quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
    return f"{','.join(row)}\n{','.join(quoted)}\n".encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", as_csv(WRITTEN)), ("a.jsonl", json.dumps(WRITTEN).encode())],
    ids=["csv", "jsonl"],
)
def test_every_type_loads_from_a_given_schema(name, content, imported):
    assert imported(name, content, schema=SCHEMA, timeZone="Asia/Tokyo")[1] == [READ]


def test_a_schema_can_be_a_list_of_fields_and_can_retype_parquet(imported):
    fields = [
        {"name": "id", "type": "NUMERIC"},
        {"name": "parts", "type": "RECORD", "mode": "REPEATED", "fields": [{"name": "n", "type": "FLOAT"}]},
    ]
    rows = imported("a.parquet", parquet(id=[1], parts=[[{"n": 2}]]), schema=fields)[1]
    assert rows == [{"id": Decimal(1), "parts": [{"n": 2.0}]}]


def test_shift_jis_needs_its_setting(imported):
    job, _ = imported("社員.csv", JAPANESE, "FAILED", format="CSV")
    assert "Set `encoding`" in job["error"]["errorDescription"]
    rows = imported("社員.csv", JAPANESE, encoding="Shift_JIS")[1]
    assert rows == [{"番号": 1, "名前": "表 ソ能", "入社日": date(2024, 4, 1)}]
    rows = imported("社員.csv", JAPANESE, encoding="Shift_JIS", schema="id:INTEGER,name:STRING,joined:DATE")[
        1
    ]
    assert rows == [{"id": 1, "name": "表 ソ能", "joined": date(2024, 4, 1)}]


@pytest.fixture
def put(server, admin, tmp_path):
    name = unique("table")

    def run(file, content, *options, status=0):
        (tmp_path / file).write_bytes(content)
        done = server.cli("dataset", "put", name, tmp_path / file, *options, status=status)
        return done.stdout + done.stderr

    run.name = name
    run.rid = lambda: admin.get("filesystem/resources/getByPath", path=f"/{name}")["rid"]
    run.rows = lambda: admin.table(run.rid()).to_pylist()
    return run


def test_put_keeps_the_bytes_and_detects_the_table(put, admin):
    saved = "\ufeffPreise\r\n\r\nzip;price\r\n123;1.234,50\r\n".encode()
    assert "taken as a title" in put("a.csv", saved)
    assert (admin.contents(put.rid()), put.rows()) == ({"a.csv": saved}, [{"zip": 123, "price": 1234.5}])
    assert "COLUMN" not in put("b.csv", b"zip;price\n4;0,5\n")
    put("c.csv", b"zip;price\n007;1\n")
    assert [row["zip"] for row in put.rows()] == ["123", "4", "007"]
    put("d.parquet", parquet(id=[1]), "--type", "snapshot")
    assert put.rows() == [{"id": 1}]


def test_put_names_the_setting_and_remembers_it(put, server):
    said = put("a.csv", JAPANESE)
    assert "Set `encoding`" in said
    assert "dataset detect-schema" in said
    server.cli("dataset", "detect-schema", put.name, "--encoding", "Shift_JIS")
    put("b.csv", JAPANESE)
    assert [row["名前"] for row in put.rows()] == ["表 ソ能"] * 2
    assert "`encoding` must be" in put("c.csv", JAPANESE, "--encoding", "klingon", status=2)


def test_put_leaves_a_declared_schema_alone(put, server):
    put("a.csv", b"id\n1\n")
    server.cli("dataset", "set-schema", put.name, "--format", "csv", "--column", "id:string")
    put("b.csv", b"id\n2\n")
    assert put.rows() == [{"id": "1"}, {"id": "2"}]
