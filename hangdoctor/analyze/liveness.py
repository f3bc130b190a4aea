"""Judges one sample: is the job progressing, deadlocked, held, busy or idle?"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hangdoctor.analyze.cuda import runs_kernel
from hangdoctor.analyze.deaths import crashed_workers
from hangdoctor.analyze.job import OPEN_KINDS, Job
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.proof import has_timer, is_in_alarm_handler
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.cluster import is_local
from hangdoctor.model.snapshot import ChainState

# The share of a core, time spent queueing for one included, from which a thread counts as computing.
COMPUTING_SHARE = 0.1
# A thread that naps in an endless loop may do a little arithmetic for its status line.
_HEARTBEAT_SHARE = 0.5
# A loop that sleeps less than this at a time is polling, whatever the stall timeout.
POLL_S = 2.5
# Libraries give up after half an hour or so, which is no sleep to wait out.
_LONGEST_TIMED_WAIT_S = 600.0
_RESPAWNERS = (Role.POOL_HANDLER, Role.HOUSEKEEPER)
# The edges from these waits may miss whoever will end them.
_UNFOLLOWABLE = {*OPEN_KINDS, Kind.LOCK, Kind.NATIVE, Kind.UNKNOWN, Kind.IO, Kind.FILE_LOCK, Kind.SLEEP, Kind.PAUSE}
_UNFOLLOWABLE |= {Kind.ACCEPT, Kind.POOL, Kind.GIL}


class Judgement(NamedTuple):
    state: ChainState
    # For `progressing`: what counted.
    sign: str = ""


def judge(job: Job, *, prompts_are_held: bool, with_proofs: bool = True) -> Judgement:
    """Return the state of the best-off training thread, except that a proof outranks all."""
    if job.starts and all(node.kind is Kind.STOPPED for node in job.starts) and not _waits_for_stopped(job):
        return Judgement("held")
    if with_proofs and is_deadlocked(job):
        return Judgement("deadlocked")
    respawning = _respawning(job)
    chain = [node for node in job.reach(job.starts) if not node.gone and node not in respawning]
    if any(_is_held(node, prompts_are_held) for node in (*chain, *job.mains)):
        return Judgement("held")
    others = [node for node in _others(job, chain) if node not in respawning]
    for nodes, on_chain in ((chain, True), (others, False)):
        if sign := next(filter(None, (_progress(job, node, on_chain) for node in nodes)), ""):
            return Judgement("progressing", sign)
    busy = any(_is_working(job, node) or _prints(node) for node in chain) or any(
        _does_real_work(job, node) for node in others
    )
    return Judgement("busy" if busy else "idle")


def is_deadlocked(job: Job) -> bool:
    """Return whether a training thread is proven stuck, in a way that is not just being parked until the job ends."""
    stuck = [node for node in job.starts if node in job.deadlocked]
    if stuck and all(node in job.deadlocked or node.role is Role.LAUNCHER for node in job.mains):
        # A main thread may wait for ever on purpose, while its children do the work.
        others = (node for node in job.census.live if node not in job.deadlocked and not node.at_rest)
        if not any(_does_real_work(job, node) for node in others):
            return True
    return any(node.kind is Kind.LOCK and node in job.deadlocked for node in job.reach(stuck))


def may_wait_for_machines(job: Job, *, launched_apart: bool = False) -> bool:
    """Return whether the job waits for ranks that may be at work, or on their way, on another machine."""
    for node in job.ranks.waiters:
        meeting = node.process.rendezvous
        here = node.wait.noun == "rendezvous" and not launched_apart and is_local(meeting.address if meeting else "")
        if not here and node in job.chain and job.ranks.waits_outside(node):
            return True
    return False


def may_be_only_slow(job: Job) -> bool:
    """Return whether an idle job waits for something that time may yet bring: a timer, or the world outside."""
    for node in job.chain:
        if node.gone or node.at_rest or not job.is_root(node):
            continue
        if node.kind is Kind.FILE_LOCK:
            outside = any(lock.holder_pid for lock in node.process.file_locks) and not job.parties(node)
        else:
            outside = node.kind in (Kind.IO, Kind.ACCEPT, Kind.SLEEP, Kind.UNKNOWN) and not job.parties(node)
            outside = outside or bool(node.wait.timed and not node.wait.polling and not is_polling(job, node))
        outside = outside or (node.kind is Kind.COLLECTIVE and not job.parties(node))
        stuck_handler = node.kind is Kind.LOCK and is_in_alarm_handler(job.snapshot, node)
        if outside or (has_timer(job.snapshot, node.process) and not stuck_handler):
            return True
    return False


def computes(node: Node, share: float = COMPUTING_SHARE) -> bool:
    activity = node.thread.activity
    if node.spins:
        return False
    if activity is None:
        return node.thread.state == "running"
    return activity.cpu_s >= share * activity.seconds


def is_polling(job: Job, node: Node) -> bool:
    """Return whether a thread repeats a short timed wait in a loop that has no end of its own."""
    return _naps(job, node) and _loops_for_ever(node)


def _naps(job: Job, node: Node) -> bool:
    """Return whether a thread gets two turns within the stall timeout. A longer sleep is waited out."""
    return _remaining_s(node) <= max(POLL_S, (job.snapshot.watch.stall_timeout_s or 0) / 2)


def _remaining_s(node: Node) -> float:
    return (node.thread.syscall.remaining_s if node.thread.syscall else None) or 0.0


def _loops_for_ever(node: Node) -> bool:
    if node.kind is Kind.FILE_LOCK or node.wait.polling:
        return True
    # The loop that repeats a sleep is the nearest one, in the user's function or in the library's.
    loops = [frame.loops[0] for frame in node.user_frames[:3] if frame.loops]
    if node.thread.runs_on and not loops:
        return False
    if not node.user_frames:
        return bool(node.frames) and not node.thread.main and node.kind is not Kind.SIGNAL
    return (node.kind is Kind.EVENT_LOOP and not node.thread.main) or bool(loops and loops[0].open_ended)


def _waits_for_stopped(job: Job) -> bool:
    """Return whether the command's own Python process is awake, and so waits for a part that someone stopped."""
    return any(node.frames and node.kind is not Kind.STOPPED for node in job.mains)


def _is_held(node: Node, prompts_are_held: bool) -> bool:
    if node.kind is Kind.INPUT:
        files = node.wait.files or tuple(file for fd, file in node.process.files.items() if fd == 0)
        return prompts_are_held and any(file.kind == "terminal" for file in files)
    return node.kind is Kind.OUTPUT


def _respawning(job: Job) -> set[Node]:
    """Return the threads that only make the next try of a worker that keeps dying."""
    found: set[Node] = set()
    for waiter in job.waiting(Kind.POOL, Kind.GET, Kind.FUTURE, Kind.SLEEP, Kind.PROCESS):
        if not waiter.at_rest and (dead := crashed_workers(job, waiter)):
            since = min(other.process.started_at or 0.0 for other in dead)
            for process in job.census.family(waiter.process):
                reborn = process is not waiter.process and (process.started_at or 0.0) >= since
                found.update(n for n in job.census.threads(process) if reborn or n.role in _RESPAWNERS)
    return found


def _others(job: Job, chain: list[Node]) -> list[Node]:
    """Return the threads off the chain whose work may yet be what it waits for."""
    on_chain = set(chain)
    if any(node.kind in _UNFOLLOWABLE or (node.kind is not Kind.RUNNING and not job.parties(node)) for node in chain):
        candidates: Iterable[Node] = job.census.live
    else:
        # Native threads do the work of the Python thread that called them.
        natives = (other for node in chain for other in job.census.threads(node.process) if other.role is Role.NATIVE)
        candidates = (*job.reach(job.mains), *natives)
    return [node for node in candidates if node not in on_chain and not node.gone]


def _progress(job: Job, node: Node, on_chain: bool) -> str:
    activity = node.thread.activity
    if activity and activity.transferred and node.thread.os_name.startswith("gloo_tcp"):
        return "data read or written"
    if activity is None or (node.role is Role.NATIVE and not on_chain):
        return ""
    if not on_chain and (_is_heartbeat(job, node) or node.role is Role.HOUSEKEEPER):
        return ""
    if activity.transferred:
        return "data read or written"
    if not on_chain and not computes(node):
        return ""
    if activity.counted.items:
        return "item"
    if activity.new_lines:
        return "new line"
    return "output" if node in job.starts and computes(node) and activity.written else ""


def _is_working(job: Job, node: Node) -> bool:
    activity = node.thread.activity
    if computes(node) or (node.kind is Kind.GPU and runs_kernel(node)):
        return True
    if node.at_rest or node.role is Role.LAUNCHER or is_polling(job, node):
        return False
    if activity and (activity.moved or (node.kind is Kind.IO and activity.wakeups and not node.wait.timed)):
        return True
    return node.kind is Kind.SLEEP or bool(node.wait.timed and _remaining_s(node) <= _LONGEST_TIMED_WAIT_S)


def _prints(node: Node) -> bool:
    # Each call on a Manager's proxy is a write too.
    activity = node.thread.activity
    return bool(activity and activity.written and not node.at_rest and not node.wait.key.startswith("proxy:"))


def _does_real_work(job: Job, node: Node) -> bool:
    """Return whether a thread off the chain works. One that sleeps in an endless loop is a heartbeat."""
    if _is_heartbeat(job, node):
        return computes(node, _HEARTBEAT_SHARE)
    plumbing = node.role is Role.LAUNCHER or (node.role in (Role.MANAGER, Role.POOL_HANDLER) and not node.user_frames)
    parked = node.kind is Kind.SLEEP and _remaining_s(node) > _LONGEST_TIMED_WAIT_S
    return not plumbing and not parked and _is_working(job, node)


def _is_heartbeat(job: Job, node: Node) -> bool:
    loops = (loop for frame in node.user_frames[:3] for loop in frame.loops[:1] if loop.open_ended)
    naps = any(call.method in ("sleep", "wait") for loop in loops for call in loop.calls)
    return _naps(job, node) and (naps or bool(node.wait.timed and _loops_for_ever(node)))
