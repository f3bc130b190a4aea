"""Tries each source of evidence on real processes, to learn which work on this machine."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from hangdoctor.background import BackgroundCall
from hangdoctor.collect.collector import Collector
from hangdoctor.collect.cpython.layouts import PYTHONS
from hangdoctor.collect.cpython.memory import Memory
from hangdoctor.collect.probe_reader.channel import Channel
from hangdoctor.collect.stacks import PY_SPY_VARIABLE, pyspy
from hangdoctor.collect.stacks.in_process import request_stacks
from hangdoctor.collect.system import ptrace_access
from hangdoctor.libraries.objects import resource_type
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import ResourceType

# Prints its own pid, since `python` may be a launcher with another, and waits on a queue until its input is closed.
_TEST_PROGRAM = """\
import os, queue, sys, threading
def wait_for_end():
    sys.stdin.buffer.read()
    os._exit(0)
threading.Thread(target=wait_for_end).start()
print(os.getpid(), sys.version.split()[0], flush=True)
queue.Queue().get()
"""
_START_DEADLINE_S = 60.0
_SETTLE_S = 0.3
_LINUX_ONLY = "hangdoctor reads this on Linux only."
_NEEDS_LAYOUT = (
    f"It needs stacks, and CPython {next(iter(PYTHONS))} to {next(reversed(PYTHONS))} with the GIL, on x86-64 or ARM64."
)


class SourceCheck(NamedTuple):
    """Whether one source of evidence works here."""

    source: str
    # What it adds to a report.
    gives: str
    works: bool
    # If it does not work: why, and what to do.
    remedy: str = ""


class Visibility(NamedTuple):
    """What hangdoctor can see of jobs under one interpreter."""

    python_version: str
    checks: list[SourceCheck]
    # Whether `hangdoctor run` gets stacks from some source.
    has_stacks: bool


def check_sources(python: str) -> Visibility:
    """Start two small programs under an interpreter, one with the probe and one without, and read them."""
    try:
        channel = Channel.create()
    except OSError as error:
        raise HangdoctorError(f"cannot make a temporary folder: {error.strerror}; set TMPDIR to one of yours") from None
    with closing(channel):
        channel.request_responders()
        with _test_program(python, channel.environment(os.environ)) as (pid, version):
            outside, inside = _py_spy(pid), _in_process_stacks(channel, pid)
            sample = Collector(lambda: [pid], channel, [python], "").sample()
            process = next((process for process in sample.processes if process.pid == pid), Process(pid))
            checks = [_probe(process), outside, inside, _objects(process), _system_calls(process), _files(process)]
    with _test_program(python, os.environ) as (pid, _):
        checks.append(_attach(pid, outside))
    return Visibility(version, checks, outside.works or inside.works)


@contextmanager
def _test_program(python: str, environment: Mapping[str, str]) -> Iterator[tuple[int, str]]:
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            [python, "-c", _TEST_PROGRAM], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
        )
    except OSError as error:
        raise HangdoctorError(f"cannot run {python}: {error.strerror}; activate the job's environment") from None
    with child:
        try:
            assert child.stdout
            words = []
            with suppress(TimeoutError):
                first_line = BackgroundCall(child.stdout.readline).result(_START_DEADLINE_S)
                words = first_line.decode(errors="replace").split()
            if len(words) != 2 or not words[0].isdecimal():
                raise HangdoctorError(f"{python} did not run a small test program; activate the job's environment")
            # It has printed, and needs a moment to reach its wait.
            time.sleep(_SETTLE_S)
            yield int(words[0]), words[1]
        finally:
            child.kill()


def _result(source: str, gives: str, remedy: str) -> SourceCheck:
    return SourceCheck(source, gives, not remedy, remedy)


def _probe(process: Process) -> SourceCheck:
    remedy = "The job's Python must be 3.9 or later, able to read hangdoctor's files, and started without -I, -E or -S."
    return _result("probe", "progress, forks, deaths, exceptions in threads", "" if process.probed else remedy)


def _py_spy(pid: int) -> SourceCheck:
    return _result("py-spy", "Python stacks, even of a stopped process", _py_spy_remedy(pid, supervised=True))


def _attach(pid: int, py_spy: SourceCheck) -> SourceCheck:
    remedy = _py_spy_remedy(pid, supervised=False)
    same = remedy and remedy == py_spy.remedy
    return _result("attach", "a job started without hangdoctor", "It needs py-spy." if same else remedy)


def _py_spy_remedy(pid: int, *, supervised: bool) -> str:
    try:
        pyspy.dump(pid)
    except pyspy.NoStacks as error:
        failure = str(error)
    else:
        return ""
    if sys.platform == "linux":
        only_descendants_are_readable = not supervised and ptrace_access.yama_refuses_strangers()
        if only_descendants_are_readable or _is_refused(pid):
            return _refused(pid, supervised=supervised)
    if pyspy.executable() is None:
        return f"{failure}."
    if os.environ.get(PY_SPY_VARIABLE):
        return f"{failure}. Unset {PY_SPY_VARIABLE}, or point it at a py-spy that works."
    if sys.platform == "darwin":
        return f'{failure}. On macOS it needs root: sudo env "PATH=$PATH" hangdoctor ...'
    return f"{failure}. Get the latest with `pip install -U py-spy`, or name another in {PY_SPY_VARIABLE}."


def _in_process_stacks(channel: Channel, pid: int) -> SourceCheck:
    remedy = "It needs the probe, a Python that has the GIL, and room for one more thread (ulimit -u)."
    answered = request_stacks(channel, [pid])
    return _result("handover", "Python stacks from the job itself, where py-spy fails", "" if answered else remedy)


def _objects(process: Process) -> SourceCheck:
    values = (value for thread in process.threads for frame in thread.frames for value in frame.values.values())
    found = ResourceType.QUEUE in map(resource_type, values)
    remedy = "" if found else _NEEDS_LAYOUT
    return _result("objects", "which lock, queue or worker a thread waits on", remedy)


def _system_calls(process: Process) -> SourceCheck:
    remedy = ""
    if sys.platform != "linux":
        remedy = _LINUX_ONLY
    elif _is_refused(process.pid):
        remedy = _refused(process.pid, supervised=True)
    elif not any(thread.syscall and not thread.syscall.inferred for thread in process.threads):
        remedy = "This kernel shows no /proc/PID/syscall that hangdoctor can read: it needs Linux on x86-64 or ARM64."
    return _result("system calls", "timeouts, native locks, the pipe or socket of a wait", remedy)


def _files(process: Process) -> SourceCheck:
    remedy = "Mount procfs on /proc." if sys.platform == "linux" else _LINUX_ONLY
    return _result("open files", "who holds a pipe's other end or a file lock", "" if process.files else remedy)


def _is_refused(pid: int) -> bool:
    with closing(Memory(pid)) as memory:
        return memory.refused


def _refused(pid: int, *, supervised: bool) -> str:
    obstacle = ptrace_access.obstacle(pid, supervised=supervised)
    # The test program's pid is of no use to the reader.
    return f"Refused: {obstacle.replace(f'attach {pid}', 'attach PID')}"
