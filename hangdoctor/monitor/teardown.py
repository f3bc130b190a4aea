"""Ends every process of a job: SIGTERM, the grace period, SIGKILL, and an account of what survived."""

from __future__ import annotations

import contextlib
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import psutil

from hangdoctor.host import HostedJob, why_alive
from hangdoctor.model.snapshot import Process, Survivor
from hangdoctor.redact import mask_message
from hangdoctor.redact.commands import short_command

# A process with much memory or a GPU takes seconds to go even after SIGKILL.
_KILL_PATIENCE_S = 5.0
_POLL_S = 0.05
# An interrupted command is still working if it uses this much CPU time in each interval.
_WORK_INTERVAL_S, _WORKING_CPU_S = 1.0, 0.1
_COMMAND_LIMIT = 100
# The kernel's time for a process's start hangs on its time of boot, which moves when the clock is set.
_START_SLACK_S = 60.0


class Teardown(NamedTuple):
    """How many processes were ended, and which were not."""

    ended: int
    survivors: tuple[Survivor, ...]


def members(roots: Callable[[], list[int]]) -> list[psutil.Process]:
    """Return the live roots and descendants, parents first. psutil will not signal one whose pid has been reused."""
    children: dict[int, list[psutil.Process]] = defaultdict(list)
    everyone = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            everyone[pid] = process = psutil.Process(pid)
            children[process.ppid()].append(process)
    # Asked last, so that a process whose parent died during the listing is an orphan by now.
    found = [everyone[pid] for pid in roots() if pid in everyone]
    for process in found:
        found += [child for child in children.pop(process.pid, []) if not _has_stale_parent(child, process)]
    return [process for process in dict.fromkeys(found) if _alive(process)]


def still_running(processes: Iterable[Process]) -> list[int]:
    """Return the pids of those processes of a snapshot that live, and have not been given to another since."""
    pids = []
    for seen in processes:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(seen.pid)
            is_same = seen.started_at is None or process.create_time() <= seen.started_at + _START_SLACK_S
            if seen.state != "gone" and is_same and _alive(process):
                pids.append(seen.pid)
    return pids


def tear_down(
    roots: Callable[[], list[int]],
    grace_s: float,
    hurried: Callable[[], bool] = lambda: False,
    kill_all: Callable[[], None] = lambda: None,
) -> Teardown:
    """End the roots and their descendants. `hurried` cuts the grace period short, and `kill_all` follows it."""
    seen = left = members(roots)

    def remaining() -> list[psutil.Process]:
        # Without a subreaper, the roots no longer lead to a process whose parent has just been ended.
        return members(lambda: [*roots(), *(process.pid for process in seen if _alive(process))])

    for process in left:
        with contextlib.suppress(psutil.Error):
            process.terminate()
            if sys.platform != "win32" and process.status() == psutil.STATUS_STOPPED:
                process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + grace_s
    while left and time.monotonic() < deadline and not hurried():
        time.sleep(_POLL_S)
        # What a SIGTERM handler starts, such as an upload, shares the grace period.
        left = [process for process in left if _alive(process)] or remaining()

    kill_all()
    refused = set()
    deadline = time.monotonic() + _KILL_PATIENCE_S
    # Jobs fork while dying, and a listing can miss such a child, so it takes two empty ones.
    while (left := remaining() or remaining()) and time.monotonic() < deadline:
        seen = list({*seen, *left})
        for process in left:
            try:
                process.kill()
            except psutil.AccessDenied:
                refused.add(process)
            except psutil.Error:
                pass
        time.sleep(_POLL_S)
    survivors = tuple(_survivor(process, process in refused) for process in left)
    return Teardown(len(set(seen) - set(left)), _with_devices(survivors) if survivors else ())


def wait_while_working(job: HostedJob, at_most_s: float, hurried: Callable[[], bool]) -> None:
    """Give an interrupted command a second to exit by itself, and longer while it works, as on a checkpoint."""
    deadline = time.monotonic() + at_most_s
    with contextlib.suppress(psutil.Error):
        command = psutil.Process(job.pid)
        used_s = sum(command.cpu_times()[:2])
        while not job.ended.wait(_WORK_INTERVAL_S) and time.monotonic() < deadline and not hurried():
            before_s, used_s = used_s, sum(command.cpu_times()[:2])
            if used_s - before_s < _WORKING_CPU_S and command.status() != psutil.STATUS_DISK_SLEEP:
                return


def _has_stale_parent(child: psutil.Process, parent: psutil.Process) -> bool:
    """On Windows an orphan keeps its dead parent's pid, which a process of the job may have been given since."""
    try:
        return psutil.WINDOWS and child.create_time() < parent.create_time()
    except psutil.Error:
        return True


def _with_devices(survivors: tuple[Survivor, ...]) -> tuple[Survivor, ...]:
    """Add to each survivor's reason the GPU that it still holds, if any."""
    from hangdoctor.collect.gpu.driver import Driver

    held = Driver().holdings([survivor.pid for survivor in survivors])
    return tuple(
        Survivor(s.pid, s.command, f"{s.reason}; it still holds {held[s.pid]}") if s.pid in held else s
        for s in survivors
    )


def _alive(process: psutil.Process) -> bool:
    try:
        # A process whose main thread alone has gone shows as a zombie too.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False


def _survivor(process: psutil.Process, refused: bool) -> Survivor:
    command = ""
    with contextlib.suppress(psutil.Error):
        words = short_command(process.cmdline())
        command = mask_message(" ".join(words) or process.name(), _COMMAND_LIMIT)
    reason = f"it belongs to another user: sudo kill -9 {process.pid}" if refused else why_alive(process.pid)
    return Survivor(process.pid, command, reason)
