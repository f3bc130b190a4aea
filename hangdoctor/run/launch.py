"""Starts a job at once, and only then loads the rest of hangdoctor, on a thread that the job does not depend on."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Sequence

from hangdoctor.host import HostedJob, new_job
from hangdoctor.monitor.console import Console
from hangdoctor.run.series import Series
from hangdoctor.run.state import ENDED_BY_US, STOPS_A_RESTART, Run
from hangdoctor.settings import Settings

_KILL_PATIENCE_S = 5.0
_KILL_POLL_S = 0.05
# Otherwise torchrun keeps one store for all its restarts, and new gloo ranks read the dead ones' addresses from it.
_STORE_FOR_EACH_ATTEMPT = "TORCH_DISABLE_SHARE_RDZV_TCP_STORE"


def run_job(command: Sequence[str], settings: Settings, console: Console) -> int:
    """Run a command to its end, and return a status that is negative for a signal. OSError: it could not start."""
    job, series = new_job(), Series(settings)
    run = _run_once(job, command, settings, series, console)
    while run.starts_again:
        # A signal that has come since the supervisor decided has no job to go to.
        pending = job.pending_signals() & STOPS_A_RESTART - job.ignored
        if number := series.stop_signal or min(pending, default=None):
            return _call_off(run, console, "the job was asked to end", -number)
        job.reset()
        series.attempts += 1
        try:
            run = _run_once(job, command, settings, series, console)
        except OSError as error:
            return _call_off(run, console, f"cannot run {command[0]} again: {error.strerror}", ENDED_BY_US)
    return (job.returncode or 0) if run.returncode is None else run.returncode


def _run_once(job: HostedJob, command: Sequence[str], settings: Settings, series: Series, console: Console) -> Run:
    environment, channel, problem = job.environment(), None, None
    if settings.on_hang == "restart":
        environment.setdefault(_STORE_FOR_EACH_ATTEMPT, "1")
    try:
        from hangdoctor.collect.probe_reader.channel import Channel

        channel = Channel.create(settings.user_packages)
        environment = channel.environment(environment)
    except Exception as error:
        problem = error
    try:
        job.start(command, environment)
        if series.stop_signal:
            # Where signals have handlers, one can come while the command is being started again.
            os.kill(job.pid, series.stop_signal)
        run = Run(job, command, settings, channel, series)
        try:
            if problem:
                console.warn_of(problem, "the job runs without the probe, so a diagnosis will have less evidence")
            threading.Thread(target=_supervise, args=(run, console), name="supervisor", daemon=True).start()
        except RuntimeError as error:
            # The limit on threads is reached. The main thread alone can still pass signals on and wait for the job.
            console.warn(f"the job runs unwatched: {error}")
            console.drain()
            job.serve(lambda _: None, job.release)
        else:
            job.serve(run.on_signal, run.on_end)
        job.close()
    finally:
        if channel:
            with contextlib.suppress(Exception):
                channel.close()
    return run


def _call_off(run: Run, console: Console, reason: str, returncode: int) -> int:
    run.starts_again = False
    console.say(f"no restart: {reason}")
    _conclude(run, console)
    return returncode


def _conclude(run: Run, console: Console) -> None:
    """Print the last line: the verdict under --ci, and how many attempts hung if there could be several."""
    has_attempts = run.settings.on_hang == "restart" or run.series.attempts > 1
    parts = list(filter(None, (run.verdict_line, run.series.summary(run.cwd) if has_attempts else "")))
    if parts and not run.starts_again:
        console.say("; ".join(parts))
    console.drain()


def _supervise(run: Run, console: Console) -> None:
    try:
        from hangdoctor.run.supervisor import Supervisor

        run.returncode = Supervisor(run, console).run()
    except BaseException as error:
        # Out of memory, even this can fail.
        with contextlib.suppress(Exception):
            console.warn_of(error, "the job runs on unwatched")
        _keep_max_time(run, console)
    finally:
        with contextlib.suppress(Exception):
            _conclude(run, console)
        run.job.release()


def _keep_max_time(run: Run, console: Console) -> None:
    """Wait for the job's end after the supervisor has failed, and still end it at --max-time, as a runner expects."""
    if run.job.ended.wait(min(run.deadline - time.monotonic(), threading.TIMEOUT_MAX)):
        return
    run.returncode = ENDED_BY_US
    _signal_roots(run.job, signal.SIGTERM)
    run.job.ended.wait(run.settings.grace)
    deadline = time.monotonic() + _KILL_PATIENCE_S
    # Each killed parent leaves its children as the next round's roots.
    while _signal_roots(run.job, getattr(signal, "SIGKILL", signal.SIGTERM)) and time.monotonic() < deadline:
        time.sleep(_KILL_POLL_S)
    console.say("ended the job at --max-time")


def _signal_roots(job: HostedJob, number: int) -> bool:
    for pid in (roots := job.roots(fresh=True)):
        with contextlib.suppress(OSError):
            os.kill(pid, number)
    return bool(roots)
