"""Real jobs that crash, or hang because of an error, under `hangdoctor run`."""

import pytest

HANG = ("--stall-timeout", "3", "--on-hang", "kill")
QUEUE = """
    import multiprocessing
    context = multiprocessing.get_context("fork")
    results, guard = context.Queue(), threading.Lock()
"""
LOADER = """
    from torch.utils.data import DataLoader
    class Samples:
        def __len__(self): return 4
        def __getitem__(self, index):
            if index == 2:
                {}
            return index
    for batch in DataLoader(Samples(), num_workers=1, multiprocessing_context="fork", timeout={}):
        pass
"""


def outcome(jobs, code, *flags):
    run = jobs.supervise(code, *flags)
    status = run.finish()
    return status, next(iter(jobs.report()["findings"]), {}), run.err


def test_the_attribute_that_cannot_be_pickled_is_named_without_running_the_jobs_code(jobs):
    code = """
        import multiprocessing
        class Scans:
            def __init__(self): self.readers = {"train": [1, threading.Lock()]}
            def __getattr__(self, name):
                if not name.startswith("__"): print("CALLED", file=sys.stderr)
                raise AttributeError(name)
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=print, args=(Scans(),)).start()
    """
    status, finding, printed = outcome(jobs, code)
    assert (status, finding["rule"]) == (1, "unpicklable")
    assert "`Scans.readers['train'][1]`" in finding["summary"]
    assert printed.index("TypeError") < printed.index("hangdoctor:")
    assert "CALLED" not in printed


def test_an_item_that_a_feeder_dropped_is_the_cause_of_the_wait_for_it(jobs):
    code = QUEUE + "    context.Process(target=lambda: results.put({'score': lambda: 1})).start()\n    results.get()\n"
    status, finding, _ = outcome(jobs, code, *HANG)
    assert (status, finding["rule"]) == (124, "unpicklable")
    assert "`item['score']`" in finding["summary"]


def test_a_dropped_item_is_not_blamed_for_another_hang(jobs):
    code = QUEUE + "    results.put(guard); results.put(1); results.get()\n    guard.acquire()\n    guard.acquire()\n"
    status, finding, _ = outcome(jobs, code, *HANG)
    assert (status, finding["rule"]) == (124, "lock-cycle")


def test_an_ordinary_exception_gets_nothing_even_after_a_dropped_item(jobs):
    code = QUEUE + "    results.put(guard); results.put(1); results.get()\n    raise ValueError('bad')\n"
    status, finding, printed = outcome(jobs, code)
    assert (status, finding) == (1, {})
    assert "hangdoctor:" not in printed


def test_a_pool_whose_workers_run_the_top_level_again(jobs):
    code = """
        import multiprocessing
        multiprocessing.get_context("spawn").Pool(1).map(abs, range(4))
    """
    status, finding, _ = outcome(jobs, code, *HANG, "--busy-timeout", "8")
    assert (status, finding["rule"]) == (124, "missing-main-guard")


def test_what_holds_the_descriptors_is_counted_with_none_left(jobs):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
        shards = []
        while True: shards.append(open(__file__))
    """
    status, finding, _ = outcome(jobs, code)
    assert (status, finding["rule"]) == (1, "fd-exhausted")
    assert f"The limit is 50 descriptors; open were 47 files in {jobs.folder}" in finding["evidence"][0]


def test_a_loader_worker_that_is_killed(jobs):
    status, finding, _ = outcome(jobs, LOADER.format("os.kill(os.getpid(), signal.SIGKILL)", 0))
    assert (status, finding["rule"]) == (1, "zombie-worker")
    assert "SIGKILL" in finding["summary"]


@pytest.mark.parametrize(
    ("line", "rule"), [("os.mkfifo('feed'); open('feed')", "blocked-io"), ("time.sleep(12)", "slow-dataset")]
)
def test_a_loaders_timeout_shows_what_the_worker_was_doing(jobs, line, rule):
    status, finding, _ = outcome(jobs, LOADER.format(line, 8))
    assert (status, finding["rule"], finding["locations"][0]["source"]) == (1, rule, line)
