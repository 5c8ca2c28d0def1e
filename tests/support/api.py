"""A thin client of the HTTP API. Paths are relative to /api/v2/ unless they start with a slash."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import httpx
import pyarrow

from tests.support.common import PATIENCE_SECONDS, unique, wait_for

if TYPE_CHECKING:
    from foundry_sdk import FoundryClient

Json = dict[str, Any]
Content = bytes | Path

ROOT = "ri.compass.main.folder.0"
ENROLLMENT = "ri.outgate..enrollment.0"
ADMINISTRATOR = "enrollment:administrator"
OFFICER = "enrollment:information-security-officer"
AUDITOR = "enrollment:auditor"

HTTP = httpx.Client(timeout=PATIENCE_SECONDS, trust_env=False, limits=httpx.Limits(keepalive_expiry=1))


class ApiError(Exception):
    def __init__(self, reply: httpx.Response) -> None:
        super().__init__(f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.text}")
        self.status = reply.status_code
        self.body: Json = reply.json() if reply.content else {}


@contextmanager
def refused(status: int | Sequence[int], name: str | None = None, *, saying: str = "") -> Iterator[Json]:
    """Expects the block to fail with this status and error name. Yields the error, filled in afterwards."""
    body: Json = {}
    try:
        yield body
    except ApiError as error:
        body.update(error.body)
        statuses = [status] if isinstance(status, int) else status
        is_named = name in (None, body.get("errorName")) and saying in body.get("errorDescription", "")
        if error.status not in statuses or not is_named:
            raise AssertionError(f"Expected {status} {name or ''} {saying}, got {error}") from None
    else:
        raise AssertionError(f"Expected {status} {name or ''}, but it was accepted.")


def file_route(dataset: str, path: str) -> str:
    return f"datasets/{dataset}/files/{quote(path, safe='')}"


def schedule_of(target: str, trigger: Json | None = None) -> Json:
    return {"action": {"target": {"type": "manual", "targetRids": [target]}}, "trigger": trigger}


class Api:
    """The API as one user meets it. Methods that create something return its id."""

    def __init__(self, url: Callable[[], str], token: str | None) -> None:
        self._url = url
        self.token = token

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """The reply, whatever its status. `options` are those of httpx."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url = self._url() + (path if path.startswith("/") else f"/api/v2/{path}")
        return HTTP.request(method, url, headers=headers | options.pop("headers", {}), **options)

    def call(self, method: str, path: str, params: Json, **options: Any) -> Any:
        """The reply's JSON, or its bytes if it is not JSON. Raises ApiError."""
        given = {name: value for name, value in params.items() if value is not None}
        reply = self.send(method, path, params=given, **options)
        if not reply.is_success:
            raise ApiError(reply)
        is_json = reply.headers.get("content-type", "").partition(";")[0] == "application/json"
        return reply.json() if is_json else reply.content

    def get(self, path: str, /, **params: Any) -> Any:
        return self.call("GET", path, params)

    def post(self, path: str, body: Json | None = None, /, **params: Any) -> Any:
        return self.call("POST", path, params, json=body)

    def put(self, path: str, body: Json, /, **params: Any) -> Any:
        return self.call("PUT", path, params, json=body)

    def delete(self, path: str, /, **params: Any) -> Any:
        return self.call("DELETE", path, params)

    def all(self, path: str, /, **params: Any) -> list[Any]:
        """Every item of a list, from all of its pages."""
        page = self.get(path, **params)
        items = list(page["data"])
        while token := page.get("nextPageToken"):
            page = self.get(path, **params, pageToken=token)
            items += page["data"]
        return items

    def foundry(self) -> "FoundryClient":
        """Palantir's client, signed in as this user. It does not follow the server through a restart."""
        from foundry_sdk import Config, FoundryClient, UserTokenAuth  # Slow to import.

        auth, hostname = UserTokenAuth(self.token or ""), urlsplit(self._url()).netloc
        return FoundryClient(auth=auth, hostname=hostname, config=Config(scheme="http"))

    @cached_property
    def id(self) -> str:
        return str(self.get("admin/users/getCurrent")["id"])

    @cached_property
    def username(self) -> str:
        return str(self.get("admin/users/getCurrent")["username"])

    def user(self, stem: str, *enrollment_roles: str, organization: str | None = None) -> "Api":
        """Makes a user, and returns a client that is signed in as them."""
        user = self.post("admin/users", {"username": unique(stem), "organizationRid": organization})
        client = Api(self._url, self.post(f"admin/users/{user['id']}/tokens", {"name": "first"})["token"])
        client.id, client.username = user["id"], user["username"]
        if roles := [{"roleId": role, "principalId": client.id} for role in enrollment_roles]:
            self.post(f"admin/enrollments/{ENROLLMENT}/roleAssignments/add", {"roleAssignments": roles})
        return client

    def group(self, *members: str) -> str:
        group = str(self.post("admin/groups", {"name": unique("group")})["id"])
        if members:
            self.post(f"admin/groups/{group}/groupMembers/add", {"principalIds": members})
        return group

    def marking(self, *holders: "Api", name: str | None = None) -> str:
        """Makes a marking on which its maker and `holders` have all three roles and membership."""
        ids = list(dict.fromkeys(user.id for user in (self, *holders)))
        roles = [{"role": r, "principalId": i} for i in ids for r in ("ADMINISTER", "USE", "DECLASSIFY")]
        body = {"categoryId": "default", "initialRoleAssignments": roles, "initialMembers": ids}
        return str(self.post("admin/markings", {"name": name or unique("marking"), **body})["id"])

    def share_marking(self, marking: str, principal: str, *roles: str, change: str = "add") -> None:
        """Adds or removes `MEMBER`, `ADMINISTER`, `USE` or `DECLASSIFY`."""
        if "MEMBER" in roles:
            self.post(f"admin/markings/{marking}/markingMembers/{change}", {"principalIds": [principal]})
        if others := [{"role": role, "principalId": principal} for role in roles if role != "MEMBER"]:
            self.post(f"admin/markings/{marking}/roleAssignments/{change}", {"roleAssignments": others})

    def organization(self, *administrators: "Api") -> str:
        """Makes an organization that its maker and `administrators` administer."""
        ids = list(dict.fromkeys(user.id for user in (self, *administrators)))
        body = {"name": unique("organization"), "enrollmentRid": ENROLLMENT, "administrators": ids}
        return str(self.post("admin/organizations", body)["rid"])

    def folder(self, parent: str = ROOT, name: str | None = None) -> str:
        body = {"parentFolderRid": parent, "displayName": name or unique("folder")}
        return str(self.post("filesystem/folders", body)["rid"])

    def grant(self, resource: str, principal: str, role: str, *, change: str = "add") -> None:
        holder = {"type": "principalIdOnly", "principalId": principal}
        body = {"roles": [{"resourceRolePrincipal": holder, "roleId": role}]}
        self.post(f"filesystem/resources/{resource}/roles/{change}", body)

    def label(self, resource: str, label: str, *, change: str = "add") -> None:
        """Adds or removes a marking or an organization."""
        if label.startswith("ri."):
            self.post(f"filesystem/resources/{resource}/{change}Organizations", {"organizationRids": [label]})
        else:
            self.post(f"filesystem/resources/{resource}/{change}Markings", {"markingIds": [label]})

    def dataset(
        self, folder: str, files: Mapping[str, Content] | None = None, name: str | None = None
    ) -> str:
        """Makes a dataset, with `files` as its first snapshot."""
        body = {"parentFolderRid": folder, "name": name or unique("dataset")}
        dataset = str(self.post("datasets", body)["rid"])
        if files is not None:
            self.commit(dataset, "SNAPSHOT", files)
        return dataset

    def begin(self, dataset: str, kind: str, inputs: Sequence[str] = (), branch: str | None = None) -> str:
        body = {"transactionType": kind, "inputRids": inputs}
        return str(self.post(f"datasets/{dataset}/transactions", body, branchName=branch)["rid"])

    def upload(self, dataset: str, path: str, content: Content | Iterable[bytes], **params: Any) -> Any:
        if isinstance(content, Path):
            with content.open("rb") as file:
                return self.upload(dataset, path, file, **params)
        route, headers = f"{file_route(dataset, path)}/upload", {"Content-Type": "application/octet-stream"}
        return self.call("POST", route, params, content=content, headers=headers)

    def commit(
        self,
        dataset: str,
        kind: str,
        files: Mapping[str, Content] | Sequence[str],
        inputs: Sequence[str] = (),
        branch: str | None = None,
    ) -> str:
        """One whole transaction. `files` maps paths to contents or, for a `DELETE`, lists paths."""
        transaction = self.begin(dataset, kind, inputs, branch)
        for path in files:
            if isinstance(files, Mapping):
                self.upload(dataset, path, files[path], transactionRid=transaction)
            else:
                self.delete(file_route(dataset, path), transactionRid=transaction)
        self.post(f"datasets/{dataset}/transactions/{transaction}/commit")
        return transaction

    def download(self, dataset: str, path: str, **params: Any) -> bytes:
        return bytes(self.get(f"{file_route(dataset, path)}/content", **params))

    def connection(self, folder: str, configuration: Json, name: str | None = None) -> str:
        body = {"parentFolderRid": folder, "displayName": name or unique("connection")}
        return str(self.post("connectivity/connections", {**body, "configuration": configuration})["rid"])

    def approve(self, connection: str, *labels: str, enabled: bool = True) -> None:
        """As an officer, enables exports and makes exactly these labels exportable."""
        settings = {
            "exportsEnabled": enabled,
            "exportableMarkings": [label for label in labels if not label.startswith("ri.")],
            "exportableOrganizations": [label for label in labels if label.startswith("ri.")],
        }
        self.post(f"connectivity/connections/{connection}/updateExportSettings", {"exportSettings": settings})

    def repoint(self, connection: str, configuration: Json, *, enabled: bool = True) -> None:
        """As its editor and an officer, replaces a connection's configuration and approves it again."""
        route = f"connectivity/connections/{connection}"
        self.put(route, {"displayName": self.get(route)["displayName"], "configuration": configuration})
        self.approve(connection, enabled=enabled)

    def export(self, dataset: str, connection: str, config: Json, name: str | None = None) -> str:
        body = {"displayName": name or unique("export"), "datasetRid": dataset, "connectionRid": connection}
        return str(self.post("exports", {**body, "config": config})["rid"])

    def file_export(self, dataset: str, connection: str, **config: Any) -> str:
        return self.export(dataset, connection, {"type": "file", **config})

    def table_export(self, dataset: str, connection: str, **config: Any) -> str:
        """Into the table `t`, which it creates, unless `config` says otherwise."""
        return self.export(
            dataset, connection, {"type": "table", "table": "t", "createTable": True, **config}
        )

    def file_import(self, connection: str, dataset: str, placement: str | None = None, **config: Any) -> str:
        body = {"displayName": unique("import"), "connectionRid": connection, "datasetRid": dataset}
        return str(
            self.post("imports", {**body, "placement": placement, "config": {"type": "files", **config}})[
                "rid"
            ]
        )

    def bigquery_import(
        self, connection: str, dataset: str, placement: str | None = None, **config: Any
    ) -> str:
        return self.file_import(connection, dataset, placement, type="bigquery", **config)

    def run_import(self, rid: str, status: str = "SUCCEEDED") -> Json:
        return self.finish(self.post(f"imports/{rid}/run")["rid"], status)

    def table(self, dataset: str) -> Any:
        """All of a dataset's rows, as an Arrow table."""
        return pyarrow.ipc.open_stream(self.get(f"datasets/{dataset}/readTable", format="ARROW")).read_all()

    def contents(self, dataset: str) -> dict[str, bytes]:
        return {
            file["path"]: self.download(dataset, file["path"])
            for file in self.all(f"datasets/{dataset}/files")
        }

    def preview_change(self, connection: str, kind: str, **change: Any) -> Json:
        found: Json = self.post(
            f"connectivity/connections/{connection}/objectChanges", {"type": kind, **change}
        )
        return found

    def apply_change(self, change: Json, action: str = "apply", body: Json | None = None) -> list[Json]:
        """Waits for its build to end, however it does, and returns the items."""
        self.report(self.post(f"objectChanges/{change['rid']}/{action}", body)["rid"])
        return list(self.get(f"objectChanges/{change['rid']}")["items"])

    def flow(self, *steps: str, **options: Any) -> str:
        return str(self.post("flows", {"displayName": unique("flow"), "stepRids": steps, **options})["rid"])

    def schedule(self, target: str, trigger: Json | None = None) -> str:
        return str(self.post("orchestration/schedules", schedule_of(target, trigger))["rid"])

    def firings(self, schedule: str, at_least: int = 0) -> list[Json]:
        """The results of a schedule's runs, oldest first, once it has had that many."""
        route = f"orchestration/schedules/{schedule}/runs"
        wait_for(lambda: len(self.all(route)) >= at_least, f"run {at_least} of {schedule}")
        return [run["result"] for run in reversed(self.all(route))]

    def start(self, *targets: str, **options: Any) -> str:
        """Starts a build, and returns at once."""
        body = {"target": {"type": "manual", "targetRids": targets}, **options}
        return str(self.post("orchestration/builds/create", body)["rid"])

    def report(self, build: str) -> Json:
        """Waits for a build to end, and returns its report."""

        def ended() -> Json | None:
            report: Json = self.get(f"orchestration/builds/{build}/report", waitSeconds=10)
            return None if report["status"] == "RUNNING" else report

        return wait_for(ended, f"the build {build} to end")

    def finish(self, build: str, status: str = "SUCCEEDED") -> Json:
        """Waits for a build of one job to end with `status`, and returns that job's report."""
        jobs: list[Json] = self.report(build)["jobs"]
        if [job["jobStatus"] for job in jobs] != [status]:
            raise AssertionError(f"Expected one job that {status}, got {jobs}")
        return jobs[0]

    def run(self, export: str, status: str = "SUCCEEDED") -> Json:
        return self.finish(self.post(f"exports/{export}/run")["rid"], status)

    def verify(self, export: str, status: str = "SUCCEEDED") -> Json:
        return self.finish(self.post(f"exports/{export}/verify")["rid"], status)

    def recall(self, export: str, status: str = "SUCCEEDED") -> Json:
        return dict(self.finish(self.post(f"exports/{export}/recall")["rid"], status)["recall"])

    def run_denied(self, export: str) -> list[Json]:
        """Runs an export that the gate must deny, and returns the reasons."""
        error = self.run(export, "FAILED")["error"]
        if error["errorName"] != "ExportDenied":
            raise AssertionError(f"Expected a denial, got {error}")
        return list(error["parameters"]["denials"])
