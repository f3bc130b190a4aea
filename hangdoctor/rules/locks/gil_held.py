"""One native call keeps the GIL from the other threads."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.refine import keeps_gil
from hangdoctor.findings.hangs import finding
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import plural
from hangdoctor.libraries.frames import matches_regex
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.suspects:
        if not node.thread.holds_gil or not node.frames or not _keeps_gil(graph, node):
            continue
        starved = [other for other in graph.index.threads(node.process) if other.op is Op.GIL]
        if not starved:
            continue
        fixes = [Fix("make this call in a separate process, which has a GIL of its own and can be given a timeout.")]
        if matches_regex(node.thread.frames):
            fixes.insert(0, REGEX_FIX)
        return finding(
            graph,
            RULE.name,
            node,
            "one native call keeps the GIL, so no other Python thread of its process can run.",
            basis=Basis.OWNER,
            evidence=[f"{plural(len(starved), 'thread')} cannot get the GIL; Ctrl-C may not work either."],
            fixes=fixes,
        )
    return None


def _keeps_gil(graph: WaitGraph, node: Node) -> bool:
    if graph.snapshot.origin == "text":
        return matches_regex(node.thread.frames) or any(frame.native for frame in node.thread.frames[:1])
    return keeps_gil(graph.index, node)


REGEX_FIX = Fix(
    "rewrite the pattern without nested repetition such as (a+)+, which backtracks for ever on a near miss."
)

RULE = Rule(
    name="gil-held",
    kind="hang",
    what="Native code holds the GIL and starves the other threads.",
    why="Python hands the GIL over between bytecodes. A single call into C that does not release it, such as a regular "
    "expression that backtracks or a huge integer operation, stops every other thread and all signal handlers.",
    recognised="A thread waits for the GIL, and its holder has neither left its line nor handed it over between two "
    "samples. The holder computes, so this is reported after the busy timeout.",
    references=(
        ("CPython: join with a timeout does not return", "https://github.com/python/cpython/issues/127665"),
        (
            "smolagents: a timeout cannot interrupt one operation",
            "https://github.com/huggingface/smolagents/issues/2473",
        ),
    ),
    match=match,
)
