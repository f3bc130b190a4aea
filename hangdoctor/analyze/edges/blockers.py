"""The edges of the wait-for graph: for each kind of wait, who should end it, on evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from hangdoctor.analyze.edges import locks
from hangdoctor.analyze.edges.mentions import Match, best_match, calls_of
from hangdoctor.analyze.frames import find
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.landmarks import flushes_queue, joins_replicas
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import Role, is_executor_worker
from hangdoctor.analyze.waits.objects import number, variable
from hangdoctor.analyze.waits.primitives import ENDED_BY
from hangdoctor.analyze.waits.types import Op
from hangdoctor.model.snapshot import Process

# A pool replaces a dead worker within this time.
_RESPAWN_S = 1.0
# The use of a queue, as the probe records it, by whoever ends each wait on it.
_OPPOSITE_USE = {Op.GET: "put", Op.PUT: "get", Op.TASKS: "get"}


def blockers(index: ThreadIndex, node: Node) -> list[Node]:
    """Return the threads, live or gone, that a wait is for. Empty where the evidence names nobody."""
    finder = _FINDERS.get(node.kind)
    return list(dict.fromkeys(finder(index, node))) if finder else []


def in_reach(index: ThreadIndex, node: Node) -> list[Node]:
    """Return everyone, live or gone, who can or could touch what a thread waits on."""
    processes = index.family(node.process) if node.wait.shared else [node.process]
    nodes = [other for process in processes for other in (*index.threads(process), *index.ended_threads(process))]
    return [other for other in nodes if other is not node and other.role is not Role.HELPER]


def _holders(index: ThreadIndex, node: Node) -> list[Node]:
    found = [hold.node for hold in locks.holders(index, node)]
    return found if found or node.kind is Op.LOCK else _users(index, node)


def _users(index: ThreadIndex, node: Node) -> list[Node]:
    """Return those that were seen to do, or whose code does, what would end the wait."""
    wait = node.wait
    methods = {"wait"} if wait.noun == "barrier" else ENDED_BY[node.kind]
    # The two ends of a Pipe() are sockets with an inode each.
    key = next((file.peer for file in wait.files if file.target == wait.key and file.peer), wait.key)
    action = _OPPOSITE_USE.get(node.kind, "")
    others = in_reach(index, node) + ([] if wait.shared else index.left_behind(node.process))
    matches = {}
    for other in others:
        waits_alike = other.kind is node.kind and bool(wait.key) and other.wait.key == wait.key
        if waits_alike and wait.noun == "barrier":
            continue
        consumes = node.kind is Op.TASKS and other.kind is Op.GET and bool(key) and other.wait.key == key
        used = consumes or _has_used(index, other, key, action)
        matches[other] = Match.IDENTITY if used else best_match(index.snapshot, node, key, other, methods)
    found = [other for other, sure in matches.items() if sure >= Match.NAME]
    # `get` and `set` are methods of too many things to go by alone, but a death is a strong hint.
    vague = [
        other for other, sure in matches.items() if sure is Match.METHOD and other.gone and node.kind is not Op.PUT
    ]
    found += [other for other in vague if other.died or not found]
    if node.kind is Op.GET and wait.shared:
        senders = (other for other in others if other.role is Role.FEEDER and not other.idle and not other.gone)
        found += [feeder for feeder in senders if _sends_to(feeder) in (key, "")]
    return found


def _sends_to(feeder: Node) -> str:
    fd = number(variable(feeder.frames, "send_bytes"), "fd")
    return feeder.process.files[fd].target if fd in feeder.process.files and fd is not None else ""


def _has_used(index: ThreadIndex, other: Node, key: str, action: str) -> bool:
    gone = other.gone
    # A thread that a fork left behind used the parent's original of the object.
    process = index.parent(other.process) if other.is_left_behind else other.process
    for usage in process.usages if process and key else ():
        if usage.resource == key and usage.action == action:
            if gone and gone.what == "process":
                return True
            # Idents are reused, so a use after the end is another thread's.
            ended_at = gone.at if gone and gone.what == "thread" else None
            too_late = ended_at and usage.at and usage.at > ended_at
            if usage.thread_ident == other.thread.ident and not too_late:
                return True
    return False


def _queue_partners(index: ThreadIndex, node: Node) -> list[Node]:
    wait = node.wait
    if wait.queued:
        front = [o for o in in_reach(index, node) if o.kind is Op.STOPPED or is_at_pipe(o, node)]
        if stopped := [other for other in front if other.kind is Op.STOPPED]:
            return stopped
    found = [] if wait.noun == "raw pipe" else _users(index, node)
    if wait.noun == "queue" or any(other.gone for other in found):
        return found
    return found or _other_end(index, node)


def is_at_pipe(other: Node, waiter: Node) -> bool:
    """Return whether a thread is inside the queue lock that another stands behind."""
    return other.kind is waiter.kind and other.wait.key == waiter.wait.key and not other.wait.queued


def _other_end(index: ThreadIndex, node: Node) -> list[Node]:
    """Return the threads that stand for the processes at the other end of a thread's pipes and sockets."""
    found: list[Node] = []
    for file in node.wait.files:
        target = file.peer or file.target
        if file.kind not in ("pipe", "fifo") and not file.peer:
            continue
        processes = index.holders_of(node.process, target, writable=node.kind is not Op.PUT)
        # Forked children inherit descriptors that they never use, so a process that is seen at that end wins.
        threads = [other for process in processes for other in index.threads(process) if other is not node]
        if at_end := [other for other in threads if any(theirs.target == target for theirs in other.wait.files)]:
            found += [other for other in at_end if other.kind is not node.kind or file.peer]
            continue
        for process in processes:
            if process is not node.process or len(processes) == 1:
                found += [
                    other for other in index.threads(process) if other is not node and _may_serve(index, node, other)
                ]
        if node.kind is Op.PUT and [node.process] == processes and not found:
            found.append(node)
    return found


def _may_serve(index: ThreadIndex, waiter: Node, other: Node) -> bool:
    """Return whether a thread, in a process that holds the other end, may be the one that should use it."""
    if other.idle or other.kind is Op.ACCEPT:
        return False
    if other.kind is Op.STOPPED or (other.thread.main and other.process is not waiter.process):
        return True
    if waiter.kind is Op.IO:
        serves = next(calls_of(index.snapshot, other, {"send", "sendall", "accept"}), None)
        is_client = any(f.function == own.function for f in other.user_frames for own in waiter.user_frames[:1])
        at_work = other.kind is not Op.SLEEP and not is_client
        return at_work and bool(serves or find(other.frames, "socketserver:finish_request"))
    methods = {"read", "readline", "communicate", "recv"} if waiter.kind is Op.PUT else {"send", "close"}
    on_a_child = other.kind is Op.PROCESS or other.wait.noun == "raw pipe"
    return other.thread.main or on_a_child or next(calls_of(index.snapshot, other, methods), None) is not None


def _joined_threads(index: ThreadIndex, node: Node) -> list[Node]:
    others = [other for other in index.threads(node.process) if other is not node or node.wait.value]
    if ident := number(node.wait.value, "ident") or number(variable(node.frames, "self"), "ident"):
        absent = (*index.left_behind(node.process), *index.ended_threads(node.process))
        return [other for other in (*others, *absent) if other.thread.ident == ident][:1]
    for joins, role in ((joins_replicas, Role.REPLICA), (flushes_queue, Role.FEEDER)):
        if joins(node.frames):
            return [other for other in others if other.role is role and not other.idle]
    return [other for other in others if other is not node and not other.idle]


def _non_daemon_threads(index: ThreadIndex, node: Node) -> list[Node]:
    daemons = {record.ident for record in node.process.thread_records if record.daemon and record.ended_at is None}
    others = (other for other in index.threads(node.process) if other is not node and not other.idle)
    return [other for other in others if other.thread.ident not in daemons]


def _joined_processes(index: ThreadIndex, node: Node) -> list[Node]:
    call = node.thread.syscall
    pid = (call and call.child) or number(node.wait.value, "pid")
    child = index.process(node.process, pid)
    children = [child] if child else index.children(node.process)
    found = [leader for child in children for leader in index.leaders(child) if leader.role is not Role.HELPER]
    # `communicate()` also waits for the pipes, which a grandchild may keep open.
    return [leader for leader in found if not leader.gone] or _other_end(index, node)


def workers(index: ThreadIndex, node: Node, role: Role) -> list[Process]:
    """Return the worker processes of the loader or pool that a thread waits on, or else all of that role."""
    pids = node.wait.value.fields.get("workers") if node.wait.value else None
    if isinstance(pids, tuple) and pids:
        return [process for pid in pids if (process := index.process(node.process, pid))]
    children = index.children(node.process)
    if not children and index.snapshot.origin == "text":
        children = index.family(node.process)
    return [c for c in children if any(o.role is role and not o.gone for o in index.threads(c)[:1])]


def _not_idle(index: ThreadIndex, processes: Iterable[Process], *helpers: Role) -> list[Node]:
    """Return the main threads, and the helper threads of some roles, that are not waiting for work."""
    nodes = (other for process in processes for other in index.threads(process))
    return [o for o in nodes if not o.idle and (o.thread.main or o.role in helpers)]


def _loader_workers(index: ThreadIndex, node: Node) -> list[Node]:
    own = index.threads(node.process)
    senders = [other for other in own if other.role in (Role.FEEDER, Role.PIN_MEMORY) and not other.idle]
    return _not_idle(index, workers(index, node, Role.LOADER_WORKER), Role.FEEDER) or senders


def _pool_workers(index: ThreadIndex, node: Node) -> list[Node]:
    process = node.process
    live = workers(index, node, Role.POOL_WORKER)
    threads = (*index.threads(process), *index.ended_threads(process), *index.left_behind(process))
    helpers = [o for o in threads if o.role in (Role.POOL_THREAD, Role.POOL_HANDLER, Role.FEEDER) and o is not node]
    absent = [o for o in helpers if o.died or (o.is_left_behind and not live)]
    if any(other.role is Role.POOL_HANDLER for other in absent) and find(node.frames, "multiprocessing.pool:wait"):
        # No result is delivered without it, whatever the others do.
        return absent
    found = _not_idle(index, live) + [other for other in helpers if not other.idle and not other.gone]
    # An executor turns a worker's death into an error, so only a multiprocessing.Pool loses tasks.
    lost = [] if node.kind is Op.FUTURE else _lost_pool_workers(index, process, live)
    return found + absent + [other for other in lost if not is_executor_worker(other.process)]


def _lost_pool_workers(index: ThreadIndex, parent: Process, live: list[Process]) -> list[Node]:
    """Return the workers that died in the lifetime of the pool that is there now."""
    born = min((worker.started_at or 0.0 for worker in live), default=0.0)
    lost = []
    for child in index.children(parent):
        for other in index.threads(child)[:1]:
            if other.gone and other.gone.abnormal and other.role is Role.POOL_WORKER:
                ended_at, ending = other.gone.at or born, child.ending
                # An earlier pool's workers were ended by its terminate() just before this one began.
                terminated = ending and ending.signal == "SIGTERM" and ended_at <= born
                if ended_at >= born - _RESPAWN_S and not terminated:
                    lost.append(other)
    return lost


def _future_makers(index: ThreadIndex, node: Node) -> list[Node]:
    own = index.threads(node.process)
    if host := node.thread.runs_on:
        # It may await other tasks, or a call that runs in an executor.
        siblings = [other for other in own if other.thread.runs_on == host and other is not node]
        delegates = any(call.method == "run_in_executor" for frame in node.frames[:2] for call in frame.calls)
        return _pool_workers(index, node) if delegates else _users(index, node) + siblings
    address = node.wait.value.address if node.wait.value else None
    running = [o for o in own if any(number(f.values.get("self"), "future") == address for f in o.frames if address)]
    if running:
        return running
    loops = [o for o in (*own, *index.left_behind(node.process)) if find(o.frames, "asyncio.base_events:run_forever")]
    submitted = any(call.method == "run_coroutine_threadsafe" for f in node.user_frames[:1] for call in f.calls)
    pools = [other for other in _pool_workers(index, node) if other.role is not Role.FEEDER or not other.gone]
    users = _users(index, node)
    return [other for other in (loops if submitted or not (users or pools) else users + pools) if other is not node]


def _event_loop_work(index: ThreadIndex, node: Node) -> list[Node]:
    if tasks := [other for other in index.threads(node.process) if other.thread.runs_on == node.thread.ident]:
        return tasks[:1] if find(node.frames, "asyncio.base_events:run_until_complete") else tasks
    own_pool = [other for other in _pool_workers(index, node) if other.thread.name.startswith("asyncio_")]
    return [other for other in own_pool if not other.gone] + _joined_processes(index, node)


def _gil_holder(index: ThreadIndex, node: Node) -> list[Node]:
    return [other for other in index.threads(node.process) if other.thread.holds_gil and other is not node]


def _file_lock_holder(index: ThreadIndex, node: Node) -> list[Node]:
    pids = {lock.holder_pid for lock in node.process.file_locks}
    owners = [owner for pid in pids if (owner := index.process(node.process, pid))]
    return [other for owner in owners for other in index.threads(owner) if not other.idle and other is not node]


_FINDERS: dict[Op, Callable[[ThreadIndex, Node], list[Node]]] = {
    Op.LOCK: _holders,
    Op.SEMAPHORE: _holders,
    Op.GET: _queue_partners,
    Op.PUT: _queue_partners,
    Op.TASKS: _users,
    Op.SIGNAL: _users,
    Op.FUTURE: _future_makers,
    Op.THREAD: _joined_threads,
    Op.ALL_THREADS: _non_daemon_threads,
    Op.PROCESS: _joined_processes,
    Op.BATCH: _loader_workers,
    Op.POOL: _pool_workers,
    Op.IO: _other_end,
    Op.EVENT_LOOP: _event_loop_work,
    Op.GIL: _gil_holder,
    Op.FILE_LOCK: _file_lock_holder,
}
