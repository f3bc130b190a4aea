"""Whom a wait inside a third-party package is for: that package's other threads, here or in the parent."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.edges.types import Edge, edges_to
from hangdoctor.analyze.index import ThreadIndex, process_id
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.in_libraries import is_woken_by_thread
from hangdoctor.libraries.frames import find, is_third_party, package_of
from hangdoctor.libraries.known.torch import OPENMP
from hangdoctor.libraries.native import waits_on_python_lock
from hangdoctor.libraries.packages import library_call
from hangdoctor.libraries.registry import INERT_THREAD
from hangdoctor.libraries.spec import Place
from hangdoctor.model.frames import Frame
from hangdoctor.model.waits import Op, Role

# Nearly every thread and every line has to do with these, so their names tie no two threads together.
_EVERYWHERE = frozenset({"torch", "numpy"})
_MAX_WORKERS = 32


def library_partners(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return the package's threads that a fork left behind, or else those that are at a connection or a task."""
    if not node.resource.package or (node.op is Op.IO and not is_woken_by_thread(node)):
        return []
    return lost_threads(index, node) or _at_connections(index, node) + _at_tasks(index, node)


def waits_for_lock(node: Node) -> bool:
    return node.op is Op.LOCK or waits_on_python_lock(node.thread.native)


def lost_threads(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return the parent's threads that a forked child's wait inside a package may be for."""
    if not node.library or not index.is_forked(node.process):
        return []
    python, native = index.left_behind(node.process), index.native_left_behind(node.process)
    if node.wait.owner:
        return edges_to(node, [other for other in native if other.thread.tid == node.wait.owner], Basis.OWNER)
    inside = edges_to(node, [other for other in python if _is_inside(node, other)], Basis.SOURCE)
    if waits_for_lock(node):
        return inside
    own = [other for other in _others(index, node) if not other.user_frames and _serves(index, node, other)]
    if any(other.op is Op.RUNNING or other.op is Op.IO for other in own):
        return []
    # A package may start some of its threads afresh in the child, and not others.
    names, inherited = {_pool_name(other) for other in own}, _inherited_names(index, node)
    lost = [
        Edge(node, other, Basis.GUESS if own else basis)
        for other in (*native, *python)
        if not other.user_frames and (basis := _serves(index, node, other))
        if not own or _pool_name(other) not in names | inherited
    ]
    return lost or (inside if node.op is Op.NATIVE and not own else [])


def _at_connections(index: ThreadIndex, node: Node) -> list[Edge]:
    """A slot comes back from the user's other threads, and a result from the package's own."""
    if node.op is Op.LOCK or node.resource.shared:
        return []
    wants_slot = node.resource.awaited == "slot"
    key = "at connections", process_id(node.process)
    waiting = index.once(key, lambda: [other for other in index.threads(node.process) if _is_at_connection(other)])
    return [
        Edge(node, other, min(basis, Basis.SOURCE))
        for other in waiting
        if other is not node and bool(other.user_frames) == wants_slot and (basis := _serves(index, node, other))
    ]


def _at_tasks(index: ThreadIndex, node: Node) -> list[Edge]:
    """Return the threads in which the package runs the user's functions."""
    if node.op is Op.LOCK or node.resource.awaited or node.resource.shared:
        return []

    def runner(other: Node) -> str:
        outer = list(takewhile(lambda frame: not frame.user, reversed(other.frames)))
        return next(iter(_packages_of(outer)), "") if other.user_frames and not other.thread.main else ""

    key = "runs tasks", process_id(node.process)
    runners = index.once(
        key, lambda: [(other, name) for other in index.threads(node.process) if (name := runner(other))]
    )
    workers = [other for other, name in runners if name == node.resource.package and other is not node]
    return edges_to(node, workers[:_MAX_WORKERS], Basis.SOURCE)


def _is_at_connection(node: Node) -> bool:
    if node.thread.runs_on:
        return node.op is Op.IO
    return node.op in (Op.IO, Op.EVENT_LOOP) and any(file.peer_address for file in node.wait.files)


def _others(index: ThreadIndex, node: Node) -> list[Node]:
    return [other for other in index.threads(node.process) if other is not node]


def _serves(index: ThreadIndex, node: Node, other: Node) -> Basis | None:
    """Return how it is known that a thread belongs to the package that another waits in."""
    call = node.library
    if call is None or (other.role is Role.NATIVE and INERT_THREAD.match(other.thread.os_name) and not other.gone):
        return None
    if other.role is Role.NATIVE:
        theirs = other.library
        if theirs is None or other.thread.os_name.startswith("jemalloc"):
            return None
        # A caller of OpenMP has it on its stack for as long as a parallel region runs, whatever that waits for.
        shared = {path for path in call.objects if not OPENMP.search(path) or path == call.objects[0]}
        if not shared.isdisjoint(theirs.objects):
            return Basis.REACHABLE
        return Basis.SOURCE if not call.objects and _overlap(call.packages, theirs.packages) else None
    packages = [*_packages_of(other.frames), *_starters(index, other)]
    if not _overlap(call.packages, packages):
        return None
    # One that sleeps is more likely to report than to serve.
    return (
        Basis.GUESS
        if any(made.method == "sleep" for frame in other.frames[:1] for made in frame.calls)
        else Basis.SOURCE
    )


def _starters(index: ThreadIndex, node: Node) -> tuple[str, ...]:
    """Return the packages that started a thread, if all that it runs is the standard library's, as an event loop is."""
    if _packages_of(node.frames) and not find(node.frames, Place.RUNS_EVENT_LOOP):
        return ()
    records = (r for r in reversed(node.process.thread_records) if r.ident == node.thread.ident and not r.ended_at)
    started_from = node.gone.started_from if node.gone else next((record.started_from for record in records), ())
    starter = library_call(started_from, ())
    return tuple(_packages_of(starter.frames)) if starter else ()


def _is_inside(node: Node, other: Node) -> bool:
    """Return whether a thread stood in the package that another waits in, and so may have had its lock."""
    if node.library is None or not other.frames:
        return False
    # A compiled function has no frame, and then only the user's line shows it.
    packages = [*_packages_of(other.frames), *(package for frame in other.user_frames for package in frame.packages)]
    return node.library.name in packages and (node.library.name != "torch" or waits_for_lock(node))


def _packages_of(frames: Iterable[Frame]) -> list[str]:
    return [package_of(frame) for frame in frames if is_third_party(frame)]


def _overlap(one: Iterable[str], other: Iterable[str]) -> bool:
    return bool(set(one).intersection(other) - _EVERYWHERE)


def _pool_name(node: Node) -> str:
    return (node.thread.name or node.thread.os_name).rstrip("0123456789")


def _inherited_names(index: ThreadIndex, node: Node) -> set[str]:
    """Return the names that a thread has unless it gives itself one."""
    parent = index.parent(node.process)
    return {"", *(thread.os_name.rstrip("0123456789") for thread in (parent.threads[:1] if parent else ()))}
