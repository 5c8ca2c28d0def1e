"""What users do meanwhile, and their notes of what they were told."""

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import httpx

from tests.chaos.cluster import Cluster
from tests.support import ApiError, Json, ids, wait_for
from tests.support.streams import Stream, StreamExport, Topic

ROWS = 20
REFUSALS = (ApiError, httpx.TransportError)


def numbers_of(batch: int) -> range:
    return range(batch * ROWS, (batch + 1) * ROWS)


def insist(request: Callable[[], object], what: str) -> None:
    def is_acknowledged() -> bool:
        with suppress(*REFUSALS):
            request()
            return True
        return False

    wait_for(is_acknowledged, what)


@dataclass
class Batches:
    """Numbered from 0. One that was begun and not acknowledged may be there or not, but only whole."""

    begun: int = 0
    acknowledged: set[int] = field(default_factory=set)

    def send(self, request: Callable[[int], object]) -> None:
        batch, self.begun = self.begun, self.begun + 1
        request(batch)
        self.acknowledged.add(batch)


class Workload:
    def __init__(self, cluster: Cluster) -> None:
        api, self._cluster = cluster.patient_api, cluster
        folder, self.marking = api.folder(), api.marking()
        api.label(folder, self.marking)
        self.topic, self.commits, self.publishes = Topic(partitions=2), Batches(), Batches()
        self.dataset, self.stream = api.dataset(folder), Stream(api, folder, partitionsCount=2)
        self.commits.send(lambda _: api.commit(self.dataset, "SNAPSHOT", {"0.parquet": ids(*numbers_of(0))}))
        warehouse = {"type": "postgres", "url": cluster.to_warehouse.url}
        configurations: dict[str, Json] = {
            "files": cluster.bucket.configuration | {"s3Endpoint": cluster.to_bucket.url},
            "table": warehouse,
            "topic": cluster.broker.configuration,
            "ticks": warehouse,
        }
        self.connections = {name: api.connection(folder, it) for name, it in configurations.items()}
        for connection in self.connections.values():
            api.approve(connection, self.marking)
        self.exports = [
            api.file_export(self.dataset, self.connections["files"], manifest=False),
            api.table_export(self.dataset, self.connections["table"], mode="INCREMENTAL"),
        ]
        for export in self.exports:
            api.run(export)
            api.schedule(export, {"type": "datasetUpdated", "datasetRid": self.dataset})
        self.streaming = StreamExport(self.stream, self.connections["topic"], self.topic)
        # Each run of this adds a row, so the table counts the firings that ran.
        one_row = api.dataset(folder, {"a.parquet": ids(1)})
        self.ticker = api.table_export(one_row, self.connections["ticks"], table="ticks", mode="FULL_APPEND")
        api.run(self.ticker)
        self.every_minute = api.schedule(self.ticker, {"type": "time", "cronExpression": "* * * * *"})
        self.one_time: list[str] = []
        self.stream.api = self.streaming.api = cluster.api
        self._is_over = threading.Event()
        paces = {self._commit: 0.3, self._publish: 0.1, self._schedule: 2, self.streaming.start: 1}
        self._threads = [
            threading.Thread(target=self._repeat, args=pace, daemon=True) for pace in paces.items()
        ]
        for thread in self._threads:
            thread.start()

    def _repeat(self, work: Callable[[], None], pause: float) -> None:
        while not self._is_over.wait(pause):
            with suppress(*REFUSALS):
                work()

    def _commit(self) -> None:
        api, route = self._cluster.api, f"datasets/{self.dataset}/transactions"
        latest = api.get(route, pageSize=1)["data"][0]
        if latest["status"] == "OPEN":
            api.post(f"{route}/{latest['rid']}/abort")
        self.commits.send(lambda n: api.commit(self.dataset, "APPEND", {f"{n}.parquet": ids(*numbers_of(n))}))

    def _publish(self) -> None:
        self.publishes.send(lambda batch: self.stream.count(numbers_of(batch)))

    def _schedule(self) -> None:
        soon = (datetime.now(UTC) + timedelta(seconds=10)).isoformat()
        self.one_time.append(self._cluster.api.schedule(self.ticker, {"type": "once", "time": soon}))

    def stop(self) -> None:
        self._is_over.set()
        for thread in self._threads:
            thread.join()

    def finish(self) -> None:
        """Once the faults are over, waits for the last firings and runs each export once more."""
        api = self.stream.api = self.streaming.api = self._cluster.patient_api
        insist(lambda: api.post(f"orchestration/schedules/{self.every_minute}/pause"), "a server to answer")
        for schedule in self.one_time:
            api.firings(schedule, at_least=1)
        for export in [*self.exports, self.ticker]:
            api.run(export)
        # A job that began under a withdrawal may yet end.
        for attempt in itertools.count():
            with suppress(ApiError):
                self.streaming.start()
            time.sleep(1)
            if self.streaming.status()["running"] or attempt > 3:
                break
        self.streaming.catch_up()
