"""The parent of a host's processes. It makes them follow `wanted.json`, and records how they end."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

from cluster.agent import files, processes, records
from cluster.agent.commands import environment
from cluster.agent.errors import AgentError
from cluster.agent.records import Program, Record


def describe_end(status: int) -> str:
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
        return f"was killed by {name}"
    return f"exited with status {os.WEXITSTATUS(status)}"


def _become(program: Program, log: int, gate: int) -> NoReturn:
    """In the child: wait until the parent has recorded this pid, then run the program."""
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGPIPE, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(log, 1)
        os.dup2(log, 2)
        if os.read(gate, 1):
            os.execvpe(program["argv"][0], program["argv"], environment(program["env"]))
    except OSError as error:
        os.write(2, f"cannot run {program['argv'][0]}: {error.strerror}\n".encode(errors="replace"))
    finally:
        os._exit(127)


class Supervisor:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Processes that outlived an earlier supervisor are taken over: a reload can take 15 minutes.
        earlier = records.read_started(folder)
        self.started = earlier["processes"] if earlier else {}
        self.children: set[int] = set()
        self.identity = processes.identify(os.getpid())

    def save(self) -> None:
        files.write_record(
            self.folder / "record.json", Record(supervisor=self.identity, processes=self.started)
        )

    def note_ends(self) -> bool:
        ends = {}
        for pid in list(self.children):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                self.children.remove(pid)
                ends[pid] = describe_end(status)
        changed = False
        for entry in self.started.values():
            pid = entry["process"]["pid"]
            if not entry["ended"] and pid not in self.children and not processes.is_alive(entry["process"]):
                entry["ended"], changed = ends.get(pid, "is gone"), True
        return changed

    def start(self, program: Program, token: str) -> None:
        path = records.log_path(self.folder, program["name"])
        with contextlib.suppress(FileNotFoundError):
            path.replace(f"{path}.1")
        log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        gate, opener = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(opener)
            _become(program, log, gate)
        self.children.add(pid)
        self.started[program["name"]] = {
            "program": program,
            "token": token,
            "process": processes.identify(pid),
            "started_at": time.time(),
            "ended": None,
            "restarts": 0,
            "ends": [],
        }
        try:
            self.save()
            os.write(opener, b"!")
        finally:
            for descriptor in (log, gate, opener):
                os.close(descriptor)

    def stop(self, names: list[str]) -> None:
        # The head goes first: it aborts when a worker leaves before it.
        for batch in ([name for name in names if name == records.HEAD], names):
            processes.terminate([self.started[name]["process"] for name in batch])
        self.note_ends()
        for name in names:
            del self.started[name]
        self.save()

    def follow(self) -> None:
        wanted = records.read_wanted(self.folder)
        tokens = wanted["tokens"] if wanted else {}
        self.stop([name for name, entry in self.started.items() if entry["token"] != tokens.get(name)])
        for program in wanted["programs"] if wanted else []:
            if program["name"] not in self.started:
                self.start(program, tokens[program["name"]])

    def run(self, signals: int) -> None:
        self.follow()
        while self.started:
            living = {entry["process"]["pid"] for entry in self.started.values() if not entry["ended"]}
            # Only a child's end comes as a signal.
            timeout = 1.0 if living - self.children else None
            received = os.read(signals, 64) if select.select([signals], [], [], timeout)[0] else b""
            try:
                if self.note_ends():
                    self.save()
                if signal.SIGTERM in received:
                    self.stop(list(self.started))
                elif signal.SIGHUP in received:
                    self.follow()
            except (OSError, AgentError) as error:
                # A full disk is no reason to abandon a serving cluster.
                with contextlib.suppress(OSError):
                    print(error, file=sys.stderr, flush=True)


def main() -> None:
    folder = Path(sys.argv[1])
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    with (folder / "supervisor.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        Supervisor(folder).run(signals)
