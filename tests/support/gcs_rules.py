"""What Google Cloud Storage enforces and its emulator does not: conditions, checksums, sessions, tokens."""

import base64
import json
import re
import secrets
import threading
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import google_crc32c

from tests.support.common import PATIENCE_SECONDS
from tests.support.faulty_proxy import Reply

Resource = dict[str, Any]
QUANTUM = 256 << 10
ROUTE = re.compile(
    r"(?P<upload>/upload)?(?:/download)?/storage/v1/b/(?P<bucket>[^/]+)/o(?:/(?P<name>[^/]+)"
    r"(?:(?P<compose>/compose)|/rewriteTo/b/(?P<to_bucket>[^/]+)/o/(?P<to_name>[^/]+))?)?"
)


class Request:
    """Its `kind` is list, get, download, upload, begin, state, piece, cancel, patch, delete, rewrite,
    compose or other. Headers have their names in lower case."""

    def __init__(self, method: str, target: str, headers: dict[str, str], body: bytes) -> None:
        self.method, self.target, self.headers, self.body, self.size = (
            method,
            target,
            headers,
            body,
            len(body),
        )
        url = urlsplit(target)
        route = ROUTE.fullmatch(url.path)
        self.query = dict(parse_qsl(url.query))
        self.route = {
            part: unquote(text) for part, text in (route.groupdict() if route else {}).items() if text
        }
        self.bucket, self.name = self.route.get("bucket", ""), self.route.get("name", "")
        self.kind = self._kind() if route else "other"

    def _kind(self) -> str:
        if "upload_id" in self.query:
            is_question = self.headers.get("content-range", "").startswith("bytes */")
            return "cancel" if self.method == "DELETE" else "state" if is_question else "piece"
        if "upload" in self.route:
            return {"multipart": "upload", "resumable": "begin"}.get(
                self.query.get("uploadType", ""), "other"
            )
        if self.method == "GET":
            return "list" if not self.name else "download" if self.query.get("alt") == "media" else "get"
        if self.method == "POST":
            return "compose" if "compose" in self.route else "rewrite" if "to_name" in self.route else "other"
        return {"PATCH": "patch", "DELETE": "delete"}.get(self.method, "other")


def as_json(value: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.reply = as_json({"error": {"code": status, "message": message}}, status)


@dataclass
class Session:
    begin: Request
    resource: Resource
    held: bytearray = field(default_factory=bytearray)
    outcome: Reply | None = None


class Rules:
    def __init__(self, upstream_url: str) -> None:
        # The kind and the object's name, for each change that took effect.
        self.applied: list[tuple[str, str]] = []
        self.sessions: dict[str, Session] = {}
        # How many bytes one call of a rewrite copies.
        self.rewrite_step = 4 << 20
        self._upstream = urlsplit(upstream_url).netloc
        self._rewrites: dict[str, int] = {}
        self._seen: dict[tuple[str, str, str], tuple[object, int]] = {}
        self._one_at_a_time = threading.Lock()

    def answer(self, request: Request) -> Reply:
        with self._one_at_a_time:
            try:
                reply: Reply = getattr(self, f"_{request.kind}")(request)
            except RefusedError as refusal:
                return refusal.reply
            return reply

    def _call(
        self, method: str, target: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Reply:
        with closing(HTTPConnection(self._upstream, timeout=PATIENCE_SECONDS)) as server:
            server.request(method, target, body, headers or {})
            reply = server.getresponse()
            return Reply(reply.status, reply.read(), dict(reply.getheaders()))

    def _other(self, request: Request) -> Reply:
        """`/unfinished/BUCKET/o/NAME` is the proxy's own, and counts the open sessions for an object."""
        if request.target.startswith("/unfinished/"):
            bucket, _, name = unquote(request.target.removeprefix("/unfinished/")).partition("/o/")
            still_open = [session for session in self.sessions.values() if not session.outcome]
            return as_json(sum((it.begin.bucket, it.resource["name"]) == (bucket, name) for it in still_open))
        return self._call(request.method, request.target, request.body, request.headers)

    _download = _other

    def _shown(self, resource: Resource) -> Resource:
        """The emulator keeps a removed name with an empty value, and every metageneration at 1."""
        metadata = {name: value for name, value in resource.get("metadata", {}).items() if value}
        version = (resource["bucket"], resource["name"], resource["generation"])
        state = (resource.get("contentType"), metadata)
        before, count = self._seen.get(version, (None, 0))
        self._seen[version] = (state, count + (state != before))
        return resource | {"metadata": metadata, "metageneration": str(self._seen[version][1])}

    def _checked(self, bucket: str, name: str, query: dict[str, str], prefix: str = "if") -> Resource:
        """The object, which is empty if there is none, once it meets the query's conditions."""
        reply = self._call("GET", f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}")
        found = self._shown(json.loads(reply.body)) if reply.status == 200 else {}
        for number in ("generation", "metageneration"):
            wanted = query.get(f"{prefix}{number.title()}Match")
            if wanted is not None and str(wanted) != found.get(number, "0"):
                raise RefusedError(412, "At least one of the pre-conditions you specified did not hold.")
        return found

    def _existing(self, bucket: str, name: str, query: dict[str, str], prefix: str = "if") -> Resource:
        if not self._checked(bucket, name, {}):
            raise RefusedError(404, f"No such object: {bucket}/{name}")
        return self._checked(bucket, name, query, prefix)

    def _content(self, bucket: str, name: str) -> bytes:
        target = f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media"
        return self._call("GET", target, headers={"Accept-Encoding": "gzip"}).body

    def _write(self, request: Request, bucket: str, resource: Resource, content: bytes) -> Resource:
        self._checked(bucket, resource["name"], request.query)
        crc32c = base64.b64encode(google_crc32c.value(content).to_bytes(4)).decode()
        if (given := resource.get("crc32c", crc32c)) != crc32c:
            raise RefusedError(400, f'Provided CRC32C "{given}" doesn\'t match calculated CRC32C "{crc32c}".')
        boundary, media_type = secrets.token_hex(), resource.get("contentType") or "application/octet-stream"
        head = f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{json.dumps(resource)}\r\n"
        head += f"--{boundary}\r\nContent-Type: {media_type}\r\n\r\n"
        reply = self._call(
            "POST",
            f"/upload/storage/v1/b/{bucket}/o?uploadType=multipart",
            b"".join([head.encode(), content, f"\r\n--{boundary}--".encode()]),
            {"Content-Type": f"multipart/related; boundary={boundary}"},
        )
        if reply.status != 200:
            raise RefusedError(reply.status, reply.body.decode())
        self.applied.append(("upload" if request.kind == "begin" else request.kind, resource["name"]))
        return self._shown(json.loads(reply.body))

    def _list(self, request: Request) -> Reply:
        reply = self._other(request)
        page = json.loads(reply.body)
        return as_json(page | {"items": [self._shown(item) for item in page.get("items", [])]}, reply.status)

    def _get(self, request: Request) -> Reply:
        return as_json(self._existing(request.bucket, request.name, request.query))

    def _change(self, request: Request) -> None:
        self._existing(request.bucket, request.name, request.query)
        self._other(request)
        self.applied.append((request.kind, request.name))

    def _delete(self, request: Request) -> Reply:
        self._change(request)
        return Reply(204)

    def _patch(self, request: Request) -> Reply:
        self._change(request)
        return as_json(self._checked(request.bucket, request.name, {}))

    def _upload(self, request: Request) -> Reply:
        boundary = request.headers["content-type"].partition("boundary=")[2].strip('"')
        parts = (b"\r\n" + request.body).split(f"\r\n--{boundary}".encode())[1:3]
        resource, content = (part.partition(b"\r\n\r\n")[2] for part in parts)
        return as_json(self._write(request, request.bucket, json.loads(resource), content))

    def _begin(self, request: Request) -> Reply:
        resource, upload_id = json.loads(request.body), secrets.token_hex()
        self._checked(request.bucket, resource["name"], request.query)
        self.sessions[upload_id] = Session(request, resource)
        return Reply(
            200,
            headers={"Location": f"http://{request.headers['host']}{request.target}&upload_id={upload_id}"},
        )

    def _session(self, request: Request) -> Session:
        if request.query["upload_id"] not in self.sessions:
            raise RefusedError(404, "No such upload.")
        return self.sessions[request.query["upload_id"]]

    def _cancel(self, request: Request) -> Reply:
        session = self._session(request)
        session.outcome = session.outcome or Reply(499)
        return session.outcome

    def _piece(self, request: Request) -> Reply:
        """Of a piece that is not the last, or that broke off, it keeps whole quanta."""
        session = self._session(request)
        if session.outcome:
            return session.outcome
        span, _, total = request.headers["content-range"].removeprefix("bytes ").partition("/")
        start = len(session.held) if span == "*" else int(span.partition("-")[0])
        if start > len(session.held):
            raise RefusedError(503, "The upload offset exceeds the size that was uploaded.")
        session.held += request.body[len(session.held) - start :]
        if str(len(session.held)) != total:
            del session.held[len(session.held) // QUANTUM * QUANTUM :]
            return Reply(308, headers={"Range": f"bytes=0-{len(session.held) - 1}"} if session.held else {})
        content, session.held = bytes(session.held), bytearray()
        try:
            session.outcome = as_json(self._write(session.begin, request.bucket, session.resource, content))
        except RefusedError as refusal:
            session.outcome = refusal.reply
        return session.outcome

    _state = _piece

    def _rewrite(self, request: Request) -> Reply:
        source = self._existing(request.bucket, request.name, request.query, "ifSource")
        done = self._rewrites.get(request.query["rewriteToken"]) if "rewriteToken" in request.query else 0
        if done is None:
            raise RefusedError(410, "The rewrite token has expired.")
        done, token = min(done + self.rewrite_step, int(source["size"])), secrets.token_hex()
        progress = {"totalBytesRewritten": str(done), "objectSize": source["size"]}
        if done < int(source["size"]):
            self._rewrites[token] = done
            return as_json(progress | {"done": False, "rewriteToken": token})
        # A body takes the place of all the source's metadata.
        resource = (json.loads(request.body or "{}") or source) | {"name": request.route["to_name"]}
        content = self._content(request.bucket, request.name)
        written = self._write(request, request.route["to_bucket"], resource, content)
        return as_json(progress | {"done": True, "resource": written})

    def _compose(self, request: Request) -> Reply:
        asked = json.loads(request.body)
        for source in asked["sourceObjects"]:
            self._existing(request.bucket, source["name"], source.get("objectPreconditions", {}))
        content = b"".join(self._content(request.bucket, source["name"]) for source in asked["sourceObjects"])
        resource = asked["destination"] | {"name": request.name}
        return as_json(self._write(request, request.bucket, resource, content))
