"""Sessions, forms from elsewhere, OpenID Connect, and the demo's link."""

import base64
import json
import re
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import Process, refused, run_outgate, unique, wait_for
from tests.support.api import HTTP
from tests.support.common import setting
from tests.support.console import Reader, follow, press, save, shows


def is_signed_in(reader):
    return reader.http.get("/search").status_code == 200


def test_a_visit_ends_with_its_token_or_on_signing_out(server, admin, engineer):
    second = engineer.post(f"admin/users/{engineer.id}/tokens", {"name": "second"})
    leaving, revoked, deleted = (
        Reader(server.url, it) for it in (engineer, server.api(second["token"]), engineer)
    )
    cookie = leaving.signing_in.headers.get_list("set-cookie")[0]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and engineer.token not in cookie
    with refused(401):
        server.api(leaving.http.cookies["outgate_visit"]).get("exports")
    assert leaving.http.get("/api/v2/exports").status_code == 401
    leaving.post("/sign-out")
    engineer.delete(f"admin/users/{engineer.id}/tokens/{second['id']}")
    assert [is_signed_in(it) for it in (leaving, revoked, deleted)] == [False, False, True]
    admin.delete(f"admin/users/{engineer.id}")
    assert not is_signed_in(deleted)
    names = [event["name"] for event in admin.all("audit/events", user=engineer.id)]
    assert (names.count("signIn"), names.count("signOut")) == (3, 1)


def test_a_form_needs_the_token_of_this_very_visit(server, engineer, folder):
    reader, other = Reader(server.url, engineer), Reader(server.url, engineer)
    form, dataset = {"parentFolderRid": folder, "displayName": "new"}, engineer.dataset(folder)
    for csrf in ("", other.csrf()):
        for path in ("/folders", "/sign-out"):
            assert reader.http.post(path, data=form | {"_csrf": csrf}).status_code == 403
        upload = reader.http.post(
            f"/datasets/{dataset}/upload", data={"_csrf": csrf, "type": "UPDATE"}, files={"files": b"x"}
        )
        assert upload.status_code == 403
        assert (
            HTTP.post(f"{server.url}/sign-in", data={"token": engineer.token, "_csrf": csrf}).status_code
            == 403
        )
    assert len(engineer.all(f"filesystem/folders/{folder}/children")) == 1
    assert reader.post("/folders", form).status_code == 303
    assert reader.post("/admin/users", {"username": "friend"}).status_code == 403
    away = reader.post("/sign-in?next=//example.com", {"token": engineer.token}, form_at="/sign-in")
    assert away.headers["location"] == "/"


def test_behind_tls_cookies_are_secure(new_server):
    server = new_server().start("--public-url", "https://outgate.example.com")
    cookie = httpx.get(f"{server.url}/sign-in", trust_env=False).headers["set-cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie


class Provider:
    def __init__(self):
        self.url = setting("OUTGATE_TEST_OIDC_ISSUER")
        self.options = [
            "--oidc-issuer",
            self.url,
            "--oidc-client-id",
            "outgate",
            "--oidc-client-secret",
            "secret",
        ]

    def describe(self, subject, **claims):
        HTTP.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()

    def jwt(self, subject, client="outgate"):
        back = {"redirect_uri": "http://127.0.0.1/", "client_id": client}
        asked = back | {"response_type": "code", "scope": "openid profile email", "nonce": unique("nonce")}
        reply = HTTP.post(f"{self.url}/oauth2/authorize", params=asked, data={"sub": subject})
        grant = {
            "grant_type": "authorization_code",
            "code": parse_qs(urlsplit(reply.headers["location"]).query)["code"][0],
        }
        return HTTP.post(f"{self.url}/oauth2/token", data=back | grant, auth=(client, "secret")).json()[
            "id_token"
        ]


@pytest.fixture
def provider():
    return Provider()


def test_the_provider_signs_a_user_in_with_their_groups(new_server, new_page, provider):
    server, subject = new_server().start(*provider.options), unique("subject")
    admin = server.admin
    auditors = admin.post("admin/groups", {"name": "auditors"})["id"]
    roles = [{"roleId": "enrollment:auditor", "principalId": auditors}]
    admin.post("admin/enrollments/ri.outgate..enrollment.0/roleAssignments/add", {"roleAssignments": roles})
    provider.describe(subject, preferred_username="監査 one", groups=["auditors", "unknown"])

    page = new_page(server.url)
    page.goto("/audit?result=SUCCESS")
    follow(page, "Continue with single sign-on")
    asked = parse_qs(urlsplit(page.url).query)
    assert (asked["response_type"], asked["code_challenge_method"]) == (["code"], ["S256"])
    stranger = new_page(server.url)
    stranger.goto(page.url)
    for browser in (stranger, page):
        browser.get_by_placeholder("sub").fill(subject)
        save(browser, "Authorize")
    shows(stranger, "This browser did not start that sign-in")
    expect(page).to_have_url(f"{server.url}/audit?result=SUCCESS")
    shows(page, "Sign in", "監査 one")

    [user] = [it["id"] for it in admin.all("admin/users") if it["username"] == "監査 one"]
    with refused(403, saying="identity provider"):
        admin.post(f"admin/users/{user}/tokens", {"name": "borrowed"})
    admin.post(f"admin/users/{user}/revokeAllTokens")
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_api_takes_the_providers_jwts_and_no_others(new_server, provider, store):
    server, subject = new_server(store).start(*provider.options), unique("subject")
    group = server.admin.post("admin/groups", {"name": "staff"})["id"]

    def members():
        return [it["principalId"] for it in server.admin.all(f"admin/groups/{group}/groupMembers")]

    def claims(jwt):
        return json.loads(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="))

    def encoded(part):
        return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")

    provider.describe(subject, email="ada@example.com", groups=["staff"])
    first = server.api(provider.jwt(subject))
    assert (first.username, members()) == ("ada@example.com", [first.id])
    provider.describe(subject, email="renamed@example.com", groups=[])
    later = wait_for(
        lambda: claims(jwt := provider.jwt(subject))["iat"] > claims(first.token)["iat"] and jwt,
        "a later JWT",
    )
    assert (server.api(later).id, members()) == (first.id, [])
    first.get("exports")
    assert members() == []

    header, payload, signature = later.split(".")
    provider.describe(impostor := unique("subject"), preferred_username="admin")
    for jwt, cause in [
        (provider.jwt(subject, client="another-app"), "audience"),
        (f"{header}.{encoded(claims(later) | {'groups': ['staff']})}.{signature}", "ignature"),
        (f"{encoded({'alg': 'none'})}.{payload}.", "not accepted"),
        (f"{encoded({'alg': 'HS256'})}.{payload}.{signature}", "not accepted"),
        ("a.b.c", "not a JWT"),
        (provider.jwt(impostor), "belongs to another user"),
    ]:
        with refused(401, saying=cause):
            server.api(jwt).get("exports")
    server.admin.delete(f"admin/users/{first.id}")
    with refused(401, saying="deleted"):
        first.get("exports")


def test_an_issuer_in_clear_text_is_refused(tmp_path):
    options = [
        "--listen",
        "127.0.0.1:0",
        "--oidc-issuer",
        "http://idp.example.com",
        "--oidc-client-id",
        "outgate",
    ]
    assert "https://" in run_outgate("serve", *options, cwd=tmp_path, status=1).stderr


def test_the_demos_link_signs_in_once(tmp_path, new_page):
    demo, log = Process(["demo", "--serve"], {}, tmp_path / "demo.log"), tmp_path / "demo.log"
    try:
        wait_for(lambda: "/sign-in/link" in log.read_text() or not demo.is_running(), "the link")
        [link] = re.findall(r"http://\S+/sign-in/link\S+", log.read_text())
        first, second = new_page(link), new_page(link)
        first.goto(link)
        shows(first, "miles-to-partner", "The partner needs miles", "warehouse")
        press(first, "Light or dark")
        first.reload()
        assert first.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
        second.goto(link)
        shows(second, "The link has been used")
        assert demo.stop() == 0, log.read_text()
        assert "Stopping." in log.read_text().splitlines()[-1]
    finally:
        demo.kill()
