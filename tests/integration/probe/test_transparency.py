"""What a job must not notice."""

import json
import os
import subprocess
import sys

import pytest

from hangdoctor.probe import protocol
from tests.support.probed import PYTHONS

SELF_PORTRAIT = """
import os, sys
modules = sorted(sys.modules)
import gc, json, signal, threading
print(json.dumps({
    "modules": modules,
    "path": sys.path,
    "descriptors": sorted(os.listdir("/proc/self/fd")),
    "threads": len(os.listdir("/proc/self/task")),
    "handlers": [str(signal.getsignal(number)) for number in range(1, signal.NSIG)],
    "hooks": [sys.excepthook is sys.__excepthook__, sys.gettrace(), gc.isenabled()],
    "loader": type(threading.__loader__).__name__ + type(threading.__spec__.loader).__name__,
}))
"""


def both_ways(probed, code, python=sys.executable):
    with_probe = probed.start(code, python, prelude="")
    with_probe.finish()
    bare = probed.jobs.start(python, "train.py")
    bare.finish()
    assert probed.main().probed
    return with_probe, bare


@pytest.mark.parametrize("python", PYTHONS)
def test_job_has_the_same_path_descriptors_threads_and_hooks(probed, python):
    with_probe, bare = (json.loads(job.out) for job in both_ways(probed, SELF_PORTRAIT, python))

    added = set(with_probe.pop("modules")) - set(bare.pop("modules"))
    assert with_probe == bare
    assert {name for name in added if not name.startswith("_")} <= {"atexit", "gc", "time"}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older Pythons put the frame back")
def test_tracebacks_are_unchanged(probed):
    with_probe, bare = both_ways(
        probed,
        """
        import multiprocessing, queue, threading
        def fail(): queue.Queue().get(timeout=0)
        for runner in (threading.Thread, multiprocessing.get_context("fork").Process):
            started = runner(target=fail)
            started.start()
            started.join()
        threading.Semaphore(-1)
        """,
    )

    assert with_probe.err == bare.err
    assert bare.err.count("Traceback") == 3


def test_patched_functions_keep_their_signature_and_can_be_pickled(probed):
    with_probe, bare = both_ways(
        probed,
        """
        import inspect, multiprocessing.connection, pickle, queue, threading
        for function in (queue.Queue.get, threading.Thread.start, multiprocessing.connection.Pipe):
            print(inspect.signature(function), function.__doc__, pickle.loads(pickle.dumps(function)) is function)
        """,
    )

    assert with_probe.out == bare.out
    assert bare.out.count("True\n") >= 3


@pytest.mark.parametrize("python", PYTHONS)
def test_jobs_own_sitecustomize_and_mmap_are_used(probed, python):
    (probed.jobs.folder / "extra").mkdir()
    (probed.jobs.folder / "extra/sitecustomize.py").write_text("print('customized'); MINE = 1")
    (probed.jobs.folder / "mmap.py").write_text("MINE = 2")

    probed.run(
        "import mmap, sitecustomize; print(sitecustomize.MINE, mmap.MINE)", python=python, env={"PYTHONPATH": "extra"}
    )

    assert (probed.job.out, probed.job.err) == ("customized\n1 2\n", "")


@pytest.mark.parametrize("python", PYTHONS)
def test_job_may_close_every_descriptor_and_reuse_the_numbers(probed, python):
    main = probed.run(
        """
        os.closerange(3, 1024)
        files = [open(f"out{number}", "w") for number in range(4)]
        for file in files:
            file.write("kept")
        raise KeyError("late")
        """,
        status=1,
        python=python,
    )

    assert [path.read_text() for path in probed.jobs.folder.glob("out?")] == ["kept"] * 4
    assert [failure.type for failure in main.failures] == ["KeyError"]


@pytest.mark.parametrize("value", ["nonsense", "1|elsewhere|/tmp", "{pid}|{machine}|/no/such/folder"])
def test_job_runs_in_silence_when_nobody_can_listen(probed, value):
    variables = probed.channel.environment({})
    variables[protocol.VARIABLE] = value.format(pid=os.getpid(), machine=protocol.machine())
    code = "import queue; q = queue.Queue(); q.put(7); print(q.get()); os.fork() or os._exit(0)"

    job = probed.jobs.python(code, env=variables)

    assert (job.finish(), job.out, job.err) == (0, "7\n", "")


def test_nothing_is_written_after_the_supervisor_has_died(probed):
    supervisor = subprocess.Popen(["true"])
    supervisor.wait()

    job = probed.jobs.python("pass", env=protocol.injection(str(probed.channel.folder), supervisor.pid, ""))

    assert job.finish() == 0
    assert not list(probed.channel.folder.iterdir())


def test_job_carries_on_when_the_channel_is_closed(probed):
    job = probed.start(
        """
        ready(); work_until()
        sys.modules["_hangdoctor_probe"].mark()
        threading.Thread(target=lambda: None).start()
        os.fork() or os._exit(0)
        """
    )
    probed.jobs.ready()

    probed.channel.close()
    probed.jobs.touch()

    assert (job.finish(), job.err) == (0, "")
    assert not probed.channel.folder.exists()


def test_signal_handlers_exception_is_not_swallowed_by_the_probes_guard(probed):
    probed.run(
        """
        from _hangdoctor_probe.runtime.patching import attempt
        def time_out(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, time_out)
        assert attempt(lambda: 1 / 0) is None
        try:
            attempt(signal.raise_signal, signal.SIGALRM)
        except TimeoutError:
            print("timed out")
        """
    )

    assert probed.job.out == "timed out\n"


def test_probe_loads_without_fork_or_prctl(probed):
    code = f"""
        import os, sys
        del os.register_at_fork, os.fork
        sys.platform = "darwin"
        from hangdoctor import probe
        probe.install({str(probed.channel.folder)!r}, {os.getpid()})
        probe.mark()
    """

    assert probed.jobs.start(sys.executable, probed.jobs.script(code, prelude="")).finish() == 0
    assert probed.total("marks") == 1


@pytest.mark.parametrize("python", PYTHONS)
def test_a_patched_built_in_function_takes_no_self_as_an_attribute_of_a_class(probed, python):
    code = """
        import pickle, signal
        class Timeout: arm = signal.alarm
        print(Timeout().arm(0), pickle.loads(pickle.dumps(signal.alarm)) is signal.alarm)
    """

    assert [job.out for job in both_ways(probed, code, python)] == ["0 True\n"] * 2
