"""Gets each process's Python stacks from whichever source works here: py-spy, or the process itself."""

from __future__ import annotations

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

import psutil

from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.stacks import pyspy
from hangdoctor.collect.stacks.in_process import request_stacks
from hangdoctor.collect.stacks.raw import Describer, RawThread

# Past this, the remaining processes go without py-spy, so that one that hangs cannot hold up the verdict.
SAMPLE_DEADLINE_S = 30.0
# One failure may be a process that is just starting or ending.
_FAILURES_BEFORE_REQUEST = 2
# Up to this many processes, or threads in one, py-spy takes a tenth of a second.
_FEW_PROCESSES, _FEW_THREADS = 8, 100


@dataclass
class Stacks:
    threads: list[RawThread] = field(default_factory=list)
    # Set when the process handed them over.
    describer: Describer | None = None
    # Why py-spy gave none.
    failure: str = ""
    responder_tid: int | None = None

    @property
    def silent(self) -> bool:
        """Whether the process has a responder, and no source gave anything."""
        return self.responder_tid is not None and not self.threads and not self.describer


class StackReader:
    """On Linux py-spy comes first, until it has only ever failed: it needs neither the job's GIL nor its help."""

    def __init__(self, channel: Channel | None) -> None:
        self._channel = channel
        self._has_worked = False
        self._failures, self._failure = 0, ""

    def worth_sparing(self, members: list[psutil.Process]) -> dict[int, Stacks]:
        """Return, as yet unread, the stacks of a large job that are first looked for in its memory."""
        is_large = len(members) > _FEW_PROCESSES
        spared = [m for m in members if sys.platform == "linux" and (is_large or _count_threads(m) > _FEW_THREADS)]
        return self._blank(spared) if spared else {}

    def read(self, members: list[psutil.Process], deadline: float) -> list[Stacks]:
        found = self._blank(members)
        asks_first = sys.platform != "linux" or self._is_py_spy_useless
        awake = [member.pid for member in members if found[member.pid].responder_tid and not _is_stopped(member)]
        if asks_first:
            self._ask(awake, found)
        self._spy([pid for pid, stacks in found.items() if not stacks.describer], found, deadline)
        if not asks_first:
            self._ask([pid for pid in awake if found[pid].failure], found)
        if self._channel and self._is_py_spy_useless:
            self._channel.request_responders()
        return list(found.values())

    def _blank(self, members: list[psutil.Process]) -> dict[int, Stacks]:
        responders = self._channel.responders([member.pid for member in members]) if self._channel else {}
        return {m.pid: Stacks(responder_tid=responders.get(m.pid)) for m in members}

    @property
    def _is_py_spy_useless(self) -> bool:
        return not self._has_worked and self._failures >= _FAILURES_BEFORE_REQUEST

    def _ask(self, pids: list[int], found: dict[int, Stacks]) -> None:
        if self._channel and pids:
            for pid, in_process_stacks in request_stacks(self._channel, pids).items():
                stacks = found[pid]
                stacks.threads, stacks.describer = in_process_stacks.stacks, in_process_stacks
                stacks.failure = stacks.failure or self._failure

    def _spy(self, pids: list[int], found: dict[int, Stacks], deadline: float) -> None:
        with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:
            for pid, dump in zip(pids, pool.map(lambda pid: _dump(pid, deadline), pids), strict=True):
                if isinstance(dump, str):
                    found[pid].failure = self._failure = dump
                    self._failures += 1
                else:
                    found[pid].threads = dump
                    self._has_worked |= bool(dump)


def _dump(pid: int, deadline: float) -> list[RawThread] | str:
    """Return a process's Python stacks, or why there are none."""
    if (seconds := min(deadline - time.monotonic(), pyspy.DEADLINE_S)) <= 0:
        return f"the sample took over {SAMPLE_DEADLINE_S:g} s"
    if not _may_be_python(pid):
        return []
    try:
        return pyspy.dump(pid, round(seconds, 1))
    except pyspy.NoStacks as error:
        return str(error)


def _may_be_python(pid: int) -> bool:
    if sys.platform == "linux":
        with closing(Memory(pid)) as memory:
            return memory.has_python()
    with suppress(psutil.Error, OSError):
        return "python" in "".join(psutil.Process(pid).cmdline()[:1]).lower()
    return False


def _count_threads(member: psutil.Process) -> int:
    with suppress(psutil.Error, OSError):
        return member.num_threads()
    return 0


def _is_stopped(member: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        return member.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False
