"""Numbers the ranks of a job that runs without the probe, from what their launcher and their stacks say."""

from __future__ import annotations

from collections.abc import Sequence

import psutil
from msgspec.structs import replace

from hangdoctor.model.cluster import Rendezvous
from hangdoctor.model.snapshot import Process
from hangdoctor.redact import mask_message

# The variables that are read; no others are kept.
_NAMES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def with_ranks(processes: Sequence[Process]) -> list[Process]:
    """Return the processes, with a rank for each unprobed one that has its own."""
    given = {process.pid: _variables(process.pid) for process in processes if process.python and not process.probed}
    # A rank's workers inherit its variables.
    return [_numbered(p, given[p.pid], given.get(p.parent or 0, {})) if p.pid in given else p for p in processes]


def _variables(pid: int) -> dict[str, str]:
    try:
        environment = psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return {}
    return {name: environment[name] for name in _NAMES if name in environment}


def _numbered(process: Process, own: dict[str, str], inherited: dict[str, str]) -> Process:
    rank, size = _joining_as(process)
    address = ""
    if own != inherited and (rank is None or size is None):
        rank, size = _number(own.get("RANK", "")), _number(own.get("WORLD_SIZE", ""))
        address = f"{own.get('MASTER_ADDR', '')}:{own.get('MASTER_PORT', '')}".strip(":")
    # Under Kubernetes, torchrun itself is given the number of its machine as RANK.
    frames = (frame for thread in process.threads[:1] for frame in thread.frames)
    if rank is None or size is None or any(frame.file.endswith("distributed/launcher/api.py") for frame in frames):
        return process
    return replace(process, rank=rank, world_size=size, rendezvous=Rendezvous(mask_message(address, 200)))


def _joining_as(process: Process) -> tuple[int | None, int | None]:
    """Return the arguments of an `init_process_group` that is under way."""
    for frame in (frame for thread in process.threads[:1] for frame in thread.frames):
        if not frame.user and frame.function == "init_process_group":
            rank, size = (value.number if (value := frame.values.get(n)) else None for n in ("rank", "world_size"))
            if rank is not None and size is not None and 0 <= rank < size:
                return rank, size
    return None, None


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None
