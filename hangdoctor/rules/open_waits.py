"""What the rules for queues and signals share: these waits have no owner, so the cause is where the parties went."""

from __future__ import annotations

from hangdoctor.analyze.frames import function_of
from hangdoctor.analyze.job import Job
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.primitives import ENDED_BY, waiting_frames
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.code import SourceFile
from hangdoctor.model.report import Fix, Location
from hangdoctor.rules.findings import alike, at, lines_calling, place, waits
from hangdoctor.rules.phrases import doing, error, link, who

SIGNALS = (Kind.SIGNAL, Kind.FUTURE, Kind.SEMAPHORE, Kind.EVENT_LOOP)


def deepest_open_wait(job: Job) -> Node | None:
    """Return the wait for an item or a signal that is farthest from the training thread and no victim of another."""
    roots = [node for node in job.waiting(Kind.GET, *SIGNALS) if job.is_root(node) and not node.at_rest]
    if job.snapshot.origin == "text":
        # Text often lacks the other side of a wait, and a library's own wait then says nothing.
        roots = [node for node in roots if (node.wait.name and len(job.census.live) > 1) or _is_joined(job, node)]
    # A party that has done its part and waits for more is not why the other waits.
    active = [node for node in roots if not _is_parked(job, node)] or roots
    return max(active, key=lambda node: len(job.path_to(node)), default=None)


def whereabouts(job: Job, node: Node, party: str) -> tuple[str, Location | None]:
    """Return the last step of a chain: who should end a wait, and what they do instead."""
    parties = [other for other in job.parties(node) if other is not node]
    if not parties and job.orphan:
        return f"{waits(job, node)}, and its parent is gone", None
    if not parties:
        known = job.snapshot.origin == "run" or node in job.deadlocked
        return f"{waits(job, node)}, and {f'it has no {party}' if known else f'no {party} is in sight'}", None
    first = min(parties, key=lambda other: (not other.failure, bool(other.gone)))
    ended = [other for other in parties if other.gone and other.gone.what == "process"]
    if not first.gone:
        group = alike(job, first)
    elif first in ended and not any(other.failure for other in ended):
        group = ended
    else:
        group = [first]
    text = f"{link(node, len(alike(job, node)))} {who(job, group)}, which {doing(job, first, len(group))}"
    return text, place(job, first)


def lacks_history(node: Node) -> bool:
    """Return whether the other side may have died without trace, which would be the deeper cause."""
    return not node.process.probed


def failures(job: Job, node: Node) -> list[str]:
    """Return the exception that a party's pool kept to itself."""
    failed = (other.failure for other in job.parties(node) if other.failure)
    return [f"{error(failure)}{at(job.user_location(failure.frames))}" for failure in failed][:1]


def error_fixes(job: Job, node: Node) -> list[Fix]:
    """Return the fix for that exception, which comes before any for the wait."""
    failed = (other.failure for other in job.parties(node) if other.failure)
    return [Fix(f"fix or handle the {f.type}{at(job.user_location(f.frames))}.") for f in failed][:1]


def _is_joined(job: Job, node: Node) -> bool:
    """Return whether a dump, which has no source lines, shows the user's own wait with all others waiting too."""
    waiter, caller = job.chain[node], node.frames[len(waiting_frames(node.frames)) :][:1]
    joins = (Kind.THREAD, Kind.PROCESS)
    blocked = all(other.at_rest or other.kind in (*joins, node.kind) for other in job.census.live)
    return bool(waiter and waiter.kind in joins and caller and caller[0].user and blocked)


def _is_parked(job: Job, node: Node) -> bool:
    waiter = job.chain[node]
    if not waiter or not node.user_frames:
        return False
    if node.kind is Kind.GET and waiter.kind in (Kind.SIGNAL, Kind.FUTURE):
        # A server that signals once for each request is idle, unless it is a sentinel that it has to answer.
        loops = [loop for frame in node.user_frames for loop in frame.loops[:1]]
        per_request = any(call.method in ENDED_BY[waiter.kind] for loop in loops for call in loop.calls)
        sentinel = any("None" in line.source for line in lines_calling(job, node.wait.name, "put"))
        return per_request and not (sentinel and waiter.wait.noun == "event")
    if node.kind is not Kind.SIGNAL or waiter.kind is not Kind.GET:
        return False
    frame = node.user_frames[0]
    calls = job.snapshot.sources.get(frame.file, SourceFile()).calls
    puts = [call for call in calls if call.function == function_of(frame) and "put" in call.method]
    return bool(puts) and not frame.loops and all(call.line < frame.line for call in puts)
