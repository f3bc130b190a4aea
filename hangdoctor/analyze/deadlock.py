"""Which threads can never move again.

Start from the threads that may move by themselves, and free every thread that a free one could wake. The rest are
deadlocked. Unlike the graph's edges, which say who should end a wait, this asks who could, and errs towards freeing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from hangdoctor.analyze.edges import locks
from hangdoctor.analyze.edges.mentions import Match, calls_of
from hangdoctor.analyze.frames import is_timer
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.waits.refine import stays_in_the_job
from hangdoctor.analyze.waits.types import Op
from hangdoctor.model.snapshot import Process, Snapshot

_UNOWNED = {Op.GET, Op.PUT, Op.TASKS, Op.SIGNAL, Op.FUTURE, Op.SEMAPHORE, Op.POOL, Op.ALL_THREADS}
_PROVABLE = _UNOWNED | {Op.LOCK, Op.THREAD, Op.PROCESS, Op.BATCH, Op.NATIVE, Op.EVENT_LOOP}
_TIMERS = {"alarm", "setitimer", "dump_traceback_later"}
_TIMER_SIGNALS = {"SIGALRM", "SIGVTALRM", "SIGPROF"}
# A handler for one of these may be what sets an event or feeds a queue.
_REQUEST_SIGNALS = {"SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGIO"}
_RESCUES = {"release", "terminate", "kill", "killpg", "_exit", "abort", "cancel", "interrupt_main", "send_signal"}
_RESCUES |= {"pthread_kill", "raise_signal", "shutdown"}
# Native threads that never call into Python.
_INERT_NATIVE = re.compile(r"jemalloc_bg|cuda|pt_tcpstore|pt_nccl|gloo_tcp|ZMQbg")
_RETRY_PERIOD_S = 2.0


def deadlocked(
    index: ThreadIndex, blockers: Callable[[Node], list[Node]], clashes: Callable[[Node], bool]
) -> set[Node]:
    if _sets_timer(index.snapshot):
        return set()
    woken_by: dict[Hashable, list[Node]] = defaultdict(list)
    free, stuck = [], set()
    for node in index.live:
        if _is_inert(node):
            if node.role is Role.HELPER or (node.role is Role.NATIVE and not _is_still(node)):
                free.append(node)
        elif node.kind is Op.COLLECTIVE and clashes(node) and _has_stayed(node):
            # Two different operations under one number cannot complete, whatever anyone does.
            stuck.add(node)
        elif (wakers := _wakers(index, node, blockers)) is None:
            free.append(node)
        else:
            stuck.add(node)
            for waker in (*wakers, *_rescuers(index, node)):
                woken_by[waker].append(node)
    while free:
        for power in _powers(index, free.pop()):
            woken = [node for node in woken_by.pop(power, ()) if node in stuck]
            stuck.difference_update(woken)
            free += woken
    return stuck


def has_timer(snapshot: Snapshot, process: Process) -> bool:
    """Return whether an alarm may be pending. The kernel shows only that a handler exists."""
    return _sets_timer(snapshot) or not _TIMER_SIGNALS.isdisjoint(process.caught_signals)


def is_in_alarm_handler(snapshot: Snapshot, node: Node) -> bool:
    """Return whether a thread is stuck in a function that sets the next alarm only further down."""
    calls = calls_of(snapshot, node, {"alarm"})
    return any(
        frame and call.line > frame.line and call.function != "<module>" and not frame.loops for _, frame, call in calls
    )


def _sets_timer(snapshot: Snapshot) -> bool:
    return any(call.method in _TIMERS for source in snapshot.sources.values() for call in source.calls)


def _has_stayed(node: Node) -> bool:
    return bool(node.thread.activity and not node.thread.activity.moved and not node.wait.timed)


def _is_inert(node: Node) -> bool:
    """Return whether a thread ends none of the user's waits, however often it wakes."""
    if node.role is Role.NATIVE:
        return bool(_INERT_NATIVE.match(node.thread.os_name))
    return node.role in (Role.HELPER, Role.LAUNCHER) or (node.role is Role.SHARER and node.idle)


def _is_still(node: Node) -> bool:
    """Return whether a thread is in a wait that no timer ends, and has not left it since the previous sample."""
    activity, wait = node.thread.activity, node.wait
    if activity is None or node.thread.state != "sleeping" or wait.timed is not False or wait.polling:
        return False
    allowed = 1 + activity.seconds / _RETRY_PERIOD_S if wait.retried else 0
    return activity.wakeups <= allowed and not activity.moved and not activity.written and not activity.counted.items


def _wakers(index: ThreadIndex, node: Node, blockers: Callable[[Node], list[Node]]) -> list[Hashable] | None:
    """Return the powers any of which could end a thread's wait, or None if it may end by itself."""
    process, wait = node.process, node.wait
    if node.thread.runs_on:
        return [other for other in index.threads(process) if other.thread.ident == node.thread.runs_on]
    caught = set(process.caught_signals)
    if node.kind not in _PROVABLE or not _is_still(node) or caught & _TIMER_SIGNALS:
        return None
    if node.kind is not Op.EVENT_LOOP and not stays_in_the_job(index, node):
        return None
    # torch's workers catch SIGTERM natively, to exit.
    is_worker = index.threads(process)[0].role is Role.LOADER_WORKER
    handles_requests = any(not (is_worker and name == "SIGTERM") for name in caught & _REQUEST_SIGNALS)
    anyone: list[Hashable] = [("job",) if wait.shared else ("python", process_id(process))]
    if node.kind is Op.EVENT_LOOP:
        # A loop that watches only its own wake-up socket is woken by other threads alone.
        return None if len(wait.files) != 1 or handles_requests else [("job",)]
    if node.kind is Op.NATIVE:
        return None if wait.shared else [("process", process_id(process))]
    if node.kind is Op.LOCK:
        holds = locks.holders(index, node)
        # Any thread may release a bare lock, but a `with` block or a recorded owner leaves that to the holder.
        in_blocks = all(hold.call and hold.call.method != "acquire" for hold in holds)
        if holds and (wait.owner or in_blocks) and all(hold.sure is Match.IDENTITY for hold in holds):
            return [hold.node for hold in holds]
    elif node.kind in (Op.THREAD, Op.PROCESS, Op.BATCH):
        awaited = blockers(node)
        if node.kind is Op.BATCH:
            # torch raises for a dead worker at its next poll. With all workers at rest, the batch is lost.
            return None if any(other.gone for other in awaited) else [*awaited] or anyone
        if not awaited:
            return None
        # Without the Thread object, it is a guess which one is joined.
        return [*awaited] if wait.value or node.kind is Op.PROCESS else [("job",)]
    if handles_requests and node.user_frames:
        return None
    if "SIGCHLD" in caught or node.kind in (Op.POOL, Op.FUTURE):
        return [("job",)] if index.children(process) else anyone
    return anyone


def _rescuers(index: ThreadIndex, node: Node) -> Iterator[Hashable]:
    """A thread of the same process or of an ancestor can break even a cycle, by force."""
    for process in (node.process, *index.ancestors(node.process)):
        yield "rescue", process_id(process)


def _powers(index: ThreadIndex, node: Node) -> Iterator[Hashable]:
    """Yield what a thread that can move is able to do."""
    own = process_id(node.process)
    yield node
    if node.role is Role.HELPER:
        # It can still end, or let go of a lock that it holds.
        return
    yield "process", own
    if _is_inert(node) or node.thread.runs_on:
        return
    yield from (("python", own), ("job",))
    unreadable = node.thread.main and not node.frames
    timer = is_timer(node.frames)
    supervising = node.kind is Op.PROCESS and node.wait.timed
    if unreadable or timer or supervising or next(calls_of(index.snapshot, node, _RESCUES), None):
        yield "rescue", own
