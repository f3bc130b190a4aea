"""What hangdoctor does about each thing that happens to a running job: a hang, a recovery, a signal, the end."""

from __future__ import annotations

import contextlib
import queue
import signal
import time
from typing import Literal, NamedTuple

from msgspec.structs import replace

from hangdoctor.cluster.peers import Peers
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.reporter import Reporter
from hangdoctor.monitor.teardown import members, tear_down, wait_while_working
from hangdoctor.run.blackbox import BlackBox
from hangdoctor.run.monitor_thread import MonitorEvent, MonitorThread
from hangdoctor.run.state import ENDED_BY_US, ENDING_SIGNALS, Run

# The traceback or farewell that a signal draws from a job looks like progress for this long.
_AFTERMATH_S = 10.0


class Interruption(NamedTuple):
    """Ctrl-C or SIGTERM, with the stall as it stood before the signal could change it."""

    number: int
    stall: Snapshot | None


class Supervisor:
    """Runs on its own thread. The main thread passes signals on whatever happens here."""

    def __init__(self, run: Run, console: Console) -> None:
        self._run, self._job, self._settings, self._console = run, run.job, run.settings, console
        self._reporter = Reporter(run.settings, console, run.cwd)
        self._peers = Peers(self._reporter.folder, run.channel)
        self._peers.start()
        self._monitor = MonitorThread(run, console, self._peers)
        self._black_box = BlackBox(self._reporter.folder, self._monitor)
        # The stall that the user has been told of, until the job recovers from it.
        self._reported: Snapshot | None = None
        self._holds_recovered = False
        self._interrupted_at: float | None = None
        self._terminating = False
        self._advised = False
        self._interruptions = 0
        run.interruption = self._note_interruption

    def run(self) -> int:
        """Return the status to exit with, negative for a signal."""
        try:
            while (status := self._next()) is None:
                pass
            return status
        finally:
            self._black_box.close()
            self._peers.close()
            self._reporter.wait()

    def _note_interruption(self, number: int) -> Interruption:
        self._interruptions += 1
        stall = None
        # On the main thread, where an exception would lose the signal.
        with contextlib.suppress(Exception):
            stall = self._monitor.stall_snapshot
            if number == signal.SIGTERM:
                self._monitor.hold()
        return Interruption(number, stall)

    def _next(self) -> int | None:
        try:
            wait_s = min(max(self._run.deadline - time.monotonic(), 0), 2 if self._interrupted_at else 3600)
            event = self._run.events.get(timeout=wait_s)
        except queue.Empty:
            if time.monotonic() >= self._run.deadline:
                return self._on_max_time()
            self._after_interruption()
            return None
        match event:
            case Interruption(number, stall):
                return self._on_interruption(number, stall)
            case int(number):
                # It came while hangdoctor was still loading.
                return self._on_interruption(*self._note_interruption(number))
            case None:
                return self._on_end()
            case MonitorEvent("Hang", snapshot) if not (self._terminating or self._job.ended.is_set()):
                return self._on_hang(snapshot)
            case MonitorEvent("Recovered") if self._interrupted_at is None:
                self._on_recovery()
            case MonitorEvent("Advice", snapshot) if not (self._advised or self._reported or self._interrupted_at):
                self._on_advice(snapshot)
        self._black_box.refresh()
        return None

    def _on_advice(self, snapshot: Snapshot) -> None:
        report = self._reporter.diagnose(snapshot)
        if report.findings:
            self._advised = True
            self._reporter.show(replace(report, headline="advice on data loading (the job is still running)"))

    def _on_hang(self, snapshot: Snapshot) -> int | None:
        report = self._save(snapshot)
        self._reporter.notify(report)
        if self._settings.on_hang == "kill":
            self._end_job(snapshot, "hangdoctor")
            return ENDED_BY_US
        self._reporter.show(report, [self._still_running()])
        return None

    def _still_running(self) -> str:
        count = len(members(self._roots))
        return f"The job is still running; Ctrl-C ends {'it' if count <= 1 else f'all {count} processes'}."

    def _on_recovery(self) -> None:
        if not (told := self._reported):
            return
        self._save(amend(told, recovered=True))
        self._holds_recovered = True
        if self._settings.report_dir:
            # Whoever polls report.json must not go on reading `hang`.
            self._save(amend(self._monitor.outline("ok"), recovered=True))
        self._reported = None
        self._black_box.superseded = False
        if told.watch.verdict == "hang":
            self._console.say("the job has recovered: it is making progress again")

    def _on_interruption(self, number: int, stall: Snapshot | None) -> int | None:
        self._interrupted_at = time.monotonic()
        self._terminating |= number == signal.SIGTERM
        self._black_box.refresh()
        if self._reported and self._reported.watch.verdict == "hang":
            if number != signal.SIGINT:
                return None
            heard = self._interruptions
            wait_while_working(self._job, self._settings.grace, lambda: self._interruptions > heard)
            own = self._job.returncode
            self._end_job(self._reported, "signal", brief=True)
            return -signal.SIGINT if own is None else own
        if self._reported:
            return None
        if stall and stall.watch.state != "held":
            snapshot = amend(stall, ended_by="signal")
        elif self._settings.ci:
            # The runner may kill the whole tree before the job has left.
            snapshot = amend(self._monitor.outline("unknown"), ended_by="signal")
        else:
            return None
        report = self._save(self._monitor.with_loaders(snapshot))
        if report.verdict == "hang":
            self._reporter.notify(report)
        # The job's own traceback goes first.
        lingers = not self._job.ended.wait(0.7) and report.verdict == "hang"
        if report.verdict != "hang" and not self._settings.all:
            # It may only have been a slow step: say where it stood, without the stacks.
            report = replace(report, stacks=())
        self._reporter.show(report, [self._still_running()] if lingers else [])
        return None

    def _after_interruption(self) -> None:
        """Forget a Ctrl-C that the job has handled and worked on from."""
        if self._interrupted_at is None or time.monotonic() - self._interrupted_at < _AFTERMATH_S:
            return
        if not self._terminating and self._monitor.stall_snapshot is None:
            self._interrupted_at = None
            self._on_recovery()

    def _on_max_time(self) -> int:
        snapshot = amend(self._monitor.look(), ended_by="max-time")
        if self._job.ended.is_set():
            return self._on_end()
        known = self._reported and self._reported.watch.verdict == "hang"
        report = self._save(snapshot)
        if report.verdict == "hang" and not known:
            self._reporter.notify(report)
        self._end_job(snapshot, "max-time")
        return ENDED_BY_US

    def _on_end(self) -> int:
        returncode, status = self._job.returncode or 0, self._exit_status() or 0
        if status - 128 in ENDING_SIGNALS and not self._reported and (stall := self._monitor.stall_snapshot):
            # The signal went to the job alone, or a scheduler that signals each process reached it first.
            self._on_interruption(status - 128, stall)
        if self._reported and status == 0 and self._interrupted_at is None:
            self._on_recovery()
        if self._reported and self._settings.ci:
            self._end_job(self._reported, "signal", brief=True)
        elif self._reported:
            self._save(amend(self._reported, exit_status=status))
            if self._reported.watch.verdict == "hang" and (left := self._stragglers()):
                self._console.say(f"the job left processes running; to end them: kill -9 {' '.join(map(str, left))}")
        else:
            snapshot = self._monitor.final(status)
            snapshot = amend(snapshot, ended_by="signal") if self._interrupted_at else snapshot
            report = self._reporter.diagnose(self._peers.joined(snapshot, ended=True))
            if report.findings or self._settings.report_dir:
                self._save(snapshot, report)
            if report.findings:
                self._reporter.show(report)
        return returncode

    def _stragglers(self) -> list[int]:
        deadline = time.monotonic() + 0.5
        while (left := members(self._roots)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return [process.pid for process in left]

    def _end_job(
        self, snapshot: Snapshot, by: Literal["hangdoctor", "max-time", "signal"], brief: bool = False
    ) -> None:
        """Tear the job down, add the outcome to its saved report, and only then speak."""
        self._monitor.retire()
        heard = self._interruptions
        ended, survivors = tear_down(
            self._roots, self._settings.grace, lambda: self._interruptions > heard, self._job.kill
        )
        self._job.ended.wait(0 if survivors else 1)
        report = self._save(amend(snapshot, ended_by=by, survivors=survivors, exit_status=self._exit_status()))
        self._reporter.wait()
        outcome = f"ended {ended} process{'' if ended == 1 else 'es'}"
        if not brief:
            self._reporter.show(report, [f"hangdoctor {outcome}."] if ended else [])
        elif ended:
            self._console.say(outcome)
        for survivor in survivors if brief else ():
            self._console.say(f"process {survivor.pid} ({survivor.command}) survived SIGKILL: {survivor.reason}")
        if self._settings.ci:
            rule = f" [{report.findings[0].rule}]" if report.findings else ""
            self._console.say(f"verdict: {report.verdict}{rule}: {report.headline}")

    def _save(self, snapshot: Snapshot, report: Report | None = None) -> Report:
        """Save a snapshot and its report as the run's latest verdict."""
        snapshot = self._peers.stamped(snapshot)
        if self._holds_recovered:
            self._reporter.folder.set_aside()
            self._holds_recovered = False
        report = report or self._reporter.diagnose(self._peers.joined(snapshot))
        self._reporter.save(snapshot, report)
        self._reported = snapshot
        self._black_box.superseded = True
        self._black_box.refresh()
        return report

    def _roots(self) -> list[int]:
        return self._job.roots(fresh=True)

    def _exit_status(self) -> int | None:
        returncode = self._job.returncode
        return 128 - returncode if returncode and returncode < 0 else returncode
