import json
import os
import time

import psutil
import pytest

from tests.support.jobs import alive, until

FORKED_WITH_LOCK = """
    import multiprocessing
    cache_lock, taken = threading.Lock(), threading.Event()

    def refresh():
        with cache_lock:
            taken.set()
            threading.Event().wait()

    def load():
        ready()
        with cache_lock:
            pass

    threading.Thread(target=refresh, name="refresh", daemon=True).start()
    taken.wait()
    child = multiprocessing.get_context("fork").Process(target=load)
    child.start()
    child.join()
"""
WAITS = {
    "reads": "ready(); link.recv(1)",
    "in a loader's worker": "from torch.utils.data import DataLoader; "
    "[*DataLoader([1], num_workers=1, multiprocessing_context='fork', collate_fn=lambda _: ready() or link.recv(1))]",
}


def attach(jobs, pid, *flags, **options):
    run = jobs.hangdoctor("attach", pid, "--format", "json", *flags, **options)
    return run.finish(), json.loads(run.out)


def test_a_workers_pid_gives_the_whole_jobs_diagnosis_and_a_saved_run(jobs):
    job = jobs.python(FORKED_WITH_LOCK)
    (worker,) = jobs.ready()

    status, report = attach(jobs, worker)

    finding = report["findings"][0]
    assert (status, report["verdict"], finding["rule"]) == (1, "hang", "fork-in-thread")
    assert [place["function"] for place in finding["locations"][:2]] == ["load", "refresh"]
    assert [psutil.Process(pid).status() for pid in (job.pid, worker)] == ["sleeping"] * 2
    again = jobs.hangdoctor("report", "--format", "json")
    assert (again.finish(), json.loads(again.out)["findings"]) == (1, report["findings"])


def test_a_zombie_tells_how_it_died(jobs):
    job = jobs.python("""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        context.Process(target=lambda: os.kill(os.getpid(), signal.SIGKILL)).start()
        ready()
        results.get()
    """)
    jobs.ready()

    _, report = attach(jobs, job.pid)

    assert report["findings"][0]["rule"] == "zombie-worker"
    assert "SIGKILL" in report["findings"][0]["summary"]


def test_the_log_explains_workers_that_keep_vanishing(jobs):
    job = jobs.python("""
        import multiprocessing
        def connect():
            ready()
            time.sleep(0.3)
            open("missing.json")
        multiprocessing.get_context("fork").Pool(2, connect).map(abs, [1])
    """)
    jobs.ready(count=4)

    _, report = attach(jobs, job.pid, "--for", "12")

    assert report["findings"][0]["rule"] == "worker-crash-loop"
    assert "missing.json" in report["findings"][0]["evidence"][0]


def test_a_worker_whose_parent_is_gone_is_said_to_be_an_orphan(jobs):
    job = jobs.python("""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        tasks = context.Queue()
        context.Process(target=lambda: (ready(), tasks.get())).start()
        hang("parent")
    """)
    (worker,) = jobs.ready()
    job.kill()
    job.wait()

    _, report = attach(jobs, worker)

    assert report["verdict"] == "hang"
    assert "whose parent is gone" in report["next_steps"][0]


@pytest.mark.parametrize(
    "code",
    ["ready(); work_until()", "ready(); time.sleep(500)", "signal.alarm(500); hang()"],
    ids=["works", "sleeps", "has an alarm"],
)
def test_a_job_that_may_go_on_is_never_called_hung(jobs, code):
    job = jobs.python(code)
    jobs.ready()

    status, report = attach(jobs, job.pid)

    assert (status, report["verdict"]) in ((0, "ok"), (0, "unknown"))
    assert all(finding["summary"].startswith("if it is stuck") for finding in report["findings"])
    assert alive(job.pid)


@pytest.mark.skipif(not os.path.exists("/proc/self/sched"), reason="this kernel does not say when a thread last ran")
@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_stall_that_is_older_than_the_timeout_is_a_hang_at_once_and_a_younger_one_gets_its_finding(jobs, wait):
    job = jobs.python(f"""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        link = socket.create_connection(server.getsockname())
        link.send(b"?")
        {wait}
    """)
    jobs.ready()
    stalled_at = time.monotonic()

    early_status, early = attach(jobs, job.pid, "--for", "1", env={"HANGDOCTOR_STALL_TIMEOUT": "1h"})
    until(lambda: time.monotonic() - stalled_at > 7)
    # Both the look and the time between a loader's checks on its workers are shorter than the timeout.
    status, late = attach(jobs, job.pid, "--for", "1", env={"HANGDOCTOR_STALL_TIMEOUT": "7"})

    assert (early_status, early["verdict"], early["findings"][0]["rule"]) == (0, "unknown", "blocked-io")
    assert (status, late["verdict"], late["findings"][0]["rule"]) == (1, "hang", "blocked-io")


def test_new_lines_in_an_endless_loop_are_not_taken_for_progress(jobs):
    # Each line lasts for several samples, and so is new to one of them.
    job = jobs.python("ready()\nwhile True:\n" + "    sum(range(10**8))\n" * 50)
    jobs.ready()

    status, report = attach(jobs, job.pid)

    assert (status, report["verdict"]) == (0, "unknown")
    assert "working with no sign of progress" in report["headline"]


def test_without_a_pid_the_jobs_are_listed(jobs):
    job = jobs.python(FORKED_WITH_LOCK)
    (worker,) = jobs.ready()

    run = jobs.hangdoctor("attach")

    assert run.finish() == 0
    listed = [line.split()[0] for line in run.out.splitlines()]
    assert str(job.pid) in listed
    assert str(worker) not in listed


@pytest.mark.parametrize("case", ["gone", "not Python", "bad duration"])
def test_bad_input_gets_one_line(jobs, case):
    other = jobs.start("sleep", "500")
    arguments = {"gone": [2**22 + 1], "not Python": [other.pid], "bad duration": [os.getpid(), "--for", "soon"]}

    run = jobs.hangdoctor("attach", *arguments[case])

    assert (run.finish(), run.out, len(run.err.splitlines())) == (125, "", 1)
