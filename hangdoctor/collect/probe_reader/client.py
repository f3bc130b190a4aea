"""Puts requests to the responder threads of a job's processes."""

from __future__ import annotations

import marshal
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.event_log import DAMAGE, plain
from hangdoctor.probe import protocol

Answer = TypeVar("Answer")

# A responder looks four times a second, and must then get the GIL.
DEADLINE_S = 1.5
_POLL_S = 0.005
# A process has room for one request at a time.
_turn = threading.Lock()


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
    answers: dict[int, Answer | None] = {}
    with _turn:
        number, waiting = time.time_ns(), set()
        for pid in channel.responders(arguments):
            request = marshal.dumps((number, kind, arguments[pid], follows), protocol.MARSHAL_SMALL)  # type: ignore[arg-type,unused-ignore]
            if channel.send(pid, number, request):
                waiting.add(pid)
        deadline = time.monotonic() + deadline_s
        while waiting and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            for pid in list(waiting):
                if (packed := channel.receive(pid, number)) is not None:
                    answers[pid] = _decode(packed, shape)
                    waiting.remove(pid)
    return answers


def _decode(packed: bytes, shape: type[Answer]) -> Answer | None:
    with suppress(*DAMAGE):
        return msgspec.convert(plain(packed), shape)
    return None
