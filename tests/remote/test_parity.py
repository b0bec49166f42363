"""Builds that must not be mixed."""

import shutil

from tests.support.builds import with_commit, wrapped


def test_another_protocol_is_always_refused(lab, old_binaries):
    head, new, old = lab.hosts(["a", "b", "attic"])
    lab.inventory(head, [new, old], {"attic": {"llama_dir": str(old_binaries)}}, rpc_parity="protocol")
    said = lab.up(code=3).err
    assert "Another RPC protocol than the head's is on attic." in said
    assert "10.0.2" in said
    assert "2.0.0" in said
    lab.assert_nothing_runs()


def test_another_commit_is_refused_unless_allowed(lab, binaries):
    head, same, other = lab.hosts(["a", "b", "attic"])
    folder = with_commit(binaries, other.home / "bin", "abc1234")
    lab.inventory(head, [same, other], {"attic": {"llama_dir": str(folder)}})
    said = lab.up(code=3).err
    assert "Another commit of llama.cpp than a's is on attic." in said
    assert "abc1234" in said
    lab.assert_nothing_runs()
    assert "Warning: Another commit" in lab.up("-e", "rpc_parity=protocol").err


def test_an_unknown_commit_warns(lab, binaries):
    head, worker = lab.hosts("ab")
    lab.inventory(
        head, [worker], {"b": {"llama_dir": str(with_commit(binaries, worker.home / "bin", "unknown"))}}
    )
    assert "The commit of llama.cpp on b is unknown" in lab.up().err


def test_the_head_itself_is_asked_and_not_a_stale_worker_beside_it(lab, binaries, old_binaries):
    head, worker = lab.hosts("ab")
    folder = shutil.copytree(binaries, head.home / "bin", symlinks=True)
    (folder / "rpc-server").symlink_to(old_binaries / "rpc-server")
    lab.inventory(head, [worker], {"a": {"llama_dir": str(folder)}, "b": {"llama_dir": str(old_binaries)}})
    assert "head    10.0.2 " in lab.up(code=3).err
    (folder / "ggml-rpc-server").unlink()
    assert "head    10.0 " in lab.up(code=3).err

    lab.inventory(head, [worker], {"a": {"llama_dir": str(folder)}})
    lab.up()


def test_an_old_head_with_no_worker_beside_it(lab, old_binaries):
    head, worker = lab.hosts("ab")
    (head.home / "llama-server").symlink_to(old_binaries / "llama-server")
    lab.inventory(head, [worker], {"a": {"llama_dir": "~"}})
    assert "head    2.0 " in lab.up(code=3).err


def test_a_head_without_rpc(lab, binaries):
    head, worker = lab.hosts("ab")
    folder = wrapped(
        binaries, head.home / "bin", head='[ "$1" = --help ] && { "$real" --help | grep -v ^--rpc; exit; }'
    )
    lab.inventory(head, [worker], {"a": {"llama_dir": str(folder)}})
    said = lab.up(code=3).err
    assert "was built without RPC" in said
    assert "-DGGML_RPC=ON" in said


def test_a_rebuild_in_place_restarts_that_worker(lab, binaries):
    head, same, rebuilt = lab.hosts("abc")
    folder = shutil.copytree(binaries, rebuilt.home / "bin", symlinks=True)
    lab.inventory(head, [same, rebuilt], {"c": {"llama_dir": str(folder)}})
    lab.up()
    next(folder.glob("libggml-rpc.so*")).touch()
    assert [(each["host"], each["change"]) for each in lab.up("--json").json["changes"]] == [
        ("c", "restart"),
        ("a", "restart"),
    ]
