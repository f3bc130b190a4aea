"""Reads a process from Linux's /proc. None of these reads wakes it."""

from __future__ import annotations

import os
import re
import signal
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import psutil

from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.system import syscalls, wchan
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.collect.system.signals import signal_name, signal_names
from hangdoctor.libraries.commands import has_time_limit
from hangdoctor.model.history import Ending
from hangdoctor.model.snapshot import RunState
from hangdoctor.redact import mask, printable
from hangdoctor.redact.commands import command_id, short_command

_STATES: dict[str, RunState] = {
    "R": "running",
    "S": "sleeping",
    "I": "sleeping",
    "D": "disk",
    "T": "stopped",
    "t": "traced",
    "Z": "zombie",
    "X": "gone",
}
_CHUNK_BYTES = 1 << 14
_NUMBER = re.compile(r"\n(voluntary_ctxt_switches|TracerPid|rchar|wchar):\s+(\d+)")
# 32 and 33, which glibc keeps for its threads.
_GLIBC_SIGNALS = 3 << 31
_SIGNAL_SETS = re.compile(r"^Sig(Cgt|Ign|Blk):\s+(\w+)", re.MULTILINE)
# Python 3.14 gives the kernel the name of each thread.
_masked = lru_cache(maxsize=1024)(mask)


def read_text(path: str) -> str:
    """Return a procfs file, or nothing if it is gone or refused."""
    try:
        # A file object would ask for the size and the position too, and a large job has many thousands of these.
        fd = os.open(path, os.O_RDONLY)
        try:
            data = os.read(fd, _CHUNK_BYTES)
            while more := data and os.read(fd, _CHUNK_BYTES):
                data += more
        finally:
            os.close(fd)
    except OSError:
        return ""
    return data.decode(errors="replace")


def read_command(pid: int) -> list[str]:
    """Return a process's whole command line, which may hold secrets."""
    return read_text(f"/proc/{pid}/cmdline").rstrip("\0").split("\0")


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads of a process, cheaply."""
    fields = _stat(f"/proc/{pid}")[1]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") if fields else 0.0


def has_woken(pid: int, task: Task) -> bool:
    """Return whether a sleeping thread has run, or ended, since it was read."""
    status = read_text(f"/proc/{pid}/task/{task.tid}/status")
    return "\nState:\tS" not in status or _numbers(status).get("voluntary_ctxt_switches", 0) != task.wakeups


def read_process(process: psutil.Process, memory: Memory, stacks: Sequence[RawThread] = ()) -> KernelView | None:
    """Return the kernel's view of a process, or None once it is gone."""
    folder = f"/proc/{process.pid}"
    name, fields = _stat(folder)
    try:
        tids = sorted(map(int, os.listdir(f"{folder}/task")), key=lambda tid: tid != process.pid)
        started_at = process.create_time()
    except (OSError, psutil.Error):
        return None
    if not fields:
        return None
    frozen = _is_frozen(process.pid)
    targets = read_targets(folder)
    tasks = [task for tid in tids if (task := _task(f"{folder}/task/{tid}", tid, memory, frozen, targets))]
    # A main thread that has exited shows as a zombie while the other threads run on.
    tasks = [task for task in tasks if task.state not in ("zombie", "gone")]
    status = read_text(f"{folder}/status")
    signals = Counter({kind: int(bits, 16) for kind, bits in _SIGNAL_SETS.findall(status)})
    words = read_command(process.pid) if tasks else [name]
    return KernelView(
        pid=process.pid,
        parent=int(fields[1]),
        command=short_command(words),
        command_id=command_id(words),
        has_time_limit=has_time_limit(words),
        state=tasks[0].state if tasks else "zombie",
        started_at=started_at,
        cwd=_link(f"{folder}/cwd"),
        tasks=tasks,
        targets=targets,
        caught_signals=signal_names(signals["Cgt"] & ~_GLIBC_SIGNALS),
        ignores_sigterm=bool((signals["Ign"] | signals["Blk"]) >> signal.SIGTERM - 1 & 1),
        has_timers=bool(read_text(f"{folder}/timers")),
        tracer=_numbers(status).get("TracerPid") or None,
        ending=None if tasks or len(fields) < 50 else _ending(int(fields[49])),
    )


def _stat(folder: str) -> tuple[str, list[str]]:
    head, _, tail = read_text(f"{folder}/stat").rpartition(")")
    return head.partition("(")[2], tail.split()


def _numbers(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in _NUMBER.findall(text)}


def _task(folder: str, tid: int, memory: Memory, frozen: bool, targets: dict[int, str]) -> Task | None:
    name, fields = _stat(folder)
    if not fields:
        return None
    call = read_text(f"{folder}/syscall")
    numbers = _numbers(read_text(f"{folder}/status") + read_text(f"{folder}/io"))
    running_ns, queued_ns, *_ = [*map(int, read_text(f"{folder}/schedstat").split()), 0, 0]
    state = "running" if call.startswith("running") else _STATES.get(fields[0], "unknown")
    syscall = syscalls.decode(call, memory) if state != "running" else None
    if not call and state == "sleeping":
        syscall = wchan.infer(read_text(f"{folder}/wchan"), folder, targets)
    is_first = folder.startswith(f"/proc/{tid}/")
    return Task(
        tid,
        _masked(name),
        "frozen" if frozen and state != "zombie" else state,
        syscall,
        cpu_s=running_ns / 1e9 or (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
        queued_s=queued_ns / 1e9,
        wakeups=numbers.get("voluntary_ctxt_switches", 0),
        read=numbers.get("rchar", 0),
        written=numbers.get("wchar", 0),
        has_children=not is_first and bool(read_text(f"{folder}/children")),
        registers=syscalls.registers(call),
    )


def _is_frozen(pid: int) -> bool:
    for line in read_text(f"/proc/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if "freezer" in controllers and "FROZEN" in read_text(f"/sys/fs/cgroup/freezer{path}/freezer.state"):
            return True
        events = (read_text(f"/sys/fs/cgroup{mount}{path}/cgroup.events") for mount in ("", "/unified"))
        if not controllers and any("frozen 1" in text for text in events):
            return True
    return False


def _link(path: str) -> str:
    try:
        return printable(os.readlink(path))
    except OSError:
        return ""


def read_targets(folder: str) -> dict[int, str]:
    targets = {}
    with suppress(OSError):
        directory = os.open(f"{folder}/fd", os.O_RDONLY)
        try:
            for name in os.listdir(directory):
                # Each of N workers inherits two pipes for every earlier one, so this runs N * N times.
                try:
                    target = os.readlink(name, dir_fd=directory)
                except OSError:
                    continue
                targets[int(name)] = target if target.startswith("pipe:") else printable(target)
        finally:
            os.close(directory)
    return targets


def _ending(wait_status: int) -> Ending:
    if not (number := wait_status & 0x7F):
        return Ending(status=wait_status >> 8)
    return Ending(signal=signal_name(number))
