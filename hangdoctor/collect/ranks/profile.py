"""What one rank's training thread does: its stacks, and its share of a core."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from hangdoctor.collect.sampling import Stack, stack_of
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.system import cpu
from hangdoctor.libraries.frames import split_inherited
from hangdoctor.model.dataloader import Sample
from hangdoctor.model.frames import Frame

if TYPE_CHECKING:
    from hangdoctor.source.cache import Sources

_USER_FRAMES = 4


class Profile:
    """Measured from the time at which it is made."""

    def __init__(self, pid: int, tid: int, now: float) -> None:
        self._pid, self._tid = pid, tid
        self._began_at, self._at_first = now, cpu.scheduling(pid, tid)
        self._seen, self._running = Counter[Stack](), Counter[Stack]()
        self.cpu_share: float | None = None
        self.queued_share = 0.0

    def measure(self, now: float) -> None:
        """Bring the shares up to date."""
        first, latest, seconds = self._at_first, cpu.scheduling(self._pid, self._tid), now - self._began_at
        if first and latest and seconds > 0:
            self.cpu_share = round((latest.cpu_s - first.cpu_s) / seconds, 4)
            self.queued_share = round((latest.queued_s - first.queued_s) / seconds, 4)

    def add(self, threads: list[RawThread]) -> None:
        """Count the training thread's stack, given all that were just taken of its process."""
        state = cpu.scheduling(self._pid, self._tid)
        own = [thread for thread in threads if thread.tid == self._tid]
        # Up to Python 3.10 py-spy gives no thread ids without pausing.
        if not own and self._tid == self._pid:
            own = threads if len(threads) == 1 else [thread for thread in threads if thread.name == "MainThread"]
        if state and own and (stack := stack_of(own[0])):
            self._seen[stack] += 1
            self._running[stack] += state.running

    @property
    def has_stacks(self) -> bool:
        return bool(self._seen)

    def samples(self, sources: Sources) -> tuple[Sample, ...]:
        # A copy, since a tick may run meanwhile.
        seen = self._seen.copy().most_common()
        return tuple(Sample(_telling(stack, sources), count, self._running[stack]) for stack, count in seen)


def _telling(stack: Stack, sources: Sources) -> tuple[Frame, ...]:
    """Return a stack's innermost frame and the user's, since a framework's can be a hundred deep."""
    frames, _ = split_inherited(tuple(sources.frame(function, file, line, False) for function, file, line in stack))
    kept = [frames[0], *[frame for frame in frames[1:] if frame.user][:_USER_FRAMES]]
    return tuple(
        Frame(frame.function, frame.file, frame.line, frame.user, source=frame.source, calls=frame.calls)
        for frame in kept
    )
