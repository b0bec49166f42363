"""`init` and `exec`."""

import shutil


def test_init_writes_an_inventory_that_up_accepts(lab, binaries, model, gpus):
    plain, box = lab.network.add("a"), lab.network.add("b", env=gpus.env([2048]))
    for host, place in ((plain, "llama.cpp/build/bin"), (box, "src/llama.cpp/build-cuda/bin")):
        shutil.copytree(binaries, host.home / place, symlinks=True)
    (box.home / "models").mkdir()
    (box.home / "models/it's {{ mine }}: #1.gguf").symlink_to(model)
    (box.home / "models/broken.gguf").write_text("GGUF")

    written = lab.run("init", f"ops@{plain.address}", f"ops@{box.address}:22").out
    assert written == lab.path.read_text()
    assert "Simulated GPU 0 (2 GiB)" in written
    assert "broken" not in written
    result = lab.up("--json").json
    assert (result["head"]["host"], result["model"]) == (
        box.address,
        str(box.home / "models/it's {{ mine }}: #1.gguf"),
    )

    assert "exists already" in lab.run("init", code=2).err
    assert lab.path.read_text() == written


def test_exec_folds_equal_output_and_hides_no_host(lab):
    head, *workers = lab.hosts("abcd")
    stranger = lab.network.add("nas")
    lab.inventory(head, workers)
    lab.path.write_text(
        lab.path.read_text() + f"storage: {{hosts: {{nas: {{ansible_host: {stranger.address}}}}}}}\n"
    )
    assert lab.run("exec", "all", "--", "echo", "$(id) --json").out == "a, b, c, d:\n  $(id) --json\n"

    workers[2].stop_sshd()
    shown = lab.run(
        "exec", "workers", "-i", lab.path, "--", "sh", "-c", "hostname; test $(hostname) = b", code=1
    ).out
    assert shown.startswith("b:\n  b\nc (exit status 1):\n  c\nd (not run):\n")
    assert "No host of the cluster matches nas" in lab.run("exec", "nas", "--", "true", code=2).err
    assert "Accepted" not in stranger.log.read_text()
