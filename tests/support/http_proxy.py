"""A proxy in front of a plain HTTP server, which notes each request and lets a test hold or refuse it."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import unquote, urlsplit

from tests.support.common import PATIENCE_SECONDS


class HttpProxy:
    """A request is known by its method and decoded target, such as `PUT /bucket/key?partNumber=2`."""

    def __init__(self, upstream_url: str) -> None:
        self.forwarded: list[str] = []
        self.held: list[str] = []
        # A request that is held is never forwarded or answered. One that is refused gets a 503.
        self.holds: Callable[[str], bool] = lambda _request: False
        self.refuses: Callable[[str], bool] = lambda _request: False
        self._upstream = urlsplit(upstream_url).netloc
        self._closed = threading.Event()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def relay(self) -> None:
                proxy._relay(self)

            do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = relay

        class Listener(ThreadingHTTPServer):
            request_queue_size = 256

        self._listener = Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._listener.shutdown()
        self._listener.server_close()

    def _relay(self, client: BaseHTTPRequestHandler) -> None:
        request, length = (
            f"{client.command} {unquote(client.path)}",
            int(client.headers["Content-Length"] or 0),
        )
        is_chunked = client.headers["Transfer-Encoding"] == "chunked"
        body = _chunks(client) if is_chunked else client.rfile.read(length)
        client.close_connection = True
        if len(body) < length:
            return
        if self.holds(request):
            self.held.append(request)
            self._closed.wait()
            return
        status, headers, content = 503, [("Content-Length", "0")], b""
        if not self.refuses(request):
            with closing(HTTPConnection(self._upstream, timeout=PATIENCE_SECONDS)) as server:
                server.request(client.command, client.path, body, dict(client.headers.items()))
                reply = server.getresponse()
                status, headers, content = reply.status, reply.getheaders(), reply.read()
            self.forwarded.append(request)
        client.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "transfer-encoding"):
                client.send_header(name, value)
        client.send_header("Connection", "close")
        client.end_headers()
        client.wfile.write(content)


def _chunks(client: BaseHTTPRequestHandler) -> bytes:
    """A chunked body, with its framing."""
    framed, size = b"", -1
    while size and (line := client.rfile.readline()):
        size = int(line, 16)
        framed += line + client.rfile.read(size + 2)
    return framed
