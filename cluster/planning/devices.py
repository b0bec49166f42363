"""Which devices each host offers."""

from dataclasses import dataclass

from cluster.agent.builds import Build
from cluster.agent.facts import Facts
from cluster.errors import BadInput, Failure, Problem, Refusal
from cluster.inventory.model import Host
from cluster.llamacpp.binaries import PREFERRED_BACKENDS, backend_of, is_gpu
from cluster.planning.survey import Survey
from cluster.units import count, natural


@dataclass(frozen=True)
class Device:
    host: Host
    name: str  # ggml's, with all the host's GPUs visible in nvidia-smi's order
    index: int
    description: str
    total: int
    free: int
    uuid: str | None = None
    is_local: bool = False  # the head uses it directly

    @property
    def is_gpu(self) -> bool:
        return is_gpu(self.name)

    @property
    def backend(self) -> str:
        return backend_of(self.name)

    @property
    def label(self) -> str:
        return self.name if self.is_gpu else f"CPU{self.index}"

    @property
    def id(self) -> str:
        return f"{self.host.name}/{self.label}"


def _listed_gpus(host: Host, build: Build, facts: Facts, is_local: bool) -> list[Device]:
    listed = [device for device in build["devices"] if is_gpu(device["name"])]
    cards = facts["nvidia"]["gpus"] if facts["nvidia"] else []
    # The probe showed CUDA the cards by UUID in NVML's order. CUDA stops at the first that it cannot use.
    found = []
    for device in listed:
        name = device["name"]
        index = int(name.removeprefix(backend_of(name)) or 0)
        card = cards[index] if backend_of(name) == "CUDA" and index < len(cards) else None
        free = min(device["free"], card["free"]) if card and card["free"] is not None else device["free"]
        found.append(
            Device(
                host,
                name,
                index,
                device["description"],
                device["total"],
                free,
                card and card["uuid"],
                is_local,
            )
        )
    return found


def _check_usable(host: Host, build: Build, facts: Facts, gpus: list[Device]) -> None:
    nvidia, cpu_only = facts["nvidia"], f"To use its CPU on purpose{host.where()}:\n  rpc_devices: none"
    if nvidia and nvidia["error"] and not gpus:
        raise Refusal(
            f"The NVIDIA driver does not work: {nvidia['error']}.",
            f"Reboot, or reinstall it. {cpu_only}",
            host.name,
        )
    cards = len(nvidia["gpus"]) if nvidia else 0
    usable = sum(gpu.backend == "CUDA" for gpu in gpus)
    if 0 < usable < cards and host.settings.rpc_devices == "auto":
        fix = (
            f"Check the next one with nvidia-smi, or name the others{host.where()}:\n  rpc_devices: "
            f"{list(range(usable))}"
        )
        raise Refusal(
            f"It has {cards} NVIDIA GPUs, and {build['path']} can use only {usable}.", fix, host.name
        )
    if (cards or facts["amd_gpus"]) and not gpus:
        has, option = (
            (count(cards, "NVIDIA GPU"), "CUDA") if cards else (count(facts["amd_gpus"], "AMD GPU"), "VULKAN")
        )
        fix = f"Use a build made with -DGGML_{option}=ON that suits the driver. {cpu_only}"
        raise Refusal(f"It has {has}, and {build['path']} can use none.", fix, host.name)


def _choose(host: Host, gpus: list[Device]) -> list[Device]:
    backends = [gpu.backend for gpu in gpus]
    preferred = next((name for name in (*PREFERRED_BACKENDS, *backends) if name in backends), None)
    usual = [gpu for gpu in gpus if gpu.backend == preferred]
    if host.settings.rpc_devices == "auto":
        return usual
    chosen = []
    for word in host.settings.rpc_devices:
        by_index = [gpu for gpu in usual if word == str(gpu.index)]
        by_uuid = [gpu for gpu in gpus if len(word) > 4 and (gpu.uuid or "").lower().startswith(word.lower())]
        matches = by_index or by_uuid or [gpu for gpu in gpus if gpu.name.lower() == word.lower()]
        if len(matches) != 1:
            listing = "\n".join(
                f"{gpu.index}  {gpu.name}  {gpu.description}  {gpu.uuid or ''}" for gpu in gpus
            )
            what = f"rpc_devices names {word}, which is not one of its GPUs{host.where('rpc_devices')}."
            raise BadInput(
                what, "Name one of those." if gpus else "Its build sees none: use `none`.", host.name, listing
            )
        chosen += matches
    return [gpu for gpu in gpus if gpu in chosen]


def _of_host(survey: Survey, host: Host) -> list[Device]:
    facts, is_head = survey.facts[host.name], host is survey.cluster.head
    gpus: list[Device] = []
    if host.settings.rpc_devices != "none":
        build = survey.head_build if is_head else survey.worker_build(host)
        gpus = _listed_gpus(host, build, facts, is_head)
        _check_usable(host, build, facts, gpus)
        gpus = _choose(host, gpus)
    wanted = host.settings.rpc_cpu_workers
    workers = (int(not gpus) if wanted is None else wanted) if host in survey.cluster.workers else 0
    cpus = []
    for index in range(workers):
        cpu = next(device for device in survey.worker_build(host)["devices"] if device["name"] == "CPU")
        cpus.append(
            Device(host, "CPU", index, cpu["description"], cpu["total"] // workers, cpu["free"] // workers)
        )
    return cpus + gpus


def _check_distinct(survey: Survey, devices: list[Device]) -> None:
    owners: dict[tuple[str, str], Device] = {}
    for device in filter(lambda device: device.is_gpu, devices):
        first = owners.setdefault((survey.place(device.host), device.name), device)
        if first is not device:
            what = (
                f"{first.host.name} and {device.host.name} are one machine, and both "
                f"would use its {device.name}."
            )
            raise BadInput(
                what, f"List the machine once{device.host.where()}, or share out its GPUs with rpc_devices."
            )


def find_devices(survey: Survey) -> list[Device]:
    """In the order that layers pass through them: by host name, CPUs' hosts first and the head last."""
    by_host: list[list[Device]] = []
    failures: list[Failure] = []
    for host in survey.cluster.hosts.values():
        try:
            by_host.append(_of_host(survey, host))
        except Failure as failure:
            failures.append(failure)
    if failures:
        problems: list[Problem] = [problem for failure in failures for problem in failure.problems]
        raise type(failures[0]).of(problems)
    by_host = [devices for devices in by_host if devices]
    by_host.sort(
        key=lambda each: (each[-1].is_local, each[-1].is_gpu, natural(each[0].host.name), each[0].host.name)
    )
    devices = [device for devices in by_host for device in devices]
    _check_distinct(survey, devices)
    return devices
