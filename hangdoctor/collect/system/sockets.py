"""The other end of each socket, from the kernel's sock_diag interface. procfs does not tell it."""

from __future__ import annotations

import ctypes
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _DUMP_BY_FAMILY, _DUMP_FLAGS = 4, 20, 0x301
_ALL_STATES, _TIME_WAIT = 0xFFFFFFFF, 1 << 6
_UNIX_SHOW_PEER, _UNIX_PEER, _INET_INFO = 4, 2, 2
# tcpi_bytes_acked and tcpi_bytes_received in struct tcp_info.
_TCP_BYTES = 120
# tcpi_last_data_sent and, two words on, tcpi_last_data_recv: milliseconds ago.
_TCP_LAST_DATA = 44
_LISTEN = 10
# The same numbers on every architecture, since Linux 5.6.
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_TIMEVAL_BYTES = 16


class Connection(NamedTuple):
    peer: int = 0
    peer_address: str = ""
    bytes_moved: int = 0
    listening: bool = False
    on_network: bool = False
    accepted: bool = False
    silent_s: float | None = None
    unanswered: bool = False


def connections() -> dict[int, Connection]:
    """Return the Unix and TCP sockets of this network namespace by inode; nothing where the kernel will not say."""
    found: dict[int, Connection] = {}
    for message in _ask(struct.pack("BBHIII8x", socket.AF_UNIX, 0, 0, _ALL_STATES, 0, _UNIX_SHOW_PEER)):
        if peer := _attribute(message[16:], _UNIX_PEER):
            found[struct.unpack_from("I", message, 4)[0]] = Connection(struct.unpack("I", peer)[0])
        elif message[2] == _LISTEN:
            found[struct.unpack_from("I", message, 4)[0]] = Connection(listening=True)
    listeners: dict[str, int] = {}
    ends: dict[tuple[str, str], tuple[int, Connection]] = {}
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 1 << _INET_INFO - 1, _ALL_STATES ^ _TIME_WAIT)
        for message in _ask(request):
            ports = struct.unpack_from("!HH", message, 4)
            here, there = (
                f"{socket.inet_ntop(family, message[start : start + size]).removeprefix('::ffff:')}:{port}"
                for start, port in zip((8, 24), ports, strict=True)
            )
            (inode,) = struct.unpack_from("I", message, 68)
            if ports[1]:
                ends[here, there] = inode, _traffic(_attribute(message[72:], _INET_INFO))
            elif message[1] == _LISTEN:
                found[inode] = Connection(listening=True, on_network=True)
                listeners[str(ports[0])] = inode
    for (here, there), (inode, traffic) in ends.items():
        # A connection that has not been accepted yet has no inode, and the listening socket stands for it.
        other_end = ends[there, here][0] or listeners.get(there.rpartition(":")[2], 0) if (there, here) in ends else 0
        accepted = here.rpartition(":")[2] in listeners
        found[inode] = traffic._replace(peer=other_end, peer_address=there, accepted=accepted)
    return found


def _traffic(tcp_info: bytes) -> Connection:
    if len(tcp_info) < _TCP_BYTES + 16:
        return Connection()
    sent_ms, received_ms = struct.unpack_from("I4xI", tcp_info, _TCP_LAST_DATA)
    acked, received = struct.unpack_from("QQ", tcp_info, _TCP_BYTES)
    # A request that follows the handshake or an earlier answer at once falls into the same tick of the kernel's clock.
    unanswered = sent_ms <= received_ms and acked > 1
    return Connection(bytes_moved=acked + received, silent_s=min(sent_ms, received_ms) / 1000, unanswered=unanswered)


def has_timeout(pid: int, fd: int) -> bool | None:
    """Return whether a process's socket has SO_RCVTIMEO or SO_SNDTIMEO. Only a copy of the descriptor can tell."""
    with suppress(OSError), ExitStack() as cleanup:
        # Not every build of Python has `os.pidfd_open`.
        syscall = ctypes.CDLL(None).syscall
        if (handle := syscall(_PIDFD_OPEN, pid, 0)) < 0:
            return None
        cleanup.callback(os.close, handle)
        if (copy := syscall(_PIDFD_GETFD, handle, fd, 0)) >= 0:
            link = cleanup.enter_context(socket.socket(fileno=copy))
            options = (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO)
            return any(any(link.getsockopt(socket.SOL_SOCKET, option, _TIMEVAL_BYTES)) for option in options)
    return None


def _ask(request: bytes) -> Iterator[bytes]:
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
            link.settimeout(1)
            link.send(struct.pack("IHH8x", 16 + len(request), _DUMP_BY_FAMILY, _DUMP_FLAGS) + request)
            while data := link.recv(1 << 16):
                while data:
                    length, kind = struct.unpack_from("IH", data)
                    if kind != _DUMP_BY_FAMILY:
                        return
                    yield data[16:length]
                    data = data[(length + 3) & ~3 :]
    except OSError:
        return


def _attribute(data: bytes, wanted: int) -> bytes:
    while len(data) >= 4:
        length, kind = struct.unpack_from("HH", data)
        if kind == wanted:
            return data[4:length]
        data = data[max((length + 3) & ~3, 4) :]
    return b""
