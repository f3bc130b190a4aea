"""What the probe remembers of processes, threads and forks."""

import sys

import pytest

from tests.support.jobs import until
from tests.support.probed import PYTHONS, source

METHODS = ["fork", "spawn", "forkserver"]


@pytest.mark.parametrize("python", PYTHONS)
def test_child_has_its_name_target_start_and_exception_under_each_start_method(probed, python):
    main = probed.run(
        f"""
        import multiprocessing
        def decode():
            raise ValueError("bad header")
        if __name__ == "__main__":
            for method in {METHODS}:
                child = multiprocessing.get_context(method).Process(target=decode, name=method)
                child.start()
                child.join()
        """,
        python=python,
    )

    for method in METHODS:
        child = probed.named(method)
        (failure,) = child.failures
        assert (child.parent, child.target, child.start_method) == (main.pid, "decode", method)
        assert (child.ending.status, child.exiting, child.python) == (1, True, main.python)
        assert source(child.started_from) == "child.start()"
        assert (failure.scope, failure.type, failure.message) == ("process", "ValueError", "bad header")
        assert source(failure.frames) == 'raise ValueError("bad header")'
    assert not main.failures


@pytest.mark.parametrize("package", ["multiprocessing", "multiprocess"])
def test_parent_tells_the_signal_that_killed_a_child(probed, package):
    probed.run(
        f"""
        import {package} as mp
        child = mp.get_context("fork").Process(target=lambda: os.kill(os.getpid(), 9), name="victim")
        child.start()
        child.join()
        subprocess.run(["sh", "-c", "exit 3", "--token=abc"])
        """
    )

    victim = probed.named("victim")
    (shell,) = [process for process in probed.channel.histories().values() if process.command]
    assert (victim.ending.signal, victim.exiting) == ("SIGKILL", False)
    assert (shell.command, shell.ending.status, shell.probed) == (("sh",), 3, False)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_child_that_cannot_unpickle_its_target_says_so(probed, method):
    probed.run(
        f"""
        import multiprocessing
        if __name__ == "__main__":
            def hidden(): pass
            child = multiprocessing.get_context({method!r}).Process(target=hidden, name="child")
            child.start()
            child.join()
        """
    )

    (failure,) = probed.named("child").failures
    assert failure.type == "AttributeError"
    assert "hidden" in failure.message


@pytest.mark.parametrize("python", PYTHONS)
def test_fork_records_where_the_other_threads_stood(probed, python):
    probed.start(
        """
        lock, held = threading.Lock(), threading.Event()
        def refresh():
            with lock:
                held.set(); time.sleep(600)
        thread = threading.Thread(target=refresh, name="refresh", daemon=True)
        thread.start()
        held.wait()
        if os.fork() == 0:
            import gc; assert gc.isenabled()
            hang()
        os.wait()
        """,
        python,
    )
    (pid,) = probed.jobs.ready()

    child = probed.channel.histories()[pid]
    (thread,) = child.fork.left_behind
    assert source(child.fork.frames) == "if os.fork() == 0:"
    assert (thread.name, thread.target, thread.daemon) == ("refresh", "refresh", True)
    assert thread.tid == probed.main().thread_records[0].tid
    assert source(thread.frames) == "held.set(); time.sleep(600)"
    assert (child.ending, child.thread_records) == (None, ())


@pytest.mark.parametrize("python", PYTHONS)
def test_threads_are_recorded_with_how_they_ended(probed, python):
    main = probed.run(
        """
        threading.excepthook = lambda args: print("own hook")
        def leave(): sys.exit(2)
        class Crasher(threading.Thread):
            def run(self): raise OSError("disk")
        for thread in (threading.Thread(target=leave, name="leaver"), Crasher(name="crasher")):
            thread.start()
            thread.join()
        """,
        python=python,
    )

    leaver, crasher = main.thread_records
    assert (leaver.target, crasher.target) == ("leave", "Crasher.run")
    assert (source(leaver.frames), source(leaver.started_from)) == ("def leave(): sys.exit(2)", "thread.start()")
    assert leaver.ended_at
    assert [(one.scope, one.thread_name, one.type) for one in main.failures] == [
        ("thread", "leaver", "SystemExit"),
        ("thread", "crasher", "OSError"),
    ]
    assert probed.job.out == "own hook\n" * 2


@pytest.mark.parametrize("python", PYTHONS)
def test_uncaught_exception_is_known_while_the_exit_still_hangs(probed, python):
    probed.start(
        """
        threading.Thread(target=hang).start()
        try:
            raise KeyError("label")
        except KeyError as error:
            raise RuntimeError('fetch of "https://me:hunter2@host/x"\\\\ failed \\udcff\\0' + " word" * 9000) from error
        """,
        python,
    )
    probed.jobs.ready()
    until(lambda: probed.main().exiting)

    (failure,) = probed.main().failures
    assert failure.type == "RuntimeError"
    assert failure.message.startswith('fetch of "https://')
    assert failure.message.endswith("word [caused by KeyError: 'label']")
    assert "hunter2" not in failure.message
    assert len(failure.message) < 600


def test_exception_that_a_test_runner_left_behind_is_not_fatal(probed):
    main = probed.run(
        """
        def test():
            try: 1 / 0
            except Exception as error: sys.last_value, sys.last_traceback = error, error.__traceback__
        test()
        """
    )

    assert (main.failures, main.exiting) == ((), True)


def test_exit_is_noticed_in_an_exit_handler_of_a_job_without_threading(probed):
    code = "import atexit, time; atexit.register(lambda: (open('ready.1.pid', 'w'), time.sleep(600)))"
    probed.start(code, prelude="")
    probed.jobs.ready()

    assert probed.main().exiting


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on descriptors")
def test_fatal_exception_is_recorded_when_no_descriptor_is_left(probed):
    main = probed.run(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        def hoard(depth):
            return hoard(depth - 1) if depth else [os.dup(0) for _ in range(64)]
        hoard(100)
        """,
        status=1,
    )

    (failure,) = main.failures
    assert "Too many open files" in failure.message
    assert source(failure.frames).startswith("return hoard")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1"}, (3, 4)),
        ({"LOCAL_RANK": "1", "WORLD_SIZE": "2", "NODE_RANK": "0"}, (1, 2)),
        ({"SLURM_PROCID": "5", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "8"}, (5, 8)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, (None, None)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, (None, None)),
        ({"RANK": "first"}, (None, None)),
    ],
)
def test_rank_comes_from_the_launcher_and_is_not_passed_on_to_workers(probed, variables, expected):
    main = probed.run("os.fork() or os._exit(0); os.wait()", env=variables)

    (worker,) = [process for process in probed.channel.histories().values() if process.fork]
    assert (main.rank, main.world_size) == expected
    assert worker.rank is None
