"""Two servers, three workers, a PostgreSQL of their own, and the lines between them."""

import itertools
import os
import random
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from tests.servers.databases import prepare_postgres
from tests.servers.sandbox import HOST, Sandbox
from tests.support import Api, Bucket, Postgres, Process, wait_for
from tests.support.broker_proxy import BrokerProxy

# A paused server does not answer.
REQUEST_SECONDS = 5


class Line:
    """Relays TCP to the server of a URL. Its own `url` leads through it."""

    def __init__(self, url: str, cleanup: ExitStack) -> None:
        parts = urlsplit(url)
        self.is_down = False
        self._far_end = (parts.hostname, parts.port or 0)
        self._listener = cleanup.enter_context(socket.create_server((HOST, 0), backlog=256))
        self._ends: set[socket.socket] = set()
        self.url = url.replace(f":{parts.port}", f":{self._listener.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        for end in list(self._ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, suppress(OSError), socket.create_connection(self._far_end) as far:
            if self.is_down:
                return
            self._ends.add(near)
            back = threading.Thread(target=self._pass_on, args=[far, near], daemon=True)
            back.start()
            self._pass_on(near, far)
            back.join()
            self._ends.discard(near)

    @staticmethod
    def _pass_on(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Node:
    """A server or a worker. Each start has an empty data directory, as a new machine would."""

    def __init__(self, folder: Path, command: list[str | Path], env: dict[str, str]) -> None:
        self.folder, self._command, self._env, self._starts = folder, command, env, itertools.count()
        folder.mkdir()
        self.start()

    def start(self) -> None:
        self.data_dir = self.folder / f"data-{next(self._starts)}"
        self.process = Process([*self._command, "--data-dir", self.data_dir], self._env, self.folder / "log")


class Balanced(Api):
    """Sends each request to any one server."""

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        return super().send(method, path, timeout=REQUEST_SECONDS, **options)


class Cluster:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._sandbox = Sandbox(cleanup)
        url, self.start_database = prepare_postgres(self._sandbox)
        self.start_database()
        self.warehouse, lake = Postgres(url), cleanup.enter_context(Bucket())
        self.bucket, self.broker = cleanup.enter_context(Bucket()), cleanup.enter_context(BrokerProxy())
        endpoint = self.bucket.configuration["s3Endpoint"]
        far_ends = [Postgres(url).url, endpoint, self.warehouse.url, endpoint]
        to_store, to_lake, self.to_warehouse, self.to_bucket = (Line(end, cleanup) for end in far_ends)
        self.lines: list[Line | BrokerProxy] = [
            to_store,
            to_lake,
            self.to_warehouse,
            self.to_bucket,
            self.broker,
        ]

        options: list[str | Path] = ["--database-url", to_store.url, "--keys-dir", folder / "keys"]
        options += [*lake.storage[:-1], to_lake.url, "--lease-seconds", "2", "--drain-seconds", "1"]
        ports = [self._sandbox.free_port() for _ in range(2)]
        self.nodes: list[Node] = []
        cleanup.callback(self._kill_all)
        for port in ports:
            serve = ["serve", "--listen", f"{HOST}:{port}", "--workers", "0"]
            self.nodes.append(Node(folder / f"server-{port}", [*serve, *options], lake.env))
            wait_for((self.nodes[-1].data_dir / "server.url").exists, "a server to listen")
        self.nodes += [
            Node(folder / f"worker-{n}", ["worker", "--workers", "2", *options], lake.env) for n in range(3)
        ]
        token = (self.nodes[0].data_dir / "admin.token").read_text().strip()
        self.api = Balanced(lambda: f"http://{HOST}:{random.choice(ports)}", token)
        self.patient_api = Api(lambda: f"http://{HOST}:{ports[0]}", token)

    def _kill_all(self) -> None:
        for node in self.nodes:
            node.process.kill()

    def stop_database(self, how: signal.Signals) -> None:
        """SIGINT is a fast shutdown. SIGQUIT is a crash, from which the next start recovers."""
        pid_file = self._sandbox.folder / "postgres/postmaster.pid"
        pid = int(pid_file.read_text().split()[0])
        os.kill(pid, how)
        wait_for(
            lambda: os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT), "the database to stop"
        )

    def revive(self) -> None:
        """Starts what has ended, as a supervisor would."""
        for node in self.nodes:
            if not node.process.is_running():
                node.start()

    def panics(self) -> list[str]:
        logs = ((node.folder / "log").read_text(errors="replace") for node in self.nodes)
        return [line for log in logs for line in log.splitlines() if "panicked" in line]
