"""What tests need from the machine."""

import functools
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from cluster.folders import cache_folder

ROOT = Path(__file__).parents[2]
MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def require(condition, reason):
    """Skip on a person's machine. In CI nothing skips."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@functools.cache
def oldest_python():
    """A real Python 3.8, the oldest that hosts may have."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [
        *pyenv.glob("versions/3.8*/bin/python3.8"),
        cache_folder() / "tools/python3.8/bin/python3.8",
    ]
    for path in filter(None, [*candidates, shutil.which("python3.8")]):
        if os.path.exists(path) and subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            return os.path.realpath(path)
    return None


def eventually(check, seconds=90):
    """The first true result of `check`. The limit only keeps a broken test from hanging."""
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        # A check may be a whole command, and other tests want the cores.
        time.sleep(min(2, 0.02 + waited / 4))
    return result
