"""Starts a job at once, and only then loads the rest of hangdoctor, on a thread that the job does not depend on."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hangdoctor.supervise.console import Console
from hangdoctor.supervise.host import HostedJob, new_job
from hangdoctor.supervise.settings import Settings

if TYPE_CHECKING:
    from hangdoctor.collect.channel import Channel

ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM}
ENDED_BY_US = 124
_KILL_PATIENCE_S = 5.0


class Run:
    """A started job, and the line from the main thread to the supervisor's."""

    def __init__(self, job: HostedJob, command: Sequence[str], settings: Settings, channel: Channel | None) -> None:
        self.job, self.command, self.settings, self.channel = job, tuple(command), settings, channel
        self.cwd = _cwd()
        self.started_at = time.time()
        self.deadline = time.monotonic() + settings.max_time
        self.events: queue.SimpleQueue[object] = queue.SimpleQueue()
        # Makes the event for Ctrl-C or SIGTERM. It runs on the main thread, before the signal is passed on.
        self.interruption: Callable[[int], object] = int
        self.returncode: int | None = None

    def on_signal(self, number: int) -> None:
        if number in ENDING_SIGNALS - self.job.ignored:
            self.events.put(self.interruption(number))


def run_job(command: Sequence[str], settings: Settings, console: Console) -> int:
    """Run a command to its end, and return a status that is negative for a signal. OSError: it could not start."""
    job = new_job()
    environment, channel, problem = job.environment(), None, None
    try:
        from hangdoctor.collect.channel import Channel

        channel = Channel.create()
        environment = channel.environment(environment)
    except Exception as error:
        problem = error
    try:
        job.start(command, environment)
        run = Run(job, command, settings, channel)
        try:
            if problem:
                console.warn_of(problem, "the job runs without the probe, so a diagnosis will have less evidence")
            threading.Thread(target=_supervise, args=(run, console), name="supervisor", daemon=True).start()
        except RuntimeError as error:
            # The limit on threads is reached. The main thread alone can still see the job out.
            if sys.stderr:
                print(f"hangdoctor: warning: the job runs unwatched: {error}", file=sys.stderr, flush=True)
            job.serve(lambda _: None, job.release)
        else:
            job.serve(run.on_signal, lambda: run.events.put(None))
        job.close()
    finally:
        if channel:
            with contextlib.suppress(Exception):
                channel.close()
    return (job.returncode or 0) if run.returncode is None else run.returncode


def _supervise(run: Run, console: Console) -> None:
    try:
        from hangdoctor.supervise.supervisor import Supervisor

        run.returncode = Supervisor(run, console).see_out()
    except BaseException as error:
        console.warn_of(error, "the job runs on unwatched")
        _keep_max_time(run, console)
    finally:
        console.drain()
        run.job.release()


def _keep_max_time(run: Run, console: Console) -> None:
    """Wait for the job's end with the rest of hangdoctor broken. A runner still relies on --max-time."""
    if run.job.ended.wait(min(run.deadline - time.monotonic(), threading.TIMEOUT_MAX)):
        return
    run.returncode = ENDED_BY_US
    _signal_roots(run.job, signal.SIGTERM)
    run.job.ended.wait(run.settings.grace)
    deadline = time.monotonic() + _KILL_PATIENCE_S
    # Each killed parent leaves its children as the next round's roots.
    while _signal_roots(run.job, getattr(signal, "SIGKILL", signal.SIGTERM)) and time.monotonic() < deadline:
        time.sleep(0.05)
    console.say("ended the job at --max-time")


def _signal_roots(job: HostedJob, number: int) -> bool:
    for pid in (roots := job.roots(fresh=True)):
        with contextlib.suppress(OSError):
            os.kill(pid, number)
    return bool(roots)


def _cwd() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""
