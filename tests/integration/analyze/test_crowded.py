"""Jobs with monitoring threads beside them, and jobs that work without batches or steps."""

import socket

import pytest

from hangdoctor.analyze.progress import judge
from tests.support.jobs import until
from tests.support.probed import Probed
from tests.support.sampling import sampled_until, stood_still

METRICS = """
import queue
readings, log = queue.Queue(), open("metrics.jsonl", "wb", buffering=0)
def daemon(target): threading.Thread(target=target, daemon=True).start()
def measure():
    while True:
        time.sleep(0.2)
        readings.put(os.getloadavg())
def write():
    while True:
        log.write(f"{readings.get()}\\n".encode())
daemon(measure); daemon(write)
signal.signal(signal.SIGUSR1, lambda *_: print("preempted"))
"""
# None of these can be read to the end, so none allows a proof.
UNKNOWN_MONITORS = {
    "a library's long timer": "import tracker; tracker.start(60)",
    "a library's short timer": "import tracker; tracker.start(0.2)",
    "a timer that starts the next": """
def tick():
    log.write(str(eval("1")).encode())
    timer = threading.Timer(0.3, tick); timer.daemon = True; timer.start()
tick()""",
    "a loop with a deadline": """
def report(end=time.time() + 900):
    while time.time() < end:
        time.sleep(0.2); log.write(str(eval("1")).encode())
daemon(report)""",
    "a program at each turn": """
def ask():
    while True:
        time.sleep(0.4); log.write(subprocess.run(["uname"], capture_output=True).stdout)
daemon(ask)""",
    "a program of its own": """
ticker = "import time\\nwhile True: time.sleep(0.2); print(1, flush=True)"
subprocess.Popen([sys.executable, "-c", ticker], stdout=log)""",
}
TRACKER = """
import queue, threading, time
def start(period):
    def run(events=queue.Queue(), file=open("events.bin", "ab", buffering=0)):
        while True:
            try: events.get(timeout=period)
            except queue.Empty: file.write(str(eval("time.time()")).encode())
    threading.Thread(target=run, daemon=True).start()
"""
# With these, a job that is taken for busy or progressing outlasts the test.
TIMERS = ("--stall-timeout", "3", "--busy-timeout", "1h", "--on-hang", "kill")


def test_threads_and_a_handler_that_cannot_touch_the_wait_allow_a_proof(jobs):
    run = jobs.supervise(METRICS + "queue.Queue().get()", "--stall-timeout", "1h", "--on-hang", "kill")

    assert (run.finish(), jobs.report()["findings"][0]["confidence"]) == (124, "proven")


@pytest.mark.parametrize("monitor", UNKNOWN_MONITORS)
def test_a_monitor_keeps_no_job_busy(jobs, monitor):
    (library := jobs.folder / "site-packages").mkdir()
    (library / "tracker.py").write_text(TRACKER)
    code = f"{METRICS}\n{UNKNOWN_MONITORS[monitor]}\nqueue.Queue().get()"

    run = jobs.supervise(code, *TIMERS, env={"PYTHONPATH": library})

    assert run.finish() == 124
    assert (jobs.report()["findings"][0]["rule"], jobs.report()["findings"][0]["confidence"]) == (
        "queue-starvation",
        "likely",
    )


@pytest.mark.parametrize(
    "loop",
    [
        "while child.poll() is None:",
        "while not has_ended(child):",
        "while any(one.poll() is None for one in [child]):",
    ],
)
def test_a_loop_that_polls_a_blocked_child_leads_on_to_it(jobs, loop):
    code = f"""{METRICS}
def has_ended(process): return process.poll() is not None
child = subprocess.Popen([sys.executable, "-c", "print('x' * 10**6)"], stdout=subprocess.PIPE)
{loop}
    print("still converting", flush=True)
    time.sleep(0.3)
"""
    run = jobs.supervise(code, *TIMERS)

    assert (run.finish(), jobs.report()["findings"][0]["rule"]) == (124, "pipe-full")


def state(graph):
    return judge(graph, prompts_are_held=False)


def test_a_periodic_thread_is_work_when_it_sets_what_the_main_thread_polls(jobs):
    probed = Probed(jobs)
    probed.start("""
        finished = False
        def upload():
            global finished
            while not os.path.exists("done"):
                time.sleep(0.1); print("sent", flush=True)
            finished = True
        threading.Thread(target=upload).start()
        ready()
        while not finished: time.sleep(0.1)
    """)
    jobs.ready()

    graph = sampled_until(probed, lambda graph: graph.index.live[1].activity.written and graph.mains[0].wait.polling)

    assert state(graph).state in ("busy", "progressing")


@pytest.mark.parametrize("start", ["serve()", "threading.Thread(target=serve).start(); threading.Event().wait()"])
def test_a_server_that_answers_requests_progresses(jobs, start):
    probed = Probed(jobs)
    probed.start(f"""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        def serve():
            while True:
                with server.accept()[0] as client: client.sendall(b"ok")
        print(server.getsockname()[1], flush=True)
        {start}
    """)
    port = int(until(lambda: probed.job.out))

    def asks_and_progresses(graph):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.recv(2)
        return state(graph) == ("progressing", "item")

    assert sampled_until(probed, asks_and_progresses)


def test_an_asyncio_server_that_answers_on_one_open_connection_progresses(jobs):
    probed = Probed(jobs)
    probed.start("""
        import asyncio
        async def answer(reader, writer):
            async for line in reader: writer.write(line)
        async def main():
            server = await asyncio.start_server(answer, "127.0.0.1", 0)
            print(server.sockets[0].getsockname()[1], flush=True)
            await asyncio.Event().wait()
        asyncio.run(main())
    """)
    looks = []

    with socket.create_connection(("127.0.0.1", int(until(lambda: probed.job.out)))) as client:

        def asks(graph):
            looks.append(state(graph).state)
            client.sendall(b"sample\n")
            client.recv(64)
            # The first looks may still count the connection itself.
            return len(looks) > 4 and looks[-1] == "progressing"

        assert sampled_until(probed, asks)


def test_a_process_that_imports_what_another_has_already_imported_progresses(jobs):
    for number in range(3):
        (jobs.folder / f"part{number}.py").write_text("import os\nos.read(0, 1)\n")
    (jobs.folder / "framework.py").write_text("import part0\nimport part1\nimport part2\n")
    probed = Probed(jobs)
    job = probed.start("""
        pipes = [os.pipe(), os.pipe()]
        for read, _ in pipes:
            if os.fork() == 0:
                os.dup2(read, 0); import framework
        for line in sys.stdin: os.write(pipes[int(line)][1], b"x")
    """)
    moves, imported = [0, 1], []

    def look(graph):
        """Move the first child to the next import, and then the second to the same one."""
        children = [node for node in graph.index.live[1:] if any(f.file.endswith("framework.py") for f in node.frames)]
        lines = [next(f.line for f in node.frames if f.file.endswith("framework.py")) for node in children]
        if lines == [2, 2]:
            imported.append(children[1].activity.imported)
        elif moves and lines == ([1, 1] if moves[0] == 0 else [2, 1]):
            job.stdin.write(b"%d\n" % moves.pop(0))
            job.stdin.flush()
        return imported

    sampled_until(probed, look)

    assert imported == [True]


LEFT_TO_OUTSIDE = {
    "a signal handler": """
        gate = threading.Event()
        signal.signal(signal.SIGUSR1, lambda *_: (eval("1"), gate.set()))
        ready(); gate.wait()
    """,
    "a Manager on a port": """
        from multiprocessing.managers import SyncManager
        manager = SyncManager(("127.0.0.1", 0), b"key"); manager.start()
        inbox = manager.Queue()
        ready(); inbox.get()
    """,
    "a native thread's sleep": """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.sleep, ctypes.c_void_p(300))
        ready(); threading.Event().wait()
    """,
}


@pytest.mark.parametrize("means", LEFT_TO_OUTSIDE)
def test_a_wait_that_something_outside_is_meant_to_end_gets_the_patience_of_work(jobs, means):
    probed = Probed(jobs)
    probed.start(LEFT_TO_OUTSIDE[means])
    jobs.ready()

    graph = sampled_until(
        probed, lambda graph: graph.mains[0].wait.untimed and all(stood_still(node.thread) for node in graph.index.live)
    )

    assert state(graph).state == "busy"
    assert not graph.deadlocked
