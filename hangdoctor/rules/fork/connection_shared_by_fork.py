"""Forked processes talk over one connection, and take each other's replies."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.waits.traits import Trait, has
from hangdoctor.findings.forks import forked_at, used_at
from hangdoctor.findings.hangs import at, finding, waits
from hangdoctor.findings.libraries import users_call
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import plural, resource
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.snapshot import OpenFile, Process
from hangdoctor.model.waits import Op, Role


def match(graph: WaitGraph) -> Finding | None:
    for node in graph.waiting(Op.IO):
        connections = [file for file in node.wait.files if file.kind == "socket" and (file.peer or file.peer_address)]
        is_writing = node.thread.syscall and node.thread.syscall.name in ("write", "connect")
        if len(connections) != 1 or is_writing or not node.frames:
            continue
        if any(earlier.op is Op.IO for earlier in graph.path_to(node)[:-1]):
            # It is the server of a client further up.
            continue
        holders = graph.index.holders_of(node.process, connections[0].target, writable=True)
        others = [process for process in holders if process is not node.process and not process.outside]
        if others and not node.process.outside and (basis := _is_used_by(graph, node, others, connections[0])):
            return _finding(graph, node, others, basis)
    return None


def _is_used_by(graph: WaitGraph, node: Node, others: list[Process], connection: OpenFile) -> Basis | None:
    """Return how it is known that other holders use a connection. Every child inherits many that it never touches."""
    index = graph.index
    server = [other for other in graph.blockers(node) if not other.gone]
    owes_nothing = any(connection.peer == file.target for other in server for file in other.wait.files)
    if server and not owes_nothing:
        # It has the request, and is still at it.
        return None
    threads = [other for process in others for other in index.threads(process) if other.frames]
    if any(connection.target == file.target for other in threads for file in other.wait.files if other.op is Op.IO):
        return Basis.OWNER
    parent, own = index.parent(node.process), node.process
    if parent and index.is_forked(own):
        # They run the same code on copies of the same objects. One that took the reply may have ended since.
        twins = [child for child in index.children(parent) if child is not own and child.target == own.target]
        twins = [twin for twin in twins if twin in others or (twin.ending and _overlapped(own, twin))]
        if any(other.op is Op.IO and other.thread.main and other.process in twins for other in threads):
            # Each has a connection of its own, and only a copy of this one.
            return None
        parent_only_waits = any(has(other.op, Trait.AWAITS_DELIVERY) for other in index.threads(parent)[:1])
        return Basis.SOURCE if twins else Basis.GUESS if owes_nothing and not parent_only_waits else None
    children = [process for process in others if process.parent == own.pid and index.is_forked(process)]
    runs_users_code = any(other.role in (Role.MAIN, Role.POOL_WORKER) for other in threads if other.thread.main)
    return Basis.GUESS if owes_nothing and children and runs_users_code else None


def _overlapped(live: Process, ended: Process) -> bool:
    return bool(ended.ending and (ended.ending.at or 0) >= (live.started_at or 0))


def _finding(graph: WaitGraph, node: Node, others: list[Process], basis: Basis) -> Finding:
    forked = [node.process, *others]
    child = next((graph.index.threads(p)[0] for p in forked if graph.index.is_forked(p)), node)
    opened_at = used_at(
        graph,
        child,
        [*node.user_frames[0].packages, *(node.library.packages if node.library else ())] if node.user_frames else [],
    )
    fork = forked_at(graph, child)
    client = users_call(node).rpartition(".")[0]
    return finding(
        graph,
        RULE.name,
        node,
        f"{resource(node)} was opened before the fork, so its replies go to whichever process reads first.",
        basis=basis,
        cause=f"{waits(graph, node)}, shared with {plural(len(others), 'other process')}",
        cause_at=opened_at or fork,
        also=[fork],
        evidence=[f"The fork was{at(fork)}." if fork else ""],
        fixes=[
            Fix(
                f"give each process a connection of its own: create {client or 'the client'} in the worker, on first "
                "use, and not before the fork."
            ),
            Fix(f"if it reconnects by itself, close it in the parent after its use{at(opened_at)}, before the fork."),
        ],
    )


RULE = Rule(
    name="connection-shared-by-fork",
    kind="hang",
    what="Processes take each other's replies on one inherited connection.",
    why="A fork copies every open socket. An HTTP session or a database client that has connected in the parent gives "
    "all workers the same connection. Their requests mix, one reads two replies or the wrong one, and another waits "
    "for a reply that is gone.",
    recognised="A process waits to read from a socket that its parent or siblings have open too, and they "
    "wait on it as well or run the same code. A server on this machine must be waiting for the next request.",
    references=(("Requests: a session shared between processes", "https://github.com/psf/requests/issues/4323"),),
    match=match,
)
