"""The child's handler takes its time, and then exits."""

import multiprocessing
import signal
import sys
import time

context = multiprocessing.get_context("fork")


def save_and_exit(*_):
    time.sleep(2.5)
    sys.exit(0)


signal.signal(signal.SIGTERM, save_and_exit)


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
