"""What a finding says and advises when the wait is inside a third-party package, whose code the user cannot edit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hangdoctor.analyze.bystanders import computes
from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.nodes import Node
from hangdoctor.libraries.frames import function_of, module_of, package_of
from hangdoctor.libraries.packages import LibraryCall, entry_of, stands_at
from hangdoctor.model.entries import Advice
from hangdoctor.model.frames import Call, Frame
from hangdoctor.model.report import Fix
from hangdoctor.model.waits import Op


def advice(graph: WaitGraph, rule: str, path: Sequence[Node], packages: Sequence[str] = ()) -> list[Fix]:
    """Return what the entries advise for a rule: of some packages, or else of those nearest to the end of a path."""
    for node in reversed(path):
        for package in packages or _packages(node):
            entry = entry_of(package, graph.snapshot.entries)
            if fitting := [piece for piece in (entry.advice if entry else ()) if _fits(piece, rule, node)]:
                return [Fix(piece.text, piece.code) for piece in fitting]
        if node.user_frames:
            # Whoever waits further up is only a victim.
            break
    return []


def users_call(node: Node) -> str:
    """Return the call by which the user's line entered a library, such as `session.get()`, or `the call`."""
    call = _entering_call(node)
    if call is None:
        return "the call"
    is_plain = "…" not in call.receiver and "()" not in call.receiver
    return f"{call.receiver if is_plain else ''}.{call.method}()".lstrip(".")


def library_function(node: Node) -> str:
    """Return a line of evidence on where inside its package a thread stands."""
    if not (call := node.library):
        return ""
    if call.frames and not call.objects:
        return f"It stands in {module_of(call.frames[0])}, in {call.frames[0].function}()."
    names = ", ".join(path.rpartition("/")[2] for path in call.objects[:3])
    return f"Its native stack has {names}." if names else ""


def polling_in_library(graph: WaitGraph) -> Iterator[tuple[Node, LibraryCall]]:
    """Yield the threads of the chain that sleep in a package's own loop, which no entry describes."""
    for node in graph.waiting(Op.SLEEP, Op.RUNNING):
        call, did = node.library, node.activity
        sleeps = did and (node.op is Op.SLEEP or (did.was_waiting and not computes(graph, node)))
        if call and sleeps and not node.resource.awaited and any(frame.loops for frame in call.frames):
            yield node, call


def general_fixes(node: Node) -> list[Fix]:
    """Return what can be done about a wait on a package's own object, whatever the package."""
    package, call = node.resource.package, users_call(node)
    return [
        Fix(f"look for an earlier error or warning from {package}: what should end this wait may have failed."),
        Fix(f"give {call} a timeout if {package} offers one, and check its tracker for a release that fixes this."),
    ]


def _entering_call(node: Node) -> Call | None:
    frame = next(iter(node.user_frames), None)
    if frame is None:
        return None
    called = node.frames[: node.frames.index(frame)]
    calls = [call for call in frame.calls if call.method not in ("__enter__", "__call__")]
    named = [call for call in calls if called and call.method == function_of(called[-1])]
    return named[0] if named else calls[0] if len(calls) == 1 and not _is_protocol(called) else None


def _is_protocol(called: Sequence[Frame]) -> bool:
    """A `for`, a `with` or a subscript enters a library too, and the line's call may have returned long ago."""
    return bool(called) and function_of(called[-1]) in ("__iter__", "__next__", "__enter__", "__exit__", "__getitem__")


def _packages(node: Node) -> Iterator[str]:
    """Yield the package that the user called first, since its advice is in the user's terms."""
    yield from reversed(node.library.packages) if node.library else ()
    yield from (package for frame in node.user_frames[:1] for package in frame.packages)
    yield from () if node.user_frames else map(package_of, reversed(node.frames))


def _fits(piece: Advice, rule: str, node: Node) -> bool:
    methods = {call.method for frame in node.user_frames[:1] for call in frame.calls}
    return rule in piece.rules and (not piece.call or piece.call in methods or stands_at(node.frames, piece.call))
