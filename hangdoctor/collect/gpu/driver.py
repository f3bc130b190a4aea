"""Which GPUs a job's processes use, from nvidia-ml-py."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from hangdoctor.libraries.known.torch_cuda import DEVICE_FILE, ROCM_DEVICE_FILE
from hangdoctor.model.cluster import Gpu
from hangdoctor.model.snapshot import Process

DEADLINE_S = 5.0
# Run with -c, so that neither this folder nor the job's shadows the standard library.
_PROGRAM = (
    "import sys; sys.path = [p for p in sys.path if p]; import runpy; runpy.run_path(sys.argv[1], {}, '__main__')"
)


class Device(msgspec.Struct):
    index: int
    utilisation: int | None
    # By pid, as the host counts them.
    memory: dict[int, int | None]


def uses_cuda(targets: Iterable[str]) -> bool:
    """Return whether a process's open files show that it, or the parent that forked it, has started CUDA."""
    return any(DEVICE_FILE.fullmatch(target) or ROCM_DEVICE_FILE.fullmatch(target) for target in targets)


def uses_rocm(targets: Iterable[str]) -> bool:
    return any(map(ROCM_DEVICE_FILE.fullmatch, targets))


class Driver:
    """Queries the GPU driver in a child process. While one query is stuck, no other is started."""

    def __init__(self, deadline_s: float = DEADLINE_S) -> None:
        self._deadline_s = deadline_s
        self._stuck: subprocess.Popen[bytes] | None = None
        self.gap = ""

    def added_to(self, processes: Sequence[Process]) -> list[Process]:
        """Return the processes with their devices. The driver is queried only if one has started CUDA."""
        on_amd = any(process.rocm for process in processes)
        self.gap = "Whether the GPUs are working: AMD's driver is not asked; see `rocm-smi`." if on_amd else ""
        users = {process.pid for process in processes if process.cuda and not process.rocm}
        devices = self.devices() if users else []
        # In a pid namespace the driver reports the host's pids. Then none matches, and each process gets every device.
        pids_match = any(users & device.memory.keys() for device in devices)
        return [replace(p, gpus=_gpus(p.pid, devices, pids_match)) if p.pid in users else p for p in processes]

    def holdings(self, pids: Collection[int]) -> dict[int, str]:
        """Return the devices that some processes still hold, in words."""
        devices = self.devices() if pids else []
        return {pid: ", ".join(map(_in_words, gpus)) for pid in pids if (gpus := _gpus(pid, devices, pids_match=True))}

    def devices(self) -> list[Device]:
        """Return the devices, or none, with the reason in `gap`."""
        self.gap = f"The GPUs: their driver gave no answer in {self._deadline_s:g} s, and may be stuck itself."
        if self._stuck and self._stuck.poll() is None:
            return []
        command = [sys.executable, "-c", _PROGRAM, os.path.join(os.path.dirname(__file__), "nvml.py")]
        try:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            devices = msgspec.json.decode(child.communicate(timeout=self._deadline_s)[0], type=list[Device])
        except subprocess.TimeoutExpired:
            # Not waited for: inside the driver, even SIGKILL may not end it.
            child.kill()
            self._stuck = child
            return []
        except (OSError, msgspec.DecodeError):
            self.gap = "The GPUs: nvidia-ml-py could not ask their driver; check that `nvidia-smi` works."
            return []
        self.gap = ""
        return devices


def _in_words(gpu: Gpu) -> str:
    return f"GPU {gpu.index}" + (f" ({gpu.memory >> 20} MiB)" if gpu.memory else "")


def _gpus(pid: int, devices: Sequence[Device], pids_match: bool) -> tuple[Gpu, ...]:
    own = (device for device in devices if pid in device.memory or not pids_match)
    return tuple(Gpu(device.index, device.utilisation, device.memory.get(pid), not pids_match) for device in own)
