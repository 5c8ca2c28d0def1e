"""What a person does in the console, and a client that reads all of its pages."""

import html
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

import httpx
from playwright.sync_api import Locator, Page, expect

from tests.support.api import Api
from tests.support.common import PATIENCE_SECONDS


def follow(page: Page, *links: str) -> None:
    for name in links:
        with page.expect_navigation():
            page.get_by_role("link", name=name, exact=True).first.click()


def press(page: Page | Locator, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).first.click()


def save(page: Page, name: str) -> None:
    """Presses a button that leads to a page."""
    with page.expect_navigation():
        press(page, name)


def fill(page: Page, fields: dict[str, str]) -> None:
    """Each by its label: the last that shows, so that a new row is the one filled."""
    for name, value in fields.items():
        label = page.locator(
            "label:visible", has=page.get_by_text(name, exact=True).and_(page.locator("span"))
        )
        control = label.last.locator("input, textarea, select")
        if control.evaluate("it => it.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)


def shows(page: Page, *texts: str) -> None:
    for text in texts:
        expect(page.locator("main")).to_contain_text(text, use_inner_text=True)


class Reader:
    """A signed-in user with no browser."""

    def __init__(self, url: str, user: Api) -> None:
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE_SECONDS)
        self.signing_in = self.post("/sign-in", {"token": user.token}, form_at="/sign-in")

    def csrf(self, at: str = "/search") -> str:
        return str(re.findall(r'name="_csrf" value="(\w+)"', self.http.get(at).text)[0])

    def post(
        self, path: str, fields: dict[str, Any] | None = None, form_at: str = "/search"
    ) -> httpx.Response:
        return self.http.post(path, data={"_csrf": self.csrf(form_at), **(fields or {})})

    def crawl(self, *starts: str) -> Iterator[httpx.Response]:
        """Every page that links lead to, but only the first few of the audit log's."""
        queue, seen = list(starts), set(starts)
        while queue:
            reply = self.http.get(path := queue.pop(0))
            yield reply
            for link in re.findall(r'<a [^>]*href="([^"#][^"]*)"', reply.text):
                to = urljoin(path, html.unescape(link))
                is_enough = to.startswith("/audit") and sum(it[:9] == to[:9] for it in seen) > 12
                if to not in seen and not is_enough:
                    seen.add(to)
                    queue.append(to)
