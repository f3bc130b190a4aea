"""The responder's thread answers, and the job cannot tell that it is there."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from hangdoctor.collect.probe_reader.client import ask
from hangdoctor.probe import protocol
from tests.support.jobs import PATIENCE_S, until
from tests.support.probed import PYTHONS, Probed

TASKS = "len(os.listdir('/proc/self/task'))"


def test_no_thread_is_started_where_py_spy_works(jobs):
    Probed(jobs).run(f"assert {TASKS} == 1")


def test_a_running_process_heeds_a_late_summons_at_its_next_thread(jobs):
    probed = Probed(jobs)
    probed.start("ready(); work_until(); threading.Thread(target=int).start(); hang('again')")
    (pid,) = jobs.ready()
    assert not probed.channel.responders()

    probed.channel.request_responders()
    jobs.touch()

    until(lambda: pid in probed.channel.responders())


def test_the_thread_is_named_blocks_every_signal_and_is_unknown_to_threading(probed, jobs):
    probed.start("""
        assert threading.enumerate() == [threading.main_thread()]
        assert signal.pthread_sigmask(signal.SIG_BLOCK, ()) == set()
        hang()
    """)
    (pid,) = jobs.ready()
    until(lambda: probed.channel.responders()[pid] != protocol.UNKNOWN_TID)
    task = Path(f"/proc/{pid}/task/{probed.channel.responders()[pid]}")

    until(lambda: (task / "comm").read_text() == "hangdoctor\n")
    blocked = int((task / "status").read_text().partition("SigBlk:")[2].split()[0], 16)
    assert all(blocked >> number - 1 & 1 for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
    until(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])


def test_requests_reach_their_handler_and_a_failing_one_costs_only_its_answer(probed, jobs):
    job = probed.start("""
        sys.modules["_hangdoctor_probe"].server_thread.HANDLERS["halve"] = lambda number: 10 // number
        hang()
    """)
    (pid,) = jobs.ready()
    until(probed.channel.responders)

    def answer(kind, argument, shape):
        return ask(probed.channel, kind, {pid: argument, os.getpid(): argument}, shape, PATIENCE_S)

    assert answer("halve", 0, int) == answer("unheard of", 2, int) == answer("halve", 2, str) == {pid: None}
    assert answer("halve", 2, int) == {pid: 5}
    assert job.err == ""


def test_a_stopped_process_is_left_out_and_answers_again_later(probed, jobs):
    probed.start("sys.modules['_hangdoctor_probe'].server_thread.HANDLERS['echo'] = str; hang()")
    (pid,) = jobs.ready()
    until(probed.channel.responders)
    process = psutil.Process(pid)
    process.suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)

    assert ask(probed.channel, "echo", {pid: "first"}, str, 0.5) == {}
    process.resume()
    assert ask(probed.channel, "echo", {pid: "second"}, str, PATIENCE_S) == {pid: "second"}


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("threaded", [False, True], ids=["alone", "threaded"])
def test_a_fork_warns_exactly_as_it_would_without_the_responder(probed, jobs, python, threaded):
    code = f"""
        import warnings
        if {threaded}:
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            filters = list(warnings.filters)
            if not os.fork():
                os._exit(warnings.filters != filters)
            print(os.wait()[1], warnings.filters == filters, [(w.category, w.filename, w.lineno) for w in caught])
    """
    bare = jobs.start(python, jobs.script(code))
    assert bare.finish() == 0

    probed.run(code, python=python)

    assert probed.job.out == bare.out


@pytest.mark.parametrize("python", PYTHONS)
def test_a_child_forked_from_a_thread_still_ends_when_that_thread_returns(probed, python):
    code = f"""
        def fork():
            if os.fork():
                print(os.wait()[1])
            else:
                print({TASKS}, flush=True)
        threading.Thread(target=fork).start()
    """
    probed.run(code, python=python)

    assert probed.job.out.split() == ["2", "0"]


def test_a_preexec_function_is_the_only_thread(probed):
    probed.run(f"assert subprocess.run('true', preexec_fn=lambda: os._exit({TASKS})).returncode == 1")


def test_the_thread_outlasts_exit_handlers_and_is_gone_before_python_finalises(probed):
    probed.run("""
        import atexit
        header = sys.modules["_hangdoctor_probe"].lifecycle.counters.page.header
        word = sys.modules["_hangdoctor_probe"].protocol.RESPONDER
        while not header[word]:
            time.sleep(0.01)
        atexit.register(lambda: print(bool(header[word]), flush=True))
        class Last:
            def __del__(self, write=os.write, running=sys.modules["_hangdoctor_probe"].server_thread._running):
                write(1, b"%d" % len(running))
        last = Last()
    """)

    assert (probed.job.out, probed.job.err) == ("True\n0", "")


@pytest.mark.parametrize("python", PYTHONS)
def test_an_answer_runs_none_of_the_jobs_finalisers_and_leaves_the_collector_as_it_was(probed, jobs, python):
    code = """
        import gc
        handlers = sys.modules["_hangdoctor_probe"].server_thread.HANDLERS
        handlers["allocate"] = lambda count: [[n] for n in range(count)]
        class Cycle:
            def __del__(self):
                print(threading.get_ident() == threading.main_thread().ident)
        thresholds = gc.get_threshold()
        ready(); gc.collect()
        cycle = Cycle()
        cycle.itself, cycle = cycle, None
        sys.stdin.readline()
        gc.collect()
        while gc.get_threshold() != thresholds:
            time.sleep(0.01)
    """
    job = probed.start(code, python)
    (pid,) = jobs.ready()
    until(probed.channel.responders)

    for _ in range(2):
        assert ask(probed.channel, "allocate", {pid: 20_000}, list, PATIENCE_S)[pid]
    job.stdin.close()

    assert (job.finish(), job.out) == (0, "True\n")
