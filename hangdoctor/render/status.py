"""Running jobs as a person reads them: a table of all, or a page on one. Both fit 80 columns."""

from collections.abc import Collection, Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from hangdoctor.model.cluster import rank_list
from hangdoctor.model.report import Step
from hangdoctor.model.status import Job, Rate, Stall
from hangdoctor.model.units import duration
from hangdoctor.render import outline
from hangdoctor.render.columns import chain_lines, cut, paragraph
from hangdoctor.render.plain import visible

_STYLES = {"progressing": "green", "busy": "cyan", "idle": "yellow", "deadlocked": "bold red", "held": "dim"}
_ARROWS = {"rising": " ↑", "steady": " →", "falling": " ↓", None: ""}
_NOUNS = {"step": ("step", "steps"), "batch": ("batch", "batches"), "mark": ("call", "calls")}
_BARS = "▁▂▃▄▅▆▇█"
_TITLES = ("PID", "JOB", "STATE", "BATCHES", "STEPS", "RATE", "DATA", "ALARM")
_NAME, _STATE = _TITLES.index("JOB"), _TITLES.index("STATE")
_NUMBERS = {"PID", "BATCHES", "STEPS", "DATA"}
# The columns move closer before a name is cut shorter than this.
_NAME_ROOM = 12
_POSITIONS, _STEPS = 8, 8
_ENDINGS = {"kill": ", which ends the job", "restart": ", which restarts the job", "fail": ", which fails the test"}


def table(jobs: Sequence[Job], width: int, ended: Collection[Job] = (), *, plots: bool = False) -> list[Text]:
    """Return a line for each job, under its machine's name if there are several."""
    rows = [_cells(job, job in ended) for job in jobs]
    widths = [max(map(cell_len, column)) for column in zip(_TITLES, *rows, strict=True)]
    spare = width - sum(widths) + widths[_NAME]
    gap = 2 if spare - 2 * len(widths) >= min(widths[_NAME], _NAME_ROOM) else 1
    room = spare - gap * (len(widths) - 1)
    widths[_NAME] = max(min(widths[_NAME], room), len("JOB"))
    lines, host = [_row(_TITLES, widths, gap, "")], None
    lines[0].stylize("bold")
    has_hosts = len({job.host for job in jobs}) > 1
    for job, cells in zip(jobs, rows, strict=True):
        if has_hosts and (job.host, job.ranks) != host:
            host = job.host, job.ranks
            lines.append(Text(cut(visible(job.host) + (f" ({rank_list(job.ranks)})" if job.ranks else ""), width)))
        is_live = job.answering and job not in ended
        lines.append(_row(cells, widths, gap, _STYLES[job.state] if is_live else "dim"))
        if plots and job.rate and job.rate.history:
            lines.append(Text(" " * (widths[0] + gap)) + _plot(job.rate, width - widths[0] - gap))
    return lines


def page(job: Job, width: int, *, ended: bool = False) -> list[Text]:
    """Return all that is known of one job."""
    facts = [f"pid {job.pid}" + (f" on {job.host}" if job.host else ""), rank_list(job.ranks) if job.ranks else ""]
    facts += [f"{'ran' if ended else 'running'} for {duration(job.running_s)}" if job.running_s else ""]
    name = f"{cut(visible(job.name), width // 2)}: "
    lines = [Text.assemble((name, "bold"), cut(visible(", ".join(filter(None, facts))), width - cell_len(name)))]
    if ended:
        lines += paragraph("these are its last figures.", width, "ended: ", "bold", "  ")
    else:
        lines += paragraph(_outlook(job), width, f"{job.state}: ", _STYLES[job.state], "  ")
    if figures := "; ".join(_figures(job)):
        lines += paragraph(figures, width, hanging="  ")
    if job.rate and job.rate.history:
        lines.append(_plot(job.rate, width))
    if job.positions and not ended:
        steps = [Step(0, f"{one.who} {one.doing}", one.location) for one in job.positions[:_POSITIONS]]
        others = sum(one.count for one in job.positions[_POSITIONS:])
        lines += [Text(), *chain_lines(steps, width), *[Text(f"  … and {others} at other lines", "dim")] * bool(others)]
    return lines + (_stall(job.stall, job.reported, width) if job.stall else [])


def _cells(job: Job, ended: bool) -> tuple[str, ...]:
    state: str = job.state
    if ended or (not job.answering and job.age_s):
        state = "ended" if ended else f"silent {duration(job.age_s)}"
    elif job.state in ("idle", "busy") and job.stalled_s:
        state += f" {duration(job.stalled_s)}"
    is_live = job.answering and not ended
    return (
        str(job.pid),
        visible(job.name),
        state,
        _count(job.batches),
        _count(job.steps),
        _short_rate(job.rate) if job.rate and is_live else "-",
        f"{job.data_wait:.0%}" if job.data_wait is not None and is_live else "-",
        "reported" if job.reported else _alarm(job) if is_live else "-",
    )


def _row(cells: Sequence[str], widths: Sequence[int], gap: int, state_style: str) -> Text:
    parts = []
    for index, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        part = Text(cut(cell, width), state_style if index == _STATE else "")
        part.align("right" if _TITLES[index] in _NUMBERS else "left", width)
        parts.append(part)
    row = Text(" " * gap).join(parts)
    row.rstrip()
    return row


def _count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}" if count < 1_000_000 else f"{count / 1e6:.{int(count < 1e8)}f}M"


def _number(value: float) -> str:
    return f"{value / 1000:.0f}k" if value >= 10_000 else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _short_rate(rate: Rate) -> str:
    is_slow = 0 < rate.per_second < 0.1
    return (f"1/{duration(1 / rate.per_second)}" if is_slow else f"{_number(rate.per_second)}/s") + _ARROWS[rate.trend]


def _speed(per_second: float, rate: Rate) -> str:
    one, many = _NOUNS[rate.unit]
    if 0 < per_second < 0.1:
        return f"a {one} every {duration(1 / per_second)}"
    return f"{_number(per_second)} {many}/s"


def _alarm(job: Job) -> str:
    if job.alarm_in_s is None:
        return "none"
    return f"{'after' if job.state == 'progressing' else 'in'} {duration(round(job.alarm_in_s))}"


def _outlook(job: Job) -> str:
    if not job.answering:
        silence = f"has been silent for {duration(job.age_s)}" if job.age_s else "is suspended, or does not answer"
        return f"its supervisor {silence}."
    if job.state == "held":
        return "it is suspended, shutting down, or waits for a person or a reader; no alarm."
    alarm = "no alarm is set" if job.alarm_in_s is None else f"alarm {_alarm(job)}"
    ending = _ENDINGS.get(job.on_hang, "") if job.alarm_in_s is not None else ""
    if job.state == "progressing":
        return f"{alarm}{' without progress' * (job.alarm_in_s is not None)}{ending}."
    stalled = f"no progress for {duration(job.stalled_s)}; " if job.stalled_s else ""
    return stalled + ("the hang has been reported." if job.reported else f"{alarm}{ending}.")


def _figures(job: Job) -> Iterator[str]:
    if job.batches or job.steps:
        totals = (("batch", job.batches or 0), ("step", job.steps or 0))
        yield ", ".join(f"{count:,} {_NOUNS[unit][count != 1]}" for unit, count in totals)
    elif job.answering and not job.rate:
        yield "no batch or step yet"
    if rate := job.rate:
        has_changed = rate.trend != "steady" and rate.earlier_per_second is not None
        earlier = f" from {_number(rate.earlier_per_second or 0)}/s" if has_changed else ""
        yield _speed(rate.per_second, rate) + (f", {rate.trend}{earlier}" if rate.trend else "")
    if job.data_wait is not None:
        yield f"{job.data_wait:.0%} waiting for data"


def _plot(rate: Rate, width: int) -> Text:
    """Return the latest rates as bars from zero up. The lowest bar is for none at all."""
    shown = rate.history[-max(width - 36, 4) :]
    top = max(shown)
    bars = "".join(_BARS[max(round(value / top * (len(_BARS) - 1)), 1) if value > 0 else 0] for value in shown)
    legend = f"  last {duration(len(shown) * rate.interval_s)}, top {_speed(top, rate)}"
    return Text.assemble((bars, "cyan"), (cut(legend, max(width - len(bars), 1)), "dim"))


def _stall(stall: Stall, is_reported: bool, width: int) -> list[Text]:
    lines = []
    if stall.chain:
        lines += [Text(), Text("Wait chain:", "bold"), *chain_lines(outline.shorten_chain(stall.chain, _STEPS), width)]
    if finding := stall.finding:
        label = f"{'Cause' if is_reported else 'If it is stuck'}: {visible(finding.rule)} ({finding.confidence}): "
        lines += paragraph(finding.summary, width, label, "bold", "  ")
    return lines
