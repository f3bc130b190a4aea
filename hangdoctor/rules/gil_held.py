"""One native call keeps the GIL from the other threads."""

from __future__ import annotations

from hangdoctor.analyze.context import keeps_gil
from hangdoctor.analyze.job import Job
from hangdoctor.analyze.landmarks import matches_regex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.report import Finding, Fix
from hangdoctor.rules.base import Rule
from hangdoctor.rules.findings import finding
from hangdoctor.rules.phrases import plural


def match(job: Job) -> Finding | None:
    for node in job.suspects:
        if not node.thread.holds_gil or not node.frames or not _keeps_gil(job, node):
            continue
        starved = [other for other in job.census.threads(node.process) if other.kind is Kind.GIL]
        if not starved:
            continue
        fixes = [Fix("make this call in a separate process, which has a GIL of its own and can be given a timeout.")]
        if matches_regex(node.thread.frames):
            fixes.insert(0, REGEX_FIX)
        return finding(
            job,
            RULE.name,
            node,
            "one native call keeps the GIL, so no other Python thread of its process can run.",
            evidence=[f"{plural(len(starved), 'thread')} cannot get the GIL; Ctrl-C may not work either."],
            fixes=fixes,
        )
    return None


def _keeps_gil(job: Job, node: Node) -> bool:
    if job.snapshot.origin == "text":
        return matches_regex(node.thread.frames) or any(frame.native for frame in node.thread.frames[:1])
    return keeps_gil(node)


REGEX_FIX = Fix(
    "rewrite the pattern without nested repetition such as (a+)+, which backtracks for ever on a near miss."
)

RULE = Rule(
    name="gil-held",
    kind="hang",
    what="Native code holds the GIL and starves the other threads.",
    why="Python hands the GIL over between bytecodes. A single call into C that does not release it, such as a regular "
    "expression that backtracks or a huge integer operation, stops every other thread and all signal handlers.",
    recognised="A thread waits for the GIL, and its holder has neither left its line nor let go once between two "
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
