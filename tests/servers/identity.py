"""An OpenID Connect provider."""

import signal
from collections.abc import Mapping

from tests.servers.sandbox import HOST, Sandbox, listens
from tests.servers.tools import CACHE, HERE, pypi, read_requirements


def provider(sandbox: Sandbox, _variables: Mapping[str, str]) -> dict[str, str]:
    programs = pypi(read_requirements(HERE.parent / "requirements-oidc.txt"), CACHE / "oidc-venv")
    port = sandbox.free_port()
    options = ["--host", HOST, "--port", str(port), "--require-nonce", "true"]
    sandbox.start(
        [programs / "oidc-provider-mock", *options], lambda: listens(port), stop_with=signal.SIGKILL
    )
    return {"OUTGATE_TEST_OIDC_ISSUER": f"http://{HOST}:{port}"}
