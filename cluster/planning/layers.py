"""Shares a model's layers out among devices."""

from dataclasses import dataclass

from cluster.llamacpp.shape import Shape
from cluster.planning.devices import Device


@dataclass(frozen=True)
class Share:
    device: Device
    layers: int
    output: bool = False


def candidates(devices: list[Device], shape: Shape) -> list[Device]:
    """Beside GPUs, CPU workers take part only if the GPUs cannot hold the model."""
    gpus = [device for device in devices if device.is_gpu]
    return gpus if sum(gpu.free for gpu in gpus) > shape.size else devices


def split(devices: list[Device], shape: Shape) -> list[Share]:
    """Each device gets a block, and the rest go by free memory. The output layer goes on the last."""
    largest = sorted(devices, key=lambda device: -device.free)[: shape.blocks]
    slots = {device: 1 for device in devices if device in largest}
    if not slots:
        return []
    *_, last = slots
    slots[last] += 1
    for _ in range(shape.blocks - len(slots)):
        slots[max(slots, key=lambda device: device.free / (slots[device] + 1))] += 1
    return [Share(device, count - (device is last), device is last) for device, count in slots.items()]
