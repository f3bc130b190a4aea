"""Renaming, extracting a helper and turning functions into methods change no finding. The programs are generated."""

import random
import re

import pytest

from hangdoctor.report.causes import root_cause
from tests.support.probed import Probed
from tests.support.sampling import settled

# By rule: the shared objects, and the steps of each thread. `$name` is an object, and `>` indents.
PROGRAMS = {
    "lock-cycle": (
        {"first": "threading.Lock()", "second": "threading.Lock()", "both": "threading.Barrier(2)"},
        [
            ["with $first:", ">$both.wait()", ">$second.acquire()"],
            ["with $second:", ">$both.wait()", ">$first.acquire()"],
        ],
    ),
    "lock-abandoned": (
        {"guard": "threading.Lock()", "taken": "threading.Event()"},
        [["$guard.acquire()", "$taken.set()"], ["$taken.wait()", "$guard.acquire()"]],
    ),
    "queue-starvation": (
        {"items": "queue.Queue()"},
        [["$items.put(1)"], ["while True:", ">$items.get()"], ["while True:", ">$items.get()"]],
    ),
    "queue-undrained": ({"items": "queue.Queue(1)"}, [["$items.get()"], ["while True:", ">$items.put(1)"]]),
    "queue-task-done": (
        {"items": "queue.Queue()"},
        [["if $items.get():", ">$items.task_done()"], ["$items.put(0)", "$items.join()"]],
    ),
    "signal-never-sent": ({"done": "threading.Event()"}, [["if len(sys.argv) > 5:", ">$done.set()"], ["$done.wait()"]]),
    "zombie-worker": ({"items": "queue.Queue()"}, [["1 / 0", "$items.put(1)"], ["$items.get()"]]),
}
# Words that analyses by spelling take for something else.
MISLEADING = ["block", "clock", "lock_free", "store", "handle", "sentiment", "until", "work", "data", "jobs", "req"]


def generate(objects, threads, dice, helpers, methods):
    """Return a program in which every thread has its own names for the objects."""
    lines = ["import queue", *(f"shared_{name} = {maker}" for name, maker in objects.items()), "threads = []"]
    given = ", ".join(f"shared_{name}" for name in objects)
    for number, steps in enumerate(threads):
        names = (
            dict(zip(objects, dice.sample(MISLEADING, len(objects)), strict=False)) if dice else {n: n for n in objects}
        )
        parameters, body = ", ".join(names.values()), []
        for position, step in enumerate(steps):
            indent, text = "    " * step.count(">", 0, 1), step.removeprefix(">")
            if helpers and (call := re.fullmatch(r"\$(\w+)(\.\w+\(.*\))", text)):
                lines.append(f"def step_{number}_{position}(it):\n    return it{call[2]}")
                text = f"step_{number}_{position}(${call[1]})"
            prefix = "self." if methods else ""
            body.append(indent + re.sub(r"\$(\w+)", lambda found: prefix + names[found[1]], text))  # noqa: B023
        if methods:
            lines += [f"class Stage{number}(threading.Thread):", f"    def __init__(self, {parameters}):"]
            lines += ["        super().__init__()", *(f"        self.{name} = {name}" for name in names.values())]
            lines += ["    def run(self):", *(f"        {line}" for line in body)]
            lines.append(f"threads.append(Stage{number}({given}))")
        else:
            lines += [f"def stage_{number}({parameters}):", *(f"    {line}" for line in body)]
            lines.append(f"threads.append(threading.Thread(target=stage_{number}, args=[{given}]))")
    return "\n".join([*lines, "for t in threads: t.start()", "ready()", "for t in threads: t.join()"])


@pytest.mark.parametrize(
    ("renamed", "helpers", "methods"),
    [(False, False, False), (True, False, False), (False, True, False), (False, False, True), (True, True, True)],
    ids=["plain", "renamed", "helpers", "methods", "all three"],
)
@pytest.mark.parametrize("rule", PROGRAMS)
def test_a_refactoring_keeps_the_rule_and_the_proof(jobs, rule, renamed, helpers, methods):
    code = generate(*PROGRAMS[rule], random.Random(rule) if renamed else None, helpers, methods)
    probed = Probed(jobs)
    probed.start(code)

    cause = root_cause(settled(probed))

    assert (cause.rule, cause.confidence) == (rule, "proven"), code
    assert "waiting too" not in cause.summary
