"""Runs a command with the test tools on its PATH and the test servers running, then stops them."""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.servers import databases, identity, sftp, stores, tools
from tests.servers.sandbox import Sandbox

# A server is not started if its variable is set already.
SERVERS = {
    "OUTGATE_TEST_POSTGRES_URL": databases.postgres,
    "OUTGATE_TEST_PGBOUNCER_URL": databases.pgbouncer,
    "OUTGATE_TEST_MYSQL_URL": databases.mariadb,
    "OUTGATE_TEST_S3_ENDPOINT": stores.s3,
    "OUTGATE_TEST_GCS_ENDPOINT": stores.gcs,
    "OUTGATE_TEST_GCS_STRICT_ENDPOINT": stores.strict_gcs,
    "OUTGATE_TEST_BIGQUERY_ENDPOINT": stores.bigquery,
    "OUTGATE_TEST_BIGQUERY_STRICT_ENDPOINT": stores.strict_bigquery,
    "OUTGATE_TEST_SFTP_URL": sftp.sshd,
    "OUTGATE_TEST_KAFKA": stores.kafka,
    "OUTGATE_TEST_OIDC_ISSUER": identity.provider,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.servers", description=__doc__)
    parser.add_argument("--no-servers", action="store_true", help="install the tools only")
    parser.add_argument("--peers", action="store_true", help="install the benchmarks' peers too")
    parser.add_argument("command", nargs="+", help="what to run, after --")
    return parser.parse_args()


def install_tools(*, peers: bool) -> list[Path]:
    """Returns the folders to put first on PATH."""
    tests = tools.HERE.parent
    requirements = tools.read_requirements(tests / "requirements.txt")
    if not peers:
        return [tools.pypi(requirements)]
    programs = tools.conda_forge(tools.read_requirements(tests / "requirements-bench-conda.txt"))
    if not programs:
        raise tools.SetupError("The benchmarks' peers come from conda-forge. Install micromamba first.")
    tools.debian("eatmydata", "eatmydata")
    tools.debian("wrk", "wrk")
    return [tools.pypi(requirements + tools.read_requirements(tests / "requirements-bench.txt")), programs]


def main() -> int:
    arguments = parse_arguments()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    path = os.pathsep.join([*map(str, install_tools(peers=arguments.peers)), *os.get_exec_path()])
    variables = {**os.environ, "PATH": path, "AWS_EC2_METADATA_DISABLED": "true"}
    with ExitStack() as cleanup:
        if not arguments.no_servers:
            if not variables.get("OUTGATE_TEST_CHROMIUM"):
                variables["OUTGATE_TEST_CHROMIUM"] = str(tools.debian("chromium", "chromium"))
            tools.debian("jq", "jq")
            sandbox = Sandbox(cleanup)
            for name, start in SERVERS.items():
                if not variables.get(name):
                    variables |= start(sandbox, variables)
        return subprocess.run(arguments.command, env=variables, check=False).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (tools.SetupError, FileNotFoundError) as error:
        sys.exit(str(error))
