"""One file that says how far the job got, for when hangdoctor is killed together with it."""

from __future__ import annotations

import contextlib
import threading
import time

import msgspec
from msgspec.structs import replace

from hangdoctor.model.snapshot import Snapshot, amend
from hangdoctor.run.monitor_thread import MonitorThread
from hangdoctor.store import BLACK_BOX, RunFolder

# A job that is over sooner never sees a file appear.
_FIRST_S = 2.0
_EVERY_S = 5.0
# Reading the loaders' records costs more than all the rest.
_LOADERS_EVERY_S = 60.0
_CLOSE_S = 2.0
SIZE_LIMIT = 8 << 20


class BlackBox:
    """Rewritten on a thread of its own, so that a slow disk delays nothing else."""

    def __init__(self, folder: RunFolder, monitor: MonitorThread) -> None:
        self._folder, self._monitor = folder, monitor
        self._wanted = threading.Event()
        self._closed = False
        self._measured: Snapshot | None = None
        self._measured_at = time.monotonic()
        self._paused = False
        self._thread = threading.Thread(target=self._record, name="black box", daemon=True)
        self._thread.start()

    def refresh(self) -> None:
        self._wanted.set()

    def pause(self) -> None:
        """Remove the file for now, because the folder holds a report on the present stall, which says more."""
        self._paused = True
        self.refresh()

    def resume(self) -> None:
        self._paused = False
        self.refresh()

    def close(self) -> None:
        """Remove the file for good: hangdoctor was not killed, so it is not needed."""
        self._closed = True
        self._wanted.set()
        self._thread.join(_CLOSE_S)

    def _record(self) -> None:
        self._wanted.wait(_FIRST_S)
        written = False
        while True:
            self._wanted.clear()
            if written and (self._closed or self._paused):
                self._folder.remove(BLACK_BOX)
                written = False
            if self._closed:
                return
            if not self._paused:
                written = True
                # A healthy job in a read-only folder gets no warning about a file that nobody asked for.
                with contextlib.suppress(Exception):
                    self._folder.write({BLACK_BOX: encode(self._outline(), self._monitor.stall_snapshot)})
            self._wanted.wait(_EVERY_S)

    def _outline(self) -> Snapshot:
        outline = self._monitor.outline("unknown")
        if time.monotonic() - self._measured_at >= _LOADERS_EVERY_S:
            self._measured, self._measured_at = self._monitor.with_measurements(outline), time.monotonic()
        measured = self._measured or outline
        return replace(outline, loaders=measured.loaders, slowdowns=measured.slowdowns)


def encode(outline: Snapshot, stall: Snapshot | None) -> bytes:
    """Return the stall's snapshot if there is one, else the outline, cut down to SIZE_LIMIT."""
    snapshot = outline
    if stall:
        # The stacks are from the stall's first seconds; how long it has lasted is known better now.
        lasted_s = max(stall.watch.stalled_s or 0, outline.watch.stalled_s or 0)
        snapshot = replace(stall, taken_at=outline.taken_at, loaders=outline.loaders, slowdowns=outline.slowdowns)
        snapshot = amend(snapshot, stalled_s=lasted_s)
    snapshot = amend(replace(snapshot, machines=outline.machines), ended_by="outside")
    while len(data := msgspec.json.encode(snapshot)) > SIZE_LIMIT:
        if not snapshot.processes:
            return encode(outline, None)
        # With processes missing, a live owner could pass for a dead one, so no hang or cause is claimed from the rest.
        kept = snapshot.processes[: len(snapshot.processes) // 2]
        gap = f"Only the first {len(kept)} processes fit in the black box."
        snapshot = amend(replace(snapshot, processes=kept, gaps=(gap,)), verdict="unknown", state=None)
    return data
