"""A call on a socket, FIFO or file system does not return."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.entered_collectives import in_transit_finding, is_between_local_gpus, stuck_in_transit
from hangdoctor.findings.hangs import finding, waits
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import resource
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op, ResourceType

_NETWORK = (
    Fix("check the network between the machines: links, firewall, and `ibstat` for InfiniBand."),
    Fix("name the interface that they share:", "NCCL_SOCKET_IFNAME=eth0 GLOO_SOCKET_IFNAME=eth0"),
)


def match(graph: WaitGraph) -> Finding | None:
    node = next(graph.waiting(Op.IO), None) or next((n for n in graph.waiting(Op.ACCEPT) if n.user_frames), None)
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
    if kind is ResourceType.FILE_SYSTEM:
        fixes = [Fix("check the mount or the disk (`dmesg`, `findmnt -T PATH`): the call cannot be interrupted.")]
    elif kind in (ResourceType.FILE, ResourceType.FIFO, ResourceType.OUTSIDE_PIPE):
        fixes = [Fix("start whatever should be at the other end, or read regular files only:", "os.path.isfile(path)")]
    else:
        fixes = [
            Fix("give the request a timeout, and retry or skip when it strikes:", "timeout=30"),
            Fix("set one for every socket, at the top of the program:", "socket.setdefaulttimeout(30)"),
        ]
    opening = node.thread.syscall and node.thread.syscall.name == "open" and kind is ResourceType.FILE
    return finding(
        graph,
        RULE.name,
        node,
        f"a call on {resource(node)} does not return.",
        basis=Basis.OWNER,
        cause=waits(graph, node) + (", with no timeout" if node.wait.untimed else ""),
        evidence=["Opening blocks like this on a FIFO that nobody has open at its other end." if opening else ""],
        fixes=fixes,
    )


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
    "the file or the peer's address.",
    references=(("TorchGeo: a stalled download hangs for ever", "https://github.com/torchgeo/torchgeo/issues/4067"),),
    match=match,
    after_hang=(match_in_transit,),
)
