"""Mismatches that lie in how a collective was called: from a second thread, unpaired, after an error, or deferred."""

from __future__ import annotations

from hangdoctor.analyze.edges.operations import is_point_to_point
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.waits.collectives import operation_family
from hangdoctor.findings.hangs import at
from hangdoctor.findings.ranks.branches import differing_test
from hangdoctor.findings.ranks.sides import DECIDE_TOGETHER, Blame, Side, others
from hangdoctor.findings.wording import error
from hangdoctor.libraries.frames import find, user_frames
from hangdoctor.libraries.objects import variable
from hangdoctor.libraries.spec import Place
from hangdoctor.model.ranks import Deferred
from hangdoctor.model.report import Fix

_POST_BOTH = Fix(
    "post both halves before waiting for either:",
    "for work in dist.batch_isend_irecv([P2POp(isend, out, peer), P2POp(irecv, into, peer)]): work.wait()",
)
_LOG_ALIKE = (
    Fix("make this call on every rank, with the same names in the same order; a rank with no value can log a zero."),
    Fix("log one rank's own value, which needs no collective:", "self.log(name, value, rank_zero_only=True)"),
)
_READ_ALIKE = Fix(
    "it is reduced when first read, and a progress bar reads on rank 0 only. Read it on all ranks before your own "
    "collective:",
    "self.trainer.callback_metrics",
)


def second_thread(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a group that a background thread uses beside the training loop."""
    groups = {side.collective.group for side in sides if side.collective and not side.in_background}
    shares = (side for side in sides if side.in_background and side.collective and side.collective.sequence)
    if not (side := next((side for side in shares if side.collective and side.collective.group in groups), None)):
        return None
    reason = "Calls are paired by their order within a group, and two threads reach theirs in any order."
    own_group = 'group = dist.new_group(backend="gloo")  # pass it as process_group= or group='
    fixes = [Fix("give the background work a group of its own, made once on every rank:", own_group)]
    fixes.append(Fix("wait for that work to finish before the next collective."))
    return Blame(side, [reason], fixes, summary="a background thread and the training loop use one process group.")


def unpaired(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a send or a receive whose other half never comes."""
    halves = [(side, side.collective) for side in sides if side.collective and is_point_to_point(side.collective)]
    if not halves:
        return None
    side, kinds = halves[0][0], {operation_family(entry.operation) for _, entry in halves}
    waiting = {process.rank for half, _ in halves for process in half.processes}
    if len(kinds) > 1 or not all(entry.members and entry.members[0] in waiting for _, entry in halves):
        fix = Fix("pair every send() with a recv() on its peer, as often and in the same order.")
        reason = f"The other half of this {side.name} never comes."
        if test := differing_test(graph, sides, side):
            on_both = Fix("run this on both ranks, and keep only what one of them needs under the `if`.")
            return Blame(side, [reason, test[1]], [on_both, fix], then=[test[0]])
        return Blame(side, [reason], [fix])
    first, second = ("send", "recv") if "send" in kinds else ("recv", "send")
    reason = f"Each of them calls {first}() first, which does not return until its peer has called {second}()."
    fix = Fix(f"swap the order on one rank of each pair, such as the odd one: {second}() first, then {first}().")
    return Blame(side, [reason], [fix, _POST_BOTH], summary=f"ranks wait for each other in {first}.")


def handled_error(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a collective that only the ranks in an exception's handler make."""
    handling = {side: side.node and side.node.thread.handling for side in sides}
    for side, failure in handling.items():
        if failure and not any(handling[other] for other in others(sides, side)):
            raised = graph.user_location(failure.frames)
            reason = f"Only {side.who} came here, while handling {error(failure)}, raised{at(raised)}."
            return Blame(side, [reason], [DECIDE_TOGETHER], then=[raised])
    return None


def deferred(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a collective that a framework issues for a line which ran earlier."""
    if not (issuing := [side for side in sides if find(side.frames, Place.ISSUES_DEFERRED)]):
        return None
    for side in issuing:
        theirs = {asked.name for other in others(sides, side) for asked in other.processes[0].deferred}
        # One request too many is paired with the others' next, so the wait may come at a later one.
        if asked := next((asked for asked in side.processes[0].deferred if asked.name not in theirs), None):
            return _of_request(graph, side, asked, f"Only {side.who} logged `{asked.name}`")
    for side in issuing:
        metric = variable(side.frames, "result_metric")
        if asked := next((a for a in side.processes[0].deferred if metric and a.address == metric.address), None):
            found = _of_request(graph, side, asked, f"This collective of {side.who} is for `{asked.name}`, logged")
            is_conditional = any(frame.guards for frame in user_frames(asked.frames)[:1])
            return found._replace(fixes=[*_LOG_ALIKE, _READ_ALIKE] if is_conditional else [_READ_ALIKE, *_LOG_ALIKE])
    return None


def _of_request(graph: WaitGraph, side: Side, asked: Deferred, opening: str) -> Blame:
    line = graph.user_location(asked.frames)
    guards = [graph.location_of(f.file, g.line, f.function) for f in user_frames(asked.frames)[:1] for g in f.guards]
    under = f", under `{guards[0].source}`" if guards else ""
    reason = f"{opening}{at(line)}{under}. The framework reduces it across the ranks later."
    return Blame(side, [reason], _LOG_ALIKE, first=[line, *guards[:1]])
