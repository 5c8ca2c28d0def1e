"""What the end-to-end tests and the benchmarks share: Outgate as a process, and clients on both sides."""

from tests.support.api import ADMINISTRATOR, AUDITOR, ENROLLMENT, OFFICER, ROOT, Api, ApiError, Json, refused
from tests.support.common import DATA, FLIGHTS, ids, parquet, unique, wait_for
from tests.support.destinations import (
    Bigquery,
    Bucket,
    Database,
    Directory,
    Gcs,
    Mysql,
    Postgres,
    Sftp,
    Sqlite,
)
from tests.support.faults import Relay, Stall
from tests.support.server import Process, Server, run_outgate

__all__ = [
    "ADMINISTRATOR",
    "AUDITOR",
    "DATA",
    "ENROLLMENT",
    "FLIGHTS",
    "OFFICER",
    "ROOT",
    "Api",
    "ApiError",
    "Bigquery",
    "Bucket",
    "Database",
    "Directory",
    "Gcs",
    "Json",
    "Mysql",
    "Postgres",
    "Process",
    "Relay",
    "Server",
    "Sftp",
    "Sqlite",
    "Stall",
    "ids",
    "parquet",
    "refused",
    "run_outgate",
    "unique",
    "wait_for",
]
