"""Notes how far a rank has got in each process group, at moments that all ranks of a machine share.

One rank's numbers do not show whether it waits: gloo's last collective to end need not be the last that began. So the
supervisor compares the ranks. This runs on the server thread, and touches neither a process group nor the GPU.
"""

from __future__ import annotations

from sys import modules
from time import time

from .. import protocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.counters import Page

_RECORDERS = (("_dump_fr_trace", 0), ("_dump_nccl_trace", protocol.ON_DEVICE))
# A rank is known to be behind only from a reading that is later than the waiting rank's, so each moment gets two.
_SECOND_AFTER_S = 0.006
_FAILURES = 8


class Readings:
    """Writes the ring of one process. It does nothing until that has gone to a rendezvous."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._due_at, self._is_second, self._failures = 0.0, False, 0

    def rest_s(self, longest_s: float) -> float:
        """Return how long the thread may sleep."""
        if not self._is_on():
            return longest_s
        now = time()
        # The second case is a clock that was set back.
        if not self._due_at or self._due_at > now + 2 * protocol.READING_PERIOD_S:
            self._due_at = protocol.moment(protocol.period_after(now))
        return max(0.0, min(self._due_at - now, longest_s))

    def is_due(self) -> bool:
        return self._is_on() and 0 < self._due_at <= time()

    def take(self) -> None:
        """Take a reading. Where that keeps failing, as with a torch that has no such numbers, it is given up."""
        now = time()
        # Counted first, and reset below. No signal handler runs on this thread, so any error is the probe's own.
        self._failures += 1
        try:
            if groups := _groups():
                self._write(now, groups)
            self._failures = 0
        except Exception:
            groups = []
        self._is_second = bool(groups) and not self._is_second
        following = protocol.moment(protocol.period_after(now))
        self._due_at = min(now + _SECOND_AFTER_S, following) if self._is_second else following

    def _is_on(self) -> bool:
        header = self._page.header
        return header[protocol.RENDEZVOUS] > 0 and not header[protocol.EXITING] and self._failures < _FAILURES

    def _write(self, now: float, groups: list[tuple[int, int, int]]) -> None:
        page = self._page
        at = protocol.READINGS_AT + page.header[protocol.READINGS_WRITTEN] % protocol.READINGS * protocol.READING_BYTES
        # Leaving out a group with a collective under way could make a rank that waits look late.
        kept = sorted(groups, key=lambda group: (group[1] <= group[2], group[0]))[: protocol.GROUPS]
        numbers = page.bytes[at + protocol.GROUPS_AT : at + protocol.READING_BYTES].cast("i")
        for index, number in enumerate([number for group in kept for number in group]):
            numbers[index] = number
        words = page.words(at, protocol.GROUPS_AT)
        words[0], words[1] = int(now * 1e6), len(kept)
        page.header[protocol.READINGS_WRITTEN] += 1


def _groups() -> list[tuple[int, int, int]]:
    native: Any = modules["torch._C"]._distributed_c10d
    groups = []
    # On ROCm each call may also dump the state of every communicator (`getNCCLCommDumpMap`).
    on_rocm = getattr(modules.get("torch.version"), "hip", None)
    for name, flag in _RECORDERS[:1] if on_rocm else _RECORDERS:
        if dump := getattr(native, name, None):
            # Not `pickle.loads`, which a test may have replaced.
            trace = modules["_pickle"].loads(dump(False, False))
            for group, status in trace.get("pg_status", {}).items():
                begun, ended = status["last_enqueued_collective"], status["last_completed_collective"]
                groups.append((int(group) + flag, int(begun), int(ended)))
    return groups
