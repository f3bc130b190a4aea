"""The timeout of a process group, which ends a job and destroys its evidence."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.model.snapshot import Process, Snapshot


class TimedWait(NamedTuple):
    """A collective whose timeout is running."""

    # Equal in each sample that finds the same one.
    key: Hashable
    timeout_s: float
    # None where the recorder does not say when it began.
    age_s: float | None


def timed_waits(graph: WaitGraph) -> list[TimedWait]:
    """Return the recorded collectives that ranks wait in, and whose timeout would end the job."""
    found, now = [], graph.snapshot.taken_at
    for node in graph.ranks.waiters:
        entry, group = node.wait.collective, node.process.group
        if not (entry and entry.timeout_s and group and group.timeout_s):
            continue
        # NCCL aborts. gloo raises, which the job may be prepared for, and which may end only a thread of no account.
        if entry.backend == "nccl" or (node in graph.chain and not node.catches - {"KeyboardInterrupt"}):
            key = node.process.pid, entry.group, entry.sequence
            found.append(TimedWait(key, entry.timeout_s, now - entry.at if now and entry.at else None))
    return found


def was_aborted(process: Process) -> bool:
    """Return whether a rank ended as NCCL's watchdog ends one, which leaves no exception."""
    return process.rank is not None and process.ending is not None and process.ending.signal == "SIGABRT"


def timed_out(snapshot: Snapshot, process: Process) -> bool:
    """Return whether a rank was aborted after a stall that is long enough for its group's timeout to be the reason."""
    if not (was_aborted(process) and process.threads):
        return False
    timeouts = [entry.timeout_s for entry in process.collectives if not entry.finished]
    timeouts += [process.group.timeout_s] if process.group else []
    if shortest_s := min(filter(None, timeouts), default=None):
        return (snapshot.watch.stalled_s or 0) >= shortest_s / 2
    return bool(process.collectives)
