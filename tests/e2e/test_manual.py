"""The guides run as they are written, and every link in the manual leads somewhere."""

import os
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.common import PATIENCE_SECONDS, setting
from tests.support.server import environment

ROOT = Path(__file__).parents[2]


def test_the_guides_run_in_order(new_server, tmp_path):
    server, tools = new_server().start(), tmp_path / "bin"
    tools.mkdir()
    (tools / "outgate").symlink_to(setting("OUTGATE_BIN"))
    pages = [
        (ROOT / f"docs/{name}.md").read_text()
        for name in ("getting-started", "officer", "engineer", "auditor")
    ]
    script = "".join(block for page in pages for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    env = environment({"OUTGATE_DATA_DIR": str(server.data_dir), "PATH": f"{tools}:{os.environ['PATH']}"})
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "The gate denied it." in done.stdout
    with closing(sqlite3.connect(server.local_root / "warehouse.db")) as warehouse:
        assert warehouse.execute("SELECT * FROM customers").fetchall() == []
        assert sorted(warehouse.execute("SELECT * FROM cities")) == [("Lyon", 1), ("Osaka", 1)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        (page, *link) for page in pages for link in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text())
    ]
    targets = [(page.name, page.parent / path if path else page, anchor) for page, path, anchor in links]
    assert targets
    assert [it for it in targets if not it[1].exists() or (it[2] and it[2] not in anchors(it[1]))] == []
