"""Numbers the ranks of a job that runs without the probe, from what their launcher and their stacks say."""

from __future__ import annotations

from collections.abc import Sequence

import psutil
from msgspec.structs import replace

from hangdoctor.libraries.frames import find, is_at
from hangdoctor.libraries.known.torch_distributed import (
    ADDRESS_VARIABLES,
    RANK_PARAMETER,
    RANK_VARIABLE,
    WORLD_SIZE_PARAMETER,
    WORLD_SIZE_VARIABLE,
)
from hangdoctor.libraries.spec import Place
from hangdoctor.model.cluster import Rendezvous
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Process
from hangdoctor.redact import mask_message

# The rest of the environment may hold secrets, and is not kept.
_NAMES = (RANK_VARIABLE, WORLD_SIZE_VARIABLE, *ADDRESS_VARIABLES)
_MAX_DIGITS = 9


def with_ranks(processes: Sequence[Process]) -> list[Process]:
    """Return the processes, with a rank for each unprobed one that has its own."""
    given = {process.pid: _variables(process.pid) for process in processes if process.python and not process.probed}
    return [_numbered(p, given[p.pid], given.get(p.parent or 0, {})) if p.pid in given else p for p in processes]


def _variables(pid: int) -> dict[str, str]:
    try:
        environment = psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return {}
    return {name: environment[name] for name in _NAMES if name in environment}


def _numbered(process: Process, own: dict[str, str], parents: dict[str, str]) -> Process:
    frames = process.threads[0].frames if process.threads else ()
    # Under Kubernetes, torchrun itself is given the number of its machine as RANK.
    if find(frames, Place.LAUNCHES_RANKS):
        return process
    if joining := _joining_as(frames):
        return replace(process, rank=joining[0], world_size=joining[1], rendezvous=Rendezvous(""))
    rank, size = _number(own.get(RANK_VARIABLE, "")), _number(own.get(WORLD_SIZE_VARIABLE, ""))
    # A rank's workers inherit its variables.
    if rank is None or size is None or own == parents:
        return process
    address = ":".join(own.get(name, "") for name in ADDRESS_VARIABLES).strip(":")
    return replace(process, rank=rank, world_size=size, rendezvous=Rendezvous(mask_message(address, 200)))


def _joining_as(frames: Sequence[Frame]) -> tuple[int, int] | None:
    """Return the rank and world size that an `init_process_group` which is under way was called with."""
    for frame in frames:
        if is_at(frame, Place.RENDEZVOUS):
            rank, size = _argument(frame, RANK_PARAMETER), _argument(frame, WORLD_SIZE_PARAMETER)
            if rank is not None and size is not None and 0 <= rank < size:
                return rank, size
    return None


def _argument(frame: Frame, name: str) -> int | None:
    value = frame.values.get(name)
    return value.number if value else None


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= _MAX_DIGITS else None
