"""Mismatches that come from an `if` which the ranks took differently."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import at
from hangdoctor.findings.ranks.sides import DECIDE_TOGETHER, Blame, Side, others
from hangdoctor.libraries.frames import find, function_of, is_at, user_frames
from hangdoctor.libraries.objects import flags_in
from hangdoctor.libraries.registry import FLAG_SETTERS, FLAGS, RANK_NAMES
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame, Value
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.waits import ResourceType

_EVERY_RANK = Fix("call it on every rank, and keep only the printing or saving under the `if`.")
UNWRAPPED = Fix("to evaluate on one rank, go round DDP, whose forward() broadcasts buffers:", "model.module(inputs)")
_SAME_METRIC = Fix("give it a metric that is equal on all ranks: compute that from gathered predictions only.")
_FRAMEWORK_FLAGS = {name for paths in FLAGS.values() for name in paths}
# Where a value alone is too weak a sign that a test is about the rank.
_SPELLED_LIKE_RANK = re.compile(r"(?i)rank|main|master|primary|chief|leader|zero")


class Condition(NamedTuple):
    """The outcome of a test, which a side's place in the source shows. `past`: the test's jump was not taken."""

    frame: Frame
    line: int
    arm: Literal["body", "else", "past"]
    # What the test compares for equality or takes as true, and all that it reads.
    operands: tuple[str, ...]
    reads: tuple[str, ...]

    def location(self, graph: WaitGraph) -> Location:
        return graph.location_of(self.frame.file, self.line, self.frame.function)


def framework_flag(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a flag of a framework's loop that the user's code has set on some ranks only."""
    for side in sides:
        for flag in side.state.flags:
            unset = [other for other in others(sides, side) if flags_in(other.frames).get(flag.name) is False]
            # The framework sets these too, at steps that the other ranks may just not have reached.
            if unset and flag.frame and flag.name in _FRAMEWORK_FLAGS:
                line = graph.location(flag.frame)
                callback = next((c.method for c in flag.frame.calls if c.method in FLAG_SETTERS.get(flag.name, ())), "")
                reason = f"`{flag.name}` is set on {side.who} and not on {unset[0].who}."
                setter = f"{callback} decides that on each rank" if callback else "The first line that can set it is"
                reason += f" {setter}{at(line)}."
                summary = f"`{flag.name}` was set on {side.who} alone."
                return Blame(side, [reason], [_SAME_METRIC if callback else DECIDE_TOGETHER], [line], summary=summary)
    return None


def rank_test(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a collective that stands under a test of the rank."""
    for side in reversed(sides):
        if (wrapper := find(side.frames, Place.ON_ONE_RANK)) and all(
            wrapper not in o.frames for o in others(sides, side)
        ):
            wrapped = side.frames[max(side.frames.index(wrapper) - 1, 0)]
            reason = f"`{function_of(wrapped)}` is decorated to run on rank 0 only, and issues a collective."
            return Blame(side, [reason], [Fix("take the decorator off, or move the collective out of that function.")])
    tests = [(side, test) for side in reversed(sides) for test in _own_conditions(sides, side) if _of_rank(side, test)]
    if not tests:
        return None
    side, test = min(tests, key=lambda pair: pair[1].arm != "body")
    line = test.location(graph)
    reason = f"Only {side.who} {_took(test, line)}, so that side is probably wrong."
    fixes = [UNWRAPPED if side.call.type is ResourceType.DDP_FORWARD else _on_every_rank(side)]
    is_named = any(map(_SPELLED_LIKE_RANK.search, test.operands)) or any(map(_is_rank_name, test.operands))
    return Blame(side, [reason], fixes if is_named else [DECIDE_TOGETHER, *fixes], then=[line])


def other_branch(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a collective that stands under a test which came out differently elsewhere."""
    found: list[tuple[bool, bool, bool, int, Side, Condition]] = []
    for side in reversed(sides):
        for test in _own_conditions(sides, side):
            is_opposed = any(_is_opposed(test, other) for other in others(sides, side))
            # The calls of a model stand under all sorts of tests, and the other side is outside most of them.
            if is_opposed or (test.arm != "past" and not side.in_model) or _differences(sides, side, test):
                found.append((not is_opposed, side.in_model, test.arm != "body", len(found), side, test))
    if not found:
        return None
    *_, side, test = min(found)
    line = test.location(graph)
    reasons = [f"Only {side.who} {_took(test, line)}.", *_differences(sides, side, test)[:1]]
    return Blame(side, reasons, [DECIDE_TOGETHER, _on_every_rank(side)], then=[line])


def differing_test(graph: WaitGraph, sides: list[Side], side: Side) -> tuple[Location, str] | None:
    """Return a test, not of the rank, that one side got past with an operand which differs elsewhere."""
    for test in _own_conditions(sides, side):
        if not any(map(_SPELLED_LIKE_RANK.search, test.reads)) and (told := _differences(sides, side, test)):
            return test.location(graph), f"Only {side.who} {_took(test, test.location(graph))}: {told[0]}"
    return None


def _conditions(side: Side) -> Iterator[Condition]:
    """Yield the outcomes that led to a side's collective, innermost first."""
    for frame in user_frames(side.frames):
        tests = {branch.line: branch for branch in frame.branches if branch.kind == "if"}
        for guard in frame.guards:
            reads = tests[guard.line].operands if guard.line in tests else guard.operands
            yield Condition(frame, guard.line, "body", guard.operands, reads)
        for test in reversed(tests.values()):
            skips_line = test.jump == "return" or (test.jump and test.loop in [loop.line for loop in frame.loops])
            if 0 < test.else_line <= frame.line <= test.end:
                yield Condition(frame, test.line, "else", test.operands, test.operands)
            elif test.end < frame.line and skips_line:
                yield Condition(frame, test.line, "past", test.operands, test.operands)


def _own_conditions(sides: list[Side], side: Side) -> list[Condition]:
    shared = {(test.frame.file, test.line, test.arm) for other in others(sides, side) for test in _conditions(other)}
    found = (test for test in _conditions(side) if (test.frame.file, test.line, test.arm) not in shared)
    # A thread of its own has no frame below `if __name__ == "__main__":`.
    return [test for test in found if "__name__" not in test.operands]


def _is_opposed(test: Condition, other: Side) -> bool:
    return any((theirs.frame.file, theirs.line) == (test.frame.file, test.line) for theirs in _conditions(other))


def _took(test: Condition, line: Location) -> str:
    return f"took the `else` of `{line.source}`" if test.arm == "else" else f"got past `{line.source}`"


def _differences(sides: list[Side], side: Side, test: Condition) -> list[str]:
    """Return a sentence for each operand that is true, or None, on only one side. A number may just have moved on."""
    function = test.frame.file, test.frame.function_line
    frames = [
        (o, f) for o in others(sides, side) for f in user_frames(o.frames) if (f.file, f.function_line) == function
    ]
    return [
        f"`{name}` is {own} on {side.who}, and {theirs} on {other.who}."
        for name in test.reads
        for other, frame in frames[:1]
        if (own := _truth(test.frame.values.get(name))) and (theirs := _truth(frame.values.get(name))) and own != theirs
    ]


def _truth(value: Value | None) -> str:
    if value is None:
        return ""
    return str(bool(value.number)) if value.type == "bool" else "None" if value.type == "NoneType" else "not None"


def _on_every_rank(side: Side) -> Fix:
    """Return the fix for a call that some ranks make. A library's call may be the saving that one would keep there."""
    if side.collective and side.collective.operation == "new_group":
        return Fix("call new_group() for every group on every rank, also those that are no members, in one order.")
    depth = next((depth for depth, frame in enumerate(side.frames) if frame.user), 0)
    if side.name == "barrier" and depth and any(call.method == "barrier" for call in side.frames[depth].calls):
        return Fix("have every rank call this barrier: move it out of the `if`, or add the one that the others lack.")
    is_plain = not depth or any(is_at(frame, Place.COLLECTIVE_API) for frame in side.frames[max(depth - 2, 0) : depth])
    if is_plain:
        return _EVERY_RANK
    inside = {function_of(frame) for frame in side.frames[:depth]}
    calls = side.frames[depth].calls
    methods = [call for call in calls if call.receiver]
    # A decorator may hide the function's name from the stack.
    call = next((call for call in calls if call.method in inside), methods[0] if len(methods) == 1 else None)
    name = f"`{'.'.join(filter(None, (call.receiver, call.method)))}()`" if call else "this line"
    return Fix(f"run {name} on every rank: it is itself a collective, so no rank may skip it.")


def _is_rank_name(operand: str) -> bool:
    return operand.removesuffix("()").rpartition(".")[2] in RANK_NAMES


def _of_rank(side: Side, test: Condition) -> bool:
    """Return whether an operand is a library's name for the rank, has the rank's value, or is a flag of rank 0."""
    rank = side.processes[0].rank
    if test.arm == "past" and side.in_model:
        # It is the side that jumped, and so did not train, that is wrong.
        return False
    for operand in test.operands:
        if _is_rank_name(operand):
            return True
        value = test.frame.values.get(operand)
        if value is None or value.number is None or not (test.arm == "body" or _SPELLED_LIKE_RANK.search(operand)):
            continue
        if (rank == 0 and bool(value.number)) if value.type == "bool" else value.number == rank:
            return True
    return False
