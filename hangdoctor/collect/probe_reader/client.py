"""Puts requests to the responder threads of a job's processes."""

from __future__ import annotations

import marshal
import os
import struct
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.probe import protocol

Answer = TypeVar("Answer")

# A responder looks four times a second, and must then get the GIL.
DEADLINE_S = 1.5
_POLL_S = 0.005
_MAX_ANSWER_BYTES = 64 << 20
# Plain data in this version of marshal reads the same in every Python.
_MARSHAL_VERSION = 2
# A process has room for one request at a time.
_turn = threading.Lock()


class _Envelope(msgspec.Struct, Generic[Answer]):
    answer: Answer | None = None


def ask(
    channel: Channel,
    kind: str,
    arguments: Mapping[int, object],
    shape: type[Answer],
    deadline_s: float = DEADLINE_S,
    follows: bool = False,
) -> dict[int, Answer | None]:
    """Ask several processes at once, each with its own argument, and return the answers by pid.

    A process is left out if it has no responder or is silent: stopped, or with its GIL held. None is a handler's
    failure, or an answer that does not fit `shape`. `follows` says that another request comes at once.
    """
    responders = channel.responders()
    answers: dict[int, Answer | None] = {}
    with _turn:
        number = time.time_ns()
        stems = {pid: responders[pid].stem for pid in arguments if pid in responders}
        waiting = {pid: stem for pid, stem in stems.items() if _send(stem, (number, kind, arguments[pid], follows))}
        deadline = time.monotonic() + deadline_s
        while waiting and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            for pid, stem in list(waiting.items()):
                if line := _receive(stem, number, kind):
                    answers[pid] = _decode(line, shape)
                    del waiting[pid]
        _clear(stems.values())
    return answers


def _send(stem: str, request: tuple[int, str, Any, bool]) -> bool:
    try:
        with open(stem + protocol.REQUEST_SUFFIX, "wb") as file:
            marshal.dump(request, file, _MARSHAL_VERSION)
        with open(stem + protocol.COUNTERS_SUFFIX, "r+b", buffering=0) as counters:
            counters.seek(protocol.REQUEST * protocol.WORD)
            counters.write(struct.pack("q", request[0]))
    except OSError:
        return False
    return True


def _receive(stem: str, number: int, kind: str) -> bytes:
    """Return the answer once it is whole, and is not a late one to an earlier request."""
    with suppress(OSError), open(stem + protocol.ANSWER_SUFFIX, "rb") as file:
        line = file.read(_MAX_ANSWER_BYTES)
        if line.startswith(f'\n["{kind}","{number}",'.encode()) and line.endswith(b"]\n"):
            return line
    return b""


def _decode(line: bytes, shape: type[Answer]) -> Answer | None:
    try:
        envelope: _Envelope[Answer] = msgspec.json.decode(line, type=tuple[str, str, _Envelope[shape]])[2]  # type: ignore[valid-type]
    except msgspec.DecodeError:
        return None
    return envelope.answer


def _clear(stems: Iterable[str]) -> None:
    for stem in stems:
        for suffix in (protocol.REQUEST_SUFFIX, protocol.ANSWER_SUFFIX):
            with suppress(OSError):
                os.unlink(stem + suffix)
