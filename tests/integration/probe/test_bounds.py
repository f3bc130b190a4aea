"""Disk and memory stay flat, and what is rare outlives what repeats."""

import os
import signal
import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from hangdoctor.collect.probe_reader import processes
from hangdoctor.collect.probe_reader.event_log import ProbeLog
from hangdoctor.collect.probe_reader.history import assemble
from hangdoctor.model.history import Failure
from hangdoctor.probe import protocol
from tests.support.jobs import until
from tests.support.probed import entry


def test_respawned_workers_leave_nothing_and_do_not_push_out_the_one_that_crashed(either):
    probed = either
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
    assert set(probed.channel.start_times()) == {job.pid}


def test_many_short_threads_lose_no_count_and_do_not_push_out_a_rare_one(probed):
    main = probed.run(
        """
        def run(target, name):
            thread = threading.Thread(target=target, name=name)
            thread.start(); thread.join()
        threading.Thread(target=hang, name="lasting", daemon=True).start()
        run(lambda: None, "rare")
        for _ in range(900):
            run(sys.modules["_hangdoctor_probe"].mark, "x" * 2000)
        """
    )

    assert {"lasting", "rare"} < {thread.name for thread in main.thread_records}
    assert [thread.name for thread in main.thread_records if thread.ended_at is None] == ["lasting"]
    assert main.thread_records[-2].ended_at > main.thread_records[0].ended_at
    assert 1 < len(main.thread_records) < 900
    assert probed.total("marks") == 900


def test_exec_replaces_the_history(either):
    main = either.run(
        """
        if len(sys.argv) == 1:
            threading.Event()
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        threading.Semaphore()
        """
    )

    assert [creation.kind for creation in main.creations] == ["semaphore"]


def test_a_process_that_execs_a_python_without_the_probe_no_longer_counts_as_probed(either):
    job = either.start(
        """
        if len(sys.argv) == 1:
            ready("probed"); work_until()
            os.execv(sys.executable, [sys.executable, "-I", __file__, "again"])
        hang("isolated")
        """
    )
    either.jobs.ready("probed")
    assert either.main().probed

    either.jobs.touch()
    either.jobs.ready("isolated")

    assert job.pid not in either.channel.histories()


def test_stray_and_damaged_files_are_ignored(probed):
    log = entry("start", "", 7) + entry("fork", "", {"frames": 3}) + b"\3\0\0\0???\n"
    job, header = probed.jobs.python("hang()"), [0] * (protocol.LOG_AT // protocol.WORD)
    header[protocol.STARTED], header[protocol.LOG_END] = 1, protocol.LOG_AT + len(log)
    files = {
        "notes": b"",
        "999999999-1.region": b"\xff" * protocol.REGION_BYTES,
        "x-1.region": b"",
        f"{os.getppid()}-1.region": b"short",
        f"{job.pid}-1.region": struct.pack(f"{len(header)}q", *header) + log,
    }
    for name, data in files.items():
        (probed.folder / name).write_bytes(data)

    assert probed.channel.read_counters()[job.pid] == {}
    assert assemble([probed.channel.records(job.pid)])[job.pid].fork is None


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 90))
def test_entry_that_is_half_written_costs_only_itself(cut):
    whole, torn = (entry("failure", key, {"scope": "thread", "message": key * 40}) for key in "ab")

    log = ProbeLog(whole + torn[:cut].ljust(len(torn), b"\0"))

    assert log.all("failure", Failure) == (Failure("thread", message="a" * 40),)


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
    region = probed.channel.memory.region(training)
    until(lambda: region.word((protocol.SLOTS_AT + protocol.SLOT_BYTES) // protocol.WORD + protocol.MARKS) == 2)
    assert marks() == 2, "a process that has trained is read at every glance"
    os.kill(ending, signal.SIGKILL)
    until(lambda: ending not in probed.channel.recent_counters())
