"""The report as one JUnit test case, which CI systems show beside the job's own tests."""

from datetime import datetime, timezone
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hangdoctor.model.report import Report
from hangdoctor.render import outline, terminal
from hangdoctor.render.plain import command_line, visible


def render(report: Report) -> str:
    """Return JUnit XML in pure ASCII. The case fails for a hang, a failed job and a time limit."""
    failed = report.verdict in ("hang", "failed", "timeout")
    started = next((moment.at for moment in report.timeline if moment.kind == "start"), None)
    seconds = f"{max(0.0, report.taken_at - started) if started and report.taken_at else 0:.3f}"
    totals = {"name": "hangdoctor", "tests": "1", "failures": str(int(failed)), "errors": "0", "time": seconds}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped="0")
    if started:
        suite.set("timestamp", datetime.fromtimestamp(started, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S"))
    name = command_line(report.command) or "job"
    case = SubElement(suite, "testcase", classname="hangdoctor", name=name, time=seconds)
    if location := outline.culprit(report):
        case.set("file", visible(location.file))
        case.set("line", str(location.line))
    if failed:
        cause = next(iter(outline.causes(report)), None)
        message = f"{report.headline}: {cause.summary}" if cause else report.headline
        body = SubElement(case, "failure", type=visible(cause.rule if cause else report.verdict))
        body.set("message", visible(message))
    else:
        body = SubElement(case, "system-out")
    body.text = terminal.render(report)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="us-ascii").decode()}\n'
