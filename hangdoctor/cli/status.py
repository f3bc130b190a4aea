"""`hangdoctor status`: its help, completion and usage errors. A well-formed command line never loads this."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated, Optional

import typer


class StatusFormat(str, Enum):
    text = "text"
    json = "json"


def command(
    pid: Annotated[Optional[int], typer.Argument(help="Any process of one job.", show_default=False)] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second, until Ctrl-C.")] = False,
    format: Annotated[StatusFormat, typer.Option(help="What to print.")] = StatusFormat.text,
    report_dir: Annotated[
        Optional[Path],
        typer.Option("--report-dir", metavar="DIR", help="Show the jobs of all machines that report to DIR."),
    ] = None,
) -> None:
    """Show what your supervised jobs are doing. No job is paused or changed.

    With no PID, a line for each: its state, its speed, the share of time in which it waits for data, and when a hang
    would be called. With a PID, also the line of each rank and worker, and during a stall who waits for whom.

    \b
    Examples:
      hangdoctor status
      hangdoctor status 4711 --watch
      hangdoctor status --report-dir hang/123 --format json
    """
    from hangdoctor.cli.status_output import Request, show_status

    show_status(Request(pid, watch, format is StatusFormat.json, report_dir))
