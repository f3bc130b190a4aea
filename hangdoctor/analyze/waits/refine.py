"""Corrects the waits that one thread's stack alone gets wrong, now that all threads are known."""

from __future__ import annotations

from dataclasses import replace

from hangdoctor.analyze.edges.blockers import in_reach, is_at_pipe
from hangdoctor.analyze.frames import find
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.types import Op, Wait

_IN_QUEUE = ("multiprocessing.queues:get", "multiprocessing.queues:put", "multiprocessing.queues:_feed")


def settle(index: ThreadIndex) -> None:
    at_pipe = {(node.process.node, node.kind, node.wait.key) for node in index.live if not node.wait.queued}
    gil_keepers = {id(node.process) for node in index.live if keeps_gil(node)}
    for node in index.live:
        wait, activity = node.wait, node.thread.activity
        # On a loaded machine a thread that asks for the GIL every 5 ms is often caught waiting for a core instead.
        if id(node.process) in gil_keepers and node.frames and node.thread.state == "running":
            node.wait = Wait(Op.GIL) if activity and activity.wakeups and not activity.moved else wait
        if wait.noun == "raw pipe" and _leaves_the_job(index, node):
            is_stdin = (stdin := node.process.files.get(0)) and stdin.target == wait.key
            kind = Op.OUTPUT if node.kind is Op.PUT else Op.INPUT if is_stdin else Op.IO
            node.wait = replace(wait, kind=kind, noun="pipe")
        elif wait.shared and node.kind is not Op.IO and _is_remote(index, node):
            node.wait = replace(wait, kind=Op.IO, noun="socket")
            node.idle = node.idle and not node.user_frames
        elif wait.queued and wait.key and (node.process.node, node.kind, wait.key) not in at_pipe:
            _check_queue_lock(index, node)


def keeps_gil(node: Node) -> bool:
    """Return whether a thread has had the GIL since the previous sample. Handing it over counts as a wake-up."""
    activity = node.thread.activity
    return node.thread.holds_gil and bool(activity and not activity.moved and not activity.wakeups)


def stays_in_the_job(index: ThreadIndex, node: Node) -> bool:
    """Return whether the other end of each pipe and socket that a thread waits on is known to be the job's."""
    writable = node.kind is not Op.PUT
    ends = (file.peer if file.kind == "socket" else file.target for file in node.wait.files)
    return all(index.holders_of(node.process, end, writable=writable) for end in ends)


def _is_remote(index: ThreadIndex, node: Node) -> bool:
    """A `multiprocessing` connection or a Manager's proxy may lead to any program on any machine."""
    connected = any(file.peer or file.peer_address for file in node.wait.files)
    return connected and node.kind is not Op.PROCESS and not stays_in_the_job(index, node)


def _leaves_the_job(index: ThreadIndex, node: Node) -> bool:
    return not index.holders_of(node.process, node.wait.key, writable=node.kind is Op.GET)


def _check_queue_lock(index: ThreadIndex, node: Node) -> None:
    """Nobody stands at the pipe. Unless someone may just be passing through, the queue's lock has no holder left."""
    others = [other for other in in_reach(index, node) if not other.gone]
    for other in others:
        unreadable = bool(other.process.python) and other.thread.main and not other.frames
        passes_through = other.kind in (Op.RUNNING, Op.GIL) and find(other.frames, *_IN_QUEUE)
        if unreadable or passes_through or other.kind is Op.STOPPED or is_at_pipe(other, node):
            return
    if index.snapshot.origin != "text":
        side = "read" if node.kind is Op.GET else "write"
        node.wait = replace(node.wait, kind=Op.LOCK, noun=f"{side} lock of the queue", key="", shared=True)
        node.idle = False
