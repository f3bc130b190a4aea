"""What a blocked thread does, from the kernel function that it sleeps in. For where its system call is refused.

The names depend on the kernel's build, and tell neither arguments nor timeouts.
"""

from __future__ import annotations

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from hangdoctor.model.snapshot import Syscall

# Pattern, family, and what the descriptor must be. Up to Linux 5.5 `pipe_wait` stood for three of these.
_FUNCTIONS = (
    (r"futex", "futex", ""),
    (r"nanosleep", "sleep", ""),
    (r"poll|select", "poll", ""),
    (r"pipe_read", "read", "pipe:"),
    (r"pipe_write", "write", "pipe:"),
    (r"wait_for_partner|fifo_open", "open", ""),
    (r"do_wait$|kernel_wait", "wait", ""),
    (r"locks_lock_inode_wait|flock|setlk|lock_file_wait", "flock", "/"),
    (r"inet_csk_accept|wait_for_more_packets", "accept", ""),
    (r"unix_stream_(data_wait|read)|sk_wait_data|tcp_recvmsg", "read", "socket:"),
    (r"sock_alloc_send|sk_stream_wait_memory", "write", "socket:"),
    # A terminal or a TCP socket, in either direction.
    (r"wait_woken|n_tty", "other", ""),
    (r"sigsuspend|pause|sigtimedwait", "pause", ""),
)
_MAX_PIPES = 2


def infer(function: str, folder: str, targets: dict[int, str]) -> Syscall | None:
    """Return the call that a thread must be in. Its descriptors are the likeliest of the process's."""
    for pattern, name, prefix in _FUNCTIONS:
        if re.search(pattern, function):
            fds = _likeliest(list(_open_for(name, prefix, folder, targets)), prefix, targets) if prefix else ()
            return Syscall(name, timed=name == "sleep", fds=fds, inferred=True)
    return None


def _open_for(name: str, prefix: str, folder: str, targets: dict[int, str]) -> Iterator[int]:
    needed = {"read": stat.S_IRUSR, "write": stat.S_IWUSR}.get(name, stat.S_IRUSR | stat.S_IWUSR)
    files = {fd: path for fd, path in targets.items() if fd > 2 and not path.startswith("/dev/")}
    lock_files = {fd: path for fd, path in files.items() if "lock" in os.path.basename(path)}
    for fd, target in (lock_files or files if name == "flock" else targets).items():
        with suppress(OSError):
            if target.startswith(prefix) and os.lstat(f"{folder}/fd/{fd}").st_mode & needed:
                yield fd


def _likeliest(fds: list[int], prefix: str, targets: dict[int, str]) -> tuple[int, ...]:
    if prefix != "pipe:":
        return tuple(fds) if len(fds) == 1 else ()
    # Both ends of a queue's pipe are open here, and its stack names it. Of the others, the newest are a subprocess's.
    ends = Counter(target for fd, target in targets.items() if fd > 2)
    lone = [fd for fd in sorted(fds, reverse=True) if ends[targets[fd]] < 2]
    return tuple(lone[:_MAX_PIPES] or fds[:1])
