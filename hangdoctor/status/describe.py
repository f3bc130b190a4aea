"""What a monitor knows of its job, as `hangdoctor status` shows it. It runs in the supervisor, only when asked."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from hangdoctor.libraries.commands import program_name
from hangdoctor.model.cluster import Machine
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.model.status import Job, Position, Stall
from hangdoctor.monitor.loop import Monitor
from hangdoctor.redact import mask_arguments, printable
from hangdoctor.store import host_name

# A shorter pause is shown without a guess at its cause.
_SUSPICIOUS_S = 10.0
# A look is reused for this long, and for this many times as long as it took.
_FRESH_S, _FRESH_PER_COST = 0.5, 5


@dataclass
class Describer:
    """`shown` makes a sample ready to show, as by naming a notebook's cells."""

    monitor: Monitor
    pid: int
    command: Sequence[str]
    cwd: str
    on_hang: str
    machine: Callable[[], Machine | None] = lambda: None
    shown: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _looked: tuple[float, tuple[Position, ...]] = (float("-inf"), ())
    # By the time of its sample, and whether that was reported.
    _stalled: tuple[object, Stall, tuple[Position, ...]] | None = None

    def figures(self) -> Job:
        """Return what takes no look at the job."""
        outlook, watch, pace = self.monitor.outlook(), self.monitor.watch(), self.monitor.pace
        command, machine = mask_arguments(self.command), self.machine()
        return Job(
            self.pid,
            outlook.state,
            batches=pace.totals.batches,
            steps=pace.totals.steps,
            rate=pace.rate(),
            data_wait=pace.data_wait(),
            stalled_s=outlook.stalled_s,
            alarm_in_s=outlook.alarm_in_s,
            reported=outlook.hang is not None,
            on_hang=self.on_hang,
            name=outlook.label or program_name(command),
            command=command,
            cwd=printable(self.cwd),
            host=host_name(),
            supervisor_pid=os.getpid(),
            ranks=machine.ranks if machine else (),
            running_s=round(time.time() - (watch.started_at or time.time()), 1),
        )

    def with_stall(self) -> Job:
        """Return the figures, and where a job stands that has been stalled for a while. This takes no sample."""
        job = self.figures()
        return self._with_stall(job) if job.reported or (job.stalled_s or 0) >= _SUSPICIOUS_S else job

    def everything(self, figures: Job) -> Job:
        """Return the figures with all that there is to show. A job that moves is sampled for it, and not paused."""
        job = self._with_stall(figures)
        return job if job.stall and job.state != "busy" else replace(job, positions=self._look())

    def _with_stall(self, job: Job) -> Job:
        sample = self.monitor.outlook().hang or self.monitor.stall_snapshot
        if job.state in ("progressing", "held") or not sample:
            return job
        key, known = (sample.taken_at, job.reported), self._stalled
        if not known or known[0] != key:
            from hangdoctor.report.whereabouts import describe_stall, positions

            sample = self.shown(sample)
            is_early = (sample.watch.stalled_s or 0) < _SUSPICIOUS_S and not job.reported
            stall = describe_stall(sample, is_reported=job.reported, with_cause=not is_early)
            known = self._stalled = key, stall, positions(sample)
        return replace(job, stall=known[1], positions=known[2])

    def _look(self) -> tuple[Position, ...]:
        from hangdoctor.report.whereabouts import positions

        with self._lock:
            if (began_at := time.monotonic()) >= self._looked[0]:
                found, now = positions(self.shown(self.monitor.glance())), time.monotonic()
                self._looked = now + max(_FRESH_S, _FRESH_PER_COST * (now - began_at)), found
            return self._looked[1]
