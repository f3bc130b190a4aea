"""A job that loses its temporary files is still counted, and one that cannot report is not taken for stalled."""

import os
import sys

import pytest

from tests.support.jobs import HANGDOCTOR, until

SHORT = ("--stall-timeout", "1", "--busy-timeout", "2", "--on-hang", "kill", "--report-dir", "reports")
# Silent, and nearly always asleep: only the counters show that it gets anywhere.
COUNTS = """
import queue
def work():
    items, end = queue.Queue(), time.monotonic() + 5
    while True:
        items.put(1); items.get(); time.sleep(0.05)
        if time.monotonic() > end: break
"""
EMPTY_SCRATCH = """
import shutil
for folder, _, names in os.walk(os.environ["TMPDIR"]):
    for name in names: open(os.path.join(folder, name), "w").close()
shutil.rmtree(os.environ["TMPDIR"])
"""
WARNING = "cannot report its progress"


def run(jobs, code, *python_flags):
    (scratch := jobs.folder / "scratch").mkdir()
    command = ("--", sys.executable, *python_flags, jobs.script(code))
    return jobs.hangdoctor("run", *SHORT, *command, env={"TMPDIR": scratch})


def test_a_child_that_starts_after_the_temporary_folder_was_removed_is_counted(jobs):
    child = "work() if sys.argv[1:] else subprocess.run([sys.executable, __file__, 'child'])"
    hangs = "\nsys.argv[1:] or (ready('finished'), hang())"

    job = run(jobs, COUNTS + f"sys.argv[1:] or exec({EMPTY_SCRATCH!r})\n" + child + hangs)

    assert (job.finish(), WARNING in job.err) == (124, False)
    assert list(jobs.folder.glob("finished.*"))


def test_the_sidecar_outlives_the_temporary_folder(jobs):
    (scratch := jobs.folder / "scratch").mkdir()
    code = f"import hangdoctor\nwith hangdoctor.watch(stall_timeout=1):\n    exec({EMPTY_SCRATCH!r}); hang()"

    job = jobs.python(code, env={"TMPDIR": scratch})

    until(lambda: "train.py is " in job.err)


def test_an_isolated_python_gets_one_warning_and_is_ended_only_once_it_stands_still(jobs):
    job = run(jobs, COUNTS + "work(); ready('finished'); hang()", "-I")

    assert (job.finish(), job.err.count(WARNING)) == (124, 1)
    assert list(jobs.folder.glob("finished.*"))


@pytest.mark.parametrize("test", ["True", "not stop.is_set()", "not os.path.exists('never')"])
def test_an_isolated_python_in_a_loop_that_could_count_nothing_is_still_ended(jobs, test):
    assert run(jobs, f"stop = threading.Event()\nwhile {test}: time.sleep(0.1)", "-I").finish() == 124


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs root")
@pytest.mark.parametrize(("who", "warnings"), [("work()", 0), ("os.wait() if os.fork() else work()", 1)])
def test_a_process_that_dropped_root_counts_on_and_its_child_is_left_alone(jobs, who, warnings):
    job = run(jobs, COUNTS + f"os.setuid(65534)\n{who}")

    assert (job.finish(), job.err.count(WARNING)) == (0, warnings)


@pytest.mark.parametrize("options", ["ro", "size=4k"], ids=["read-only", "full"])
def test_the_probe_needs_no_temporary_folder(jobs, options):
    mounts = f"for place in scratch /var/tmp /dev/shm; do mount -t tmpfs -o {options} none $place; done"
    if jobs.start("unshare", "--mount", "sh", "-ec", f"mkdir scratch; {mounts}").finish():
        pytest.skip("needs the right to mount")
    # The job's own folder lies under /tmp, and stays writable as the working directory.
    shell = f'{mounts}; mount --bind /tmp /tmp; mount -o remount,bind,ro /tmp; cat /dev/zero > scratch/filler; "$@"'
    code = "print(sys.modules['_hangdoctor_probe'].journal.path())"
    command = [*HANGDOCTOR, "run", jobs.script(code)]

    job = jobs.start("unshare", "--mount", "sh", "-c", shell, "-", *command, env={"TMPDIR": jobs.folder / "scratch"})

    assert (job.finish(), job.out, "warning" in job.err) == (0, "True\n", False)


def test_an_isolated_python_that_gets_items_with_a_timeout_is_left_alone(jobs):
    code = """
        import queue
        items, stop = queue.Queue(), threading.Event()
        def feed():
            while not stop.wait(0.05): items.put(time.monotonic())
        def take(end):
            while True:
                if items.get(timeout=30) > end: break
        threading.Thread(target=feed, daemon=True).start()
        take(time.monotonic() + 7)
    """
    job = run(jobs, code, "-I")

    assert (job.finish(), job.err.count(WARNING)) == (0, 1)


def test_an_isolated_python_whose_loader_only_polls_a_stuck_worker_is_ended(jobs):
    code = """
        from torch.utils.data import DataLoader
        class Stuck:
            def __len__(self): return 1
            def __getitem__(self, index): hang()
        list(DataLoader(Stuck(), num_workers=1, multiprocessing_context="fork"))
    """
    command = ("--", sys.executable, "-I", jobs.script(code))

    # Longer than the loader's 5 s between polls.
    job = jobs.hangdoctor("run", *SHORT, "--stall-timeout", "8", "--busy-timeout", "1h", *command)

    assert job.finish() == 124


def test_under_a_small_limit_on_file_size_no_child_gets_sigxfsz(jobs):
    code = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); os._exit(os.wait()[1] if os.fork() else 0)"
    command = [*HANGDOCTOR, "run", jobs.script(code)]

    job = jobs.start("sh", "-c", 'ulimit -f 100; PYTHONDONTWRITEBYTECODE=1 "$@"', "-", *command)

    assert (job.finish(), "`ulimit -f` is too low" in job.err) == (0, True)


def test_files_in_place_of_shared_memory_do_not_fill_a_small_temporary_folder(jobs):
    mount = "mkdir -p scratch; mount -t tmpfs -o size=8m none scratch"
    if jobs.start("unshare", "--mount", "sh", "-ec", mount).finish():
        pytest.skip("needs the right to mount")
    code = "for _ in range(4): os.fork() or os._exit(0); os.wait()\nopen('scratch/own', 'wb').write(bytes(7 << 20))"
    command = ["sh", "-ec", f'{mount}; ulimit -f 1000000; "$@"', "-", *HANGDOCTOR, "run", jobs.script(code)]

    job = jobs.start("unshare", "--mount", *command, env={"TMPDIR": jobs.folder / "scratch"})

    assert job.finish() == 0, job.err
