"""Every page that links lead to, for names that look like markup and for users who may see little."""

import pytest
from playwright.sync_api import expect

from tests.support import AUDITOR, OFFICER, ROOT, Directory, Server, Sqlite, parquet
from tests.support.console import Reader, fill, follow, press, save, shows
from tests.support.streams import Stream, schema

ODD = "<script>alert(1)<x y=\"'`&amp; 日本語"
SECRETS = ("classified", "hush-value")


class World:
    """One of everything under odd names, and beside it work that a marking guards."""

    def __init__(self, server):
        self.server, self.admin = server, server.admin
        admin = self.admin
        self.insider, self.outsider = admin.user(ODD), admin.user("outsider")
        self.overseer = admin.user("overseer", OFFICER, AUDITOR)
        admin.grant(ROOT, "everyone", "editor")
        admin.post("admin/groups", {"name": ODD, "description": ODD})
        admin.organization()
        odd_marking, self.marking = (
            admin.marking(self.insider, self.outsider, name=ODD),
            admin.marking(self.insider),
        )
        self.odd = self.furnish(ODD, ODD, odd_marking)
        self.guarded = self.furnish(*SECRETS, self.marking)
        # Anyone may see that this dataset exists, but its rows come from the guarded one.
        self.derived = self.insider.dataset(ROOT, name="derived")
        files = {"classified.parquet": parquet(classified=["hush-value"])}
        self.insider.commit(self.derived, "SNAPSHOT", files, [self.guarded["datasets"]])
        self.insider.run_denied(self.insider.table_export(self.derived, self.odd["connections"], table="d"))

    def furnish(self, name, value, marking):
        user, made = self.insider, {}
        folder = made["folders"] = user.folder(name=name)
        user.label(folder, marking)
        dataset = made["datasets"] = user.dataset(
            folder, {f"{name}.parquet": parquet(**{name: [value]})}, f"{name} data"
        )
        directory = Directory(self.server.local_root)
        files = user.connection(folder, directory.configuration, f"{name} files")
        tables = made["connections"] = user.connection(
            folder, Sqlite(self.server.local_root).configuration, f"{name} db"
        )
        user.post("requests", {"connectionRid": files, "labelId": marking, "reason": name})
        export = made["exports"] = user.export(
            dataset, files, {"type": "file", "prefix": name}, f"{name} out"
        )
        user.run_denied(export)
        for connection in (files, tables):
            self.admin.approve(connection, marking)
        user.run(export)
        made["builds"] = user.run(user.table_export(dataset, tables, table=name))["buildRid"]
        directory.write(f"{name}/{name}.txt", b"")
        user.verify(export, "FAILED")
        user.download(dataset, f"{name}.parquet")
        output = user.dataset(folder, name=f"{name} copy")
        made["imports"] = user.file_import(files, output, prefix=name)
        user.run_import(made["imports"])
        query = {
            "displayName": f"{name} sql",
            "sql": "SELECT * FROM t",
            "inputs": {"t": dataset},
            "placement": "REPLACE",
        }
        made["queries"] = user.post("queries", query | {"outputDatasetRid": output})["rid"]
        made["flows"] = user.flow(made["queries"], export, displayName=f"{name} flow")
        made["schedules"] = user.schedule(made["flows"], {"type": "time", "cronExpression": "0 2 1 1 *"})
        user.report(user.post(f"orchestration/schedules/{made['schedules']}/run")["result"]["buildRid"])
        stream = Stream(user, folder, schema({name: "string"}), name=f"{name} stream")
        stream.publish([{name: value}])
        made["streams"] = stream.rid
        self.admin.approve(tables)
        return made


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pages")) as server:
        yield World(server.start())


def results(reader, made):
    """What the forms that show data answer."""
    for area, action in [
        ("datasets", "preview"),
        ("streams", "preview"),
        ("imports", "preview"),
        ("exports", "plan"),
    ]:
        yield reader.post(f"/{area}/{made[area]}/{action}")
    yield reader.post("/queries/preview", {"sql": "SELECT * FROM t", "inputs.t": made["datasets"]})
    yield reader.http.get("/suggestions")


def test_names_are_text_on_every_page(world):
    reader = Reader(world.server.url, world.admin)
    replies = [*reader.crawl("/", "/search"), *results(reader, world.odd)]
    pages = [reply for reply in replies if reply.headers["content-type"].startswith("text/html")]
    assert [(reply.url.path, reply.status_code) for reply in replies if reply.status_code != 200] == []
    assert len(pages) > 150 and sum("日本語" in page.text for page in pages) > 80
    for page in pages:
        assert "<script>" not in page.text and "<x " not in page.text and "y=\"'" not in page.text, page.url
        assert "&amp;lt;" not in page.text and "&lt;a " not in page.text, page.url
        assert "default-src 'none'" in page.headers["content-security-policy"]


def test_names_are_text_in_the_browser_and_fit_a_narrow_screen(world, visit):
    page = visit(world.insider, world.server)
    page.set_viewport_size({"width": 380, "height": 700})
    for path in ["/", "/exports", "/requests", *(f"/{area}/{rid}" for area, rid in world.odd.items())]:
        page.goto(path)
        shows(page, ODD)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path
    press(page, "Menu")
    follow(page, "Datasets and streams", f"{ODD} data", "Preview")
    press(page, "Show the first rows")
    expect(page.locator(".grid td")).to_have_text([ODD])
    follow(page, "Access")
    fill(page, {"Name": f"{ODD} data"})
    save(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{ODD} data")


def test_a_user_without_the_marking_sees_none_of_its_data(world):
    insider, outsider = (Reader(world.server.url, user) for user in (world.insider, world.outsider))
    guarded = [f"/{area}/{rid}" for area, rid in world.guarded.items()]
    assert all("classified" in insider.http.get(path).text for path in guarded)
    assert "hush-value" in insider.post(f"/datasets/{world.derived}/preview").text
    assert {outsider.http.get(path).status_code for path in guarded} == {404}
    replies = [
        *outsider.crawl("/", "/search", "/audit", "/deliveries", *guarded),
        *results(outsider, world.guarded),
        *results(outsider, world.guarded | {"datasets": world.derived}),
    ]
    assert any(reply.url.path == f"/datasets/{world.derived}/schema" for reply in replies)
    for reply in replies:
        assert reply.status_code < 500 and not any(secret in reply.text for secret in SECRETS), reply.url


def test_those_who_oversee_see_no_value_and_looking_is_no_offence(world):
    reader = Reader(world.server.url, world.overseer)
    for reply in reader.crawl("/"):
        assert reply.status_code == 200 and "hush-value" not in reply.text, reply.url
    refusals = world.admin.all("audit/events", user=world.overseer.id, result="DENIED")
    assert {event["name"] for event in refusals} <= {"listObjects"}
    assert not any("hush-value" in reply.text for reply in results(reader, world.guarded))
