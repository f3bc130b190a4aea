"""A call on a socket, FIFO or file system does not return."""

from __future__ import annotations

import shlex

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.analyze.retries import fails_again_and_again
from hangdoctor.analyze.waits.in_libraries import is_woken_by_thread
from hangdoctor.findings.entered_collectives import in_transit_finding, is_between_local_gpus, stuck_in_transit
from hangdoctor.findings.hangs import finding, waits
from hangdoctor.findings.libraries import general_fixes, library_function, users_call
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import doing, resource, who
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op, ResourceType

_NETWORK = (
    Fix("check the network between the machines: links, firewall, and `ibstat` for InfiniBand."),
    Fix("name the interface that they share:", "NCCL_SOCKET_IFNAME=eth0 GLOO_SOCKET_IFNAME=eth0"),
)


def match(graph: WaitGraph) -> Finding | None:
    # One that only waits for a package's other thread comes after that thread's own call.
    # A call that fails at once, and is tried again, is `busy-loop`.
    blocked = (node for node in graph.waiting(Op.IO) if not fails_again_and_again(graph, node))
    calls = sorted(blocked, key=lambda node: is_woken_by_thread(node) and not graph.is_root(node))
    stuck_outside = [
        node for node in calls if node.process.outside and node.user_frames and not _serves_the_job(graph, node)
    ]
    node = next(iter(stuck_outside + calls), None) or next((n for n in graph.waiting(Op.ACCEPT) if n.user_frames), None)
    if node is None:
        return None
    kind = node.resource.type
    if node.op is Op.ACCEPT:
        return finding(
            graph,
            RULE.name,
            node,
            "the job waits for a connection that does not come.",
            basis=Basis.OWNER,
            fixes=[Fix("check that the client starts and has the right address, and set a timeout on the socket.")],
        )
    if node.resource.package and not any(file.peer_address for file in node.wait.files):
        summary = f"{users_call(node)} {doing(graph, node)}, which may be waiting on a peer."
        fixes = [Fix(f"check that whatever {node.resource.package} talks to is up."), *general_fixes(node)]
        evidence = [library_function(node)]
        return finding(
            graph,
            RULE.name,
            node,
            summary,
            basis=Basis.SOURCE,
            cause=waits(graph, node),
            evidence=evidence,
            fixes=fixes,
        )
    if kind is ResourceType.FILE_SYSTEM:
        fixes = [Fix("check the mount or the disk (`dmesg`, `findmnt -T PATH`): the call cannot be interrupted.")]
    elif kind in (ResourceType.FILE, ResourceType.FIFO, ResourceType.OUTSIDE_PIPE):
        fixes = [Fix("start whatever should be at the other end, or read regular files only:", "os.path.isfile(path)")]
    elif not node.process.python and node.process.command:
        program = node.process.command[0].rpartition("/")[2]
        fixes = [
            Fix(f"give {program} a time limit, and handle its failure:", f"timeout 600 {shlex.quote(program)} ...")
        ]
    elif node.library and node.library.objects:
        fixes = [
            Fix(f"give the request a timeout or a deadline in {node.library.name}, and retry or skip when it strikes.")
        ]
    else:
        fixes = [
            Fix("give the request a timeout, and retry or skip when it strikes:", "timeout=30"),
            Fix("set one for every socket, at the top of the program:", "socket.setdefaulttimeout(30)"),
        ]
    servers = [other for other in graph.blockers(node) if other.process.outside]
    opening = node.thread.syscall and node.thread.syscall.name == "open" and kind is ResourceType.FILE
    return finding(
        graph,
        RULE.name,
        node,
        f"a call on {resource(node)} does not return.",
        basis=Basis.OWNER,
        cause=waits(graph, node) + (", with no timeout" if node.wait.untimed else ""),
        also=[graph.user_location(server.frames) for server in servers[:1]],
        evidence=[
            "Opening blocks like this on a FIFO that nobody has open at its other end." if opening else "",
            *(f"At the other end, {who(graph, [server])} {doing(graph, server)}." for server in servers[:1]),
        ],
        fixes=fixes,
    )


def _serves_the_job(graph: WaitGraph, node: Node) -> bool:
    """Return whether a process outside the job only waits for its next request."""
    peers = (file.peer for file in node.wait.files if file.peer)
    return any(not one.outside for peer in peers for one in graph.index.holders_of(node.process, peer, writable=True))


def match_in_transit(graph: WaitGraph) -> Finding | None:
    """Match a collective that every rank has entered, between machines or on gloo."""
    if (node := stuck_in_transit(graph)) is None or is_between_local_gpus(graph, node):
        return None
    machines = {waiter.process.node for waiter in graph.ranks.group(node).waiters}
    spread = f"The ranks are on {len(machines)} machines." if len(machines) > 1 else ""
    return in_transit_finding(graph, RULE.name, node, [spread], _NETWORK)


RULE = Rule(
    name="blocked-io",
    kind="hang",
    what="A read, write or connect on a socket, FIFO, device or file system does not return.",
    why="Sockets have no timeout unless given one, so a server that goes quiet blocks its reader for ever. A FIFO "
    "waits for its other end, and a network mount for its server.",
    recognised="A thread on the wait chain is blocked in an I/O system call, and no data has moved. The report names "
    "the file or the peer's address. A peer on this machine is looked at too, and if it is stuck, that is the cause.",
    references=(("TorchGeo: a stalled download hangs for ever", "https://github.com/torchgeo/torchgeo/issues/4067"),),
    match=match,
    after_hang=(match_in_transit,),
)
