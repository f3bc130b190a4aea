"""The reaction to a hang, under `run` and the sidecar alike: save, notify, show, end the job, and note a recovery."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from hangdoctor.cluster.peers import Peers
from hangdoctor.model.report import Report
from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.monitor.reporter import Reporter


class Strategy(Protocol):
    """What becomes of a hung job, once its report is saved and the notify command has started.

    A strategy also shows the report, because only it knows whether that is safe before the job's end or after.
    """

    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None: ...


class LeaveRunning:
    """Prints the report with a note below it, and leaves the job alone."""

    def __init__(self, note: Callable[[], str]) -> None:
        self._note = note

    def apply(self, handler: HangHandler, snapshot: Snapshot, report: Report) -> None:
        handler.reporter.show(report, [self._note()])


class HangHandler:
    """Keeps the saved verdict of one run, test or cell up to date. With `peers`, reports cover all machines."""

    def __init__(
        self,
        reporter: Reporter,
        strategy: Strategy,
        peers: Peers | None = None,
        on_save: Callable[[], None] = lambda: None,
    ) -> None:
        self.reporter = reporter
        self._strategy, self._peers, self._on_save = strategy, peers, on_save
        # The snapshot that was saved last, until the job recovers.
        self.reported: Snapshot | None = None
        self._folder_holds_recovered = False

    @property
    def has_reported_hang(self) -> bool:
        return self.reported is not None and self.reported.watch.verdict == "hang"

    def handle(self, snapshot: Snapshot, report: Report | None = None) -> None:
        """React to a hang. Pass its report if it has been diagnosed already."""
        report = self.save(snapshot, report)
        self.reporter.notify(report)
        self._strategy.apply(self, snapshot, report)

    def save(self, snapshot: Snapshot, report: Report | None = None) -> Report:
        """Save a snapshot as the latest verdict, and return its report."""
        if self._peers:
            snapshot = self._peers.stamped(snapshot)
        if self._folder_holds_recovered:
            self.reporter.folder.set_aside()
            self._folder_holds_recovered = False
        if report is None:
            whole_job = self._peers.joined(snapshot) if self._peers else snapshot
            report = self.reporter.diagnose(whole_job)
        self.reporter.save(snapshot, report)
        self.reported = snapshot
        self._on_save()
        return report

    def recover(self, healthy: Snapshot | None = None) -> bool:
        """Save that the job went on after all, and return whether it had been reported as hung.

        A `healthy` snapshot replaces the saved verdict at once. Without one, the next verdict does.
        """
        if self.reported is None:
            return False
        was_hung = self.has_reported_hang
        self.save(amend(self.reported, recovered=True))
        self._folder_holds_recovered = True
        if healthy:
            self.save(amend(healthy, recovered=True))
        self.reported = None
        return was_hung
