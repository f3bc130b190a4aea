"""Every thread of a job, with those that stand at the same place merged into one."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.findings.hangs import started_at
from hangdoctor.findings.wording import doing, headcount, who
from hangdoctor.model.frames import Frame
from hangdoctor.model.report import Finding, Stack, StackFrame
from hangdoctor.model.waits import Role


def merged_stacks(graph: WaitGraph, cause: Finding | None) -> tuple[Stack, ...]:
    if graph.snapshot.watch.verdict == "ok" or not graph.index.live:
        return ()
    groups: dict[Hashable, list[Node]] = {}
    for node in dict.fromkeys((*graph.chain, *graph.index.live)):
        frames = tuple((frame.file, frame.line) for frame in node.thread.frames or node.frames)
        unnamed = (
            () if frames else (node.role is not Role.NATIVE and node.process.command[:1], node.gone and node.gone.what)
        )
        objects = node.library.objects if node.library else ()
        groups.setdefault((node.role, node.op, frames, unnamed, objects), []).append(node)
    culprits = _culprits(graph, cause)
    position = {node: index for index, group in enumerate(groups.values()) for node in group}
    return tuple(
        Stack(
            who(graph, group) if headcount(group) > 1 or group[0].thread.main else _in_process(graph, group[0]),
            headcount(group),
            doing(graph, group[0], headcount(group)),
            tuple(StackFrame(graph.location(f), f.user) for f in _frames(group[0])),
            tuple(sorted({node.process.pid for node in group if node.process.pid > 0})),
            _part(graph, group, culprits),
            all(node.idle for node in group),
            tuple(sorted({position[other] for node in group if node in graph.chain for other in graph.blockers(node)})),
        )
        for group in groups.values()
    )


def _frames(node: Node) -> tuple[Frame, ...]:
    """Return a thread's stack, with its native frames if any of them is a library's."""
    native = node.thread.native if node.library and node.library.objects else ()
    return (*native, *(node.thread.frames or node.frames))


def _in_process(graph: WaitGraph, node: Node) -> str:
    return who(graph, [node]) + (f" of {node.process.pid}" if node.process.pid > 0 else "")


def _culprits(graph: WaitGraph, cause: Finding | None) -> set[Node]:
    """Return the nodes at a finding's lines. One that is gone is more to blame than whoever waits for it."""
    blamed = {(place.file, place.line) for place in cause.locations[:3]} if cause else set()

    def is_at_blamed_line(node: Node) -> bool:
        own = [(f.file, line) for f in node.user_frames for line in (f.line, *(call.line for call in f.holds))]
        places = [*(graph.location_of(*place) for place in own), started_at(graph, node) if node.gone else None]
        return any(place and (place.file, place.line) in blamed for place in places)

    found = [node for node in graph.chain if is_at_blamed_line(node)]
    absent = {node for node in found if node.died or node.is_left_behind}
    return absent or {node for node in found if not node.gone and graph.is_root(node)}


def _part(graph: WaitGraph, group: list[Node], culprits: set[Node]) -> Literal["cause", "victim", "bystander"]:
    if not culprits.isdisjoint(group):
        return "cause"
    return "victim" if any(node in graph.chain for node in group) else "bystander"
