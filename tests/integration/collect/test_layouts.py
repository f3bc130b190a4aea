"""What differs between versions of Python, and what is left where a version has no layout."""

import platform
import sys

import pytest

from hangdoctor.collect.cpython.layouts import LAYOUTS
from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.report.diagnosis import diagnose
from tests.support.probed import PYTHONS, Probed
from tests.support.sampling import settled

OWN = f"3.{sys.version_info.minor}"
# Both locks of each `with` have a waiter, so only the waiting thread itself can tell which it waits for.
TWO_LOCKS_ON_A_LINE = """
    b, c, both = threading.{kind}(), threading.{kind}(), threading.Barrier(2)
    def other():
        with b:
            both.wait()
            with c, b:
                pass
    threading.Thread(target=other, name="other").start()
    with c:
        both.wait()
        ready()
        with b, c:
            pass
"""


@pytest.mark.parametrize("kind", ["Lock", "RLock"])
@pytest.mark.parametrize("python", PYTHONS)
def test_of_two_locks_on_a_line_the_awaited_one_is_named(jobs, python, kind):
    probed = Probed(jobs)
    probed.start(TWO_LOCKS_ON_A_LINE.format(kind=kind), python)

    graph = settled(probed)

    assert {node.thread.name: node.resource.label for node in graph.index.live} == {"MainThread": "b", "other": "c"}
    assert [(f.rule, f.confidence) for f in diagnose(graph.snapshot).findings] == [("lock-cycle", "proven")]


@pytest.mark.parametrize("python", PYTHONS)
def test_a_task_is_followed_into_the_queue_that_it_awaits(jobs, python):
    code = """
        import asyncio
        async def main():
            rows = asyncio.Queue()
            ready()
            await rows.get()
        asyncio.run(main())
    """
    probed = Probed(jobs)
    probed.start(code, python)

    snapshot = settled(probed).snapshot

    if snapshot.processes[0].python.startswith(("3.9.", "3.10.")):
        pytest.skip("suspended tasks are read from 3.11 on")
    assert [finding.rule for finding in diagnose(snapshot).findings] == ["queue-starvation"]


@pytest.mark.parametrize("unknown", ["version", "architecture"])
def test_without_a_layout_no_object_is_read_and_a_gap_says_so(jobs, monkeypatch, unknown):
    if unknown == "version":
        monkeypatch.setattr(Memory, "python_version", lambda _: "3.99")
    else:
        monkeypatch.setattr(Memory, "architecture", "riscv64")
    probed = Probed(jobs)
    probed.start(TWO_LOCKS_ON_A_LINE.format(kind="Lock"))

    snapshot = settled(probed).snapshot

    frames = [frame for thread in snapshot.processes[0].threads for frame in thread.frames]
    assert frames
    assert not any(frame.values or frame.held for frame in frames)
    (gap,) = snapshot.gaps
    assert gap.endswith("Python 3.99." if unknown == "version" else f"Python {OWN} on riscv64.")
    assert "proven" not in [finding.confidence for finding in diagnose(snapshot).findings]


def test_the_architecture_is_the_interpreter_s_own(jobs, monkeypatch):
    job, machine = jobs.python("hang()"), platform.machine()
    jobs.ready()
    monkeypatch.setattr(platform, "machine", lambda: "s390x")

    memory = Memory(job.pid)
    build = memory.python_version(), memory.architecture
    memory.close()

    assert build == (OWN, machine)
    assert build in LAYOUTS
