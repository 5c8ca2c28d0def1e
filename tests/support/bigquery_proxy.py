"""A proxy that makes the BigQuery emulator answer as the reference says, and passes calls to GCS on.

`python -m tests.support.bigquery_proxy UPSTREAM_URL GCS_URL PORT` runs one.
"""

import sys
import threading

from tests.support.bigquery_rules import Call, Rules
from tests.support.faulty_proxy import FaultyProxy


class BigqueryProxy(Rules, FaultyProxy[Call]):
    def __init__(self, upstream_url: str, storage_url: str, port: int = 0) -> None:
        super().__init__(upstream_url, storage_url)
        self.listen(port)

    def hear(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Call:
        return Call(method, target, headers, body)


if __name__ == "__main__":
    with BigqueryProxy(sys.argv[1], sys.argv[2], int(sys.argv[3])):
        threading.Event().wait()
