import os
import signal

import pytest

import hangdoctor
from hangdoctor.store import latest_run, load_snapshot
from tests.support.jobs import until


def test_importing_it_imports_nothing_else(jobs):
    process = jobs.python(
        """
        before = set(sys.modules)
        import hangdoctor
        hangdoctor.progress()
        print(*set(sys.modules) - before - {"__future__"})
        """
    )
    assert (process.finish(), process.out) == (0, "hangdoctor\n")


@pytest.mark.parametrize("duration", ["soon", -1, float("nan"), None])
def test_a_bad_duration_fails_alike_whether_watched_or_not(duration):
    with pytest.raises(ValueError, match="is not a duration"), hangdoctor.expect("checkpoint", duration):
        pass


def test_a_bad_option_of_watch_is_named():
    with pytest.raises(ValueError, match=r"on-hang: 'kil'.*'kill'"), hangdoctor.watch(on_hang="kil"):
        pass


def test_progress_and_expect_keep_a_quiet_job_alive_until_they_stop(jobs):
    process = jobs.supervise(
        """
        import hangdoctor
        nap = threading.Event().wait
        for _ in range(50):
            nap(0.1)
            hangdoctor.progress()
        with hangdoctor.expect("checkpoint", "5m"):
            nap(5)
        print("survived", flush=True)
        with hangdoctor.expect("upload", "1s"):
            nap(3600)
        """,
        *("--stall-timeout", "2s", "--busy-timeout", "2s", "--on-hang", "kill"),
    )
    assert (process.finish(), process.out) == (124, "survived\n")


def test_watch_reports_a_hang_and_its_sidecar_dies_with_the_process(jobs):
    process = jobs.python(
        """
        import hangdoctor
        with hangdoctor.watch(stall_timeout=2, report_dir="reports"):
            with hangdoctor.watch():
                hang()
        """,
        env={"TMPDIR": jobs.folder, "HANGDOCTOR_NOTIFY": 'echo "told: $HANGDOCTOR_HEADLINE"'},
    )
    until(lambda: "told: train.py is " in process.err)
    until(lambda: "is still running" in process.err)
    assert jobs.report()["verdict"] == "hang" and "train.py:" in process.err and process.poll() is None
    assert len(list(jobs.folder.glob("hangdoctor-*"))) == 1
    os.kill(process.pid, signal.SIGKILL)
    until(lambda: not jobs.living())
    assert not list(jobs.folder.glob("hangdoctor-*"))


def test_watch_measures_memory_and_reports_a_recovery(jobs):
    process = jobs.python(
        """
        import hangdoctor
        with hangdoctor.watch(stall_timeout=2):
            sys.stdin.read()
            while True:
                hangdoctor.progress()
                time.sleep(0.05)
        """
    )
    until(lambda: "is still running" in process.err)
    assert process.pid in load_snapshot(latest_run(jobs.folder)).resources.growth

    process.stdin.close()

    until(lambda: "the job is making progress again" in process.err)
    assert load_snapshot(latest_run(jobs.folder)).watch.recovered


def test_watch_ends_the_whole_tree_when_told_to(jobs):
    process = jobs.python(
        """
        import hangdoctor, multiprocessing
        with hangdoctor.watch(stall_timeout="2s", on_hang="kill"):
            child = multiprocessing.get_context("fork").Process(target=hang)
            child.start()
            child.join()
        """
    )
    assert process.finish() == 143
    until(lambda: not jobs.living())
    assert "child.join()" in process.err and "Ending 2 processes" in process.err


def test_after_the_block_nothing_is_left_and_nothing_is_watched(jobs):
    jobs.script("raise SystemExit('the sidecar imported a file of the job')", "psutil.py")
    process = jobs.python(
        """
        import hangdoctor
        before = dict(os.environ)
        with hangdoctor.watch(stall_timeout=1):
            if not os.fork():
                sys.exit()
            os.wait()
            ready("inside")
            work_until()
        assert os.environ == before
        hang()
        """
    )
    jobs.ready("inside")
    # The forked child has left the block, and that did not end the watch.
    with pytest.raises(AssertionError):
        until(lambda: len(jobs.living()) < 2, 2)
    jobs.touch()
    jobs.ready()
    until(lambda: len(jobs.living()) == 1)
    assert process.err == "" and process.poll() is None


def test_under_hangdoctor_run_the_block_starts_no_second_watchdog(jobs):
    process = jobs.supervise(
        """
        import hangdoctor
        before = os.environ["HANGDOCTOR_PROBE"]
        with hangdoctor.watch():
            assert os.environ["HANGDOCTOR_PROBE"] == before
        """
    )
    assert (process.finish(), process.err) == (0, "")
