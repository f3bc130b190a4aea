"""From the words after `hangdoctor status` to what it prints, once or again and again."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hangdoctor.cli.invocation import complain
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.status import Status
from hangdoctor.status.watch import View, views

if TYPE_CHECKING:
    from rich.text import Text

_LOG_WIDTH = 80


class Request(NamedTuple):
    """A `hangdoctor status` command line."""

    pid: int | None = None
    watch: bool = False
    json: bool = False
    report_dir: Path | None = None


def read_plain_status(arguments: Sequence[str]) -> Request | None:
    """Read a well-formed command line. Anything else, such as help or a mistake, is left to typer."""
    request, rest = Request(), list(arguments)
    while rest:
        word = rest.pop(0)
        flag, equals, value = word.partition("=")
        if flag in ("--format", "--report-dir") and not equals and rest:
            value = rest.pop(0)
        if word == "--watch":
            request = request._replace(watch=True)
        elif flag == "--format" and value in ("text", "json"):
            request = request._replace(json=value == "json")
        elif flag == "--report-dir" and value:
            request = request._replace(report_dir=Path(value))
        elif re.fullmatch(r"[0-9]{1,9}", word) and request.pid is None:
            request = request._replace(pid=int(word))
        else:
            return None
    return request


def show_status(request: Request) -> None:
    pid, folder = request.pid, request.report_dir
    if folder and not folder.is_dir():
        raise HangdoctorError(f"{folder} is not a folder; give the one that `hangdoctor run --report-dir` was given")
    following = views(pid, folder)
    view = next(following)
    if pid is not None and not view.live:
        unknown = f"process {pid} is in none of your supervised jobs; `hangdoctor status` lists those"
        if not request.json:
            raise HangdoctorError(f"{unknown}, and `hangdoctor attach {pid}` looks at any other")
        # A script that polls a job gets an empty list once that has ended.
        complain(unknown)
    if request.watch and not request.json and sys.stdout.isatty():
        _show_live(view, following, request)
        return
    while True:
        sys.stdout.write(_document(view, request))
        sys.stdout.flush()
        if not request.watch or (pid is not None and not view.live):
            return
        view = next(following)


def _document(view: View, request: Request) -> str:
    if request.json:
        from hangdoctor.render.json import render

        return render(Status(tuple(view.live)), one_line=request.watch)
    from hangdoctor.render.streams import encodable, joined, wants_colour

    return encodable(joined(_lines(view, request), wants_colour(sys.stdout)), sys.stdout) + "\n" * request.watch


def _lines(view: View, request: Request) -> list[Text]:
    from rich.text import Text

    from hangdoctor.render.columns import paragraph
    from hangdoctor.render.status import page, table
    from hangdoctor.render.streams import width_of

    jobs, width = [*view.live, *view.ended], width_of(sys.stdout, _LOG_WIDTH)
    if not jobs and request.report_dir:
        return paragraph(f"No running job reports to {request.report_dir}.", width)
    if not jobs:
        return paragraph("You have no supervised job running. Start one with `hangdoctor run train.py`.", width)
    if request.pid is None:
        return table(jobs, width, view.ended, plots=request.watch)
    return [line for job in jobs for line in (Text(), *page(job, width, ended=job in view.ended))][1:]


def _show_live(view: View, following: Iterator[View], request: Request) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from hangdoctor.render.streams import encodable

    with suppress(KeyboardInterrupt), Live(console=Console(), auto_refresh=False) as live:
        while True:
            lines = [*_lines(view, request), Text(), Text("Ctrl-C leaves; no job is affected.", "dim")]
            page = Text("\n", no_wrap=True, overflow="crop").join(lines)
            page.plain = encodable(page.plain, sys.stdout)
            live.update(page, refresh=True)
            view = next(following)
