"""What one training thread does: its latest stacks, and its share of a core."""

from __future__ import annotations

import random
import time
from collections import Counter, deque
from typing import TYPE_CHECKING

from hangdoctor.collect.sampling import Stack, stack_of
from hangdoctor.collect.stacks.raw import RawThread
from hangdoctor.collect.system import cpu
from hangdoctor.libraries.frames import find, split_inherited
from hangdoctor.libraries.spec import Place
from hangdoctor.model.dataloader import Sample
from hangdoctor.model.frames import Frame

if TYPE_CHECKING:
    from hangdoctor.source.cache import Sources

_USER_FRAMES = 4
# These say which part of a step a stack is in.
_PARTS = (
    Place.LOADER,
    Place.CALLS_MODULE,
    Place.BACKWARD,
    Place.OPTIMIZER,
    Place.EVALUATION_LOOP,
    Place.WITHOUT_GRADIENTS,
)
_JITTER_S = 0.1


class Profile:
    """Measured from the time at which it is made. With `most`, only so many of the latest stacks count."""

    def __init__(self, pid: int, tid: int, now: float, most: int | None = None) -> None:
        self._pid, self._tid = pid, tid
        self._began_at, self._at_first = now, cpu.scheduling(pid, tid)
        # Each with whether the thread was running. Equal stacks are one object, since they are large.
        self._seen: deque[tuple[Stack, bool]] = deque(maxlen=most)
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
            self._seen.append((next((known for known, _ in self._seen if known == stack), stack), state.running))

    @property
    def has_stacks(self) -> bool:
        return bool(self._seen)

    def samples(self, sources: Sources) -> tuple[Sample, ...]:
        # A copy, since a tick may run meanwhile.
        seen = tuple(self._seen)
        running = Counter(stack for stack, runs in seen if runs)
        counts = Counter(stack for stack, _ in seen).most_common()
        return tuple(Sample(_telling(stack, sources), count, running[stack]) for stack, count in counts)


def fall_out_of_step() -> None:
    """Wait for a moment. Samples that kept in step with the job would find it at one line each time."""
    time.sleep(random.uniform(0, _JITTER_S))


def _telling(stack: Stack, sources: Sources) -> tuple[Frame, ...]:
    """Return the innermost frame, the user's and one for each part of a step. A framework's stack is very deep."""
    frames, _ = split_inherited(tuple(sources.frame(function, file, line, False) for function, file, line in stack))
    own = [frame for frame in frames[1:] if frame.user][:_USER_FRAMES]
    kept = {id(frame): frame for frame in frames}
    wanted = {id(frame) for frame in (frames[0], *own, *(find(frames, part) for part in _PARTS))}
    return tuple(
        Frame(f.function, f.file, f.line, f.user, source=f.source, calls=f.calls, contexts=f.contexts)
        for key, f in kept.items()
        if key in wanted
    )
