"""The crash rules on measured evidence: what they need before they blame a limit, and how it is read."""

import os

import pytest

from hangdoctor.collect.system.memory_usage import ResourceMeter
from hangdoctor.model.base import FORMAT
from hangdoctor.model.history import Ending, Failure
from hangdoctor.model.resources import Growth, Resources, SharedMemory
from hangdoctor.model.snapshot import Process, Snapshot, Watch
from hangdoctor.report.diagnosis import diagnose

END = 10_000.0
MIB = 1 << 20


def causes(error, resources, signal="SIGKILL", died_at=END, status=1):
    failures = (Failure("process", "RuntimeError", error, at=END),) if error else ()
    main = Process(1, state="gone", probed=True, exiting=bool(error), ending=Ending(END), failures=failures)
    worker = Process(2, 1, state="gone", target="_worker_loop", ending=Ending(died_at, signal=signal))
    watch = Watch("failed", exit_status=status)
    snapshot = Snapshot(FORMAT, "run", END, processes=(main, worker), watch=watch, resources=resources)
    return diagnose(snapshot).findings


@pytest.mark.parametrize(("kills", "rule"), [((END,), "out-of-memory"), ((), "zombie-worker"), ((5,), "zombie-worker")])
def test_a_kill_is_the_oom_killers_only_if_its_counter_rose_then(kills, rule):
    [finding] = causes("DataLoader worker (pid 2) is killed by signal: Killed.", Resources(oom_kills=kills))
    assert finding.rule == rule


def test_a_worker_that_died_while_its_tensor_was_fetched():
    [finding] = causes("[Errno 104] Connection reset by peer", Resources(), "SIGSEGV")
    assert (finding.rule, "SIGSEGV" in finding.summary) == ("zombie-worker", True)


def test_a_main_process_that_the_oom_killer_took_shows_its_growth():
    resources = Resources(memory_limit=900 * MIB, oom_kills=(END,), growth={1: Growth(100 * MIB, 800 * MIB, 60)})
    [finding] = causes("", resources, signal="", status=137)
    assert "main process 1: from 100 MiB to 800 MiB in 60 s" in finding.evidence[-1]


def test_an_error_of_the_users_is_not_put_down_to_a_child_that_died():
    assert not causes("shapes do not match", Resources(oom_kills=(END,)))


def test_a_child_that_died_long_before_is_not_blamed():
    assert not causes("Connection closed by peer", Resources(oom_kills=(5,)), died_at=5)


@pytest.mark.parametrize(("size", "rule"), [(64 * MIB, "shm-exhausted"), (64_000 * MIB, "zombie-worker")])
def test_a_bus_error_is_not_blamed_on_a_mount_with_room_to_spare(size, rule):
    resources = Resources(SharedMemory(size, 60 * MIB))
    [finding] = causes("DataLoader worker (pid 2) is killed by signal: Bus error.", resources, "SIGBUS")
    assert finding.rule == rule


@pytest.mark.parametrize(
    ("counter", "limit"), [("memory.events", "memory.max"), ("memory.oom_control", "memory.limit_in_bytes")]
)
def test_the_meter_counts_new_kills_and_finds_a_limit_above_the_cgroup(tmp_path, counter, limit):
    (cgroup := tmp_path / "step").mkdir()
    (tmp_path / limit).write_text("5000\n")
    (cgroup / limit).write_text("max\n")
    (cgroup / counter).write_text("oom_kill_disable 0\noom_kill 3\n")
    meter = ResourceMeter(cgroup)
    meter.sample(lambda: [os.getpid()])
    assert not meter.resources().oom_kills

    (cgroup / counter).write_text("oom_kill_disable 0\noom_kill 5\n")

    resources = meter.resources()
    assert (len(resources.oom_kills), resources.memory_limit) == (2, 5000)
    assert resources.growth[os.getpid()].last > MIB
