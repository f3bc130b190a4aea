"""Keeps where a job stood before it failed, since its ranks take seconds to die and look different meanwhile."""

from __future__ import annotations

from msgspec.structs import replace

from hangdoctor.model.snapshot import Process, Snapshot, amend


def is_failing(snapshot: Snapshot, earlier: Snapshot | None) -> bool:
    """Return whether a live process has an uncaught exception, or a rank has died of one or aborted since a sample."""
    earlier_processes = earlier.processes if earlier else ()
    ranks = {process.pid for process in earlier_processes if process.threads and process.rank is not None}
    suspects = [process for process in snapshot.processes if process.threads or process.pid in ranks]
    has_aborted = any(
        p.pid in ranks and p.ending and not p.exiting and p.ending.signal in ("SIGABRT", "") for p in suspects
    )
    return has_aborted or any(failure.scope == "process" for process in suspects for failure in process.failures)


def with_threads_of(stall: Snapshot, history: Snapshot) -> Snapshot:
    """Return the history of an ended job, with what an earlier sample saw in its live processes."""
    seen = {process.pid: process for process in stall.processes if process.threads}

    def completed(process: Process) -> Process:
        if not (live := seen.get(process.pid)):
            return process
        kept = ("threads", "files", "collectives", "recorded", "rank_state", "cuda", "rocm", "gpus")
        return replace(process, **{name: getattr(live, name) for name in kept})

    ended = replace(
        history, processes=tuple(map(completed, history.processes)), sources=history.sources | stall.sources
    )
    # What the job printed as it died may have counted as progress.
    return amend(ended, stalled_s=max(history.watch.stalled_s or 0, stall.watch.stalled_s or 0) or None)
