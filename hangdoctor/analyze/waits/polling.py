"""A loop of the user's that only asks whether something has happened is a wait for that."""

from __future__ import annotations

import re

from hangdoctor.analyze.frames import user_frames
from hangdoctor.analyze.waits.objects import identity, noun_of, variable
from hangdoctor.analyze.waits.primitives import POLLS
from hangdoctor.analyze.waits.types import NOUNS, QUEUE_KINDS, Op, Wait
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Process

# Besides its question, a polling loop only passes the time and says so.
_PASTIMES = re.compile(r"sleep|print|write|flush|info|debug|warning|time|monotonic|any|all|len|sum|qsize|format|int")
_FILE_CHECKS = {"exists", "isfile", "is_file", "isdir", "open", "mkdir", "touch", "link", "symlink"}


def polled_wait(process: Process, frames: tuple[Frame, ...]) -> Wait | None:
    """Return what the innermost loop of the user's polls for, if that is all it does."""
    frame = next(iter(user_frames(frames)), None)
    if frame is None or not frame.loops or variable(frames, "lock_filename"):
        return None
    loop = frame.loops[0]
    asked = [call for call in loop.calls if not _PASTIMES.fullmatch(call.method)]
    if not loop.open_ended or not loop.calls:
        return None
    if not asked:
        # It watches a variable.
        return Wait(Op.SLEEP, shared=True, timed=True, polling=True)
    if all(call.method in _FILE_CHECKS or call.method in ("join", "Path", "close", "getpid") for call in asked):
        about_lock = any(re.search("(?i)lock|baton", f.function) for f in user_frames(frames)[:2])
        return Wait(
            Op.FILE_LOCK if about_lock or loop.names_lock else Op.SLEEP,
            "lock file",
            shared=True,
            polling=True,
            timed=True,
        )
    if not all(call.method in POLLS for call in asked):
        return None
    value = frame.values.get(asked[0].receiver)
    kind, noun = POLLS[asked[0].method], noun_of(value)
    if kind is Op.PROCESS and noun in ("thread", "pipe"):
        kind = Op.THREAD if noun == "thread" else Op.GET
    noun = noun or NOUNS.get(kind, "queue" if kind in QUEUE_KINDS else "event")
    key = identity(process, value) if noun_of(value) else ""
    name = "" if kind is Op.FILE_LOCK else asked[0].receiver
    return Wait(kind, noun, name, key, value, shared=not key.startswith("object:"), timed=True, polling=True)
