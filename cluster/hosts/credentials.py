"""Logs in as `ssh` does: keys from the agent, keys from files, then a password."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH

from cluster.hosts.session import Unreachable
from cluster.hosts.ssh_config import Route
from cluster.progress import Progress


class _Agent(AgentSSH):
    """paramiko's own class finds an agent through the environment alone, and not through IdentityAgent."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


class Keyring:
    """Opens each key file once, however many hosts need it."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._keys: dict[Path, paramiko.PKey | str] = {}
        self._opening = threading.Lock()

    def _open(self, path: Path) -> paramiko.PKey | str:
        passphrase = None
        for _ in range(4):
            try:
                return paramiko.PKey.from_path(path, passphrase)  # type: ignore[arg-type]
            except (TypeError, ValueError, paramiko.SSHException) as error:
                if (
                    passphrase is None
                    and "password" not in str(error).lower()
                    and "encrypted" not in str(error)
                ):
                    break
            except Exception:
                # Each kind of key that paramiko lacks, hardware keys among them, fails in its own way.
                break
            if not (typed := self.progress.ask_secret(f"Passphrase for {path}: ")):
                return f"{path} has a passphrase: add it to the agent with ssh-add"
            passphrase = typed.encode()
        return f"{path} cannot be opened: add it to the agent with ssh-add"

    def key(self, path: Path) -> paramiko.PKey | str:
        """The key, or why it cannot be used."""
        with self._opening:
            if path not in self._keys:
                self._keys[path] = self._open(path)
            return self._keys[path]


def _public_half(path: Path) -> str | None:
    with contextlib.suppress(OSError, IndexError):
        return Path(str(path).removesuffix(".pub") + ".pub").read_text().split()[1]
    return None


class Login:
    """What paramiko calls an authentication strategy."""

    def __init__(self, route: Route, keyring: Keyring, password: str | None) -> None:
        self.route, self.keyring, self.password = route, keyring, password
        self.tried: list[str] = []

    def _agent_keys(self, stack: contextlib.ExitStack) -> tuple[paramiko.AgentKey, ...]:
        named = self.route.all("identityagent")
        path = (
            os.environ.get("SSH_AUTH_SOCK")
            if named in ([], ["SSH_AUTH_SOCK"])
            else str(self.route.path(named[0]))
        )
        if path and named != ["none"]:
            with contextlib.suppress(OSError, paramiko.SSHException):
                connection = stack.enter_context(socket.socket(socket.AF_UNIX))
                connection.connect(path)
                return _Agent(connection).get_keys()
        return ()

    def _keys(self, stack: contextlib.ExitStack) -> Iterator[tuple[paramiko.PKey, str]]:
        files = [path for path in map(self.route.path, self.route.all("identityfile")) if path.is_file()]
        halves = {path: _public_half(path) for path in files}
        held = {key.get_base64(): key for key in self._agent_keys(stack)}
        # Servers allow few tries, so the keys that were named come before the agent's others.
        wanted = sorted(held, key=lambda blob: blob not in halves.values())
        for blob in wanted:
            if blob in halves.values() or self.route.get("identitiesonly") != "yes":
                yield held[blob], f"{held[blob].fingerprint} from the agent"
        for path in files:
            if halves[path] not in held:
                key = self.keyring.key(path)
                if isinstance(key, str):
                    self.tried.append(key)
                    continue
                for certificate in map(self.route.path, self.route.all("certificatefile")):
                    with contextlib.suppress(OSError, ValueError):
                        key.load_certificate(str(certificate))
                yield key, str(path)

    def authenticate(self, transport: paramiko.Transport) -> None:
        user, methods = self.route.user, self.route.get("preferredauthentications", "publickey")
        with contextlib.ExitStack() as stack:
            use_keys = "publickey" in methods and self.route.get("pubkeyauthentication") not in (
                "no",
                "false",
            )
            if self.password:
                # A password that was given is meant, and a full agent would use up the tries before it.
                with contextlib.suppress(paramiko.SSHException):
                    transport.auth_password(user, self.password)
                self.tried.append("the password")
            for key, name in self._keys(stack) if use_keys and not transport.is_authenticated() else ():
                with contextlib.suppress(paramiko.SSHException, EOFError):
                    transport.auth_publickey(user, key)
                self.tried.append(name)
                if transport.is_authenticated() or not transport.is_active():
                    break
        if not transport.is_authenticated():
            raise Unreachable(
                f"The SSH login as {user} on {self.route.hostname} was refused.",
                "Check ansible_user, and install your key there with ssh-copy-id, or use --ask-pass.",
                detail="Tried: " + ("; ".join(self.tried) or "nothing, as no key was found"),
            )
