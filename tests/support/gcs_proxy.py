"""A proxy that makes the GCS emulator strict.

`python -m tests.support.gcs_proxy UPSTREAM_URL PORT` runs one.
"""

import sys
import threading

from tests.support.faulty_proxy import FaultyProxy
from tests.support.gcs_rules import Request, Rules


class GcsProxy(Rules, FaultyProxy[Request]):
    def __init__(self, upstream_url: str, port: int = 0) -> None:
        super().__init__(upstream_url)
        self.listen(port)

    def hear(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Request:
        return Request(method, target, headers, body)

    def unfinished(self) -> list[int]:
        """How many bytes each open session holds."""
        return [len(session.held) for session in self.sessions.values() if not session.outcome]


if __name__ == "__main__":
    with GcsProxy(sys.argv[1], int(sys.argv[2])):
        threading.Event().wait()
