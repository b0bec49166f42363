"""Runs rpcctl with a person at its terminal."""

import contextlib
import os
import select
import subprocess

from tests.support.controller import Result
from tests.support.namespace import tool


def converse(controller, args, answers):
    """Type each answer once its prompt shows. `err` is what the terminal showed; stdout is a pipe."""
    ours, theirs = os.openpty()
    # getpass opens /dev/tty, which must be this terminal and not that of whoever runs the tests.
    argv = controller.wrap([tool("setsid"), "--ctty", "--wait", *controller.command, *map(str, args)])
    streams = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    process = subprocess.Popen(argv, env=controller.env, cwd=controller.home, text=True, **streams)
    os.close(theirs)
    shown, seen, waiting = b"", 0, list(answers)
    # Reading fails once the program has closed its end.
    with open(ours, "r+b", buffering=0) as terminal, contextlib.suppress(OSError):
        while True:
            assert select.select([terminal], [], [], 60)[0], f"it waits for something:\n{shown.decode()}"
            shown += terminal.read(1 << 16)
            if waiting and waiting[0][0].encode() in shown[seen:]:
                seen = len(shown)
                terminal.write(waiting.pop(0)[1].encode() + b"\n")
    out = process.communicate()[0]
    assert not waiting, f"it never asked {waiting[0][0]!r}:\n{shown.decode()}"
    return Result(process.returncode, out, shown.decode())
