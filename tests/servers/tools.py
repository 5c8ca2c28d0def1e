"""Finds programs, and installs the missing ones. Downloads are kept outside the clone."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("OUTGATE_TEST_CACHE") or USER_CACHE / "outgate").absolute()
VENV = CACHE / "venv"
HERE = Path(__file__).parent


class SetupError(Exception):
    """A server or tool could not be installed or started. The message says why."""


def run(*command: str | Path) -> None:
    """Runs an installer, whose output stays off the standard output of the command under test."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise SetupError(f"This failed: {' '.join(map(str, command))}")


@contextmanager
def installing() -> Iterator[None]:
    """Keeps two runs from installing into the cache at once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def find(program: str) -> Path | None:
    """Looks on PATH, and first where Debian keeps the servers that it leaves off a user's PATH."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*map(str, postgres), *os.get_exec_path(), "/usr/sbin"]
    found = shutil.which(program, path=os.pathsep.join(folders))
    return Path(found) if found else None


def debian(program: str, *packages: str) -> Path:
    """The path of a program, from these packages if it is missing."""
    if not find(program):
        with installing():
            run(HERE / "apt-install", *packages)
    found = find(program)
    if not found:
        raise SetupError(f"{program} is missing even after installing {' '.join(packages)}.")
    return found


def read_requirements(file: Path) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in file.read_text().splitlines())
    return [line for line in lines if line]


def fingerprint(requirements: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(requirements).encode()).hexdigest()[:12]


def pypi(requirements: Sequence[str], venv: Path = VENV) -> Path:
    """Installs into a virtual environment, once. Returns its folder of programs."""
    done = venv / f"installed-{fingerprint(requirements)}"
    with installing():
        if not (venv / "bin/python").exists() or not (venv / "bin/pip").exists():
            run(sys.executable, "-m", "venv", "--clear", venv)
        if not done.exists():
            print("Installing Python packages into", venv, file=sys.stderr)
            run(venv / "bin/python", "-m", "pip", "install", "--quiet", *requirements)
            done.touch()
    return venv / "bin"


def conda_forge(requirements: Sequence[str]) -> Path | None:
    """Installs with micromamba, once. Returns the folder of programs, or None without micromamba."""
    prefix = CACHE / f"conda-{fingerprint(requirements)}"
    with installing():
        if not (prefix / "installed").exists():
            if not (micromamba := find("micromamba")):
                return None
            shutil.rmtree(prefix, ignore_errors=True)
            channel = ("--override-channels", "--channel", "conda-forge")
            run(micromamba, "create", "--yes", "--quiet", "--prefix", prefix, *channel, *requirements)
            (prefix / "installed").touch()
    return prefix / "bin"
