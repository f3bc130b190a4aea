"""Which threads can never move again.

A thread is *free* if it may move by itself, or if a free thread or a signal handler could end its wait. The rest are
deadlocked. The edges of the graph say who should end a wait and may miss someone, so they are not used here.

Missing evidence always frees. Code whose reach is not known may do anything, such as kill a process or interrupt the
main thread, so one free thread of that sort frees the whole job.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from enum import Enum, auto

from hangdoctor.analyze.edges.joins import joined_ident
from hangdoctor.analyze.edges.ranks import Ranks
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.signals import ASKS_TO_END, handlers_of, may_have_alarm
from hangdoctor.analyze.waits.autograd import hook_threads
from hangdoctor.analyze.waits.refine import stays_in_the_job
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.libraries.frames import find, package_of, role_at, waiting_frames
from hangdoctor.libraries.known.torch_distributed import GLOO_WORKER_PREFIX
from hangdoctor.libraries.registry import INERT_THREAD
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.reach import Reach
from hangdoctor.model.snapshot import OpenFile, Process
from hangdoctor.model.waits import Op, ResourceId, ResourceType, Role


class Power(Enum):
    """A way to end waits. With what it applies to, it is the key that links a free thread to those that it frees."""

    ANYTHING = auto()
    # Act on one resource.
    RESOURCE = auto()
    # Act on some resource of a process, or of a machine. It ends the waits whose own resource could not be read.
    SOME_LOCAL_RESOURCE = auto()
    SOME_SHARED_RESOURCE = auto()
    # Let go of what one thread owns, or end that thread.
    THREAD = auto()
    # Run in a process, and so let go of the locks that libraries take there.
    RUN = auto()
    # Run a library's own code in a process.
    PACKAGE = auto()
    # Read, write or close any descriptor on a machine.
    DESCRIPTORS = auto()
    # Serve a process's objects to any program that connects.
    SERVE = auto()


def deadlocked(index: ThreadIndex, ranks: Ranks) -> set[Node]:
    """Return the threads of which it is proven that they can never move again."""
    return _Proof(index, ranks).stuck_threads()


class _Proof:
    def __init__(self, index: ThreadIndex, ranks: Ranks) -> None:
        self._index, self._ranks = index, ranks
        live = [process for process in index.snapshot.processes if any(not n.gone for n in index.threads(process))]
        # Whatever waits on a process outside the job may move, so nothing rests on that one's threads.
        live = [process for process in live if not process.outside]
        # Launchers and helper processes act only on a death or on request.
        self._processes = [p for p in live if index.threads(p)[0].role not in (Role.HELPER, Role.LAUNCHER)]
        self._outside = {(p.node, resource) for p in live for resource in p.shared_outside or ()}

    def stuck_threads(self) -> set[Node]:
        powers = [power for process in self._processes for power in self._powers_of_signals(process)]
        stuck: set[Node] = set()
        ended_by: dict[Hashable, list[Node]] = defaultdict(list)
        for node in self._index.live:
            if node.process.outside or self._is_inert(node):
                continue
            if self._may_move(node):
                powers += self._powers_of(node)
            else:
                stuck.add(node)
                for power in self._powers_that_end(node):
                    ended_by[power].append(node)
        while powers:
            power = powers.pop()
            if power is Power.ANYTHING:
                return set()
            for node in ended_by.pop(power, ()):
                if node in stuck:
                    stuck.remove(node)
                    powers += self._powers_of(node)
        return stuck

    def _is_inert(self, node: Node) -> bool:
        """Return whether a thread is known to end no wait of the job's, however often it wakes."""
        if node.role is not Role.NATIVE:
            return node.role is Role.LAUNCHER or (node.role is Role.SHARER and node.idle)
        name, threads = node.thread.os_name, self._index.threads(node.process)
        if threads[0].role in (Role.HELPER, Role.LAUNCHER):
            return True
        # A new thread takes its name from the one that starts it.
        names = (other.thread.os_name for other in threads if other.role is not Role.NATIVE)
        if name in self._index.once(("names of threads", process_id(node.process)), lambda: set(names)):
            return False
        serves_collective = name.startswith(GLOO_WORKER_PREFIX) and any(other.op is Op.COLLECTIVE for other in threads)
        return serves_collective or bool(INERT_THREAD.match(name))

    def _may_move(self, node: Node) -> bool:
        """Return whether something other than a thread or a handler of the job might end a thread's wait."""
        if node.thread.runs_on:
            # A task moves only when its loop does.
            return False
        if node.op is Op.COLLECTIVE:
            return not self._is_stuck_in_collective(node)
        if node.role is Role.HELPER or not has(node.op, Trait.PROVABLE) or not _is_still(node):
            return True
        # A socket may have a timeout of its own, which its system call does not show.
        if any(file.kind == "socket" and file.has_timeout is not False for file in _blocking_files(node)):
            return True
        if node.resource.proxied or self._may_have_left_the_job(node):
            return True
        children = (leader for child in self._index.children(node.process) for leader in self._index.leaders(child))
        match node.op:
            case Op.EVENT_LOOP:
                # Every loop watches one socket, through which other threads wake it.
                return len(node.wait.files) != 1
            case Op.NATIVE:
                return node.resource.shared
            case Op.PROCESS:
                return all(child.gone or child.role is Role.HELPER for child in children)
            case Op.BATCH:
                # The loader raises when its own timeout strikes, or at its next poll once a worker has died.
                pids = node.resource.value.fields.get("workers") if node.resource.value else None
                alive = {child.process.pid for child in children if not child.gone}
                return not (isinstance(pids, tuple) and alive.issuperset(pids))
        return False

    def _is_stuck_in_collective(self, node: Node) -> bool:
        """Return whether a collective needs a rank that is in sight. That rank is either stuck, or frees everyone."""
        activity = node.thread.activity
        if activity is None or activity.moved or node.wait.timed or node.resource.type in _ON_REQUEST:
            return False
        if node.catches - {"KeyboardInterrupt"}:
            # The group's timeout will raise, and the job is prepared to go on.
            return False
        if self._ranks.clashes(node):
            return True
        absent = self._ranks.blockers(node)
        return any(not other.gone and other.op is not Op.COLLECTIVE for other in absent)

    def _may_have_left_the_job(self, node: Node) -> bool:
        if node.op is not Op.EVENT_LOOP and not stays_in_the_job(self._index, node):
            return True
        if not node.resource.shared or node.op is Op.PROCESS:
            return False
        if node.process.shared_outside is None:
            return True
        resources = [(node.process.node, str(resource)) for resource in _resources_of(node)]
        return not self._outside.isdisjoint(resources) if resources else bool(self._outside)

    def _powers_that_end(self, node: Node) -> Iterator[Hashable]:
        process, machine = process_id(node.process), node.process.node
        if node.role is Role.NATIVE or node.op in (Op.COLLECTIVE, Op.PROCESS):
            # Only code whose reach is not known gives a native thread work, enters a collective or ends a process.
            return
        yield Power.SERVE, process
        if node.resource.shared and not node.idle and node.op is not Op.BATCH:
            yield Power.SERVE, machine
        if node.thread.runs_on:
            yield Power.THREAD, process, node.thread.runs_on
        elif node.op is Op.THREAD:
            yield (Power.THREAD, process, ident) if (ident := joined_ident(node)) else (Power.RUN, process)
        elif node.op is Op.BACKWARD:
            yield from ((Power.THREAD, process, hook.thread.ident) for hook in hook_threads(self._index, node))
        elif node.op is Op.ALL_THREADS:
            records = node.process.thread_records
            daemons = {record.ident for record in records if record.daemon and record.ended_at is None}
            others = {other.thread.ident for other in self._index.threads(node.process)} - daemons
            yield from ((Power.THREAD, process, ident) for ident in others)
        elif node.op is Op.LOCK and node.wait.owner:
            yield Power.THREAD, process, node.wait.owner
        else:
            yield from self._powers_over_resource(node)

    def _powers_over_resource(self, node: Node) -> Iterator[Hashable]:
        process, machine = process_id(node.process), node.process.node
        resources = _resources_of(node)
        yield from (_power_over(node.process, resource) for resource in resources)
        is_native = node.op is Op.NATIVE or node.resource.type is ResourceType.NATIVE_MUTEX
        on_python_lock = bool(node.thread.syscall and node.thread.syscall.futex == "lock")
        if not resources and (not is_native or on_python_lock):
            yield Power.SOME_LOCAL_RESOURCE, process
        if not resources and node.resource.shared:
            yield Power.SOME_SHARED_RESOURCE, machine
        if node.op is Op.EVENT_LOOP or (node.resource.type in _BYTE_STREAMS and not node.idle):
            yield Power.DESCRIPTORS, machine
        callers = node.frames[len(waiting_frames(node.frames)) :]
        in_library = not callers or not callers[0].user
        if is_native or (node.op is Op.LOCK and (in_library or not resources)):
            yield Power.RUN, process
        if in_library and callers:
            yield Power.PACKAGE, process, package_of(callers[0])

    def _powers_of(self, node: Node) -> list[Hashable]:
        """Return what a free thread can do."""
        process, thread = process_id(node.process), node.thread
        if thread.runs_on:
            return []
        own: list[Hashable] = [(Power.THREAD, process, key) for key in (thread.ident, thread.tid)]
        own.append((Power.RUN, process))
        if node.role is Role.HELPER and (thread.reach is not None or not find(node.frames, Place.RUNS_CALLBACKS)):
            return [*own, *((Power.PACKAGE, process, package_of(frame)) for frame in _own_code(node))]
        # A Manager on a port may serve any function to anyone. One on a private socket serves the job's own objects.
        if node.role is Role.MANAGER and not node.user_frames and not any(f.on_network for f in node.wait.files):
            return [*own, (Power.SERVE, process), (Power.SERVE, node.process.node)]
        # When a main thread comes to its end, so does its process.
        if thread.main or thread.reach is None or "exit process" in thread.reach.effects:
            return [Power.ANYTHING]
        return [*own, *_powers_of_reach(node.process, thread.reach)]

    def _powers_of_signals(self, process: Process) -> Iterator[Hashable]:
        """Anyone may send a signal at any time."""
        if may_have_alarm(self._index.snapshot, process):
            yield Power.ANYTHING
        main = self._index.threads(process)[0]
        for name, reach in handlers_of(process, main.role).items():
            if reach is None or _may_interrupt(name, reach, main):
                yield Power.ANYTHING
            else:
                yield from _powers_of_reach(process, reach)


# No particular rank owes these an answer.
_ON_REQUEST = (ResourceType.STORE, ResourceType.RPC)
_BYTE_STREAMS = (ResourceType.PIPE, ResourceType.CONNECTION)


def _may_interrupt(signal: str, reach: Reach, main: Node) -> bool:
    """Return whether a handler may end the main thread's wait, on which it runs, by an exception or an exit."""
    if "raise" in reach.effects:
        return True
    if signal in ASKS_TO_END:
        # To exit when asked to is no more than the signal does by itself.
        return "exit" in reach.effects and not main.catches.isdisjoint(("SystemExit", "BaseException"))
    # Any call may raise, which matters if the job is prepared for it.
    prepared = "calls" in reach.effects and bool(main.catches - {"KeyboardInterrupt"})
    return prepared or "exit" in reach.effects or "exit process" in reach.effects


def _is_still(node: Node) -> bool:
    """Return whether a thread is in a wait that no timer ends, and has not left it since the previous sample."""
    activity = node.thread.activity
    if activity is None or node.thread.state != "sleeping" or not node.wait.untimed:
        return False
    is_woken = activity.wakeups > node.wait.retries_in(activity.seconds)
    return not is_woken and not activity.moved and not activity.written and not activity.counted.items


def _blocking_files(node: Node) -> tuple[OpenFile, ...]:
    call = node.thread.syscall
    return node.wait.files if call and call.name in ("read", "write") and node.role is not Role.MANAGER else ()


def _resources_of(node: Node) -> set[ResourceId]:
    """Return what a thread waits on, with both ends of each pipe and socket."""
    ends = (ResourceId.parse(end) for file in node.wait.files for end in (file.target, file.peer))
    return {resource for resource in (node.resource.id, *ends) if resource}


def _power_over(process: Process, resource: ResourceId) -> Hashable:
    return Power.RESOURCE, process.node if resource.is_shared else process_id(process), resource


def _powers_of_reach(process: Process, reach: Reach) -> Iterator[Hashable]:
    for resource in filter(None, map(ResourceId.parse, reach.resources)):
        yield _power_over(process, resource)
        yield Power.SOME_LOCAL_RESOURCE, process_id(process)
        if resource.is_shared:
            yield Power.SOME_SHARED_RESOURCE, process.node
    if "descriptors" in reach.effects:
        yield Power.DESCRIPTORS, process.node


def _own_code(node: Node) -> list[Frame]:
    """Return the frames of the library that a helper thread belongs to."""
    return [frame for frame in node.frames if role_at(frame)]
