"""Runs the monitor on one test, cell or block at a time, and hands its hangs to a HangHandler."""

from __future__ import annotations

import time
from contextlib import closing

from msgspec.structs import replace

from hangdoctor.integrations.sidecar import descendants, filters
from hangdoctor.integrations.sidecar.actions import strategy_for
from hangdoctor.integrations.sidecar.mailbox import Notice, Task
from hangdoctor.integrations.sidecar.watched import WatchedProcess
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.events import AdviceDue, Hang, NoticeDue, RanksLost, Recovered, Unreported
from hangdoctor.monitor.hang_handler import HangHandler
from hangdoctor.monitor.loop import Monitor
from hangdoctor.monitor.measurements import Measurements
from hangdoctor.monitor.rank_watch import RankWatch
from hangdoctor.monitor.reporter import Reporter
from hangdoctor.monitor.sampler import Sampler
from hangdoctor.monitor.timeouts import Limits
from hangdoctor.monitor.watchdog import Watchdog
from hangdoctor.redact import mask
from hangdoctor.render import terminal
from hangdoctor.render.plain import visible
from hangdoctor.status.describe import Describer
from hangdoctor.status.publisher import Publisher

# A time in seconds since the epoch that is before all evidence. Zero would mean that no task has begun.
_LONG_AGO = 1.0
_ON_HANG = {"report": "report", "relay": "report", "kill": "kill", "exit": "kill", "interrupt": "fail"}


class TaskWatcher:
    """One watchdog serves all tasks, so that each is judged by the counts that it added."""

    def __init__(self, watched: WatchedProcess, console: Console) -> None:
        self._watched, self._console = watched, console
        self._watchdog = Watchdog(watched.roots, watched.channel, self._new_sampler, Limits())
        # Threads that hung tests left behind.
        self._stranded: set[filters.ThreadPlace] = set()

    def watch(self, task: Task) -> None:
        """Return when the task is over."""
        watched = self._watched
        watched.read_cells()
        monitor = self._new_monitor(task)
        on_hang = _ON_HANG[task.response]
        describer = Describer(monitor, watched.process.pid, watched.command, watched.cwd, on_hang, shown=self._named)
        with closing(Publisher(describer)):
            self._follow(task, monitor)

    def _follow(self, task: Task, monitor: Monitor) -> None:
        watched, handler = self._watched, self._new_handler(task)
        for event in monitor.events(lambda seconds: watched.still_runs(task, seconds)):
            try:
                match event:
                    case Hang(snapshot):
                        if not self._on_hang(task, handler, snapshot):
                            return
                    case NoticeDue():
                        self._on_notice(task, handler, event)
                    case AdviceDue() if task.response not in ("interrupt", "exit"):
                        self._on_advice(task, handler, monitor)
                    case Recovered():
                        self._on_recovery(task, handler)
                    case RanksLost(went_on=True):
                        # The hang keeps its folder.
                        handler = self._new_handler(task)
                    case Unreported():
                        self._console.warn(event.warning)
            except Exception as error:
                self._warn_of(error, "the watchdog failed, so a hang may go unnoticed")

    def _new_sampler(self) -> Sampler:
        watched = self._watched
        # Unlike `run`, this takes any pdb for attended: an editor's console gives it a pipe and not a terminal.
        return Sampler(
            watched.roots,
            watched.channel,
            watched.command,
            watched.cwd,
            user_packages=watched.settings.user_packages,
            libraries=watched.settings.libraries,
            awaits_a_person=filters.awaits_a_person,
        )

    def _new_monitor(self, task: Task) -> Monitor:
        watched = self._watched
        limits = Limits(task.stall_s, task.busy_s, not watched.settings.ci, watched.settings.notice_after)
        # A test stands alone. A cell has no mark, because it builds on what earlier cells did.
        since = max(_LONG_AGO, descendants.time_of(task.since))
        self._watchdog.restart(limits, task.label, since)
        measurements = Measurements(watched.roots, watched.channel, watched.settings.user_packages)
        ranks = RankWatch(watched.channel.histories)
        return Monitor(self._watchdog, measurements=measurements, ranks=ranks, on_error=self._warn_of)

    def _new_handler(self, task: Task) -> HangHandler:
        watched = self._watched
        is_pytest = task.response in ("interrupt", "exit")
        spell = _as_pytest_option if is_pytest else _as_pyproject_key
        reporter = Reporter(watched.settings, self._console, watched.cwd, spell)
        return HangHandler(reporter, strategy_for(task, watched, self._console))

    def _on_hang(self, task: Task, handler: HangHandler, snapshot: Snapshot) -> bool:
        """React to a hang. Return False if the task ended while it was diagnosed."""
        snapshot = self._named(snapshot)
        if task.response == "interrupt":
            snapshot = filters.without(snapshot, self._stranded)
        report = handler.reporter.diagnose(snapshot)
        if not (current := self._watched.still_runs(task)):
            return False
        if task.response == "interrupt":
            self._stranded |= filters.stranded(snapshot, current.since)
        handler.handle(snapshot, report)
        handler.reporter.wait()
        return True

    def _on_notice(self, task: Task, handler: HangHandler, event: NoticeDue) -> None:
        watched = self._watched
        event = NoticeDue(self._named(event.snapshot), event.report_in_s)
        text = handler.reporter.notice(event, watched.process.pid, _ON_HANG[task.response])
        if task.response == "relay":
            watched.relay(Notice(task.serial, "notice", text.lstrip("\n")))
        else:
            self._console.print(text)

    def _on_advice(self, task: Task, handler: HangHandler, monitor: Monitor) -> None:
        watched = self._watched
        outline = Snapshot(FORMAT, "run", time.time(), cwd=watched.cwd, watch=replace(monitor.watch(), verdict="ok"))
        # Advice on loaders weighs their waits against the process's whole life, and a kernel's is mostly idle.
        measured = replace(monitor.with_measurements(outline), loaders=(), rank_times=None)
        if not (report := handler.reporter.new_advice(self._named(measured))):
            return
        if task.response == "relay":
            watched.relay(Notice(task.serial, "advice", terminal.render(report)))
        else:
            handler.reporter.show(report)

    def _on_recovery(self, task: Task, handler: HangHandler) -> None:
        if not handler.recover():
            return
        text = f"{mask(task.label) or 'the job'} is making progress again"
        if task.response == "relay":
            self._watched.relay(Notice(task.serial, text, f"hangdoctor: {visible(text)}\n"))
        else:
            self._console.say(text)

    def _named(self, snapshot: Snapshot) -> Snapshot:
        return filters.with_cell_names(snapshot, self._watched.cell_names)

    def _warn_of(self, error: Exception, consequence: str) -> None:
        # Once the process has gone, so have the files that the monitor reads, and failures are expected.
        if self._watched.wants_watching():
            self._console.warn_of(error, consequence)


def _as_pytest_option(setting: str) -> str:
    return f"--hangdoctor-{setting}"


def _as_pyproject_key(setting: str) -> str:
    return f"{setting} in [tool.hangdoctor]"
