"""Ranks wait for each other in different collectives, or for one that has left."""

from __future__ import annotations

from collections.abc import Sequence

from hangdoctor.analyze.basis import Basis, confidence
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.rank_timeouts import FailedRank, failed_ranks
from hangdoctor.analyze.waits.collectives import operation_family
from hangdoctor.analyze.waits.types import Resource
from hangdoctor.findings.hangs import distinct_lines
from hangdoctor.findings.rank_sides import Side, blame, sides_of
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.frames import module_of, user_frames
from hangdoctor.model.frames import Frame
from hangdoctor.model.history import Collective
from hangdoctor.model.report import Confidence, Finding, Step
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import Op

_SIDES_SHOWN = 4
_CHECKED_FOR_CLASH = 8
_FROM_ERRORS = confidence([Basis.SOURCE], is_final=True)


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.waiting(Op.COLLECTIVE):
        if graph.is_root(node) and graph.blockers(node) and _is_among_ranks(nodes := list(graph.reach([node]))):
            clashing = [other for other in nodes[:_CHECKED_FOR_CLASH] if graph.ranks.clashes(other)]
            nodes += [waiter for waiter in graph.waiting(Op.COLLECTIVE) if _waits_for_ranks_only(graph, waiter)]
            sides = sides_of([_at(other) for other in dict.fromkeys(nodes)])
            basis = Basis.RECORDED if clashing else Basis.GUESS if _may_be_one_collective(sides) else Basis.SOURCE
            bases = [basis, *(other.wait.basis for other in nodes)]
            is_final = any(other in graph.deadlocked for other in clashing)
            return _finding(graph, sides, confidence(bases, is_final=is_final), "wait")
    return None


def match_timeouts(graph: WaitGraph) -> Finding | None:
    """Return the mismatch that a failed job's errors show: ranks gave up in different collectives, or one had left."""
    fallen = failed_ranks(graph)
    sides = sides_of([(c.process, c.call, c.collective, c.collective.frames) for c in fallen])
    if clash := _clashing(sides):
        return _finding(graph, clash, _FROM_ERRORS, "gave up")
    left = [p for p in graph.ranks.members if _left_early(p, fallen)]
    return _finding(graph, [*sides, Side(left)], _FROM_ERRORS, "gave up") if left and fallen else None


def _may_be_one_collective(sides: list[Side]) -> bool:
    """Return whether the sides differ only in their lines, and nothing numbers their calls."""
    families = {operation_family(side.collective.operation) for side in sides if side.collective}
    unnumbered = all(side.collective and side.collective.sequence is None for side in sides)
    same_call = len(families) == 1 and len({side.call for side in sides}) == 1
    return unnumbered and same_call and not families & {"send", "recv"}


def _waits_for_ranks_only(graph: WaitGraph, waiter: Node) -> bool:
    return bool(graph.blockers(waiter)) and _is_among_ranks(graph.blockers(waiter))


def _is_among_ranks(nodes: Sequence[Node]) -> bool:
    return all(not node.gone.abnormal if node.gone else node.op is Op.COLLECTIVE for node in nodes)


def _left_early(process: Process, fallen: Sequence[FailedRank]) -> bool:
    ending = process.ending
    cleanly = bool(ending and not ending.signal and (ending.status == 0 or (ending.status is None and process.exiting)))
    # torchrun may end a rank while it is still tidying up after its last line.
    leaving = (
        process.exiting and (ending is None or ending.signal in ("", "SIGTERM")) and not (ending and ending.status)
    )
    failed = any(failure.scope == "process" for failure in process.failures)
    return (cleanly or leaving) and not failed and all(failed_rank.process is not process for failed_rank in fallen)


def _clashing(sides: list[Side]) -> list[Side]:
    known = [(side, side.collective) for side in sides if side.collective and side.collective.operation]
    for _, one in known:
        same_turn = [(s, c) for s, c in known if c.sequence == one.sequence and c.group in (one.group, "")]
        operations = {_as_logged(collective) for _, collective in same_turn}
        # Without numbers, a rank that came late to a dead group fails in whatever collective it calls next.
        if len(operations) > 1 and (
            one.sequence is not None or len({_as_logged(c) for _, c in same_turn if c.timed_out}) > 1
        ):
            return [side for side, _ in same_turn]
    return []


def _as_logged(collective: Collective) -> tuple[str, str]:
    name = operation_family(collective.operation) or collective.operation
    if name in ("send", "recv", "coalesced"):
        return "send", ""
    # NCCL's barrier is an all_reduce of one element.
    if name == "barrier" and collective.sequence is not None:
        return "all_reduce", "1"
    return name, collective.sizes if name in ("all_reduce", "broadcast") else ""


def _at(node: Node) -> tuple[Process, Resource, Collective | None, tuple[Frame, ...]]:
    entry = node.wait.collective
    # An asynchronous collective matters where it was issued, not where it is waited for.
    frames = entry.frames if entry and user_frames(entry.frames) else node.frames
    same_line = [(f.file, f.line) for f in user_frames(frames)[:1]] == [(f.file, f.line) for f in node.user_frames[:1]]
    return node.process, node.resource, entry, node.frames if same_line else frames


def _finding(graph: WaitGraph, sides: list[Side], sure: Confidence, verb: str) -> Finding:
    wrong, reason, line, fixes = blame(graph, sides)
    shown = [side for side in sides if side is not wrong][: _SIDES_SHOWN - bool(wrong)] + ([wrong] if wrong else [])
    steps = [
        Step(0, _told(side, sides, verb), graph.user_location(side.frames), cause=side is wrong or not wrong)
        for side in shown
    ]
    if len(sides) > len(shown):
        steps.insert(-1, Step(0, f"other ranks stand at {len(sides) - len(shown)} more places"))
    callers = [graph.location(frame) for frame in user_frames(wrong.frames)[1:2]] if wrong else []
    lines = [*(step.location for step in reversed(steps)), line, *callers]
    if len({step.location for step in steps}) == 1:
        reason += _routes(shown)
    gone = next((side for side in sides if not side.collective), None)
    if gone:
        summary = f"{gone.who} ended before a collective that the others need {_it(gone)} for."
    elif len({side.name for side in sides}) == 1 and len({s.collective and s.collective.sizes for s in sides}) > 1:
        summary = f"the ranks give tensors of different sizes to one {sides[0].name}."
    else:
        summary = "the ranks are in different collectives, and each waits for the others."
    return Finding(RULE.name, sure, summary, distinct_lines(lines), tuple(steps), tuple(reason), tuple(fixes))


def _routes(sides: list[Side]) -> list[str]:
    """Under a framework all sides stand at the user's one `fit()`, and only its own functions tell them apart."""
    routes = []
    for side in sides:
        theirs = {frame.function for other in sides if other is not side for frame in other.frames}
        frames = (frame for frame in side.frames if not module_of(frame).startswith("torch.") and not frame.native)
        if own := [frame.function for frame in frames if frame.function not in theirs and "<" not in frame.function]:
            route = own if len(own) <= 3 else [*own[:2], "…", own[-1]]
            routes.append(f"For {side.who}, the call comes from {' < '.join(route)}.")
    return routes


def _it(side: Side) -> str:
    return "them" if side.processes[1:] else "it"


def _told(side: Side, sides: list[Side], verb: str) -> str:
    entry, several = side.collective, bool(side.processes[1:])
    if entry is None:
        return f"{side.who} {'have' if several else 'has'} ended"
    text = f"{side.who} {verb}{'' if several or verb != 'wait' else 's'} in {side.name}"
    text += "" if entry.sequence is None else f" #{entry.sequence}"
    if entry.sizes and any(other is not side and other.name == side.name for other in sides):
        text += f" of size {entry.sizes}"
    if (
        entry.sequence is not None
        and len({s.collective.group for s in sides if s.collective and s.collective.group}) > 1
    ):
        text += f" of group {entry.group}"
    return text


RULE = Rule(
    name="collective-mismatch",
    kind="hang",
    what="Ranks are in different collectives, or one left the loop early.",
    why="A collective completes only when every rank of its group makes the same call, in the same order. DDP hides "
    "one in each `backward()`. So a rank with fewer batches, a skipped step, or an `all_reduce` under `if rank == 0` "
    "leaves each side waiting for the other until the timeout.",
    recognised="Every rank that a collective waits for is in another collective, or has ended normally. It is proven "
    "when torch's flight recorder shows two operations under one sequence number; otherwise it is read from stacks, "
    "or from the timeouts in a log. A rank that is only slow, or stuck on something else, is no mismatch.\n\n"
    "The side that is called wrong is a guess: the one under a test of the rank, the one that left the training loop, "
    "or the smaller one.",
    references=(
        ("PyTorch: the design of join() for uneven inputs", "https://github.com/pytorch/pytorch/issues/38174"),
        ("Lightning: DDP hangs on uneven shards", "https://github.com/Lightning-AI/pytorch-lightning/issues/20404"),
    ),
    match=match,
    after_failure=(match_timeouts,),
)
