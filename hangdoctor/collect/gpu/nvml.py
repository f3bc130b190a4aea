"""Prints what NVIDIA's driver knows, as JSON. It runs as a process of its own, because the driver can hang."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any


def devices() -> list[dict[str, object]]:
    """Return each device's utilisation, and the memory of each process that computes on it."""
    import pynvml

    def or_none(query: Callable[[Any], Any], handle: Any) -> Any:
        # MIG devices and some containers refuse some queries.
        try:
            return query(handle)
        except pynvml.NVMLError:
            return None

    pynvml.nvmlInit()
    found: list[dict[str, object]] = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        if (handle := or_none(pynvml.nvmlDeviceGetHandleByIndex, index)) is not None:
            rates = or_none(pynvml.nvmlDeviceGetUtilizationRates, handle)
            processes = or_none(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
            memory = {process.pid: process.usedGpuMemory for process in processes}
            found.append({"index": index, "utilisation": rates.gpu if rates else None, "memory": memory})
    return found


if __name__ == "__main__":
    print(json.dumps(devices()))
