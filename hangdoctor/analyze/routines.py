"""Timed waits of other people's code that are routine, and so are no sign that anything will happen."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.bystanders import computes
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.libraries.calls import POLLS, WAITING_METHODS
from hangdoctor.model.waits import Op

# A loop that calls anything else may be reading a clock there.
_ONLY_WAITS = {*WAITING_METHODS, *POLLS, "select"}


def is_repeated_by_library(graph: WaitGraph, node: Node) -> bool:
    """Return whether a library or another program times out only to wait again, as many do to check for signals."""
    activity = node.activity
    if not activity or not activity.repeats or activity.moved or node.op is Op.SLEEP or node.op is Op.FILE_LOCK:
        return False
    if not node.process.python and not node.frames:
        programs = (node.process, *graph.index.ancestors(node.process))
        return node.op is Op.IO and not any(process.has_time_limit for process in programs)
    if not (call := node.library):
        return False
    edges = graph.edges(node)
    if edges and all(edge.blocker.is_left_behind and edge.basis > Basis.GUESS for edge in edges):
        return True
    if _may_give_up(node):
        return False
    if call.objects:
        return True
    loop = next((frame.loops[0] for frame in call.frames if frame.loops), None)
    return bool(loop and loop.open_ended and all(made.method in _ONLY_WAITS for made in loop.calls))


def _may_give_up(node: Node) -> bool:
    """Return whether the user's call has a timeout, or the job is prepared for it to fail."""
    is_bounded = any(call.has_timeout for frame in node.user_frames[:1] for call in frame.calls)
    return is_bounded or bool(node.catches - {"KeyboardInterrupt"})


def keeps_house(graph: WaitGraph, node: Node) -> bool:
    """Return whether a server's process waits for a timer of its own, while another of that server has the request."""
    call, index = node.thread.syscall, graph.index
    if node.process.python or not call or call.name != "poll" or computes(graph, node):
        return False
    servers = (process for process in (node.process, index.parent(node.process)) if process and not process.python)
    listening = [server for server in servers if any(file.listening for file in server.files.values())]
    return any(index.threads(child)[0] in graph.chain for server in listening for child in index.children(server))
