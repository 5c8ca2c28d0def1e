"""PostgreSQL, PgBouncer and MariaDB. Each function returns the variables that lead to its server."""

import functools
import secrets
import signal
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tests.servers.sandbox import HOST, Sandbox, listens
from tests.servers.tools import debian


class Certificates(NamedTuple):
    authority: Path
    server: Path
    key: Path


@functools.cache
def certificates(sandbox: Sandbox) -> Certificates:
    """A new authority, and its certificate for localhost and 127.0.0.1."""
    made = Certificates(*(sandbox.folder / name for name in ("ca.pem", "server.pem", "server.key")))
    request: list[str | Path] = [debian("openssl", "openssl"), "req", "-x509", "-nodes", "-days", "30"]
    request += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    sandbox.prepare([*request, "-subj", "/CN=Outgate test CA", "-keyout", "ca.key", "-out", made.authority])
    request += ["-subj", "/CN=localhost", "-CA", made.authority, "-CAkey", "ca.key"]
    request += ["-addext", f"subjectAltName=DNS:localhost,IP:{HOST}"]
    request += ["-addext", "basicConstraints=critical,CA:FALSE"]
    sandbox.prepare([*request, "-keyout", made.key, "-out", made.server])
    return made


def prepare_postgres(sandbox: Sandbox) -> tuple[str, Callable[[], None]]:
    """Returns the URL of a new server, and what starts it."""
    programs = debian("initdb", "postgresql").resolve().parent
    port, password, tls = sandbox.free_port(), secrets.token_hex(12), certificates(sandbox)
    data = f"--pgdata={sandbox.folder / 'postgres'}"
    sign_in = ["--username=postgres", "--auth=scram-sha-256", f"--pwfile={sandbox.write('pw', password)}"]
    sandbox.prepare([programs / "initdb", data, *sign_in, "--encoding=UTF8", "--no-locale", "--no-sync"])
    settings = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "",
        "ssl": "on",
        "ssl_cert_file": tls.server,
        "ssl_key_file": tls.key,
        "max_connections": 300,
        "shared_buffers": "1GB",
        "max_wal_size": "8GB",
    }
    is_ready = [str(programs / "pg_isready"), "--quiet", f"--host={HOST}", f"--port={port}"]
    return f"postgresql://postgres:{password}@{HOST}:{port}/postgres", lambda: sandbox.start(
        [programs / "postgres", "-D", "postgres", *(f"--{name}={value}" for name, value in settings.items())],
        lambda: subprocess.run(is_ready, check=False).returncode == 0,
        unprivileged=True,
        stop_with=signal.SIGQUIT,
    )


def postgres(sandbox: Sandbox, _variables: Mapping[str, str]) -> dict[str, str]:
    url, start = prepare_postgres(sandbox)
    start()
    return {
        "OUTGATE_TEST_POSTGRES_URL": url,
        "OUTGATE_TEST_POSTGRES_CA": str(certificates(sandbox).authority),
    }


def pgbouncer(sandbox: Sandbox, variables: Mapping[str, str]) -> dict[str, str]:
    """Pools every database and role of the PostgreSQL server, in transaction mode."""
    upstream = urlsplit(variables["OUTGATE_TEST_POSTGRES_URL"])
    user, password = upstream.username or "", upstream.password or ""
    port, tls = sandbox.free_port(), certificates(sandbox)
    account = " ".join('"' + unquote(part).replace('"', '""') + '"' for part in (user, password))
    settings = {
        "listen_addr": HOST,
        "listen_port": port,
        "unix_socket_dir": "",
        "pool_mode": "transaction",
        "server_idle_timeout": 10,
        "auth_type": "scram-sha-256",
        "auth_user": unquote(user),
        "auth_file": sandbox.write("pgbouncer.users", account + "\n"),
        "client_tls_sslmode": "allow",
        "client_tls_cert_file": tls.server,
        "client_tls_key_file": tls.key,
    }
    lines = ["[databases]", f"* = host={upstream.hostname} port={upstream.port or 5432}", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    sandbox.start(
        [debian("pgbouncer", "pgbouncer"), sandbox.write("pgbouncer.ini", "\n".join(lines) + "\n")],
        lambda: listens(port),
        unprivileged=True,
        stop_with=signal.SIGKILL,
    )
    return {"OUTGATE_TEST_PGBOUNCER_URL": f"postgresql://{user}:{password}@{HOST}:{port}{upstream.path}"}


def mariadb(sandbox: Sandbox, _variables: Mapping[str, str]) -> dict[str, str]:
    server = debian("mariadbd", "mariadb-server-core")
    installer = debian("mariadb-install-db", "mariadb-server")
    # The installer runs this, but its package does not depend on it.
    debian("my_print_defaults", "mariadb-client-core")
    port, password, tls = sandbox.free_port(), secrets.token_hex(12), certificates(sandbox)
    common = ["--no-defaults", f"--datadir={sandbox.folder / 'mariadb'}", "--skip-name-resolve"]
    sandbox.prepare([installer, *common, "--skip-test-db", "--force"])
    first_statements = (
        "CREATE DATABASE outgate;\n"
        f"CREATE USER outgate IDENTIFIED BY '{password}';\n"
        "GRANT ALL ON *.* TO outgate WITH GRANT OPTION;\n"
    )
    settings = {
        "bind-address": HOST,
        "port": port,
        "socket": sandbox.folder / "mariadb.sock",
        "character-set-server": "utf8mb4",
        "ssl-cert": tls.server,
        "ssl-key": tls.key,
        "init-file": sandbox.write("mariadb.sql", first_statements),
    }
    log = sandbox.folder / f"{server.name}.log"
    sandbox.start(
        [server, *common, *(f"--{name}={value}" for name, value in settings.items())],
        lambda: "ready for connections" in log.read_text(),
        unprivileged=True,
        stop_with=signal.SIGKILL,
    )
    return {
        "OUTGATE_TEST_MYSQL_URL": f"mysql://outgate:{password}@{HOST}:{port}/outgate",
        "OUTGATE_TEST_MYSQL_CA": str(tls.authority),
    }
