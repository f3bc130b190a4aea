"""`--on-hang restart`: ends an attempt that hung, and decides whether and how the next one begins."""

from __future__ import annotations

import time

from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.console import Console
from hangdoctor.monitor.teardown import Teardown
from hangdoctor.monitor.timed_out import hang_before_timeout
from hangdoctor.monitor.torchrun import failed_to_join
from hangdoctor.run.attempt import Attempt
from hangdoctor.run.ending import EndedBy, EndJob
from hangdoctor.run.handover import Handover
from hangdoctor.run.state import ENDED_BY_US, Run


class Restart:
    """Blocks the supervisor until that is settled, but waits for nothing beyond a signal or --max-time.

    A status means that every process has been ended. It is hangdoctor's own, unless the run `starts_again`.
    """

    def __init__(self, run: Run, attempt: Attempt, console: Console) -> None:
        self._run, self._series, self._attempt, self._console = run, run.series, attempt, console
        self._ending = EndJob(run, console)
        # A job may have handled a Ctrl-C long ago, which is then not what ends it.
        self._was_asked_to_end = run.series.stop_signal is not None

    def after_hang(self, hang: Snapshot, by: EndedBy) -> int | None:
        """Return a status, or None if torchrun has started new ranks. `by` is empty if torch's timeout came first."""
        attempt, self._run.is_restarting = self._attempt, True
        attempt.report_hang(hang)
        if self._obstacle() or not (handover := Handover(self._run, hang)).is_possible:
            return self._start_again(self._ending.end(attempt, hang, by))
        outcome = handover.end_ranks()
        self._ending.conclude(attempt, amend(hang, ended_by=by), outcome)
        if not outcome.survivors and handover.wait():
            self._announce("torchrun has started new ranks")
            return None
        # This also ends any ranks that torchrun has started beside a survivor.
        return self._start_again(self._ending.end(attempt, hang, by, shown=True))

    def after_failure(self, failed: Snapshot, has_new_ranks: bool) -> int | None:
        """Return a status if the command's failure goes back to a hang, or None if it is the job's own."""
        if hang := hang_before_timeout(failed):
            self._run.is_restarting = True
            self._attempt.report_hang(hang)
            return self._start_again(self._ending.end(self._attempt, hang, ""))
        if not (has_new_ranks and failed_to_join(failed)):
            return None
        self._run.is_restarting = True
        self._console.say("the new ranks failed in init_process_group; torchrun's store may have the old ranks' keys")
        # The restart that torchrun made has come to nothing, so this takes its place.
        self._series.restarts -= 1
        return self._start_again(self._ending.end(self._attempt, failed, "", shown=True))

    def _start_again(self, outcome: Teardown) -> int:
        if not (outcome.survivors or self._obstacle()):
            self._attempt.make_way()
        if obstacle := "a process has survived SIGKILL" if outcome.survivors else self._obstacle():
            self._console.say(f"no restart: {obstacle}")
            number = None if self._was_asked_to_end else self._series.stop_signal
            return -number if number else ENDED_BY_US
        self._announce("running the command again")
        self._run.starts_again = True
        return ENDED_BY_US

    def _obstacle(self) -> str:
        if self._series.stop_signal:
            return "the job was asked to end"
        if time.monotonic() >= self._run.deadline:
            return "--max-time is up"
        allowed = self._run.settings.max_restarts
        return f"--max-restarts {allowed} is used up" if self._series.restarts >= allowed else ""

    def _announce(self, how: str) -> None:
        self._series.restarts += 1
        self._console.say(f"restart {self._series.restarts} of {self._run.settings.max_restarts}: {how}")
