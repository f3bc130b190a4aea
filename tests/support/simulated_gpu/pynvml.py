"""NVIDIA's management library, for the made-up devices."""

import os
import struct
from pathlib import Path
from types import SimpleNamespace

NVMLError = OSError
_STREAM_BYTES = 4096


def nvmlInit():
    global _streams
    _streams = Path(os.environ["DEVICE_FOLDER"], "streams").read_bytes()


def nvmlDeviceGetCount():
    return 2


def nvmlDeviceGetHandleByIndex(index):
    pid, waiting = struct.unpack_from("ll", _streams, index * _STREAM_BYTES)
    return SimpleNamespace(pid=pid, usedGpuMemory=500 << 20, gpu=100 * waiting)


def nvmlDeviceGetUtilizationRates(device):
    return device


def nvmlDeviceGetComputeRunningProcesses(device):
    return [device] if device.pid else []
