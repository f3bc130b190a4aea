"""Runs the monitor on a thread of its own, so that the supervisor still has answers if it fails or blocks."""

from __future__ import annotations

import contextlib
import importlib
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from hangdoctor.background import BackgroundCall
from hangdoctor.cluster.peers import Peers
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot, Verdict, Watch, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.events import RanksLost, Sampled
from hangdoctor.monitor.teardown import still_running
from hangdoctor.redact import mask_arguments, printable
from hangdoctor.run.state import Observed, Run

if TYPE_CHECKING:
    from hangdoctor.monitor.loop import Monitor
    from hangdoctor.monitor.sampler import Sampler
    from hangdoctor.status.publisher import Publisher
    from hangdoctor.store import RunFolder

# Room for a tick that is sampling, and then for one more snapshot.
_ANSWER_S = 20.0

T = TypeVar("T")


class MonitorThread:
    """Puts the monitor's events on the run's queue. The processes of `after`, an earlier hang, count only if alive."""

    def __init__(self, run: Run, console: Console, peers: Peers, after: Snapshot | None = None) -> None:
        self._run, self._console, self._peers, self._after = run, console, peers, after
        earlier = after.processes if after else ()
        self._replaced = {process.pid for process in earlier} - set(still_running(earlier)) - {run.job.pid}
        self._stopped = False
        self._monitor: Monitor | None = None
        self._publisher: Publisher | None = None
        try:
            self._monitor = self._new_monitor()
        except Exception as error:
            console.warn_of(error, "the watchdog cannot start, so no hang will be noticed")
            return
        threading.Thread(target=self._forward_events, args=(self._monitor,), name="watchdog", daemon=True).start()

    def _new_monitor(self) -> Monitor:
        from hangdoctor.monitor.loop import Monitor
        from hangdoctor.monitor.measurements import Measurements
        from hangdoctor.monitor.rank_watch import RankWatch
        from hangdoctor.monitor.timeouts import Limits
        from hangdoctor.monitor.watchdog import Watchdog

        run, settings = self._run, self._run.settings
        limits = Limits(settings.stall_timeout, settings.busy_timeout, not settings.ci, settings.notice_after)
        watchdog = Watchdog(run.job.roots, run.channel, self._new_sampler, limits, peers=self._peers)
        if self._after:
            watchdog.restart(limits, "", since=self._after.taken_at or 0.0)
        measurements = Measurements(run.job.roots, run.channel, settings.user_packages)
        ranks = RankWatch(run.channel.histories if run.channel else dict, self._peers.is_hung_elsewhere)
        return Monitor(watchdog, measurements=measurements, ranks=ranks, on_error=self._warn_of)

    def _warn_of(self, error: Exception, consequence: str) -> None:
        # A sample that outlasts its attempt finds the channel closed.
        if not self._stopped:
            self._console.warn_of(error, consequence)

    def _without_replaced(self, snapshot: Snapshot) -> Snapshot:
        if not self._replaced:
            return snapshot
        processes = (p for p in snapshot.processes if p.threads or p.pid not in self._replaced)
        return replace(snapshot, processes=tuple(processes))

    def _new_sampler(self) -> Sampler:
        from hangdoctor.monitor.prompts import is_at_a_prompt
        from hangdoctor.monitor.sampler import Sampler

        run = self._run
        # Nobody answers a prompt on a CI runner.
        awaits_a_person = None if run.settings.ci else is_at_a_prompt
        # The roots must be fresh: in a sample, a missing orphan could pass for a lock's dead owner.
        return Sampler(
            run.fresh_roots,
            run.channel,
            run.command,
            run.cwd,
            user_packages=run.settings.user_packages,
            libraries=run.settings.libraries,
            complete=self._without_replaced,
            awaits_a_person=awaits_a_person,
        )

    def _forward_events(self, monitor: Monitor) -> None:
        # Loaded now, the analysis does not hold up the job's exit. If it cannot load, its first use gives the warning.
        with contextlib.suppress(Exception):
            importlib.import_module("hangdoctor.monitor.sampler")
        for event in monitor.events(lambda seconds: not self._run.job.ended.wait(seconds)):
            # Each event has the black box rewritten, which a sample of a healthy job is not worth.
            if not isinstance(event, Sampled):
                self._run.events.put(Observed(event, self))

    def publish(self, folder: RunFolder) -> None:
        """Answer `hangdoctor status` until `close`."""
        if monitor := self._monitor:
            from hangdoctor.status.describe import Describer
            from hangdoctor.status.publisher import Publisher

            run = self._run
            describer = Describer(
                monitor, run.job.pid, run.command, run.cwd, run.settings.on_hang, lambda: self._peers.machine
            )
            self._publisher = Publisher(describer, folder)

    def with_measurements(self, snapshot: Snapshot) -> Snapshot:
        return self._monitor.with_measurements(snapshot) if self._monitor else snapshot

    @property
    def stall_snapshot(self) -> Snapshot | None:
        return self._monitor.stall_snapshot if self._monitor and not self._stopped else None

    def hold(self) -> None:
        if self._monitor:
            self._monitor.hold()

    def stop(self) -> None:
        self._stopped = True
        if self._monitor:
            self._monitor.stop()

    def close(self) -> None:
        self.stop()
        if self._publisher:
            self._publisher.close()

    def at_time_limit(self) -> Snapshot:
        """Return the job as it stands at --max-time."""
        if fresh := self._ask(lambda monitor: monitor.at_time_limit()):
            return fresh
        stall = self.stall_snapshot
        return stall if stall and stall.watch.verdict == "hang" else self.outline("timeout")

    def final(self, exit_status: int) -> Snapshot:
        """Return what is known of the job after its end."""
        snapshot = self._ask(lambda monitor: monitor.final(exit_status))
        snapshot = snapshot or self.outline("failed" if exit_status else "ok")
        return amend(self._without_replaced(snapshot), exit_status=exit_status)

    def final_loss(self) -> RanksLost | None:
        """Return the ranks that died in the latest stall of a job that has ended."""
        return self._ask(lambda monitor: monitor.final_loss())

    def outline(self, verdict: Verdict) -> Snapshot:
        """Return a snapshot that holds the job's progress and no process. It costs next to nothing."""
        watch = Watch(started_at=self._run.started_at)
        if self._monitor:
            with contextlib.suppress(Exception):
                watch = self._monitor.watch()
        command, cwd = mask_arguments(self._run.command), printable(self._run.cwd)
        outline = Snapshot(FORMAT, "run", time.time(), command, cwd, watch=replace(watch, verdict=verdict))
        return self._peers.stamped(outline)

    def _ask(self, question: Callable[[Monitor], T]) -> T | None:
        """Return the monitor's answer, or None if it fails or takes too long."""
        if not (monitor := self._monitor):
            return None
        try:
            return BackgroundCall(lambda: question(monitor)).result(_ANSWER_S)
        except Exception as error:
            self._console.warn_of(error, "the watchdog failed, so the report lacks evidence")
            return None
