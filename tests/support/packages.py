"""Jobs that use a made-up package, of which hangdoctor can know nothing."""

import shutil
import subprocess
import sys
import textwrap

import pytest
from msgspec.structs import replace

from hangdoctor.model.snapshot import Watch
from hangdoctor.monitor.sampler import Sampler
from hangdoctor.render.terminal import render
from hangdoctor.report.diagnosis import diagnose
from tests.support.jobs import until
from tests.support.probed import Probed
from tests.support.sampling import stood_still

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")


def install(jobs, files):
    """Write files into a `site-packages` beside the job, and return the variables that put it on the path."""
    folder = jobs.folder.parent / "site-packages"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return {"PYTHONPATH": str(folder)}


def compile_library(jobs, name, source, *flags):
    """Build a shared object inside that `site-packages`, and return its path."""
    path = jobs.folder.parent / "site-packages" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return _compile(source, path, "-shared", "-fPIC", *flags)


def compile_program(jobs, source):
    return _compile(source, jobs.folder / "program")


def _compile(source, path, *flags):
    subprocess.run(["cc", "-pthread", *flags, "-x", "c", "-", "-o", str(path)], input=source, text=True, check=True)
    return path


class Watched:
    """A job that is sampled as the watchdog would, with no timer."""

    def __init__(self, jobs, code, python=sys.executable, env=None, libraries=""):
        self.jobs, self.probed = jobs, Probed(jobs)
        self.job = self.probed.start(code, python, env)
        roots, folder = lambda: [self.job.pid], str(jobs.folder)
        self.sampler = Sampler(roots, self.probed.channel, ["train.py"], folder, libraries=libraries)

    def sample(self):
        assert self.job.poll() is None, self.job.err
        return self.sampler.examine(Watch(), prompts_are_held=False)

    def until(self, condition):
        """Return the first sample after ready() that meets a condition, as the one before it did."""
        self.jobs.ready()
        self.sample()
        return until(lambda: condition(self.sample()) and condition(sample := self.sample()) and sample)

    def report(self, condition=None):
        """Return the report on a sample that meets a condition, which by default is that the job stands still."""
        self.snapshot = self.sampler.look_closer(
            replace(self.until(condition or is_stuck).snapshot, watch=Watch("hang"))
        )
        return diagnose(self.snapshot)


def is_stuck(sample):
    mains = [thread for process in sample.snapshot.processes for thread in process.threads[:1]]
    return sample.state in ("idle", "deadlocked") and all(
        thread.syscall and not thread.activity.moved for thread in mains
    )


def is_at_rest(sample):
    return all(thread.syscall and stood_still(thread) for p in sample.snapshot.processes for thread in p.threads)


def words(report):
    """Return a report as it is printed, on one line."""
    return " ".join(render(report, width=200).split())


def lines(finding):
    return [place.source for place in finding.locations[:3]]
