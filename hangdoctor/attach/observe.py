"""Watches a job that was started without hangdoctor, for a few seconds, and leaves it as it was."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from hangdoctor.analyze.deaths import crashed_workers
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.progress import is_deadlocked, may_be_only_slow
from hangdoctor.attach.log_evidence import LogEvidence
from hangdoctor.model.base import HangdoctorError
from hangdoctor.model.snapshot import Snapshot, Verdict, Watch
from hangdoctor.monitor.sampler import JudgedSample, Sampler
from hangdoctor.monitor.watchdog import BUSY_FACTOR, DEFAULT_STALL_S
from hangdoctor.redact import mask_arguments
from hangdoctor.report.diagnosis import root_cause

DEFAULT_LOOK_S = 6.0
_PYTHON = re.compile(r"(?i)(python|pypy)[\d.]*[tw]?(\.exe)?")
# Programs that start jobs without being part of them.
_HOSTS = re.compile(r"hangdoctor|jupyter|supervisord|salt-minion|ansible")
_SPAWNED = re.compile(r"multiprocess(ing)?[.-](spawn|fork|resource_tracker)")


class Candidate(NamedTuple):
    pid: int
    processes: int
    started_at: float
    command: tuple[str, ...]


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


def observe(pid: int, seconds: float | None = None) -> Snapshot:
    """Return the job that a process belongs to, judged over some seconds. A proof or progress ends the look early."""
    root = _root_of(pid)
    seconds = DEFAULT_LOOK_S if seconds is None else seconds
    try:
        command, started_at = root.cmdline(), root.create_time()
    except psutil.Error:
        raise HangdoctorError(f"process {pid} has just ended. For its log, use `hangdoctor report FILE`.") from None
    sampler = Sampler(lambda: [root.pid], None, command, _cwd(root))
    sampler.complete = LogEvidence()
    looks = _looks(sampler, root, seconds)
    (examined, watched_s), worked_s = next(looks), 0.0
    for examined, watched_s in looks:
        # An unbroken run of idle looks: one look between two polls proves nothing.
        if examined.state not in ("idle", "deadlocked"):
            worked_s = watched_s
    watch = Watch("hang", examined.state, started_at, stalled_s=None if examined.sign else round(watched_s, 1))
    snapshot = replace(examined.snapshot, origin="attach", watch=watch)
    verdict = _verdict(snapshot, watched_s - worked_s, watched_s, seconds)
    return replace(snapshot, watch=replace(watch, verdict=verdict))


def _looks(sampler: Sampler, root: psutil.Process, seconds: float) -> Iterator[tuple[JudgedSample, float]]:
    began = time.monotonic()
    while True:
        examined = sampler.examine(Watch(), prompts_are_held=False)
        watched_s = time.monotonic() - began
        if not any(process.threads for process in examined.snapshot.processes):
            raise HangdoctorError(f"process {root.pid} ended while it was watched, so it was not stuck.")
        if examined.sign == "new line" and _is_in_endless_loop(examined.snapshot):
            # In the first seconds, every line of a spinning loop is new.
            examined = JudgedSample(examined.snapshot, "busy")
        yield examined, watched_s
        measured = any(t.activity for process in examined.snapshot.processes for t in process.threads)
        if measured and (examined.state in ("deadlocked", "progressing") or watched_s >= seconds):
            return
        time.sleep(min(max(watched_s / 4, 0.75), 10, max(seconds - watched_s, 0.25)))


def _is_in_endless_loop(snapshot: Snapshot) -> bool:
    threads = (t for process in snapshot.processes for t in process.threads if t.activity and t.activity.new_lines)
    return all(any(f.user and loop.open_ended for f in thread.frames for loop in f.loops) for thread in threads)


def _verdict(snapshot: Snapshot, idle_s: float, watched_s: float, seconds: float) -> Verdict:
    state = snapshot.watch.state
    if state == "deadlocked":
        return "hang"
    if state == "progressing":
        return "ok"
    if state == "held":
        return "unknown"
    if idle_s >= DEFAULT_STALL_S or watched_s >= BUSY_FACTOR * DEFAULT_STALL_S:
        return "hang"
    # A shorter look needs a cause that time does not cure.
    graph = WaitGraph(snapshot)
    if is_deadlocked(graph) or any(crashed_workers(graph, node) for node in graph.starts):
        return "hang"
    settled = state == "idle" and idle_s >= 0.6 * max(seconds, DEFAULT_LOOK_S) and not may_be_only_slow(graph)
    return "hang" if settled and (cause := root_cause(graph)) and cause.confidence != "possible" else "unknown"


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
    """A script that runs other programs, such as a test or a sweep, is part of the job only if it is not also ours."""
    with suppress(psutil.Error):
        command = child.cmdline()
        if not command or command == parent.cmdline() or _SPAWNED.search(" ".join(command)):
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
        programs = [os.path.basename(word) for word in command[:3]]
        if any(_HOSTS.match(program) for program in programs):
            return False
        return bool(command) and bool(
            _PYTHON.fullmatch(programs[0]) or _PYTHON.fullmatch(os.path.basename(process.exe()))
        )
    except psutil.Error:
        return False


def _cwd(process: psutil.Process) -> str:
    try:
        return process.cwd()
    except psutil.Error:
        return ""
