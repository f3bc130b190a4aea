"""Give forked children the default handler back."""

import multiprocessing
import os
import signal

context = multiprocessing.get_context("fork")
preempted = []
signal.signal(signal.SIGTERM, lambda *_: preempted.append(True))
os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def plot(losses, done):
    while True:
        done.put(losses.get())


losses, done = context.SimpleQueue(), context.SimpleQueue()
plotter = context.Process(target=plot, args=(losses, done))
plotter.start()
losses.put(0.5)
print("plotted", done.get())
plotter.terminate()
plotter.join()
