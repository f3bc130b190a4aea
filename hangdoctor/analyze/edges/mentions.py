"""Whether a thread's code has to do with the resource that another waits on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import IntEnum

from hangdoctor.analyze.frames import function_of
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.objects import identity, last_name, noun_of
from hangdoctor.model.frames import Call, Frame
from hangdoctor.model.snapshot import Snapshot


class Match(IntEnum):
    """How sure it is that a call is about the awaited resource."""

    NO = 0
    # Only the method fits; the receiver could not be read.
    METHOD = 1
    NAME = 2
    IDENTITY = 3


def match(waiter: Node, key: str, other: Node, frame: Frame | None, call: Call) -> Match:
    """Compare the resource that `waiter` waits on, known as `key`, with the receiver of a call in another's frame."""
    value = frame.values.get(call.receiver) if frame else None
    if value and not noun_of(value):
        return Match.NO
    if key and (theirs := identity(other.process, value)):
        same_space = other.process is waiter.process or not key.startswith("object:")
        return Match.IDENTITY if theirs == key and same_space else Match.NO
    name = last_name(waiter.wait.name)
    return Match.NAME if name and name == last_name(call.receiver) else Match.METHOD


def calls_of(snapshot: Snapshot, node: Node, methods: Collection[str]) -> Iterator[tuple[str, Frame | None, Call]]:
    """Yield file, frame and call for some methods, anywhere in the user's functions that a node runs or ran."""
    for frame in node.user_frames:
        if source := snapshot.sources.get(frame.file):
            function = function_of(frame)
            yield from ((frame.file, frame, c) for c in source.calls if c.function == function and c.method in methods)
    target = node.gone.target.rpartition(".")[2] if node.gone else ""
    if target and target not in map(function_of, node.user_frames):
        for file, source in snapshot.sources.items():
            yield from ((file, None, c) for c in source.calls if c.function == target and c.method in methods)


def best_match(snapshot: Snapshot, waiter: Node, key: str, other: Node, methods: Collection[str]) -> Match:
    matches = (match(waiter, key, other, frame, call) for _, frame, call in calls_of(snapshot, other, methods))
    return max(matches, default=Match.NO)


def calls_named(snapshot: Snapshot, name: str, methods: Collection[str]) -> Iterator[tuple[str, Call]]:
    """Yield file and call for some methods on receivers of a name, in all of the user's files."""
    for file, source in snapshot.sources.items():
        for call in source.calls:
            if call.method in methods and last_name(call.receiver) == last_name(name):
                yield file, call
