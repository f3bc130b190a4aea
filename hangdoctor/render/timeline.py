"""Places a job's progress and events on a time axis."""

from dataclasses import dataclass
from itertools import groupby

from hangdoctor.model.report import Moment, Report

LEFT, RIGHT, TOP = 56, 880, 14
_PLOT_HEIGHT, _BARE_HEIGHT = 110, 22
_MAX_TICKS = 8
_DAY_S = 86400
# Round steps of a clock, in seconds.
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


@dataclass(frozen=True)
class Event:
    """A moment with its place on the axis and its time since the start."""

    x: float
    offset: str
    moment: Moment


@dataclass(frozen=True)
class Chart:
    """All that the timeline draws, in pixels."""

    baseline: float
    # SVG points of the progress curve, and the count at its top.
    curve: str
    peak: int
    ticks: list[tuple[float, str]]
    events: list[Event]
    # The events in runs of one kind, so that sixteen forks take one row.
    runs: list[list[Event]]
    # Where the stall that the report is about begins.
    stall_x: float | None


def chart(report: Report) -> Chart | None:
    """Return the timeline, or None if the report covers no span of time."""
    times = [moment.at for moment in report.timeline] + [at for at, _ in report.progress]
    if not times or min(times) == max(times):
        return None
    start, span = min(times), max(times) - min(times)

    def x(at: float) -> float:
        return round(LEFT + (at - start) / span * (RIGHT - LEFT), 1)

    peak = max((count for _, count in report.progress), default=0)
    baseline = TOP + (_PLOT_HEIGHT if peak else _BARE_HEIGHT)
    points = [*report.progress, (start + span, report.progress[-1][1])] if peak else []
    curve = " ".join(f"{x(at)},{baseline - count / peak * _PLOT_HEIGHT:.1f}" for at, count in points)
    whole_days = _DAY_S * (1 + span // (_MAX_TICKS * _DAY_S))
    step = next((step for step in _STEPS if span / step <= _MAX_TICKS), whole_days)
    ticks = [(x(start + index * step), _duration(index * step)) for index in range(int(span / step) + 1)]
    moments = sorted(report.timeline, key=lambda moment: moment.at)
    events = [Event(x(moment.at), _duration(moment.at - start), moment) for moment in moments]
    stall_x = max((event.x for event in events if event.moment.kind == "stall"), default=None)
    runs = [list(run) for _, run in groupby(events, key=lambda event: event.moment.kind)]
    return Chart(baseline, curve, peak, ticks, events, runs, stall_x)


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "min"), (rest, "s"))
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)
