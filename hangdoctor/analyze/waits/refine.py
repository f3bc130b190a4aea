"""Corrects the waits that one thread's stack alone gets wrong, now that all threads are known."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node, with_wait
from hangdoctor.analyze.waits import autograd, collectives, cuda, rpc
from hangdoctor.analyze.waits.in_libraries import is_plumbing, library_wait
from hangdoctor.analyze.waits.types import Wait
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.spec import Place
from hangdoctor.model.waits import Op, ResourceType

# On a loaded machine the GIL's holder also sleeps now and then inside the kernel, without letting go.
_STRAY_WAKEUPS_PER_ASK = 0.05


def refined(first_reading: ThreadIndex) -> ThreadIndex:
    """Return the index with each thread's final wait. Every correction looks only at the first reading."""
    return first_reading.mapped(_Corrections(first_reading).applied_to)


def keeps_gil(index: ThreadIndex, node: Node) -> bool:
    """Return whether a thread has had the GIL since the previous sample. Handing it over counts as a wake-up."""
    activity = node.thread.activity
    if not node.thread.holds_gil or activity is None or activity.moved:
        return False
    askers = (other for other in index.threads(node.process) if other.op in (Op.GIL, Op.RUNNING) and other is not node)
    asks = [own.wakeups for other in askers if (own := other.thread.activity) and not own.moved]
    return activity.wakeups <= _STRAY_WAKEUPS_PER_ASK * max(asks, default=0)


def stays_in_the_job(index: ThreadIndex, node: Node) -> bool:
    """Return whether the job has the other end of each pipe and socket that a thread waits on."""
    writable = node.op is not Op.PUT
    ends = (file.peer if file.kind == "socket" else file.target for file in node.wait.files)
    holders = (index.holders_of(node.process, end, writable=writable) for end in ends)
    return all(any(holder.outside == node.process.outside for holder in processes) for processes in holders)


class _Corrections:
    def __init__(self, index: ThreadIndex) -> None:
        self._index = index

    def applied_to(self, node: Node) -> Node:
        wait = (
            self._starved_of_gil(node)
            or autograd.backward_wait(self._index, node)
            or rpc.rpc_wait(self._index, node)
            or collectives.rank_wait(node, self._has_ranks)
            or cuda.device_wait(self._index, node)
            or self._on_outsider(node)
            or self._on_orphaned_queue_lock(node)
        )
        node = with_wait(node, wait) if wait else node
        if is_plumbing(self._index, node):
            return replace(node, idle=node.op is not Op.STOPPED, is_plumbing=True)
        wait = library_wait(self._index, node)
        return with_wait(node, wait) if wait else node

    @cached_property
    def _has_ranks(self) -> bool:
        """Dumps name no ranks. One process in a collective shows that the others in backward() are ranks too."""
        waits = map(collectives.named_wait, self._index.live)
        return any(wait and wait.op is Op.COLLECTIVE for wait in waits)

    @cached_property
    def _gil_keepers(self) -> set[object]:
        return {process_id(node.process) for node in self._index.live if keeps_gil(self._index, node)}

    @cached_property
    def _at_pipe(self) -> set[object]:
        return {(node.process.node, node.op, node.resource.id) for node in self._index.live if not node.wait.queued}

    def _starved_of_gil(self, node: Node) -> Wait | None:
        """On a loaded machine, a thread that asks for the GIL every 5 ms is often caught waiting for a core instead."""
        activity = node.thread.activity
        asks_again = activity and activity.wakeups and not activity.moved and node.thread.state == "running"
        return Wait(Op.GIL) if asks_again and node.frames and process_id(node.process) in self._gil_keepers else None

    def _on_outsider(self, node: Node) -> Wait | None:
        """Return the wait of a thread whose pipe or connection leads out of the job."""
        wait, resource = node.wait, node.resource
        if resource.type is ResourceType.PIPE:
            holders = self._index.holders_of(node.process, str(resource.id), writable=node.op is Op.GET)
            if any(holder.outside == node.process.outside for holder in holders):
                return None
            is_stdin = 0 in node.process.files and node.process.files[0].target == str(resource.id)
            op = Op.OUTPUT if node.op is Op.PUT else Op.INPUT if is_stdin else Op.IO
            return replace(wait, op=op, resource=replace(resource, type=ResourceType.OUTSIDE_PIPE))
        # A `multiprocessing` connection or a Manager's proxy may lead to any program on any machine.
        connected = resource.shared and any(file.peer or file.peer_address for file in wait.files)
        if connected and node.op not in (Op.IO, Op.PROCESS) and not stays_in_the_job(self._index, node):
            return replace(wait, op=Op.IO, resource=replace(resource, type=ResourceType.SOCKET))
        return None

    def _on_orphaned_queue_lock(self, node: Node) -> Wait | None:
        """Nobody stands at the pipe. Unless someone may just be passing through, the queue's lock has no holder."""
        if not (node.wait.queued and node.resource.id) or self._index.snapshot.origin == "text":
            return None
        if (node.process.node, node.op, node.resource.id) in self._at_pipe:
            return None
        if self._index.once(("inside a queue", self._index.scope(node)), lambda: self._is_queue_entered(node)):
            return None
        lock = ResourceType.READ_LOCK if node.op is Op.GET else ResourceType.WRITE_LOCK
        return replace(node.wait, op=Op.LOCK, resource=replace(node.resource, type=lock, shared=True))

    def _is_queue_entered(self, node: Node) -> bool:
        return any(_may_be_inside_queue(other) for other in self._index.in_scope(node) if not other.gone)


def _may_be_inside_queue(node: Node) -> bool:
    unreadable = bool(node.process.python) and node.thread.main and not node.frames
    passes_through = node.op in (Op.RUNNING, Op.GIL) and find(node.frames, Place.USES_PROCESS_QUEUE)
    return bool(unreadable or passes_through or node.op is Op.STOPPED)
