"""A deadlock among many threads, which prints the time of its onset: many_threads.py KIND COUNT [ticking]."""

import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

first, second = threading.Lock(), threading.Lock()
ready, go = threading.Semaphore(0), threading.Lock()


def start(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def refresh():
    with first:
        ready.release()
        with second:
            pass


def read():
    with first:
        pass


def await_event(event):
    event.wait()


def await_item(items):
    items.get()


def pass_on(own, following):
    with own:
        ready.release()
        with go:
            pass
        with following:
            pass


def tick():
    while True:
        time.sleep(0.5)


def ring():
    locks = [threading.Lock() for _ in range(count)]
    with go:
        threads = [start(pass_on, locks[n - 1], locks[n]) for n in range(count)]
        for _ in threads:
            ready.acquire()
    print("onset", time.monotonic(), flush=True)
    threads[0].join()


def cycle():
    with second:
        start(refresh)
        ready.acquire()
        for _ in range(count):
            CROWDS[kind]()
        release.set()
        print("onset", time.monotonic(), flush=True)
        with first:
            pass


kind, count = sys.argv[1], int(sys.argv[2])
threading.stack_size(256 << 10)
pool, release = ThreadPoolExecutor(count), threading.Event()
CROWDS = {
    "lock": lambda: start(read),
    "events": lambda: start(await_event, threading.Event()),
    "queues": lambda: start(await_item, queue.Queue()),
    "pool": lambda: pool.submit(release.wait),
}
if "ticking" in sys.argv:
    start(tick)
ring() if kind == "ring" else cycle()
