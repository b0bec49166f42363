import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.errors import Failure
from cluster.progress import Progress
from cluster.provision.cache import made_once

KILLED_HALFWAY = """
import os, pathlib, sys
from cluster.progress import Progress
from cluster.provision.cache import made_once
made_once(pathlib.Path(sys.argv[1]), lambda draft: (draft.mkdir(), os.kill(os.getpid(), 9)), "it", Progress())
"""


def test_a_killed_run_publishes_nothing_and_blocks_nobody(tmp_path, progress):
    target = tmp_path / "thing"
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY, target]).returncode == -9
    assert not target.exists()
    assert made_once(target, lambda draft: draft.write_text("whole"), "it", progress).read_text() == "whole"
    assert not list(tmp_path.glob("*.partial"))


def test_a_second_run_waits_and_takes_the_first_ones_result(tmp_path):
    started, waiting = threading.Event(), threading.Event()

    class Waiting(Progress):
        def working(self, text, fraction=None):
            waiting.set()

    def slow(draft):
        started.set()
        assert waiting.wait(60)
        draft.write_text("first")

    with ThreadPoolExecutor() as pool:
        first = pool.submit(made_once, tmp_path / "thing", slow, "it", Progress())
        assert started.wait(60)
        second = made_once(tmp_path / "thing", lambda draft: draft.write_text("second"), "it", Waiting())
    assert second == first.result()
    assert second.read_text() == "first"


def test_an_unusable_cache_is_explained(tmp_path, progress):
    (tmp_path / "file").touch()
    with pytest.raises(Failure, match="XDG_CACHE_HOME"):
        made_once(tmp_path / "file" / "thing", lambda draft: draft.touch(), "it", progress)
