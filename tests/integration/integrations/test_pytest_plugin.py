import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from junitparser import JUnitXml

from tests.support.jobs import until

SUITE = Path(__file__).with_name("suite") / "hanging_suite.py"
GUARDED = ("--hangdoctor", "--hangdoctor-stall-timeout", "2s")


class Outcome:
    """A finished pytest run, which has left no process behind."""

    def __init__(self, jobs, *flags, **options):
        (jobs.folder / "pytest.ini").touch()
        process = jobs.start(sys.executable, "-m", "pytest", "--junitxml", "junit.xml", *flags, **options)
        self.status = process.finish(240)
        until(lambda: not jobs.living(), 30)
        self.out, self.err = process.out, process.err
        junit = jobs.folder / "junit.xml"
        cases = [case for suite in JUnitXml.fromfile(str(junit)) for case in suite] if junit.exists() else []
        self.passed = {case.name for case in cases if case.is_passed}
        self.failed = {case.name: case.result[0].text for case in cases if case.result}


def run(jobs, code, *flags, **options):
    jobs.script(code, "test_it.py")
    return Outcome(jobs, *flags, **options)


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_each_hang_fails_with_its_cause_and_the_rest_pass(jobs, workers):
    shutil.copy(SUITE, jobs.folder / "test_suite.py")
    result = Outcome(jobs, "--hangdoctor", "--hangdoctor-stall-timeout", "10s", *workers)
    assert result.status == 1
    assert result.passed == {"test_first", "test_between", "test_last"}
    causes = {name: text.split()[0] for name, text in result.failed.items()}
    assert causes == {"test_fork": "fork-in-thread", "test_sentinel": "queue-starvation", "test_pool": "zombie-worker"}
    assert "with vocabulary_lock:" in result.failed["test_fork"]


def test_it_is_inert_unless_asked(jobs):
    result = run(
        jobs,
        """
        def test_nothing_is_there():
            loaded = {name for name in sys.modules if "hangdoctor" in name}
            assert loaded == {"hangdoctor", "hangdoctor.integrations", "hangdoctor.integrations.pytest_plugin"}
            assert not [name for name in os.environ if "HANGDOCTOR" in name]
            assert signal.getsignal(signal.SIGURG) == signal.SIG_DFL
        """,
    )
    assert result.passed == {"test_nothing_is_there"}


def test_a_healthy_suite_notices_nothing(jobs):
    result = run(
        jobs,
        """
        import hangdoctor, psutil, pytest
        from unittest import mock
        @pytest.fixture
        def handlers():
            with mock.patch("signal.signal") as handlers:
                yield handlers
        def test_no_child_thread_or_call(handlers):
            assert not psutil.Process().children() and threading.active_count() == 1 and not handlers.called
        def test_declared_wait():
            with hangdoctor.expect("download", "1m"):
                threading.Event().wait(4)
        """,
        *GUARDED,
        *("-W", "error"),
    )
    assert (result.status, len(result.passed), result.err) == (0, 2, "")
    assert not (jobs.folder / ".hangdoctor").exists()


def test_a_marker_alone_guards_its_test(jobs):
    result = run(
        jobs,
        """
        import pytest
        @pytest.mark.hangdoctor(stall_timeout=1)
        def test_marked(): threading.Event().wait(3600)
        @pytest.mark.hangdoctor(stall_timeout="soon")
        def test_misspelt(): pass
        def test_plain(): pass
        """,
        "--strict-markers",
    )
    assert result.passed == {"test_plain"}
    assert "threading.Event().wait(3600)" in result.failed["test_marked"]
    assert "stall_timeout='soon' is not a duration" in result.failed["test_misspelt"]


def test_collection_and_fixtures_are_guarded_and_a_shared_server_is_spared(jobs):
    (jobs.folder / "pytest.ini").write_text("[pytest]\nhangdoctor = true\n")
    (jobs.folder / "pyproject.toml").write_text('[tool.hangdoctor]\nstall-timeout = "2s"\n')
    jobs.script("hang()", "test_import.py")
    result = run(
        jobs,
        """
        import pytest
        @pytest.fixture(scope="module")
        def server():
            process = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            yield process
            process.kill()
        @pytest.fixture
        def never_ready():
            subprocess.run(["sh", "-c", '"$0" -I -c "import signal; signal.pause()" &', sys.executable])
            hang()
        @pytest.fixture
        def never_done():
            yield
            hang()
        def test_setup(server, never_ready): pass
        def test_teardown(never_done): pass
        def test_server_lives(server): assert server.poll() is None
        """,
        "--continue-on-collection-errors",
    )
    assert result.passed == {"test_server_lives"}
    assert set(result.failed) == {"test_import", "test_setup", "test_teardown"}
    assert all("hangdoctor: " in text for text in result.failed.values())


def test_a_test_fails_even_if_it_swallows_the_interruption_and_blocks_again(jobs):
    result = run(
        jobs,
        """
        def test_stubborn():
            child = subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"])
            try:
                child.wait()
            except BaseException:
                child.wait()
        def test_next(): pass
        """,
        *GUARDED,
        env={"HANGDOCTOR_GRACE": "1"},
    )
    assert result.passed == {"test_next"} and "child.wait()" in result.failed["test_stubborn"]


def test_what_a_hung_test_leaves_is_not_blamed_for_the_next_hang_and_does_not_hold_up_the_exit(jobs):
    result = run(
        jobs,
        """
        import asyncio, multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        def stranded(): threading.Event().wait()
        def test_threads(): ThreadPoolExecutor().submit(stranded).result()
        def test_open_pool():
            pool = multiprocessing.get_context("fork").Pool(2)
            pool.apply(stranded)
        def test_loop(): asyncio.run(asyncio.Event().wait())
        def test_no_worker_came_back(): assert not multiprocessing.active_children()
        """,
        *GUARDED,
    )
    assert (result.status, result.passed) == (1, {"test_no_worker_came_back"})
    assert "stranded" in result.failed["test_threads"] and "stranded" not in result.failed["test_loop"]
    assert "pytest's exit" in result.err and "stranded" in result.err


def test_a_hung_loader_does_not_fail_the_next_test(jobs):
    pytest.importorskip("torch")
    result = run(
        jobs,
        """
        from torch.utils.data import DataLoader
        class Stuck:
            def __len__(self): return 8
            def __getitem__(self, index): hang()
        def test_loader():
            other = iter(DataLoader(range(1000), num_workers=1))
            list(DataLoader(Stuck(), num_workers=2))
        def test_next():
            subprocess.run(["true"])
            assert len(list(DataLoader(range(4), num_workers=1))) == 4
        """,
        *("--hangdoctor", "--hangdoctor-stall-timeout", "10s"),
    )
    assert result.passed == {"test_next"} and result.failed["test_loader"].startswith("lock-abandoned at test_it.py")


def test_native_code_that_holds_the_gil_ends_the_run_with_a_report(jobs):
    result = run(
        jobs,
        """
        import ctypes
        def test_native():
            subprocess.Popen(["sleep", "3600"])
            mutex, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
            libc.pthread_mutex_lock(mutex)
            libc.pthread_mutex_lock(mutex)
        """,
        *GUARDED,
    )
    assert result.status == 143
    assert "test_it.py::test_native cannot be interrupted" in result.err and "pthread_mutex_lock" in result.err


def test_a_hang_at_exit_fails_the_run(jobs):
    result = run(jobs, "def test_leak(): threading.Thread(target=hang).start()", *GUARDED)
    assert (result.status, result.passed) == (1, {"test_leak"})
    assert "pytest's exit" in result.err and "test_it.py:" in result.err


def test_a_hang_in_conftest_ends_the_run(jobs):
    jobs.script("hang()", "conftest.py")
    result = Outcome(jobs, *GUARDED)
    assert result.status == 1 and "conftest.py:" in result.err


def test_it_stands_down_in_the_debugger(jobs):
    jobs.script("def test_debugged(): ready(); breakpoint()", "test_it.py")
    process = jobs.start(sys.executable, "-m", "pytest", "--hangdoctor-stall-timeout", "0.5s")
    until(lambda: "(Pdb)" in process.out)
    with pytest.raises(AssertionError):
        until(lambda: process.poll() is not None or (jobs.folder / ".hangdoctor").exists(), 6)
    process.communicate(b"continue\n", 60)
    assert process.returncode == 0


def test_ctrl_c_ends_the_run_as_usual(jobs):
    jobs.script("def test_waiting(): ready(); time.sleep(3600)", "test_it.py")
    process = jobs.start(sys.executable, "-m", "pytest", "--hangdoctor")
    jobs.ready()
    os.killpg(process.pid, signal.SIGINT)
    assert process.finish() == pytest.ExitCode.INTERRUPTED
    until(lambda: not jobs.living())
    assert process.err == ""


def test_tests_that_fake_the_clock_and_the_files_are_still_guarded(jobs):
    result = run(
        jobs,
        """
        from unittest import mock
        @mock.patch("builtins.open", mock.mock_open(read_data="fake"))
        @mock.patch("time.time", lambda: 0)
        @mock.patch("os.getpid", lambda: 1)
        def test_mocked(): threading.Event().wait()
        def test_next(): pass
        """,
        *GUARDED,
    )
    assert result.passed == {"test_next"} and "threading.Event().wait()" in result.failed["test_mocked"]


def test_a_program_that_calls_pytest_gets_its_process_back(jobs):
    jobs.script("def test_fine(): pass", "test_it.py")
    process = jobs.python(
        """
        import hangdoctor, psutil, pytest
        os.environ.pop("PYTEST_CURRENT_TEST")
        before = dict(os.environ)
        assert pytest.main(["--hangdoctor", "-W", "error"]) == 0
        assert os.environ == before and signal.getsignal(signal.SIGURG) == signal.SIG_DFL
        hang()
        """
    )
    (pid,) = jobs.ready()
    until(lambda: [living.pid for living in jobs.living()] == [pid])
    assert process.err == ""


def test_a_bad_duration_is_a_usage_error(jobs):
    result = Outcome(jobs, "--hangdoctor-stall-timeout", "soon")
    assert result.status == pytest.ExitCode.USAGE_ERROR
    assert "--hangdoctor-stall-timeout: 'soon' is not a duration" in result.err and "Traceback" not in result.err
