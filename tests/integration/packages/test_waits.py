"""Waits on the queues, events and pools of a package that has no entry."""

import pytest

from tests.support.packages import Watched, install, is_at_rest, is_stuck, lines, words
from tests.support.probed import PYTHONS

PACKAGE = {
    "vault/__init__.py": """
        import queue, socket, threading, time

        class Shelf:
            def __init__(self, size):
                self._free = queue.Queue(size)
                for _ in range(size):
                    self._free.put(object())
            def open(self):
                return self._free.get()

        class Client:
            def __init__(self, port=None):
                self._asked, self._port = queue.Queue(), port
                threading.Thread(target=self._serve, name="vault-io", daemon=True).start()
            def _serve(self):
                while True:
                    key, answered = self._asked.get()
                    if self._port:
                        socket.create_connection(("127.0.0.1", self._port)).recv(1)
                    if key:
                        answered.set()
            def fetch(self, key, timeout=None):
                answered = threading.Event()
                self._asked.put((key, answered))
                while not answered.wait(0.05):
                    pass
            def fetch_within(self, seconds):
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline:
                    threading.Event().wait(0.05)
            def next_change(self):
                return queue.Queue().get()

        class Lock:
            def acquire(self):
                while True:
                    time.sleep(0.05)
        class FileLock:
            def acquire(self):
                while True:
                    time.sleep(0.05)
        def await_upload():
            while True:
                time.sleep(0.05)

        class Connector:
            async def acquire(self):
                await __import__("asyncio").get_running_loop().create_future()
        class Request:
            def __await__(self):
                return Connector().acquire().__await__()

        def counted(items):
            for item in items:
                yield item
    """,
}


def watch(jobs, code):
    return Watched(jobs, code, env=install(jobs, PACKAGE))


def test_a_packages_own_queue_is_not_the_users_to_feed(jobs):
    report = watch(jobs, "import vault; client = vault.Client(); ready()\nclient.next_change()").report(is_at_rest)

    (finding,) = report.findings
    assert "client.next_change() waits for an item on a queue inside vault" in finding.summary
    assert finding.confidence != "proven"
    assert "sentinel" not in words(report)


def test_the_users_queue_stays_the_users_when_a_package_goes_through_it(jobs):
    code = """
        import queue, vault
        rows = queue.Queue()
        ready()
        for row in vault.counted(iter(rows.get, None)):
            pass
    """

    report = watch(jobs, code).report(is_at_rest)

    assert report.findings[0].rule == "queue-starvation"
    assert "sentinel" in words(report)


def test_a_pool_whose_slots_were_leaked_says_who_took_them(jobs):
    code = """
        import vault
        shelf = vault.Shelf(2)
        def warm_up():
            first = shelf.open()
        thread = threading.Thread(target=warm_up, name="warm-up")
        thread.start(), thread.join(), ready()
        while True:
            handle = shelf.open()
    """

    report = watch(jobs, code).report(is_at_rest)

    (finding,) = report.findings
    assert finding.rule == "pool-exhausted"
    assert lines(finding)[:2] == ["handle = shelf.open()", "first = shelf.open()"]
    assert 'taken by thread "warm-up"' in words(report)
    assert "all 2 slots" in words(report)


def test_a_forked_child_that_polls_for_the_packages_thread_is_idle(jobs):
    code = """
        import multiprocessing, vault
        def work():
            ready()
            client.fetch("a")
        if __name__ == "__main__":
            client = vault.Client()
            client.fetch("a")
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()
    """

    report = watch(jobs, code).report()

    (finding,) = report.findings
    assert finding.rule == "fork-in-thread"
    assert lines(finding)[:2] == ['client.fetch("a")', "client = vault.Client()"]
    assert 'inside vault for thread "vault-io"' in words(report)
    # The client is made under the main guard, so a spawned child would not have it.
    assert "without fork" not in finding.fixes[0].text
    assert "pass client at train.py" in finding.fixes[-1].text


def test_a_wait_is_followed_to_the_packages_thread_and_its_connection(jobs):
    code = """
        import socket, vault
        server = socket.create_server(("127.0.0.1", 0))
        client = vault.Client(server.getsockname()[1])
        ready()
        client.fetch("a")
    """

    report = watch(jobs, code).report(lambda sample: is_stuck(sample) and len(sample.snapshot.processes[0].files) > 3)

    assert report.findings[0].rule == "blocked-io"
    assert 'client.fetch("a")' in lines(report.findings[0])


@pytest.mark.parametrize(
    ("call", "state"),
    [
        ("client.fetch('')", "idle"),
        ("client.fetch('', timeout=None)", "idle"),
        ("client.fetch('', timeout=3600)", "busy"),
        ("try: client.fetch('')\nexcept OSError: pass", "busy"),
        ("client.fetch_within(3600)", "busy"),
    ],
)
def test_a_repeated_wait_is_work_only_while_it_may_give_up(jobs, call, state):
    watched = watch(jobs, f"import vault; client = vault.Client(); ready()\n{call}")

    def has_repeated(sample):
        main = sample.snapshot.processes[0].threads[0]
        return main.syscall and main.activity.repeats and not main.activity.moved and main.activity.cpu_s < 0.001

    assert watched.until(has_repeated).state == state


@pytest.mark.parametrize(
    ("call", "rule"),
    [("Lock().acquire()", "lock-abandoned"), ("FileLock().acquire()", "file-lock"), ("await_upload()", "busy-loop")],
)
def test_a_package_that_sleeps_and_asks_again_is_busy_and_its_names_are_only_a_hint(jobs, call, rule):
    watched = watch(jobs, f"import vault; ready(); vault.{call}")

    (finding,) = watched.report(lambda sample: sample.state == "busy" and is_asleep(sample)).findings

    assert (finding.rule, finding.confidence) == (rule, "possible")
    assert "vault" in finding.summary


def is_asleep(sample):
    call = sample.snapshot.processes[0].threads[0].syscall
    return call and call.name == "sleep"


@pytest.mark.parametrize("python", [python for python in PYTHONS if python.id != "3.9"])
def test_a_task_is_followed_through_a_packages_own_awaitable_to_its_pool(jobs, python):
    code = """
        import asyncio, vault
        async def main():
            ready()
            response = await vault.Request()
        asyncio.run(main())
    """

    watched = Watched(jobs, code, python, install(jobs, PACKAGE))
    (finding,) = watched.report(lambda sample: is_stuck(sample) and sample.snapshot.processes[0].threads[1:]).findings

    assert (finding.rule, lines(finding)[0]) == ("pool-exhausted", "response = await vault.Request()")


def test_threads_that_wait_for_a_future_of_no_task_have_not_exhausted_their_pool(jobs):
    code = """
        from concurrent.futures import Future, ThreadPoolExecutor
        config = Future()
        with ThreadPoolExecutor(1) as pool:
            tasks = [pool.submit(lambda: config.result()) for _ in range(3)]
            ready()
            tasks[0].result()
    """

    assert watch(jobs, code).report(is_at_rest).findings[0].rule == "signal-never-sent"
