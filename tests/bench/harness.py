"""What every benchmark needs: a fresh installation, interleaved rounds, and lines of figures."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from tests.bench.client import LightApi
from tests.support import Json, Server, unique

T = TypeVar("T")
MIB = 1 << 20


@dataclass(frozen=True)
class Bench:
    """One benchmark's run."""

    folder: Path
    # Closed when this benchmark ends, as `folder` is removed.
    cleanup: ExitStack
    # Closed after the last one, for what would go on working in the background.
    final_cleanup: ExitStack
    rounds: int
    scale: float

    def scaled(self, amount: int, least: int = 1) -> int:
        return max(least, round(amount * self.scale))

    def interleave(self, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Runs each contender once a round. They take turns to go first."""
        names = list(contenders)
        results: dict[str, list[T]] = {name: [] for name in names}
        for number in range(self.rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                results[name].append(contenders[name]())
        return results


def run(command: Sequence[str | Path], **options: Any) -> None:
    """`options` are those of `subprocess.run`."""
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")


def timed(work: Callable[[], object]) -> float:
    """Seconds. Earlier writes reach the disk first, so that no contender pays for another's."""
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"Wrong result for {what}: {found!r:.300}, not {expected!r:.300}.")


class Source:
    """An installation with a marked folder, from which the administrator exports."""

    def __init__(self, bench: Bench, database_url: str | None = None) -> None:
        server = Server(bench.folder / unique("server"), database_url=database_url)
        self.server = bench.cleanup.enter_context(server).start()
        self.api = LightApi(lambda: self.server.url, self.server.admin.token)
        self.folder, self.marking = self.api.folder(), self.api.marking()
        self.api.label(self.folder, self.marking)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """For a long set-up: inside the block, the server's syncs to disk do nothing."""
        self.server.env = {"LD_PRELOAD": "libeatmydata.so"}
        self.server.restart()
        yield
        self.server.env = {}
        self.server.restart()

    def export(self, dataset: str, connection: Json, config: Json) -> str:
        """An export through a new connection that may receive the marking."""
        made = self.api.connection(self.folder, connection)
        self.api.approve(made, self.marking)
        return self.api.export(dataset, made, config)

    def timed_run(self, export: str, **counts: int) -> float:
        """From the run request to the finished build, whose report must have these counts."""
        job: Json = {}
        seconds = timed(lambda: job.update(self.api.run(export)))
        check("the report", {name: job[name] for name in counts}, counts)
        check("the number of attempts", len(job["attempts"]), 1)
        return seconds

    def peak_memory(self, what: str, limit_mib: int) -> str:
        peak = self.server.process.peak_memory() / MIB
        return line(
            f"peak memory, {what}", f"{peak:.0f} MiB", verdict(f"under {limit_mib}", peak < limit_mib)
        )


def line(what: str, figure: str, note: str = "") -> str:
    return f"{what:<56} {figure:>10}   {note}".rstrip()


def verdict(target: str, is_met: bool) -> str:
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def medians(times: Mapping[str, Sequence[float]]) -> list[str]:
    return [
        line(name, duration(median(runs)), f"from {duration(min(runs))} to {duration(max(runs))}")
        for name, runs in times.items()
    ]


def speed_ratio(times: Mapping[str, Sequence[float]], ours: str, peer: str, at_least: float) -> str:
    ratio = median(times[peer]) / median(times[ours])
    return line(f"speed, {ours} / {peer}", f"{ratio:.2f}", verdict(f"at least {at_least}", ratio >= at_least))


def time_ratio(times: Mapping[str, Sequence[float]], ours: str, base: str, at_most: float) -> str:
    ratio = median(times[ours]) / median(times[base])
    return line(f"time, {ours} / {base}", f"{ratio:.2f}", verdict(f"at most {at_most}", ratio <= at_most))
