"""One run: rounds of faults, some under a withdrawn approval, and then the checks."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random

from tests.chaos.checker import Checker
from tests.chaos.cluster import Cluster
from tests.chaos.faults import FAULTS
from tests.chaos.workload import Workload, insist

# Some rounds outlast a lease, which is 2 seconds.
ROUND_SECONDS = (0.2, 0.5, 1, 3)
CALM_SECONDS = 1.5


class Storm:
    def __init__(self, folder: Path, cleanup: ExitStack, seed: int) -> None:
        self._random, self._cluster = Random(seed), Cluster(folder, cleanup)
        self._work = Workload(self._cluster)
        cleanup.callback(self._work.stop)
        self._checker = Checker(self._cluster, self._work)
        self.faults: Counter[str] = Counter()
        self.figures: Counter[str] = Counter()
        self.violations: list[str] = []

    def run(self, faults: int, seconds: float) -> None:
        """Until it has caused that many faults, or the time is up."""
        deadline = time.monotonic() + seconds
        while self.faults.total() < faults and time.monotonic() < deadline:
            self._round()
            with self._withdrawal(self._random.choice(["files", "table", "topic"])):
                self._round()
            self._round()
        self._work.stop()
        for name in ("files", "table", "topic"):
            self.figures[f"batches in the {name} before the faults ended"] = len(self._checker.seen_at(name))
        self._work.finish()
        self.violations += self._checker.violations()
        self.figures["commits acknowledged"] = len(self._work.commits.acknowledged)
        self.figures["publishes acknowledged"] = len(self._work.publishes.acknowledged)
        self.figures["one-time schedules"] = len(self._work.one_time)

    def _round(self) -> None:
        with ExitStack() as lasting:
            for fault in self._random.choices(
                list(FAULTS), list(FAULTS.values()), k=self._random.randint(2, 4)
            ):
                lasting.enter_context(fault(self._cluster, self._random))
                self.faults[fault.__name__] += 1
                time.sleep(self._random.random() / 5)
            time.sleep(self._random.choice(ROUND_SECONDS))
        for _ in range(3):
            self._cluster.revive()
            time.sleep(CALM_SECONDS / 3)

    def _approve(self, destination: str, *labels: str, enabled: bool = True) -> None:
        def request() -> None:
            self._cluster.revive()
            self._cluster.api.approve(self._work.connections[destination], *labels, enabled=enabled)

        insist(request, "an approval to change")

    @contextmanager
    def _withdrawal(self, destination: str) -> Iterator[None]:
        """Nothing begun once the withdrawal is acknowledged may be there just before it is undone."""
        self._approve(destination, enabled=self._random.random() < 0.5)
        self.faults["withdraw_approval"] += 1
        batches = self._checker.batches_of(destination)
        first = batches.begun
        yield
        if early := sorted(batch for batch in self._checker.seen_at(destination) if batch >= first):
            self.violations.append(f"The batches {early} reached the {destination} with no approval.")
        self.figures["batches acknowledged under a withdrawal"] += sum(
            n >= first for n in set(batches.acknowledged)
        )
        self._approve(destination, self._work.marking)
