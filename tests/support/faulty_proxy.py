"""An HTTP server in front of an emulator, which notes each request and breaks those that a test names."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Generic, Literal, Protocol, Self, TypeVar


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class Heard(Protocol):
    kind: str
    body: bytes
    size: int


R = TypeVar("R", bound=Heard)
# A reply is given without applying the request.
Fault = Literal["cut_reply", "cut_request", "hold", "damage"] | Reply


class FaultyProxy(ABC, Generic[R]):
    @abstractmethod
    def hear(self, method: str, target: str, headers: dict[str, str], body: bytes) -> R: ...

    @abstractmethod
    def answer(self, request: R) -> Reply: ...

    def listen(self, port: int) -> None:
        # Without their bodies.
        self.requests: list[R] = []
        self.held: list[R] = []
        # Called before a request is judged, so a test can change something at the last moment.
        self.before: Callable[[R], object] = lambda _request: None
        self._faults: dict[str, list[Fault | None]] = {}
        self._closed = threading.Event()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def relay(self) -> None:
                self.close_connection = True
                with suppress(ConnectionError):
                    proxy._relay(self)

            do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = relay

        class Listener(ThreadingHTTPServer):
            request_queue_size = 256

        self._listener = Listener(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._listener.shutdown()
        self._listener.server_close()

    def fail(self, kind: str, fault: Fault, *, skip: int = 0, times: int = 1) -> None:
        """Strikes the next requests of a kind, after letting `skip` of them pass.

        `cut_reply` applies the request and hangs up. `cut_request` hangs up first, and `hold` never answers;
        with either, half of a piece arrives. `damage` changes a byte of an upload or of a download.
        """
        self._faults[kind] = [*[None] * skip, *[fault] * times]

    def sent(self, kind: str) -> list[R]:
        return [request for request in self.requests if request.kind == kind]

    def _relay(self, client: BaseHTTPRequestHandler) -> None:
        headers = {name.lower(): value for name, value in client.headers.items()}
        length = int(headers.get("content-length", 0))
        request = self.hear(client.command, client.path, headers, client.rfile.read(length))
        self.requests.append(request)
        self.before(request)
        waiting = self._faults.get(request.kind)
        fault = waiting.pop(0) if waiting else None
        if fault in ("cut_request", "hold") or request.size < length:
            if request.kind == "piece":
                request.body = request.body[: length // 2] if fault else request.body
                self.answer(request)
            request.body = b""
            if fault == "hold":
                self.held.append(request)
                self._closed.wait()
            return
        if fault == "damage" and request.body:
            request.body = _damaged(request.body)
        reply = fault if isinstance(fault, Reply) else self.answer(request)
        request.body = b""
        if fault == "cut_reply":
            return
        client.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                client.send_header(name, value)
        client.send_header("Content-Length", str(len(reply.body)))
        client.send_header("Connection", "close")
        client.end_headers()
        client.wfile.write(
            _damaged(reply.body) if (fault, request.kind) == ("damage", "download") else reply.body
        )


def _damaged(body: bytes) -> bytes:
    """In an upload of more than a few kilobytes, the middle is content."""
    middle = len(body) // 2
    return body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]
