"""A process that the job needs is stopped, traced or frozen."""

from __future__ import annotations

from hangdoctor.analyze.job import Job
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.report import Finding, Fix
from hangdoctor.rules.base import Rule
from hangdoctor.rules.findings import alike, finding, place, started_at


def match(job: Job) -> Finding | None:
    node = next((node for node in job.suspects if node.kind is Kind.STOPPED), None)
    if node is None:
        return None
    pids = " ".join(str(pid) for pid in dict.fromkeys(other.process.pid for other in alike(job, node)[:8]))
    senders = [
        job.location_of(file, call.line, call.function)
        for file, source in job.snapshot.sources.items()
        for call in source.calls
        if call.method in ("kill", "killpg", "send_signal", "suspend")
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
    waiter = job.suspects[node]
    return finding(
        job,
        RULE.name,
        waiter or node,
        f"a process that the job needs is {how}.",
        cause=f"{'needs ' if waiter else ''}pid {pids}: {how}",
        cause_at=None if waiter else place(job, node),
        also=[*senders[:1], started_at(job, node), job.user_location(node.frames)],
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
