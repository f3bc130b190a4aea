"""Where a process belongs in a job of many ranks, machines and devices."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from hangdoctor.model.base import Record

_MAX_RUNS = 6
_LOCAL = re.compile(r"$|file://|localhost\b|127\.|0\.0\.0\.0|\[?::1\b")


class Rendezvous(Record, frozen=True):
    """Where a rank, or a torchrun agent, went to meet the others."""

    # `host:port`, or a `file://` URL.
    address: str = ""
    run_id: str = ""
    # For an agent: how many machines it needs at least, and takes at most.
    nodes: tuple[int, int] | None = None


class Machine(Record, frozen=True):
    """One supervisor's share of a job that has several."""

    name: str
    # Equal for all shares of one attempt at one job.
    job: str
    ranks: tuple[int, ...] = ()
    world_size: int | None = None
    # How many shares there are, if the launcher says.
    count: int | None = None


class Gpu(Record, frozen=True):
    """A device that a process uses."""

    index: int
    # Of the whole device: for how much of the last moment a kernel ran, in percent.
    utilisation: int | None = None
    # The process's own, in bytes.
    memory: int | None = None
    # The driver named no process of the job, as in a container, so this may not be the process's device.
    assumed: bool = False


def is_local(address: str) -> bool:
    """Return whether a rendezvous address names no other machine."""
    return bool(_LOCAL.match(address))


def rank_list(ranks: Iterable[int]) -> str:
    """Return `rank 3`, or `ranks 0-36, 38-63`."""
    numbers = sorted(set(ranks))
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    parts = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:_MAX_RUNS]]
    more = sum(map(len, runs[_MAX_RUNS:]))
    return f"rank{'s' if numbers[1:] else ''} {', '.join(parts)}" + (f" and {more} more" if more else "")
