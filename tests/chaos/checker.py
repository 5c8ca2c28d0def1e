"""Reads the destinations with other clients, and holds them against the users' notes."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from tests.chaos.cluster import Cluster
from tests.chaos.workload import ROWS, Batches, Workload, numbers_of
from tests.support import ids


class Checker:
    def __init__(self, cluster: Cluster, work: Workload) -> None:
        self._cluster, self._work = cluster, work

    def batches_of(self, destination: str) -> Batches:
        return self._work.publishes if destination == "topic" else self._work.commits

    def seen_at(self, destination: str) -> set[int]:
        """The batches of which anything has left, even in a Kafka transaction that was aborted."""
        if destination == "files":
            return {int(name.partition(".")[0]) for name in self._cluster.bucket.versions()}
        if destination == "table":
            return {number // ROWS for number in self._cluster.warehouse.column("SELECT id FROM t")}
        return {number // ROWS for number in self._work.topic.numbers("read_uncommitted")}

    def violations(self) -> Iterator[str]:
        files, rows = self._cluster.bucket.files(), self._cluster.warehouse.column("SELECT id FROM t")
        in_files = [number for batch in self.seen_at("files") for number in numbers_of(batch)]
        if files != {f"{batch}.parquet": ids(*numbers_of(batch)) for batch in self.seen_at("files")}:
            yield "The bucket has a file that was changed, or never committed."
        if set(in_files) != set(rows):
            yield "The bucket and the table have different commits."
        yield from exactly_once("the bucket", in_files, self._work.commits)
        yield from exactly_once("the table", rows, self._work.commits)
        yield from exactly_once("the topic", self._work.topic.numbers(), self._work.publishes)
        yield from self._firings()
        yield from self._audit_chain()
        yield from self._cluster.panics()

    def _firings(self) -> Iterator[str]:
        api = self._cluster.patient_api
        for schedule in self._work.one_time:
            if (count := len(api.firings(schedule))) != 1:
                yield f"The one-time schedule {schedule} fired {count} times."
        runs = api.all(f"orchestration/schedules/{self._work.every_minute}/runs")
        if len({run["createdTime"][:16] for run in runs}) != len(runs):
            yield "The cron schedule fired twice in a minute."
        statuses = [build["status"] for build in api.all(f"exports/{self._work.ticker}/builds")]
        ticks = self._cluster.warehouse.value("SELECT count(*) FROM ticks")
        # A job that ran out of retries may have committed without hearing so.
        if not statuses.count("SUCCEEDED") <= ticks <= len(statuses):
            yield f"The builds {Counter(statuses)} appended {ticks} rows."

    def _audit_chain(self) -> Iterator[str]:
        api, hashes = self._cluster.patient_api, ["0" * 64]
        checkpoint = api.get("audit/checkpoint")
        for number, line in enumerate(api.get("audit/log").splitlines(), 1):
            event = json.loads(line)
            if (event["sequence"], event["previousHash"]) != (number, hashes[-1]):
                yield f"The audit chain breaks at line {number}."
            hashes.append(hashlib.sha256(line).hexdigest())
        if hashes[checkpoint["sequence"]] != checkpoint["hash"]:
            yield "The audit chain does not lead to its checkpoint."


def exactly_once(where: str, found: Sequence[int], sent: Batches) -> Iterator[str]:
    counts, batches = Counter(found), {number // ROWS for number in found}
    wrongs = {
        "is there twice": {number // ROWS for number, count in counts.items() if count > 1},
        "was acknowledged, and is lost": sent.acknowledged - batches,
        "is there in part": {batch for batch in batches if any(n not in counts for n in numbers_of(batch))},
        "was never sent": batches - set(range(sent.begun)),
    }
    for wrong, which in wrongs.items():
        if which:
            yield f"In {where}, each of the batches {sorted(which)} {wrong}."
