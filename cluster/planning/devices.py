"""Which devices each host offers."""

from dataclasses import dataclass, replace
from typing import Any

from cluster.agent.builds import Build
from cluster.agent.facts import Facts
from cluster.agent.memory import Memory
from cluster.errors import BadInput, Failure, Problem, Refusal
from cluster.inventory.model import Host
from cluster.llamacpp.binaries import PREFERRED_BACKENDS, backend_of, is_gpu
from cluster.planning.survey import Survey
from cluster.units import bytes_of, count, natural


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
    pool: str | None = None  # the machine whose RAM it draws on
    endpoint: str | None = None  # an external worker's
    position: int = 0  # among the devices of that worker
    pool_size: int = 0
    sharers: int = 1
    exactly: int | None = None  # blocks, from rpc_layers
    speed: float = 0  # GB/s; 0 while no device of the cluster has been measured
    listed: int = 0  # its place in a variable that has a value for each device

    @property
    def due(self) -> int:
        """Its free memory, or its even share of a pool."""
        return self.free if self.sharers == 1 else min(self.free, self.pool_size // self.sharers)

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


def ram_of(survey: Survey, host: Host) -> Memory:
    """What the running cluster holds will be free again before the new one loads."""
    memory = survey.facts[host.name]["memory"]
    return memory | {
        "available": min(memory["total"], memory["available"] + survey.held_ram[survey.place(host)])
    }


def _listed_gpus(survey: Survey, host: Host, build: Build, is_local: bool) -> list[Device]:
    nvidia = survey.facts[host.name]["nvidia"]
    # The probe showed CUDA the cards by UUID in NVML's order. CUDA stops at the first that it cannot use.
    cards, found = nvidia["gpus"] if nvidia else [], []
    for listed in (each for each in build["devices"] if is_gpu(each["name"])):
        name, total, free = listed["name"], listed["total"], listed["free"]
        index = int(name.removeprefix(backend_of(name)) or 0)
        card = cards[index] if backend_of(name) == "CUDA" and index < len(cards) else None
        held, pool = survey.held_on_gpus.get(f"{host.name}/{name}", 0), None
        is_unified = name in build["unified"] or (card and card["total"] is None)
        if not total and not is_unified and backend_of(name) in ("CUDA", "ROCm"):
            # A card that is too full to be asked reports nothing.
            total, free = (card and card["total"]) or held, (card and card["free"]) or 0
        elif is_unified or not total:
            ram = ram_of(survey, host)
            # What the firmware has set aside for a built-in GPU is no part of the RAM that Linux sees.
            if (set_aside := min(total, free + held) - ram["total"]) > ram["available"]:
                free = set_aside - held
            else:
                total, pool = total or ram["total"], survey.place(host)
                free, held = ram["available"], held * bool(card)
        elif card and card["free"] is not None:
            free = min(free, card["free"])
        # CUDA takes no other form, and a Jetson has another.
        uuid = card["uuid"] if card and card["uuid"].startswith("GPU-") else None
        found.append(
            Device(
                host, name, index, listed["description"], total, min(total, free + held), uuid, is_local, pool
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
    if nvidia and nvidia["error"] and host.settings.rpc_devices == "auto" and nvidia["gpus"]:
        others = ", ".join(gpu["uuid"] for gpu in nvidia["gpus"])
        fix = f"Check it with nvidia-smi, or name the others{host.where()}:\n  rpc_devices: [{others}]"
        raise Refusal(f"An NVIDIA GPU does not work: {nvidia['error']}.", fix, host.name)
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
        # As in llama.cpp: a built-in GPU would only slow a card down.
        return [gpu for gpu in usual if not gpu.pool] or usual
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
    return list(dict.fromkeys(chosen))


def _one_each(host: Host, variable: str, devices: list[Device]) -> list[Any]:
    values = list(getattr(host.settings, variable)) or [None]
    if devices and len(values) not in (1, len(devices)):
        what = (
            f"{variable} has {len(values)} values, for {count(len(devices), 'device')}{host.where(variable)}."
        )
        raise BadInput(
            what,
            f"Give one value, or one for each of {', '.join(each.label for each in devices)}.",
            host.name,
        )
    return values if len(values) == len(devices) else values[:1] * len(devices)


def _external(survey: Survey, host: Host) -> list[Device]:
    found: list[Device] = []
    for worker in survey.externals[host.name]:
        for position, (free, total) in enumerate(worker["memory"]):
            # The protocol tells no kind, but only ggml's CPU device calls all of its memory free.
            name = "CPU" if free == total else f"GPU{len(found)}"
            found.append(
                Device(
                    host,
                    name,
                    len(found),
                    worker["endpoint"],
                    total,
                    min(free, total),
                    endpoint=worker["endpoint"],
                    position=position,
                )
            )
    wanted = host.settings.rpc_devices
    return [each for each in found if wanted != "none" and (wanted == "auto" or str(each.index) in wanted)]


def _own(survey: Survey, host: Host) -> list[Device]:
    facts, is_head = survey.facts[host.name], host is survey.cluster.head
    gpus: list[Device] = []
    if host.settings.rpc_devices != "none":
        build = survey.head_build if is_head else survey.worker_build(host)
        gpus = _listed_gpus(survey, host, build, is_head)
        if not (is_head and survey.cluster.settings.rpcctl_workers_only):
            _check_usable(host, build, facts, gpus)
        gpus = _choose(host, gpus)
    wanted, ram = host.settings.rpc_cpu_workers, ram_of(survey, host)
    workers = (
        (int(not gpus) if wanted is None else wanted) if not is_head or host in survey.cluster.workers else 0
    )
    cpus = [
        Device(host, "CPU", index, "CPU", ram["total"], ram["available"], pool=survey.place(host))
        for index in range(workers)
    ]

    return gpus + cpus


def _of_host(survey: Survey, host: Host, with_ceilings: bool) -> list[Device]:
    found, ram = (_external if host.settings.rpc_external else _own)(survey, host), ram_of(survey, host)
    devices, sharers = list[Device](), sum(each.pool is not None for each in found)
    for device, blocks, amount, speed in zip(
        found,
        *(_one_each(host, name, found) for name in ("rpc_layers", "rpc_memory", "rpc_speed")),
        strict=True,
    ):
        ceiling = (
            min(device.total, bytes_of(amount, device.total)) if amount and with_ceilings else device.total
        )
        is_sharing = device.pool and ceiling * sharers > device.free
        devices.append(
            replace(
                device,
                total=ceiling,
                pool_size=ram["available"],
                free=min(ceiling, device.free),
                sharers=sharers if is_sharing else 1,
                exactly=blocks,
                speed=speed or 0,
                listed=len(devices),
            )
        )
    return (
        devices
        if host.settings.rpc_external
        else sorted(devices, key=lambda each: (each.is_gpu, each.backend, each.index))
    )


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


def _with_speeds(devices: list[Device]) -> list[Device]:
    """One that was not measured counts as the slowest of its kind, and a GPU as ten CPUs."""
    slowest = {
        kind: min((each.speed for each in devices if each.speed and each.is_gpu == kind), default=0)
        for kind in (True, False)
    }
    guess = {True: slowest[True] or 10 * slowest[False], False: slowest[False] or slowest[True] / 10}
    return [replace(each, speed=each.speed or guess[each.is_gpu]) for each in devices]


def find_devices(survey: Survey, with_ceilings: bool = True) -> list[Device]:
    """In the order that layers pass through them: by `rpc_order`, CPUs first, by name; the head last."""
    by_host: list[list[Device]] = []
    failures: list[Failure] = []
    for host in survey.cluster.hosts.values():
        try:
            by_host.append(_of_host(survey, host, with_ceilings))
        except Failure as failure:
            failures.append(failure)
    if failures:
        problems: list[Problem] = [problem for failure in failures for problem in failure.problems]
        raise type(failures[0]).of(problems)
    by_host = [devices for devices in by_host if devices]
    # Names of one machine stay together, since they draw on the same RAM.
    first_names = {
        survey.place(host): natural(name)
        for name, host in sorted(
            survey.cluster.hosts.items(), key=lambda item: natural(item[0]), reverse=True
        )
    }
    orders = {
        survey.place(host): host.settings.rpc_order
        for host in survey.cluster.hosts.values()
        if host.settings.rpc_order
    }
    by_host.sort(
        key=lambda each: (
            each[-1].is_local,
            orders.get(survey.place(each[0].host), 0),
            each[-1].is_gpu,
            first_names[survey.place(each[0].host)],
            natural(each[0].host.name),
            each[0].host.name,
        )
    )
    devices = [device for devices in by_host for device in devices]
    _check_distinct(survey, devices)
    return _with_speeds(devices)
