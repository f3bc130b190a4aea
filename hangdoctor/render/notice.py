"""The early notice: three lines on a stall that is no hang yet."""

from hangdoctor.model.status import Stall
from hangdoctor.model.units import duration
from hangdoctor.render.plain import place

_SOURCE_LENGTH, _SUMMARY_LENGTH = 80, 200
_ENDINGS = {"kill": "the end of the job", "restart": "a restart", "fail": "the test's failure"}


def notice_lines(stall: Stall, report_in_s: float | None, on_hang: str, pid: int) -> list[str]:
    """Return the lines, with the job's text in them not yet escaped."""
    report = f"a full report and {_ENDINGS[on_hang]} are" if on_hang in _ENDINGS else "a full report is"
    due = "no timeout applies" if report_in_s is None else f"{report} due in {duration(report_in_s)}"
    lines = [f"notice: {stall.headline}; {due}"]
    if end := stall.end:
        at = f" at {place(end.location)}  {_cut(end.location.source.strip(), _SOURCE_LENGTH)}" if end.location else ""
        lines.append(f"  {end.who} {end.doing}{at}".rstrip())
    cause = "no cause is known; it may only be slow."
    if finding := stall.finding:
        how_sure = "possible" if finding.confidence == "possible" else "probable"
        cause = f"{how_sure} cause, if it is stuck: {finding.rule}: {_cut(finding.summary, _SUMMARY_LENGTH)}"
    return [*lines, f"  {cause} More: hangdoctor status {pid}"]


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
