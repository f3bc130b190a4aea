"""A writer waits on a full queue that nobody reads."""

from __future__ import annotations

import re

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import at, finding
from hangdoctor.findings.open_waits import library_finding, other_side
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import resource
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.objects import number
from hangdoctor.libraries.spec import Place
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.waits import Op, ResourceType, Role

# multiprocessing's "no limit".
_UNBOUNDED = 32767


def match(graph: WaitGraph) -> Finding | None:
    flushing = (
        node for node in graph.waiting(Op.THREAD) if find(node.frames, Place.FLUSHES_QUEUE) and not graph.blockers(node)
    )
    # Where full queues back up in a ring, the last one is the one that goes unread.
    full = [node for node in graph.waiting(Op.PUT) if graph.is_root(node)]
    node = max(full, key=lambda node: len(graph.path_to(node)), default=None) or next(flushing, None)
    if node is None:
        return None
    if node.resource.package:
        return library_finding(graph, RULE.name, node, "reader")
    at_exit = node.role is Role.FEEDER or node.op is Op.THREAD
    put_at = _first_put(graph, node)
    joiner = next(
        (other for other in graph.path_to(node) if other.op in (Op.PROCESS, Op.THREAD) and other.user_frames), None
    )
    joined_at = graph.user_location(joiner.frames if joiner else ())
    cause, cause_at, basis = other_side(graph, node, "reader")
    size = number(node.resource.value, "maxsize")
    if joiner:
        fixes = [Fix(f"get() every item before the join(){at(joined_at)}.")]
    elif any(other.op is Op.PUT for other in graph.blockers(node)):
        fixes = [Fix("read the results while submitting work, not after, or make this queue unbounded.")]
    else:
        fixes = [Fix("keep reading until the producer is done, or tell it to stop and then empty the queue.")]
    if at_exit:
        name = next(iter(re.findall(r"([\w.]+)\.put", put_at.source if put_at else "")), "queue")
        fixes.append(
            Fix("if the items may be lost, let the producer exit without them:", f"{name}.cancel_join_thread()")
        )
    elif node.resource.type is ResourceType.QUEUE:
        fixes.append(Fix("put() with a timeout, and give up when the consumer has gone."))
    return finding(
        graph,
        RULE.name,
        node,
        "a process cannot finish until what it put on a queue is read, and nobody reads it."
        if at_exit
        else f"{resource(node)} is full, and nobody reads it.",
        cause=cause,
        cause_at=(joined_at if at_exit else None) or cause_at,
        also=[put_at, joined_at],
        evidence=[
            f"It holds at most {size} items." if size and size < _UNBOUNDED else "",
            f"The first put() was{at(put_at)}; a pipe holds about 64 KiB." if at_exit and put_at else "",
        ],
        fixes=fixes,
        basis=basis,
    )


def _first_put(graph: WaitGraph, node: Node) -> Location | None:
    puts = (usage for usage in node.process.usages if usage.resource == str(node.resource.id) and usage.action == "put")
    return next(filter(None, (graph.user_location(usage.frames) for usage in puts)), None)


RULE = Rule(
    name="queue-undrained",
    kind="hang",
    what="A producer is stuck in `put()`, or cannot exit, because nobody reads.",
    why="A bounded queue blocks its producer once it is full. A `multiprocessing.Queue` also blocks at exit: the "
    "process cannot end until its items have passed through a pipe of about 64 KiB, so joining it before reading its "
    "results deadlocks as soon as they outgrow that.",
    recognised="A thread waits for room in a queue or pipe, and every reader has ended or waits for that thread.",
    references=(
        ("CPython: a deadlock with many objects in a Queue", "https://github.com/python/cpython/issues/78321"),
        ("nats.py: a hang on a full queue at stop", "https://github.com/nats-io/nats.py/pull/899"),
    ),
    match=match,
)
