"""Turns shares into a deployment: workers with addresses and ports, and a head that names them."""

from collections import Counter

from cluster.agent.records import Program
from cluster.llamacpp import dialect
from cluster.llamacpp.shape import Shape
from cluster.planning import addresses, programs
from cluster.planning.deployment import Deployment, Placement, endpoint_of
from cluster.planning.devices import Device
from cluster.planning.layers import Share
from cluster.planning.survey import Survey


def _workers(survey: Survey, templates: programs.Templates, devices: list[Device]) -> dict[Device, Program]:
    groups: dict[tuple[str, str], list[Device]] = {}
    for device in devices:
        groups.setdefault((device.host.name, f"worker-{device.label}"), []).append(device)
    ports = addresses.assign_ports(survey, [(group[0].host, name) for (_, name), group in groups.items()])
    cpu_workers = Counter(survey.place(device.host) for device in devices if not device.is_gpu)
    served: dict[Device, Program] = {}
    for key, group in groups.items():
        host = group[0].host
        cores = survey.facts[host.name]["cores"] // max(1, cpu_workers[survey.place(host)])
        address, threads = addresses.address_of(survey, host), host.settings.rpc_threads or max(1, cores)
        program = programs.worker_program(
            survey, templates.worker, key[1], group, address, ports[key], threads
        )
        served |= dict.fromkeys(group, program)
    return served


def lay_out(
    survey: Survey, templates: programs.Templates, shares: list[Share], context: int, basis: str
) -> Deployment:
    shape, head = Shape(survey.head["model"]), survey.cluster.head.name
    local = [share.device for share in shares if share.device.is_local]
    served = _workers(survey, templates, [share.device for share in shares if not share.device.is_local])
    names = dict(zip(local, programs.pin(local, True)[1], strict=True))
    for index, (device, program) in enumerate(served.items()):
        names[device] = dialect.rpc_device_name(survey.head_build, index, endpoint_of(program))

    placements: list[Placement] = []
    by_host: dict[str, list[Program]] = {head: []}
    first = shape.blocks - sum(share.layers for share in shares)
    for share in shares:
        device, worker = share.device, served.get(share.device)
        placements.append(
            {
                "id": device.id,
                "host": device.host.name,
                "device": device.name,
                "name": names[device],
                "worker": worker and worker["name"],
                "endpoint": worker and endpoint_of(worker),
                "first_layer": first,
                "layers": share.layers,
                "output": share.output,
                "weights": shape.size * (share.layers + share.output) // (shape.blocks + 1),
            }
        )
        first += share.layers
        if worker and worker not in by_host.setdefault(device.host.name, []):
            by_host[device.host.name].append(worker)
    by_host[head].append(programs.head_program(survey, templates.head, placements, local, context))
    return {
        "basis": basis,
        "head": head,
        "model": survey.head["model"]["paths"][0],
        "blocks": shape.blocks,
        "context": context,
        "offloaded": sum(share.layers + share.output for share in shares),
        "placements": placements,
        "programs": by_host,
    }
