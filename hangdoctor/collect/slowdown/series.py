"""The time that a step takes, all through a run, and whether it has become several times what it was."""

from __future__ import annotations

from itertools import takewhile
from statistics import median, median_low
from typing import NamedTuple

from hangdoctor.model.slowdown import FACTOR, Speed

# A span needs this many readings and seconds, so that its median leaves out a pause.
_SPAN_GAPS, _SPAN_S = 3, 1.4
_MOST_SPANS = 128
# The earlier speed must have held for this share of the run, within these bounds. A shorter one was warm-up.
_SETTLED_SHARE, _SETTLED_S = 0.05, (1.4, 30.0)
# And for this many steps, or this long. The first batches may have been lying ready.
_SETTLED_STEPS, _SETTLED_ANYWAY_S = 30, 120.0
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
    # Medians over its gaps.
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
        step_s = median_low(each.seconds / each.steps for each in gaps)
        singly = median(each.steps for each in gaps) <= _FEW_STEPS
        # Where each step is seen, a validation phase is one long gap, and the median leaves it out.
        batches = median((each.own_batches if singly else each.batches) / each.steps for each in gaps)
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
        spans = self._spans
        if not (settled := self._settled()):
            return None
        usual_s, last = min(span.usual_s for span in settled), spans[-1]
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
        before = quick[-1]
        between = [span for span in spans if span.seconds > before.seconds and span.step_s < 0.7 * step_s]
        return Change(
            Speed(before.steps_of_process, before.ended_at, usual_s, before.memory),
            Speed(last.steps_of_process, last.ended_at, step_s, last.memory),
            gradual=len(between) >= max(_PRESENT_SPANS, len(slow) / 4),
            timed_singly=all(span.timed_singly for span in present),
            lasted_s=last.seconds - spans[-len(slow) - 1].seconds,
        )

    def _settled(self) -> list[_Span]:
        shortest_s, longest_s = _SETTLED_S
        needed_s = min(max(_SETTLED_SHARE * self._spans[-1].seconds, shortest_s), longest_s) if self._spans else 0
        return [
            span
            for span in self._spans
            if span.seconds >= needed_s and (span.steps >= _SETTLED_STEPS or span.seconds >= _SETTLED_ANYWAY_S)
        ]

    def _thin_out(self) -> None:
        """Drop the span whose neighbours are most alike and nearest, so that a sudden change keeps its time."""
        spans = self._spans

        def loss(index: int) -> float:
            earlier, later = spans[index - 1], spans[index + 1]
            ratio = max(earlier.step_s, later.step_s) / min(earlier.step_s, later.step_s)
            return (later.seconds - earlier.seconds) * ratio**8

        del spans[min(range(1, len(spans) - _MOST_SPANS // 4), key=loss)]
