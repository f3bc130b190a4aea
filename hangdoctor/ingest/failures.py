"""Words an exception from text as the probe records one, so that the rules need not know where it came from."""

from __future__ import annotations

from itertools import pairwise
from typing import Literal

from hangdoctor.ingest.frames import python_frame
from hangdoctor.ingest.parsers.tracebacks import FRAME
from hangdoctor.ingest.records import Trace
from hangdoctor.ingest.recovered import chain_of
from hangdoctor.model.history import Failure
from hangdoctor.model.resources import Circumstances
from hangdoctor.redact import mask_message

Scope = Literal["process", "thread", "feeder", "log"]
_CAUSES = 3


def failure_of(trace: Trace, scope: Scope, thread_name: str = "") -> Failure:
    """Return an exception with its causes in its message, and the stack of a worker's error that it passes on."""
    links = chain_of(trace, _CAUSES + 1)
    causes = "".join(f" [caused by {_name(link)}: {_message(link)}]" for link in links[-2::-1])
    if trace.original:
        original = trace.original.frames
    else:
        # pytest shows the worker's traceback as lines of the message.
        lines = trace.message.splitlines()
        found = [(FRAME.match(line), source) for line, source in pairwise(lines)]
        original = [python_frame(at[3] or "", at[1], int(at[2]), source) for at, source in reversed(found) if at]
    circumstances = Circumstances(tuple(original)) if original else None
    message = _message(trace) + causes
    return Failure(
        scope, _name(trace), message, tuple(trace.frames), thread_name=thread_name, circumstances=circumstances
    )


def _name(trace: Trace) -> str:
    return mask_message(trace.type.rpartition(".")[2], 100)


def _message(trace: Trace) -> str:
    first, _, rest = trace.message.partition("\n")
    last = f"{trace.original.type}: {trace.original.message}" if trace.original else rest.rstrip().rpartition("\n")[2]
    return f"{mask_message(first)} {mask_message(last)}".strip()
