"""Three hangs among passing tests. docs/integrations.md runs it under hangdoctor and under pytest-timeout."""

import multiprocessing
import os
import queue
import signal
import threading

FORK = multiprocessing.get_context("fork")
vocabulary_lock = threading.Lock()


def look_up(word):
    with vocabulary_lock:
        return len(word)


def resize(size):
    if size == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return 2 * size


def test_first():
    assert look_up("cat") == 3


def test_fork():
    taken, forked = threading.Event(), threading.Event()

    def rebuild():
        with vocabulary_lock:
            taken.set()
            forked.wait()

    threading.Thread(target=rebuild).start()
    taken.wait()
    child = FORK.Process(target=look_up, args=("dog",))
    child.start()
    forked.set()
    child.join()


def test_between():
    with FORK.Pool(2) as pool:
        assert pool.map(resize, [1, 2]) == [2, 4]


def test_sentinel():
    shards = queue.Queue()

    def write_shards():
        while shards.get() is not None:
            pass

    writers = [threading.Thread(target=write_shards) for _ in range(2)]
    for writer in writers:
        writer.start()
    for shard in ("a", "b", None):
        shards.put(shard)
    for writer in writers:
        writer.join()


def test_pool():
    with FORK.Pool(2) as pool:
        pool.map(resize, range(6))


def test_last():
    assert multiprocessing.active_children() == []
