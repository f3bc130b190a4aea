"""Prints a report in the format that was asked for."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hangdoctor.model.report import Report


class Format(str, Enum):
    """The values of `--format`. All but text are named after their module in `hangdoctor.render`."""

    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"


def show(report: Report, format: Format, show_all: bool, footer: Sequence[str] = ()) -> int:
    """Print the report to stdout and return the exit code for its verdict. Only text has a footer."""
    try:
        _print(report, format, show_all, footer)
    except BrokenPipeError:
        # `| head` has read enough. Python would fail again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        from hangdoctor.model.base import HangdoctorError

        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise HangdoctorError(f"cannot print the report: {error.strerror}; send the output somewhere else") from None
    return 0 if report.verdict in ("ok", "unknown") else 1


def _print(report: Report, format: Format, show_all: bool, footer: Sequence[str]) -> None:
    if format is Format.text:
        from hangdoctor.render.terminal import print_report

        print_report(report, sys.stdout, show_all=show_all, footer=footer)
        return
    render = importlib.import_module(f"hangdoctor.render.{format.value}").render
    document = render(report, show_all=show_all) if format is Format.markdown else render(report)
    # These are files, and UTF-8 whatever the locale.
    sys.stdout.flush()
    sys.stdout.buffer.write(document.encode())
    sys.stdout.buffer.flush()
