"""Steps have become several times slower than they were, and one line takes the difference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.ranks.profiles import by_line, count, may_wait
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.frames import find, function_of, short_path, user_frames
from hangdoctor.libraries.known.torch import NO_GRADIENT_BLOCKS
from hangdoctor.libraries.spec import Place
from hangdoctor.model.dataloader import Sample
from hangdoctor.model.frames import Frame
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.slowdown import FACTOR, Slowdown
from hangdoctor.model.units import duration, size

# The backward pass takes about two thirds of an ordinary step, so one line of the model must clearly take more.
_ORDINARY_SHARE = 0.72
# In standard errors.
_CLEAR = 1.7
_FEWEST_SAMPLES = 4
# A further line is worth naming if it takes this share of the time.
_NOTABLE_SHARE = 0.2
_GROWN_BYTES, _GROWN_SHARE = 50_000_000, 0.1
_NOUNS = {"step": "steps", "batch": "batches", "mark": "calls of progress()"}


class _Blame(NamedTuple):
    slowdown: Slowdown
    # The samples at each line that takes the time, the most first.
    lines: list[list[Sample]]

    def share(self, line: Sequence[Sample]) -> float:
        return count(line) / count(self.slowdown.samples or ())


def match(graph: WaitGraph) -> Finding | None:
    if graph.snapshot.watch.verdict == "hang":
        return None
    slow = [slowdown for slowdown in graph.snapshot.slowdowns if slowdown.own_factor >= FACTOR]
    # Nothing tells one loop's calls of progress() from the next one's, so a jump may be the job's next stage.
    slow = [slowdown for slowdown in slow if slowdown.unit != "mark" or slowdown.gradual]
    blames = [_Blame(slowdown, lines) for slowdown in slow if (lines := _lines_to_blame(slowdown))]
    if blames:
        return _finding(graph, max(blames, key=lambda blame: blame.share(blame.lines[0])))
    if unread := next((slowdown for slowdown in slow if slowdown.samples is None), None):
        summary = f"{_how_much(graph, unread)} The line is not known, for lack of stacks (see `hangdoctor check`)."
        return Finding(RULE.name, "possible", summary + _memory(unread), advice=True)
    return None


def _lines_to_blame(slowdown: Slowdown) -> list[list[Sample]]:
    """No stacks were taken earlier, but no line can have taken longer than the whole of a step did then."""
    samples = slowdown.samples or ()
    if (total := count(samples)) < _FEWEST_SAMPLES:
        return []
    candidates = [sample for sample in samples if not _is_expected(slowdown, sample)]
    beside_model = [sample for sample in candidates if not _runs_model(sample.frames)]
    if count(beside_model) >= total / 2 and _least_share(count(beside_model), total) > 1 / slowdown.factor:
        first, *others = sorted(by_line(beside_model).values(), key=count, reverse=True)
        return [first, *(line for line in others if count(line) >= _NOTABLE_SHARE * total)]
    # Otherwise the model has more to do, as with longer sequences or layers that were frozen.
    heaviest = max(by_line(candidates).values(), key=count, default=[])
    return [heaviest] if _least_share(count(heaviest), total) > _ORDINARY_SHARE else []


def _least_share(hits: int, total: int) -> float:
    """Return the lower end of Wilson's interval for a share of samples."""
    spread = _CLEAR * sqrt(hits * (total - hits) / total + _CLEAR**2 / 4)
    return (hits + _CLEAR**2 / 2 - spread) / (total + _CLEAR**2)


def _is_expected(slowdown: Slowdown, sample: Sample) -> bool:
    """Return whether a stack may be validation between quick steps, or a wait for a rank that is the slow one."""
    frames = sample.frames
    no_gradients = find(frames, Place.WITHOUT_GRADIENTS) or any(NO_GRADIENT_BLOCKS & {*f.contexts} for f in frames)
    evaluates = find(frames, Place.EVALUATION_LOOP) or (no_gradients and find(frames, Place.CALLS_MODULE))
    return bool(evaluates and not slowdown.timed_singly) or (slowdown.is_rank and may_wait(sample))


def _runs_model(frames: Sequence[Frame]) -> bool:
    # A framework runs the user's hooks inside the optimizer's step.
    called = _called_by_user(frames)
    return bool(find(frames, Place.CALLS_MODULE) or find(called, Place.BACKWARD) or find(called, Place.OPTIMIZER))


def _called_by_user(frames: Sequence[Frame]) -> Sequence[Frame]:
    return frames[: next((depth for depth, frame in enumerate(frames) if frame.user), len(frames))]


def _finding(graph: WaitGraph, blame: _Blame) -> Finding:
    slowdown, heaviest = blame.slowdown, max(blame.lines[0], key=lambda sample: sample.count).frames
    called = _called_by_user(heaviest)
    in_dataset = _dataset_line(graph, slowdown) if find(called, Place.LOADER) else None
    own = [graph.user_location(line[0].frames) or graph.location(line[0].frames[0]) for line in blame.lines]
    callers = [graph.location(frame) for frame in user_frames(heaviest)[1:3]]
    spent = f"About {duration(blame.share(blame.lines[0]) * slowdown.now.step_s)} of each"
    if find(called, Place.LOADER):
        where = f"{spent} is spent waiting for the DataLoader{', whose workers are at this line' * bool(in_dataset)}."
    else:
        where = f"{spent} goes to this line."
    total = count(slowdown.samples or ())
    evidence = [
        f"In {count(line)} of {total} samples, the training thread was at {place.file}:{place.line}."
        for line, place in zip(blame.lines, own, strict=True)
    ]
    if called and not find(called, Place.LOADER):
        evidence.append(f"Below that line it was most often in {function_of(called[0])} ({short_path(called[0])}).")
    if slowdown.queued_share >= _NOTABLE_SHARE:
        evidence.append(f"A busy machine explains at most {slowdown.queued_share:.0%} of a step's time.")
    return Finding(
        RULE.name,
        "likely",
        f"{_how_much(graph, slowdown)} {where}{_memory(slowdown)}",
        tuple(dict.fromkeys(filter(None, (in_dataset, *own, *callers)))),
        evidence=tuple(evidence),
        fixes=_fixes(slowdown, heaviest),
        advice=True,
    )


def _dataset_line(graph: WaitGraph, slowdown: Slowdown) -> Location | None:
    """Return the user's line at which a process's workers were most often seen while it was starved."""
    seen = Counter[Location | None]()
    for loader in graph.snapshot.loaders:
        if loader.pid == slowdown.pid and loader.workers and loader.starvation:
            for sample in loader.starvation.samples:
                seen[graph.user_location(sample.frames)] += sample.count
    return next((line for line, _ in seen.most_common() if line), None)


def _how_much(graph: WaitGraph, slowdown: Slowdown) -> str:
    before, noun = slowdown.before, _NOUNS[slowdown.unit]
    since = f"since {'call' if slowdown.unit == 'mark' else slowdown.unit} {before.count:,}"
    if started_at := graph.snapshot.watch.started_at:
        since += f", {duration(max(before.at - started_at, 0))} into the run,"
    return (
        f"{since} {noun} have {'gradually' if slowdown.gradual else 'suddenly'} become {slowdown.factor:.0f} times "
        f"slower: {duration(slowdown.now.step_s)} each, against {duration(before.step_s)} before."
    )


def _has_grown(slowdown: Slowdown) -> bool:
    before, now = slowdown.before.memory, slowdown.now.memory
    return bool(before) and now - before >= max(_GROWN_BYTES, _GROWN_SHARE * before)


def _memory(slowdown: Slowdown) -> str:
    grown = f" Memory grew with it, from {size(slowdown.before.memory)} to {size(slowdown.now.memory)}."
    return grown if _has_grown(slowdown) else ""


def _fixes(slowdown: Slowdown, frames: Sequence[Frame]) -> tuple[Fix, ...]:
    called = _called_by_user(frames)
    rarely = Fix("run it less often, for example once an epoch.")
    if find(called, Place.BACKWARD):
        return (Fix("if a tensor is carried from step to step, cut its history off:", "state = state.detach()"),)
    if find(frames, Place.LOADER):
        return (Fix("find out what changed for the data then: a cache that ran out, other files, a busier disk."),)
    if slowdown.gradual or _has_grown(slowdown):
        return Fix("have it work on what is new, and not on all that has piled up since the start."), rarely
    return rarely, Fix("if it waits for a disk or a service, hand that work to a thread.")


RULE = Rule(
    name="slowdown",
    kind="advice",
    what="Steps have become several times slower than they were, and one line takes the difference.",
    why=(
        "A callback that sets in after some epochs, a history that is written out whole at every step, or a graph that "
        "grows makes a job crawl without ever stopping it. A progress bar's average hides that for a long time."
    ),
    recognised=(
        "hangdoctor times optimizer steps all through a run, and leaves pauses out. Once they take three "
        "times as long as they usually did, it samples the training thread without pausing it. The advice needs 6 s "
        "of that, with the time that any thread was queued for a core taken out, and a line to blame.\n\n"
        "Steps on another DataLoader, or with more batches each, are not compared. Nor is it a slowdown when the "
        "model as a whole has more to do, as with longer sequences or layers that were frozen."
    ),
    references=(
        (
            "GAN Compression: slower and slower, from plotting the loss",
            "https://github.com/mit-han-lab/gan-compression/issues/47",
        ),
        ("Myria3D: the speed drops after 15 epochs", "https://github.com/IGNF/myria3d/issues/74"),
    ),
    match=match,
)
