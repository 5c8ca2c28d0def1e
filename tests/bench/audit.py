"""Searching and verifying a log of 100,000 events, and one of a million."""

import hashlib
import json
import os
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.bench.harness import MIB, Bench, Source, check, line, medians, time_ratio, timed, verdict
from tests.support import Json, Server
from tests.support.common import setting
from tests.support.server import peak_memory

PAGE = 100
REQUESTS = 10
USERS = 50
RARE = 150
CATEGORIES = ["dataExport", "dataLoad", "dataCreate", "metaDataUpdate", "managementBuilds"]
START = datetime(2100, 1, 1, tzinfo=UTC)


def at(number: int) -> datetime:
    return START + timedelta(seconds=number)


def fill(server: Server, events: int) -> None:
    """Continues the stopped server's chain. Whatever its length, 150 events are of one rare resource."""
    with closing(sqlite3.connect(server.data_dir / "outgate.db")) as store, store:
        [(last, previous)] = store.execute("SELECT audit_sequence, audit_hash FROM head")
        for sequence in range(last + 1, events + 1):
            user, category = f"user-{sequence % USERS}", CATEGORIES[sequence % 7 % len(CATEGORIES)]
            resource = "rare" if sequence % (events // RARE) == 0 else f"resource-{sequence % 997}"
            result = "DENIED" if sequence % 13 == 0 else "SUCCESS"
            event = {
                "sequence": sequence,
                "previousHash": previous,
                "time": at(sequence).isoformat(),
                "user": {"id": user, "username": user},
                "name": "bench",
                "categories": [category],
                "result": result,
                "resources": [resource],
                "details": {},
            }
            text, micros = json.dumps(event), int(at(sequence).timestamp()) * 1_000_000
            previous = hashlib.sha256(text.encode()).hexdigest()
            store.execute(
                "INSERT INTO audit_events (sequence, time, line) VALUES (?, ?, ?)", (sequence, micros, text)
            )
            tags = (f"user:{user}", f"category:{category}", f"result:{result}", f"resource:{resource}")
            store.executemany("INSERT INTO audit_tags VALUES (?, ?)", [(tag, sequence) for tag in tags])
        store.execute("UPDATE head SET audit_sequence = ?, audit_hash = ?", (events, previous))


def filters(events: int) -> dict[str, Json]:
    middle = {"startTime": at(events // 2).isoformat(), "endTime": at(events // 2 + 20_000).isoformat()}
    return {
        "a user": {"user": "user-7", "newestFirst": "true"},
        "a rare resource and a common result": {"resource": "rare", "result": "SUCCESS"},
        "a user, a category and a result": {"user": "user-7", "category": "dataExport", "result": "SUCCESS"},
        "a result and a time": {"result": "DENIED", **middle},
        "a time": {"newestFirst": "true", **middle},
    }


def searcher(source: Source, query: Json) -> Callable[[], float]:
    def search() -> None:
        for _ in range(REQUESTS):
            check("the page", len(source.api.get("audit/events", **query)["data"]), PAGE)

    return lambda: timed(search) / REQUESTS


def peak_of_verifying(server: Server) -> float:
    """In MiB. A child's own peak would count the memory of this process, so it is read while it runs."""
    files = ["--log", "audit.jsonl", "--checkpoint", "checkpoint.json", "--public-key", "audit.pub"]
    server.cli("audit", "export", *files)
    log = server.folder / "audit.jsonl"
    whole = log.rename(server.folder / "whole.jsonl")
    os.mkfifo(log)
    command = [setting("OUTGATE_BIN"), "audit", "verify", *files]
    with subprocess.Popen(command, cwd=server.folder, stdout=subprocess.PIPE, text=True) as child:
        with log.open("wb") as pipe, whole.open("rb") as lines:
            pipe.writelines(lines)
            pipe.flush()
            peak = peak_memory(child.pid)
        check("the log", child.communicate()[0].startswith("The log verifies"), True)
    return peak / MIB


def search_and_verify(bench: Bench) -> Iterator[str]:
    sources = {}
    for events in (bench.scaled(100_000, 50_000), bench.scaled(1_000_000, 500_000)):
        sources[events] = source = Source(bench)
        source.server.process.stop()
        fill(source.server, events)
        source.server.start()
    few, many = (f"{events:,} events" for events in sources)
    for name in filters(0):
        yield f"A page of {PAGE}, by {name}"
        times = bench.interleave(
            {f"{n:,} events": searcher(it, filters(n)[name]) for n, it in sources.items()}
        )
        yield from medians(times)
        yield time_ratio(times, many, few, at_most=2)
    small, large = (peak_of_verifying(source.server) for source in sources.values())
    yield line(f"peak memory, verifying {few}", f"{small:.1f} MiB")
    yield line(f"peak memory, verifying {many}", f"{large:.1f} MiB", verdict("the same", large < small * 1.1))
