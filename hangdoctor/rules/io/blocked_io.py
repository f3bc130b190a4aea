"""A call on a socket, FIFO or file system does not return."""

from __future__ import annotations

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.waits.types import Op
from hangdoctor.findings.hangs import finding, waits
from hangdoctor.findings.rule import Rule
from hangdoctor.findings.wording import resource
from hangdoctor.model.report import Finding, Fix


def match(graph: WaitGraph) -> Finding | None:
    node = next(graph.waiting(Op.IO), None) or next((n for n in graph.waiting(Op.ACCEPT) if n.user_frames), None)
    if node is None:
        return None
    noun = node.wait.noun
    if node.kind is Op.ACCEPT:
        return finding(
            graph,
            RULE.name,
            node,
            "the job waits for a connection that does not come.",
            fixes=[Fix("check that the client starts and has the right address, and set a timeout on the socket.")],
        )
    if noun == "file system":
        fixes = [Fix("check the mount or the disk (`dmesg`, `findmnt -T PATH`): the call cannot be interrupted.")]
    elif noun in ("file", "FIFO", "pipe"):
        fixes = [Fix("start whatever should be at the other end, or read regular files only:", "os.path.isfile(path)")]
    else:
        fixes = [
            Fix("give the request a timeout, and retry or skip when it strikes:", "timeout=30"),
            Fix("set one for every socket, at the top of the program:", "socket.setdefaulttimeout(30)"),
        ]
    opening = node.thread.syscall and node.thread.syscall.name == "open" and noun == "file"
    return finding(
        graph,
        RULE.name,
        node,
        f"a call on {resource(node)} does not return.",
        cause=waits(graph, node) + ("" if node.wait.timed is not False else ", with no timeout"),
        evidence=["Opening blocks like this on a FIFO that nobody has open at its other end." if opening else ""],
        fixes=fixes,
    )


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
)
