"""Builds a hang's finding: the chain from the training thread to the cause, the user's lines, and how sure it is."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from hangdoctor.analyze.basis import Basis, confidence
from hangdoctor.analyze.edges.types import Edge
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.findings import wording
from hangdoctor.findings.libraries import advice
from hangdoctor.libraries.frames import short_path
from hangdoctor.model.report import Finding, Fix, Location, Step
from hangdoctor.model.waits import ResourceId, Role

MAX_STEPS = 6
_MAX_LOCATIONS, _MAX_FIXES = 6, 4


def finding(
    graph: WaitGraph,
    rule: str,
    node: Node,
    summary: str,
    *,
    basis: Basis,
    cause: str = "",
    cause_at: Location | None = None,
    also: Iterable[Location | None] = (),
    evidence: Iterable[str] = (),
    fixes: Iterable[Fix] = (),
    packages: Sequence[str] = (),
) -> Finding:
    """Return the finding for a cause at a node. `cause` is a last step of the chain; without one, the node is it.

    `basis` is the evidence for that last step. A proof shows only that the job is stuck, and not why.
    What an entry advises comes before `fixes`: that of `packages`, or else of the package that the node is inside of.
    """
    path = graph.path_to(node)
    steps = chain(graph, path)
    if cause:
        steps.append(Step(len(steps), cause, cause_at, cause=True))
    else:
        steps[-1] = Step(steps[-1].depth, steps[-1].text, steps[-1].location, cause=True)
    lines = [graph.user_location(node.frames), cause_at, *also]
    # The wait is often in a helper, and then the line that called it says more than where the victims stand.
    lines += [graph.user_location(node.user_frames[1:])] if len(set(filter(None, lines))) < 2 else []
    lines += [graph.user_location(other.frames) for other in reversed(path)]
    return Finding(
        rule,
        confidence([*graph.bases_along(path), basis], is_final=is_standstill(graph, path)),
        summary,
        distinct_lines(lines)[:_MAX_LOCATIONS],
        tuple(steps),
        (*wording.describe_sample(graph, node), *filter(None, evidence)),
        (*advice(graph, rule, path, packages), *fixes)[:_MAX_FIXES],
    )


def chain(graph: WaitGraph, path: Sequence[Node]) -> list[Step]:
    """Return a path as steps, with threads that are stuck alike told as one."""
    links = list(zip([None, *path], path, strict=False))
    is_long = len(links) > MAX_STEPS
    shown = [*links[:2], *links[3 - MAX_STEPS :]] if is_long else links
    texts = [(_step_text(graph, waiter, node), place(graph, node)) for waiter, node in shown]
    if is_long:
        texts.insert(2, (f"through {len(links) - len(shown)} more waits", None))
    return [Step(depth, text, location) for depth, (text, location) in enumerate(texts)]


def _step_text(graph: WaitGraph, waiter: Node | None, node: Node) -> str:
    text = wording.who(graph, alike(graph, node))
    if waiter:
        guessed = node not in graph.blockers(waiter)
        text = f"{'may be waiting for' if guessed else wording.link(waiter, len(alike(graph, waiter)))} {text}"
    return f"{text}, which {wording.fate(graph, node)}" if node.gone else text


def signature(node: Node) -> Hashable:
    """Return what is equal for threads that stand at the same place for the same reason."""
    frames = node.user_frames or node.frames[-4:]
    program = () if node.frames else (node.process.command[:1], node.gone and node.gone.abnormal)
    return node.role, node.op, program, tuple((frame.file, frame.line) for frame in frames)


def alike(graph: WaitGraph, node: Node) -> list[Node]:
    """Return a thread and its siblings that are stuck the same way."""
    index = graph.index
    if has(node.op, Trait.ON_RANKS):
        return [node, *(other for other in graph.ranks.group(node).waiters if other is not node)]
    if node.thread.main and node.process.rank is not None and not node.gone:
        ranks = (other for process in graph.ranks.members for other in index.threads(process)[:1] if other is not node)
        return [node, *(other for other in ranks if signature(other) == signature(node))]
    parent = index.parent(node.process)
    if node.gone or (node.thread.main and not parent) or node.role is Role.NATIVE:
        return [node]
    siblings = index.children(parent) if parent and (node.thread.main or node.role is Role.FEEDER) else [node.process]
    others = (other for sibling in siblings for other in index.threads(sibling) if other is not node)
    return [node, *(other for other in others if other.role is node.role and signature(other) == signature(node))]


def waits(graph: WaitGraph, node: Node) -> str:
    """Return what a thread, together with those like it, does."""
    return wording.doing(graph, node, len(alike(graph, node)))


def place(graph: WaitGraph, node: Node) -> Location | None:
    """Return the user's line where a thread stands or last stood; failing that, where it was started."""
    own = graph.user_location(node.frames)
    if own or node.gone:
        return own or started_at(graph, node)
    if node.frames and not has(node.op, Trait.PLAIN):
        frame = node.frames[0]
        return Location(short_path(frame), frame.line, frame.function, frame.source)
    return None


def started_at(graph: WaitGraph, node: Node) -> Location | None:
    """Return the user's line that started a thread or a process."""
    process = node.process
    if node.gone and node.gone.started_from:
        return graph.user_location(node.gone.started_from)
    if node.thread.main:
        return graph.user_location(
            (*process.started_from, *(process.fork.frames if process.fork else ()), *node.inherited)
        )
    parent = graph.index.parent(process)
    records = (parent if parent and node.is_left_behind else process).thread_records
    own = (record for record in reversed(records) if record.ident == node.thread.ident)
    return next((graph.user_location(record.started_from) for record in own), None)


def created_at(graph: WaitGraph, node: Node) -> Location | None:
    """Return the user's line that made the object that a thread waits on."""
    value = node.resource.value
    keys = {str(node.resource.id), str(value and ResourceId.of_object(value.address))}
    for process in (node.process, *graph.index.ancestors(node.process)):
        for creation in reversed(process.creations):
            if creation.resource in keys:
                return graph.user_location(creation.frames)
    return None


def taken_at(graph: WaitGraph, hold: Edge) -> Location | None:
    """Return the user's line at which a holder took its lock, or else where it stands."""
    if hold.frame and hold.call and hold.frame.user:
        return graph.location_of(hold.frame.file, hold.call.line, hold.frame.function)
    return graph.user_location(hold.blocker.frames)


def distinct_lines(locations: Iterable[Location | None]) -> tuple[Location, ...]:
    """Return the first location of each line, in order."""
    first: dict[tuple[str, int], Location] = {}
    for location in filter(None, locations):
        first.setdefault((location.file, location.line), location)
    return tuple(first.values())


def at(location: Location | None) -> str:
    """Return ` at train.py:12`, to end a phrase, or nothing."""
    return f" at {location.file}:{location.line}" if location else ""


def is_standstill(graph: WaitGraph, path: Sequence[Node]) -> bool:
    """Return whether it is proven that no thread on a path can move again."""
    waiters = [node for node in path if not node.gone and node.role is not Role.LAUNCHER]
    # Ranks that wait for a deadlocked one add nothing to the proof.
    waiters = [node for node in waiters if not has(node.op, Trait.ON_RANKS) or node is path[-1]]
    return bool(waiters) and all(node in graph.deadlocked for node in waiters)
