"""How soon `hangdoctor status` answers, and what a live view costs the supervisor."""

import subprocess
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.bench import HANGDOCTOR, PROGRAMS, Bench, own_cpu_seconds, read_until
from benchmarks.table import Row, at_most

TRIES = 5
# Longer than a look is reused, so that each try takes a new one.
PAUSE_S, WATCH_S = 4, 20


def rows(bench: Bench) -> Iterator[Row]:
    for workers in (2, 64):
        with bench.started(*HANGDOCTOR, "run", PROGRAMS / "healthy.py", workers) as run:
            read_until(run, "ready")
            for name, arguments in (("status", ()), ("status PID", (run.pid,))):
                seconds = []
                for _ in range(TRIES):
                    time.sleep(PAUSE_S)
                    seconds.append(bench.run(*HANGDOCTOR, "status", *arguments).wall_s)
                measure = f"`{name}`, {workers} workers: median of {TRIES}"
                yield at_most(measure, f"worst: {max(seconds):.2f} s", median(seconds), 1, "s", 2)
            with bench.started(*HANGDOCTOR, "status", run.pid, "--watch", stdout=subprocess.DEVNULL):
                began_s = own_cpu_seconds(run.pid)
                time.sleep(WATCH_S)
                share = 100 * (own_cpu_seconds(run.pid) - began_s) / WATCH_S
            yield Row(f"The supervisor during `status PID --watch`, {workers} workers", "", f"{share:.0f}% of a core")
