"""Where supervisors are found.

On Linux each listens on an abstract Unix socket. That is no port and no file, so it depends on no variable such as
TMPDIR, and goes away with its process. Other machines, and other systems, read a small file instead.
"""

from __future__ import annotations

import os
import re
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HAS_SOCKETS = sys.platform == "linux"
# What a client asks for: a job's figures, or those and then the same with its positions and its stall.
FIGURES, EVERYTHING = b"f", b"e"
_NAME = re.compile(r" @(hangdoctor/(\d+)/(\d{1,9})/(\d{1,9})/\w+)$", re.MULTILINE | re.ASCII)
_CREDENTIALS = struct.Struct("iII")


class Address(NamedTuple):
    name: str
    supervisor_pid: int
    job_pid: int


def new_address(job_pid: int) -> str:
    # Random, so that nobody can take the name first.
    return f"\0hangdoctor/{_user()}/{os.getpid()}/{job_pid}/{os.urandom(8).hex()}"


def own_addresses() -> list[Address]:
    """Return the sockets that say they are this user's. `is_own` tells whether that is so."""
    listed = ""
    with suppress(OSError):
        listed = Path("/proc/net/unix").read_text(errors="replace")
    # An accepted connection is listed under its listener's name.
    found = dict.fromkeys(_NAME.findall(listed))
    return [Address(f"\0{name}", int(owner), int(job)) for name, user, owner, job in found if int(user) == _user()]


def is_own(link: socket.socket) -> bool:
    """Return whether the kernel says that the other end of a connection is this user's."""
    _, user, _ = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(user == _user())


def private_folder() -> Path:
    """Return the folder for status files where there are no such sockets."""
    return Path.home() / ".cache" / "hangdoctor" / "status"


def _user() -> int:
    return os.geteuid() if sys.platform != "win32" else 0
