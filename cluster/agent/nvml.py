"""Asks the NVIDIA driver about its GPUs. It runs as a program of its own, since a sick driver hangs."""

from __future__ import annotations

import contextlib
import json
import sys
from typing import TypedDict


class Gpu(TypedDict):
    uuid: str
    name: str
    total: int | None  # None where the GPU shares the host's memory
    free: int | None
    load: int | None


class Nvidia(TypedDict):
    gpus: list[Gpu]
    driver: str
    cuda: str
    error: str | None


def query() -> Nvidia:
    import pynvml

    found: Nvidia = {"gpus": [], "driver": "", "cuda": "", "error": None}
    try:
        pynvml.nvmlInit()
        found["driver"] = pynvml.nvmlSystemGetDriverVersion()
        with contextlib.suppress(pynvml.NVMLError):
            cuda = pynvml.nvmlSystemGetCudaDriverVersion()
            found["cuda"] = f"{cuda // 1000}.{cuda % 1000 // 10}"
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            name = pynvml.nvmlDeviceGetName(handle)
            gpu = Gpu(uuid=pynvml.nvmlDeviceGetUUID(handle), name=name, total=None, free=None, load=None)
            with contextlib.suppress(pynvml.NVMLError):
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                gpu["total"], gpu["free"] = memory.total, memory.free
            with contextlib.suppress(pynvml.NVMLError):
                gpu["load"] = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
            found["gpus"].append(gpu)
    except pynvml.NVMLError as error:
        # The library without its driver is a leftover on a machine that has no NVIDIA GPU.
        absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        found["error"] = None if error.value in absent else str(error)
    return found


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    print(json.dumps(query()))
