"""The watchdog on a thread of its own, behind a guard: if it fails or sticks, the supervisor still has answers."""

from __future__ import annotations

import contextlib
import importlib
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from hangdoctor.background import BackgroundCall
from hangdoctor.cluster.peers import Peers
from hangdoctor.collect.dataloader.sampler import LoaderSampler
from hangdoctor.collect.system.memory_usage import ResourceMeter
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot, Verdict, Watch, amend
from hangdoctor.monitor.console import Console
from hangdoctor.redact import mask_arguments, printable
from hangdoctor.run.state import Run

if TYPE_CHECKING:
    from hangdoctor.monitor.watchdog import Watchdog

# Room for a tick that is sampling, and then for one more snapshot.
_ANSWER_S = 20.0


class MonitorEvent(NamedTuple):
    """A watchdog's event, in a form that can be told apart without importing the watchdog."""

    # Hang, Stalled, Recovered, or Advice for a look at a job that is running well.
    kind: str
    snapshot: Snapshot


class MonitorThread:
    """Puts the watchdog's events on the run's queue."""

    def __init__(self, run: Run, console: Console, peers: Peers | None = None) -> None:
        self._run, self._console, self._peers = run, console, peers
        self._watchdog: Watchdog | None = None
        self._turn = threading.Lock()
        self._retired = False
        self._loading = LoaderSampler(run.channel)
        self._meter = ResourceMeter()
        try:
            from hangdoctor.monitor.watchdog import Limits, watch_job

            limits = Limits(run.settings.stall_timeout, run.settings.busy_timeout, run.settings.ci)
            self._watchdog = watch_job(run.job.roots, run.channel, run.command, run.cwd, limits, self._fresh_roots)
            self._watchdog.peers = peers
        except Exception as error:
            console.warn_of(error, "the watchdog cannot start, so no hang will be noticed")
            return
        threading.Thread(target=self._tick, args=(self._watchdog,), name="watchdog", daemon=True).start()

    def _tick(self, watchdog: Watchdog) -> None:
        # Loaded while the job runs, these do not hold up its exit. Whoever needs them warns if this fails.
        with contextlib.suppress(Exception):
            importlib.import_module("hangdoctor.monitor.sampler")
        while not self._run.job.ended.wait(watchdog.rest_s):
            try:
                with self._turn:
                    if self._retired:
                        return
                    event = watchdog.tick()
                if event:
                    self._run.events.put(MonitorEvent(type(event).__name__, self.with_loaders(event.snapshot)))
            except Exception as error:
                self._console.warn_of(error, "the watchdog failed, so a hang may go unnoticed")
            self._measure()

    def _measure(self) -> None:
        try:
            with self._turn:
                self._meter.sample(self._pids)
                self._loading.tick()
                if self._loading.advice_is_due() and not self.stall_snapshot:
                    self._run.events.put(MonitorEvent("Advice", self.with_loaders(self.outline("ok"))))
        except Exception as error:
            self._console.warn_of(error, "memory and the loaders' timing are not measured")

    def _fresh_roots(self) -> list[int]:
        # In a sample, a missing orphan could pass for a dead owner.
        return self._run.job.roots(fresh=True)

    def _pids(self) -> set[int]:
        return {*self._run.job.roots(), *(self._run.channel.pids() if self._run.channel else ())}

    def with_loaders(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot with the loaders' timing as it is now."""
        try:
            snapshot = replace(snapshot, resources=self._meter.resources())
            return self._loading.fill(snapshot)
        except Exception as error:
            self._console.warn_of(error, "the loaders' timing is left out")
            return snapshot

    @property
    def stall_snapshot(self) -> Snapshot | None:
        return self._watchdog.stall_snapshot if self._watchdog else None

    def hold(self) -> None:
        if self._watchdog:
            self._watchdog.hold()

    def retire(self) -> None:
        """Take no more samples."""
        self._retired = True

    def look(self) -> Snapshot:
        """Return the job as it stands at its time limit."""
        if fresh := self._ask(lambda watchdog: watchdog.look()):
            return fresh
        stall = self.stall_snapshot
        return stall if stall and stall.watch.verdict == "hang" else self.outline("timeout")

    def final(self, exit_status: int) -> Snapshot:
        """Return what is known of the job after its end."""
        snapshot = self._ask(lambda watchdog: watchdog.final(exit_status))
        return amend(snapshot or self.outline("failed" if exit_status else "ok"), exit_status=exit_status)

    def outline(self, verdict: Verdict) -> Snapshot:
        """Return a snapshot that holds the job's progress and no process. It costs next to nothing."""
        watch = Watch(started_at=self._run.started_at)
        if self._watchdog:
            with contextlib.suppress(Exception):
                watch = self._watchdog.watch()
        command, cwd = mask_arguments(self._run.command), printable(self._run.cwd)
        outline = Snapshot(FORMAT, "run", time.time(), command, cwd, watch=replace(watch, verdict=verdict))
        return self._peers.stamped(outline) if self._peers else outline

    def _ask(self, question: Callable[[Watchdog], Snapshot]) -> Snapshot | None:
        if not (watchdog := self._watchdog):
            return None

        def work() -> Snapshot:
            with self._turn:
                return self.with_loaders(question(watchdog))

        try:
            return BackgroundCall(work).result(_ANSWER_S)
        except Exception as error:
            self._console.warn_of(error, "the watchdog failed, so the report lacks evidence")
            return None
