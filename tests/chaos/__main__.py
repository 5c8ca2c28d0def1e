"""Runs two servers and three workers under faults, and checks that the promises held."""

import argparse
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

from tests.chaos.storm import Storm


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults and their order (default: 1)")
    parser.add_argument("--faults", type=int, default=500, help="how many to cause (default: 500)")
    parser.add_argument("--minutes", type=float, default=20, help="the longest they may take (default: 20)")
    arguments, folder, start = parser.parse_args(), Path(mkdtemp(prefix="outgate-chaos-")), time.monotonic()
    print(f"Logs are in {folder}, which stays if the run fails.", flush=True)
    with ExitStack() as cleanup:
        storm = Storm(folder, cleanup, arguments.seed)
        storm.run(arguments.faults, arguments.minutes * 60)
    print(f"{storm.faults.total()} faults in {time.monotonic() - start:.0f} s")
    for name, count in [*storm.faults.most_common(), *storm.figures.items()]:
        print(f"{count:>8}  {name}")
    if storm.violations:
        sys.exit("\n".join(storm.violations))
    print("Nothing was lost, repeated or sent without approval, and the audit chain verifies.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
