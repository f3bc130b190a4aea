"""Which threads can never move again.

Start from the threads that may move by themselves, and free every thread that a free one could wake. The rest are
deadlocked. Unlike the graph's edges, which say who should end a wait, this asks who could, and errs towards freeing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from hangdoctor.analyze import locks
from hangdoctor.analyze.census import Census, process_id
from hangdoctor.analyze.context import stays_in_the_job
from hangdoctor.analyze.frames import is_timer
from hangdoctor.analyze.mentions import Match, calls_of
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role
from hangdoctor.analyze.wait import Kind
from hangdoctor.model.snapshot import Process, Snapshot

_UNOWNED = {Kind.GET, Kind.PUT, Kind.TASKS, Kind.SIGNAL, Kind.FUTURE, Kind.SEMAPHORE, Kind.POOL, Kind.ALL_THREADS}
_PROVABLE = _UNOWNED | {Kind.LOCK, Kind.THREAD, Kind.PROCESS, Kind.BATCH, Kind.NATIVE, Kind.EVENT_LOOP}
_TIMERS = {"alarm", "setitimer", "dump_traceback_later"}
_TIMER_SIGNALS = {"SIGALRM", "SIGVTALRM", "SIGPROF"}
# A handler for one of these may be what sets an event or feeds a queue.
_REQUEST_SIGNALS = {"SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGIO"}
_RESCUES = {"release", "terminate", "kill", "killpg", "_exit", "abort", "cancel", "interrupt_main", "send_signal"}
_RESCUES |= {"pthread_kill", "raise_signal", "shutdown"}
# Native threads that never call into Python.
_INERT_NATIVE = re.compile(r"jemalloc_bg|cuda|pt_tcpstore|pt_nccl|gloo_tcp|ZMQbg")
_RETRY_PERIOD_S = 2.0


def deadlocked(census: Census, parties: Callable[[Node], list[Node]], clashes: Callable[[Node], bool]) -> set[Node]:
    if _sets_timer(census.snapshot):
        return set()
    woken_by: dict[Hashable, list[Node]] = defaultdict(list)
    free, stuck = [], set()
    for node in census.live:
        if _is_inert(node):
            if node.role is Role.HOUSEKEEPER or (node.role is Role.NATIVE and not _is_still(node)):
                free.append(node)
        elif node.kind is Kind.COLLECTIVE and clashes(node) and _has_stayed(node):
            # Two different operations under one number cannot complete, whatever anyone does.
            stuck.add(node)
        elif (wakers := _wakers(census, node, parties)) is None:
            free.append(node)
        else:
            stuck.add(node)
            for waker in (*wakers, *_rescuers(census, node)):
                woken_by[waker].append(node)
    while free:
        for power in _powers(census, free.pop()):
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
    return node.role in (Role.HOUSEKEEPER, Role.LAUNCHER) or (node.role is Role.SHARER and node.at_rest)


def _is_still(node: Node) -> bool:
    """Return whether a thread is in a wait that no timer ends, and has not left it since the previous sample."""
    activity, wait = node.thread.activity, node.wait
    if activity is None or node.thread.state != "sleeping" or wait.timed is not False or wait.polling:
        return False
    allowed = 1 + activity.seconds / _RETRY_PERIOD_S if wait.retried else 0
    return activity.wakeups <= allowed and not activity.moved and not activity.written and not activity.counted.items


def _wakers(census: Census, node: Node, parties: Callable[[Node], list[Node]]) -> list[Hashable] | None:
    """Return the powers any of which could end a thread's wait, or None if it may end by itself."""
    process, wait = node.process, node.wait
    if node.thread.runs_on:
        return [other for other in census.threads(process) if other.thread.ident == node.thread.runs_on]
    caught = set(process.caught_signals)
    if node.kind not in _PROVABLE or not _is_still(node) or caught & _TIMER_SIGNALS:
        return None
    if node.kind is not Kind.EVENT_LOOP and not stays_in_the_job(census, node):
        return None
    # torch's workers catch SIGTERM natively, to exit.
    is_worker = census.threads(process)[0].role is Role.LOADER_WORKER
    handles_requests = any(not (is_worker and name == "SIGTERM") for name in caught & _REQUEST_SIGNALS)
    anyone: list[Hashable] = [("job",) if wait.shared else ("python", process_id(process))]
    if node.kind is Kind.EVENT_LOOP:
        # A loop that watches only its own wake-up socket is woken by other threads alone.
        return None if len(wait.files) != 1 or handles_requests else [("job",)]
    if node.kind is Kind.NATIVE:
        return None if wait.shared else [("process", process_id(process))]
    if node.kind is Kind.LOCK:
        holds = locks.holders(census, node)
        # Any thread may release a bare lock, but a `with` block or a recorded owner leaves that to the holder.
        in_blocks = all(hold.call and hold.call.method != "acquire" for hold in holds)
        if holds and (wait.owner or in_blocks) and all(hold.sure is Match.IDENTITY for hold in holds):
            return [hold.node for hold in holds]
    elif node.kind in (Kind.THREAD, Kind.PROCESS, Kind.BATCH):
        awaited = parties(node)
        if node.kind is Kind.BATCH:
            # torch raises for a dead worker at its next poll. With all workers at rest, the batch is lost.
            return None if any(other.gone for other in awaited) else [*awaited] or anyone
        if not awaited:
            return None
        # Without the Thread object, it is a guess which one is joined.
        return [*awaited] if wait.value or node.kind is Kind.PROCESS else [("job",)]
    if handles_requests and node.user_frames:
        return None
    if "SIGCHLD" in caught or node.kind in (Kind.POOL, Kind.FUTURE):
        return [("job",)] if census.children(process) else anyone
    return anyone


def _rescuers(census: Census, node: Node) -> Iterator[Hashable]:
    """A thread of the same process or of an ancestor can break even a cycle, by force."""
    for process in (node.process, *census.ancestors(node.process)):
        yield "rescue", process_id(process)


def _powers(census: Census, node: Node) -> Iterator[Hashable]:
    """Yield what a thread that can move is able to do."""
    own = process_id(node.process)
    yield node
    if node.role is Role.HOUSEKEEPER:
        # It can still end, or let go of a lock that it holds.
        return
    yield "process", own
    if _is_inert(node) or node.thread.runs_on:
        return
    yield from (("python", own), ("job",))
    unreadable = node.thread.main and not node.frames
    timer = is_timer(node.frames)
    supervising = node.kind is Kind.PROCESS and node.wait.timed
    if unreadable or timer or supervising or next(calls_of(census.snapshot, node, _RESCUES), None):
        yield "rescue", own
