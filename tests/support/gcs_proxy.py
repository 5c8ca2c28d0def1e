"""A proxy that makes the GCS emulator strict, notes each request, and breaks those that a test names.

`python -m tests.support.gcs_proxy UPSTREAM_URL PORT` runs one by itself.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self

from tests.support.gcs_rules import RefusedError, Request, Rules

# A number is a status, which is answered without applying the request.
Fault = Literal["cut_reply", "cut_request", "hold", "damage"] | int


class GcsProxy(Rules):
    def __init__(self, upstream_url: str, port: int = 0) -> None:
        super().__init__(upstream_url)
        # Without their bodies.
        self.requests: list[Request] = []
        self.held: list[Request] = []
        # Called before a request is judged, so a test can change an object at the last moment.
        self.before: Callable[[Request], object] = lambda _request: None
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

    def sent(self, kind: str) -> list[Request]:
        return [request for request in self.requests if request.kind == kind]

    def unfinished(self) -> list[int]:
        """How many bytes each open session holds."""
        return [len(session.held) for session in self.sessions.values() if not session.outcome]

    def _relay(self, client: BaseHTTPRequestHandler) -> None:
        headers = {name.lower(): value for name, value in client.headers.items()}
        length = int(headers.get("content-length", 0))
        request = Request(client.command, client.path, headers, client.rfile.read(length))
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
        reply = RefusedError(fault, "A fault.").reply if isinstance(fault, int) else self.answer(request)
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


if __name__ == "__main__":
    with GcsProxy(sys.argv[1], int(sys.argv[2])):
        threading.Event().wait()
