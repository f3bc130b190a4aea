"""Every thread of a job, with those that stand at the same place merged into one."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal

from hangdoctor.analyze.job import Job
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.model.report import Finding, Stack, StackFrame
from hangdoctor.rules.phrases import doing, who


def merged_stacks(job: Job, cause: Finding | None) -> tuple[Stack, ...]:
    if job.snapshot.watch.verdict == "ok" or not job.census.live:
        return ()
    groups: dict[Hashable, list[Node]] = {}
    for node in dict.fromkeys((*job.chain, *job.census.live)):
        frames = tuple((frame.file, frame.line) for frame in node.thread.frames or node.frames)
        unnamed = (
            () if frames else (node.role is not Role.NATIVE and node.process.command[:1], node.gone and node.gone.what)
        )
        groups.setdefault((node.role, node.kind, frames, unnamed), []).append(node)
    position = {node: index for index, group in enumerate(groups.values()) for node in group}
    return tuple(
        Stack(
            who(job, group) if len(group) > 1 or group[0].thread.main else _in_process(job, group[0]),
            len(group),
            doing(job, group[0], len(group)),
            tuple(StackFrame(job.location(f), f.user) for f in group[0].thread.frames or group[0].frames),
            tuple(sorted({node.process.pid for node in group if node.process.pid > 0})),
            _part(job, group, cause),
            all(node.at_rest for node in group),
            tuple(sorted({position[other] for node in group if node in job.chain for other in job.parties(node)})),
        )
        for group in groups.values()
    )


def _in_process(job: Job, node: Node) -> str:
    return who(job, [node]) + (f" of {node.process.pid}" if node.process.pid > 0 else "")


def _part(job: Job, group: list[Node], cause: Finding | None) -> Literal["cause", "victim", "bystander"]:
    on_chain = [node for node in group if node in job.chain]
    if not on_chain:
        return "bystander"
    blamed = {(place.file, place.line) for place in cause.locations[:2]} if cause else set()
    for node in on_chain:
        place = job.user_location(node.frames)
        at_blamed_line = place is not None and (place.file, place.line) in blamed
        if cause and (node.gone.abnormal or at_blamed_line if node.gone else at_blamed_line and job.is_root(node)):
            return "cause"
    return "victim"
