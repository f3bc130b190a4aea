"""Ask only at a terminal, and use a default elsewhere."""

import sys


def run_name():
    if len(sys.argv) > 1:
        return sys.argv[1]
    if not sys.stdin.isatty():
        return "unnamed"
    return input("Name of this run: ")


def train(name):
    for epoch in range(3):
        print(name, "epoch", epoch)


train(run_name())
