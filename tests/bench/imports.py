"""TPC-H `lineitem` from CSV to Parquet, with its types detected."""

import os
from collections.abc import Iterator
from pathlib import Path

import duckdb

from tests.bench.harness import MIB, Bench, Source, check, medians, run, speed_ratio, timed
from tests.bench.lineitem import COLUMNS, summarize

MEMORY_LIMIT_MIB = 256
# A little over 1 GiB.
SCALE_FACTOR = 1.41


def exact(relation: str) -> str:
    """Both contenders detect floats, whose sums would depend on their order."""
    columns = ", ".join(f"{name}::{kind} AS {name}" for name, kind in COLUMNS.items())
    return f"(SELECT {columns} FROM {relation})"


def csv_to_parquet(bench: Bench) -> Iterator[str]:
    source, result = Source(bench), bench.folder / "result.parquet"
    folder, api = source.server.local_root / "drop", source.api
    run(
        [
            "tpchgen-cli",
            "csv",
            "-s",
            str(SCALE_FACTOR * bench.scale),
            "--tables",
            "lineitem",
            "--output-dir",
            folder,
        ]
    )
    file = folder / "lineitem.csv"
    expected = summarize(exact("read_csv(?)"), str(file))
    connection = api.connection(source.folder, {"type": "directory", "path": str(folder)})
    yield f"{file.stat().st_size / MIB:,.0f} MiB of CSV, {expected[0][0]:,} rows"

    def checked(seconds: float, written: Path) -> float:
        check("the Parquet file", summarize(exact("read_parquet(?)"), str(written)), expected)
        written.unlink()
        return seconds

    def by_outgate() -> float:
        dataset = api.dataset(source.folder)
        rid = api.file_import(connection, dataset, format="CSV")
        seconds = timed(lambda: api.run_import(rid))
        result.write_bytes(source.server.admin.download(dataset, "lineitem.parquet"))
        return checked(seconds, result)

    def convert() -> None:
        with duckdb.connect() as duck:
            duck.read_csv(str(file)).write_parquet(str(result))
        with result.open("rb") as written:
            os.fsync(written.fileno())

    times = bench.interleave({"DuckDB": lambda: checked(timed(convert), result), "Outgate": by_outgate})
    yield from medians(times)
    yield speed_ratio(times, "Outgate", "DuckDB", at_least=0.8)
    yield source.peak_memory("over all rounds", MEMORY_LIMIT_MIB)
