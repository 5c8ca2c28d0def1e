"""Every route refuses those whom it should. The cases are in `denials/`."""

import importlib
import re

import pydantic
import pytest

from tests.e2e.denials import Denied, Filtered, Public, SignedIn
from tests.e2e.denials.catalog import CASES, fill, set_scene


def for_each(*kinds):
    chosen = [case for case in CASES if isinstance(case, kinds)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.route)


@pytest.fixture(scope="module")
def scene(server):
    return set_scene(server)


def send(user, case, scene):
    method, path = fill(case.route, scene.ids).split()
    body = fill(getattr(case, "body", None), scene.ids)
    options = {"json": body}
    if isinstance(body, bytes):
        options = {"content": body, "headers": {"Content-Type": "application/octet-stream"}}
    return user.send(method, path, params=fill(getattr(case, "params", {}), scene.ids), **options)


def check_as_palantirs_client_would(error):
    """An error that has one of Foundry's names must have its parameters too."""
    for area in ("admin", "connectivity", "datasets", "filesystem", "orchestration", "streams"):
        # Foundry has this name twice. Ours is the one in `admin`; the other is about project templates.
        if (area, error["errorName"]) == ("filesystem", "CreateGroupPermissionDenied"):
            continue
        errors = importlib.import_module(f"foundry_sdk.v2.{area}.errors")
        if parameters := getattr(errors, f"{error['errorName']}Parameters", None):
            pydantic.TypeAdapter(parameters).validate_python(error["parameters"])


def shape(route):
    return re.sub(r"\{[^}]*\}", "{}", route.replace(" /api/v2/", " "))


def test_every_route_has_a_case(admin):
    paths = admin.get("/openapi.json")["paths"]
    served = {shape(f"{method.upper()} {path}") for path, methods in paths.items() for method in methods}
    assert sorted(served - {shape(case.route) for case in CASES}) == []
    assert sorted({shape(case.route) for case in CASES if not isinstance(case, Public)} - served) == []


@for_each(Denied, Filtered, SignedIn)
def test_a_valid_token_is_needed(case, scene, server):
    for token in (None, "not-a-token"):
        reply = send(server.api(token), case, scene)
        assert reply.status_code == 401, reply.text
        assert reply.json()["errorCode"] == "UNAUTHORIZED"


@for_each(Denied)
def test_a_user_without_the_right_is_refused_and_audited(case, scene, auditor):
    for name in ("stranger", *case.also):
        user = scene.users[name]
        [before] = auditor.get("audit/events", newestFirst=True, pageSize=1)["data"]
        reply = send(user, case, scene)
        assert reply.status_code in ((403, 404) if name == "stranger" else (403,)), f"{name}: {reply.text}"
        assert reply.json()["errorCode"] == {403: "PERMISSION_DENIED", 404: "NOT_FOUND"}[reply.status_code]
        check_as_palantirs_client_would(reply.json())
        latest = auditor.get("audit/events", user=user.id, newestFirst=True, pageSize=5)["data"]
        results = {event["result"] for event in latest if event["sequence"] > before["sequence"]}
        assert results == {"DENIED"}, name


@for_each(Filtered)
def test_a_list_leaves_out_what_the_user_may_not_see(case, scene):
    method, path = fill(case.route, scene.ids).split()
    assert method == "GET"
    params = fill(case.params, scene.ids)
    assert scene.ids[case.hidden] in str(scene.owner.all(path, **params))
    assert scene.ids[case.hidden] not in str(scene.users["stranger"].all(path, **params))


@for_each(SignedIn, Public)
def test_an_open_route_answers(case, scene, server):
    user = scene.users["stranger"] if isinstance(case, SignedIn) else server.api(None)
    reply = send(user, case, scene)
    assert reply.is_success, reply.text
