"""What a host keeps about its part of a cluster: what should run, and what was started."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

from cluster.agent import files
from cluster.agent.processes import Identity

HEAD = "head"
# How the names of the other programs begin.
WORKER, TUNNEL = "worker-", "tunnel-"
# Every process that rpcctl starts carries its member's folder here: proof that needs no record.
OWNER_VARIABLE = "RPCCTL_OWNER"


class Member(TypedDict):
    """One host of one cluster. The name is the inventory's, since hosts may share a home."""

    cluster: str
    host: str


class Program(TypedDict):
    """A process that should run. A change to any of this restarts it."""

    name: str
    argv: list[str]
    env: dict[str, str]
    inputs: str  # a fingerprint of the files it reads
    files: list[str]
    address: str
    port: int
    dial: str  # where the head reaches it
    is_tunnelled: bool


class Wanted(TypedDict):
    """`wanted.json`, written by the controller's agent and followed by the supervisor."""

    label: str  # lets a controller find the cluster while its head cannot be reached
    member: Member
    programs: list[Program]
    tokens: dict[str, str]  # a new token asks for a new process
    proven: list[str]  # the tokens of processes that have served, and so may be started again
    restart: bool
    patience: float


class End(TypedDict):
    at: float
    cause: str  # follows the process's name: "was killed by SIGKILL"


class Started(TypedDict):
    program: Program
    token: str
    marks: str  # of its files, when it was first started
    process: Identity
    started_at: float
    ended: str | None
    restarts: int
    ends: list[End]  # the last few, the latest last
    failures: int  # early ends in a row
    waiting: str | None  # why it is not started again yet
    is_proving: bool  # a restarted head that has not generated yet


class Record(TypedDict):
    """`record.json`, written by the supervisor alone."""

    supervisor: Identity
    processes: dict[str, Started]


def cluster_folder(cluster: str) -> Path:
    return files.state_folder() / "clusters" / cluster


def folder_of(member: Member) -> Path:
    return cluster_folder(member["cluster"]) / f"host-{quote(member['host'], safe='')}"


def log_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.log"


def read_wanted(folder: Path) -> Wanted | None:
    wanted: Wanted | None = files.read_record(folder / "wanted.json", *Wanted.__annotations__)
    return wanted


def read_started(folder: Path) -> Record | None:
    record: Record | None = files.read_record(folder / "record.json", *Record.__annotations__)
    return record
