"""A thread that is sampled while it queues for a core."""

from types import SimpleNamespace

import pytest

from hangdoctor.collect.pollers import Pollers
from hangdoctor.collect.system.kernel import KernelView, Task
from hangdoctor.model.frames import Frame
from hangdoctor.model.snapshot import Syscall, Thread


def read(pollers, now, task, line=1):
    contents = SimpleNamespace(threads=[Thread((Frame("poll", "a.py", line),), tid=task.tid)])
    reading = SimpleNamespace(view=KernelView(1, None, (), "sleeping", 0.0, tasks=[task]), contents=contents, native={})
    pollers.begin(now)
    pollers.correct(reading)
    return reading.view.tasks[0]


@pytest.mark.parametrize(
    ("timed", "cpu_s", "line", "state"),
    [(True, 0.01, 1, "sleeping"), (True, 0.5, 1, "running"), (True, 0.01, 2, "running"), (False, 0.01, 1, "running")],
    ids=["polls", "computes", "has moved", "was woken"],
)
def test_it_is_back_in_its_wait_only_if_that_was_timed_and_it_did_nothing_else(timed, cpu_s, line, state):
    pollers = Pollers()
    read(pollers, 1.0, Task(1, state="sleeping", syscall=Syscall("futex", timed), wakeups=5))

    assert read(pollers, 2.0, Task(1, state="running", cpu_s=cpu_s, wakeups=15), line).state == state
