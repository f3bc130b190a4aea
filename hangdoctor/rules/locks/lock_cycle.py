"""Threads wait for each other's locks, or one for its own."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges import locks
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.signals import is_in_alarm_handler
from hangdoctor.findings.call_sites import lines_calling
from hangdoctor.findings.hangs import at, finding, taken_at
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import doing, resource, who
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op, ResourceType


def match(graph: WaitGraph) -> Finding | None:
    # The farthest first, so that the chain shows the whole cycle.
    for node in reversed(graph.suspects):
        if node.op not in (Op.LOCK, Op.SEMAPHORE):
            continue
        holds = [hold for hold in locks.holders(graph.index, node) if not hold.blocker.gone]
        cyclic = [hold for hold in holds if graph.wait_for_each_other(node, hold.blocker)]
        # A semaphore has several holders, and any one that goes on frees it.
        if not cyclic or (node.op is Op.SEMAPHORE and len(cyclic) < len(holds)):
            continue
        hold = next((hold for hold in cyclic if hold.blocker is node), cyclic[0])
        holder, held_at = hold.blocker, taken_at(graph, hold)
        if holder.op is Op.PUT and holder.resource.type is ResourceType.PIPE and not holder.user_frames:
            # A program holds its log's lock while it writes, and the unread pipe is what the user can change.
            continue
        takers = lines_calling(graph, node, "__enter__", "acquire")
        if holder is node:
            summary = f"a thread waits for {resource(node)}, which it holds itself."
            cause = "already holds it"
            fixes = _self_fixes(graph, node)
        else:
            summary = "threads or processes wait for each other, and one of them for the other's lock."
            cause = f"{doing(graph, node)}, held by {who(graph, [holder])}: a cycle"
            fixes = [Fix(f"release it{at(held_at) if hold.call else ''} before waiting for the other side.")]
            if not hold.call and node.user_frames:
                fixes.append(Fix("a generator keeps its lock while it is suspended: exhaust or close() it first."))
            if node.resource.package:
                fixes = [Fix(f"do not wait for the other side while inside {node.resource.package}{at(held_at)}.")]
            if node.resource.type is ResourceType.IMPORT_LOCK:
                summary = f"{resource(node)} is held by an import that waits for the one who needs it."
                fixes = [
                    Fix("do not wait for threads or workers while a module is imported: move that into a function.")
                ]
            elif holder.op is Op.LOCK and node.resource.label and holder.resource.label:
                summary = f"{node.resource.label} and {holder.resource.label} are taken in opposite orders."
                order = f"with {node.resource.label}, {holder.resource.label}:"
                fixes = [Fix("take the locks in the same order everywhere, for instance", order)]
                if node.resource.label == holder.resource.label:
                    summary = f"threads take their locks ({node.resource.label}) in different orders."
                    fixes = [Fix("take the locks in one fixed order, such as sorted by id().")]
        return finding(
            graph,
            RULE.name,
            node,
            summary,
            basis=min(hold.basis, *_way_back(graph, holder, node)),
            cause=cause,
            cause_at=held_at,
            also=[graph.user_location(holder.frames), *([] if hold.call else takers)],
            fixes=fixes,
        )
    return None


def _way_back(graph: WaitGraph, holder: Node, waiter: Node) -> list[Basis]:
    """Return the bases of the rest of the cycle, from the lock's holder to the thread that waits for it."""
    reached, path = graph.reach([holder]), [waiter]
    while earlier := reached[path[-1]]:
        path.append(earlier)
    return graph.bases_along(path[::-1])


def _self_fixes(graph: WaitGraph, node: Node) -> list[Fix]:
    hidden = Fix("in a signal handler or __del__, take no lock: set a flag, and act on it in the main loop.")
    interrupting = is_in_alarm_handler(graph.snapshot, node) or any("__del__" in f.function for f in node.user_frames)
    if package := node.resource.package:
        again = Fix(
            f"do not call {package} from code that {package} is running, such as a callback or an open iterator."
        )
        return [hidden, again] if interrupting else [again]
    fixes = [
        Fix("if the same thread may take it twice, make it re-entrant:", f"{node.resource.label or 'lock'} = RLock()")
    ]
    outer = Fix("take it once, in the outermost function, and call helpers that assume it is held.")
    return [hidden, *fixes] if interrupting else [*fixes, outer]


RULE = Rule(
    name="lock-cycle",
    kind="hang",
    what="Threads or processes wait for each other's locks, or a thread for its own.",
    why="Each party holds a lock that the next one needs, so none can reach its release. A plain `Lock` also blocks "
    "its own holder, which is easy to hit from a callback, a signal handler or `__del__`.",
    recognised="The holder of an awaited lock waits, directly or through others, for the waiter. Holders are read from "
    "the lock where it records an owner, and otherwise from the `with` blocks and `acquire()` calls around each "
    "thread's line, followed through helpers, context managers and `ExitStack`.",
    references=(
        ("CPython: a deadlock between logging's locks", "https://github.com/python/cpython/issues/96727"),
        ("Loguru: a deadlock at garbage collection", "https://github.com/Delgan/loguru/issues/712"),
    ),
    match=match,
)
