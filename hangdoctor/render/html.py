"""The report as one HTML file that runs no script and loads nothing."""

import re
import textwrap
from datetime import datetime, timezone

import jinja2
from markupsafe import Markup

from hangdoctor.model.report import Report
from hangdoctor.render import graph, outline, plain, timeline


def render(report: Report) -> str:
    """Return the page, to be saved as UTF-8."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hangdoctor.render"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(fit=_fit, wrap=_wrap, split_quoted=re.compile(r"`([^`]+)`").split)
    taken = datetime.fromtimestamp(report.taken_at, timezone.utc) if report.taken_at else None
    return environment.get_template("report.html.j2").render(
        report=report,
        taken=f"{taken:%Y-%m-%d %H:%M:%S} UTC" if taken else "",
        marked={(location.file, location.line) for finding in report.findings for location in finding.locations},
        # Without a finding, the end of a wait chain is not known to be the cause.
        cause_label="root cause" if outline.causes(report) else "chain end",
        graph=graph,
        outline=outline,
        plain=plain,
        timeline=timeline,
    )


def _visible(value: object) -> object:
    # Markup is what the template's own macros return.
    return plain.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _fit(text: str, characters: int, keep_end: bool = False) -> str:
    text = plain.visible(text)
    if len(text) <= characters:
        return text
    if characters < 2:
        return ""
    return "…" + text[1 - characters :] if keep_end else text[: characters - 1] + "…"


def _wrap(text: str, characters: int, lines: int) -> list[str]:
    return textwrap.wrap(plain.visible(text), characters, max_lines=lines, placeholder="…")
