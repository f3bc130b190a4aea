"""Which threads moved data through files and connections between two samples.

The kernel tells how far each file has got, and how many bytes each thread has moved in all, but not which moved what.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.model.snapshot import Syscall

_MAX_REMEMBERED = 20_000
# Keep-alives and status polls move a few bytes too.
_SOCKET_BYTES_PER_S = 256
# No log of metrics grows this much between two samples, so every thread that moved bytes may have had a part in it.
_BULK_BYTES = 1 << 20


class _Claim(NamedTuple):
    """A thread that moved bytes while a file of its process grew."""

    tid: int
    gain: int
    # How far its own total is from that gain.
    misfit: int


class Transfers:
    """Remembers the furthest offsets of one stall, so that reading a file again does not count."""

    def __init__(self) -> None:
        self._furthest: dict[str, int] = {}
        self._by_process: dict[tuple[int, str], int] = {}
        self._last_mover: dict[str, int] = {}
        # The threads of the latest sample that wait on a connection which they accepted, and which has moved.
        self.answering: set[int] = set()
        # By thread, the bytes that it got only because it was running while a connection of its process moved.
        self.presumed: Counter[int] = Counter()

    def forget(self) -> None:
        """Start a new stall. Who moves which file stays known."""
        self._last_mover = {
            target: self._last_mover[target] for _, target in self._by_process if target in self._last_mover
        }
        self._furthest, self._by_process = {}, {}

    def measure(
        self, offsets: Iterable[tuple[KernelView, str, int]], earlier: Mapping[int, Task], seconds: float
    ) -> Counter[int]:
        """Return the bytes by thread id. `earlier` has the threads of the previous sample."""
        self.answering.clear()
        self.presumed.clear()
        if len(self._furthest) > _MAX_REMEMBERED:
            self._furthest = {target: self._furthest[target] for _, target in self._by_process}
            self._last_mover.clear()
        previous, self._by_process = self._by_process, {}
        moved: Counter[int] = Counter()
        claims: dict[str, list[_Claim]] = defaultdict(list)
        furthest = dict(self._furthest)
        for view, target, offset in offsets:
            is_socket = target.startswith("socket:")
            before = previous.get((view.pid, target), furthest.get(target, offset if is_socket else 0))
            self._by_process[view.pid, target] = max(offset, before)
            self._furthest[target] = max(offset, self._furthest.get(target, 0))
            gain = offset - before
            if gain > 0 and target in view.accepted:
                self.answering.update(task.tid for task in view.tasks if _waits_on(view, task.syscall, target))
            if is_socket and gain > _SOCKET_BYTES_PER_S * seconds:
                users = {task.tid for task in view.tasks if _uses_socket(view, task, earlier, target)}
                running = {task.tid for task in view.tasks if task.state == "running"} - users
                moved.update(dict.fromkeys(users | running, gain))
                self.presumed.update(dict.fromkeys(running, gain))
            elif gain > 0 and not is_socket:
                claims[target] += _claims(view, earlier, gain)
        for target, rivals in claims.items():
            best = self._best_fits(target, rivals)
            moved.update({claim.tid: claim.gain for claim in rivals if claim in best or claim.gain >= _BULK_BYTES})
        return moved

    def _best_fits(self, target: str, rivals: list[_Claim]) -> list[_Claim]:
        """A printed line is often as long as a logged one, so a tie goes to the thread that last fitted alone."""
        least = min((claim.misfit for claim in rivals), default=0)
        best = [claim for claim in rivals if claim.misfit == least]
        if len(best) == 1 and not least:
            self._last_mover[target] = best[0].tid
        return [claim for claim in best if claim.tid == self._last_mover.get(target)] or best


def _uses_socket(view: KernelView, task: Task, earlier: Mapping[int, Task], target: str) -> bool:
    calls = (task.syscall, earlier.get(task.tid, task).syscall)
    return any(_waits_on(view, call, target) for call in calls)


def _waits_on(view: KernelView, call: Syscall | None, target: str) -> bool:
    return bool(call and any(view.targets.get(fd) == target for fd in call.fds))


def _claims(view: KernelView, earlier: Mapping[int, Task], gain: int) -> Iterable[_Claim]:
    for task in view.tasks:
        before = earlier.get(task.tid, Task(task.tid))
        if totals := [total for total in (task.read - before.read, task.written - before.written) if total]:
            yield _Claim(task.tid, gain, min(abs(total - gain) for total in totals))
