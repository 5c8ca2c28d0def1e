"""The binary named by OUTGATE_BIN: as a server, as a worker and as a command."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tests.support.api import Api
from tests.support.common import PATIENCE_SECONDS, setting, wait_for


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Leaves out the caller's own settings, so that no test reaches a server that it did not start."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OUTGATE_")}
    return {**inherited, "AWS_EC2_METADATA_DISABLED": "true", **variables}


def run_outgate(
    *arguments: str | Path, cwd: Path, env: Mapping[str, str] | None = None, status: int | None = 0
) -> subprocess.CompletedProcess[str]:
    """Runs a command, and checks that it exits with `status` unless that is None."""
    done = subprocess.run(
        [setting("OUTGATE_BIN"), *arguments],
        cwd=cwd,
        env=environment(env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    if status is not None and done.returncode != status:
        raise AssertionError(f"{arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def peak_memory(pid: int) -> int:
    """The most bytes that a process has had resident."""
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024


class Process:
    """One run of `outgate serve` or `outgate worker`."""

    def __init__(self, arguments: Sequence[str | Path], variables: Mapping[str, str], log: Path) -> None:
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                [setting("OUTGATE_BIN"), *arguments],
                cwd=log.parent,
                env=environment(variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # As in Python, a write past RLIMIT_FSIZE then fails, where it would have killed the process.
                restore_signals=False,
            )
        self.pid = self._child.pid

    def is_running(self) -> bool:
        return self._child.poll() is None

    def kill(self) -> None:
        """kill -9."""
        self._child.kill()
        self._child.wait()

    def stop(self) -> int:
        """Asks it to end, and returns its exit status."""
        self._child.terminate()
        return self._child.wait(PATIENCE_SECONDS)

    def wait_until_killed(self) -> None:
        """Waits for a `kill` failpoint."""
        if (status := self._child.wait(PATIENCE_SECONDS)) != -signal.SIGKILL:
            raise AssertionError(f"The process ended with status {status}, not at a failpoint.")

    def wait_until_paused(self) -> None:
        """Waits for a `pause` failpoint."""
        flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        wait_for(lambda: os.waitid(os.P_PID, self.pid, flags), "the process to pause")

    def pause(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def terminate(self) -> None:
        """Asks it to end, and does not wait."""
        self._child.terminate()

    def resume(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def peak_memory(self) -> int:
        return peak_memory(self.pid)


class Server:
    """An installation under `folder`, and its processes. Leaving its `with` block kills them all.

    The store is SQLite unless `database_url` is given. `storage` has the options that say where its files and
    keys are. Local connections lie under `local_root`.
    """

    process: Process

    def __init__(
        self,
        folder: Path,
        *,
        database_url: str | None = None,
        storage: Sequence[str | Path] = (),
        options: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = folder
        self.data_dir = folder / "data"
        self.local_root = folder / "out"
        self.local_root.mkdir(parents=True, exist_ok=True)
        self.database_url = database_url
        self.storage = list(storage)
        self.options = list(options)
        self.env = dict(env or {})
        self.url = ""
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()

    def _location(self) -> list[str | Path]:
        store = ["--database-url", self.database_url] if self.database_url else []
        return ["--data-dir", self.data_dir, *store, *self.storage]

    def operate(self, *command: str | Path, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        """Runs one of the operator's commands on this installation."""
        return run_outgate(*command, *self._location(), cwd=self.folder, env=self.env, status=status)

    def _spawn(self, command: Sequence[str | Path], failpoints: str) -> Process:
        arguments = [*command, *self._location(), "--local-root", self.local_root, *self.options]
        variables = {**self.env, "OUTGATE_FAILPOINTS": failpoints} if failpoints else self.env
        self._processes.append(Process(arguments, variables, self.folder / "outgate.log"))
        return self._processes[-1]

    def start(self, *options: str | Path, failpoints: str = "") -> Self:
        """Starts `outgate serve`. It takes a free port each time; clients made by `api` follow it."""
        announcement = self.data_dir / "server.url"
        announcement.unlink(missing_ok=True)
        self.process = self._spawn(["serve", "--listen", "127.0.0.1:0", *options], failpoints)

        def announced_url() -> str | None:
            if not self.process.is_running():
                raise RuntimeError(f"The server did not start:\n{self.log()}")
            return announcement.read_text().strip() if announcement.exists() else None

        self.url = wait_for(announced_url, "the server to listen").rstrip("/")
        return self

    def restart(self, *options: str | Path, failpoints: str = "") -> Self:
        """kill -9, if the server still runs, and a new start."""
        self.process.kill()
        return self.start(*options, failpoints=failpoints)

    def worker(self, *options: str | Path, failpoints: str = "") -> Process:
        return self._spawn(["worker", *options], failpoints)

    def log(self) -> str:
        """All that its processes have printed."""
        return (self.folder / "outgate.log").read_text(errors="replace")

    def api(self, token: str | None) -> Api:
        return Api(lambda: self.url, token)

    @property
    def admin(self) -> Api:
        return self.api((self.data_dir / "admin.token").read_text().strip())

    def cli(
        self, *arguments: str | Path, user: Api | None = None, status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        """Runs a client command against this server, as `user` or else as the first administrator."""
        variables = {"OUTGATE_URL": self.url, "OUTGATE_TOKEN": (user or self.admin).token or ""}
        return run_outgate(*arguments, cwd=self.folder, env=variables, status=status)
