"""Tells where the sides of a mismatch stand: one below the other, or as a cycle where they wait in several groups."""

from __future__ import annotations

from hangdoctor.analyze.edges.operations import is_point_to_point
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.ranks.sides import Side, others
from hangdoctor.findings.wording import of_group, ranks, resource
from hangdoctor.libraries.frames import is_third_party, package_of
from hangdoctor.model.report import Step
from hangdoctor.model.waits import Op

_SIDES_SHOWN, _LONGEST_CYCLE = 4, 8


def shown_sides(sides: list[Side], wrong: Side | None) -> list[Side]:
    """Return the largest sides, and last the one that is blamed."""
    return [side for side in sides if side is not wrong][: _SIDES_SHOWN - bool(wrong)] + ([wrong] if wrong else [])


def side_steps(graph: WaitGraph, sides: list[Side], wrong: Side | None, verb: str) -> list[Step]:
    shown = shown_sides(sides, wrong)
    steps = [
        Step(0, _told(side, sides, verb), graph.user_location(side.frames), cause=side is wrong or not wrong)
        for side in shown
    ]
    if len(sides) > len(shown):
        steps.insert(-1, Step(0, f"other ranks stand at {len(sides) - len(shown)} more places"))
    return steps


def cycle_steps(graph: WaitGraph, start: Node) -> list[Step]:
    """Return the ranks that wait for each other in turn, each in another group. Nothing if that is not how it is."""
    path = [start]
    while (node := next(iter(graph.blockers(path[-1])), None)) and node.op is Op.COLLECTIVE and node not in path:
        path.append(node)
    cycle = path[path.index(node) :] if node in path else []
    groups = {one.wait.collective.group for one in cycle if one.wait.collective and one.wait.collective.sequence}
    if not 1 < len(groups) == len(cycle) <= _LONGEST_CYCLE:
        return []
    steps = []
    for depth, one in enumerate(cycle):
        name = ranks([one.process])
        text = f"for {name}, which waits in {resource(one)}" if depth else f"{name} waits in {resource(one)}"
        steps.append(Step(depth, text, graph.user_location(one.frames)))
    return [*steps, Step(len(steps), f"for {ranks([cycle[0].process])} again", cause=True)]


def routes(sides: list[Side]) -> list[str]:
    """Under a framework all sides stand at the user's one `fit()`, and only its own functions tell them apart."""
    found = []
    for side in sides if sides[1:] else ():
        theirs = {frame.function for other in others(sides, side) for frame in other.frames}
        frames = (
            frame for frame in side.frames if frame.user or (is_third_party(frame) and package_of(frame) != "torch")
        )
        if own := [frame.function for frame in frames if frame.function not in theirs and "<" not in frame.function]:
            route = own if len(own) <= 3 else [*own[:2], "…", own[-1]]
            found.append(f"For {side.who}, the call comes from {' < '.join(route)}.")
    return found


def _told(side: Side, sides: list[Side], verb: str) -> str:
    entry, several = side.collective, bool(side.processes[1:])
    if entry is None:
        return f"{side.who} {'have' if several else 'has'} ended"
    subject = f"a background thread of {side.who}" if side.in_background else side.who
    ending = "s" if verb == "wait" and (side.in_background or not several) else ""
    text = f"{subject} made {side.name}" if entry.finished and side.node else f"{subject} {verb}{ending} in {side.name}"
    text += "" if entry.sequence is None else f" #{entry.sequence}"
    if entry.sizes and any(other.name == side.name for other in others(sides, side)):
        text += f" of size {entry.sizes}"
    if several and is_point_to_point(entry):
        return text
    is_ambiguous = len({s.collective.group for s in sides if s.collective and s.collective.group}) > 1
    return text + (of_group(entry) or (f" of group {entry.group}" if entry.sequence and is_ambiguous else ""))
