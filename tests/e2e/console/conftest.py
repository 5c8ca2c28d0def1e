"""Browsers that fail their test on a script error, a breach of the content policy, or a request elsewhere."""

from collections.abc import Callable, Iterator

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.support import Api, Server
from tests.support.common import setting

OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MILLIS = 45_000


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE_MILLIS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=setting("OUTGATE_TEST_CHROMIUM"), args=OFFLINE)


@pytest.fixture
def new_page(browser: Browser) -> Iterator[Callable[[str], Page]]:
    """Opens a browser of its own, whose relative addresses start at the given one."""
    pages, faults = [], []

    def make(url: str) -> Page:
        page = browser.new_page(base_url=url, viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE_MILLIS)
        # The provider's own pages name a style sheet elsewhere.
        page.route(lambda to: not to.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        page.on("response", lambda reply: faults.append(reply.url) if reply.status >= 500 else None)
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box.message))
        pages.append(page)
        return page

    yield make
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def visit(new_page: Callable[[str], Page], server: Server) -> Callable[..., Page]:
    """Signs a user in through the form, at the shared server or another."""

    def sign_in(user: Api, at: Server = server) -> Page:
        page = new_page(at.url)
        page.goto("/")
        page.get_by_label("Token").fill(user.token or "")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Home")).to_be_visible()
        return page

    return sign_in
