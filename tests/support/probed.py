"""Jobs with the probe in them and no supervisor, so that a test reads the channel itself."""

import marshal
import os
import sys
import weakref

import pytest

from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.probe_reader.regions import Folder, SharedMemory
from hangdoctor.probe import protocol
from tests.support.jobs import REPOSITORY

PYTHONS = [pytest.param(sys.executable, id="this")] + [
    pytest.param(python, id=python.parts[-3]) for python in sorted(REPOSITORY.glob(".pythons/*/bin/python"))
]


class Probed:
    def __init__(self, jobs, in_memory=True):
        self.jobs = jobs
        self.folder = jobs.folder.parent / "channel"
        self.folder.mkdir()
        self.channel = Channel(SharedMemory.create() if in_memory else None, Folder(str(self.folder)))
        weakref.finalize(self, self.channel.close)

    def start(self, code, python=sys.executable, env=None, **script):
        variables = self.channel.environment({"PYTHONPATH": os.environ.get("PYTHONPATH", ""), **(env or {})})
        self.job = self.jobs.start(python, self.jobs.script(code, **script), env=variables)
        return self.job

    def run(self, code, status=0, **options):
        """Run a program to its end, and return its main process's history."""
        job = self.start(code, **options)
        assert job.finish() == status, job.err
        return self.main()

    def main(self):
        return self.channel.histories()[self.job.pid]

    def named(self, name):
        (process,) = [process for process in self.channel.histories().values() if process.name == name]
        return process

    def total(self, counter):
        return sum(
            getattr(one, counter) for records in self.channel.all_records() for one in records.counters.threads.values()
        )


def source(frames):
    """Return the text of the innermost line of the user's."""
    frame = next(frame for frame in frames if frame.user)
    with open(frame.file) as file:
        return file.read().splitlines()[frame.line - 1].strip()


def entry(kind, key, fields):
    """Return an event as a log holds it."""
    return protocol.encode((kind, key, (), marshal.dumps(fields)))
