"""Stands in for the probe's history during attach, using the job's log."""

from __future__ import annotations

import io
import os
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from hangdoctor.analyze.edges.pools import workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.roles import process_role
from hangdoctor.ingest import read_text
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.history import Ending, Failure
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.model.waits import Op, Role

_TAIL_BYTES = 256 << 10
_MAX_VANISHED = 50
# A worker is started after its predecessor's death, however soon.
_MOMENT_S = 0.001


class LogEvidence:
    """Adds errors from the log to a sample, but only to explain a missing batch, or a pool's workers that die now."""

    def __init__(self) -> None:
        # For each process with a pool: the length of its log at the previous sample, and the time of that.
        self._read: dict[int, tuple[int, float]] = {}
        self._vanished: list[Process] = []
        self._dropped = cache(_dropped_item)

    def __call__(self, snapshot: Snapshot) -> Snapshot:
        graph = WaitGraph(snapshot)
        processes = {process.pid: process for process in snapshot.processes}
        for waiter in graph.waiting(Op.BATCH):
            is_unexplained = not graph.blockers(waiter) and _has_log(waiter.process)
            if is_unexplained and (dropped := self._dropped(waiter.process.pid)):
                # The log does not say which worker it was.
                for worker in workers(graph.index, waiter, Role.LOADER_WORKER)[:1]:
                    processes[worker.pid] = replace(worker, failures=(dropped,))
        for pid in {node.process.pid for node in graph.index.live if node.role is Role.POOL_HANDLER}:
            if _has_log(processes[pid]):
                self._note_deaths(pid, snapshot.taken_at or 0.0)
        return replace(snapshot, processes=(*processes.values(), *self._vanished))

    def _note_deaths(self, parent: int, now: float) -> None:
        """A worker that dies as it starts is too brief to be in a sample, but each leaves its traceback."""
        start, since = self._read.get(parent, (None, now))
        logged, end = _logged(parent, start) if start is not None else ((), _log_length(parent))
        self._read[parent] = end, now
        for worker in logged:
            if process_role(worker) is Role.POOL_WORKER and worker.failures:
                # Text names no pid, and a negative one is never shown.
                pid = min((other.pid for other in self._vanished), default=0) - 1
                ended = Process(pid, parent, name=worker.name, state="gone", started_at=since + _MOMENT_S)
                self._vanished.append(replace(ended, ending=Ending(now), failures=worker.failures))
        # The first shows that the later ones are replacements.
        del self._vanished[1:-_MAX_VANISHED]


def _has_log(process: Process) -> bool:
    stderr = process.files.get(2)
    return stderr is not None and stderr.kind == "file"


def _dropped_item(pid: int) -> Failure | None:
    failures = [failure for process in _logged(pid, 0)[0] for failure in process.failures]
    return next((failure for failure in reversed(failures) if failure.scope == "feeder"), None)


def _log_length(pid: int) -> int:
    with suppress(OSError):
        return os.stat(f"/proc/{pid}/fd/2").st_size
    return 0


def _logged(pid: int, start: int) -> tuple[tuple[Process, ...], int]:
    """Return the processes that the tail of a process's log tells of from some position on, and the log's length."""
    end = _log_length(pid)
    with suppress(OSError, HangdoctorError), open(f"/proc/{pid}/fd/2", "rb") as log:
        start = log.seek(max(start, end - _TAIL_BYTES))
        return read_text(io.BytesIO(log.read(max(end - start, 0))), "stderr").processes, end
    return (), end
