"""Describes the descriptors and file locks that a job's waits involve (Linux)."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal

from hangdoctor.collect.system import sockets
from hangdoctor.collect.system.kernel import KernelView
from hangdoctor.collect.system.procfs import read_command, read_text
from hangdoctor.model.snapshot import FileLock, OpenFile
from hangdoctor.redact import mask
from hangdoctor.redact.commands import short_command

_LOG = re.compile(r"(?i)\.(log|out|err)(\.\d+)?$|tfevents|/logs?/|/wandb/|\.pyc?$|^/(dev|proc|sys)/|hangdoctor-")
_LOCK_LINE = re.compile(r"^(?:lock:\s)?\d+: (?:FLOCK|POSIX|OFDLCK) +\w+ +(\w+) +(-?\d+) \w+:\w+:(\d+)", re.MULTILINE)
_MAX_FILES, _MAX_LOCKED_FILES = 64, 256
_NO_CONNECTION = sockets.Connection()


class Descriptors:
    """Valid for one sample."""

    @cached_property
    def _connections(self) -> dict[int, sockets.Connection]:
        return sockets.connections()

    def connection(self, target: str) -> sockets.Connection:
        if not target.startswith("socket:["):
            return _NO_CONNECTION
        return self._connections.get(int(target[8:-1]), _NO_CONNECTION)

    def peer(self, target: str) -> str:
        inode = self.connection(target).peer
        return f"socket:[{inode}]" if inode else ""

    def polled(self, view: KernelView, fds: tuple[int, ...]) -> tuple[int, ...]:
        """Return the descriptors of a wait, with an epoll instance replaced by those that it watches."""
        if len(fds) != 1 or "eventpoll" not in view.targets.get(fds[0], ""):
            return fds
        return tuple(map(int, re.findall(r"^tfd: +(\d+)", read_text(f"/proc/{view.pid}/fdinfo/{fds[0]}"), re.M)[:256]))

    def accepted(self, view: KernelView) -> frozenset[str]:
        found = (target for target in view.targets.values() if target.startswith("socket:"))
        return frozenset(target for target in found if self.connection(target).accepted)

    def describe(self, view: KernelView, wanted: Collection[str]) -> dict[int, OpenFile]:
        """Return the standard streams and the descriptors of the wanted targets. Workers inherit thousands more."""
        files = {}
        calls = (task.syscall for task in view.tasks if task.syscall and task.syscall.name in ("read", "write"))
        blocked_on = {fd for call in calls for fd in call.fds}
        for fd, target in view.targets.items():
            if fd <= 2 or target in wanted:
                with suppress(OSError):
                    mode = os.lstat(f"/proc/{view.pid}/fd/{fd}").st_mode
                    files[fd] = OpenFile(
                        mask(target) if target.startswith("/") else target,
                        _kind(view, fd, target),
                        readable=bool(mode & stat.S_IRUSR),
                        writable=bool(mode & stat.S_IWUSR),
                        peer=self.peer(target),
                        peer_address=self.connection(target).peer_address,
                        listening=self.connection(target).listening,
                        on_network=self.connection(target).on_network,
                        silent_s=self.connection(target).silent_s,
                        unanswered=self.connection(target).unanswered,
                        has_timeout=sockets.has_timeout(view.pid, fd)
                        if fd in blocked_on and self.peer(target)
                        else None,
                    )
        return files

    def offsets(self, view: KernelView) -> Iterator[tuple[str, int]]:
        """Yield how far each TCP connection has got."""
        for target in view.targets.values():
            if target.startswith("socket:") and (moved := self.connection(target).bytes_moved):
                yield target, moved

    def file_locks(self, view: KernelView, paths: Collection[str]) -> tuple[FileLock, ...]:
        """Return who holds the lock files that a process waits for."""
        locks = []
        for path in paths:
            holder, exists = None, False
            with suppress(OSError, ValueError):
                inode, exists = os.stat(os.path.join(view.cwd, path)).st_ino, True
                holders = [pid for pid, _ in self._locks.get(inode, ())]
                # A process may hold one range of a file while it waits for another.
                holder = next((pid for pid in holders if pid != view.pid), holders[0] if holders else None)
            locks.append(_lock(path, holder, exists))
        mutexes = (task.syscall for task in view.tasks if task.syscall and task.syscall.futex == "mutex")
        for path, owner in {(call.path, call.owner_tid) for call in mutexes if call.path}:
            group = re.search(r"^Tgid:\s+(\d+)", read_text(f"/proc/{owner}/status"), re.MULTILINE)
            locks.append(_lock(path, int(group[1]) if group else owner, exists=True))
        return tuple(locks)

    def contended_locks(self, view: KernelView) -> tuple[FileLock, ...]:
        """Return the open files of a process that it could not lock. One that only polls for a lock shows no more."""
        sleeps = any(task.syscall and task.syscall.name == "sleep" for task in view.tasks)
        if not sleeps or not self._locks or any(task.state == "disk" for task in view.tasks):
            return ()
        opened: dict[int, list[int]] = {}
        for fd in [fd for fd, target in view.targets.items() if fd > 2 and target[0] == "/"][:_MAX_LOCKED_FILES]:
            with suppress(OSError):
                opened.setdefault(os.stat(f"/proc/{view.pid}/fd/{fd}").st_ino, []).append(fd)
        found = []
        for inode in sorted(opened.keys() & self._locks.keys()):
            # A lock that came with the descriptor, through a fork, is shown there and keeps nobody here out.
            shown = [_LOCK_LINE.findall(read_text(f"/proc/{view.pid}/fdinfo/{fd}")) for fd in opened[inode]]
            own = {int(pid) for locks in shown for _, pid, _ in locks} | {view.pid}
            writers = [pid for pid, writes in self._locks[inode] if writes]
            rivals = [pid for pid in writers if pid not in own]
            if view.pid in writers:
                # A writer waits for readers to leave, or for another connection of its own process.
                rivals += [pid for pid, _ in self._locks[inode] if pid not in own] + [view.pid] * (len(shown) > 1)
            found += [_lock(view.targets[opened[inode][0]], pid, exists=True, contended=True) for pid in rivals[:1]]
        return tuple(found)

    @cached_property
    def _locks(self) -> dict[int, list[tuple[int, bool]]]:
        """By inode, the pid of each holder and whether it writes. The writers come first."""
        locks: dict[int, list[tuple[int, bool]]] = {}
        for access, pid, inode in sorted(
            _LOCK_LINE.findall(read_text("/proc/locks")), key=lambda row: row[0] != "WRITE"
        ):
            if int(pid) > 0:
                locks.setdefault(int(inode), []).append((int(pid), access == "WRITE"))
        return locks


def _lock(path: str, holder: int | None, exists: bool, contended: bool = False) -> FileLock:
    command = short_command(read_command(holder)) if holder else ()
    return FileLock(mask(path), holder, " ".join(command), exists, contended)


def file_offsets(view: KernelView) -> Iterator[tuple[str, int]]:
    """Yield how far each data file has got. Logs and the standard streams are no data."""
    streams = {view.targets.get(fd) for fd in (1, 2)}
    paths = [(fd, target) for fd, target in view.targets.items() if target[0] == "/" and target not in streams]
    for fd, path in [(fd, path) for fd, path in paths if not _LOG.search(path)][:_MAX_FILES]:
        if found := re.match(r"pos:\s+(\d+)", read_text(f"/proc/{view.pid}/fdinfo/{fd}")):
            yield path, int(found[1])


def _kind(view: KernelView, fd: int, target: str) -> Literal["file", "pipe", "fifo", "socket", "terminal", "other"]:
    if target.startswith(("pipe:", "socket:")):
        return "pipe" if target.startswith("pipe:") else "socket"
    if target.startswith(("/dev/pts/", "/dev/tty", "/dev/console")):
        return "terminal"
    # stat() on a mount that hangs would hang too, and a thread in the D state is the sign of one.
    if not target.startswith("/") or any(task.state == "disk" for task in view.tasks):
        return "file" if target.startswith("/") else "other"
    mode = os.stat(f"/proc/{view.pid}/fd/{fd}").st_mode
    return "fifo" if stat.S_ISFIFO(mode) else "file" if stat.S_ISREG(mode) else "other"
