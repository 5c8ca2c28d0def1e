"""The faults. Each lasts for its `with` block."""

import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from random import Random

from tests.chaos.cluster import Cluster

Fault = Callable[[Cluster, Random], AbstractContextManager[None]]


@contextmanager
def kill(cluster: Cluster, random: Random) -> Iterator[None]:
    random.choice(cluster.nodes).process.kill()
    yield


@contextmanager
def terminate(cluster: Cluster, random: Random) -> Iterator[None]:
    random.choice(cluster.nodes).process.terminate()
    yield


@contextmanager
def pause(cluster: Cluster, random: Random) -> Iterator[None]:
    process = random.choice(cluster.nodes).process
    process.pause()
    yield
    process.resume()


@contextmanager
def restart_database(cluster: Cluster, random: Random) -> Iterator[None]:
    cluster.stop_database(random.choice([signal.SIGINT, signal.SIGQUIT]))
    cluster.start_database()
    yield


@contextmanager
def cut(cluster: Cluster, random: Random) -> Iterator[None]:
    random.choice(cluster.lines).cut()
    yield


@contextmanager
def outage(cluster: Cluster, random: Random) -> Iterator[None]:
    line = random.choice(cluster.lines)
    line.is_down = True
    line.cut()
    yield
    line.is_down = False


@contextmanager
def full_disk(cluster: Cluster, random: Random) -> Iterator[None]:
    """Every write of one process to a file fails."""
    process = random.choice(cluster.nodes).process

    def limit(size: int) -> None:
        if process.is_running():
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit(0)
    yield
    limit(resource.RLIM_INFINITY)


# With how often each is drawn.
FAULTS: dict[Fault, int] = {
    kill: 6,
    terminate: 2,
    pause: 4,
    restart_database: 1,
    cut: 6,
    outage: 2,
    full_disk: 3,
}
