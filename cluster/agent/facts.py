"""Everything that planning needs to know of a host, in one call that changes nothing."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Iterator, TypedDict

from cluster.agent import api, builds, cache, hardware, memory, network, sockets, store, tunnels
from cluster.agent.errors import AgentError
from cluster.agent.nvml import Nvidia
from cluster.agent.records import Member
from cluster.llamacpp import binaries, gguf

PORTS_TRIED = 200


class HeadQuestion(TypedDict):
    model: str
    draft: str | None
    projector: str | None
    args: list[str]
    env: dict[str, str]
    key_file: str | None
    address: str
    port: int


class Question(TypedDict):
    member: Member
    folder: str | None
    env: dict[str, str]
    pynvml: str
    address: str | None
    base_port: int
    head_addresses: list[str]
    is_worker: bool
    head: HeadQuestion | None


class HeadFacts(TypedDict):
    build: builds.HeadBuild
    model: gguf.Model
    draft: gguf.Model | None
    projector: gguf.Model | None
    inputs: str  # a fingerprint of the model and the key file
    key_file: str | None
    port_error: str | None


class Facts(TypedDict):
    cores: int
    memory: memory.Memory
    nvidia: Nvidia | None
    amd_gpus: int
    worker: builds.Build | None
    head: HeadFacts | None
    address: str | None  # `rpc_address`, resolved
    address_is_own: bool
    routes: dict[str, str | None]  # for each address of the head, this host's end of the route
    busy_ports: list[int]
    link_mbit: int
    ssh: str | None
    tunnel_key: str  # where the head would keep its key to this host
    cache_folder: str
    cache_room: int  # the disk that is free, or that the cache has already
    errors: list[list[str]]


def full_path(path: str) -> str:
    return os.path.join(Path.home(), os.path.expanduser(path))


def _missing(folder: str | None, names: tuple[str, ...], fix: str) -> AgentError:
    where = f"in {full_path(folder)}" if folder else "on the PATH"
    return AgentError(f"There is no {' or '.join(names[:2])} {where}.", fix)


def read_model(path: str, setting: str) -> gguf.Model:
    try:
        return gguf.read_model(full_path(path))
    except gguf.BadModel as error:
        raise AgentError(f"The model {error}", f"Set {setting} to a whole GGUF file on this host.") from None


def gather(question: Question) -> Facts:
    errors = []

    @contextlib.contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except AgentError as error:
            errors.append([error.what, error.fix, error.detail])

    folder, asked = question["folder"], question["head"]
    nvidia = hardware.nvidia(question["pynvml"], {**question["env"], **(asked["env"] if asked else {})})
    # CUDA's own order need not be NVML's. This makes CUDA0 the GPU that nvidia-smi calls 0.
    order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    if nvidia and nvidia["gpus"] and all(gpu["uuid"].startswith("GPU-") for gpu in nvidia["gpus"]):
        order["CUDA_VISIBLE_DEVICES"] = ",".join(gpu["uuid"] for gpu in nvidia["gpus"])

    worker, head = None, None
    with noted() if question["is_worker"] else contextlib.suppress(AgentError):
        path = builds.locate(folder, binaries.WORKER_NAMES)
        if not path:
            fix = "Set llama_dir to a llama.cpp built with -DGGML_RPC=ON."
            raise _missing(folder, binaries.WORKER_NAMES, fix)
        worker = builds.probe_worker(path, {**question["env"], **order})
    if asked:
        model, draft, projector, build = None, None, None, None
        key_file = full_path(asked["key_file"]) if asked["key_file"] else None
        with noted():
            model = read_model(asked["model"], "llama_model")
            draft = read_model(asked["draft"], "--model-draft") if asked["draft"] else None
            projector = read_model(asked["projector"], "--mmproj") if asked["projector"] else None
        with noted():
            api.read_key(key_file)
        with noted():
            path = builds.locate(folder, binaries.HEAD_NAMES)
            if not path:
                raise _missing(folder, binaries.HEAD_NAMES, "Set llama_dir to the folder that holds it.")
            build = builds.probe_head(path, asked["args"], {**asked["env"], **order}, worker)
        if model and build and not errors:
            head = HeadFacts(
                build=build,
                model=model,
                draft=draft,
                projector=projector,
                inputs=builds.fingerprint(
                    [
                        *(path for each in (model, draft, projector) if each for path in each["paths"]),
                        *filter(None, [key_file]),
                    ]
                ),
                key_file=key_file,
                port_error=None
                if sockets.is_only_closing(asked["port"])
                else network.bind_error(asked["address"], asked["port"]),
            )

    address = network.resolve(question["address"]) if question["address"] else None
    ports = range(question["base_port"], min(question["base_port"] + PORTS_TRIED, 65536))
    return {
        "cores": hardware.cores(),
        "memory": memory.ram(),
        "nvidia": nvidia,
        "amd_gpus": hardware.amd_gpus(),
        "worker": worker,
        "head": head,
        "address": address,
        "address_is_own": bool(address and not network.bind_error(address, 0)),
        "routes": {target: network.route_source(target) for target in question["head_addresses"]},
        "busy_ports": [port for port in ports if network.bind_error("0.0.0.0", port)],
        "tunnel_key": tunnels.key_path(question["member"], question["member"]["host"]),
        "ssh": shutil.which("ssh"),
        "link_mbit": network.link_mbit(),
        "cache_folder": str(cache.folder_of(question["member"])),
        "cache_room": store.free_disk() + cache.inspect(question["member"])["bytes"],
        "errors": errors,
    }
