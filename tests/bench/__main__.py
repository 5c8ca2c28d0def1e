"""Times Outgate beside other tools, in interleaved rounds, and checks every result."""

import argparse
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench import audit, bigquery, files, gate, imports, service, streams, tables
from tests.bench.harness import Bench

BENCHMARKS: dict[str, Callable[[Bench], Iterable[str]]] = {
    "postgres": tables.speed,
    "postgres-memory": tables.memory,
    "large-files": files.large,
    "small-files": files.small,
    "changed-files": files.changed,
    "file-memory": files.memory,
    "csv": imports.csv_to_parquet,
    "bigquery-memory": bigquery.memory,
    "kafka": streams.backlog,
    "kafka-latency": streams.latency,
    "gate": gate.decision,
    "audit": audit.search_and_verify,
    "api": service.api_load,
    "workers": partial(service.workers, jobs=8, job_seconds=2),
    "workers-short": partial(service.workers, jobs=24, job_seconds=0.5),
    "console": service.console_lists,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default, all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contender (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work (default: 1)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"There is no benchmark {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")
    if arguments.rounds < 1 or not arguments.scale > 0:
        parser.error("--rounds and --scale must be above 0.")
    return arguments


def report(name: str, arguments: argparse.Namespace, final_cleanup: ExitStack) -> bool:
    """Prints one benchmark's figures. Returns whether it ran, with every result right."""
    print(f"\n{name}", flush=True)
    start = time.monotonic()
    try:
        with TemporaryDirectory(prefix="outgate-bench-") as folder, ExitStack() as cleanup:
            bench = Bench(Path(folder), cleanup, final_cleanup, arguments.rounds, arguments.scale)
            for line in BENCHMARKS[name](bench):
                print(f"  {line}", flush=True)
    except Exception:
        traceback.print_exc()
        return False
    print(f"  ({time.monotonic() - start:.0f} s with set-up and checks)", flush=True)
    return True


def main() -> None:
    arguments = parse_arguments()
    if arguments.scale != 1:
        print("The targets hold for --scale 1.")
    with ExitStack() as final_cleanup:
        failed = [
            name for name in arguments.names or BENCHMARKS if not report(name, arguments, final_cleanup)
        ]
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
