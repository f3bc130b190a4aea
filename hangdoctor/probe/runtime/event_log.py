"""The process's event log. It lies in shared memory, so an event needs no descriptor, disk space or system call."""

from __future__ import annotations

from marshal import dumps, loads
from time import monotonic

from .. import protocol
from ..protocol import LOG_AT, LOG_BYTES, LOG_END, LOG_REWRITES, MARSHAL_QUICK
from . import counters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mmap import mmap

    from ..protocol import Entry

_KEPT_PER_KIND = 128
# The log is rewritten when this much of it is used, and then holds at most half as much.
_CROWDED_BYTES = LOG_BYTES * 2 // 3
_LONGEST_ENTRY = 64 << 10
# Past a burst, a kind of event is recorded at a rate that costs the job under a thousandth of a core.
_BURST, _INTERVAL_S = 1000, 0.02
_BURST_S = _BURST * _INTERVAL_S

_memory: mmap | None = None
# By kind: when the events so far would have ended, had they come at the steady rate.
_due: dict[str, float] = {}
# Has one item while a thread rewrites the log.
_rewriter: dict[None, object] = {}


def begin(memory: mmap | None) -> None:
    """Start an empty log. Without a region nothing is recorded."""
    global _memory, _due
    counters.inherited.append((_memory, _due))
    if memory:
        memory.seek(LOG_AT)
    _memory, _due = memory, {}
    _rewriter.clear()


def is_on() -> bool:
    """Return whether a supervisor listens."""
    return _memory is not None


# Its name in the probe of 0.1.0, whose `hangdoctor.watch` asks whichever probe runs.
path = is_on


def admits(kind: str) -> bool:
    """Return whether an event that a job could cause at any rate is worth describing now."""
    now, due = monotonic(), _due.get(kind, 0.0)
    if due > now + _BURST_S or _memory is None:
        return False
    _due[kind] = (due if due > now else now) + _INTERVAL_S
    return True


def packed(fields: dict[str, object]) -> bytes:
    """Return an event's fields as the log holds them. Raises ValueError unless they are plain data."""
    return dumps(fields, MARSHAL_QUICK)


def record(kind: str, fields: dict[str, object] | bytes, key: object = "", like: tuple[str, ...] = ()) -> None:
    """Append an event. `like` names the fields that are equal in events which only repeat one another."""
    memory = _memory
    if memory is None:
        return
    entry = protocol.encode((kind, str(key), like, fields if isinstance(fields, bytes) else packed(fields)))
    if len(entry) > _LONGEST_ENTRY or memory.tell() + 2 * _LONGEST_ENTRY > LOG_AT + LOG_BYTES:
        return
    # One call writes and moves the position, so threads need no lock.
    memory.write(entry)
    end = counters.page.header[LOG_END] = memory.tell()
    if end > LOG_AT + _CROWDED_BYTES:
        try:
            if _rewriter.setdefault(None, entry) is entry:
                _rewrite(memory, end)
        finally:
            if _rewriter.get(None) is entry:
                _rewriter.clear()


def forget(kind: str, key: object) -> None:
    """Take an event back."""
    record(kind, b"", key)


def _rewrite(memory: mmap, end: int) -> None:
    kinds: dict[str, dict[str, Entry]] = {}
    for entry in protocol.entries(memory[LOG_AT:end]):
        kinds.setdefault(entry[0], {})[entry[1]] = entry
    ranked = [_by_worth([entry for entry in latest.values() if entry[3]]) for latest in kinds.values()]
    count = _KEPT_PER_KIND
    while True:
        kept = b"".join([protocol.encode(entry) for entries in ranked for _, entry in sorted(entries[:count])])
        if len(kept) <= _CROWDED_BYTES // 2:
            break
        count //= 2
    header = counters.page.header
    header[LOG_REWRITES] |= 1
    try:
        # Other threads may have appended meanwhile.
        last = memory.tell()
        kept += memory[end:last]
        memory[LOG_AT:last] = kept.ljust(last - LOG_AT, b"\0")
        memory.seek(LOG_AT + len(kept))
        header[LOG_END] = LOG_AT + len(kept)
    finally:
        header[LOG_REWRITES] += 1


def _by_worth(entries: list[Entry]) -> list[tuple[int, Entry]]:
    """Return entries with their positions, the latest of each sort first, so that repeats push out nothing rare."""
    later: dict[str, int] = {}
    ranked = []
    for position, entry in reversed(list(enumerate(entries))):
        fields = loads(entry[3])
        sort = repr([fields.get(name) for name in entry[2]])
        later[sort] = later.get(sort, 0) + 1
        ranked.append((later[sort], -position, entry))
    return [(-position, entry) for _, position, entry in sorted(ranked)]
