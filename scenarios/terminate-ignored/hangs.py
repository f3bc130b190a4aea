"""A handler for pre-emption is copied into the forked child, which then survives terminate()."""

import multiprocessing
import signal

context = multiprocessing.get_context("fork")
preempted = []
signal.signal(signal.SIGTERM, lambda *_: preempted.append(True))  # <- here


def plot(losses, done):
    while True:
        done.put(losses.get())


losses, done = context.SimpleQueue(), context.SimpleQueue()
plotter = context.Process(target=plot, args=(losses, done))
plotter.start()
losses.put(0.5)
print("plotted", done.get())
plotter.terminate()
plotter.join()  # <- here
