"""The keys, accounts and configuration of a test host's sshd."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from tests.support.namespace import execute, tool

USER = "ops"
UID = 47700  # Unlikely to be anyone's on the real machine.
PASSWORD = "open sesame 47"  # It works only where a test turns PasswordAuthentication on.
PASSWORD_HASH = "$5$rig$nils8Y0dn3Wzy5D32UhPkH7LTuu/QHasZM1VqYWLGQC"


def generate_key(path: Path, kind: str = "ed25519", passphrase: str = "") -> str:
    """Write a new private key, and return the public one."""
    path.unlink(missing_ok=True)
    size = ["-b", "2048"] if kind == "rsa" else []
    execute([tool("ssh-keygen"), "-q", "-t", kind, *size, "-N", passphrase, "-C", "", "-f", path])
    return Path(f"{path}.pub").read_text().strip()


def accounts(home: Path, shell: str | Path) -> dict[str, str]:
    """The files that stand in for the machine's own inside a host."""
    users = [
        ("root", 0, "/root", "/bin/sh"),
        ("sshd", UID - 1, "/run/sshd", "/bin/false"),
        (USER, UID, home, shell),
    ]
    return {
        "/etc/passwd": "".join(f"{name}:x:{id_}:{id_}::{cwd}:{run}\n" for name, id_, cwd, run in users),
        "/etc/shadow": "".join(
            f"{name}:{PASSWORD_HASH if name == USER else '*'}:::::::\n" for name, *_ in users
        ),
        "/etc/group": "".join(f"{name}:x:{id_}:\n" for name, id_, *_ in users) + "tty:x:5:\n",
    }


def configuration(
    host_key: Path, authorized_keys: Path, env: Mapping[str, str], overrides: Mapping[str, object]
) -> str:
    options = {
        "HostKey": _quote(host_key),
        "AuthorizedKeysFile": _quote(authorized_keys).replace("%", "%%") + " .ssh/authorized_keys",
        "PidFile": "none",
        "StrictModes": "no",  # The keys lie under a world-writable /tmp.
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
        "PermitRootLogin": "no",
        "Subsystem": "sftp internal-sftp",
    }
    if _version() >= (9, 8):
        options["PerSourcePenalties"] = "no"  # One test's wrong login must not lock out the next.
    if env:
        options["SetEnv"] = " ".join(_quote(f"{name}={value}") for name, value in env.items())
    return "".join(f"{name} {value}\n" for name, value in {**options, **overrides}.items())


def _quote(value: object) -> str:
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


@functools.cache
def _version() -> tuple[int, int]:
    # An sshd too old for -V names its version in the usage message.
    result = execute([tool("sshd"), "-V"], check=False)
    major, minor = re.search(r"OpenSSH_(\d+)\.(\d+)", result.stderr + result.stdout).groups()
    return int(major), int(minor)
