"""torchrun's agents in a snapshot. They are known by their frames, however the command was spelled."""

from __future__ import annotations

from typing import NamedTuple

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import has_ended
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.spec import Place
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.model.waits import Op, Role


class Agent(NamedTuple):
    """An agent, and the children that it would start again if they failed."""

    process: Process
    # Empty while the agent does anything but watch them, such as a rendezvous.
    ranks: list[Process]


def agents(snapshot: Snapshot) -> list[Agent]:
    """Return the job's agents on this machine."""
    index = WaitGraph(snapshot).index
    found = []
    for node in index.live:
        if node.role is Role.LAUNCHER and not node.process.outside:
            children = [child for child in index.children(node.process) if not has_ended(child)]
            # A rank may be a shell around the Python that has the number.
            ranks = [child for child in children if all(n.role is not Role.HELPER for n in index.threads(child)[:1])]
            found.append(Agent(node.process, ranks if node.op is Op.PROCESS else []))
    return found


def failed_to_join(failed: Snapshot) -> bool:
    """Return whether a rank died in `init_process_group`."""
    failures = (failure for process in failed.processes if process.rank is not None for failure in process.failures)
    return any(failure.scope == "process" and find(failure.frames, Place.RENDEZVOUS) for failure in failures)
