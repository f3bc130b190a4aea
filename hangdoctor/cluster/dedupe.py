"""Reads one machine's snapshot of a large job without its thousands of equal DataLoader workers.

A worker whose rank does not wait for it is on no wait chain. Of those with equal stacks, one is decoded and the
rest are counted.
"""

from __future__ import annotations

from collections.abc import Hashable

import msgspec
from msgspec.structs import asdict, replace

from hangdoctor.libraries.frames import split_inherited, waiting_frames
from hangdoctor.libraries.known.torch_data import WORKER_TARGET
from hangdoctor.model.snapshot import Process, Snapshot


class _Place(msgspec.Struct, frozen=True, gc=False):
    function: str
    line: int = 0


class _Stack(msgspec.Struct, frozen=True, gc=False):
    frames: tuple[_Place, ...] = ()
    state: str = ""


class _Summary(msgspec.Struct, gc=False):
    """The few fields that decide whether a process is decoded in full."""

    parent: int | None = None
    target: str = ""
    threads: tuple[_Stack, ...] = ()
    failures: tuple[msgspec.Raw, ...] = ()


class _Undecoded(Snapshot, frozen=True):
    processes: tuple[msgspec.Raw, ...] = ()  # type: ignore[assignment]


_SUMMARY, _PROCESS = msgspec.json.Decoder(_Summary), msgspec.json.Decoder(Process)


def decode_thinned(text: str) -> Snapshot:
    """Return the snapshot in a text, with equal idle workers counted as `twins` of one. Raises msgspec's errors."""
    undecoded = msgspec.json.decode(text, type=_Undecoded)
    processes, workers = [], []
    for raw in undecoded.processes:
        summary = _SUMMARY.decode(raw)
        if summary.target.endswith(WORKER_TARGET) and summary.threads and not summary.failures:
            workers.append((raw, summary))
        else:
            processes.append(_PROCESS.decode(raw))
    not_waiting = {process.pid for process in processes if process.rank is not None and not _may_need_workers(process)}
    alike: dict[Hashable, list[msgspec.Raw]] = {}
    for raw, summary in workers:
        if summary.parent in not_waiting:
            alike.setdefault(summary.threads, []).append(raw)
        else:
            processes.append(_PROCESS.decode(raw))
    processes += [replace(_PROCESS.decode(raws[0]), twins=len(raws) - 1) for raws in alike.values()]
    fields = asdict(undecoded)
    fields["processes"] = tuple(processes)
    return Snapshot(**fields)


def _may_need_workers(rank: Process) -> bool:
    """Return whether a rank may be waiting for anything of Python's own, such as a batch, a queue or a lock."""
    threads = [thread for thread in rank.threads if thread.main or thread.counters.asked]
    stacks = [split_inherited(thread.frames)[0] for thread in threads]
    on_lock = any(thread.syscall and thread.syscall.futex == "semaphore" for thread in threads)
    return on_lock or not threads or any(not frames or waiting_frames(frames) for frames in stacks)
