"""Judges one sample: is the job progressing, deadlocked, held, busy or idle?"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hangdoctor.analyze.deadlock import has_timer, is_in_alarm_handler
from hangdoctor.analyze.deaths import crashed_workers
from hangdoctor.analyze.graph import OPEN_KINDS, WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.waits.cuda import runs_kernel
from hangdoctor.analyze.waits.types import Op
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
_RESPAWNERS = (Role.POOL_HANDLER, Role.HELPER)
# The edges from these waits may miss whoever will end them.
_UNFOLLOWABLE = {*OPEN_KINDS, Op.LOCK, Op.NATIVE, Op.UNKNOWN, Op.IO, Op.FILE_LOCK, Op.SLEEP, Op.PAUSE}
_UNFOLLOWABLE |= {Op.ACCEPT, Op.POOL, Op.GIL}


class Judgement(NamedTuple):
    state: ChainState
    # For `progressing`: what counted.
    sign: str = ""


def judge(graph: WaitGraph, *, prompts_are_held: bool, with_proofs: bool = True) -> Judgement:
    """Return the state of the best-off training thread, except that a proof outranks all."""
    if graph.starts and all(node.kind is Op.STOPPED for node in graph.starts) and not _waits_for_stopped(graph):
        return Judgement("held")
    if with_proofs and is_deadlocked(graph):
        return Judgement("deadlocked")
    respawning = _respawning(graph)
    chain = [node for node in graph.reach(graph.starts) if not node.gone and node not in respawning]
    if any(_is_held(node, prompts_are_held) for node in (*chain, *graph.mains)):
        return Judgement("held")
    others = [node for node in _others(graph, chain) if node not in respawning]
    for nodes, on_chain in ((chain, True), (others, False)):
        if sign := next(filter(None, (_progress(graph, node, on_chain) for node in nodes)), ""):
            return Judgement("progressing", sign)
    busy = any(_is_working(graph, node) or _prints(node) for node in chain) or any(
        _does_real_work(graph, node) for node in others
    )
    return Judgement("busy" if busy else "idle")


def is_deadlocked(graph: WaitGraph) -> bool:
    """Return whether a training thread is proven stuck, in a way that is not just being parked until the job ends."""
    stuck = [node for node in graph.starts if node in graph.deadlocked]
    if stuck and all(node in graph.deadlocked or node.role is Role.LAUNCHER for node in graph.mains):
        # A main thread may wait for ever on purpose, while its children do the work.
        others = (node for node in graph.index.live if node not in graph.deadlocked and not node.idle)
        if not any(_does_real_work(graph, node) for node in others):
            return True
    return any(node.kind is Op.LOCK and node in graph.deadlocked for node in graph.reach(stuck))


def may_wait_for_machines(graph: WaitGraph, *, launched_apart: bool = False) -> bool:
    """Return whether the job waits for ranks that may be at work, or on their way, on another machine."""
    for node in graph.ranks.waiters:
        meeting = node.process.rendezvous
        here = node.wait.noun == "rendezvous" and not launched_apart and is_local(meeting.address if meeting else "")
        if not here and node in graph.chain and graph.ranks.waits_outside(node):
            return True
    return False


def may_be_only_slow(graph: WaitGraph) -> bool:
    """Return whether an idle job waits for something that time may yet bring: a timer, or the world outside."""
    for node in graph.chain:
        if node.gone or node.idle or not graph.is_root(node):
            continue
        if node.kind is Op.FILE_LOCK:
            outside = any(lock.holder_pid for lock in node.process.file_locks) and not graph.blockers(node)
        else:
            outside = node.kind in (Op.IO, Op.ACCEPT, Op.SLEEP, Op.UNKNOWN) and not graph.blockers(node)
            outside = outside or bool(node.wait.timed and not node.wait.polling and not is_polling(graph, node))
        outside = outside or (node.kind is Op.COLLECTIVE and not graph.blockers(node))
        stuck_handler = node.kind is Op.LOCK and is_in_alarm_handler(graph.snapshot, node)
        if outside or (has_timer(graph.snapshot, node.process) and not stuck_handler):
            return True
    return False


def computes(node: Node, share: float = COMPUTING_SHARE) -> bool:
    activity = node.thread.activity
    if node.spins:
        return False
    if activity is None:
        return node.thread.state == "running"
    return activity.cpu_s >= share * activity.seconds


def is_polling(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread repeats a short timed wait in a loop that has no end of its own."""
    return _naps(graph, node) and _loops_for_ever(node)


def _naps(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread gets two turns within the stall timeout. A longer sleep is waited out."""
    return _remaining_s(node) <= max(POLL_S, (graph.snapshot.watch.stall_timeout_s or 0) / 2)


def _remaining_s(node: Node) -> float:
    return (node.thread.syscall.remaining_s if node.thread.syscall else None) or 0.0


def _loops_for_ever(node: Node) -> bool:
    if node.kind is Op.FILE_LOCK or node.wait.polling:
        return True
    # The loop that repeats a sleep is the nearest one, in the user's function or in the library's.
    loops = [frame.loops[0] for frame in node.user_frames[:3] if frame.loops]
    if node.thread.runs_on and not loops:
        return False
    if not node.user_frames:
        return bool(node.frames) and not node.thread.main and node.kind is not Op.SIGNAL
    return (node.kind is Op.EVENT_LOOP and not node.thread.main) or bool(loops and loops[0].open_ended)


def _waits_for_stopped(graph: WaitGraph) -> bool:
    """Return whether the command's own Python process is awake, and so waits for a part that someone stopped."""
    return any(node.frames and node.kind is not Op.STOPPED for node in graph.mains)


def _is_held(node: Node, prompts_are_held: bool) -> bool:
    if node.kind is Op.INPUT:
        files = node.wait.files or tuple(file for fd, file in node.process.files.items() if fd == 0)
        return prompts_are_held and any(file.kind == "terminal" for file in files)
    return node.kind is Op.OUTPUT


def _respawning(graph: WaitGraph) -> set[Node]:
    """Return the threads that only make the next try of a worker that keeps dying."""
    found: set[Node] = set()
    for waiter in graph.waiting(Op.POOL, Op.GET, Op.FUTURE, Op.SLEEP, Op.PROCESS):
        if not waiter.idle and (dead := crashed_workers(graph, waiter)):
            since = min(other.process.started_at or 0.0 for other in dead)
            for process in graph.index.family(waiter.process):
                reborn = process is not waiter.process and (process.started_at or 0.0) >= since
                found.update(n for n in graph.index.threads(process) if reborn or n.role in _RESPAWNERS)
    return found


def _others(graph: WaitGraph, chain: list[Node]) -> list[Node]:
    """Return the threads off the chain whose work may yet be what it waits for."""
    on_chain = set(chain)
    if any(node.kind in _UNFOLLOWABLE or (node.kind is not Op.RUNNING and not graph.blockers(node)) for node in chain):
        candidates: Iterable[Node] = graph.index.live
    else:
        # Native threads do the work of the Python thread that called them.
        natives = (other for node in chain for other in graph.index.threads(node.process) if other.role is Role.NATIVE)
        candidates = (*graph.reach(graph.mains), *natives)
    return [node for node in candidates if node not in on_chain and not node.gone]


def _progress(graph: WaitGraph, node: Node, on_chain: bool) -> str:
    activity = node.thread.activity
    if activity and activity.transferred and node.thread.os_name.startswith("gloo_tcp"):
        return "data read or written"
    if activity is None or (node.role is Role.NATIVE and not on_chain):
        return ""
    if not on_chain and (_is_heartbeat(graph, node) or node.role is Role.HELPER):
        return ""
    if activity.transferred:
        return "data read or written"
    if not on_chain and not computes(node):
        return ""
    if activity.counted.items:
        return "item"
    if activity.new_lines:
        return "new line"
    return "output" if node in graph.starts and computes(node) and activity.written else ""


def _is_working(graph: WaitGraph, node: Node) -> bool:
    activity = node.thread.activity
    if computes(node) or (node.kind is Op.GPU and runs_kernel(node)):
        return True
    if node.idle or node.role is Role.LAUNCHER or is_polling(graph, node):
        return False
    if activity and (activity.moved or (node.kind is Op.IO and activity.wakeups and not node.wait.timed)):
        return True
    return node.kind is Op.SLEEP or bool(node.wait.timed and _remaining_s(node) <= _LONGEST_TIMED_WAIT_S)


def _prints(node: Node) -> bool:
    # Each call on a Manager's proxy is a write too.
    activity = node.thread.activity
    return bool(activity and activity.written and not node.idle and not node.wait.key.startswith("proxy:"))


def _does_real_work(graph: WaitGraph, node: Node) -> bool:
    """Return whether a thread off the chain works. One that sleeps in an endless loop is a heartbeat."""
    if _is_heartbeat(graph, node):
        return computes(node, _HEARTBEAT_SHARE)
    plumbing = node.role is Role.LAUNCHER or (node.role in (Role.MANAGER, Role.POOL_HANDLER) and not node.user_frames)
    parked = node.kind is Op.SLEEP and _remaining_s(node) > _LONGEST_TIMED_WAIT_S
    return not plumbing and not parked and _is_working(graph, node)


def _is_heartbeat(graph: WaitGraph, node: Node) -> bool:
    loops = (loop for frame in node.user_frames[:3] for loop in frame.loops[:1] if loop.open_ended)
    naps = any(call.method in ("sleep", "wait") for loop in loops for call in loop.calls)
    return _naps(graph, node) and (naps or bool(node.wait.timed and _loops_for_ever(node)))
