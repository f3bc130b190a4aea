"""Watches a job that was started without hangdoctor, for a few seconds, and leaves it as it was."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from hangdoctor.analyze.deaths import crashed_workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.progress import is_deadlocked, may_be_only_slow, may_wait_for_machines
from hangdoctor.analyze.standstill import still_seconds
from hangdoctor.attach.log_evidence import LogEvidence
from hangdoctor.collect.system.sleep_times import with_sleep_times
from hangdoctor.libraries.commands import hosts_jobs, is_interpreter, is_spawned
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.snapshot import Snapshot, Verdict, Watch, amend
from hangdoctor.monitor.events import Sampled
from hangdoctor.monitor.loop import Monitor
from hangdoctor.monitor.prompts import is_at_a_prompt
from hangdoctor.monitor.sampler import Sampler
from hangdoctor.monitor.schedule import Deadline
from hangdoctor.monitor.timeouts import Limits, Timeouts
from hangdoctor.monitor.watchdog import Watchdog
from hangdoctor.redact import mask_arguments
from hangdoctor.report.causes import root_cause
from hangdoctor.settings import Settings

# Without a proof, a job is called hung only if it was idle for this last share of the look.
_IDLE_SHARE = 0.6
DEFAULT_LOOK_S = 6.0


class Candidate(NamedTuple):
    """A job that could be attached to."""

    pid: int
    processes: int
    started_at: float
    command: tuple[str, ...]


class _Look(NamedTuple):
    """The last sample of a look."""

    snapshot: Snapshot
    # For how long the job is known to have made no progress, and for how long it was seen to be idle.
    stalled_s: float
    idle_s: float
    # Whether that is longer than `hangdoctor run` would have waited.
    has_timed_out: bool


def attachable_jobs() -> list[Candidate]:
    """Return the Python jobs of this user, the latest first."""
    own = psutil.Process()
    ours = {own.pid, *(parent.pid for parent in own.parents())}
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid in ours or not _is_job(process) or process.username() != own.username():
                continue
            if _top(process) == process:
                count = 1 + len(process.children(recursive=True))
                found.append(Candidate(process.pid, count, process.create_time(), mask_arguments(process.cmdline())))
    return sorted(found, key=lambda candidate: -candidate.started_at)


def observe(pid: int, seconds: float | None, settings: Settings) -> Snapshot:
    """Return the job that a process belongs to, judged over some seconds, or until the verdict is clear."""
    root = _root_of(pid)
    try:
        command, started_at = root.cmdline(), root.create_time()
    except psutil.Error:
        raise HangdoctorError(f"process {pid} has just ended. For its log, use `hangdoctor report FILE`.") from None
    deadline = Deadline(DEFAULT_LOOK_S if seconds is None else seconds)
    with_log_evidence = LogEvidence()
    sampler = Sampler(
        lambda: [root.pid],
        None,
        command,
        _cwd(root),
        user_packages=settings.user_packages,
        libraries=settings.libraries,
        complete=lambda snapshot: with_sleep_times(with_log_evidence(snapshot)),
        awaits_a_person=is_at_a_prompt,
        discount_endless_loops=True,
    )
    look = _look(_new_monitor(root, sampler, deadline), deadline, root.pid, settings)
    state = look.snapshot.watch.state
    stalled_s = None if state == "progressing" else round(look.stalled_s, 1)
    watch = Watch("hang", state, started_at, stalled_s=stalled_s)
    snapshot = replace(look.snapshot, origin="attach", watch=watch)
    snapshot = snapshot if state in ("progressing", "held") else sampler.look_closer(snapshot)
    return amend(snapshot, verdict=_verdict(snapshot, look, deadline.seconds))


def _new_monitor(root: psutil.Process, sampler: Sampler, deadline: Deadline) -> Monitor:
    # The deadline stands in for the timeouts. Whoever attaches to a job in `input()` wants to be told of that.
    limits = Limits(math.inf, math.inf, prompts_are_held=False, notice_s=math.inf)
    return Monitor(Watchdog(lambda: [root.pid], None, lambda: sampler, limits, joined_late=True), deadline=deadline)


def _look(monitor: Monitor, deadline: Deadline, pid: int, settings: Settings) -> _Look:
    """Run the monitor until its deadline, a proof, progress, or a stall that is older than the timeouts."""
    timeouts = Timeouts(Limits(settings.stall_timeout, settings.busy_timeout), None)
    worked_at_s = 0.0
    samples = (event.snapshot for event in monitor.events(_sleep) if isinstance(event, Sampled))
    for earlier_samples, snapshot in enumerate(samples):
        state, watched_s = snapshot.watch.state, deadline.elapsed_s
        threads = [thread for process in snapshot.processes for thread in process.threads]
        if not threads:
            break
        # Only an unbroken run of idle samples counts, since a single one may fall between two polls.
        if earlier_samples and state not in ("idle", "deadlocked"):
            worked_at_s = watched_s
        # Activity is measured between two samples, and no verdict is given without it.
        if not any(thread.activity for thread in threads):
            continue
        graph = WaitGraph(snapshot)
        still_s = 0.0 if state in ("progressing", "held") else still_seconds(graph)
        stalled_s, idle_s = max(watched_s, still_s), watched_s - worked_at_s
        # Ranks on another machine may be at work.
        known_idle_s = max(idle_s, 0.0 if may_wait_for_machines(graph) else still_s) if state == "idle" else 0.0
        has_timed_out = known_idle_s >= timeouts.stall_s or stalled_s >= timeouts.busy_s
        # Some signs of progress take three samples.
        if (
            (has_timed_out and earlier_samples > 1)
            or state in ("deadlocked", "progressing")
            or watched_s >= deadline.seconds
        ):
            return _Look(snapshot, stalled_s, idle_s, has_timed_out)
    raise HangdoctorError(f"process {pid} ended while it was watched, so it was not stuck.")


def _sleep(seconds: float) -> bool:
    time.sleep(seconds)
    return True


def _verdict(snapshot: Snapshot, look: _Look, seconds: float) -> Verdict:
    state = snapshot.watch.state
    if state == "deadlocked":
        return "hang"
    if state == "progressing":
        return "ok"
    if state == "held":
        return "unknown"
    if look.has_timed_out:
        return "hang"
    # A stall that is shorter than the timeouts needs a cause that waiting would not cure.
    graph = WaitGraph(snapshot)
    if is_deadlocked(graph) or any(crashed_workers(graph, node) for node in graph.starts):
        return "hang"
    is_mostly_idle = state == "idle" and look.idle_s >= _IDLE_SHARE * max(seconds, DEFAULT_LOOK_S)
    if not is_mostly_idle or may_be_only_slow(graph):
        return "unknown"
    cause = root_cause(graph)
    return "hang" if cause and cause.confidence != "possible" else "unknown"


def _root_of(pid: int) -> psutil.Process:
    try:
        process = psutil.Process(pid)
        zombie = process.status() == psutil.STATUS_ZOMBIE
        # Any process of the job will do, also a helper program or a dead worker.
        member = next((p for p in (process, *process.parents()[:1]) if _is_job(p)), None)
        if member and (member == process or zombie or member.pid != os.getppid()):
            return _top(member)
        if jobs := [child for child in process.children(recursive=True) if _is_job(child) and child.pid != os.getpid()]:
            return _top(jobs[0])
        name = process.name()
    except (psutil.NoSuchProcess, ValueError, OverflowError):
        raise HangdoctorError(f"there is no process {pid}. `hangdoctor attach` lists your Python jobs.") from None
    except psutil.AccessDenied:
        raise HangdoctorError(f"process {pid} is another user's. Run this as that user, or with sudo.") from None
    raise HangdoctorError(f"process {pid} ({name}) is not a Python job. `hangdoctor attach` lists those that are.")


def _top(process: psutil.Process) -> psutil.Process:
    """Return the process that a job began as: the topmost one that this is a worker, rank or child of."""
    for parent in process.parents():
        if not _is_job(parent) or not _is_part_of(process, parent):
            break
        process = parent
    return process


def _is_part_of(child: psutil.Process, parent: psutil.Process) -> bool:
    """Return whether two processes are one job. A parent that also started hangdoctor, such as a test, is not."""
    with suppress(psutil.Error):
        command = child.cmdline()
        if not command or command == parent.cmdline() or is_spawned(command):
            return True
        if "LOCAL_RANK" in child.environ():
            return True
        return os.name == "posix" and os.getsid(child.pid) == os.getsid(parent.pid) and not _is_our_ancestor(parent)
    return False


def _is_our_ancestor(process: psutil.Process) -> bool:
    return process in psutil.Process().parents()


def _is_job(process: psutil.Process) -> bool:
    try:
        command = process.cmdline()
        if not command or hosts_jobs(command):
            return False
        return is_interpreter(command[0]) or is_interpreter(process.exe())
    except psutil.Error:
        return False


def _cwd(process: psutil.Process) -> str:
    try:
        return process.cwd()
    except psutil.Error:
        return ""
