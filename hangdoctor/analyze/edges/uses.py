"""What a thread's code does to locks and queues, and whether that is to the resource that another waits on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.types import identity
from hangdoctor.libraries.frames import function_of
from hangdoctor.libraries.objects import resource_type
from hangdoctor.model.frames import Call, Frame, SourceFile, Use, Value
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.model.waits import Op, ResourceId


class Access(NamedTuple):
    """A call in a thread's code."""

    file: str
    call: Call
    # None where the receiver could not be read.
    resource: ResourceId | None
    # The most that it can show. It is less where the function is known by its bare name only, as in older snapshots.
    basis: Basis = Basis.REACHABLE
    value: Value | None = None


def accesses(snapshot: Snapshot, node: Node, methods: Collection[str]) -> Iterator[Access]:
    """Yield the calls of some methods, anywhere in the functions that a thread runs or ran, and in their helpers."""
    return (access for access in _accesses(snapshot, node) if access.call.method in methods)


def own_calls(snapshot: Snapshot, frame: Frame) -> list[Call]:
    """Return the coordinating calls in the text of one of the user's functions."""
    calls = snapshot.sources.get(frame.file, SourceFile()).calls
    if frame.function_line is None or any(call.function_line is None for call in calls):
        return [call for call in calls if call.function == function_of(frame)]
    return [call for call in calls if call.function_line == frame.function_line]


def as_access(node: Node, frame: Frame, call: Call, basis: Basis = Basis.REACHABLE) -> Access | None:
    """Return a call of a frame with its receiver, or None if that is nothing that one waits on."""
    value = frame.values.get(call.receiver)
    return (
        None
        if value and not resource_type(value)
        else Access(frame.file, call, identity(node.process, value), basis, value)
    )


def is_about(waiter: Node, awaited: ResourceId | None, other: Node, access: Access) -> Basis | None:
    """Return how it is known that another thread's call is on the awaited resource, or None if it is not."""
    if awaited and access.resource:
        if _is_other_condition(waiter, access):
            return None
        same_space = other.process is waiter.process or awaited.is_shared
        return access.basis if access.resource == awaited and same_space else None
    label, receiver = waiter.resource.label, access.call.receiver
    if label and label == receiver and any(frame.file == access.file for frame in waiter.frames):
        return Basis.SOURCE
    return Basis.GUESS if are_spelled_alike(label, receiver) else None


def are_spelled_alike(one: str, other: str) -> bool:
    """The last resort for an object that could not be read: `self._jobs[0]` may be `jobs`."""
    return bool(one) and last_name(one) == last_name(other)


def last_name(expression: str) -> str:
    return expression.removesuffix(".get_lock()").partition("[")[0].rpartition(".")[2].strip("_").lower()


def _is_other_condition(waiter: Node, access: Access) -> bool:
    """Conditions that share a lock have one id, but notifying one does not wake those who wait on another."""
    own, theirs = waiter.resource.value, access.value
    return bool(waiter.op is Op.SIGNAL and own and theirs and "lock" in own.fields and own.address != theirs.address)


def _accesses(snapshot: Snapshot, node: Node) -> Iterator[Access]:
    for frame in node.frames:
        if frame.uses is not None:
            yield from map(_of_use, frame.uses)
        elif frame.user:
            for call in own_calls(snapshot, frame):
                basis = Basis.SOURCE if call.function_line is None else Basis.REACHABLE
                yield from filter(None, [as_access(node, frame, call, basis)])
    if node.gone and node.gone.what == "process" and node.process.uses is not None:
        yield from map(_of_use, node.process.uses)
    elif node.gone:
        yield from _of_target(snapshot, node, node.gone.target.rpartition(".")[2])


def _of_use(use: Use) -> Access:
    return Access(use.file, use.call, ResourceId.parse(use.resource), value=use.value)


def _of_target(snapshot: Snapshot, node: Node, target: str) -> Iterator[Access]:
    """Yield the calls of the function that a thread or process was started on, if none of its frames is of that."""
    if not target or target in map(function_of, node.user_frames):
        return
    scope = node.process.scope if node.thread.main else None
    for file, source in snapshot.sources.items():
        for call in source.calls:
            if (file, call.function_line) == (scope.file, scope.first_line) if scope else call.function == target:
                yield Access(file, call, None)
