"""Whom a wait for a batch, a pool's result, a future or an event loop is for."""

from __future__ import annotations

from collections.abc import Iterable

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.joins import joined_processes
from hangdoctor.analyze.edges.queues import users
from hangdoctor.analyze.edges.types import Edge, edges_to
from hangdoctor.analyze.index import ThreadIndex
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.roles import is_executor_worker
from hangdoctor.libraries.frames import find
from hangdoctor.libraries.known.asyncio import EXECUTOR_THREAD_PREFIX
from hangdoctor.libraries.objects import number
from hangdoctor.libraries.spec import Place
from hangdoctor.model.snapshot import Process
from hangdoctor.model.waits import Op, Role

# A pool replaces a dead worker within this time.
_RESPAWN_S = 1.0
_POOL_THREADS = (Role.POOL_THREAD, Role.POOL_HANDLER, Role.FEEDER)


def workers(index: ThreadIndex, node: Node, role: Role) -> list[Process]:
    """Return the worker processes of the loader or pool that a thread waits on, or else all of that role."""
    if pids := _worker_pids(node):
        return [process for pid in pids if (process := index.process(node.process, pid))]
    children = index.children(node.process)
    if not children and index.snapshot.origin == "text":
        children = index.family(node.process)
    return [c for c in children if any(other.role is role and not other.gone for other in index.threads(c)[:1])]


def loader_workers(index: ThreadIndex, node: Node) -> list[Edge]:
    busy = _not_idle(index, workers(index, node, Role.LOADER_WORKER), Role.FEEDER)
    senders = [o for o in index.threads(node.process) if o.role in (Role.FEEDER, Role.PIN_MEMORY) and not o.idle]
    return edges_to(node, busy or senders, Basis.OWNER if _worker_pids(node) else Basis.SOURCE)


def pool_workers(index: ThreadIndex, node: Node) -> list[Edge]:
    process = node.process
    live = workers(index, node, Role.POOL_WORKER)
    threads = (*index.threads(process), *index.ended_threads(process), *index.left_behind(process))
    helpers = [other for other in threads if other.role in _POOL_THREADS and other is not node]
    absent = edges_to(node, [o for o in helpers if o.died or (o.is_left_behind and not live)], Basis.RECORDED)
    if any(edge.blocker.role is Role.POOL_HANDLER for edge in absent) and find(node.frames, Place.AWAITS_POOL_RESULT):
        # No result is delivered without it, whatever the others do.
        return absent
    busy = _not_idle(index, live) + [other for other in helpers if not other.idle and not other.gone]
    # An executor turns a worker's death into an error, so only a multiprocessing.Pool loses tasks.
    lost = [] if node.op is Op.FUTURE else _lost_pool_workers(index, process, live)
    lost = [other for other in lost if not is_executor_worker(other.process)]
    is_its_pool = _worker_pids(node) or _count_pools(process) == 1
    basis = Basis.RECORDED if is_its_pool else Basis.SOURCE
    return edges_to(node, busy, basis) + absent + edges_to(node, lost, basis)


def future_makers(index: ThreadIndex, node: Node) -> list[Edge]:
    own = index.threads(node.process)
    if host := node.thread.runs_on:
        # It may await other tasks, or a call that runs in an executor.
        if any(call.method == "run_in_executor" for frame in node.frames[:2] for call in frame.calls):
            return pool_workers(index, node)
        siblings = [other for other in own if other.thread.runs_on == host and other is not node]
        return users(index, node) + edges_to(node, siblings, Basis.SOURCE)
    if future := node.resource.value:
        running = [o for o in own if any(number(f.values.get("self"), "future") == future.address for f in o.frames)]
        if running:
            return edges_to(node, running, Basis.OWNER)
    pools = [e for e in pool_workers(index, node) if e.blocker.role is not Role.FEEDER or not e.blocker.gone]
    found = users(index, node) + pools
    submitted = any(call.method == "run_coroutine_threadsafe" for f in node.user_frames[:1] for call in f.calls)
    if submitted or not found:
        loops = [o for o in (*own, *index.left_behind(node.process)) if find(o.frames, Place.RUNS_EVENT_LOOP)]
        found = edges_to(node, loops, Basis.REACHABLE if submitted and len(loops) == 1 else Basis.SOURCE)
    return [edge for edge in found if edge.blocker is not node]


def event_loop_work(index: ThreadIndex, node: Node) -> list[Edge]:
    if tasks := [other for other in index.threads(node.process) if other.thread.runs_on == node.thread.ident]:
        return edges_to(node, tasks[:1] if find(node.frames, Place.RUNS_ONE_TASK) else tasks, Basis.OWNER)
    pool = [edge for edge in pool_workers(index, node) if edge.blocker.thread.name.startswith(EXECUTOR_THREAD_PREFIX)]
    return [edge for edge in pool if not edge.blocker.gone] + joined_processes(index, node)


def _worker_pids(node: Node) -> tuple[int, ...]:
    pids = node.resource.value.fields.get("workers") if node.resource.value else None
    return pids if isinstance(pids, tuple) else ()


def _count_pools(process: Process) -> int:
    return sum(creation.kind == "pool" for creation in process.creations)


def _not_idle(index: ThreadIndex, processes: Iterable[Process], *helpers: Role) -> list[Node]:
    """Return the main threads, and the helper threads of some roles, that are not waiting for work."""
    nodes = (other for process in processes for other in index.threads(process))
    return [other for other in nodes if not other.idle and (other.thread.main or other.role in helpers)]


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
