"""What hangdoctor does about each thing that happens to a running job: a hang, a recovery, a signal, the end."""

from __future__ import annotations

import contextlib
import queue
import signal
import time
from enum import Enum, auto
from typing import TYPE_CHECKING

from hangdoctor.model.cluster import rank_list
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.events import AdviceDue, Event, Hang, NoticeDue, RanksLost, Recovered, Unreported
from hangdoctor.monitor.teardown import wait_while_working
from hangdoctor.run.attempt import Attempt
from hangdoctor.run.ending import EndedBy, EndJob
from hangdoctor.run.leftovers import left_running
from hangdoctor.run.state import ENDED_BY_US, ENDING_SIGNALS, SIGNAL_STATUS, Interrupted, JobEnded, Observed, Run

if TYPE_CHECKING:
    from hangdoctor.run.restart import Restart

# What a job prints in answer to a signal looks like progress for this long.
_AFTERMATH_S = 10.0
# The longest wait for an event: while progress is looked for, and otherwise.
_POLL_S, _LONGEST_WAIT_S = 2.0, 3600.0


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
        self._ending = EndJob(run, console)
        self._attempt = Attempt(run, console)
        # Under --on-hang restart: whether the present ranks are those that torchrun started after a hang.
        self._has_new_ranks = False
        run.before_signal = self._before_signal

    def run(self) -> int:
        """Return the status to exit with, negative for a signal."""
        try:
            while (status := self._next()) is None:
                pass
            return status
        finally:
            self._attempt.close()

    def _before_signal(self, number: int) -> Snapshot | None:
        stall = None
        # On the main thread, where an exception would lose the signal.
        with contextlib.suppress(Exception):
            stall = self._attempt.monitor.stall_snapshot
            if number == signal.SIGTERM:
                self._attempt.monitor.hold()
        return stall

    def _next(self) -> int | None:
        """Handle one event. Like each handler, return the status to exit with, or None to go on."""
        remaining_s = max(self._run.deadline - time.monotonic(), 0)
        polls = self._state is State.INTERRUPTED or self._attempt.inherits_verdict
        try:
            event = self._run.events.get(timeout=min(remaining_s, _POLL_S if polls else _LONGEST_WAIT_S))
        except queue.Empty:
            if time.monotonic() >= self._run.deadline:
                return self._on_max_time()
            if self._has_survived_ctrl_c():
                self._on_recovery()
            self._attempt.replace_verdict_on_progress()
            return None
        match event:
            case Interrupted(number, stall):
                return self._on_interruption(number, stall)
            case JobEnded():
                return self._on_end()
            case Observed(observed, source) if source is self._attempt.monitor:
                return self._on_observed(observed)
        return None

    def _on_observed(self, event: Event) -> int | None:
        attempt = self._attempt
        match event:
            case Hang(snapshot) if self._state is not State.TERMINATING and not self._job.ended.is_set():
                return self._on_hang(snapshot)
            case RanksLost():
                return self._on_loss(event)
            case Recovered() if self._state is State.HUNG:
                self._on_recovery()
            case NoticeDue() if self._state is State.RUNNING and not self._job.ended.is_set():
                self._console.print(attempt.reporter.notice(event, self._job.pid, self._settings.on_hang))
            case Unreported():
                self._console.warn(event.warning)
            case AdviceDue() if self._state is State.RUNNING:
                attempt.advise()
        attempt.black_box.refresh()
        return None

    def _on_hang(self, snapshot: Snapshot) -> int | None:
        if self._settings.on_hang == "restart":
            return self._restart(snapshot, "hangdoctor")
        if self._settings.on_hang == "kill":
            self._attempt.report_hang(snapshot)
            self._ending.end(self._attempt, snapshot, "hangdoctor")
            return ENDED_BY_US
        if self._state is State.RUNNING:
            self._state = State.HUNG
        self._attempt.handler.handle(snapshot)
        return None

    def _on_loss(self, loss: RanksLost) -> int | None:
        """Ranks have died in a stall. If that was a hang, its attempt is over, and keeps its report."""
        attempt = self._attempt
        if loss.timed_out and self._state is State.RUNNING:
            from hangdoctor.monitor.timed_out import as_hang

            if self._settings.on_hang == "restart":
                return self._restart(attempt.monitor.with_measurements(as_hang(loss.stall)), "")
            # If the command ends instead, its failure is reported, with the same cause.
            if loss.went_on:
                hang = attempt.monitor.with_measurements(as_hang(loss.stall))
                attempt.reporter.show(attempt.report_hang(hang), ["torchrun has started new ranks."])
                self._begin_attempt(hang)
        elif attempt.handler.has_reported_hang:
            if self._state is State.HUNG and not attempt.has_lost_ranks:
                self._console.say(f"{rank_list(loss.ranks)} died during the hang; the report stands")
            attempt.has_lost_ranks = True
            if loss.went_on and self._state is not State.TERMINATING:
                self._begin_attempt(loss.stall)
        return None

    def _restarter(self) -> Restart:
        # Like all that needs the analysis, it is not loaded for a healthy job.
        from hangdoctor.run.restart import Restart

        return Restart(self._run, self._attempt, self._console)

    def _restart(self, hang: Snapshot, by: EndedBy) -> int | None:
        status = self._restarter().after_hang(hang, by)
        if status is None:
            self._begin_attempt(hang)
            self._run.is_restarting, self._has_new_ranks = False, True
        return status

    def _begin_attempt(self, after: Snapshot) -> None:
        self._attempt.make_way()
        self._attempt = Attempt(self._run, self._console, after)
        self._state = State.RUNNING
        self._run.series.attempts += 1

    def _on_recovery(self) -> None:
        if self._attempt.has_lost_ranks:
            self._state = State.HUNG
            return
        self._state = State.RUNNING
        # Whoever polls report.json in a folder of their choice must not go on reading `hang`.
        healthy = self._attempt.monitor.outline("ok") if self._settings.report_dir else None
        if self._attempt.handler.recover(healthy):
            self._console.say("the job has recovered: it is making progress again")
        self._attempt.black_box.resume()

    def _on_interruption(self, number: int, stall: Snapshot | None) -> int | None:
        self._interrupted_at = time.monotonic()
        if number == signal.SIGTERM:
            self._state = State.TERMINATING
            # If the signal came while hangdoctor was loading, `_before_signal` has not done this.
            self._attempt.monitor.hold()
        elif self._state is not State.TERMINATING:
            self._state = State.INTERRUPTED
        self._attempt.black_box.refresh()
        reported = self._attempt.handler.reported
        if reported is None:
            self._attempt.report_interruption(stall)
        elif self._attempt.handler.has_reported_hang and number == signal.SIGINT:
            return self._end_after_ctrl_c(reported)
        return None

    def _end_after_ctrl_c(self, hang: Snapshot) -> int:
        wait_while_working(self._job, self._settings.grace, self._run.watch_for_interruption())
        own_returncode = self._job.returncode
        self._ending.end(self._attempt, hang, "signal", shown=True)
        return -signal.SIGINT if own_returncode is None else own_returncode

    def _has_survived_ctrl_c(self) -> bool:
        """Return whether the job has handled a Ctrl-C and is working again."""
        if self._state is not State.INTERRUPTED:
            return False
        return time.monotonic() - self._interrupted_at >= _AFTERMATH_S and self._attempt.monitor.stall_snapshot is None

    def _on_max_time(self) -> int:
        snapshot = amend(self._attempt.monitor.at_time_limit(), ended_by="max-time")
        if self._job.ended.is_set():
            return self._on_end()
        has_notified = self._attempt.handler.has_reported_hang
        report = self._attempt.handler.save(snapshot)
        if report.verdict == "hang" and not has_notified:
            self._attempt.reporter.notify(report)
        self._ending.end(self._attempt, snapshot, "max-time")
        return ENDED_BY_US

    def _on_end(self) -> int:
        loss = self._attempt.monitor.final_loss()
        if loss and (outcome := self._on_loss(loss)) is not None:
            return outcome
        returncode, status = self._job.returncode or 0, self._run.exit_status or 0
        number, stall = status - SIGNAL_STATUS, self._attempt.monitor.stall_snapshot
        if number in ENDING_SIGNALS and stall and not self._attempt.handler.reported:
            # The signal went to the job alone, or a scheduler that signals each process reached it first.
            self._on_interruption(number, stall)
        if self._state is State.HUNG and status == 0:
            self._on_recovery()
        reported = self._attempt.handler.reported
        if reported is None:
            if (outcome := self._on_unreported_end(status)) is not None:
                return outcome
        elif self._settings.ci:
            self._ending.end(self._attempt, reported, "signal", shown=True)
        else:
            self._attempt.handler.save(amend(reported, exit_status=status))
            if self._attempt.handler.has_reported_hang and (pids := left_running(self._run)):
                self._console.say(f"the job left processes running; to end them: kill -9 {' '.join(map(str, pids))}")
        return returncode

    def _on_unreported_end(self, status: int) -> int | None:
        snapshot, outcome = self._attempt.monitor.final(status), None
        if self._state in (State.INTERRUPTED, State.TERMINATING):
            snapshot = amend(snapshot, ended_by="signal")
        elif status and self._settings.on_hang == "restart":
            outcome = self._restarter().after_failure(snapshot, self._has_new_ranks)
        if outcome is None:
            self._attempt.report_end(snapshot)
        return outcome
