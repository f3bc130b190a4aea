"""A process cannot write, because nobody reads its pipe."""

from __future__ import annotations

from hangdoctor.analyze.basis import Basis
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.hangs import finding
from hangdoctor.findings.rule import Rule
from hangdoctor.model.report import Finding, Fix
from hangdoctor.model.waits import Op, ResourceType

_STREAMS = {1: "stdout", 2: "stderr"}


def match(graph: WaitGraph) -> Finding | None:
    full = [node for node in graph.waiting(Op.PUT) if node.resource.type is ResourceType.PIPE]
    full = [node for node in full if graph.is_root(node) or node in graph.reach(graph.blockers(node))]
    if not full:
        return None
    # When parent and child each write to the other, it is the child's output that goes unread.
    node = full[-1]
    fds = node.thread.syscall.fds if node.thread.syscall else ()
    stream = next((_STREAMS[fd] for fd in fds if fd in _STREAMS and len(fds) == 1), "")
    parent = graph.index.parent(node.process)
    waiter = next((other for other in reversed(graph.path_to(node)[:-1]) if other.user_frames), None)
    files = {waiter.user_frames[0].file} & graph.snapshot.sources.keys() if waiter else set()
    starts = [
        graph.location_of(file, call.line, call.function)
        for file in files
        for call in graph.snapshot.sources[file].calls
        if call.method == "Popen"
    ]
    fixes = [Fix("read while you wait, which drains both streams:", "out, err = process.communicate()")]
    if stream:
        discard = Fix(f"send the {stream} that you do not read elsewhere:", f"Popen(..., {stream}=subprocess.DEVNULL)")
        fixes.insert(0 if waiter and waiter.op in (Op.GET, Op.PUT) else 1, discard)
    return finding(
        graph,
        RULE.name,
        node,
        f"a process is blocked writing to {f'its {stream}' if stream else 'a pipe'}, which "
        f"{'its parent' if parent else 'the other end'} is not reading.",
        basis=Basis.OWNER,
        cause="cannot write: the pipe is full",
        also=[graph.user_location(waiter.frames if waiter else ()), *starts[:1]],
        fixes=fixes,
    )


RULE = Rule(
    name="pipe-full",
    kind="hang",
    what="A child blocks writing to a pipe that its parent is not reading.",
    why="A pipe holds about 64 KiB. A parent that asks for `stdout=PIPE` or `stderr=PIPE` and then only waits, or "
    "reads only one of the two, stops the child as soon as it has written that much.",
    recognised="A process is in `write` on a pipe, and the process at the other end waits for that same process.",
    references=(
        ("zkg: Popen used in a way that may deadlock", "https://github.com/zeek/package-manager/issues/198"),
        ("Turbinia: a deadlock from excessive stdout", "https://github.com/google/turbinia/issues/945"),
    ),
    match=match,
)
