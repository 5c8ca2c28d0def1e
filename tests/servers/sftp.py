"""OpenSSH's sshd, unprivileged. Its accounts come from nss_wrapper, so the machine's own stay as they are."""

import secrets
import subprocess
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from tests.servers.sandbox import HOST, Sandbox, listens
from tests.servers.tools import HERE, debian, installing, run

# Each account, and the options of its SFTP server. `plain` has none of OpenSSH's extensions.
ACCOUNTS = {
    "outgate": "",
    "plain": "-P posix-rename,fsync,hardlink,limits,lsetstat",
    "nosetstat": "-P setstat,fsetstat,lsetstat",
    "norename": "-P rename,posix-rename",
    "reader": "-R",
    "both": "",
}
HOST_KEYS = ["ed25519", "ecdsa", "rsa"]
PASSPHRASE = "open sesame"
CLIENT_KEYS = {
    "ed25519": ["-t", "ed25519", "-N", ""],
    "ecdsa": ["-t", "ecdsa", "-N", ""],
    "rsa": ["-t", "rsa", "-b", "2048", "-m", "PEM", "-N", ""],
    "encrypted": ["-t", "ed25519", "-a", "1", "-N", PASSPHRASE],
}


def nss_wrapper() -> Path:
    library = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "libnss_wrapper.so")
    if not library.exists():
        with installing():
            run(HERE / "apt-install", "libnss-wrapper")
    return library


def make_keys(sandbox: Sandbox, keys: Path) -> None:
    keygen: list[str | Path] = [debian("ssh-keygen", "openssh-client"), "-q", "-C", "test"]
    for kind in HOST_KEYS:
        sandbox.prepare([*keygen, "-t", kind, "-N", "", "-f", keys / f"host-{kind}"])
    for name, options in CLIENT_KEYS.items():
        sandbox.prepare([*keygen, *options, "-f", keys / name])
    sandbox.prepare([*keygen, *CLIENT_KEYS["ed25519"], "-f", keys / "stranger"])


def sshd(sandbox: Sandbox, _variables: Mapping[str, str]) -> dict[str, str]:
    server = debian("sshd", "openssh-server")
    port, password = sandbox.free_port(), secrets.token_hex(12)
    home, keys = sandbox.folder / "sftp", sandbox.folder / "sftp-keys"
    sandbox.prepare(["mkdir", home, keys])
    make_keys(sandbox, keys)

    hashing: list[str | Path] = [debian("openssl", "openssl"), "passwd", "-6", "-stdin"]
    hashed = subprocess.check_output(hashing, input=password, text=True).strip()
    owner = home.stat()
    accounts = "".join(
        f"{name}:{hashed}:{owner.st_uid}:{owner.st_gid}::{home}:/bin/sh\n" for name in ACCOUNTS
    )
    authorized = "".join((keys / f"{name}.pub").read_text() for name in CLIENT_KEYS)
    lines = [
        f"ListenAddress {HOST}:{port}",
        *(f"HostKey {keys}/host-{kind}" for kind in HOST_KEYS),
        f"AuthorizedKeysFile {sandbox.write('sftp.authorized', authorized)}",
        "PidFile none",
        "StrictModes no",
        "UsePAM no",
        "MaxStartups 200",
        "DisableForwarding yes",
        "PermitUserRC no",
        "Subsystem sftp internal-sftp",
        "Match User both\nAuthenticationMethods publickey,password",
        *(f"Match User {name}\nForceCommand internal-sftp {options}" for name, options in ACCOUNTS.items()),
    ]
    sandbox.start(
        [server, "-D", "-e", "-f", sandbox.write("sshd.conf", "\n".join(lines) + "\n")],
        lambda: listens(port),
        variables={
            "LD_PRELOAD": str(nss_wrapper()),
            "NSS_WRAPPER_PASSWD": str(sandbox.write("sftp.passwd", accounts)),
            "NSS_WRAPPER_GROUP": str(sandbox.write("sftp.group", f"outgate:x:{owner.st_gid}:\n")),
        },
        unprivileged=True,
    )
    return {
        "OUTGATE_TEST_SFTP_URL": f"sftp://outgate:{password}@{HOST}:{port}{home}",
        "OUTGATE_TEST_SFTP_KEYS": str(keys),
    }
