"""Test hosts and a controller for benchmarks, which need root as the tests do."""

import contextlib
import tempfile
import time
from pathlib import Path

from cluster.folders import cache_folder
from cluster.progress import Progress
from cluster.provision.hub import ensure_model
from cluster.provision.source_build import PINNED, ensure_build, source_tree
from tests.support.gpus import build_simulator
from tests.support.lab import Lab
from tests.support.needs import MODEL
from tests.support.network import Network


@contextlib.contextmanager
def lab():
    variables = {
        "llama_dir": str(ensure_build(PINNED, Progress())),
        "llama_model": str(ensure_model(MODEL, Progress())),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Network(Path(folder, "network"), [Path(folder), cache_folder()]) as network,
    ):
        yield Lab(Path(folder, "controller"), variables, network)


def simulator(user):
    return build_simulator(
        source_tree(PINNED, Progress()), user.variables["llama_dir"], user.home.parent / "gpus"
    )


def timed(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began
