"""A lock was taken, and nobody is left to release it."""

from __future__ import annotations

from dataclasses import replace

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges import locks
from hangdoctor.analyze.edges.queues import has_used
from hangdoctor.analyze.edges.types import Edge
from hangdoctor.analyze.edges.uses import accesses, is_about
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.call_sites import CallSite, call_sites
from hangdoctor.findings.hangs import at, finding, place, started_at, taken_at, waits
from hangdoctor.findings.libraries import general_fixes, library_function, polling_in_library
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import error, fate, resource, who
from hangdoctor.libraries.calls import TAKES_LOCK
from hangdoctor.libraries.packages import is_named_like_file_lock, is_named_like_lock
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op, ResourceType

# The use of a queue that takes each of its locks.
_QUEUE_SIDES = {ResourceType.READ_LOCK: "get", ResourceType.WRITE_LOCK: "put"}


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.suspects:
        if node.op not in (Op.LOCK, Op.SEMAPHORE) or graph.snapshot.origin == "text":
            continue
        holds = locks.holders(graph.index, node)
        if any(not hold.blocker.gone for hold in holds):
            continue
        if node.op is Op.SEMAPHORE and not holds and not _is_used_as_lock(graph, node):
            continue
        hold = holds[0] if holds else _likely_holder(graph, node)
        holder = hold.blocker if hold else None
        if holder is None and node not in graph.chain:
            continue
        leaks = call_sites(graph, node, "acquire")
        # That no live thread is seen to hold it never proves that none does.
        basis = hold.basis if hold else min(Basis.SOURCE, max((leak.basis for leak in leaks), default=Basis.GUESS))
        own_line = graph.user_location(node.frames)
        others = [leak.location for leak in leaks if not own_line or leak.location.line != own_line.line]
        held_at = taken_at(graph, holds[0]) if holds else next(iter(others), None)
        held_at = held_at or (leaks[0].location if leaks and hold and not hold.blocker.failure else None)
        name = node.resource.label or "lock"
        if holder and holder.gone and holder.gone.what == "process" and not holder.gone.failure:
            fixes = [
                Fix("do not kill a process that may be using a shared lock or queue: ask it to stop, then join().")
            ]
            fixes.append(Fix("if it crashed or ran out of memory, fix that; nothing releases a dead process's locks."))
        elif node.resource.package:
            fixes = general_fixes(node)
        else:
            fixes = [
                Fix(
                    f"replace the acquire(){at(held_at)} by a block, which releases on every way out:",
                    f"with {name}:",
                )
            ]
        failure = holder.failure if holder else None
        return finding(
            graph,
            RULE.name,
            node,
            f"{resource(node)} was taken and never released.",
            cause=f"{waits(graph, node)}, held by {who(graph, [holder])}, which {fate(graph, holder)}"
            if holder
            else "no live thread holds it",
            cause_at=held_at or (place(graph, holder) if holder else None),
            also=[graph.user_location(holder.frames), *others, started_at(graph, holder)] if holder else others,
            evidence=[f"{error(failure)}{at(graph.user_location(failure.frames))}" if failure else ""],
            fixes=fixes,
            basis=basis,
        )
    return None


def match_polled(graph: WaitGraph) -> Finding | None:
    """Match a package that keeps asking for a lock which it keeps elsewhere, as in a database."""
    for node, call in polling_in_library(graph):
        if any(map(is_named_like_lock, call.frames)) and not any(map(is_named_like_file_lock, call.frames)):
            return finding(
                graph,
                RULE.name,
                node,
                f"{call.name} keeps asking for a lock that is not released.",
                basis=Basis.GUESS,
                cause="no holder is in sight: it may have died with the lock",
                evidence=[library_function(node)],
                fixes=[Fix("if nobody holds it, remove it; and give the lock an expiry, so that a death frees it.")],
            )
    return None


def _is_used_as_lock(graph: WaitGraph, node: Node) -> bool:
    """A semaphore that one thread acquires and another releases is a signal, unless its releaser failed."""
    blockers = graph.blockers(node)
    if any(not other.gone and other.op is not Op.SEMAPHORE for other in blockers):
        return False
    releases, takes = call_sites(graph, node, "release"), call_sites(graph, node, *TAKES_LOCK)
    failed = any(other.died or other.failure for other in blockers)
    in_block = any(call.method == "__enter__" for frame in node.user_frames[:1] for call in frame.calls)
    only_in_blocks = in_block and not releases and node.wait.untimed
    released_by_taker = not {_function(site) for site in takes}.isdisjoint(map(_function, releases))
    return failed or only_in_blocks or released_by_taker


def _function(site: CallSite) -> tuple[str, str, int | None]:
    return site.location.file, site.call.function, site.call.function_line


def _likely_holder(graph: WaitGraph, node: Node) -> Edge | None:
    """Return who is gone and may have taken the lock: the latest that has the code to, else the last to be killed."""
    sharers = graph.index.sharers(node)
    gone = [other for other in dict.fromkeys((*graph.blockers(node), *sharers)) if other.gone]
    gone.sort(key=lambda other: -(other.gone.at or 0) if other.gone else 0)
    takers = [Edge(node, other, basis) for other in gone if (basis := _takes(graph, node, other))]
    if takers:
        taker = max(takers, key=lambda edge: (edge.basis >= Basis.REACHABLE, edge.blocker.died))
        # A live thread that takes it too, and now stands elsewhere, may hold it in a way that could not be followed.
        elsewhere = [other for other in sharers if not other.gone and other.resource.id != node.resource.id]
        rivals = any(_takes(graph, node, other) for other in elsewhere)
        return replace(taker, basis=min(taker.basis, Basis.SOURCE)) if rivals else taker
    if not node.resource.shared:
        return next(iter(graph.edges(node)), None)
    return next((Edge(node, other, Basis.GUESS) for other in gone if _was_killed(other)), None)


def _takes(graph: WaitGraph, node: Node, other: Node) -> Basis | None:
    """Return how it is known that a thread takes the lock, in a way that may leave it taken."""
    side = _QUEUE_SIDES.get(node.resource.type)
    if side and not _was_killed(other):
        return None
    if side and has_used(graph.index, other, node.resource.id, side):
        return Basis.RECORDED
    # Only the death of its process leaves a `with` block without releasing the lock.
    methods = {side} if side else TAKES_LOCK if _was_killed(other) else {"acquire"}
    bases = (is_about(node, node.resource.id, other, access) for access in accesses(graph.snapshot, other, methods))
    return max(filter(None, bases), default=None)


def _was_killed(node: Node) -> bool:
    return bool(node.gone and node.gone.what == "process" and node.gone.abnormal)


RULE = Rule(
    name="lock-abandoned",
    kind="hang",
    what="The holder of a lock ended without releasing it.",
    why="An exception or early return between a bare `acquire()` and its `release()` leaves the lock taken. A process "
    "that is killed releases none of its `multiprocessing` locks, and that includes the ones inside a queue: a worker "
    "killed during `get()` locks out every other reader.",
    recognised="A thread waits for a lock that no live thread holds. The probe's record of ended threads, failed tasks "
    "and dead processes tells who took it.",
    references=(
        ("CPython: when a process with a Lock dies", "https://github.com/python/cpython/issues/88304"),
        ("BirdNET: a killed worker deadlocks the survivors", "https://github.com/birdnet-team/birdnet/issues/73"),
    ),
    match=match,
    after_hang=(match_polled,),
)
