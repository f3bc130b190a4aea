"""The time that a step takes, all through a run, and whether it has become several times what it was."""

from __future__ import annotations

from itertools import accumulate, takewhile
from statistics import median, median_low
from typing import NamedTuple

from hangdoctor.model.slowdown import FACTOR, Speed

# A span needs this many readings and seconds, so that a pause stands out.
_SPAN_GAPS, _SPAN_S = 3, 1.4
# A gap holds a pause if it is this many times as long as the median one.
_PAUSE = 2.5
_MOST_SPANS = 128
# A speed is known after this many steps, or this long. The first batches may have been lying ready.
_KNOWN_STEPS, _KNOWN_ANYWAY_S = 30, 120.0
# Before a sudden change it must have held for this share of the run, or this long. Otherwise it was warm-up.
_SETTLED_SHARE, _SETTLED_S = 0.05, 30.0
# A change is sudden if one jump makes this much of it.
_JUMP_SHARE = 0.6
# Up to this factor steps are as quick as they were, and from that one on they are slow.
_QUICK, _SLOW = 1.5, 2.0
# The present speed is the median of at least so many spans.
_PRESENT_SPANS = 3
_MORE_BATCHES = 1.25
_FEW_STEPS = 2


class Gap(NamedTuple):
    """From one reading at which a process's steps had risen to the next."""

    seconds: float
    steps: int
    # From all its loaders, and from the one that its steps go with.
    batches: float
    own_batches: float


class _Span(NamedTuple):
    ended_at: float
    # The steps and seconds of this series so far, and the process's own count.
    steps: int
    seconds: float
    steps_of_process: int
    # Without its pauses.
    step_s: float
    batches_per_step: float
    timed_singly: bool
    # The median `step_s` of all spans so far.
    usual_s: float
    memory: int


class Change(NamedTuple):
    before: Speed
    now: Speed
    gradual: bool
    timed_singly: bool
    # For how long steps have been slow.
    lasted_s: float


class Series:
    """One process's steps with one loader. Memory is bounded, so old spans are thinned out."""

    def __init__(self) -> None:
        self._gaps: list[Gap] = []
        self._spans: list[_Span] = []

    def add(self, gap: Gap, at: float, count: int, memory: int) -> bool:
        """Take in a gap, with the time, count and memory after it. Return whether `change` may have changed."""
        gaps, spans = self._gaps, self._spans
        gaps.append(gap)
        if len(gaps) < _SPAN_GAPS or (seconds := sum(each.seconds for each in gaps)) < _SPAN_S:
            return False
        longest_s = _PAUSE * median_low(each.seconds for each in gaps)
        usual = [each for each in gaps if each.seconds <= longest_s]
        total = Gap._make(map(sum, zip(*usual, strict=True)))
        step_s, singly = total.seconds / total.steps, total.steps <= _FEW_STEPS * len(usual)
        # Where each step is seen, a validation phase is one long gap, and other batches are part of every step.
        batches = median(each.own_batches / each.steps for each in usual) if singly else total.batches / total.steps
        usual_s = median_low([step_s, *(span.step_s for span in spans)])
        steps = sum(each.steps for each in gaps) + (spans[-1].steps if spans else 0)
        seconds += spans[-1].seconds if spans else 0.0
        spans.append(_Span(at, steps, seconds, count, step_s, batches, singly, usual_s, memory))
        gaps.clear()
        if len(spans) > _MOST_SPANS:
            self._thin_out()
        return True

    def change(self) -> Change | None:
        """Return how much slower the latest steps are, if that is several times."""
        known = [span for span in self._spans if span.steps >= _KNOWN_STEPS or span.seconds >= _KNOWN_ANYWAY_S]
        if not known or not (change := self._change_from(min(span.usual_s for span in known))):
            return None
        if change.gradual:
            return change
        settled_s = min(_SETTLED_SHARE * known[-1].seconds, _SETTLED_S)
        return self._change_from(min(span.usual_s for span in known if span.seconds >= settled_s))

    def _change_from(self, usual_s: float) -> Change | None:
        spans = self._spans
        slow = list(takewhile(lambda span: span.step_s >= _SLOW * usual_s, reversed(spans)))
        present = slow[:_PRESENT_SPANS]
        step_s = median_low(span.step_s for span in present) if present[1:] else 0.0
        if step_s < FACTOR * usual_s:
            return None
        quick = [span for span in spans if span.step_s <= _QUICK * usual_s]
        # Validation, or more batches to a step, is more work and not slower work.
        batches_before = median(span.batches_per_step for span in quick)
        if median(span.batches_per_step for span in present) > _MORE_BATCHES * batches_before:
            return None
        before, last = quick[-1], spans[-1]
        return Change(
            Speed(before.steps_of_process, before.ended_at, usual_s, before.memory),
            Speed(last.steps_of_process, last.ended_at, step_s, last.memory),
            gradual=_largest_jump(spans[spans.index(before) :]) < _JUMP_SHARE * (step_s - usual_s),
            timed_singly=all(span.timed_singly for span in present),
            lasted_s=last.seconds - spans[-len(slow) - 1].seconds,
        )

    def _thin_out(self) -> None:
        """Drop the span whose neighbours are most alike and nearest, so that a sudden change keeps its time."""
        spans = self._spans

        def loss(index: int) -> float:
            earlier, later = spans[index - 1], spans[index + 1]
            ratio = max(earlier.step_s, later.step_s) / min(earlier.step_s, later.step_s)
            return (later.seconds - earlier.seconds) * ratio**8

        del spans[min(range(1, len(spans) - _MOST_SPANS // 4), key=loss)]


def _largest_jump(spans: list[_Span]) -> float:
    """Return the largest rise that lasted, from one span to the next but one. A jump may fall within a span."""
    floors = list(accumulate((span.step_s for span in reversed(spans)), min))
    return max(later - earlier for later, earlier in zip(floors, floors[2:], strict=False))
