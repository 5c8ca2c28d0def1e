"""Values reach a table exactly, or the export fails and says where. Other tools have got these wrong."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support import parquet

each_method = pytest.mark.parametrize("method", ["BULK", "BATCH_INSERT"])


def written(table, **options):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, **options)
    return bytes(sink.getvalue())


class Case(NamedTuple):
    """After `setup` and an export of `files` into `t`, `check` gives `texts`."""

    setup: str
    files: dict
    check: str
    texts: list
    refusal_names: tuple = ()


def datum(values, source, column_type, texts=None, refusal_names=(), setup="", **options):
    """One column into a table that has an old row, which a refusal must leave there."""
    rows = pa.table({"i": pa.array(range(len(values)), pa.int32()), "datum": pa.array(values, source)})
    table = f"{setup} CREATE TABLE t (i int, datum {column_type}); INSERT INTO t VALUES (-1, NULL)"
    files = {"a.parquet": written(rows, **options)}
    return Case(table, files, "SELECT datum::text FROM t ORDER BY i", texts or [None], refusal_names)


def decimals(texts, source, column_type, **options):
    return datum([Decimal(text) for text in texts], source, column_type, texts, **options)


ONE_ROW = {"a.parquet": parquet(i=pa.array([1], pa.int32()), v=["new"])}
TEXTS = ["a", None, "", "a"]
LISTS = [[1, None], [], None]
SECOND_ROW = ("row 2 of a.parquet", "datum")

CASES = {
    "child-table-untouched": Case(
        """CREATE TABLE t (i int PRIMARY KEY, v text); INSERT INTO t VALUES (9, 'old');
           CREATE TABLE child (i int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (9)""",
        ONE_ROW,
        "SELECT i::text FROM child",
        ["9"],
        ("child",),
    ),
    "view-survives": Case(
        "CREATE TABLE t (i int, v text); CREATE VIEW w AS SELECT * FROM t",
        ONE_ROW,
        "SELECT v FROM w",
        ["new"],
    ),
    "columns-reordered": Case(
        "CREATE TABLE t (v bigint, i bigint)",
        {"a.parquet": parquet(i=[1], v=[10]), "b.parquet": parquet(v=[20], i=[2])},
        "SELECT v::text FROM t ORDER BY i",
        ["10", "20"],
    ),
    "columns-drift": Case(
        "CREATE TABLE t (i bigint, price numeric(12,3), added text)",
        {
            "a.parquet": parquet(i=pa.array([1], pa.int16()), price=[Decimal("1234.5")]),
            "b.parquet": parquet(added=["x"], i=[2**40], price=[Decimal("0.125")]),
        },
        "SELECT t::text FROM t ORDER BY i",
        ["(1,1234.500,)", "(1099511627776,0.125,x)"],
    ),
    "hive-partitions": Case(
        "CREATE TABLE t (i bigint, v text)",
        {"v=a%3Db/a.parquet": parquet(i=[1]), "v=__HIVE_DEFAULT_PARTITION__/a.parquet": parquet(i=[2])},
        "SELECT v FROM t ORDER BY i",
        ["a=b", None],
    ),
    "spark-side-files": Case(
        "CREATE TABLE t (i int, v text)",
        {**ONE_ROW, "_SUCCESS": b"", ".a.parquet.crc": b"crc\0"},
        "SELECT v FROM t",
        ["new"],
    ),
    "odd-column-names": Case(
        'CREATE TABLE t ("order" bigint, "jsonData" bigint, "a ""b""; c" bigint)',
        {"a.parquet": parquet(**{"order": [1], "jsonData": [2], 'a "b"; c': [3]})},
        "SELECT t::text FROM t",
        ["(1,2,3)"],
    ),
    "dates-far": datum(
        [date.min, date(1969, 12, 31), date.max],
        pa.date32(),
        "date",
        ["0001-01-01", "1969-12-31", "9999-12-31"],
    ),
    "int96-year-9999": datum(
        [datetime(9999, 12, 31, 2), datetime(2011, 11, 4)],
        pa.timestamp("us"),
        "timestamp",
        ["9999-12-31 02:00:00", "2011-11-04 00:00:00"],
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    ),
    "decimal-scale-6": decimals(
        ["44.123456", "5000000000.000001", "-0.000001", "0.000000"], pa.decimal128(18, 6), "numeric(18,6)"
    ),
    "decimal-as-integer": decimals(
        ["-9999999.99", "0.01"], pa.decimal128(9, 2), "numeric", store_decimal_as_integer=True
    ),
    "decimal-76-digits": decimals(["-" + "9" * 41 + "." + "0" * 34 + "1"], pa.decimal256(76, 35), "numeric"),
    "decimal-into-smaller-scale": datum([Decimal(1)], pa.decimal128(9, 3), "numeric(9,2)", None, ("datum",)),
    "int-into-numeric": datum([1, -7], pa.int32(), "numeric(18,2)", ["1.00", "-7.00"]),
    "uint64-max": datum([0, 2**64 - 1], pa.uint64(), "numeric(20,0)", ["0", "18446744073709551615"]),
    "long-into-text": datum([1], pa.int64(), "text", None, ("datum",)),
    "nul-in-text": datum(["ok", "a\0b"], pa.string(), "text", None, SECOND_ROW),
    "text-too-long": datum(["abc", "abc "], pa.string(), "varchar(3)", None, SECOND_ROW),
    "dictionary-strings": datum(TEXTS, pa.dictionary(pa.int32(), pa.string()), "text", TEXTS),
    "large-strings-into-enum": datum(
        TEXTS, pa.large_string(), "e", TEXTS, setup="CREATE TYPE e AS ENUM ('', 'a');"
    ),
    "string-views-into-domain": datum(
        TEXTS, pa.string_view(), "d", TEXTS, setup="CREATE DOMAIN d AS varchar(1);"
    ),
    "large-list-into-array": datum(LISTS, pa.large_list(pa.int32()), "bigint[]", ["{1,NULL}", "{}", None]),
    "fixed-list-into-array": datum([[1.5, 2]], pa.list_(pa.float32(), 2), "real[]", ["{1.5,2}"]),
    "struct-into-jsonb": datum(
        [{"a": 1, "b": ["x", None]}, None],
        pa.struct([("a", pa.int64()), ("b", pa.list_(pa.string()))]),
        "jsonb",
        ['{"a": 1, "b": ["x", null]}', None],
    ),
    "map-with-a-repeated-key": datum(
        [[(1, "a")], [(1, "a"), (1, "b")]], pa.map_(pa.int32(), pa.string()), "jsonb", None, SECOND_ROW
    ),
}


@each_method
@pytest.mark.parametrize("name", CASES)
def test_a_hard_case(name, method, engineer, folder, postgres, connect):
    case = CASES[name]
    postgres.sql(case.setup)
    dataset, connection = engineer.dataset(folder, case.files), connect(postgres.configuration)
    export = engineer.table_export(dataset, connection, mode="FULL_TRUNCATE", writeMethod=method)
    job = engineer.run(export, "FAILED" if case.refusal_names else "SUCCEEDED")
    for named in case.refusal_names:
        assert named in job["error"]["errorDescription"]
    assert postgres.column(case.check) == case.texts


INSTANT = datetime(2024, 3, 10, 7, 30, 0, 123456, UTC)
WALL_CLOCK = datetime(2024, 3, 10, 2, 30, 0, 123000)
ID = UUID("00112233-4455-6677-8899-aabbccddeeff")
PRICE = Decimal("-12345678901234567890.1200")
SPAN = timedelta(hours=-25, microseconds=500000)

# A source value, then the type created for it and what a client reads, in PostgreSQL, MariaDB and SQLite.
CREATED = {
    "flag": (pa.array([True]), ("boolean", True), ("tinyint(1)", 1), ("INTEGER", 1)),
    "byte": (pa.array([255], pa.uint8()), ("smallint", 255), ("tinyint unsigned", 255), ("INTEGER", 255)),
    "huge": (
        pa.array([2**64 - 1], pa.uint64()),
        ("numeric(20,0)", 2**64 - 1),
        ("bigint unsigned", 2**64 - 1),
        ("TEXT", str(2**64 - 1)),
    ),
    "ratio": (pa.array([math.pi]), ("double precision", math.pi), ("double", math.pi), ("REAL", math.pi)),
    "price": (pa.array([PRICE]), ("numeric(24,4)", PRICE), ("decimal(24,4)", PRICE), ("TEXT", str(PRICE))),
    "words": (pa.array(["\\N '😀'"]), ("text", "\\N '😀'"), ("longtext", "\\N '😀'"), ("TEXT", "\\N '😀'")),
    "raw": (pa.array([b"\0\xff"]), ("bytea", b"\0\xff"), ("longblob", b"\0\xff"), ("BLOB", b"\0\xff")),
    "id": (pa.array([ID.bytes], pa.uuid()), ("uuid", ID), ("char(36)", str(ID)), ("TEXT", str(ID))),
    "day": (pa.array([date.max]), ("date", date.max), ("date", date.max), ("TEXT", "9999-12-31")),
    "clock": (
        pa.array([time(23, 59, 59)], pa.time32("ms")),
        ("time without time zone", time(23, 59, 59)),
        ("time(6)", timedelta(seconds=86399)),
        ("TEXT", "23:59:59"),
    ),
    "wall": (
        pa.array([WALL_CLOCK], pa.timestamp("ms")),
        ("timestamp without time zone", WALL_CLOCK),
        ("datetime(6)", WALL_CLOCK),
        ("TEXT", "2024-03-10 02:30:00.123"),
    ),
    "instant": (
        pa.array([INSTANT], pa.timestamp("ns", "America/New_York")),
        ("timestamp with time zone", INSTANT),
        ("datetime(6)", INSTANT.replace(tzinfo=None)),
        ("TEXT", "2024-03-10 07:30:00.123456+00:00"),
    ),
    "span": (pa.array([SPAN]), ("interval", SPAN), ("varchar(80)", "PT-89999.5S"), ("TEXT", "PT-89999.5S")),
    "list": (pa.array([[1, None]]), ("bigint[]", [1, None]), ("longtext", "[1,null]"), ("TEXT", "[1,null]")),
    "record": (
        pa.array([{"a": "b"}]),
        ("jsonb", {"a": "b"}),
        ("longtext", '{"a":"b"}'),
        ("TEXT", '{"a":"b"}'),
    ),
}


@each_method
def test_created_tables_read_back_in_each_databases_own_client(method, database, engineer, folder, connect):
    place = ["postgres", "mysql", "sqlite"].index(database.configuration["type"]) + 1
    data = parquet(**{name: row[0] for name, row in CREATED.items()})
    connection = connect(database.configuration)
    dataset = engineer.dataset(folder, {"a.parquet": data})
    engineer.run(engineer.table_export(dataset, connection, writeMethod=method))
    columns = engineer.get(f"connectivity/connections/{connection}/explore", table="t")["columns"]
    [values] = database.sql("SELECT * FROM t")
    # Only MariaDB shows an unsigned integer's display width.
    types = [re.sub(r"\(\d+\) unsigned", " unsigned", column["dataType"]) for column in columns]
    found = {column["name"]: pair for column, *pair in zip(columns, types, values, strict=True)}
    assert found == {name: list(row[place]) for name, row in CREATED.items()}


def test_the_databases_own_time_zone_shifts_nothing(engineer, folder, postgres, connect):
    postgres.sql(f"ALTER DATABASE {postgres.name} SET timezone = 'America/New_York'")
    nanos = pa.array([1_000_000_001], pa.timestamp("ns", "Asia/Tokyo"))
    dataset = engineer.dataset(folder, {"a.parquet": parquet(wall=[WALL_CLOCK], instant=nanos)})
    job = engineer.run(engineer.table_export(dataset, connect(postgres.configuration)))
    assert postgres.sql("SELECT wall, extract(epoch FROM instant) FROM t") == [(WALL_CLOCK, 1)]
    assert job["valuesTruncated"] == 1


def test_five_hundred_values_of_five_megabytes_load_in_little_memory(new_server, postgres):
    server = new_server(lease_seconds=30).start()
    admin, size = server.admin, 5_000_000
    words = pa.DictionaryArray.from_arrays([0, 1] * 250, [letter * size for letter in "ab"])
    data = written(pa.table({"v": words}), compression="zstd", dictionary_pagesize_limit=4 * size)
    postgres.sql("CREATE TABLE t (v text COMPRESSION lz4)")
    folder = admin.folder()
    officer = admin.user("officer", "enrollment:information-security-officer")
    connection = admin.connection(folder, {"type": "postgres", "url": f"{postgres.url}?sslmode=disable"})
    officer.approve(connection)
    admin.run(admin.table_export(admin.dataset(folder, {"a.parquet": data}), connection))
    summary = "SELECT left(v, 1), count(*), min(octet_length(v)) FROM t GROUP BY 1 ORDER BY 1"
    assert postgres.sql(summary) == [("a", 250, size), ("b", 250, size)]
    assert server.process.peak_memory() < 400 << 20


@pytest.mark.parametrize("kind", ["mysql", "sqlite"])
def test_sixteen_bytes_are_not_spelled_as_a_uuid_in_text(kind, request, engineer, folder, connect):
    database = request.getfixturevalue(kind)
    database.sql("CREATE TABLE t (v varchar(40))")
    dataset = engineer.dataset(folder, {"a.parquet": parquet(v=pa.array([bytes(16)], pa.binary(16)))})
    job = engineer.run(engineer.table_export(dataset, connect(database.configuration)), "FAILED")
    assert (job["error"]["errorName"], database.column("SELECT v FROM t")) == ("TableMismatch", [])
