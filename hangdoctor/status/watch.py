"""Asks for the jobs again every second, and remembers those that have ended."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hangdoctor.model.status import Job
from hangdoctor.status.query import find_jobs, held, identity

_EVERY_S = 1.0
_ENDED_KEPT = 8


class View(NamedTuple):
    live: list[Job]
    # With their last figures.
    ended: list[Job]


def views(pid: int | None, report_dir: Path | None) -> Iterator[View]:
    """Yield what `find_jobs` finds, without end."""
    known: dict[tuple[str, int, int], Job] = {}
    while True:
        began_at, jobs = time.monotonic(), find_jobs(pid, report_dir)
        if pid is not None and jobs:
            # A worker may end long before its job, and a restart gives the command another pid.
            pid = jobs[0].supervisor_pid if len(jobs) == 1 else pid
        live = {identity(job): job for job in jobs}
        live |= {key: held(known[key]) for key, job in live.items() if job.batches is None and key in known}
        ended = [(key, job) for key, job in known.items() if key not in live][-_ENDED_KEPT:]
        # Of one job, only the latest attempt is shown.
        ended = [] if pid is not None and live else ended
        known = dict(ended) | live
        yield View(list(live.values()), [job for _, job in ended])
        time.sleep(max(_EVERY_S - (time.monotonic() - began_at), _EVERY_S / 4))
