"""The service itself: API load on each store, more workers, and the console's lists in a large install."""

import json
import re
import sqlite3
import subprocess
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from statistics import median

from tests.bench.harness import Bench, Source, check, duration, line, medians, speed_ratio, time_ratio, timed
from tests.support import Json, Postgres, ids, unique
from tests.support.console import Reader
from tests.support.streams import Stream

CLIENTS = 16
LOAD_SECONDS = 2
PAGES = ["/", "/exports", "/builds", "/connections", "/exports/{export}", "/connections/{connection}"]
# For wrk: the requests a second, the 99th percentile in seconds, and the failures.
REPORT = """
done = function(summary, latency)
    local errors = summary.errors
    print("figures", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6,
        errors.status + errors.connect + errors.read + errors.write + errors.timeout)
end
"""


def on_postgres(bench: Bench) -> Source:
    return Source(bench, bench.final_cleanup.enter_context(Postgres()).url)


def loader(source: Source, path: str, body: Json | None = None) -> Callable[[], tuple[float, float]]:
    script = source.server.folder / unique("load")
    script.write_text(
        REPORT + (f'wrk.method = "POST"; wrk.body = [==[{json.dumps(body)}]==]' if body else "")
    )
    headers = ["-H", f"Authorization: Bearer {source.api.token}", "-H", "Content-Type: application/json"]
    command = [
        "wrk",
        "-t1",
        f"-c{CLIENTS}",
        f"-d{LOAD_SECONDS}",
        "-s",
        str(script),
        *headers,
        source.server.url + path,
    ]

    def load() -> tuple[float, float]:
        rate, slowest, failures = subprocess.check_output(command, text=True).rpartition("figures")[2].split()
        check("the failed requests", failures, "0")
        return float(rate), float(slowest)

    return load


def api_load(bench: Bench) -> Iterator[str]:
    for store, source in {"SQLite": Source(bench), "PostgreSQL": on_postgres(bench)}.items():
        dataset, stream = source.api.dataset(source.folder, {"a": b"a"}), Stream(source.api, source.folder)
        publish = f"/api/v2/highScale/{stream.route}/publishRecords"
        results = bench.interleave(
            {
                "/healthz": loader(source, "/healthz"),
                "get a dataset": loader(source, f"/api/v2/datasets/{dataset}"),
                "publish a record": loader(source, publish, {"records": [{"key": "k", "n": 1}]}),
                "download a file, audited": loader(source, f"/api/v2/datasets/{dataset}/files/a/content"),
            }
        )
        rates = {name: median(rate for rate, _ in rounds) for name, rounds in results.items()}
        for name, rounds in results.items():
            slowest, share = duration(median(it for _, it in rounds)), rates[name] / rates["/healthz"]
            yield line(
                f"{store}, {name}",
                f"{rates[name]:,.0f}/s",
                f"{share:.3f} of /healthz; 99th percentile {slowest}",
            )


def workers(bench: Bench, jobs: int, job_seconds: float) -> Iterator[str]:
    source, warehouse = on_postgres(bench), bench.final_cleanup.enter_context(Postgres())
    source.server.restart("--workers", "0")
    dataset, tables = source.api.dataset(source.folder, {"a.parquet": ids(1)}), range(bench.scaled(jobs, 4))
    sleep = f"BEGIN PERFORM pg_sleep({job_seconds}); RETURN NULL; END"
    warehouse.sql(f"CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS '{sleep}'")
    for n in tables:
        warehouse.sql(
            f"CREATE TABLE t{n} (id bigint);"
            f" CREATE TRIGGER slow BEFORE INSERT ON t{n} EXECUTE FUNCTION slow()"
        )
    configs = ({"type": "table", "table": f"t{n}", "mode": "FULL_APPEND"} for n in tables)
    exports = [source.export(dataset, warehouse.configuration, config) for config in configs]

    def run(count: int) -> float:
        started = [source.server.worker("--workers", "1") for _ in range(count)]
        source.api.report(source.api.start(*exports[:4]))
        seconds = timed(
            lambda: check("the build", source.api.report(source.api.start(*exports))["status"], "SUCCEEDED")
        )
        for process in started:
            process.stop()
        return seconds

    times = bench.interleave(
        {"1 worker": lambda: run(1), "2 workers": lambda: run(2), "4 workers": lambda: run(4)}
    )
    runs = 3 * bench.rounds
    check(
        "the rows",
        [warehouse.value(f"SELECT count(*) FROM t{n}") for n in tables],
        [runs * (1 + (n < 4)) for n in tables],
    )
    for name, seconds in times.items():
        yield line(f"jobs a second, {name}", f"{len(exports) / median(seconds):.2f}")
    yield speed_ratio(times, "4 workers", "1 worker", at_least=3.5)


def copy_build(source: Source, exports: list[str], builds: int) -> None:
    """Repeats the one build of the first export, with its job, over all of them."""
    with closing(sqlite3.connect(source.server.data_dir / "outgate.db")) as store, store:
        [build], [job] = (store.execute(f"SELECT * FROM {table}").fetchall() for table in ("builds", "jobs"))
        old = re.compile("|".join([build[0], job[0], exports[0]]))
        for number in range(1, builds):
            new = {rid: rid[:-36] + str(uuid.uuid4()) for rid in (build[0], job[0])}
            new[exports[0]] = exports[number % len(exports)]
            for table, (rid, _, *rest) in (("builds", build), ("jobs", job)):
                row = [new[rid], -number, *(renamed(it, old, new) for it in rest)]
                store.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def renamed(value: object, old: re.Pattern[str], new: dict[str, str]) -> object:
    return old.sub(lambda found: new[found[0]], value) if isinstance(value, str) else value


def viewer(bench: Bench, count: int) -> Callable[[str], float]:
    source = Source(bench)
    with source.filling():
        api, dataset = source.api, source.api.dataset(source.folder, {"a": b"a"})
        connection = api.connection(
            source.folder, {"type": "directory", "path": str(source.server.local_root)}
        )
        api.approve(connection, source.marking)
        exports = [api.file_export(dataset, connection, prefix=f"p{number}") for number in range(count)]
        api.run(exports[0])
        copy_build(source, exports, 10 * count)
    http, names = Reader(source.server.url, api).http, {"export": exports[0], "connection": connection}
    return lambda page: timed(lambda: http.get(page.format(**names)).raise_for_status())


def console_lists(bench: Bench) -> Iterator[str]:
    counts = (bench.scaled(1_000, 100), bench.scaled(10_000, 1_000))
    viewers = {f"{count:,} exports and {10 * count:,} builds": viewer(bench, count) for count in counts}
    few, many = viewers
    for page in PAGES:
        yield page
        times = bench.interleave({name: partial(view, page) for name, view in viewers.items()})
        yield from medians(times)
        yield time_ratio(times, many, few, at_most=2)
