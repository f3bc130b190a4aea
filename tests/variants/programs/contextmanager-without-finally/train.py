import contextlib
import queue
import threading

import runkit


class Teacher:
    def __init__(self):
        self._gate = threading.Lock()

    @contextlib.contextmanager
    def frozen(self):
        self._gate.acquire()
        yield self
        self._gate.release()


def evaluate(teacher, n):
    try:
        with teacher.frozen():
            print("accuracy", 1 / n)
    except ZeroDivisionError:
        print("empty split")


def label(teacher, out):
    for i in range(1000):
        with teacher.frozen():
            item = i
        out.put(item)


teacher, labels = Teacher(), queue.Queue(1)
runkit.status_server()
runkit.background(label, teacher, labels, name="labeller")
for epoch in range(12):
    labels.get()
    runkit.fit(epoch)
    if epoch <= 3:
        runkit.background(evaluate, teacher, 3 - epoch, name="eval").join()
