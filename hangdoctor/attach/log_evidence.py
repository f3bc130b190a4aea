"""Stands in for the probe's history during attach, using the job's log and the workers that vanish meanwhile."""

from __future__ import annotations

import io
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from hangdoctor.analyze.edges.pools import workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.ingest import read_text
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.history import Ending, Failure
from hangdoctor.model.snapshot import Process, Snapshot
from hangdoctor.model.waits import Op, Role

_TAIL_BYTES = 256 << 10
_MAX_VANISHED = 50


class LogEvidence:
    """Adds errors from the log to a sample, but only to explain a missing batch or worker that the samples show."""

    def __init__(self) -> None:
        self._pool_workers: dict[int, Process] = {}
        self._vanished: list[Process] = []
        self._logged = cache(_logged_failures)

    def __call__(self, snapshot: Snapshot) -> Snapshot:
        graph = WaitGraph(snapshot)
        processes = {process.pid: process for process in snapshot.processes}
        for waiter in graph.waiting(Op.BATCH):
            if not graph.blockers(waiter) and (dropped := self._latest(waiter.process, "feeder")):
                # The log does not say which worker it was.
                for worker in workers(graph.index, waiter, Role.LOADER_WORKER)[:1]:
                    processes[worker.pid] = replace(worker, failures=(dropped,))
        for pid, worker in self._pool_workers.items():
            parent = processes.get(worker.parent or 0)
            if pid not in processes and parent and (failure := self._latest(parent, "process")):
                ended = Process(pid, parent.pid, name="PoolWorker-", state="gone", started_at=worker.started_at)
                self._vanished.append(replace(ended, ending=Ending(snapshot.taken_at), failures=(failure,)))
        del self._vanished[:-_MAX_VANISHED]
        self._pool_workers = {n.process.pid: n.process for n in graph.index.live if n.role is Role.POOL_WORKER}
        return replace(snapshot, processes=(*processes.values(), *self._vanished))

    def _latest(self, process: Process, scope: str) -> Failure | None:
        stderr = process.files.get(2)
        failures = self._logged(process.pid) if stderr and stderr.kind == "file" else []
        return next((failure for failure in reversed(failures) if failure.scope == scope), None)


def _logged_failures(pid: int) -> list[Failure]:
    with suppress(OSError, HangdoctorError), open(f"/proc/{pid}/fd/2", "rb") as log:
        log.seek(max(log.seek(0, io.SEEK_END) - _TAIL_BYTES, 0))
        text = read_text(io.BytesIO(log.read(_TAIL_BYTES)), "stderr")
        return [failure for process in text.processes for failure in process.failures]
    return []
