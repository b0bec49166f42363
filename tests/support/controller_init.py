"""A script that holds the controller's network namespace, and empties it when stdin closes.

The controller has no PID namespace to do that: entering one takes a fork, and a test's signals
would then reach the forking wrapper instead of the program.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys

CLONE_NEWNET = 0x40000000


def kill_one(pid: str, namespace: str) -> bool:
    """Kill that process if it is in the namespace, and wait for its end."""
    with contextlib.suppress(OSError), open(os.pidfd_open(int(pid)), "rb", buffering=0) as process:
        # The pidfd comes first, so a pid reused after the check cannot be hit.
        if os.readlink(f"/proc/{pid}/ns/net") == namespace:
            signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
            select.select([process], [], [], 10)
            return True
    return False


def main() -> None:
    # Made here and not by a launcher: what gets emptied can then never be the machine's own.
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        sys.exit(f"unshare: {os.strerror(ctypes.get_errno())}")
    namespace = os.readlink("/proc/self/ns/net")
    own = str(os.getpid())
    print(own, flush=True)
    sys.stdin.read()
    # Repeated, because a process may fork between the listing and its death.
    while sum(kill_one(pid, namespace) for pid in os.listdir("/proc") if pid.isdigit() and pid != own):
        pass


if __name__ == "__main__":
    main()
