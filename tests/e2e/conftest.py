"""Most tests share one server, and keep apart by working in a folder of their own."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.support import (
    AUDITOR,
    OFFICER,
    Api,
    Bigquery,
    Bucket,
    Database,
    Directory,
    Gcs,
    Json,
    Mysql,
    Postgres,
    Server,
    Sftp,
    Sqlite,
)


def pytest_addoption(parser: pytest.Parser) -> None:
    choices = ["sqlite", "postgres"]
    parser.addoption("--store", choices=choices, default="sqlite", help="the store of the shared server")


@pytest.fixture(scope="session")
def server(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """The shared server. A test that restarts or reconfigures one uses `new_server`."""
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).url if request.config.getoption("store") == "postgres" else None
        yield stack.enter_context(Server(tmp_path_factory.mktemp("shared"), database_url=url)).start()


@pytest.fixture
def new_server(tmp_path: Path) -> Iterator[Callable[..., Server]]:
    """Makes servers for one test, not yet started, with short leases so that a takeover is quick."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def make(store: str = "sqlite", lease_seconds: int = 2, **settings: Any) -> Server:
            url = stack.enter_context(Postgres()).url if store == "postgres" else None
            made = Server(tmp_path / f"server-{next(numbers)}", database_url=url, **settings)
            made.options += ["--lease-seconds", str(lease_seconds)]
            return stack.enter_context(made)

        yield make


@pytest.fixture(params=["sqlite", "postgres"])
def store(request: pytest.FixtureRequest) -> str:
    """Runs a test once for each store; pass it to `new_server`."""
    return str(request.param)


@pytest.fixture(scope="session")
def admin(server: Server) -> Api:
    return server.admin


@pytest.fixture(scope="session")
def officer(admin: Api) -> Api:
    return admin.user("officer", OFFICER)


@pytest.fixture(scope="session")
def auditor(admin: Api) -> Api:
    return admin.user("auditor", AUDITOR)


@pytest.fixture
def engineer(admin: Api) -> Api:
    """A new user with no enrollment role."""
    return admin.user("engineer")


@pytest.fixture
def folder(admin: Api, engineer: Api) -> str:
    """A new folder that `engineer` owns."""
    made = admin.folder()
    admin.grant(made, engineer.id, "owner")
    return made


@pytest.fixture
def connect(engineer: Api, officer: Api, folder: str) -> Callable[..., str]:
    """Makes a connection in `folder` from a configuration, with exports on and the given labels listed."""

    def make(configuration: Json, *labels: str) -> str:
        connection = engineer.connection(folder, configuration)
        officer.approve(connection, *labels)
        return connection

    return make


@pytest.fixture
def postgres() -> Iterator[Postgres]:
    with Postgres() as made:
        yield made


@pytest.fixture
def mysql() -> Iterator[Mysql]:
    with Mysql() as made:
        yield made


@pytest.fixture
def sqlite(server: Server) -> Iterator[Sqlite]:
    with Sqlite(server.local_root) as made:
        yield made


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def database(request: pytest.FixtureRequest) -> Database:
    """Runs a test once for each kind of table destination."""
    made: Database = request.getfixturevalue(request.param)
    return made


@pytest.fixture
def bucket() -> Iterator[Bucket]:
    with Bucket() as made:
        yield made


@pytest.fixture
def directory(server: Server) -> Directory:
    return Directory(server.local_root)


@pytest.fixture
def gcs() -> Iterator[Gcs]:
    with Gcs() as made:
        yield made


@pytest.fixture
def bigquery() -> Iterator[Bigquery]:
    with Bigquery() as made:
        yield made


@pytest.fixture
def sftp() -> Sftp:
    return Sftp()


@pytest.fixture(params=["directory", "bucket", "gcs", "sftp"])
def file_store(request: pytest.FixtureRequest) -> Directory | Bucket | Gcs:
    """Runs a test once for each kind of file destination."""
    made: Directory | Bucket | Gcs = request.getfixturevalue(request.param)
    return made
