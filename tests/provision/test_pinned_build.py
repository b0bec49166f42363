import shutil
import subprocess
import sys

import pytest

from cluster.progress import Progress
from cluster.provision.source_build import PINNED, ensure_build, source_tree

ASK_GGML = """
import ctypes, sys
commit = ctypes.CDLL(sys.argv[1]).ggml_commit
commit.restype = ctypes.c_char_p
print(commit().decode())
"""


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build") / "a copy"
    return shutil.copytree(ensure_build(PINNED, Progress()), folder, symlinks=True)


def output(*argv):
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def test_the_head_and_ggml_know_their_commit(copy):
    assert "commit f5e6915)" in output(copy / "llama-server", "--version")
    assert output(sys.executable, "-c", ASK_GGML, min(copy.glob("libggml-base.*"))) == "f5e6915\n"


def test_it_has_both_ends_of_rpc(copy):
    assert "--rpc" in output(copy / "llama-server", "--help")
    assert "--port" in output(copy / "ggml-rpc-server", "--help")


def test_ggmls_headers_are_kept(copy):
    tree = source_tree(PINNED, Progress())
    assert (tree / "ggml/include/ggml.h").is_file()
    assert (tree / "ggml/src/ggml-backend-impl.h").is_file()
