"""Python processes that have no probe. They may be training, and no counter would show it."""

from __future__ import annotations

from hangdoctor.analyze.bystanders import computes, innermost_loop
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.libraries.calls import POLLS, TESTS_FILE
from hangdoctor.model.snapshot import Process

# A loop that calls nothing else takes no batch or item, and makes no step.
_NEVER_COUNTED = {"sleep", "print", "time", "monotonic", "perf_counter", *TESTS_FILE, *POLLS} - {"get_nowait"}


def unreported_processes(graph: WaitGraph) -> list[Process]:
    """Return those on the wait chain."""
    processes = {node.process.pid: node.process for node in graph.chain if not node.gone}
    return [
        process for process in processes.values() if not process.probed and not process.outside and _is_python(process)
    ]


def may_progress_unseen(graph: WaitGraph, process: Process) -> bool:
    """Return whether a process did something between two samples that the probe might have counted."""
    return any(_may_count(graph, node) for node in graph.index.threads(process) if not node.idle and not node.gone)


def _is_python(process: Process) -> bool:
    # Where its memory cannot be read, only the name tells.
    return bool(process.python) or "python" in "".join(process.command[:1]).replace("\\", "/").rpartition("/")[2]


def _may_count(graph: WaitGraph, node: Node) -> bool:
    activity, loop = node.activity, innermost_loop(node)
    if activity is None or (loop and loop.open_ended and all(call.method in _NEVER_COUNTED for call in loop.calls)):
        return False
    if computes(graph, node):
        return True
    # A wait that timed out looks like one that got something.
    return node in graph.chain and (activity.moved or activity.wakeups > node.wait.retries_in(activity.seconds))
