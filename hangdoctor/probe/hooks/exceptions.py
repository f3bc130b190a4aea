"""Exceptions that ended a process, a thread, a task, or an item in a queue's feeder."""

from __future__ import annotations

import sys
from _thread import get_ident
from time import time

from .. import protocol
from ..introspect import error_context
from ..runtime import counters, event_log, scopes, stacks
from ..runtime.patching import attempt

_MESSAGE_LENGTH = 500
_CAUSES = 3


def record(scope: str, error: BaseException, resource: str = "") -> None:
    """Record an exception of the calling thread."""
    fatal = scope == "process"
    if fatal:
        counters.page.header[protocol.FAILED] = 1
    elif not event_log.admits(scope):
        return
    frames = stacks.of_traceback(error.__traceback__)
    name, at = type(error).__name__, time()
    fields: dict[str, object] = {
        "scope": scope,
        "type": name,
        "message": with_causes(error, printed=scope != "task"),
        "frames": frames,
        "at": at,
        "thread_ident": get_ident(),
        "thread_name": _thread_name(),
        "resource": resource,
        "circumstances": attempt(error_context.of, error, fatal) if scope != "task" else None,
    }
    if scope in ("thread", "task"):
        fields["scopes"] = attempt(scopes.of_traceback, error.__traceback__) or []
    key = scope if fatal else f"{get_ident()} {at}"
    event_log.record("failure", fields, key, ("scope", "type", "frames"))


def _thread_name() -> str:
    # current_thread() would register a foreign thread, and take a lock to do it.
    thread = getattr(sys.modules.get("threading"), "_active", {}).get(get_ident())
    return str.__str__(thread._name) if thread is not None else ""


def with_causes(error: BaseException, printed: bool) -> str:
    """Return an exception's message, and those of the exceptions that led to it."""
    chain = [error]
    while len(chain) < 20:
        last = chain[-1]
        cause = last.__cause__ if last.__suppress_context__ else last.__context__
        if cause is None or any(cause is seen for seen in chain):
            break
        chain.append(cause)
    causes = [f" [caused by {type(cause).__name__}: {_message(cause, printed)}]" for cause in chain[1:][-_CAUSES:]]
    return _message(error, printed) + "".join(causes)


def _message(error: BaseException, printed: bool) -> str:
    # The job's own __str__ runs only for an exception that Python is about to print anyway.
    plain = not hasattr(type(error).__str__, "__code__") and all(type(arg) in (str, int) for arg in error.args)
    text = attempt(str, error) or "" if printed or plain else next((arg for arg in error.args if type(arg) is str), "")
    # A re-raised worker's error has its own traceback in the middle and the original message at the end.
    words = (text if len(text) < 8000 else f"{text[:4000]} {text[-4000:]}").split()
    text = " ".join(words)
    if len(text) <= _MESSAGE_LENGTH:
        return text
    # Cut between words: half of a secret would no longer be recognised and masked.
    half = _MESSAGE_LENGTH // 2
    return f"{text[:half].rpartition(' ')[0]} ... {text[-half:].partition(' ')[2]}"
