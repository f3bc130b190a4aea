"""Disk and memory stay flat, and what is rare outlives what repeats."""

import json
import os
import signal

from hypothesis import given, settings
from hypothesis import strategies as st

from hangdoctor.collect.probe_reader import processes
from hangdoctor.collect.probe_reader.counter_file import CounterFile, read_counter_file
from hangdoctor.collect.probe_reader.event_log import ProbeLog
from hangdoctor.model.history import Failure
from hangdoctor.probe import protocol
from hangdoctor.probe.runtime import event_log
from tests.support.jobs import until


def test_respawned_workers_leave_no_files_and_do_not_push_out_the_one_that_crashed(probed):
    job = probed.start(
        """
        import multiprocessing
        for number in range(150):
            child = multiprocessing.get_context("fork").Process(target=lambda: 1 / (number - 20), name=str(number))
            child.start()
            child.join()
        hang()
        """
    )
    until(lambda: probed.channel.read_counters() and list(probed.jobs.folder.glob("ready.*")))

    assert probed.named("20").failures[0].type == "ZeroDivisionError"
    assert len(probed.channel.histories()) < 100
    assert {path.name.partition("-")[0] for path in probed.channel.folder.iterdir()} == {str(job.pid)}


def test_many_short_threads_lose_no_count_and_do_not_push_out_a_rare_one(probed):
    main = probed.run(
        """
        def run(target, name):
            thread = threading.Thread(target=target, name=name)
            thread.start(); thread.join()
        threading.Thread(target=hang, name="lasting", daemon=True).start()
        run(lambda: None, "rare")
        for _ in range(900):
            run(sys.modules["_hangdoctor_probe"].mark, "x" * 500)
        print(os.path.getsize(sys.modules["_hangdoctor_probe.runtime.event_log"].path()))
        """
    )

    assert int(probed.job.out) <= protocol.LOG_BYTES
    assert {"lasting", "rare"} < {thread.name for thread in main.thread_records}
    assert [thread.name for thread in main.thread_records if thread.ended_at is None] == ["lasting"]
    assert probed.total("marks") == 900


def test_exec_replaces_the_history(probed):
    main = probed.run(
        """
        if len(sys.argv) == 1:
            threading.Event()
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        threading.Semaphore()
        """
    )

    assert [creation.kind for creation in main.creations] == ["semaphore"]


def test_stray_and_damaged_files_are_ignored(probed):
    for name, data in {
        "notes": b"",
        "999999999-1.counters": b"\xff" * protocol.COUNTERS_BYTES,
        "x-1.counters": b"",
    }.items():
        (probed.channel.folder / name).write_bytes(data)
    (probed.channel.folder / f"{os.getpid()}-1.counters").write_bytes(b"short")
    (probed.channel.folder / f"{os.getpid()}-1.log").write_bytes(b'\n["start","",7]\n["fork","",{"frames":3}]\n["fa')

    assert probed.channel.read_counters() == {os.getpid(): {}}
    assert probed.channel.histories()[os.getpid()].fork is None


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.dictionaries(st.text(), VALUES, max_size=3))
def test_every_event_is_one_line_of_json(fields):
    line = event_log.encode("kind", 1, fields)

    assert json.loads(line) == ["kind", "1", fields]
    assert line.count(b"\n") == 1


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 60))
def test_line_that_was_cut_short_costs_only_itself(cut):
    torn, whole = (event_log.encode("failure", key, {"scope": "thread", "message": key * 40}) for key in "ab")

    assert ProbeLog(torn[:cut] + whole).all("failure", Failure) == (Failure("thread", message="b" * 40),)


def test_glances_at_a_large_job_miss_no_start_of_training_and_no_end(probed, monkeypatch):
    monkeypatch.setattr(processes, "_NEW_S", 0)
    job = probed.start(
        """
        import os, signal, sys
        signal.signal(signal.SIGUSR1, lambda *_: sys.modules["_hangdoctor_probe"].mark())
        for _ in range(24):
            if not os.fork():
                break
        else:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        hang()
        """
    )
    probed.jobs.ready(count=25)
    *_, ending, training = probed.channel.recent_counters()
    assert job.pid not in (ending, training)

    def marks():
        return sum(counters.marks for counters in probed.channel.recent_counters()[training].values())

    os.kill(training, signal.SIGUSR1)
    until(marks)
    os.kill(training, signal.SIGUSR1)
    (stem,) = probed.channel.folder.glob(f"{training}-*{protocol.COUNTERS_SUFFIX}")
    until(lambda: read_counter_file(str(stem), CounterFile()).threads[training].marks == 2)
    assert marks() == 2, "a process that has trained is read at every glance"
    os.kill(ending, signal.SIGKILL)
    until(lambda: ending not in probed.channel.recent_counters())
