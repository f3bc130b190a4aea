"""A process that the job needs is stopped, traced or frozen."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import alike, finding, place, started_at
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.calls import STOPS_PROCESS
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op


def match(graph: WaitGraph) -> Finding | None:
    node = next((node for node in graph.suspects if node.op is Op.STOPPED), None)
    if node is None:
        return None
    pids = " ".join(str(pid) for pid in dict.fromkeys(other.process.pid for other in alike(graph, node)[:8]))
    senders = [
        graph.location_of(file, call.line, call.function)
        for file, source in graph.snapshot.sources.items()
        for call in source.calls
        if call.method in STOPS_PROCESS
    ]
    if node.thread.state == "frozen":
        how, fixes = "frozen by its cgroup", [Fix("thaw the cgroup: resume the container or the scheduler's job.")]
    elif node.process.tracer:
        how = f"held by a debugger or tracer (pid {node.process.tracer})"
        fixes = [Fix(f"continue or detach the tracer, pid {node.process.tracer}.")]
    else:
        how = "stopped by a signal"
        fixes = [Fix("let it run again; the job then carries on:", f"kill -CONT {pids}")]
        if senders:
            fixes.append(Fix("if your code stops it, send SIGCONT on every path, in a `finally:`."))
        elif not node.process.python:
            fixes.append(Fix("if it read the terminal from the background, start it with", "stdin=subprocess.DEVNULL"))
    waiter = graph.suspects[node]
    return finding(
        graph,
        RULE.name,
        waiter or node,
        f"a process that the job needs is {how}.",
        basis=graph.basis(waiter, node) if waiter else Basis.OWNER,
        cause=f"{'needs ' if waiter else ''}pid {pids}: {how}",
        cause_at=None if waiter else place(graph, node),
        also=[*senders[:1], started_at(graph, node), graph.user_location(node.frames)],
        fixes=fixes,
    )


RULE = Rule(
    name="process-stopped",
    kind="hang",
    what="A process that the job needs is stopped, traced or frozen.",
    why="SIGSTOP, a debugger, a frozen cgroup, or a terminal read from the background suspends a process without "
    "ending it. It still counts as alive, so nothing that waits for it notices.",
    recognised="The kernel shows a process on the wait chain as stopped, traced or frozen. A job that is suspended as "
    "a whole, as by Ctrl-Z, is not a hang.",
    references=(("gallery-dl: ffmpeg becomes stopped", "https://github.com/mikf/gallery-dl/issues/2296"),),
    match=match,
)
