"""A lock was taken, and nobody is left to release it."""

from __future__ import annotations

from hangdoctor.analyze.edges import locks
from hangdoctor.analyze.edges.blockers import in_reach
from hangdoctor.analyze.frames import function_of
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.types import Op
from hangdoctor.findings.hangs import at, finding, lines_calling, place, started_at, taken_at, waits
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import error, fate, resource, who
from hangdoctor.model.report import Finding, Fix


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.suspects:
        if node.kind not in (Op.LOCK, Op.SEMAPHORE) or graph.snapshot.origin == "text":
            continue
        holds = locks.holders(graph.index, node)
        if any(not hold.node.gone for hold in holds):
            continue
        leaks = lines_calling(graph, node.wait.name, "acquire")
        if node.kind is Op.SEMAPHORE and not holds and not _is_used_as_lock(graph, node):
            continue
        holder = holds[0].node if holds else _likely_holder(graph, node)
        if holder is None and node not in graph.chain:
            continue
        own_line = graph.user_location(node.frames)
        others = [line for line in leaks if not own_line or (line.file, line.line) != (own_line.file, own_line.line)]
        held_at = taken_at(graph, holds[0]) if holds else next(iter(others), None)
        name = node.wait.name or "lock"
        if holder and holder.gone and holder.gone.what == "process" and not holder.gone.failure:
            fixes = [
                Fix("do not kill a process that may be using a shared lock or queue: ask it to stop, then join().")
            ]
            fixes.append(Fix("if it crashed or ran out of memory, fix that; nothing releases a dead process's locks."))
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
            unsure=not (holder or leaks),
        )
    return None


def _is_used_as_lock(graph: WaitGraph, node: Node) -> bool:
    """A semaphore that one thread acquires and another releases is a signal, unless its releaser failed."""
    blockers = graph.blockers(node)
    if any(not other.gone and other.kind is not Op.SEMAPHORE for other in blockers):
        return False
    releases = lines_calling(graph, node.wait.name, "release")
    takers = {line.function for line in lines_calling(graph, node.wait.name, "acquire", "__enter__")}
    failed = any(other.died or other.failure for other in blockers)
    only_in_blocks = bool(takers) and not releases and node.wait.timed is False and "with" in _line(node)
    released_by_taker = any(line.function in takers for line in releases)
    return failed or only_in_blocks or released_by_taker


def _line(node: Node) -> str:
    return node.user_frames[0].source if node.user_frames else ""


def _likely_holder(graph: WaitGraph, node: Node) -> Node | None:
    """Return a party that is gone and may have taken the lock: one whose code does, else the last to be killed."""
    takers = {line.function for line in lines_calling(graph, node.wait.name, "acquire")}
    gone = [other for other in (*graph.blockers(node), *in_reach(graph.index, node)) if other.gone]
    gone.sort(key=lambda other: -(other.gone.at or 0) if other.gone else 0)
    for other in gone:
        functions = {function_of(f) for f in other.user_frames}
        if other.gone and takers & {*functions, other.gone.target.rpartition(".")[2]}:
            return other
    killed = (other for other in gone if other.gone and other.gone.what == "process" and other.gone.abnormal)
    return next(killed, None) if node.wait.shared else next(iter(graph.blockers(node)), None)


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
)
