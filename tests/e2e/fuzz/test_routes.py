"""Schemathesis makes requests from the OpenAPI document, both valid and not.

Generated ids name nothing, so each request is also sent as a change to that route's valid one in `denials/`.
"""

import re
from random import Random
from urllib.parse import quote

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable

from tests.e2e.denials.catalog import CASES, fill, set_scene
from tests.e2e.fuzz import EFFORT, SEED
from tests.support import ADMINISTRATOR, AUDITOR, ENROLLMENT, OFFICER

# These store a generated address. They get a server on which nothing is run, so that none is contacted.
STORE_ADDRESSES = {"POST /api/v2/connectivity/connections", "PUT /api/v2/connectivity/connections/{}"}
# Too long for an index of PostgreSQL.
UNCOMPRESSIBLE = Random(0).randbytes(4500).hex()
SETTINGS = settings(
    max_examples=4 * EFFORT,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def shape(method, path):
    return re.sub(r"\{\w+\}", "{}", f"{method.upper()} {path if path[0] == '/' else '/api/v2/' + path}")


def requests_of(generated, valid, ids):
    """The generated request; then the valid one, with one of the generated parts in it at a time."""
    sent = generated.as_transport_kwargs(base_url="http://outgate")
    body, params = sent.get("json"), sent.get("params") or {}
    yield sent["url"].removeprefix("http://outgate"), {"params": params, "json": body}
    path, valid_body = fill(valid.route, ids).split()[1], fill(getattr(valid, "body", None), ids)
    valid_params = fill(getattr(valid, "params", {}), ids)
    valid_options = {
        "params": valid_params,
        "content" if isinstance(valid_body, bytes) else "json": valid_body,
    }
    for name, value in params.items():
        yield path, valid_options | {"params": valid_params | {name: value}}
    if isinstance(body, dict) and isinstance(valid_body, dict):
        for name, value in body.items():
            yield path, valid_options | {"json": valid_body | {name: value}}
    yield path, {"params": valid_params, "json": body}


def awkward(value):
    """The value with one leaf at a time replaced by what random generation seldom finds."""
    if isinstance(value, dict):
        yield from (value | {name: it} for name, item in value.items() for it in awkward(item))
    elif isinstance(value, list):
        yield from ([it, *value[1:]] for item in value[:1] for it in awkward(item))
    elif isinstance(value, str):
        yield from (value + "\0", UNCOMPRESSIBLE)
    elif isinstance(value, int):
        yield from (-1, 2**31, 2**63 - 1, 2**64 - 1)


def awkward_requests(valid, ids):
    path = valid.route.split()[1]
    options = {"params": fill(getattr(valid, "params", {}), ids)}
    if not isinstance(body := fill(getattr(valid, "body", None), ids), bytes):
        options["json"] = body
    yield from ((fill(path, ids), changed) for changed in awkward(options))
    for name in re.findall(r"{(\w+)}", path):
        yield from ((fill(path, ids | {name: quote(it)}), options) for it in awkward(ids[name]))


def generate(operation, mode):
    found = []

    @seed(SEED)
    @SETTINGS
    @given(operation.as_strategy(generation_mode=mode))
    def run(generated):
        found.append(generated)

    try:
        run()
    except (Unsatisfiable, schemathesis.core.control.SkipTest):
        # A route that takes nothing has no invalid request.
        assert mode == schemathesis.GenerationMode.NEGATIVE
    return found


@pytest.mark.timeout(900 * EFFORT)
@pytest.mark.parametrize("stores_addresses", [False, True])
def test_no_request_gives_a_server_error(stores_addresses, new_server, store):
    server = new_server(store, lease_seconds=60).start()
    scene, valid = set_scene(server), {shape(*case.route.split()): case for case in CASES}
    roles = [{"roleId": role, "principalId": scene.owner.id} for role in (ADMINISTRATOR, OFFICER, AUDITOR)]
    scene.admin.post(f"admin/enrollments/{ENROLLMENT}/roleAssignments/add", {"roleAssignments": roles})
    document = schemathesis.openapi.from_dict(scene.admin.get("/openapi.json"))
    operations = {shape(it.ok().method, it.ok().path): it.ok() for it in document.get_all_operations()}
    faults, statuses = {}, []

    def send(route, requests):
        for path, options in requests:
            if route.endswith("imports/preview") and isinstance(options.get("json"), dict):
                options["json"].pop("connection", None)
            try:
                reply = scene.owner.send(route.split()[0], path, **options)
            except (httpx.InvalidURL, UnicodeEncodeError, TypeError):
                continue
            statuses.append(reply.status_code)
            if reply.status_code >= 500:
                faults[route] = f"{path:.200} {options!r:.300}"

    # What takes a right or a resource away goes last.
    for route in sorted(
        operations, key=lambda it: (bool(re.search("DELETE|remove", it)), "/users/" in it, -len(it))
    ):
        if (route in STORE_ADDRESSES) == stores_addresses:
            send(route, awkward_requests(valid[route], scene.ids))
            for mode in schemathesis.GenerationMode:
                for generated in generate(operations[route], mode):
                    send(route, requests_of(generated, valid[route], scene.ids))
    print(len(statuses), "requests, of which", sum(status < 300 for status in statuses), "were accepted")
    assert not faults, "\n".join(map(str, faults.items()))
    assert 401 not in statuses
    assert any(status < 300 for status in statuses)
    assert "panicked" not in server.log()
