"""Where BigQuery's REST reference and its emulator differ, this answers as the reference says."""

import copy
import fcntl
import gzip
import json
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pyarrow
import pyarrow.parquet

from tests.support.common import PATIENCE_SECONDS
from tests.support.faulty_proxy import Reply
from tests.support.gcs_rules import QUANTUM, as_json

Json = dict[str, Any]
OLDER_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
# The emulator has no BIGNUMERIC, and changes the text of the others. It is given text in their place.
KEPT_AS_TEXT = ("BIGNUMERIC", "GEOGRAPHY", "INTERVAL", "RANGE")
PLAIN_CONVERSIONS = re.compile(r"ST_GEOGFROMTEXT\((c\d+)\)|CAST\((c\d+) AS (?:INTERVAL|RANGE<\w+>)\)")


class RefusedError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        errors = [{"domain": "global", "reason": reason, "message": message}]
        self.reply = as_json({"error": {"code": status, "message": message, "errors": errors}}, status)


class Call:
    """Its `kind` is that of the job that it submits (query, commit, extract or dry), or else job, jobs,
    cancel, results, begin, state, piece, storage or other."""

    def __init__(self, method: str, target: str, headers: dict[str, str], body: bytes) -> None:
        self.method, self.target, self.headers, self.body, self.size = (
            method,
            target,
            headers,
            body,
            len(body),
        )
        url = urlsplit(target)
        self.query = dict(parse_qsl(url.query))
        self.path = [unquote(part) for part in url.path.partition("/projects/")[2].split("/")[1:]]
        self.json: Json = json.loads(body) if "json" in headers.get("content-type", "") else {}
        self.kind = self._kind(url.path)

    def _kind(self, path: str) -> str:
        configuration = self.json.get("configuration", {})
        if "upload_id" in self.query:
            return "state" if self.headers["content-range"].startswith("bytes */") else "piece"
        if not path.startswith("/bigquery"):
            return "begin" if path.startswith("/upload/bigquery") else "storage"
        if self.path == ["jobs"] and self.method == "POST":
            is_commit = configuration.get("query", {}).get("query", "").startswith("BEGIN")
            kind = "extract" if "extract" in configuration else "commit" if is_commit else "query"
            return "dry" if configuration.get("dryRun") else kind
        kinds = {("jobs", 1): "jobs", ("jobs", 2): "job", ("jobs", 3): "cancel", ("queries", 2): "results"}
        return kinds.get((self.path[0], len(self.path)), "other")


@dataclass
class Job:
    resource: Json
    # How many looks at it, and at its results, are yet to find it unfinished.
    running_for: int = 1
    incomplete_for: int = 1
    result: Json = field(default_factory=dict)


@dataclass
class Upload:
    job: Json
    held: bytearray = field(default_factory=bytearray)


def each_field(fields: list[Json]) -> Iterator[Json]:
    for found in fields:
        yield found
        yield from each_field(found.get("fields", []))


def as_extracted(value: Any, column: Json) -> Any:
    """From a cell of a reply to its form in extracted JSON, which leaves nulls out."""
    if column.get("mode") == "REPEATED":
        return [as_extracted(item["v"], column | {"mode": "NULLABLE"}) for item in value or []]
    match column["type"]:
        case "RECORD":
            members = zip(column["fields"], value["f"], strict=True)
            return {it["name"]: as_extracted(cell["v"], it) for it, cell in members if cell["v"] is not None}
        case "TIMESTAMP":
            instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(value))
            return instant.isoformat(" ").replace("+00:00", " UTC")
        case "BOOLEAN" | "JSON":
            return json.loads(value)
        case "FLOAT" if value not in ("NaN", "Infinity", "-Infinity", "inf", "-inf", "nan"):
            return float(value)
    return value


def in_seconds(value: Any, column: Json) -> Any:
    """A cell with its timestamps in the form that BigQuery has unless it is asked for integers."""
    if value is None:
        return None
    if column.get("mode") == "REPEATED":
        return [{"v": in_seconds(item["v"], column | {"mode": "NULLABLE"})} for item in value]
    if column["type"] == "RECORD":
        return {
            "f": [
                {"v": in_seconds(cell["v"], it)}
                for it, cell in zip(column["fields"], value["f"], strict=True)
            ]
        }
    return f"{Decimal(value).scaleb(-6):.18E}".replace("E+", "E") if column["type"] == "TIMESTAMP" else value


def with_literals(script: str, parameters: list[Json]) -> str:
    """The emulator binds no parameters in a script."""
    literals = {}
    for parameter in parameters:
        kind, value = parameter["parameterType"]["type"], parameter["parameterValue"].get("value", "")
        literals[parameter["name"]] = {"STRING": repr(value), "TIMESTAMP": f"TIMESTAMP {value!r}"}.get(
            kind, value
        )
    return re.sub(r"@(\w+)", lambda found: literals.get(found[1], found[0]), script)


class Rules:
    def __init__(self, upstream_url: str, storage_url: str) -> None:
        self.jobs: dict[str, Job] = {}
        # By `dataset.table`: fields that are laid over the emulator's own.
        self.table_patches: dict[str, Json] = {}
        self.bucket_locations: dict[str, str] = {}
        # By the kind of job: the reason and message with which the next ones fail, without running.
        self.job_errors: dict[str, list[tuple[str, str]]] = {}
        self.page_rows = 5000
        self.file_rows = 10_000
        self.has_integer_timestamps = True
        # A result of several rows is given this many times over, since the emulator is slow with large ones.
        self.repeats = 1
        self._upstream, self._storage_server = urlsplit(upstream_url).netloc, urlsplit(storage_url).netloc
        self._uploads: dict[str, Upload] = {}
        # By dataset and the column's name.
        self._real_columns: dict[tuple[str, str], Json] = {}

    def answer(self, call: Call) -> Reply:
        with self._one_at_a_time():
            try:
                reply: Reply = getattr(self, f"_{call.kind}", self._submit)(call)
            except RefusedError as refusal:
                return refusal.reply
            return reply

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Among all proxies, since the emulator has one connection for every transaction."""
        with (Path(tempfile.gettempdir()) / f"outgate-bigquery-{self._upstream}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _send(self, server: str, method: str, target: str, body: bytes, headers: dict[str, str]) -> Reply:
        with closing(HTTPConnection(server, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), dict(reply.getheaders()))

    def _ask(self, method: str, path: str, body: Json | None = None) -> Json:
        content, headers = json.dumps(body).encode() if body else b"", {"content-type": "application/json"}
        reply = self._send(self._upstream, method, f"/bigquery/v2/projects/test/{path}", content, headers)
        found: Json = json.loads(reply.body or "{}")
        if error := found.get("error"):
            raise RefusedError(reply.status, error["errors"][0]["reason"], error["message"])
        return found

    def _storage(self, call: Call) -> Reply:
        if location := self.bucket_locations.get(urlsplit(call.target).path.removeprefix("/storage/v1/b/")):
            return as_json({"location": location, "locationType": "region"})
        return self._send(self._storage_server, call.method, call.target, call.body, call.headers)

    def _shown(self, dataset: str, schema: Json) -> Json:
        for column in each_field(schema.get("fields", [])):
            column["type"] = OLDER_NAMES.get(column["type"], column["type"])
            if column["type"] == "STRING":
                column.update(self._real_columns.get((dataset, column["name"]), {}))
        return schema

    def _other(self, call: Call) -> Reply:
        dataset, table = [*call.path, "", "", ""][1:4:2]
        if call.path[-1] == "data":
            return self._page(self._select_all(dataset, table), call)
        body = copy.deepcopy(call.json)
        if name := body.get("tableReference", {}).get("tableId"):
            self.table_patches[f"{dataset}.{name}"] = {"expirationTime": body.get("expirationTime")}
            body.setdefault("schema", {"fields": [{"name": "none", "type": "STRING"}]})
            for column in each_field(body["schema"]["fields"]):
                if column["type"] in KEPT_AS_TEXT:
                    real: Json = {
                        key: column.pop(key) for key in ("type", "rangeElementType") if key in column
                    }
                    self._real_columns[dataset, column["name"]], column["type"] = real, "STRING"
        found = self._ask(call.method, call.target.partition("/projects/test/")[2], body)
        if table and call.method == "GET":
            self._shown(dataset, found.get("schema", {}))
            [[count]] = [
                row["f"] for row in self._run(dataset, f"SELECT COUNT(*) FROM `{dataset}`.`{table}`")["rows"]
            ]
            found |= {"numRows": count["v"]} | self.table_patches.get(f"{dataset}.{table}", {})
        return as_json(found)

    def _rows(self, dataset: str, job_id: str) -> Json:
        result = self._ask("GET", f"queries/{job_id}?maxResults=10000000")
        rows = result.get("rows", [])
        return {
            "schema": self._shown(dataset, result.get("schema", {})),
            "rows": rows * self.repeats if rows[1:] else rows,
        }

    def _run(self, dataset: str, sql: str) -> Json:
        job = self._ask("POST", "jobs", {"configuration": {"query": {"query": sql, "useLegacySql": False}}})
        return self._rows(dataset, job["jobReference"]["jobId"])

    def _select_all(self, dataset: str, table: str) -> Json:
        return self._run(dataset, f"SELECT * FROM `{dataset}`.`{table}`")

    def _dataset_of(self, job: Json) -> str:
        """Of the tables that a job names. It must run where that dataset is."""
        text = json.dumps(job["configuration"])
        named = re.search(r'"datasetId": "(\w+)"', text) or re.search(r"\b(test_\w+)", text)
        dataset = named[1] if named else ""
        location = job["jobReference"].get("location", "US")
        if dataset and self._ask("GET", f"datasets/{dataset}")["location"] != location:
            raise RefusedError(
                404, "notFound", f"Not found: Dataset test:{dataset} was not found in location {location}"
            )
        return dataset

    def _dry(self, call: Call) -> Reply:
        """The emulator names no tables, takes temporary functions for a script, and nests no fields."""
        dataset, sql = self._dataset_of(call.json), call.json["configuration"]["query"]["query"]
        last = re.sub(r"(?s)CREATE TEMP\w* FUNCTION.*?\n;\n", "", sql)
        found: Json = {"statementType": "SCRIPT" if ";" in last else last.split()[0].upper()}
        job = call.json | {"status": {"state": "DONE"}, "statistics": {"query": found}}
        if found["statementType"] == "SELECT":
            query = call.json["configuration"]["query"] | {
                "query": f"{sql.removesuffix(last)}SELECT * FROM (\n{last}\n) LIMIT 0"
            }
            run = self._query_job({"configuration": {"query": query}})
            if error := run["status"].get("errorResult"):
                raise RefusedError(400, error["reason"], error["message"])
            found["schema"] = self._rows(dataset, run["jobReference"]["jobId"])["schema"]
        tables = [
            table["tableReference"] for table in self._ask("GET", f"datasets/{dataset}/tables")["tables"]
        ]
        found["referencedTables"] = [table for table in tables if re.search(rf"\b{table['tableId']}\b", sql)]
        return as_json(job)

    def _submit(self, call: Call, content: bytes = b"") -> Reply:
        job, job_id = call.json, call.json["jobReference"]["jobId"]
        if job_id in self.jobs:
            raise RefusedError(409, "duplicate", f"Already Exists: Job test:{job_id}")
        dataset, configuration, result = self._dataset_of(job), job["configuration"], {}
        kind = "load" if "load" in configuration else call.kind
        if errors := self.job_errors.get(kind):
            reason, message = errors.pop(0)
            ended: Json = {"status": {"state": "DONE", "errorResult": {"reason": reason, "message": message}}}
        elif kind == "extract":
            ended = self._extract_files(configuration["extract"])
        elif kind == "load":
            ended = self._load(job, content)
        else:
            ended = self._query_job(job)
            result = {} if "errorResult" in ended["status"] else self._rows(dataset, job_id)
        self.jobs[job_id] = Job(ended | job, result=result)
        return as_json(job | {"status": {"state": "RUNNING"}})

    def _query_job(self, job: Json) -> Json:
        job = copy.deepcopy(job)
        query = job["configuration"]["query"]
        query["query"] = PLAIN_CONVERSIONS.sub(lambda found: found[1] or found[2], query["query"])
        if "FUNCTION" in query["query"]:
            # The emulator would take a function's name for a table's.
            query.pop("defaultDataset", None)
        if ";\n" in query["query"]:
            query["query"] = with_literals(query["query"], query.pop("queryParameters", []))
        if (table := query.pop("destinationTable", None)) is None:
            return self._ask("POST", "jobs", job)
        # The emulator cannot replace a table's schema.
        functions, _, select = query["query"].rpartition("\n;\n")
        create = f"CREATE OR REPLACE TABLE `{table['datasetId']}`.`{table['tableId']}` AS {select}"
        query["query"] = f"{functions}\n;\n{create}" if functions else create
        return self._ask("POST", "jobs", job)

    def _extract_files(self, extract: Json) -> Json:
        table, [uri] = extract["sourceTable"], extract["destinationUris"]
        bucket, _, pattern = uri.removeprefix("gs://").partition("/")
        result = self._select_all(table["datasetId"], table["tableId"])
        record = {"type": "RECORD", "fields": result["schema"]["fields"]}
        lines = [json.dumps(as_extracted(row, record)) + "\n" for row in result["rows"]]
        starts = range(0, len(lines) or 1, self.file_rows)
        for number, start in enumerate(starts):
            name = quote(pattern.replace("*", f"{number:012}"))
            target = f"/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}"
            content = gzip.compress("".join(lines[start : start + self.file_rows]).encode(), 1)
            self._send(
                self._storage_server, "POST", target, content, {"content-type": "application/octet-stream"}
            )
        return {
            "status": {"state": "DONE"},
            "statistics": {"extract": {"destinationUriFileCounts": [str(len(starts))]}},
        }

    def _load(self, job: Json, content: bytes) -> Json:
        job, table, sink = (
            copy.deepcopy(job),
            pyarrow.parquet.read_table(pyarrow.BufferReader(content)),
            pyarrow.BufferOutputStream(),
        )
        for position, column in enumerate(table.schema):
            if pyarrow.types.is_decimal256(column.type):
                texts = [None if value is None else f"{value:f}" for value in table[position].to_pylist()]
                table = table.set_column(position, column.name, pyarrow.array(texts, pyarrow.string()))
        pyarrow.parquet.write_table(table, sink)
        del job["configuration"]["load"]["schema"]
        boundary = secrets.token_hex()
        head = f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{json.dumps(job)}\r\n"
        head += f"--{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
        body = b"".join([head.encode(), sink.getvalue(), f"\r\n--{boundary}--".encode()])
        target, headers = (
            "/upload/bigquery/v2/projects/test/jobs?uploadType=multipart",
            {"content-type": f"multipart/related; boundary={boundary}"},
        )
        ended: Json = json.loads(self._send(self._upstream, "POST", target, body, headers).body)
        return (
            ended
            if "status" in ended
            else {"status": {"state": "DONE", "errorResult": ended["error"]["errors"][0]}}
        )

    def _begin(self, call: Call) -> Reply:
        self._uploads[upload_id := secrets.token_hex()] = Upload(call.json)
        return Reply(
            200, headers={"Location": f"https://bigquery.example{call.target}&upload_id={upload_id}"}
        )

    def _piece(self, call: Call) -> Reply:
        if (upload := self._uploads.get(call.query["upload_id"])) is None:
            raise RefusedError(404, "notFound", "No such upload.")
        span, _, total = call.headers["content-range"].removeprefix("bytes ").partition("/")
        if span != "*":
            upload.held[int(span.partition("-")[0]) :] = call.body
        if str(len(upload.held)) != total:
            del upload.held[len(upload.held) // QUANTUM * QUANTUM :]
            return Reply(308, headers={"Range": f"bytes=0-{len(upload.held) - 1}"} if upload.held else {})
        call.json = self._uploads.pop(call.query["upload_id"]).job
        return self._submit(call, bytes(upload.held))

    _state = _piece

    def _found(self, call: Call) -> Job:
        job = self.jobs.get(call.path[1])
        if job is None or job.resource["jobReference"].get("location", "US") != call.query.get(
            "location", "US"
        ):
            raise RefusedError(404, "notFound", f"Not found: Job test:{call.path[1]}")
        return job

    def _job(self, call: Call) -> Reply:
        job = self._found(call)
        job.running_for -= 1
        return as_json(
            job.resource | {"status": {"state": "RUNNING"}} if job.running_for > 0 else job.resource
        )

    def _jobs(self, _call: Call) -> Reply:
        running = [job.resource["jobReference"] for job in self.jobs.values() if job.running_for > 0]
        return as_json({"jobs": [{"jobReference": reference, "state": "RUNNING"} for reference in running]})

    def _cancel(self, call: Call) -> Reply:
        job = self._found(call)
        job.running_for = 0
        return as_json({"job": job.resource})

    def _results(self, call: Call) -> Reply:
        job = self._found(call)
        job.incomplete_for -= 1
        return as_json({"jobComplete": False}) if job.incomplete_for >= 0 else self._page(job.result, call)

    def _page(self, result: Json, call: Call) -> Reply:
        start, rows = int(call.query.get("pageToken", 0)), result["rows"]
        end = start + min(self.page_rows, int(call.query.get("maxResults", self.page_rows)))
        page: Json = {"jobComplete": True, "schema": result["schema"], "totalRows": str(len(rows))}
        if shown := rows[start:end]:
            is_integer = self.has_integer_timestamps and call.query.get(
                "formatOptions.useInt64Timestamp"
            ) in ("true", "True")
            record = {"type": "RECORD", "fields": result["schema"]["fields"]}
            page["rows"] = shown if is_integer else [in_seconds(row, record) for row in shown]
        return as_json(page | {"pageToken": str(end)} if end < len(rows) else page)
