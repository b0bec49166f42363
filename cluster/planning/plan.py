"""The plan: a plain value, and the source of every refusal that can be known in advance."""

import hashlib
from dataclasses import dataclass, replace

from cluster.errors import BadInput, Problem
from cluster.inventory.settings import VARIABLES
from cluster.llamacpp import dialect
from cluster.llamacpp.shape import Shape
from cluster.planning import addresses, cap, layers, parity
from cluster.planning.deployment import Deployment
from cluster.planning.devices import Device, find_devices
from cluster.planning.layers import Share
from cluster.planning.layout import lay_out
from cluster.planning.programs import Templates
from cluster.planning.survey import Survey

LARGEST_DEFAULT_CONTEXT = 16384


@dataclass(frozen=True)
class Plan:
    deployment: Deployment
    builds: list[parity.Row]
    backends: int
    spares: list[Device]
    warnings: list[Problem]


def _basis(survey: Survey, devices: list[Device]) -> str:
    """Changes with the settings, the model, the builds and the devices, and not with free memory."""
    marks: list[object] = [survey.head["inputs"], survey.head_build["fingerprint"]]
    for name, host in sorted(survey.cluster.hosts.items()):
        given = {key: value for key, value in host.snapshot().items() if VARIABLES[key].scope != "connection"}
        build = survey.facts[name]["worker"]
        marks += [
            name,
            sorted(item for item in given.items() if not item[0].startswith(("rpcctl_", "rpc_parity"))),
        ]
        marks.append(build and build["fingerprint"])
    marks += [(device.id, device.uuid, device.description) for device in devices]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def _with_own_memory(survey: Survey, devices: list[Device]) -> list[Device]:
    """What the running cluster holds will be free again before the new one loads."""
    proof = survey.ledger and survey.ledger["proof"]
    if not proof or not any(each["api"] in ("ready", "busy") for each in survey.seen.values()):
        return devices
    held = {
        each["id"]: sum(proof["buffers"].get(each["endpoint"] or each["name"], {}).values())
        for each in proof["deployment"]["placements"]
    }
    return [
        replace(device, free=min(device.total, device.free + held.get(device.id, 0))) for device in devices
    ]


def _running(survey: Survey) -> Deployment | None:
    return survey.ledger["deployment"] if survey.ledger and any(map(survey.living, survey.seen)) else None


def _check_head(survey: Survey, shape: Shape) -> None:
    head = survey.cluster.head
    if rejected := survey.head_build["rejected_args"]:
        what = f"llama-server rejects llama_args{head.where('llama_args')}."
        raise BadInput(what, f"See `{survey.head_build['path']} --help` there.", head.name, rejected)
    if (
        not isinstance(shape.blocks, int)
        or not 0 < shape.blocks <= 4096
        or not isinstance(shape.trained_context, int)
    ):
        what = f"{shape.model['paths'][0]} is not a language model: it has no layers."
        raise BadInput(what, f"Set llama_model to the model itself{head.where('llama_model')}.", head.name)


def make_plan(
    survey: Survey, templates: Templates, replan: bool = False, keep: Deployment | None = None
) -> Plan:
    """The shares of `keep`, or else of what runs, stay while its basis holds, unless `replan`."""
    shape = Shape(survey.head["model"])
    _check_head(survey, shape)
    devices = _with_own_memory(survey, find_devices(survey))
    builds = parity.rows(survey, devices)
    warnings = parity.check(survey, builds)
    accelerators = dialect.accelerators(survey.head_build)

    basis = _basis(survey, devices)
    running = keep or _running(survey)
    if running and running["basis"] == basis and not replan:
        by_id = {device.id: device for device in devices}
        shares = [Share(by_id[each["id"]], each["layers"], each["output"]) for each in running["placements"]]
        context = running["context"]
    else:
        taking_part = layers.candidates(devices, shape)
        cap.check(taking_part, accelerators)
        shares = layers.split(taking_part, shape)
        default = min(LARGEST_DEFAULT_CONTEXT, shape.trained_context or LARGEST_DEFAULT_CONTEXT)
        context = survey.cluster.settings.llama_ctx_size or default
    addresses.check_api_port(survey)
    used = {share.device.id for share in shares}
    return Plan(
        deployment=lay_out(survey, templates, shares, context, basis),
        builds=builds,
        backends=cap.backends(len(shares), accelerators),
        spares=[device for device in devices if device.id not in used],
        warnings=warnings,
    )
