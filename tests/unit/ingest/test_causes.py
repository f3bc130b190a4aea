"""Hangs whose cause text can show, also in the frames of old versions, beside those where it cannot."""

import pytest

from hangdoctor.report.diagnosis import diagnose
from tests.support.texts import CHILD, LIB, TOP, TORCH, read, traceback

OLD_LOADER = f"{TORCH}/utils/data/dataloader.py"
RECEIVE = (f"{LIB}/multiprocessing/queues.py", 335, "get", "res = self._reader.recv_bytes()")
OLD_WAIT = traceback("KeyboardInterrupt", TOP, (OLD_LOADER, 259, "_get_batch", "return self.data_queue.get()"), RECEIVE)
OLD_WORKER = (*CHILD, (OLD_LOADER, 57, "_worker_loop", ""))
DOWNLOAD = (("/srv/job/data.py", 5, "__getitem__", "urlopen(url)"), (f"{LIB}/socket.py", 586, "readinto", ""))
POOL = f"{LIB}/multiprocessing/pool.py"
INITIALIZER = "Process ForkPoolWorker-1:\n" + traceback("KeyError: 1", *CHILD, (POOL, 109, "worker", "initializer()"))
POOL_WAIT = traceback("KeyboardInterrupt", TOP, (POOL, 768, "get", "self.wait(timeout)"))


def thread(number, state, *frames):
    start = ["run (threading.py:982)", "_bootstrap (threading.py:1002)"]
    return "\n".join([f'Thread {number} ({state}): "T{number}"', *frames, *start, ""])


JOINED = 'Process 1: python fit.py\nThread 1 (idle): "MainThread"\njoin (threading.py:1119)\n<module> (fit.py:9)\n'
CONSUMER = thread(2, "idle", "wait (threading.py:327)", "get (queue.py:171)", "serve (fit.py:3)")
CASES = {
    "torch 0.4, idle workers": (traceback("KeyboardInterrupt", *OLD_WORKER, RECEIVE) + OLD_WAIT, None),
    "torch 0.4, a download": (traceback("KeyboardInterrupt", *OLD_WORKER, *DOWNLOAD) + OLD_WAIT, "blocked-io"),
    "torch 0.4, rendezvous": (
        traceback("KeyboardInterrupt", TOP, (f"{TORCH}/distributed/__init__.py", 49, "init_process_group", "")),
        "rendezvous-wait",
    ),
    "an initializer that fails": (INITIALIZER * 4 + POOL_WAIT, "worker-crash-loop"),
    "a consumer that is joined": (JOINED + CONSUMER, "queue-starvation"),
    "a consumer whose producer works": (JOINED + CONSUMER + thread(3, "active", "make (fit.py:6)"), None),
}


@pytest.mark.parametrize(("text", "rule"), CASES.values(), ids=CASES)
def test_cause(text, rule):
    report = diagnose(read(text))
    assert (report.verdict, [finding.rule for finding in report.findings]) == ("hang", [rule] if rule else [])
