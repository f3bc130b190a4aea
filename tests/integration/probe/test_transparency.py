"""What a job must not notice."""

import json
import os
import subprocess
import sys

import pytest

from hangdoctor.probe import protocol
from tests.support.probed import PYTHONS, Probed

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


@pytest.mark.parametrize(
    "value",
    [
        "nonsense",
        "1|2|elsewhere||0||/tmp",
        "{pid}|2|{machine}|/proc/{pid}/fd/999|7||/no/such/folder",
        "{pid}|2|{machine}|train.py|7||",
    ],
)
def test_job_runs_in_silence_when_nobody_can_listen(probed, value):
    variables = probed.channel.environment({})
    variables[protocol.VARIABLE] = value.format(pid=os.getpid(), machine=protocol.machine())
    code = "import queue; q = queue.Queue(); q.put(7); print(q.get()); os.fork() or os._exit(0)"

    job = probed.jobs.python(code, env=variables)

    assert (job.finish(), job.out, job.err) == (0, "7\n", "")


def test_nothing_is_written_after_the_supervisor_has_died(probed):
    supervisor = subprocess.Popen(["true"])
    supervisor.wait()
    address = protocol.Address(supervisor.pid, protocol.machine(), "", 0, "", str(probed.folder))

    job = probed.jobs.python("pass", env=protocol.injection(address, ""))

    assert job.finish() == 0
    assert not list(probed.folder.iterdir())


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
    assert not probed.folder.exists()


@pytest.mark.parametrize("python", PYTHONS)
def test_the_probes_guard_stops_its_own_errors_and_lets_the_jobs_through(probed, python):
    code = """
        import ctypes, functools
        attempt = sys.modules["_hangdoctor_probe"].lifecycle.attempt
        def expire(*arguments):
            del arguments
            raise KeyError("late")
        class Limit:
            def __call__(self, *_): del _; raise OSError("late")
            def expire(self, number, frame): del frame; raise ValueError("late")
        def restore_and_expire(number, frame):
            signal.signal(number, signal.SIG_DFL)
            expire()
        class Stop(Exception): pass
        def raised(action, *arguments):
            try: attempt(action, *arguments)
            except Exception: return True
            return False
        for handler in (expire, functools.partial(expire, 1), Limit(), Limit().expire, restore_and_expire):
            for action in (signal.raise_signal, lambda number: signal.raise_signal(number)):
                signal.signal(signal.SIGUSR1, handler)
                assert raised(action, signal.SIGUSR1), handler
        me = ctypes.c_ulong(threading.get_ident())
        for kind in (Stop, TimeoutError, RuntimeError):
            assert raised(ctypes.pythonapi.PyThreadState_SetAsyncExc, me, ctypes.py_object(kind)), kind
        assert not raised(os.stat, "missing") and not raised(int, "x") and not raised(lambda: 1 / 0)
    """
    probed.run(code, python=python)


@pytest.mark.parametrize("python", PYTHONS)
def test_the_probe_calls_nothing_that_the_job_has_replaced(probed, python):
    code = """
        import builtins, concurrent.futures, gc, marshal, mmap, multiprocessing, pathlib, queue, socket, stat, _thread
        own = os.path.dirname(sys.modules["_hangdoctor_probe"].__file__)
        getframe, write = sys._getframe, os.write
        def spy(name, function):
            def call(*arguments, **named):
                frame = getframe().f_back
                # Through the likes of os.path, too.
                helpers = ("os", "posixpath", "genericpath", "collections.abc")
                while frame and frame.f_globals.get("__name__") in helpers:
                    frame = frame.f_back
                if frame and frame.f_code.co_filename.startswith(own):
                    write(1, f"{name} from {frame.f_code.co_name}\\n".encode())
                return function(*arguments, **named)
            return call
        modules = (builtins, os, os.path, time, sys, gc, marshal, stat, _thread)
        # These look at their caller's frame.
        spared = {"_getframe", "_getframemodulename", "globals", "locals", "vars", "exec", "eval", "dir"}
        spared |= {"__build_class__", "__import__", "__lazy_import__"}
        spies = {
            id(function): spy(name, function)
            for module in modules for name, function in vars(module).items()
            if type(function) in (type(len), type(spy)) and name not in spared
        }
        # As freezegun does, wherever they were imported to.
        for module in list(sys.modules.values()):
            for name, function in list(vars(module).items()):
                if id(function) in spies and not module.__name__.startswith(("_frozen", "__main__", "importlib")):
                    setattr(module, name, spies[id(function)])
        for owner, name in ((type(os.environ), "__getitem__"), (mmap, "mmap")):
            setattr(owner, name, spy(name, getattr(owner, name)))
        threading.excepthook = lambda _: None
        def fail():
            items.put(1); items.get()
            raise OSError("Too many open files in shared memory")
        items = queue.Queue()
        signal.signal(signal.SIGUSR1, print); signal.alarm(0)
        for runner in (threading.Thread, multiprocessing.get_context("fork").Process):
            (started := runner(target=fail)).start(); started.join()
        near, far = multiprocessing.Pipe(); near.send(1); far.recv()
        with concurrent.futures.ThreadPoolExecutor(1) as pool: pool.submit(fail)
        subprocess.run([pathlib.Path("/bin/false")])
    """
    main = probed.run(code, python=python)

    assert probed.job.out == ""
    assert [failure.scope for failure in main.failures] == ["thread", "task"]
    assert ("false",) in [process.command for process in probed.channel.histories().values()]


def test_a_job_that_empties_the_files_of_its_regions_lives_and_is_counted(jobs):
    probed = Probed(jobs, in_memory=False)
    job = probed.start(f"""
        ready(); work_until()
        for name in os.listdir({str(probed.folder)!r}): open(os.path.join({str(probed.folder)!r}, name), "w").close()
        sys.modules["_hangdoctor_probe"].mark()
    """)
    jobs.ready()
    probed.channel.read_counters()
    jobs.touch()

    assert (job.finish(), probed.total("marks")) == (0, 1)


def test_nobody_can_shrink_the_shared_memory(probed):
    with pytest.raises(PermissionError):
        os.truncate(probed.channel.memory.path, 0)


def test_probe_loads_without_fork_or_prctl(probed):
    address = protocol.Address(os.getpid(), "", "", 0, "", str(probed.folder))
    code = f"""
        import os, sys
        del os.register_at_fork, os.fork
        sys.platform = "darwin"
        from hangdoctor.probe import loader
        (probe := loader.load()).connect({protocol.injection(address, "")!r})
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
