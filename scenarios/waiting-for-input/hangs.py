"""The job asks a question where nobody can answer: its input is an open, silent pipe, as in many schedulers."""

import sys


def run_name():
    if len(sys.argv) > 1:
        return sys.argv[1]
    return input("Name of this run: ")  # <- here


def train(name):
    for epoch in range(3):
        print(name, "epoch", epoch)


train(run_name())
