"""Namespaces that live only as long as a pipe from this process stays open."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

Argv = Sequence[str | Path]

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class RigError(Exception):
    """The rig failed, not the code under test."""


def tool(name: str) -> str:
    """The full path of a system program; sbin is often missing from PATH."""
    path = shutil.which(name, path=SYSTEM_PATH + os.pathsep + os.environ.get("PATH", ""))
    if path is None:
        raise RigError(f"{name} is not installed")
    return path


def execute(argv: Argv, *, check: bool = True, **options) -> subprocess.CompletedProcess[str]:
    """Run to the end. A failure carries the program's stderr."""
    options["input"] = options.get("input") or ""
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    if check and result.returncode:
        error = subprocess.CalledProcessError(result.returncode, result.args, result.stdout, result.stderr)
        error.add_note(result.stderr)
        raise error
    return result


class Namespace:
    """Runs a script that sets namespaces up, prints its pid, and ends them when its stdin closes.

    The kernel closes that pipe however this process dies, so even SIGKILL leaves nothing behind.
    """

    def __init__(self, script: str, *arguments: str, launcher: Argv = ()) -> None:
        self._holder = subprocess.Popen(
            [*launcher, sys.executable, "-I", "-S", Path(__file__).with_name(script), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C must not end the hosts before the fixtures do.
        )
        line = self._holder.stdout.readline()
        if not line:
            reason = self._holder.communicate()[1].strip().rpartition("\n")[2]
            raise RigError(f"cannot set up namespaces: {reason}")
        self._pid = int(line)

    @property
    def alive(self) -> bool:
        return self._holder.poll() is None

    @property
    def pid(self) -> int:
        if not self.alive:  # The number may be someone else's by now.
            raise RigError("this host or network is closed")
        return self._pid

    def wrap(self, argv: Argv) -> list[str]:
        """An argv that execs `argv` in this network namespace, and enters no other."""
        return [tool("nsenter"), f"--target={self.pid}", "--net", "--", *map(str, argv)]

    def ip(self, *commands: str) -> None:
        execute(self.wrap([tool("ip"), "-batch", "-"]), input="\n".join(commands) + "\n")

    def close(self) -> None:
        """Return once every process inside is gone."""
        self._holder.stdin.close()
        self._holder.wait(timeout=60)
        self._holder.stdout.close()
        self._holder.stderr.close()
