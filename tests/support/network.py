"""Test hosts on a bridge, which lives in a namespace of its own with no route out."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from tests.support import sshd
from tests.support.host import BRIDGE, Host, addresses
from tests.support.namespace import Argv, Namespace, RigError, tool

__all__ = ["Host", "Network", "unavailable"]


@functools.cache
def unavailable() -> str | None:
    """Why this machine cannot run test hosts, found by trying one."""
    if sys.platform != "linux":
        return "test hosts need Linux namespaces"
    if os.geteuid() != 0:
        return "test hosts need root, to make namespaces"
    try:
        for name in ("sshd", "ssh", "ssh-keygen", "ip", "tc", "nft", "unshare", "nsenter", "setsid"):
            tool(name)
        with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
            network.add("trial")
    except RigError as error:
        return f"test hosts cannot start: {error}"
    except subprocess.CalledProcessError as error:
        return f"test hosts cannot start: {error.stderr.strip()}"
    return None


class Network:
    """The controller's namespace and the hosts on its bridge.

    Hosts see `folder` and their home writable and `share` read-only, at the same paths, and what is
    root's there is the login's. Each has a /tmp and a /run of its own.
    """

    def __init__(self, folder: Path, share: Iterable[Path] = ()) -> None:
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address, self.address6, mac = addresses(1)
        self.key = self.folder / "id_ed25519"
        self.known_hosts = self.folder / "known_hosts"
        self.hosts: list[Host] = []
        self._share = [Path(path).resolve() for path in share]
        self._numbers = itertools.count(2)
        sshd.generate_key(self.key)
        self.known_hosts.write_text("")
        self._controller = Namespace("controller_init.py")
        try:
            self._controller.ip(
                "link set dev lo up",
                f"link add name {BRIDGE} address {mac} up type bridge mcast_snooping 0",
                f"address add {self.address}/24 dev {BRIDGE}",
                f"address add {self.address6}/64 dev {BRIDGE} nodad",
            )
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self,
        name: str,
        *,
        env: Mapping[str, str] | None = None,
        home: Path | None = None,
        hostname: str | None = None,
        sshd_options: Mapping[str, object] | None = None,
        python: bool = True,
        shell: str | Path | None = None,
    ) -> Host:
        """Start a host, and return once it accepts logins."""
        number = next(self._numbers)
        folder = self.folder / f"{number}-{name}"
        home = Path(home or folder / "home").resolve()
        for path in (folder, home):
            path.mkdir(parents=True, exist_ok=True)
        host = Host(
            name,
            number,
            self._controller,
            folder=folder,
            home=home,
            shares={path: False for path in self._share if path.exists()} | {self.folder: True, home: True},
            authorized_keys=Path(f"{self.key}.pub"),
            env=env or {},
            hostname=hostname or name,
            sshd_options=sshd_options or {},
            python=python,
            shell=shell or "/bin/bash",
        )
        self.hosts.append(host)
        with self.known_hosts.open("a") as file:
            for known_as in (host.address, host.address6):
                entry = known_as if host.port == 22 else f"[{known_as}]:{host.port}"
                file.write(f"{entry} {host.public_key}\n")
        return host

    def wrap(self, argv: Argv) -> list[str]:
        """An argv that execs `argv` on the controller. It, and all it leaves, ends with the network."""
        return self._controller.wrap(argv)

    def close(self) -> None:
        self._controller.close()  # First, which spares each host the slow removal of its link.
        for host in self.hosts:
            host.close()
