"""Mismatches that come from ranks which went round the training loop unequally often."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import at
from hangdoctor.findings.ranks.branches import UNWRAPPED
from hangdoctor.findings.ranks.sides import DECIDE_TOGETHER, SAME_CALLS, Blame, Side, others
from hangdoctor.findings.wording import ranks
from hangdoctor.libraries.frames import find, is_at, package_of, user_frames
from hangdoctor.libraries.known.torch import NO_GRADIENT_BLOCKS
from hangdoctor.libraries.objects import flags_in
from hangdoctor.libraries.spec import Place
from hangdoctor.model.dataloader import Loader
from hangdoctor.model.frames import Branch, Frame
from hangdoctor.model.report import Fix, Location
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import ResourceType

_JOIN = Fix("let ranks that run out of data stand in for their collectives:", "with model.join():")
_NEVER_SKIP = Fix("never skip backward() on one rank alone. Let the ranks agree, and all skip:", DECIDE_TOGETHER.code)
_EVEN = Fix("give every rank the same number of batches, as DistributedSampler does for a dataset with a length.")
_UNEVEN = "the ranks have different numbers of batches."
_COUNTS_SHOWN, _EXITS_SHOWN = 4, 3


class _Loop(NamedTuple):
    frame: Frame
    line: int


class _Count(NamedTuple):
    """How far two sides have got, by the loader in which they differ, or without one by optimizer steps."""

    ahead: int
    behind: int
    own: Loader | None = None
    theirs: Loader | None = None


def out_of_data(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a side whose loader ran out before another's. Where it went from there does not matter."""
    return left_the_loop(graph, sides, must_have_run_out=True)


def left_the_loop(graph: WaitGraph, sides: list[Side], *, must_have_run_out: bool = False) -> Blame | None:
    """Explain a side that has left a loop after fewer turns than another, which is still in it."""
    for stayer in sorted(sides, key=lambda side: not side.in_model):
        for leaver in reversed(others(sides, stayer)):
            loop, count = _loop_left(stayer, leaver), _count(graph, stayer, leaver)
            if loop is None or leaver.in_background or _is_still_in_step(leaver, count):
                continue
            if must_have_run_out and not (count.theirs and count.theirs.ran_out):
                continue
            if flagged := _by_flag(graph, stayer, leaver, loop):
                return flagged
            # One that is an epoch further on has passed the place where the other stands.
            same_epoch = not (count.own and count.theirs) or count.own.epochs <= count.theirs.epochs
            # A step is counted only once it is over.
            is_behind = count.ahead > count.behind if count.own else count.ahead >= count.behind > 0 and stayer.in_ddp
            if is_behind and same_epoch:
                return _by_count(graph, sides, stayer, leaver, loop, count)
    return None


def extra_call(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a collective that one side makes and another, which goes on training, has not."""
    if not (pair := _ddp_and_other(sides)):
        return None
    ddp, other = pair
    is_rank_zero = [process.rank for process in ddp.processes] == [0]
    if ddp.call.type is ResourceType.DDP_FORWARD and is_rank_zero and not _trains(ddp):
        reason = "Only rank 0 calls the DDP model here, where nothing is trained, so that side is probably wrong."
        return Blame(ddp, [reason], [UNWRAPPED])
    count = _count(graph, ddp, other)
    if count.own and count.theirs and count.own.epochs > count.theirs.epochs:
        reason = f"Only {other.who} came to this {other.name}; {ddp.who} went on to the next epoch."
        return Blame(other, [reason], [SAME_CALLS])
    if _loops(ddp) and not _loop_left(ddp, other):
        return Blame(other, [f"All are inside the loop, but only {other.who} came to this {other.name}."], [SAME_CALLS])
    return None


def skipped_backward(graph: WaitGraph, sides: list[Side]) -> Blame | None:
    """Explain a side that has made fewer backward() calls, for no reason that the counts show."""
    if not (pair := _ddp_and_other(sides)):
        return None
    ddp, other = pair
    loop, count = next(iter(_loops(ddp)), None), _count(graph, ddp, other)
    skips = _jumps(graph, loop, [b for b in loop.frame.branches if b.jump == "continue"]) if loop else []
    where = [f"The loop skips a turn at `{skips[0].source}`{at(skips[0])}."] if skips else []
    lines = [*skips[:1], _location(graph, loop)]
    if count.own and count.behind >= count.ahead > 0:
        reason = f"With no fewer batches, {other.who} made fewer backward() calls: one was probably skipped."
        return Blame(other, [reason, *where], [_NEVER_SKIP, _JOIN], then=lines)
    if any(one.frame.user and _loop_left(other, ddp) == one for one in _loops(other)):
        # It may be the other that is behind, in a loop of its own.
        return None
    reason = f"Fewer backward() calls were made by {other.who}: uneven batches, a skipped one, or an early exit."
    return Blame(other, [reason, *where], [_NEVER_SKIP, _JOIN] if skips else [_JOIN, _NEVER_SKIP], then=lines)


def _ddp_and_other(sides: list[Side]) -> tuple[Side, Side] | None:
    ddp = next((side for side in sides if side.in_ddp), None)
    other = next((side for side in reversed(sides) if not side.in_ddp), None)
    return (ddp, other) if ddp and other else None


def _trains(side: Side) -> bool:
    """Return whether a side's call is in a loop or a framework's training step, with gradients on."""
    frames = user_frames(side.frames)
    no_grad = any(NO_GRADIENT_BLOCKS.intersection(frame.contexts) for frame in frames)
    repeats = any(frame.loops for frame in frames) or find(side.frames, Place.TRAINING_STEP)
    return bool(repeats) and not no_grad and not find(side.frames, Place.WITHOUT_GRADIENTS)


def _loops(side: Side) -> list[_Loop]:
    """Return the loops around a side's call, innermost first, less those inside the model or inside torch."""
    inside = [n for n, f in enumerate(side.frames) if is_at(f, Place.CALLS_MODULE) or is_at(f, Place.BACKWARD)]
    outer = side.frames[inside[-1] :] if inside else side.frames
    return [_Loop(frame, loop.line) for frame in outer if package_of(frame) != "torch" for loop in frame.loops]


def _loop_left(stayer: Side, leaver: Side) -> _Loop | None:
    theirs = {(frame.file, loop.line) for frame in leaver.frames for loop in frame.loops}
    loops = _loops(stayer)[:1] if stayer.in_model else _loops(stayer)
    return next((loop for loop in reversed(loops) if (loop.frame.file, loop.line) not in theirs), None)


def _is_still_in_step(side: Side, count: _Count) -> bool:
    """Return whether a side is inside the `for` over its loader."""
    start = count.theirs.iterated_at[:1] if count.theirs else ()
    return any((frame.file, frame.line) in [(one.frame.file, one.line) for one in _loops(side)] for frame in start)


def _loaders(graph: WaitGraph, process: Process) -> dict[Hashable, Loader]:
    """Return a rank's loaders, by what is equal for the same loader on another rank."""
    found: dict[Hashable, Loader] = {}
    for loader in (loader for loader in graph.snapshot.loaders if loader.pid == process.pid):
        place = loader.dataset, *((frame.file, frame.line) for frame in loader.made_at[:1])
        found[place, sum(key[0] == place for key in found if isinstance(key, tuple))] = loader
    return found


def _count(graph: WaitGraph, stayer: Side, leaver: Side) -> _Count:
    own, theirs = _loaders(graph, stayer.processes[0]), _loaders(graph, leaver.processes[0])
    pairs = [(own[key], theirs[key]) for key in own if key in theirs]
    for one, other in sorted(pairs, key=lambda pair: pair[0].batches <= pair[1].batches)[:1]:
        return _Count(one.batches, other.batches, one, other)
    ahead, behind = (sum(thread.counters.steps for thread in side.processes[0].threads) for side in (stayer, leaver))
    return _Count(ahead, behind)


def _by_flag(graph: WaitGraph, stayer: Side, leaver: Side, loop: _Loop) -> Blame | None:
    own, theirs = flags_in((loop.frame,)), flags_in(leaver.frames)
    for branch in (branch for branch in loop.frame.branches if branch.ends_loop):
        for name in (name for name in branch.operands if name in own and name in theirs and own[name] != theirs[name]):
            test = graph.location_of(loop.frame.file, branch.line, loop.frame.function)
            setters = (flag.frame for side in (leaver, stayer) for flag in side.state.flags if flag.name == name)
            line = next((graph.location(frame) for frame in setters if frame), None)
            reason = f"`{name}` is {theirs[name]} on {leaver.who}, and {own[name]} on {stayer.who}."
            reason += f" It ends the loop{at(test)}" + (
                f", and the first line that can set it is{at(line)}." if line else "."
            )
            summary = f"{leaver.who} left the training loop alone."
            return Blame(leaver, [reason], [DECIDE_TOGETHER], first=[test, line], summary=summary)
    return None


def _by_count(
    graph: WaitGraph, sides: list[Side], stayer: Side, leaver: Side, loop: _Loop, count: _Count
) -> Blame | None:
    exits = _jumps(graph, loop, [branch for branch in loop.frame.branches if branch.ends_loop])
    ran_out = bool(count.theirs and count.theirs.ran_out)
    if exits and not ran_out:
        turns = f"{count.behind} {'batches, though its loader had more' if count.theirs else 'steps'}"
        ways = " or ".join(f"`{line.source}`{at(line)}" for line in exits[:_EXITS_SHOWN])
        reason = f"{leaver.who.capitalize()} left the loop after {turns}. It can end at {ways}."
        return Blame(leaver, [reason], [DECIDE_TOGETHER], then=exits[:_EXITS_SHOWN])
    if not (count.own and count.theirs):
        # With no branch in the loop, only its data can have ended it.
        if not loop.frame.user or any(branch.loop == loop.line for branch in loop.frame.branches):
            return None
        reason = f"Uneven data: the loop of {leaver.who} ended after {count.behind} steps, and {stayer.who} has more."
        return Blame(leaver, [reason], [_EVEN, _JOIN], then=[_location(graph, loop)], summary=_UNEVEN)
    ending = f"the loader of {leaver.who} ran out" if ran_out else f"{leaver.who} left the loop"
    epochs = f" in {count.theirs.epochs} epochs" if count.theirs.epochs > 1 else ""
    reasons = [f"Uneven batches: {stayer.who} got {count.ahead} so far, and {ending} after {count.behind}{epochs}."]
    made = graph.user_location(count.theirs.made_at)
    reasons += [f"That loader is made{at(made)}; its dataset is {count.theirs.dataset}."] if made else []
    reasons += _all_counts(graph, sides, count.theirs)
    limit = stayer.spelled("evaluation limit" if find(stayer.frames, Place.EVALUATION_LOOP) else "training limit")
    limit = ("itertools.islice(loader, {})" if loop.frame.user else limit).format("N" if epochs else count.behind)
    fixes = [_EVEN, Fix("end the epoch at the smallest count on every rank" + (":" if limit else "."), limit)]
    fixes += [_JOIN] if stayer.in_ddp and loop.frame.user else []
    # Under a framework every side stands at the user's one `fit()`.
    first, then = ([], [_location(graph, loop), made]) if loop.frame.user else ([made], [])
    return Blame(leaver, reasons, fixes, first, then, summary=_UNEVEN)


def _all_counts(graph: WaitGraph, sides: list[Side], loader: Loader) -> list[str]:
    """Return a line with every rank's count, where the two that are told of do not cover them."""
    by_count: dict[int, list[Process]] = defaultdict(list)
    for process in (process for side in sides for process in side.processes):
        same = (one for one in _loaders(graph, process).values() if one.made_at[:1] == loader.made_at[:1])
        for own in list(same)[:1]:
            by_count[own.batches].append(process)
    told = "; ".join(f"{count} on {ranks(by_count[count])}" for count in sorted(by_count)[:_COUNTS_SHOWN])
    return [f"Batches so far: {told}."] if len(by_count) > 2 else []


def _jumps(graph: WaitGraph, loop: _Loop, branches: list[Branch]) -> list[Location]:
    frame = loop.frame
    return [
        graph.location_of(frame.file, branch.line, frame.function) for branch in branches if branch.loop == loop.line
    ]


def _location(graph: WaitGraph, loop: _Loop | None) -> Location | None:
    return graph.location_of(loop.frame.file, loop.line, loop.frame.function) if loop and loop.frame.user else None
