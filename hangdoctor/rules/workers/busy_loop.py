"""A loop spins or retries without getting anywhere."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.bystanders import computes
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import finding
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.frames import matches_regex
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op
from hangdoctor.rules.locks.gil_held import REGEX_FIX


def match(graph: WaitGraph) -> Finding | None:
    # One look cannot tell a loop that spins from one that works.
    if graph.snapshot.origin == "text":
        return None
    for node in graph.chain:
        spinning = node.op in (Op.RUNNING, Op.GIL) or (node.wait.polling and computes(graph, node))
        looping = spinning or node.op is Op.SLEEP
        polls_for_another = node.wait.polling and not graph.is_root(node)
        if looping and not polls_for_another and (found := _finding(graph, node, spinning)):
            return found
    return None


def _finding(graph: WaitGraph, node: Node, spinning: bool) -> Finding | None:
    loops = [(frame, loop) for frame in node.frames for loop in frame.loops if frame.user or not node.user_frames]
    endless = next(((frame, loop) for frame, loop in loops if loop.open_ended), None)
    if spinning and matches_regex(node.thread.frames) and node.thread.activity and not node.thread.activity.moved:
        return finding(
            graph,
            RULE.name,
            node,
            "one regular expression has been matching all along.",
            basis=Basis.SOURCE,
            fixes=[REGEX_FIX],
        )
    moving = bool(node.thread.activity and node.thread.activity.moved)
    may_be_in_loop = computes(graph, node) and node.user_frames and (loops or moving)
    if not endless and not may_be_in_loop:
        return None
    frame, loop = endless or (loops[0] if loops else (None, None))
    head = graph.location_of(frame.file, loop.line, frame.function) if frame and loop else None
    return finding(
        graph,
        RULE.name,
        node,
        f"a loop {'spins' if spinning else 'sleeps and retries'} without making progress.",
        cause="goes round this loop" if head else "",
        cause_at=head,
        also=[graph.location(frame) if frame else None],
        fixes=[
            Fix(
                "bound the loop, and raise when it runs out, to see why it never succeeds:",
                "for attempt in range(100):",
            ),
            Fix("if this is honest work that takes this long, raise --busy-timeout or call hangdoctor.progress()."),
        ],
        basis=Basis.SOURCE if endless else Basis.GUESS,
    )


RULE = Rule(
    name="busy-loop",
    kind="hang",
    what="A loop spins or retries for ever without progress.",
    why="A retry that can never succeed, rejection sampling with no valid sample, or cycling over an empty loader "
    "keeps a core busy or sleeps on, and looks alive from outside.",
    recognised="The thread at the end of the wait chain keeps to the same lines inside a loop with no bound. An "
    "endless loop cannot be told from a long one, so a loop that computes is reported only after the busy timeout, "
    "and never as proven.",
    references=(
        ("RecBole: negative sampling loops for ever", "https://github.com/RUCAIBox/RecBole/issues/2193"),
        ("Villa: a patch retry hangs workers", "https://github.com/ScrollPrize/villa/issues/1482"),
    ),
    match=match,
)
