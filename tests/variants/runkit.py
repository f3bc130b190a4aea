"""Bystanders that real jobs have. It is copied beside each program."""

import logging
import logging.handlers
import queue
import signal
import socket
import sys
import threading
import time


def background(fn, *args, name=None):
    thread = threading.Thread(target=fn, args=args, name=name, daemon=True)
    thread.start()
    return thread


def heartbeat(every=1.0):
    def beat():
        began = time.time()
        while True:
            time.sleep(every)
            print(f"alive {time.time() - began:.0f}s", flush=True)

    background(beat, name="heartbeat")


def status_server():
    server = socket.create_server(("127.0.0.1", 0))

    def serve():
        while True:
            client, _ = server.accept()
            client.sendall(b"running\n")
            client.close()

    background(serve, name="status")


def get_logger():
    records = queue.Queue()
    logging.handlers.QueueListener(records, logging.StreamHandler()).start()
    log = logging.getLogger("run")
    log.addHandler(logging.handlers.QueueHandler(records))
    log.setLevel(logging.INFO)
    return log


def handle_preemption():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))


def fit(epoch, steps=5):
    weight = 0.0
    for _ in range(steps):
        weight += 0.1 * (1 - weight)
        time.sleep(0.02)
    print(f"epoch {epoch} loss {(1 - weight) / (epoch + 1):.4f}", flush=True)
    return weight
