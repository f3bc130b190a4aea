"""`hangdoctor attach`: diagnoses a job that is already running."""

from __future__ import annotations

import math
import time
from typing import Annotated, Optional

import typer

from hangdoctor.cli.invocation import complain
from hangdoctor.cli.options import UserPackages
from hangdoctor.cli.output import Format, show
from hangdoctor.model.base import HangdoctorError

_LISTED = 20


def command(
    pid: Annotated[Optional[int], typer.Argument(help="Any process of the job.", show_default=False)] = None,
    look: Annotated[
        Optional[str], typer.Option("--for", metavar="D", help="How long to look at most: 90, 90s, 5m. [default: 6s]")
    ] = None,
    format: Annotated[Format, typer.Option(help="What to print.")] = Format.text,
    user_packages: UserPackages = None,
    show_all: Annotated[bool, typer.Option("--all", help="Show every thread and every frame.")] = False,
) -> None:
    """Diagnose a running job that was started without hangdoctor. The job is not paused or changed.

    With no PID, list your Python jobs. Exits 1 for a hang, and 0 if the job progresses or the look cannot tell.

    \b
    Examples:
      hangdoctor attach
      hangdoctor attach 4711
      hangdoctor attach 4711 --for 5m --format markdown
    """
    from hangdoctor.attach.observe import observe
    from hangdoctor.report.diagnosis import diagnose
    from hangdoctor.settings import load_settings
    from hangdoctor.store import save_run

    seconds = _seconds(look)
    if pid is None:
        _list_jobs()
        return
    settings = load_settings({"user-packages": user_packages}, complain)
    snapshot = observe(pid, seconds, settings)
    report = diagnose(snapshot)
    try:
        footer = [] if report.verdict == "ok" else [f"Saved run: {save_run(snapshot, report, None)}"]
    except OSError as error:
        footer = [f"Not saved: {error.strerror}. Run it from a folder that you can write to."]
    raise typer.Exit(show(report, format, show_all, footer))


def _seconds(look: str | None) -> float | None:
    from hangdoctor.settings import parse_duration

    try:
        seconds = None if look is None else parse_duration(look)
    except ValueError:
        seconds = 0
    if seconds is not None and not 0 < seconds < math.inf:
        raise HangdoctorError(f"--for {look} is not a duration; write it as 90, 90s, 5m or 1.5h")
    return seconds


def _list_jobs() -> None:
    from hangdoctor.attach.observe import attachable_jobs
    from hangdoctor.model.units import duration
    from hangdoctor.render.plain import visible

    jobs = attachable_jobs()
    if not jobs:
        print("You have no Python job running. For one that is gone, use `hangdoctor report FILE`.")
        return
    print(f"{'PID':>8}  {'PROCESSES':>9}  {'AGE':>7}  COMMAND")
    for job in jobs[:_LISTED]:
        age = duration(max(time.time() - job.started_at, 0))
        print(f"{job.pid:>8}  {job.processes:>9}  {age:>7}  {visible(' '.join(job.command))[:100]}")
    older = f" ({len(jobs) - _LISTED} older ones are not shown)" if jobs[_LISTED:] else ""
    print(f"Next: hangdoctor attach PID{older}")
