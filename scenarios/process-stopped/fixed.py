"""Resume the process with SIGCONT (from a shell: kill -CONT PID)."""

import multiprocessing
import os
import signal
import timeit


def serve(connection):
    while (value := connection.recv()) is not None:
        connection.send(value * value)


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    worker = context.Process(target=serve, args=(theirs,))
    worker.start()
    ours.send(3)
    print("answer", ours.recv())
    os.kill(worker.pid, signal.SIGSTOP)
    print("seconds", timeit.timeit("sum(range(100))", number=1000))
    os.kill(worker.pid, signal.SIGCONT)
    ours.send(7)
    print("answer", ours.recv())
    ours.send(None)
    worker.join()
