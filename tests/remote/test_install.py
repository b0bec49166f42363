"""From bare hosts to one build everywhere."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support.builds import commit, stand_in_source, when_serving, wrapped
from tests.support.lab import head_on
from tests.support.models import write_model
from tests.support.needs import MODEL, ROOT
from tests.support.services import TOKEN

# The server closes first, so its port is left with a connection that lingers.
LINGER = (
    "import socket;s=socket.create_connection(('127.0.0.1',8080));s.send(b'GET /health "
    "HTTP/1.0\\r\\nConnection: close\\r\\n\\r\\n');s.makefile().read()"
)


@pytest.fixture
def own_cache(lab):
    """For tests whose packages must not stay in the user's cache."""
    lab.env["XDG_CACHE_HOME"] = str(lab.home / "cache")


def items(host):
    return sorted(host.home.glob(".local/share/rpcctl/items/*"))


def test_on_empty_hosts_one_up_ends_in_an_answer(lab, binaries):
    head, *workers = lab.hosts("abc")
    lab.inventory(head, workers, llama_dir=None, llama_version="pinned", llama_model=MODEL)
    assert "rpcctl install" in lab.run("plan", lab.path, code=1).err
    assert "Paris" in lab.up().out
    assert [len(items(host)) for host in (head, *workers)] == [2, 1, 1]
    assert lab.run("install", lab.path, "--json").json["copied"] == {}

    lab.run("down")
    library = next(items(workers[0])[0].glob("libggml-cpu.so.*.*"))
    library.write_bytes(library.read_bytes()[:-1] + b"x")
    assert list(lab.run("install", lab.path, "--json").json["copied"]) == ["b"]

    other = lab.inventory(
        head,
        workers[:1],
        path=lab.home / "other.yaml",
        llama_dir=None,
        llama_version="pinned",
        rpcctl_cluster="other",
    )
    lab.run("install", other)
    (workers[1].home / "mine.gguf").write_text("mine")
    lab.run("down", lab.path, "--purge")
    assert [len(items(host)) for host in (head, *workers)] == [1, 1, 0]
    lab.run("down", other, "--purge")
    assert [
        path.name
        for host in (head, *workers)
        for path in host.home.rglob("*")
        if "rpcctl" in path.name or path.is_file()
    ] == ["mine.gguf"]


def test_up_and_back_between_the_two_real_versions(lab, own_cache, binaries, old_binaries):
    head, worker = lab.hosts("ab")
    archive = shutil.make_archive(lab.home / "old", "tar", old_binaries.parent, old_binaries.name)
    lab.inventory(head, [worker], llama_dir=None, llama_version=archive)
    assert "no earlier proven" in lab.run("rollback", code=1).err
    assert lab.up("--json").json["builds"][1]["protocol"] == "2.0.0"
    assert "--fit" not in head_on(head).argv
    head.run(["python3", "-c", LINGER])

    result = lab.up("--json", "-e", f"llama_version={binaries}")
    assert result.json["builds"][1]["protocol"] == "10.0.2"
    assert "Waiting up to a minute" in result.err
    assert "Paris" in lab.answer()

    (lab.home / "old.tar").unlink()
    assert lab.run("rollback", "--json").json["builds"][0]["commit"] == "4227c9b"
    assert "Paris" in lab.answer()


def test_a_broken_new_build_leaves_the_old_cluster_serving(lab, own_cache, binaries):
    head, worker = lab.hosts("ab")
    lab.inventory(
        head,
        [worker],
        llama_dir=None,
        llama_version=str(wrapped(binaries, lab.home / "good", head="", worker="")),
    )
    lab.up()
    pids = lab.pids()
    dead = wrapped(binaries, lab.home / "dead", head="", worker="echo 'GLIBC_2.99 not found'; exit 1")
    said = lab.up("-e", f"llama_version={dead}", code=1).err
    assert "The new ggml-rpc-server does not run" in said
    assert "GLIBC_2.99" in said
    assert (lab.pids(), len(items(worker))) == (pids, 1)

    late = wrapped(binaries, lab.home / "late", head=when_serving("exit 3"), worker="")
    first = head_on(head).argv
    lab.up("-e", "llama_ctx_size=256")
    assert "The previous cluster is serving" in lab.up("-e", f"llama_version={late}", code=1).err
    for folder in items(worker):
        shutil.rmtree(folder)
    lab.run("rollback")
    assert head_on(head).argv == first
    assert "Paris" in lab.answer()


def test_a_git_ref_is_built_once_for_each_kind_of_host(lab, own_cache, binaries):
    head, same, *others = lab.hosts("abcd")
    (lab.network.folder / "cpuinfo").write_text("model name : another\n")
    for host in others:
        host.run(["mount", "--bind", lab.network.folder / "cpuinfo", "/proc/cpuinfo"], root=True)
    first = commit(repository := stand_in_source(lab.home / "repository", binaries), "First")
    lab.inventory(head, [same, *others], llama_dir=None, llama_version=f"file://{repository}@main")
    lab.up()
    built = [place for place in (lab, head, same, *others) if (place.home / "builds.txt").exists()]
    assert built == [lab, others[0]]
    assert {(place.home / "builds.txt").read_text().strip() for place in built} == {first[:9]}
    assert items(head)[0].name == items(same)[0].name != items(others[0])[0].name == items(others[1])[0].name

    commit(stand_in_source(repository, binaries, cmake='message(FATAL_ERROR "it is broken")'), "Second")
    assert "it is broken" in lab.up(code=1).err
    lab.run("restart")
    said = lab.run(
        "install", lab.path, "-e", f"llama_version={repository}@{first} llama_backend=vulkan", code=1
    ).err
    assert "has no glslc" in said
    assert "apt-get install libvulkan-dev" in said


def test_a_native_folder_stays_with_its_kind_of_processor(lab, own_cache, binaries):
    head, worker = lab.hosts("ab")
    (lab.network.folder / "cpuinfo").write_text("model name : another\n")
    worker.run(["mount", "--bind", lab.network.folder / "cpuinfo", "/proc/cpuinfo"], root=True)
    wrapped(binaries, lab.home / "build/bin")
    (lab.home / "build/CMakeCache.txt").write_text("GGML_NATIVE:BOOL=ON\n")
    lab.inventory(head, [worker], llama_dir=None, llama_version="build")
    assert "b: " in lab.up(code=3).err
    assert items(worker) == []


def test_a_full_disk_is_found_first_and_a_cut_copy_is_resumed(lab, own_cache):
    (head,) = lab.hosts("a")
    first = write_model(lab.home / "m.gguf", embedding=512, feed_forward=1024, parts=2)
    lab.inventory(head, [], llama_model=f"controller:{first.name}")
    head.run(["mkdir", "-p", ".local/share"])
    head.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m,mode=777", "none", head.home / ".local/share"], root=True
    )
    assert "Make room" in lab.up(code=1).err
    head.run(["umount", head.home / ".local/share"], root=True)

    head.limit_link("40mbit")
    with lab.start("install", lab.path) as process:
        assert any("%" in line for line in process.stderr)
        process.kill()
    head.limit_link("10gbit")
    assert items(head) == []
    part = max(
        head.home.glob(".local/share/rpcctl/clusters/*/*/incoming/*"), key=lambda path: path.stat().st_size
    )
    part.write_bytes(b"x" + part.read_bytes()[1:])
    assert "wrong checksum" in lab.run("install", lab.path, code=1).err
    assert lab.up("--json").json["model"] == str(items(head)[0] / first.name)


def test_a_release_and_a_gated_model_reach_hosts_that_have_no_internet(lab, own_cache, binaries, model, gpus):
    head, box = lab.network.add("a"), lab.network.add("b", env=gpus.env([4000]))
    (lab.home / "cudart").mkdir()
    (lab.home / "cudart/libcudart.so.12").write_text("a library")
    assets = {}
    for name, folder in (
        ("llama-b99999-bin-ubuntu-x64", binaries),
        ("llama-b99999-bin-ubuntu-cuda-12.8-x64", binaries),
        ("cudart-llama-b99999-bin-ubuntu-cuda-12.8-x64", lab.home / "cudart"),
    ):
        with tarfile.open(
            assets.setdefault(f"{name}.tar.gz", str(lab.home / name)), "w:gz", compresslevel=0
        ) as archive:
            archive.add(folder, "llama-b99999")
    spec = {
        "releases": {"b99999": assets},
        "repos": {"org/repo": {"small-Q8_0.gguf": str(model)}},
        "gated": ["org/repo"],
    }
    argv = lab.wrap([sys.executable, "-m", "tests.support.services", json.dumps(spec)])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as services:
        lab.env |= json.loads(services.stdout.readline()) | {"HF_TOKEN": TOKEN}
        lab.inventory(head, [box], llama_dir=None, llama_version="b99999", llama_model="hf:org/repo:Q8_0")
        result = lab.up()
    assert "Paris" in result.out
    assert [(folder / "libcudart.so.12").exists() for folder in (items(head)[0], *items(box))] == [
        False,
        True,
    ]
    token = TOKEN.encode()
    assert not [path for path in lab.network.folder.rglob("*.json") if token in path.read_bytes()]
    assert "Nothing changed" in lab.up().out
