"""What hangdoctor does about each thing that happens to a running job: a hang, a recovery, a signal, the end."""

from __future__ import annotations

import contextlib
import queue
import signal
import time
from enum import Enum, auto

from msgspec.structs import replace

from hangdoctor.cluster.peers import Peers
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.events import AdviceDue, Hang, Recovered, Unreported
from hangdoctor.monitor.hang_handler import HangHandler, LeaveRunning
from hangdoctor.monitor.reporter import Reporter
from hangdoctor.monitor.teardown import members, wait_while_working
from hangdoctor.run.blackbox import BlackBox
from hangdoctor.run.ending import EndJob
from hangdoctor.run.monitor_thread import MonitorThread
from hangdoctor.run.state import ENDED_BY_US, ENDING_SIGNALS, SIGNAL_STATUS, Interrupted, JobEnded, Run

# What a job prints in answer to a signal looks like progress for this long.
_AFTERMATH_S = 10.0
# The longest wait for an event: after Ctrl-C, and otherwise.
_AFTERMATH_POLL_S, _LONGEST_WAIT_S = 2.0, 3600.0
# An interrupted job gets this long to print its own traceback before the report.
_TRACEBACK_S = 0.7
# Children that exit with their parent take a moment to do so.
_CHILDREN_EXIT_S, _CHILDREN_POLL_S = 0.5, 0.1


class State(Enum):
    RUNNING = auto()
    # A hang was reported, and the job left running. Progress leads back to RUNNING.
    HUNG = auto()
    # After Ctrl-C. A job that handles it and works on goes back to RUNNING.
    INTERRUPTED = auto()
    # After SIGTERM, for good. Its sender owns the deadline, so no hang is called.
    TERMINATING = auto()


class Supervisor:
    """Runs on its own thread. The main thread passes signals on whatever happens here."""

    def __init__(self, run: Run, console: Console) -> None:
        self._run, self._job, self._settings, self._console = run, run.job, run.settings, console
        self._state = State.RUNNING
        self._interrupted_at = 0.0
        self._reporter = Reporter(run.settings, console, run.cwd)
        self._peers = Peers(self._reporter.folder, run.channel)
        self._peers.start()
        self._monitor = MonitorThread(run, console, self._peers)
        self._ending = EndJob(run, self._monitor, console)
        strategy = self._ending if run.settings.on_hang == "kill" else LeaveRunning(self._still_running)
        self._black_box = BlackBox(self._reporter.folder, self._monitor)
        self._handler = HangHandler(self._reporter, strategy, self._peers, on_save=self._black_box.pause)
        run.before_signal = self._before_signal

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

    def _before_signal(self, number: int) -> Snapshot | None:
        stall = None
        # On the main thread, where an exception would lose the signal.
        with contextlib.suppress(Exception):
            stall = self._monitor.stall_snapshot
            if number == signal.SIGTERM:
                self._monitor.hold()
        return stall

    def _next(self) -> int | None:
        """Handle one event. Like each handler, return the status to exit with, or None to go on."""
        remaining_s = max(self._run.deadline - time.monotonic(), 0)
        longest_s = _AFTERMATH_POLL_S if self._state is State.INTERRUPTED else _LONGEST_WAIT_S
        try:
            event = self._run.events.get(timeout=min(remaining_s, longest_s))
        except queue.Empty:
            if time.monotonic() >= self._run.deadline:
                return self._on_max_time()
            if self._has_survived_ctrl_c():
                self._on_recovery()
            return None
        match event:
            case Interrupted(number, stall):
                return self._on_interruption(number, stall)
            case JobEnded():
                return self._on_end()
            case Hang(snapshot) if self._state is not State.TERMINATING and not self._job.ended.is_set():
                return self._on_hang(snapshot)
            case Recovered() if self._state is State.HUNG:
                self._on_recovery()
            case Unreported():
                self._console.warn(event.warning)
            case AdviceDue() if self._state is State.RUNNING:
                self._reporter.advise_once(lambda: self._monitor.with_measurements(self._monitor.outline("ok")))
        self._black_box.refresh()
        return None

    def _on_hang(self, snapshot: Snapshot) -> int | None:
        if self._state is State.RUNNING:
            self._state = State.HUNG
        self._handler.handle(snapshot)
        return ENDED_BY_US if self._settings.on_hang == "kill" else None

    def _still_running(self) -> str:
        count = len(members(self._run.fresh_roots))
        return f"The job is still running; Ctrl-C ends {'it' if count <= 1 else f'all {count} processes'}."

    def _on_recovery(self) -> None:
        self._state = State.RUNNING
        # Whoever polls report.json in a folder of their choice must not go on reading `hang`.
        healthy = self._monitor.outline("ok") if self._settings.report_dir else None
        if self._handler.recover(healthy):
            self._console.say("the job has recovered: it is making progress again")
        self._black_box.resume()

    def _on_interruption(self, number: int, stall: Snapshot | None) -> int | None:
        self._interrupted_at = time.monotonic()
        if number == signal.SIGTERM:
            self._state = State.TERMINATING
            # If the signal came while hangdoctor was loading, `_before_signal` has not done this.
            self._monitor.hold()
        elif self._state is not State.TERMINATING:
            self._state = State.INTERRUPTED
        self._black_box.refresh()
        reported = self._handler.reported
        if reported is None:
            self._report_interruption(stall)
        elif self._handler.has_reported_hang and number == signal.SIGINT:
            return self._end_after_ctrl_c(reported)
        return None

    def _end_after_ctrl_c(self, hang: Snapshot) -> int:
        wait_while_working(self._job, self._settings.grace, self._run.watch_for_interruption())
        own_returncode = self._job.returncode
        self._ending.end(self._handler, hang, "signal")
        return -signal.SIGINT if own_returncode is None else own_returncode

    def _report_interruption(self, stall: Snapshot | None) -> None:
        """Say where the job stood when the signal came, if it was stalled."""
        if stall and stall.watch.state != "held":
            snapshot = stall
        elif self._settings.ci:
            # The runner may kill the whole tree before the job has exited, so something is saved now.
            snapshot = self._monitor.outline("unknown")
        else:
            return
        report = self._handler.save(self._monitor.with_measurements(amend(snapshot, ended_by="signal")))
        is_hang = report.verdict == "hang"
        if is_hang:
            self._reporter.notify(report)
        elif not self._settings.all:
            # It may only have been a slow step: say where it stood, without the stacks.
            report = replace(report, stacks=())
        has_ended = self._job.ended.wait(_TRACEBACK_S)
        self._reporter.show(report, [self._still_running()] if is_hang and not has_ended else [])

    def _has_survived_ctrl_c(self) -> bool:
        """Return whether the job has handled a Ctrl-C and is working again."""
        if self._state is not State.INTERRUPTED:
            return False
        return time.monotonic() - self._interrupted_at >= _AFTERMATH_S and self._monitor.stall_snapshot is None

    def _on_max_time(self) -> int:
        snapshot = amend(self._monitor.at_time_limit(), ended_by="max-time")
        if self._job.ended.is_set():
            return self._on_end()
        has_notified = self._handler.has_reported_hang
        report = self._handler.save(snapshot)
        if report.verdict == "hang" and not has_notified:
            self._reporter.notify(report)
        self._ending.end(self._handler, snapshot, "max-time")
        return ENDED_BY_US

    def _on_end(self) -> int:
        returncode, status = self._job.returncode or 0, self._run.exit_status or 0
        number, stall = status - SIGNAL_STATUS, self._monitor.stall_snapshot
        if number in ENDING_SIGNALS and stall and not self._handler.reported:
            # The signal went to the job alone, or a scheduler that signals each process reached it first.
            self._on_interruption(number, stall)
        if self._state is State.HUNG and status == 0:
            self._on_recovery()
        reported = self._handler.reported
        if reported is None:
            self._report_end(status)
        elif self._settings.ci:
            self._ending.end(self._handler, reported, "signal")
        else:
            self._handler.save(amend(reported, exit_status=status))
            if self._handler.has_reported_hang and (pids := self._left_running()):
                self._console.say(f"the job left processes running; to end them: kill -9 {' '.join(map(str, pids))}")
        return returncode

    def _report_end(self, status: int) -> None:
        """Diagnose a job that ended with no stall reported. It may have crashed, or deserve advice."""
        snapshot = self._monitor.final(status)
        if self._state in (State.INTERRUPTED, State.TERMINATING):
            snapshot = amend(snapshot, ended_by="signal")
        report = self._reporter.diagnose(self._peers.joined(snapshot, ended=True))
        if report.findings or self._settings.report_dir:
            self._handler.save(snapshot, report)
        if report.findings:
            self._reporter.show(report)

    def _left_running(self) -> list[int]:
        deadline = time.monotonic() + _CHILDREN_EXIT_S
        while (left := members(self._run.fresh_roots)) and time.monotonic() < deadline:
            time.sleep(_CHILDREN_POLL_S)
        return [process.pid for process in left]
