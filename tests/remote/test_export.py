"""Each export against real workers, with a stock llama-server as the head."""

import re
import shlex
import signal

import yaml

from tests.remote.test_plan import planned
from tests.support.needs import eventually


def stock(endpoints, layers, split):
    return ["--rpc", endpoints, "-ngl", str(layers), "-ts", split, "-c", "512", "--fit", "off"]


def localai(text):
    model = yaml.safe_load(text)
    return stock(
        re.search(r"LLAMACPP_GRPC_SERVERS=(\S+)", text)[1], model["gpu_layers"], model["tensor_split"]
    )


def koboldcpp(text):
    endpoints, layers, split = (
        re.search(rf"--{flag} (.*) \\", text)[1] for flag in ("rpctargets", "gpulayers", "tensor_split")
    )
    return stock(endpoints, layers, split.replace(" ", ","))


def picked(words):
    return stock(*(words[words.index(flag) + 1] for flag in ("--rpc", "--n-gpu-layers", "--tensor-split")))


def powershell(text):
    return picked(re.findall(r"'(.*?)'", text.partition("@(")[2]))


def llama_swap(text):
    (model,) = yaml.safe_load(text)["models"].values()
    return picked(shlex.split(model["cmd"]))


def test_every_export_serves_with_the_planned_placement(lab, gpus, binaries, model):
    head, b, c = (
        lab.network.add(name, env=gpus.env(sizes, seed=name))
        for name, sizes in (("a", [500]), ("b", [300, 700]), ("c", [300]))
    )
    lab.inventory(head, [c, b], {"c": {"rpc_layers": 3}}, rpc_mode="per-host")
    assert lab.run("export", lab.path, "--for", "sh", "--json").json["source"] == "plan"
    lab.assert_nothing_runs()
    lab.up()
    assert "own head is running and holds the workers" in lab.run("export", "--for", "localai").err
    lab.up("--workers-only")
    plan = lab.run("plan", lab.path, "--workers-only", "--json").json
    server = binaries / "llama-server"

    def serves(argv):
        start = len(head.log.read_bytes())
        pid = head.spawn([*argv, "-v", "--no-warmup"])
        eventually(lambda: b"listening on" in head.log.read_bytes()[start:].partition(b"model loaded")[2])
        found = re.findall(rb"layer +(\d+) assigned to device (\S+),", head.log.read_bytes()[start:])
        assert {int(at): name.decode() for at, name in found} == dict(enumerate(planned(plan)))
        assert "Paris" in lab.answer()
        assert [each["attached"] for each in lab.status()["clients"]] == [head.address] * 2
        head.signal(pid, signal.SIGKILL)
        eventually(lambda: ("127.0.0.1", 8080) not in head.listening())

    (head.home / "head.sh").write_text(lab.run("export", "--for", "sh").out)
    serves(["env", f"LLAMA_SERVER={server}", "sh", "head.sh"])
    eventually(lambda: "connected and left" in lab.run("status", code=None).out)

    readers = {"localai": localai, "koboldcpp": koboldcpp, "powershell": powershell, "llama-swap": llama_swap}
    # Exports that say the same thing share one load.
    commands = {tuple(read(lab.run("export", "--for", name).out)) for name, read in readers.items()}
    for options in sorted(commands):
        serves([server, "--model", model, "--port", "8080", *options])
