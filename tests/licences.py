"""Fails unless every crate that goes into the binary may be used under a licence listed here.

With --notices, it prints each crate's licence texts, which a distributed binary must carry.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from license_expression import Licensing

PERMISSIVE = (
    "0BSD Apache-2.0 BSD-2-Clause BSD-3-Clause BSL-1.0 CC0-1.0 CDLA-Permissive-2.0 ISC MIT PostgreSQL"
)
# MPL-2.0 binds only changes to a crate's own files, and Outgate makes none.
ALLOWED = {*PERMISSIVE.split(), "Unicode-3.0", "Zlib", "Apache-2.0 WITH LLVM-exception", "MPL-2.0+"}


def crates() -> list[dict[str, Any]]:
    command = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]
    return [crate for crate in json.loads(subprocess.check_output(command))["packages"] if crate["source"]]


def is_allowed(licence: str | None) -> bool:
    licensing = Licensing()
    expression = licensing.parse((licence or "none").replace("/", " OR "))
    truths = {
        name: licensing.TRUE if str(name) in ALLOWED else licensing.FALSE for name in expression.get_symbols()
    }
    return bool(expression.subs(truths).simplify() == licensing.TRUE)


def notice(crate: dict[str, Any]) -> str:
    files = sorted(Path(crate["manifest_path"]).parent.iterdir())
    texts = [
        it for it in files if it.is_file() and it.name.upper().startswith(("LICEN", "NOTICE", "COPYING"))
    ]
    heading = f"==== {crate['name']} {crate['version']}: {crate['license']}"
    return "\n\n".join([heading, *(text.read_text(errors="replace") for text in texts)])


def main() -> None:
    found = crates()
    if refused := [f"{it['name']}: {it['license']}" for it in found if not is_allowed(it["license"])]:
        sys.exit("These crates have no licence that is allowed:\n" + "\n".join(refused))
    print(
        "\n\n".join(map(notice, found))
        if "--notices" in sys.argv
        else f"All {len(found)} crates' licences are allowed."
    )


if __name__ == "__main__":
    main()
